"""The vault: exact values that the user registered, in `vault.json` in the home."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec

from teatro_core.runtime.errors import NotFoundError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import read_text, settings_lock, write_text
from teatro_lib.policy.patterns import check_pattern
from teatro_lib.secrets import heuristics, placeholders

MAX_VALUE_LENGTH = 16 * 1024  # the margin around a cut, so that no value can cross one unseen
MAX_FILE_SIZE = 16 * 1024**2


class Allowance(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Lets calls use an entry unasked. An empty `tool` is any tool, and an empty `pattern` any call."""

    tool: str = ""
    pattern: str = ""


class Entry(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    value: str
    allow: tuple[Allowance, ...] = ()


class Contents(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Mirrors vault.json. `forgotten` lists the false positives that the user dropped, by `forgotten_name`."""

    entries: dict[str, Entry] = {}
    forgotten: list[str] = []


def forgotten_name(label: str, digest: bytes) -> str:
    """Adds a digest to a label, which alone could mean a real secret in another home or after a reset."""
    return f"{label}:{digest[:4].hex()}"


class Vault:
    def __init__(self, home: Home) -> None:
        self._home = home
        self.path = home.file("vault.json")

    def stamp(self) -> tuple[int, ...]:
        """Returns a value that changes whenever the file does."""
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return ()
        except OSError as error:
            raise UsageError(f"Cannot read {self.path}: {error.strerror}.") from None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def read(self) -> dict[str, Entry]:
        return self.contents().entries

    def contents(self) -> Contents:
        text = read_text(self.path, MAX_FILE_SIZE)
        if text is None:
            return Contents()
        from teatro_core.util import jsonc

        try:
            contents = msgspec.convert(jsonc.parse(text, self.path), Contents)
            for name, entry in contents.entries.items():
                _check(name, entry)
        except (msgspec.ValidationError, UsageError) as error:
            cause = str(error).removeprefix(self.path).lstrip(", ").rstrip(".")
            raise UsageError(f"Cannot use {self.path}: {cause}. No task runs until it is repaired.") from None
        return contents

    def add(self, name: str, value: str) -> bool:
        """Saves a value, and returns whether it replaced an earlier one, whose allowances stay."""
        with self._editing() as contents:
            earlier = contents.entries.get(name)
            contents.entries[name] = _check(name, Entry(value, earlier.allow if earlier else ()))
        return earlier is not None

    def remove(self, name: str) -> None:
        with self._editing(name) as contents:
            del contents.entries[name]

    def forget(self, found: str, *, undo: bool = False) -> tuple[str, bool]:
        """Drops a false find, given as a placeholder, a label or a value. Returns its label and if it is on disk."""
        from teatro_lib.secrets.placeholder_store import PlaceholderStore

        label, stored = found.removeprefix(placeholders.OPENING).removesuffix("]"), None
        with self._editing() as contents, closing(PlaceholderStore(self._home.file("secrets.db"))) as label_store:
            if any(label == name or found == entry.value for name, entry in contents.entries.items()):
                raise UsageError("That is an entry of the vault. `teatro vault remove NAME` removes it.")
            if label_store.exists():
                with label_store.transaction():
                    label = label_store.label_of(os.fsencode(found)) or label
                    stored = label_store.entry(label) if label.isascii() else None
            if stored is None or stored.digest is None:
                raise NotFoundError(
                    "No task has masked that. Give a placeholder that a task showed, such as secret-12."
                )
            name = forgotten_name(label, stored.digest)
            contents.forgotten = [other for other in contents.forgotten if other != name]
            if not undo:
                contents.forgotten.append(name)
        return label, stored.value is not None

    def allow(self, name: str, allowance: Allowance) -> None:
        with self._editing(name) as contents:
            entry = contents.entries[name]
            contents.entries[name] = _check(name, Entry(entry.value, tuple(dict.fromkeys((*entry.allow, allowance)))))

    def revoke(self, name: str, allowance: Allowance) -> int:
        """Removes the allowances that agree with the fields given, and returns how many there were."""
        with self._editing(name) as contents:
            entry = contents.entries[name]
            kept = tuple(
                own
                for own in entry.allow
                if allowance.tool not in ("", own.tool) or allowance.pattern not in ("", own.pattern)
            )
            contents.entries[name] = Entry(entry.value, kept)
        return len(entry.allow) - len(kept)

    @contextmanager
    def _editing(self, existing: str | None = None) -> Iterator[Contents]:
        from teatro_core.util import jsonc

        with settings_lock(self._home):
            contents = self.contents()
            if existing is not None and existing not in contents.entries:
                raise NotFoundError("The vault has no entry of that name. `teatro vault list` shows the names.")
            yield contents
            wanted = {"entries": {}} | msgspec.json.decode(msgspec.json.encode(contents))
            text = jsonc.rewrite(read_text(self.path, MAX_FILE_SIZE) or "", wanted)
            if len(text.encode()) > MAX_FILE_SIZE:
                raise UsageError(f"The vault is full, at {MAX_FILE_SIZE // 1024**2} MiB. Remove an entry first.")
            write_text(self.path, text, private=True)


def _check(name: str, entry: Entry) -> Entry:
    """Validates an entry. No error quotes the value, or a bad name, which may be a misplaced value."""
    if not re.fullmatch(placeholders.LABEL, name) or re.fullmatch(r"secret-\d+", name):
        raise UsageError(
            "A name has up to 64 letters, digits, dots, dashes and underscores, starts with a letter or a digit, "
            "and is not of the form secret-N."
        )
    try:
        size = len(entry.value.encode())
    except UnicodeEncodeError:
        raise UsageError(f"The value of {name} is not UTF-8 text.") from None
    if len(entry.value.strip()) < heuristics.MIN_LENGTH:
        raise UsageError(
            f"The value of {name} has fewer than {heuristics.MIN_LENGTH} characters, so it would mask ordinary text. "
            "Match it with its surroundings by a pattern in safety.redactPatterns."
        )
    if size > MAX_VALUE_LENGTH:
        raise UsageError(
            f"The value of {name} is larger than {MAX_VALUE_LENGTH // 1024} KiB. Add only its secret part."
        )
    for allowance in entry.allow:
        check_pattern(allowance.pattern)
    return entry
