"""Finds the words of a task that look like a file's path or a name in the code.

Plain words are left alone: a search for them would delay every question, and find mostly noise.
"""

import re
from typing import NamedTuple

from teatro_core.messages.tasks import Attachment

MAX_TEXT_LENGTH = 20_000
MAX_PATHS, MAX_NAMES = 12, 16
MAX_NAME_LENGTH = 60

_ADDRESS = r"\b\w{2,10}://\S+"
_PATH = (
    r"(?<![\w./@+-])((?:[\w./@+-]*/)?[\w@+-][\w.@+-]*\.[A-Za-z]\w{0,9})(?![\w/])"
    r"(?:(?::|\(|#L|[\"`']?,? (?:at |on )?line )(\d{1,7}))?"
)
_NAME = r"[A-Za-z_]\w*(?:(?:\.|::|#)[A-Za-z_]\w*)*"
_KINDS = "function|method|class|struct|trait|interface|type|enum|helper|constant|property|decorator|macro|component"
_NOT_NAMES = frozenset(
    """a all an and any bool def dict each else error false float for function if in int is it its let list new nil none
    not null of one or print return same self set str string test that the this to true var""".split()  # noqa: SIM905
)


class Mentions(NamedTuple):
    """`paths` has the lines that are named with each. A name may be qualified, as `Cart.total` is."""

    paths: dict[str, list[int]]
    names: list[str]


def mentions_in(prompt: str, attachments: tuple[Attachment, ...] = ()) -> Mentions:
    """Piped input counts too, since it is often a traceback. A file that is attached need not be shown again."""
    piped = [each.data[-MAX_TEXT_LENGTH:].decode(errors="replace") for each in attachments if not each.name]
    text = re.sub(_ADDRESS, " ", "\n".join([prompt[:MAX_TEXT_LENGTH], *piped]))
    text = re.sub(r"[\w./@+-]{300,}", " ", text)  # No path is so long, and the patterns would be slow on it.
    attached = {each.name for each in attachments}
    paths: dict[str, list[int]] = {}
    for path, line in re.findall(_PATH, text):
        if path not in attached and path.removeprefix("@") not in attached and not re.fullmatch(r"\w\.[ge]", path):
            paths.setdefault(path, []).extend([int(line)] if line else [])
    return Mentions(dict(sorted(paths.items(), key=_path_rank)[:MAX_PATHS]), _names(text))


def _path_rank(mention: tuple[str, list[int]]) -> tuple[bool, bool]:
    """A traceback also names libraries, and `a.b` may be no path at all."""
    path, lines = mention
    return bool(re.search(r"site-packages/|node_modules/|/lib/python", path)), not (lines or "/" in path)


def _names(text: str) -> list[str]:
    """Returns the surest first, and otherwise keeps the text's order."""
    sureness: dict[str, int] = {}
    for match in re.finditer(rf"(?<![\w/-]){_NAME}(?![\w/])", text):
        name = re.sub(r"::|#", ".", match[0]).removeprefix("self.").removeprefix("this.")
        before, after = text[max(0, match.start() - 12) : match.start()], text[match.end() : match.end() + 12]
        if _may_be_name(name.rpartition(".")[2]) and (sure := _sureness(name, before, after)):
            sureness[name] = max(sure, sureness.get(name, 0))
    return sorted(sureness, key=lambda name: -sureness[name])[:MAX_NAMES]


def _may_be_name(word: str) -> bool:
    """A word with many digits is an id or a key."""
    is_plain = word.isascii() and word.lower() not in _NOT_NAMES
    return is_plain and 2 < len(word) <= MAX_NAME_LENGTH and len(re.findall(r"\d+", word)) <= 2


def _sureness(name: str, before: str, after: str) -> int:
    if before.endswith(("`", "`.")) or after.startswith("`"):
        return 3
    if after.startswith("(") or re.search(r"[_.]|[a-z][A-Z]", name):
        return 2
    if re.match(rf" (?:{_KINDS})\b", after) or re.search(rf"\b(?:{_KINDS}|def|fn|func) $", before):
        return 1
    return 1 if re.match(r"[A-Z][a-z]", name) and re.search(r"[a-z,] $", before) else 0
