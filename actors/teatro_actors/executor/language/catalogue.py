"""The languages, and the servers that are known for each. Every start and edit consults this, so it imports little."""

import os
import re
from typing import Any

import msgspec
from msgspec import Struct

from teatro_actors.executor.files.programs import Programs
from teatro_actors.executor.shell.bash import commands_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace


class Recipe(Struct, frozen=True):
    """How to start a server. It is `vouched` for if the user named it in settings that are trusted."""

    command: tuple[str, ...]
    vouched: bool = False


class Language(Struct, frozen=True):
    """`kinds` gives the protocol's name for each file ending. A change to a `settings` file is told to the server."""

    name: str
    kinds: dict[str, str]
    settings: tuple[str, ...]
    recipes: tuple[Recipe, ...]
    install: str
    options: dict[str, Any] = {}


class _Package(Struct):
    name: str
    version: str


# Up to version 6, `tsc` refuses these flags and the next recipe is tried. Version 7 has no refactorings but rename.
TSSERVER = "typescript-language-server"
TYPESCRIPT = Language(
    "typescript",
    {
        **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
        **dict.fromkeys((".js", ".mjs", ".cjs"), "javascript"),
        ".tsx": "typescriptreact",
        ".jsx": "javascriptreact",
    },
    (".json",),
    (Recipe(("tsc", "--lsp", "--stdio")), Recipe((TSSERVER, "--stdio"))),
    f"npm install -g {TSSERVER} typescript@6",
    {"disableAutomaticTypingAcquisition": True, "tsserver": {"useSyntaxServer": "never"}},
)
LANGUAGES = (
    TYPESCRIPT,
    Language(
        "python",
        {".py": "python", ".pyi": "python"},
        ("pyrightconfig.json", "pyproject.toml"),
        (Recipe(("pyright-langserver", "--stdio")), Recipe(("basedpyright-langserver", "--stdio"))),
        "npm install -g pyright",
    ),
    Language(
        "go",
        {".go": "go"},
        ("go.mod", "go.work"),
        (Recipe(("gopls",)),),
        "go install golang.org/x/tools/gopls@latest",
    ),
    Language(
        "rust",
        {".rs": "rust"},
        ("Cargo.toml",),
        (Recipe(("rust-analyzer",)),),
        "rustup component add rust-analyzer",
        {"checkOnSave": False},
    ),
)


def language_of(path: str) -> Language | None:
    ending = os.path.splitext(path)[1]
    return next((language for language in LANGUAGES if ending in language.kinds), None)


def installed(language: Language, workspace: Workspace) -> list[Recipe]:
    """The recipes whose program is on PATH outside the project, or the one that the settings name."""
    programs = Programs(workspace)
    chosen = workspace.options.features.language_servers.get(language.name)
    if chosen is None:
        found = [(programs.find(recipe.command[0]), recipe.command[1:]) for recipe in language.recipes]
        return [Recipe((path, *arguments)) for path, arguments in found if path and not old_typescript(path)]
    import shlex

    try:
        words = shlex.split(chosen)
    except ValueError:
        raise ToolError(f"The setting code.servers.{language.name} has an unclosed quotation mark.") from None
    if not words:
        return []
    is_path = "/" in words[0]
    program = (
        os.path.join(workspace.options.project, os.path.expanduser(words[0])) if is_path else programs.find(words[0])
    )
    return [Recipe((program, *words[1:]), vouched=True)] if program else []


def old_typescript(program: str) -> str:
    """Returns the version of a `tsc` from before 7, which is no server. Behind a shim it is not known."""
    if os.path.basename(program) != "tsc":
        return ""
    manifest = os.path.join(os.path.dirname(os.path.realpath(program)), "..", "package.json")
    try:
        with open(manifest, "rb") as file:
            package = msgspec.json.decode(file.read(), type=_Package)
    except (OSError, msgspec.DecodeError):
        return ""
    is_old = package.name == "typescript" and re.match(r"[0-6]\.", package.version)
    return package.version if is_old else ""


def is_confined(workspace: Workspace) -> bool:
    has_sandbox = bool(workspace.commands and commands_of(workspace).launcher.mechanism)
    return has_sandbox and workspace.options.sandbox.mode != "off"


def usable(language: Language, workspace: Workspace) -> list[Recipe]:
    """Every server can be made to run a project's code, so none runs outside a sandbox unless the user named it."""
    return [each for each in installed(language, workspace) if each.vouched or is_confined(workspace)]


def is_served(path: str, workspace: Workspace) -> bool:
    language = language_of(path)
    return bool(language and installed(language, workspace))
