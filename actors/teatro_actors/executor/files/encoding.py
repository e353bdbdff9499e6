"""A file's bytes as text, and back without loss."""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, AnyStr

from teatro_actors.executor.tool import ToolError

_CODECS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# In Shift-JIS, GBK, GB18030 and Big5, a digit, letter or sign after a high byte can belong to the same character.
_NON_ASCII_RUN = rb"(?:[\x80-\xff][0-~]?)+"


def _mark(data: bytes) -> tuple[bytes, str]:
    return next((pair for pair in _CODECS.items() if data.startswith(pair[0])), (b"", "utf-8"))


def readable(data: bytes) -> bytes:
    """Content without its byte order mark, and in UTF-8 if it was wider: the redactor finds secrets in no other."""
    mark, codec = _mark(data)
    body = data[len(mark) :]
    return body if codec == "utf-8" else body.decode(codec, "replace").encode()


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8192]


def is_utf8(data: bytes, is_whole: bool = True) -> bool:
    """A part of a file may end in the middle of a character."""
    try:
        codecs.utf_8_decode(data, "strict", is_whole)
    except UnicodeDecodeError:
        return False
    return True


def decode(path: str, data: bytes) -> str:
    """Text that `encode` turns into the same bytes. A byte that is not UTF-8 becomes a lone surrogate."""
    mark, codec = _mark(data)
    try:
        text = data[len(mark) :].decode(codec, "surrogateescape" if codec == "utf-8" else "strict")
    except UnicodeDecodeError:
        raise ToolError(f"{path} starts as {codec} but is not valid in it, so it cannot be edited.") from None
    if "\0" in text[:8192]:
        raise ToolError(f"{path} is binary, or UTF-16 without a byte order mark, so it cannot be edited as text.")
    return text


def encode(path: str, text: str, like: bytes) -> bytes:
    """`text` in the encoding of the file that held `like`. It is refused if that could damage a character."""
    mark, codec = _mark(like)
    if codec != "utf-8" or is_utf8(like):
        try:
            return mark + text.encode(codec)
        except UnicodeEncodeError:
            raise ToolError(
                f"The text for {path} comes from a file that is not UTF-8. Nothing was changed. "
                "Convert that file to UTF-8 first, with iconv."
            ) from None
    data = mark + text.encode(codec, "surrogateescape")
    old, new = (Counter(re.findall(_NON_ASCII_RUN, each)) for each in (like, data))
    # A run may be kept, copied or dropped whole. One that takes another's place may be that one with a byte changed.
    if new.keys() - old.keys() or (new - old and old - new):
        raise not_utf8(path, "this would add, change or split a character outside ASCII")
    return data


def check_span(path: str, text: str, start: int, end: int) -> None:
    """Refuses to replace a span of decoded text that may start or end inside a character."""
    for cut in (start, end):
        if re.fullmatch("[\udc80-\udcff][0-~]", text[max(0, cut - 1) : cut + 1]):
            raise not_utf8(path, "the `find` text may match half of a character")


def not_utf8(path: str, reason: str) -> ToolError:
    return ToolError(
        f"{path} is not UTF-8, and {reason}. Nothing was changed. Write only ASCII, and leave each other character "
        "as it is, with the one after it. Or convert the file to UTF-8 first, with iconv."
    )


def split_lines(text: AnyStr) -> list[AnyStr]:
    """Lines with their endings. Only a line feed ends one, as in every tool that numbers them."""
    feed: Any = "\n" if isinstance(text, str) else b"\n"
    *lines, last = text.split(feed)
    return [line + feed for line in lines] + ([last] if last else [])


def size_of(lines: Sequence[bytes]) -> int:
    return sum(map(len, lines))
