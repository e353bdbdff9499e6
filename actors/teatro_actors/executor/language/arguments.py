"""The arguments of the `refactor` tool, which load without the code that carries it out."""

from typing import Annotated, Literal

from msgspec import Meta

from teatro_core.messages.tools import Arguments
from teatro_lib.toolkit.spec import PathArgument

Line = Annotated[int, Meta(ge=0)]


class Refactor(Arguments, frozen=True):
    """rename: give symbol the name `to` everywhere; path and line choose among those of one name.
    move (TypeScript, Python): move a top-level symbol from path to the file `to`, and update imports.
    extract (the same): write the public interface of the class symbol in path to a new file."""

    action: Literal["rename", "move", "extract"]
    symbol: str
    to: str = ""
    path: PathArgument = ""
    line: Line = 0
