"""Reads the permissions and hooks of one of Claude Code's settings files.

A project's deny and ask rules hold at once, and its allow rules and hooks once it is trusted. Commands can write to
the file, so a restriction or trusted hook that leaves it stays in force until the user accepts that.
"""

import os
from typing import Any

import msgspec
from msgspec import Struct

from teatro_core.messages.hooks import Hook
from teatro_core.runtime.errors import UsageError
from teatro_core.util.files import MAX_DEPTH, read_text
from teatro_core.util.json_document import parse_document
from teatro_core.util.project import is_within
from teatro_core.util.wording import first_few
from teatro_lib.other_agents.claude_hooks import Entry, entries_of, parse_entries
from teatro_lib.other_agents.claude_rules import Action, Anchors, NotHonouredError, Translation, hiding_rule, translate
from teatro_lib.other_agents.reading import Reading, Skipped
from teatro_lib.other_agents.trust import NeedsTrust, has_record, is_declined, is_trusted, is_users_own
from teatro_lib.settings.kept import Restriction
from teatro_lib.settings.layers import Loaded

ACTIONS: dict[str, Action] = {"deny": "deny", "ask": "require", "allow": "allow"}
MAX_RULES = 1000
MAX_NAMED = 5
KEPT_AS = "settings.json"
# The readers of instructions and MCP servers take the keys in the second row.
READ_KEYS = (
    *("$schema", "deny", "ask", "permissions", "hooks", "disableAllHooks"),
    *("claudeMdExcludes", "disabledMcpjsonServers"),
)
SANDBOX_DENIALS = (("filesystem", "denyWrite"), ("network", "deniedDomains"))
NO_BYPASS = "permissions.disableBypassPermissionsMode"
REASONS = {
    NO_BYPASS: "--yolo stays possible, though deny rules hold under it",
    "permissions.defaultMode": "only Teatro's own settings and flags choose the level of approvals",
    "permissions.additionalDirectories": "give --add-dir for that",
    "sandbox": "Teatro's sandbox has its own settings, and takes only filesystem.denyRead",
}


class SettingsFile(Struct):
    """`notices` are said when a task starts. `restrictions` are the deny and ask rules that the home is to keep."""

    policy: Translation = msgspec.field(default_factory=Translation)
    hooks: list[Hook] = []
    disables_hooks: bool | None = None
    notices: list[str] = []
    readings: list[Reading] = []
    restrictions: list[Restriction] = []
    needs_trust: NeedsTrust | None = None


def read_settings(
    loaded: Loaded, path: str, anchors: Anchors, kept: list[Restriction], for_trust: bool
) -> SettingsFile:
    """Only with `for_trust` is a link followed out of a project that is not trusted."""
    return _Reader(loaded, path, anchors, kept, for_trust).read()


class _Reader:
    def __init__(self, loaded: Loaded, path: str, anchors: Anchors, kept: list[Restriction], for_trust: bool) -> None:
        self.loaded, self.path, self.anchors = loaded, path, anchors
        self.name = path.removeprefix(loaded.project + "/")
        self.is_users_own = is_users_own(loaded, path)
        self.kept = [] if loaded.trusts_all or self.is_users_own else kept
        self.found = SettingsFile()
        self.skipped: list[Skipped] = []
        self.lost: list[Skipped] = []  # These would have refused something.
        self.translations: dict[tuple[str, str], Translation | None] = {}
        self.document = self._document(for_trust)
        permissions = self.document.get("permissions") or {}
        if not isinstance(permissions, dict):
            self._skip("permissions", "it is not an object", is_lost=True)
        self.permissions: dict[str, Any] = permissions if isinstance(permissions, dict) else {}
        self.rules = {key: self._rule_texts(key) for key in ACTIONS}
        self.rules["deny"] = list(dict.fromkeys(self.rules["deny"] + self._hiding_rules()))
        self.entries = list(entries_of(self.document.get("hooks")))

    def read(self) -> SettingsFile:
        found, disables = self.found, self.document.get("disableAllHooks")
        written = [(key, text) for key in ("deny", "ask") for text in self.rules[key]]
        found.restrictions = [_restriction(key, text) for key, text in written if self._translated(key, text)]
        present = [*found.restrictions, *(_restriction("hooks", entry) for entry in self.entries)]
        removed = [each for each in self.kept if each not in present]
        subjects = [f"allow: {text}" for text in self.rules["allow"]] + [each.describe() for each in self.entries]
        subjects += ["disableAllHooks: true"] if disables is True else []
        content = msgspec.json.encode([self.rules["allow"], self.entries, disables is True]).decode()
        trusted = not subjects or is_trusted(self.loaded, self.path, content)
        subjects += [f"no longer {_describe(each)}" for each in removed]
        found.needs_trust = NeedsTrust(self.path, content, tuple(subjects), tuple(present), bool(removed))
        found.disables_hooks = disables if trusted and isinstance(disables, bool) else None
        if self.is_users_own:
            found.restrictions = []
        self._read_rules(removed, trusted)
        self._read_hooks(removed, trusted)
        self._add_notices(removed)
        return found

    def _document(self, for_trust: bool) -> dict[str, Any]:
        loaded = self.loaded
        may_leave = for_trust or self.is_users_own or loaded.trusts_all
        is_inside = is_within(os.path.realpath(self.path), loaded.project)
        try:
            if not (may_leave or is_inside or has_record(loaded.home, self.path)):
                raise UsageError("it is a link out of the project, which is followed only after `teatro trust`")
            text = read_text(self.path) or ""
            return _parse(text.removeprefix("\ufeff"), self.name) if text.strip("\ufeff \t\r\n") else {}
        except UsageError as error:
            self._skip("the whole file", str(error).rstrip("."), is_lost=True)
            return {}

    def _rule_texts(self, key: str) -> list[str]:
        written = self.permissions.get(key) or []
        items = written if isinstance(written, list) else [written]
        for item in items:
            if not isinstance(item, str):
                self._skip(f"{key}: {item}", "a rule is a string", key != "allow")
        texts = list(dict.fromkeys(item for item in items if isinstance(item, str)))
        if len(texts) > MAX_RULES:
            self._skip(f"{key}: {len(texts) - MAX_RULES} rules", f"a list can have {MAX_RULES:,}", key != "allow")
        return texts[:MAX_RULES]

    def _hiding_rules(self) -> list[str]:
        """Teatro's rules have no exceptions, so with `allowRead` they would hide what was meant to stay open."""
        filesystem = self._sandbox("filesystem")
        written = filesystem.get("denyRead") or []
        rules = []
        for number, path in enumerate(written if isinstance(written, list) else [written]):
            entry = f"sandbox.filesystem.denyRead: {path}"
            if filesystem.get("allowRead"):
                self._skip(entry, "Teatro cannot make the exceptions in allowRead", is_lost=True)
            elif number < MAX_RULES and (rule := hiding_rule(path, self.anchors)):
                rules.append(rule)
            else:
                self._skip(entry, "Teatro's sandbox does not hide this", is_lost=True)
        return rules

    def _sandbox(self, section: str) -> dict[str, Any]:
        sandbox = self.document.get("sandbox")
        part = sandbox.get(section) if isinstance(sandbox, dict) else None
        return part if isinstance(part, dict) else {}

    def _translated(self, key: str, text: str) -> Translation | None:
        if (key, text) not in self.translations:
            try:
                self.translations[key, text] = translate(text, ACTIONS[key], self.anchors, self.name)
            except NotHonouredError as error:
                self.translations[key, text] = None
                self._skip(f"{key}: {text}", str(error), key != "allow" and not error.is_harmless)
        return self.translations[key, text]

    def _read_rules(self, removed: list[Restriction], trusted: bool) -> None:
        honoured = waiting = 0
        for key, action in ACTIONS.items():
            for text in self.rules[key] + [msgspec.json.decode(each.json) for each in removed if each.path == (key,)]:
                if (translation := self._translated(key, text)) is None:
                    continue
                if action == "allow" and not trusted:
                    waiting += 1
                    continue
                honoured += 1
                self.found.policy.rules += translation.rules
                self.found.policy.disabled += translation.disabled
                self.found.policy.hidden += translation.hidden
        self._skip_other_keys()
        skipped = tuple(self.skipped)
        reading = Reading(path=self.path, kind="permissions", honoured=honoured, waiting=waiting, skipped=skipped)
        self.found.readings.append(reading)

    def _skip_other_keys(self) -> None:
        others = [f"permissions.{key}" for key in self.permissions if key not in ACTIONS]
        for key in others + [key for key in self.document if key not in READ_KEYS]:
            self._skip(key, REASONS.get(key, "Teatro does not take this setting from Claude Code"), key == NO_BYPASS)
        for key in ("deny", "ask"):
            if self.document.get(key):
                self._skip(f"{key}: {self.document[key]}", "it belongs inside permissions", is_lost=True)
        for section, key in SANDBOX_DENIALS:
            if self._sandbox(section).get(key):
                self._skip(f"sandbox.{section}.{key}", "Teatro's sandbox has its own settings", is_lost=True)

    def _read_hooks(self, removed: list[Restriction], trusted: bool) -> None:
        """A hook that was trusted runs even after another change has ended the file's trust."""
        running = [entry for entry in self.entries if trusted or _restriction("hooks", entry) in self.kept]
        waiting = [entry for entry in self.entries if entry not in running]
        running += [msgspec.json.decode(each.json, type=Entry) for each in removed if each.is_hook]
        if not (running or waiting):
            return
        is_inside = is_within(self.anchors.current, self.loaded.project) and not self.is_users_own
        folder = self.anchors.current[len(self.loaded.project) + 1 :] if is_inside else ""
        now, later = parse_entries(running, folder, {}), parse_entries(waiting, folder, {})
        self.found.hooks = now.hooks
        self.lost += now.lost_guards + later.lost_guards
        skipped = (*now.skipped, *later.skipped)
        reading = Reading(path=self.path, kind="hooks", honoured=now.honoured, waiting=later.honoured, skipped=skipped)
        self.found.readings.append(reading)

    def _add_notices(self, removed: list[Restriction]) -> None:
        notices = []
        if self.lost:
            lost = _some([f"{each.entry} ({each.reason})" for each in self.lost])
            notices.append(f"{self.name} has restrictions that do not hold in Teatro: {lost}.")
        if removed:
            notices.append(
                f"{self.name} no longer has {_some(list(map(_describe, removed)))}. A command could have changed it, "
                "so that holds until `teatro trust` accepts the change."
            )
        kinds = {"permissions": "allow rules", "hooks": "hooks"}
        waiting = " and ".join(kinds[reading.kind] for reading in self.found.readings if reading.waiting)
        if waiting and not is_declined(self.loaded.home, self.path):
            remedy = "`teatro trust` shows and accepts them."
            notices.append(f"{self.name} is not trusted, so its {waiting} did not apply. {remedy}")
        self.found.notices = ["".join(sign if sign.isprintable() else " " for sign in text) for text in notices]

    def _skip(self, entry: str, reason: str, is_lost: bool = False) -> None:
        self.skipped.append(Skipped(entry[:200], reason))
        if is_lost:
            self.lost.append(self.skipped[-1])


def _parse(text: str, name: str) -> dict[str, Any]:
    """In plain JSON the last of two equal keys counts, as it does for Claude Code."""
    try:
        document = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        document = parse_document(text, name)
    try:
        if "\n" + " " * MAX_DEPTH not in msgspec.json.format(msgspec.json.encode(document), indent=1).decode():
            return document
    except (UnicodeError, RecursionError):
        pass
    raise UsageError("it is nested too deeply, or holds text that is not valid Unicode")


def _restriction(key: str, value: object) -> Restriction:
    return Restriction(KEPT_AS, (key,), msgspec.json.encode(value, order="sorted").decode())


def _describe(restriction: Restriction) -> str:
    if restriction.is_hook:
        return msgspec.json.decode(restriction.json, type=Entry).describe()[:200]
    return f"{restriction.path[0]}: {msgspec.json.decode(restriction.json)[:200]}"


def _some(texts: list[str]) -> str:
    return first_few(texts, MAX_NAMED, "; ")
