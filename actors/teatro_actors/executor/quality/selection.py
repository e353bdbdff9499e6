"""Narrows a project's test command to one file or folder, or to the tests with a name."""

import os
import re
import shlex

from teatro_actors.executor.quality.ecosystems import Folder, PackageJson, package_json
from teatro_actors.executor.tool import ToolError

NAME_FLAGS = {"jest": "-t", "vitest": "-t", "mocha": "-g", "ava": "-m", "bun test": "-t"}


def narrowed(command: str, folder: Folder, path: str, name: str) -> str:
    """`path` is relative to the folder, and it or `name` may be empty. Returns nothing if the command cannot choose."""
    if path.startswith("-"):
        path = f"./{path}"
    if name.startswith("-") or "\0" in name:
        raise ToolError("A test's name cannot start with a dash, or hold a NUL.")
    if re.search(r"[;&|#\n]", command):
        return ""
    for runner, endings, narrow in (
        (r"\bpytest\b", (".py",), _pytest),
        (r" -m unittest discover\b", (".py",), _unittest),
        (r"^go test\b.* \./\.\.\.$", (".go",), _go),
        (r"^cargo test\b", (".rs",), _cargo),
        (r"^(npm|pnpm|yarn|bun) run tests?$", ("js", "ts", "jsx", "tsx"), _node),
    ):
        if re.search(runner, command) and (path.endswith(endings) or not folder.has(path)):
            return narrow(command, folder, path, name)
    return ""


def _with(command: str, *words: str) -> str:
    return " ".join([command, *(shlex.quote(word) for word in words if word)])


def _flag(flag: str, value: str) -> tuple[str, ...]:
    return (flag, value) if value else ()


def _pytest(command: str, folder: Folder, path: str, name: str) -> str:
    """An expression of `-k` cannot hold the `::` of a test's id."""
    if path.endswith(".py") and ("::" in name or "[" in name):
        return _with(command, f"{path}::{name}")
    return _with(command, path, *_flag("-k", re.sub(r"::|(?<=[a-zA-Z])\.(?=test)", " and ", name)))


def _unittest(command: str, folder: Folder, path: str, name: str) -> str:
    chosen = _flag("-k", name.replace("::", "."))
    if not path:
        return _with(command, *chosen)
    start, file = os.path.split(path) if folder.has(path) else (path, "")
    top = _flag("-t", "." if folder.has(os.path.join(start, "__init__.py")) else "")
    return _with(command.partition(" -s ")[0], "-s", start or ".", *top, *_flag("-p", file), *chosen)


def _go(command: str, folder: Folder, path: str, name: str) -> str:
    """Go builds a package as a whole, so a file stands for the tests that it defines."""
    package = f"./{path}/..." if path else "./..."
    if path and folder.has(path):
        package = f"./{os.path.dirname(path)}"
        defined = re.findall(r"(?m)^func ((?:Test|Example|Fuzz)\w*)\(", folder.read(path))
        name = name or (f"^({'|'.join(defined)})$" if defined else "")
    return _with(command.removesuffix(" ./..."), *_flag("-run", name), package)


def _cargo(command: str, folder: Folder, path: str, name: str) -> str:
    """A file in `tests/` is a target of its own. Any other is a module, whose name its tests carry."""
    parts = path.removesuffix(".rs").split("/")
    if parts[0] == "tests":
        return _with(command, "--test", parts[1] if parts[1:] else "*", name)
    module = "::".join(part for part in parts[1:] if part not in ("lib", "main", "mod"))
    return _with(command, name or module)


def _node(command: str, folder: Folder, path: str, name: str) -> str:
    script = str((package_json(folder) or PackageJson()).scripts.get(command.rpartition(" ")[2], ""))
    last = re.split(r"&&|;", script)[-1].strip()  # A package manager adds its arguments at the script's end.
    if plain := re.fullmatch(r"(node(?: --[\w=./@-]+)* --test(?: --[\w=./@-]+)*)((?: [^\s-]\S*)*)", script):
        line = _with(plain[1], f"--test-name-pattern={name}" if name else "")  # Node takes options only before files.
        return _with(line, path) if path else line + plain[2]
    flag = next((flag for runner, flag in NAME_FLAGS.items() if re.search(rf"\b{runner}\b", last)), "")
    separator = "--" if command.startswith("npm") else ""
    return _with(command, separator, path, *_flag(flag, name)) if flag else ""
