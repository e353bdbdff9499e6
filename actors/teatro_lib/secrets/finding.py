"""Defines what every detector reports."""

from typing import NamedTuple


class Finding(NamedTuple):
    """Says that `data[start:end]` is `secret`, or a form or a part of it. With `mask_everywhere`, so is any copy."""

    start: int
    end: int
    secret: bytes
    mask_everywhere: bool = True
