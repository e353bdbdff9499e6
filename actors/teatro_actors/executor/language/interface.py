"""Writes a TypeScript class's public interface. Signatures come from the server, so inferred types are right."""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from teatro_actors.executor.language.protocol import Position, Symbol, at
from teatro_actors.executor.language.server import Server
from teatro_actors.executor.language.source import Source, word
from teatro_actors.executor.language.symbols import IDENTIFIER, name_position
from teatro_actors.executor.tool import ToolError

_IMPORT = r"""(?m)^\s*import\s+(?:type\s+)?([^'";]+?)\s*from\s*(['"][^'"]+['"])"""
_COMMENT = r"(?s)/\*.*?\*/|//[^\n]*"
_RUNTIME_ENDINGS = {".mts": ".mjs", ".cts": ".cjs", ".mjs": ".mjs", ".cjs": ".cjs"}


async def write(server: Server, source: Source, owner: Symbol, name: str) -> str:
    members: dict[str, list[Symbol]] = {}
    for member in sorted(owner.children or [], key=lambda each: each.range):
        plain = re.sub(r"^\([gs]et\) ", "", member.name)
        is_own = not re.search(r"\b(private|protected|static)\b", _modifiers(source, member, plain))
        if is_own and member.kind_name != "constructor" and not plain.startswith("#"):
            members.setdefault(plain, []).append(member)
    lines = [line for each, parts in members.items() for line in await _signatures(server, source, owner, each, parts)]
    if not lines:
        raise ToolError(f"{owner.name} has no public member of its own.")
    body = "".join("  " + line.replace("\n", "\n  ") + ";\n" for line in lines)
    declaration = f"export interface {name}{_type_parameters(source, owner)} {{\n{body}}}\n"
    own = [each.name for each in await server.symbols(source)]
    imports = "".join(_imports(source, own, declaration))
    return imports + ("\n" if imports else "") + declaration


def _modifiers(source: Source, member: Symbol, name: str) -> str:
    """The words right before a member's name, after any decorator."""
    found = re.search(rf"((?:\b[a-z]+\s+)*)\*?\s*{word(name)}\s*[(<:=;?!,\n]", _code(source, member) + "\n")
    return found[1] if found else ""


def _code(source: Source, member: Symbol) -> str:
    return re.sub(_COMMENT, lambda comment: " " * len(comment[0]), source.span(member.range))


def _overloads(source: Source, owner: Symbol, name: str, member: Symbol) -> list[Position]:
    """Outlines merge a method's overloads, so they are found as lines of one indentation that start with its name."""
    line = source.line(member.selection_range.start.line)
    pattern = rf"(?m)^{line[: -len(line.lstrip())]}(?:(?:public|async|abstract|override)\s+)*({word(name)})\s*[(<]"
    found = list(re.finditer(pattern, _code(source, owner)))
    if found and "abstract " not in found[-1][0]:
        found.pop()  # the implementation
    return [source.position(source.offset(owner.range.start) + each.start(1)) for each in found]


async def _signatures(server: Server, source: Source, owner: Symbol, name: str, parts: list[Symbol]) -> list[str]:
    if overloads := _overloads(source, owner, name, parts[0]):
        return [await _hover(server, source, position, name) for position in overloads]
    signature = await _hover(server, source, name_position(source, replace(parts[0], name=name)), name)
    words = {each for part in parts for each in _modifiers(source, part, name).split()}
    has_setter = re.search(rf"\bset\s+{word(name)}\s*\(", _code(source, owner))
    is_read_only = "readonly" in words or ("get" in words and not has_setter)
    return [f"readonly {signature}" if is_read_only else signature]


async def _hover(server: Server, source: Source, position: Position, name: str) -> str:
    """A member as `name(a: A): B` or `name: T`."""
    answer = await server.request("textDocument/hover", at(source.path, position))
    said = answer["contents"]["value"] if answer else ""
    pattern = rf"(?s)```\w*\n\([a-z ]+\) (?:.*?\.)??({word(name)}[?(<:].*?)(?: \(\+\d+ overloads?\))?\n```"
    found = re.search(pattern, said)
    if not found or not re.fullmatch(IDENTIFIER, name):
        raise ToolError(f"The member on line {position.line + 1} has no plain name, so it cannot be extracted.")
    return found[1]


def _type_parameters(source: Source, owner: Symbol) -> str:
    rest = source.text[source.offset(owner.selection_range.end) :].lstrip()
    depth = 0
    for bracket in re.finditer("<|(?<!=)>", rest) if rest.startswith("<") else ():
        depth += 1 if bracket[0] == "<" else -1
        if not depth:
            return re.sub(r"\bconst\s+", "", rest[: bracket.end()])
    return ""


def _imports(source: Source, own: list[str], declaration: str) -> Iterator[str]:
    """Imports for the names that `declaration` uses as types. The new file lies beside `source`."""
    used = set(re.findall(rf"(?<![\w$.]){IDENTIFIER}(?![\w$]|\??[:(])", declaration))
    statements = re.findall(_IMPORT, source.text)
    for clause, module in statements:
        outer, _, inner = re.sub(_COMMENT, "", clause).removesuffix("}").partition("{")
        whole, named = ([" ".join(each.split()) for each in part.split(",") if each.strip()] for part in (outer, inner))
        yield from (f"import type {each} from {module};\n" for each in whole if each.split()[-1] in used)
        if wanted := [each.removeprefix("type ") for each in named if each.split()[-1] in used]:
            yield f"import type {{ {', '.join(wanted)} }} from {module};\n"
        used -= {each.split()[-1] for each in whole + named}
    stem, ending = os.path.splitext(os.path.basename(source.path))
    is_bare = any(re.fullmatch(r".\.[./]*/[^.]*", module) for _, module in statements)
    module = f'"./{stem}{"" if is_bare else _RUNTIME_ENDINGS.get(ending, ".js")}"'
    local = sorted(used.intersection(own))
    for each in local:
        if not re.search(rf"\bexport\s+(?:\w+\s+)*(?:\{{[^}}]*)?{word(each)}", source.text):
            raise ToolError(f"The interface needs the type {each}, which the file does not export. Export it first.")
    default = [each for each in local if re.search(rf"export\s+default\s+(?:\w+\s+)*{word(each)}", source.text)]
    yield from (f"import type {each} from {module};\n" for each in default)
    if wanted := [each for each in local if each not in default]:
        yield f"import type {{ {', '.join(wanted)} }} from {module};\n"
