"""Decides whether `vault allow` covers a call."""

from urllib.parse import urlsplit

import msgspec

from teatro_lib.policy.patterns import REGEX_MARK, matches
from teatro_lib.policy.shell import parse_line
from teatro_lib.secrets.vault import Allowance


class _Targets(msgspec.Struct):
    """Holds the arguments that say where a secret goes."""

    command: str | None = None
    url: str | None = None
    path: str | None = None


def covers(allowance: Allowance, tool: str, arguments: str, restored: str) -> bool:
    """Checks a call. `arguments` is its JSON with placeholders, and `restored` the same with the values."""
    if allowance.tool not in ("", tool):
        return False
    if not allowance.pattern:
        return True
    try:
        shown, real = (msgspec.json.decode(text, type=_Targets) for text in (arguments, restored))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False
    pattern, verdicts = allowance.pattern, []
    if shown.command is not None:
        command = _only_command(shown.command)
        # A value with a quote or a semicolon in it can turn one command into two.
        still_one = _only_command(real.command or "") is not None
        verdicts.append(command is not None and still_one and matches(pattern, command))
    if shown.url is not None:
        verdicts.append(matches(pattern, shown.url) and _keeps_host(pattern, real.url or ""))
    if shown.path is not None:
        verdicts.append(matches(pattern, shown.path) and ".." not in shown.path.split("/"))
    return bool(verdicts) and all(verdicts)


def _only_command(text: str) -> str | None:
    """Returns a line's one command, or None if the line also runs, sets, expands or redirects anything."""
    line = parse_line(text)
    if len(line.commands) != 1 or line.unparsed or line.computes or line.repeats:
        return None
    if line.reads or line.writes or line.assigned or not all(word.known for word in line.commands[0].words):
        return None
    return line.commands[0].text


def _keeps_host(pattern: str, url: str) -> bool:
    """Checks the host, so that the prefix `https://example.com` does not cover `example.com.other.test`."""
    if pattern.startswith(REGEX_MARK):
        return True
    try:
        return urlsplit(pattern.removeprefix("^")).netloc in ("", urlsplit(url).netloc)
    except ValueError:
        return False
