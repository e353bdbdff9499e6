"""Finds the `@imports` and the comments of an instruction file. Neither counts inside code."""

import re

# Each pattern starts with a fixed character, which lets the search skip all other text.
_FENCE = rb"\n[ \t]*+(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:\n[ \t]*+(?P=fence)[`~]*+[ \t]*+(?=\n)|\Z)"
_COMMENT = rb"\n {0,3}<!--.*?(?:-->[ \t]*+|(?P<unclosed>\Z))"
_SPAN = rb"``[^\n]{1,1000}?``|`[^`\n]*+`"
_MENTION = rb"@(?<![^\s(\[*_>]@)(?P<path>(?:\\ |[^\s`#])++)"
_PUNCTUATION = ".,;:!?)]*_\"'"


def mentions(data: bytes) -> list[str]:
    """Returns each word after an `@`, without the punctuation that ends it. Most of them name no file."""
    if b"@" not in data:
        return []
    found = re.finditer(b"(?s)" + b"|".join((_FENCE, _COMMENT, _SPAN, _MENTION)), b"\n" + data + b"\n")
    words = (match["path"].decode(errors="replace") for match in found if match["path"])
    paths = (word.partition("](")[0].replace("\\ ", " ").rstrip(_PUNCTUATION) for word in words)
    return list(filter(None, dict.fromkeys(paths)))


def without_comments(data: bytes) -> bytes:
    """Drops the HTML comments that start a line, which Claude Code's users write for each other."""
    if b"<!--" not in data:
        return data

    def kept(match: re.Match[bytes]) -> bytes:
        return match[0] if match["fence"] or match["unclosed"] is not None else b"\n"

    return re.sub(b"(?s)" + _FENCE + b"|" + _COMMENT, kept, b"\n" + data + b"\n").strip()
