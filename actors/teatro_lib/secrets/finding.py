"""What every detector reports."""

from typing import NamedTuple


class Finding(NamedTuple):
    """`data[start:end]` is `secret`, or a form or a part of it. One that `spreads` is masked wherever it shows."""

    start: int
    end: int
    secret: bytes
    spreads: bool = True
