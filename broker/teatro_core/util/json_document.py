"""Parses a settings file, which may have comments."""

from contextlib import suppress
from typing import Any

import msgspec

from teatro_core.util.files import MAX_DEPTH


def parse_document(text: str, source: str) -> dict[str, Any]:
    """Tries plain JSON first, because the reader for comments takes several milliseconds to load."""
    with suppress(msgspec.DecodeError, RecursionError):
        document = msgspec.json.decode(text, type=dict[str, Any])
        laid_out = msgspec.json.format(text, indent=1)
        loses_nothing = laid_out == msgspec.json.format(msgspec.json.encode(document), indent=1).decode()
        if loses_nothing and "\n" + " " * MAX_DEPTH not in laid_out:
            return document
    from teatro_core.util.jsonc import parse

    return parse(text, source)
