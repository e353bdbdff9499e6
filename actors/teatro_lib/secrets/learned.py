"""Remembers every secret that this process has met, and where each came from."""

from collections.abc import Callable, Iterable
from enum import IntEnum

from teatro_core.util.project import is_within
from teatro_lib.secrets import assignments, heuristics
from teatro_lib.secrets.detect import detect
from teatro_lib.secrets.finding import Finding
from teatro_lib.secrets.known import KnownValues
from teatro_lib.secrets.placeholder_store import PlaceholderStore
from teatro_lib.secrets.vault import MAX_VALUE_LENGTH, Entry, Vault, forgotten_name

# From one text, and from earlier runs. Beyond that a secret is masked only where a detector finds it.
MAX_REMEMBERED = 2_000
MANY = 100  # So many new secrets take about 10 ms to learn.


class Origin(IntEnum):
    """Ranks secrets from least to most guarded. Only those found in text are written to the disk."""

    TEXT = 0
    ENVIRONMENT = 1
    VAULT = 2
    PROVIDER = 3


class _Guessable:
    """Holds a project's guessable secrets, which would match by chance in any other project."""

    def __init__(self) -> None:
        self.values: set[bytes] = set()  # those that are masked anywhere in the project
        self.assigned = assignments.OrdinaryValues()
        self.variables: set[tuple[bytes, bytes]] = set()
        self.dotenv_files: dict[str, bytes] = {}


class LearnedSecrets:
    """Holds all known secrets. `stored` is the store on disk, and `label_store` the same one except in a preview.

    Long work calls `pause` wherever other texts could be redacted meanwhile.
    """

    def __init__(
        self, vault: Vault, label_store: PlaceholderStore, stored: PlaceholderStore, pause: Callable[[], None]
    ) -> None:
        self.pause = pause
        self.label_store = label_store
        self.stored = stored
        self.entries: dict[str, Entry] = {}
        self.vault_names: dict[bytes, str] = {}
        self._vault = vault
        self._vault_stamp: tuple[int, ...] | None = None
        self._origins: dict[bytes, Origin] = {}
        self._everywhere: set[bytes] = set()
        self._known = KnownValues()
        self._short_keys = assignments.OrdinaryValues()
        self._projects: dict[str, _Guessable] = {}
        self._guessable: dict[bytes, list[str]] = {}  # for those of earlier runs, the files and projects that held them
        self._forgotten: set[bytes] = set()  # digests
        self._masked: dict[bytes, bytes] = {}  # each text that got a label, to the secret that it is or is part of

    def refresh(self) -> None:
        """Loads the stored secrets on the first call, and the vault whenever its file has changed."""
        stamp = self._vault.stamp()
        if stamp == self._vault_stamp:
            return
        if self._vault_stamp is None and self.label_store.exists():
            with self.label_store.transaction():
                for value in self.label_store.everywhere_values(MAX_REMEMBERED):
                    if heuristics.reach(value) == "everywhere":
                        self._everywhere.add(value)
                    else:
                        self._guessable[value] = [path for _, path in self.label_store.sightings(value)]
        contents = self._vault.contents()
        self.entries, self._forgotten = contents.entries, self._digests(contents.forgotten)
        names = {entry.value.encode(): name for name, entry in reversed(self.entries.items())}
        if removed := self.vault_names.keys() - names.keys():
            self._known = KnownValues()
            self._masked = {text: secret for text, secret in self._masked.items() if secret not in removed}
        self._erase(names.keys() - self.vault_names.keys())
        self.vault_names = names
        for value in (*names, *self._everywhere, *(value for own in self._projects.values() for value in own.values)):
            self._known.add(value)
        self._vault_stamp = stamp

    @property
    def multi_line(self) -> list[bytes]:
        return self._known.multi_line

    def origin(self, secret: bytes) -> Origin:
        return max(self._origins.get(secret, Origin.TEXT), Origin.VAULT if secret in self.vault_names else Origin.TEXT)

    def learn_provider_keys(self, keys: Iterable[bytes]) -> None:
        new = {key for key in keys if self._origins.get(key) != Origin.PROVIDER}
        # A server that needs no key is often given a word, such as `test`.
        new = {
            key
            for key in new
            if not heuristics.is_stand_in(key) and (len(key) >= heuristics.MIN_LENGTH or not key.isalpha())
        }
        self._erase(new)
        for key in new:
            self._origins[key] = Origin.PROVIDER
            if len(key) < heuristics.MIN_LENGTH:
                self._short_keys.add(key)
            elif len(key) <= MAX_VALUE_LENGTH:
                self._everywhere.add(key)
                self._known.add(key)

    def learn_variables(self, variables: Iterable[tuple[bytes, bytes]], project: str) -> None:
        own = self._own(project)
        new = set(variables) - own.variables
        if not new:
            return
        secrets = {found.secret for found in detect(b"\n".join(value for _, value in new))}
        secrets.update(value.strip() for name, value in new if heuristics.is_secret_in_environment(name, value.strip()))
        self._erase(secrets)
        for secret in secrets:
            self._origins.setdefault(secret, Origin.ENVIRONMENT)
            self._learn(secret, own)
        own.variables |= new

    def learn_dotenv(self, path: str, data: bytes, project: str) -> None:
        own = self._own(project)
        if own.dotenv_files.get(path) != data:
            self._learn_all(list(assignments.dotenv_secrets(data)), own)
            own.dotenv_files[path] = data

    def learn_findings(self, findings: Iterable[Finding], project: str) -> bool:
        """Returns whether there were more new secrets than it remembers."""
        # A form of a known secret is no secret of its own.
        secrets = (found.secret for found in findings if found.mask_everywhere)
        new = (secret for secret in secrets if secret not in self._known.forms or secret in self._guessable)
        if distinct := list(dict.fromkeys(new)):
            self._learn_all(distinct[:MAX_REMEMBERED], self._own(project))
        return len(distinct) > MAX_REMEMBERED

    def find(self, data: bytes, project: str) -> list[Finding]:
        own = self._own(project)
        known = [
            found
            for found in self._known.find(data, self.pause)
            if found.secret in self._everywhere or found.secret in self.vault_names or found.secret in own.values
        ]
        return known + self._short_keys.find(data) + own.assigned.find(data)

    def is_forgotten(self, text: bytes, secret: bytes) -> bool:
        """Checks whether the user has dropped a secret, or this form of it. Vault and provider keys never are."""
        if not self._forgotten or self.origin(secret) >= Origin.VAULT:
            return False
        return not self._forgotten.isdisjoint(map(self.stored.digest, {text, secret}))

    def label(self, text: bytes, secret: bytes, *, store: bool) -> str:
        """Returns the label for `text`, which is `secret` or a form or a part of it."""
        if text in self.vault_names:
            return self.vault_names[text]
        if self.origin(secret) >= self.origin(self._masked.get(text, secret)):
            self._masked[text] = secret
        store = store and self.origin(secret) == Origin.TEXT
        is_remembered = text == secret and (text in self._everywhere or text in self._guessable)
        return self.label_store.label(text, store=store, mask_everywhere=is_remembered)

    def recall(self, digest: bytes) -> bytes | None:
        """Finds the text with this digest, for a label whose value is not on the disk."""
        candidates = (*self._masked, *self._origins, *self._known.forms)
        return next((text for text in candidates if self.label_store.digest(text) == digest), None)

    def secret_of(self, text: bytes) -> bytes:
        """Returns the most guarded secret that `text` is, holds, or is a form or a part of."""
        related = (self._masked.get(text, text), *(found.secret for found in self._known.find(text)), text)
        return max(related, key=self.origin)

    def _own(self, project: str) -> _Guessable:
        if project not in self._projects:
            self._projects[project] = own = _Guessable()
            for value, paths in list(self._guessable.items()):
                if any(is_within(path, project) for path in paths):
                    self._learn(value, own)
        return self._projects[project]

    def _learn_all(self, secrets: list[bytes], own: _Guessable) -> None:
        if len(secrets) >= MANY:
            short_enough = (secret for secret in secrets if len(secret) <= MAX_VALUE_LENGTH)
            self._known.add_many((each for each in short_enough if heuristics.reach(each) != "assignments"), self.pause)
        for secret in secrets:
            self._learn(secret, own)

    def _learn(self, secret: bytes, own: _Guessable) -> None:
        if len(secret) > MAX_VALUE_LENGTH or secret in self._everywhere:
            return
        match heuristics.reach(secret):
            case "everywhere":
                self._everywhere.add(secret)
                self._known.add(secret)
            case "project":
                self._guessable.setdefault(secret, [])
                own.values.add(secret)
                self._known.add(secret)
            case "assignments":
                own.assigned.add(secret)

    def _digests(self, names: list[str]) -> set[bytes]:
        if not names or not self.stored.exists():
            return set()
        with self.stored.transaction():
            labels = (name.partition(":")[0] for name in names)
            digests = {label: entry.digest for label in labels if (entry := self.stored.entry(label))}
        return {digest for label, digest in digests.items() if digest and forgotten_name(label, digest) in names}

    def _erase(self, secrets: Iterable[bytes]) -> None:
        """Removes values from the disk, which were stored from text before their origin was known."""
        if secrets and self.label_store.exists():
            with self.label_store.transaction():
                for secret in secrets:
                    self.label_store.erase(secret)
