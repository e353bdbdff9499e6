"""Reads and writes the text of a schedule's file."""

import hashlib
import os
import re
import time
import zoneinfo
from collections.abc import Mapping, Sequence

import msgspec
import yaml

from teatro.config.options import TOOL_GROUPS
from teatro_core.messages.policy import Rule
from teatro_core.messages.schedules import Timetable
from teatro_core.runtime.errors import UsageError
from teatro_lib.cron import load_zone, next_time
from teatro_lib.policy.patterns import check_pattern
from teatro_lib.policy.rules import names_tool
from teatro_lib.skills.document import MAX_QUOTED_LENGTH, Document, parse

KEYS = ("cron", "timezone", "enabled", "catchUp", "tools", "allow", "description")
SYSTEM_ZONE = "/etc/localtime"
_SWITCH = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_FRONT_MATTER = re.compile(r"\A\ufeff?\s*---[ \t]*(\r\n|\n|\r)(.*?[\r\n])(?:---|\.\.\.)[ \t]*(?:[\r\n]|\Z)", re.DOTALL)
_ENABLED = re.compile(r"""(?<![^\r\n])([ \t]*["']?enabled["']?[ \t]*:)([ \t]*)[^\s#]*""", re.IGNORECASE)


class Schedule(msgspec.Struct, frozen=True):
    """With no `tools`, it has them all. `digest` covers all that the file says, however it was saved."""

    timetable: Timetable
    enabled: bool
    tools: tuple[str, ...]
    rules: tuple[Rule, ...]
    duty: str
    digest: str


def read_schedule(name: str, document: Document, environment: Mapping[str, str]) -> Schedule:
    """Raises `UsageError`, without the file's name. An unknown key is an error: `enable: false` must not run."""
    known = {key.lower(): key for key in KEYS}
    fields = {}
    for key, value in document.fields.items():
        if (plain := re.sub("[-_]", "", key)) not in known:
            raise UsageError(f"{key[:80]!r} is not a key of a schedule. The keys are {', '.join(KEYS)}.")
        fields[known[plain]] = value
    front = Document(fields, document.body)
    if not (cron := _value(front, "cron")):
        raise UsageError('It has no cron. Begin the file with three lines: ---, cron: "0 8 * * *" and ---.')
    zone = _named_zone(_value(front, "timezone")) or _own_zone(environment)
    if next_time(cron, zone, time.time()) is None:
        raise UsageError(f"{cron!r} names a day that never comes. Correct the cron.")
    if not document.body:
        raise UsageError("It names no duty. Write what to do below the front matter.")
    tools = tool_names(_entries(front, "tools"))
    if "tools" in fields and not tools:
        raise UsageError("Its tools are empty. Name some, or remove the key to offer them all.")
    rules = tuple(_rule(entry, f"the schedule {name}") for entry in _entries(front, "allow"))
    timetable = Timetable(name=name, cron=cron, zone=zone, catch_up=_switch(front, "catchUp", False))
    return Schedule(timetable, _switch(front, "enabled", True), tools, rules, document.body, digest_of(document))


def tool_names(entries: Sequence[str]) -> tuple[str, ...]:
    return tuple(_tool(word) for entry in entries for word in entry.replace(",", " ").split())


def digest_of(document: Document) -> str:
    return hashlib.sha256(msgspec.json.encode(document)).hexdigest()


def new_text(cron: str, duty: str, zone: str, catch_up: bool, tools: Sequence[str], allow: Sequence[str]) -> str:
    fields = {"cron": cron, "timezone": zone, "enabled": True, "catchUp": catch_up, "tools": tools, "allow": allow}
    lines = "".join(f"{key}: {msgspec.json.encode(value).decode()}\n" for key, value in fields.items() if value)
    return f"---\n{lines}---\n\n{duty.strip()}\n"


def with_enabled(data: bytes, enabled: bool, source: str) -> bytes:
    """Only the one word changes, or one line is added."""
    before, word = parse(data, source), str(enabled).lower()
    text = data.decode()
    if front := _FRONT_MATTER.match(text):
        lines, count = _ENABLED.subn(lambda key: f"{key[1]}{key[2] or ' '}{word}", front[2])
        first = next((line for line in lines.splitlines() if line.strip() and not line.startswith("#")), "")
        lines += "" if count else f"{first.removesuffix(first.lstrip())}enabled: {word}{front[1]}"
        data = (text[: front.start(2)] + lines + text[front.end(2) :]).encode()
    after = parse(data, source)
    if _value(after, "enabled") != word or _but_enabled(after) != _but_enabled(before):
        raise UsageError(f"Cannot tell where `enabled` belongs in {source}. Set it to {word} in an editor.")
    return data


def _but_enabled(document: Document) -> Document:
    return Document(document.fields | {"enabled": ""}, document.body)


def _value(front: Document, key: str) -> str:
    return f" {front.field(key)}".partition(" #")[0].strip()


def _switch(front: Document, key: str, default: bool) -> bool:
    if (value := _value(front, key).lower()) not in _SWITCH and key in front.fields:
        raise UsageError(f"{key} is {value[:80]!r}. Make it true or false.")
    return _SWITCH.get(value, default)


def _entries(front: Document, key: str) -> list[str]:
    text = front.fields.get(key, "")
    if len(text) > MAX_QUOTED_LENGTH:
        raise UsageError(f"{key} is longer than the limit of {MAX_QUOTED_LENGTH:,} characters. Shorten it.")
    try:
        value = yaml.load(text, yaml.BaseLoader) or []
        entries = msgspec.convert([value] if isinstance(value, str) else value, list[str])
        "".join(entries).encode()
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError, ValueError, OverflowError):
        raise UsageError(f'{key} is not a list of texts. Put each on a line of its own, as in: - "bash ls"') from None
    return [entry for entry in entries if entry.strip()]


def _tool(name: str) -> str:
    if not re.fullmatch(r"[\w*.-]+", name):
        raise UsageError(f"{name[:80]!r} is not a tool's name. Give one such as read_file, or git_* for several.")
    return name if "__" in name else name.lower()


def _rule(entry: str, source: str) -> Rule:
    """A rule for every call would reach outside the project and the sandbox, which a bare name does not suggest."""
    name, pattern = [*entry.split(maxsplit=1), ""][:2]
    tool = _tool(name)
    check_pattern(pattern)
    if not pattern and names_tool(tool, "bash"):
        raise UsageError(f'allow: {name} would allow every command. Name one, as in "bash git fetch".')
    if not pattern and any(names_tool(tool, each) for each in TOOL_GROUPS["filesystem"]):
        pattern = "./"
    return Rule(tool=tool, action="allow", pattern=pattern, source=source)


def _named_zone(name: str) -> str:
    """Finds a time zone by its name, in any letter case."""
    if name.startswith("/"):
        raise UsageError(f"{name!r} is a path. Set timezone to a name such as Europe/Paris.")
    try:
        load_zone(name or "UTC")
    except UsageError:
        return next((each for each in zoneinfo.available_timezones() if each.lower() == name.lower()), name)
    return name


def _own_zone(environment: Mapping[str, str]) -> str:
    if "TZ" in environment:
        return environment["TZ"].removeprefix(":") or "UTC"
    return os.path.realpath(SYSTEM_ZONE) if os.path.exists(SYSTEM_ZONE) else "UTC"
