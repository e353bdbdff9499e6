"""Redacts text and restores placeholders, for the redactor and for `vault test`."""

import json
import re
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import re2

from teatro_core.messages.tasks import Grant
from teatro_core.messages.tools import Excerpt, SecretUse, Text
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.linear_regex import options
from teatro_core.util.project import is_within
from teatro_lib.secrets import disguises, heuristics, placeholders
from teatro_lib.secrets.detect import detect
from teatro_lib.secrets.excerpts import Mask, show
from teatro_lib.secrets.file_names import is_dotenv
from teatro_lib.secrets.finding import Finding
from teatro_lib.secrets.learned import MAX_REMEMBERED, LearnedSecrets, Origin
from teatro_lib.secrets.overlaps import disjoint
from teatro_lib.secrets.placeholder_store import PlaceholderStore
from teatro_lib.secrets.placeholders import ESCAPE, OPENING, UNLABELLED, PlaceholderError, placeholder
from teatro_lib.secrets.regex import Regex
from teatro_lib.secrets.vault import Vault

LABELS_PER_TRANSACTION = 250
TOO_MANY = (
    f"A text held over {MAX_REMEMBERED:,} new secrets. All were masked there, but the later ones are not remembered, "
    "and pass where no name or format gives them away."
)


class CutSecretError(Exception):
    """One of an excerpt's `cuts` lies inside a secret."""


class RedactionEngine:
    """Knows one home's secrets. Without `durable` it writes nothing, and numbers its labels afresh.

    A slow text calls `pause` often, which may redact other texts.
    """

    def __init__(self, home: Home, *, durable: bool = True, pause: Callable[[], None] = lambda: None) -> None:
        stored = PlaceholderStore(home.file("secrets.db"))
        self._secrets = LearnedSecrets(Vault(home), stored if durable else PlaceholderStore(None), stored, pause)

    def scope(self, grant: Grant, project: str, folder: str, *, store: bool = True) -> "RedactionScope":
        """Returns one task's redactor. Without `store`, no value that it finds is written to the disk."""
        patterns = [_user_pattern(pattern) for pattern in grant.redact_patterns]
        self._secrets.refresh()
        self._secrets.learn_provider_keys(_encode(key.strip()) for key in _provider_keys(grant))
        texts = [
            *grant.host_variables,
            *(pair for each in grant.credentials.values() for pair in each.variables.items()),
        ]
        variables = [*grant.environment.items(), *((_encode(name), _encode(text)) for name, text in texts)]
        self._secrets.learn_variables(variables, project)
        return RedactionScope(self._secrets, patterns, project, store)

    def close(self) -> None:
        self._secrets.label_store.close()
        self._secrets.stored.close()


class RedactionScope:
    """Redacts for one task. Every method raises `TeatroError` if the vault or the store cannot be used."""

    def __init__(self, learned: LearnedSecrets, patterns: list[Regex], project: str, store: bool) -> None:
        self._secrets = learned
        self._label_store = learned.label_store
        self._patterns = patterns
        self._project = project
        self._store = store
        self.secret_files: set[str] = set()  # those in which this task has masked something
        self._previewed: set[bytes] = set()
        self._warning: str | None = None  # It is empty once it has been given.

    def take_warnings(self) -> tuple[str, ...]:
        if not (warning := self._warning):
            return ()
        self._warning = ""
        return (warning,)

    @property
    def vault_names(self) -> list[str]:
        return list(self._secrets.entries)

    def render(self, text: Text) -> str:
        """Redacts the excerpts and joins them. A secret that is found in one is masked in all."""
        secrets = self.find(text)
        for excerpt, found in zip(text, secrets, strict=True):
            if (cuts := excerpt.cuts) and any(bisect(cuts, x.start) < bisect(cuts, x.end - 1) for x in found):
                raise CutSecretError
        lookalikes = [_lookalikes(excerpt.data, found) for excerpt, found in zip(text, secrets, strict=True)]
        if not any(secrets) and not any(lookalikes):
            return "".join(show(excerpt, []) for excerpt in text)
        with self._label_store.transaction():
            # Reserve first, so that no secret in this text is given a label that the text itself spells.
            masks = [[self._escape(match) for match in matches] for matches in lookalikes]
        pending = [
            (excerpt, each, own) for excerpt, found, own in zip(text, secrets, masks, strict=True) for each in found
        ]
        for first in range(0, len(pending), LABELS_PER_TRANSACTION):
            with self._label_store.transaction():
                for excerpt, finding, own in pending[first : first + LABELS_PER_TRANSACTION]:
                    own.append(self._mask(excerpt, finding))
            self._secrets.pause()
        return "".join(show(excerpt, sorted(own)) for excerpt, own in zip(text, masks, strict=True))

    def render_many(self, text: Text) -> str:
        """Does what `render` does, for many short excerpts. They seldom hold a secret, which one search shows."""
        whole = Excerpt(data=b"\n".join(excerpt.data for excerpt in text))
        needs_each = self._patterns or any(is_dotenv(excerpt.source) for excerpt in text if excerpt.source)
        if needs_each or OPENING.encode() in whole.data or self.find((whole,)) != [[]]:
            return self.render(text)
        return "".join(show(excerpt, []) for excerpt in text)

    def preview(self, lines: Excerpt, known: Text = ()) -> str:
        """Masks lines of a command that still runs, with all that may yet turn out to be a secret.

        No model reads them, so they get no labels, and nothing is stored. `known` only teaches secrets.
        """
        from teatro_lib.secrets.unfinished import suspects

        self.find(known)
        learns = len(self._previewed) < MAX_REMEMBERED  # A server may print new tokens for days.
        (found,) = self.find((lines,), learns=learns)
        self._previewed.update(each.secret for each in found if learns)
        data, learned = lines.data, self._secrets
        doubted = suspects(data, lines.start, len(data) if lines.end is None else lines.end, learned.multi_line)
        found += [each for each in doubted if not learned.is_forgotten(each.secret, each.secret)]
        masks = [Mask(each.start, each.end, UNLABELLED) for each in disjoint(data, found, learned.origin, [])]
        return show(lines, masks)

    def redact(self, text: str) -> str:
        return self.render((Excerpt(data=_encode(text)),))

    def blank(self, text: str) -> str:
        """Masks secrets for good. They get no labels, so no value is stored."""
        excerpt = Excerpt(data=_encode(text))
        (found,) = self.find((excerpt,))
        return show(excerpt, [Mask(each.start, each.end, UNLABELLED) for each in found])

    def scrub(self, text: str) -> str:
        """Masks what is left in text that is already redacted, and leaves its placeholders alone."""
        while True:  # a new placeholder can turn what follows it into a word of its own, and so into a secret
            excerpt = Excerpt(data=_encode(text))
            (found,) = self.find((excerpt,), redacted=True)
            if not found:
                return show(excerpt, [])
            with self._label_store.transaction():
                text = show(excerpt, [self._mask(excerpt, finding) for finding in found])

    def uses(self, arguments: str, tool: str = "", page: str | None = None) -> tuple[SecretUse, ...]:
        """Lists the secrets that `restore` would put into a call's JSON. A browser gives them to `page`."""
        if OPENING not in arguments:
            return ()
        self._secrets.refresh()
        with self._label_store.transaction():
            values = {label: self._value(label) for label in re.findall(placeholders.PATTERN, arguments)}
            secrets = {label: value for label, value in values.items() if value and not self._is_forgotten(value)}
            return tuple(self._use(label, value, tool, arguments, page) for label, value in secrets.items())

    def restore(self, arguments: str) -> str:
        """Puts the values back into a call's JSON. A placeholder that is spelled with escapes stays text."""
        if OPENING not in arguments:
            return arguments
        self._secrets.refresh()
        with self._label_store.transaction():
            labels = dict.fromkeys(re.findall(placeholders.PATTERN, arguments))
            restored = {label: json.dumps(self._restored(label), ensure_ascii=False)[1:-1] for label in labels}
        return re.sub(placeholders.PATTERN, lambda match: restored[match[1]], arguments)

    def learn(self, variables: Mapping[bytes, bytes | None]) -> None:
        """Takes note of the variables that a command exported."""
        self._secrets.learn_variables(((name, value) for name, value in variables.items() if value), self._project)

    def find(self, text: Text, *, redacted: bool = False, learns: bool = True) -> list[list[Finding]]:
        """Returns, for each excerpt, the ranges to mask, in order."""
        learned = self._secrets
        learned.refresh()
        detected = []
        for excerpt in text:
            if excerpt.source and is_dotenv(excerpt.source):
                learned.learn_dotenv(excerpt.source, excerpt.data, self._project)
            found = detect(excerpt.data, learned.pause) + self._match_patterns(excerpt.data)
            if redacted and found:
                found = disjoint(excerpt.data, found, learned.origin, _placeholder_spans(excerpt.data))
                found = [finding for finding in found if finding.end - finding.start == len(finding.secret)]
            if learns and learned.learn_findings(found, self._project) and self._warning is None:
                self._warning = TOO_MANY
            detected.append(found)
        stretches = []
        for excerpt, found in zip(text, detected, strict=True):
            data = excerpt.data
            found += learned.find(data, self._project)
            if not redacted:
                found += disguises.coloured(data, self._find_plain) + disguises.dumped(data, self._find_plain)
            found = [each for each in found if not learned.is_forgotten(data[each.start : each.end], each.secret)]
            kept = _placeholder_spans(excerpt.data) if redacted and found else []
            stretches.append(disjoint(excerpt.data, found, learned.origin, kept))
            learned.pause()
        return stretches

    def _find_plain(self, data: bytes) -> list[Finding]:
        return self._secrets.find(data, self._project) + detect(data)

    def _is_forgotten(self, text: bytes) -> bool:
        return self._secrets.is_forgotten(text, self._secrets.secret_of(text))

    def _match_patterns(self, data: bytes) -> list[Finding]:
        matches = (match for pattern in self._patterns for match in pattern.finditer(data))
        return [Finding(hit.start(), hit.end(), hit[0], heuristics.is_distinctive(hit[0])) for hit in matches if hit[0]]

    def _mask(self, excerpt: Excerpt, finding: Finding) -> Mask:
        text = excerpt.data[finding.start : finding.end]
        label = self._secrets.label(text, finding.secret, store=self._store)
        if excerpt.source:
            self.secret_files.add(excerpt.source)
            self._label_store.record_sighting(text, excerpt.source, is_file=True)
        elif self._secrets.origin(finding.secret) == Origin.TEXT:
            self._label_store.record_sighting(
                finding.secret, self._project, is_file=False, again=_is_guessable(finding.secret)
            )
        return Mask(finding.start, finding.end, placeholder(label))

    def _escape(self, lookalike: re.Match[bytes]) -> Mask:
        label = lookalike[1].decode()
        is_free = (
            not label.startswith(ESCAPE) and label not in self._secrets.entries and self._label_store.reserve(label)
        )
        return Mask(*lookalike.span(), placeholder(label if is_free else ESCAPE + label))

    def _restored(self, label: str) -> str:
        value = self._value(label)
        return value.decode() if value else placeholder(label.removeprefix(ESCAPE))

    def _value(self, label: str) -> bytes | None:
        """Returns the value of a label, or None if its placeholder is plain text."""
        if label.startswith(ESCAPE):
            return None
        if label in self._secrets.entries:
            value: bytes | None = self._secrets.entries[label].value.encode()
        elif (entry := self._label_store.entry(label)) is None:
            raise PlaceholderError(
                f"{placeholder(label)} is not a known placeholder. Copy placeholders exactly as they were shown. "
                f"To write this as plain text, write {placeholder(ESCAPE + label)}."
            )
        elif entry.digest is None:
            return None
        else:
            value = entry.value or self._secrets.recall(entry.digest)
        if value is None:
            raise PlaceholderError(
                f"The value of {placeholder(label)} is no longer known. Read it again from where it came from."
            )
        if self._secrets.origin(self._secrets.secret_of(value)) == Origin.PROVIDER:
            raise PlaceholderError(
                f"{placeholder(label)} is the key of a model provider, which is never put into a call. "
                "To change a file that holds it, edit only the text around it."
            )
        if value.decode(errors="ignore").encode() != value:
            raise PlaceholderError(f"{placeholder(label)} is not UTF-8 text. Edit only the text around it.")
        return value

    def _use(self, label: str, value: bytes, tool: str, arguments: str, page: str | None) -> SecretUse:
        secret = self._secrets.secret_of(value)
        origin = self._secrets.origin(secret)
        own = self._label_store.sightings(value)
        sources = tuple(path for is_file, path in own if is_file)
        if origin == Origin.VAULT:
            name = label if label in self._secrets.entries else self._secrets.vault_names[secret]
            allowed = self._is_allowed(name, tool, arguments, page)
            return SecretUse(label=name, kind="vault", sources=sources, allowed=allowed)
        sightings = own + self._label_store.sightings(secret)
        files = [path for is_file, path in sightings if is_file]
        shown_here = (
            origin == Origin.TEXT and (not files or _is_guessable(secret)) and (False, self._project) in sightings
        )
        in_project = shown_here or any(is_within(path, self._project) for path in files)
        return SecretUse(label=label, kind="project" if in_project else "elsewhere", sources=sources)

    def _is_allowed(self, name: str, tool: str, arguments: str, page: str | None) -> bool:
        allowances = self._secrets.entries[name].allow
        if not allowances:
            return False
        from teatro_lib.secrets.allowances import covers, covers_page

        if page is not None:
            return any(covers_page(allowance, tool, page) for allowance in allowances)
        restored = self.restore(arguments)
        return any(covers(allowance, tool, arguments, restored) for allowance in allowances)


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _is_guessable(secret: bytes) -> bool:
    """Checks whether two projects could have chosen the same value, which then belongs to each."""
    return heuristics.reach(secret) != "everywhere"


def _provider_keys(grant: Grant) -> Iterator[str]:
    yield from grant.provider_keys
    for credentials in grant.credentials.values():
        yield credentials.api_key
        for name, value in credentials.headers.items():
            if name.lower().endswith("authorization") or heuristics.is_secret_variable(_encode(name), _encode(value)):
                yield value.rpartition(" ")[2]


@lru_cache(maxsize=256)
def _user_pattern(pattern: str) -> Regex:
    try:
        return re2.compile(_encode(pattern), options(unicode=True))
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise UsageError(
            f"A pattern in safety.redactPatterns is not valid: {reason}. "
            "Patterns use RE2's syntax, which has no lookaround and no backreference."
        ) from None


def _placeholders_in(data: bytes) -> list[re.Match[bytes]]:
    return list(re.finditer(placeholders.PATTERN.encode(), data)) if OPENING.encode() in data else []


def _placeholder_spans(data: bytes) -> list[tuple[int, int]]:
    return [match.span() for match in _placeholders_in(data)]


def _lookalikes(data: bytes, secrets: list[Finding]) -> list[re.Match[bytes]]:
    """Finds text in raw input that looks like a placeholder, unless it overlaps a secret that is masked."""
    matches = _placeholders_in(data)
    if not matches or not secrets:
        return matches
    from bisect import bisect_right

    ends = [finding.end for finding in secrets]
    following = (bisect_right(ends, match.start()) for match in matches)
    return [m for m, at in zip(matches, following, strict=True) if at == len(ends) or secrets[at].start >= m.end()]
