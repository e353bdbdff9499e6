"""The arguments of the language tools, which load without the code that carries them out."""

from typing import Annotated, Literal

from msgspec import Meta

from teatro_core.messages.tools import Arguments
from teatro_lib.toolkit.spec import PathArgument

Line = Annotated[int, Meta(ge=0)]


class FindDefinition(Arguments, frozen=True):
    """Show where a symbol, such as total or Cart.total, is defined. path and line say where it is used."""

    symbol: str
    path: PathArgument = ""
    line: Line = 0


class FindReferences(Arguments, frozen=True):
    """List every use of a symbol, such as total or Cart.total. path and line choose among those of one name."""

    symbol: str
    path: PathArgument = ""
    line: Line = 0


class Outline(Arguments, frozen=True):
    """Show the line of each declaration in a source file."""

    path: PathArgument


class ReadLints(Arguments, frozen=True):
    """List a language server's errors and warnings for files or folders."""

    paths: list[PathArgument] = []


class Refactor(Arguments, frozen=True):
    """rename: give symbol the name `to` everywhere; path and line choose among those of one name.
    move (TypeScript, Python): move a top-level symbol from path to the file `to`, and update imports.
    extract (the same): write the public interface of the class symbol in path to a new file."""

    action: Literal["rename", "move", "extract"]
    symbol: str
    to: str = ""
    path: PathArgument = ""
    line: Line = 0
