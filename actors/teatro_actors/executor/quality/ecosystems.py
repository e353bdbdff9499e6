"""The commands that check one folder, read from its manifests. Nothing is run to find them."""

import glob
import os
import re
import shlex
import shutil
from typing import Any, NamedTuple

import msgspec

from teatro_actors.executor.quality.packages import MAKEFILES, PYTHON_MANIFESTS, upwards
from teatro_lib.checks import Kind

Commands = dict[Kind, str]

MAX_MANIFEST_SIZE = 1_000_000
NAMES: dict[Kind, tuple[str, ...]] = {
    "lint": ("lint",),
    "typecheck": ("typecheck", "type-check", "check-types", "check:types"),
    "test": ("test", "tests"),
}
LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}


class Folder(NamedTuple):
    """`search_path` is the task's PATH."""

    path: str
    project: str
    search_path: str

    def has(self, *names: str) -> bool:
        return any(os.path.isfile(os.path.join(self.path, name)) for name in names)

    def read(self, name: str) -> str:
        if not self.has(name):
            return ""
        try:
            with open(os.path.join(self.path, name), encoding="utf-8-sig", errors="replace") as file:
                return file.read(MAX_MANIFEST_SIZE)
        except OSError:
            return ""

    def lineage(self) -> list["Folder"]:
        return [self._replace(path=path) for path in upwards(self.path, self.project)]

    def nearest(self, *names: str) -> str:
        """The first of these files here or above, as a word for the shell."""
        found = (os.path.join(each.path, name) for each in self.lineage() for name in names if each.has(name))
        return next((shlex.quote(os.path.relpath(path, self.path)) for path in found), "")

    def program(self, name: str) -> str:
        return shutil.which(name, path=self.search_path) or ""


def commands_of(folder: Folder) -> dict[str, Commands]:
    """Returns the commands by ecosystem. A Makefile's target replaces the other commands of its kind."""
    targets = _make(folder)
    found = {name: commands | targets for name, commands in native_commands(folder).items() if commands}
    return found or ({"make": targets} if targets else {})


def native_commands(folder: Folder) -> dict[str, Commands]:
    return {"python": _python(folder), "node": _node(folder), "go": _go(folder), "rust": _rust(folder)}


def _named(offered: Any, runner: str) -> Commands:
    return {kind: f"{runner} {name}" for kind, names in NAMES.items() for name in reversed(names) if name in offered}


def _make(folder: Folder) -> Commands:
    source = next(filter(None, map(folder.read, MAKEFILES)), "")
    return _named(" ".join(re.findall(r"(?m)^([\w.-][\w. -]*):(?!:*=)", source)).split(), "make")


def _go(folder: Folder) -> Commands:
    return {"lint": "go vet ./...", "test": "go test ./..."} if folder.has("go.mod") else {}


def _rust(folder: Folder) -> Commands:
    if not folder.has("Cargo.toml"):
        return {}
    scope = " --workspace" if re.search(r"(?m)^\s*\[workspace[].]", folder.read("Cargo.toml")) else ""
    commands: Commands = {
        "typecheck": f"cargo check{scope} --all-targets",
        "test": f"cargo test{scope} --no-fail-fast",
    }
    if folder.nearest("clippy.toml", ".clippy.toml") or "lints.clippy" in folder.read("Cargo.toml"):
        commands["lint"] = f"cargo clippy{scope} --all-targets"
    return commands


class PackageJson(msgspec.Struct, rename="camel"):
    scripts: dict[str, Any] = {}
    package_manager: str = ""
    name: str = ""
    dependencies: dict[str, Any] = {}
    dev_dependencies: dict[str, Any] = {}
    peer_dependencies: dict[str, Any] = {}
    optional_dependencies: dict[str, Any] = {}


def package_json(folder: Folder) -> PackageJson | None:
    try:
        return msgspec.json.decode(folder.read("package.json"), type=PackageJson)
    except (msgspec.DecodeError, RecursionError):
        return None


def _node(folder: Folder) -> Commands:
    if not folder.has("package.json"):
        return {}
    manager, package = _package_manager(folder), package_json(folder)
    if package is None:  # the package manager says what is wrong with it
        return {"test": f"{manager} run test"}
    scripts = [name for name, script in package.scripts.items() if "no test specified" not in str(script)]
    commands = _named(scripts, f"{manager} run")
    if folder.has("tsconfig.json") and (compiler := folder.nearest("node_modules/.bin/tsc")):
        commands.setdefault("typecheck", f"{compiler} --noEmit")
    return commands


def _package_manager(folder: Folder) -> str:
    for each in folder.lineage():
        declared = (package_json(each) or PackageJson()).package_manager.partition("@")[0]
        if declared in ("npm", *LOCK_FILES.values()):
            return declared
        if locked := [manager for name, manager in LOCK_FILES.items() if each.has(name)]:
            return locked[0]
    return "npm"


def _python(folder: Folder) -> Commands:
    if not folder.has(*PYTHON_MANIFESTS):
        return {}
    settings = "\n".join(map(folder.read, PYTHON_MANIFESTS))

    def uses(tool: str, *files: str) -> bool:
        return folder.has(*files) or re.search(rf"(?m)^\s*\[(tool[.:])?{tool}\b", settings) is not None

    commands: Commands = {}
    if uses("ruff", "ruff.toml", ".ruff.toml"):
        commands["lint"] = f"{python_tool(folder, 'ruff')} check --no-fix --output-format concise"
    elif uses("flake8", ".flake8"):
        commands["lint"] = python_tool(folder, "flake8")
    if uses("mypy", "mypy.ini", ".mypy.ini"):
        own = "\n".join((settings, folder.read("mypy.ini"), folder.read(".mypy.ini")))
        section = re.search(r"(?ms)^\[(?:tool\.)?mypy\](.*?)(?=^\[|\Z)", own)
        names_files = section and re.search(r"(?m)^\s*(files|packages|modules)\s*=", section[1])
        commands["typecheck"] = python_tool(folder, "mypy") + ("" if names_files else " .")
    elif uses("pyright", "pyrightconfig.json"):
        commands["typecheck"] = python_tool(folder, "pyright")
    places = ("test_*.py", "*_test.py", "test/**/test*.py", "tests/**/test*.py", "tests/**/*_test.py", "*/tests/*.py")
    if uses("pytest", "pytest.ini") or any(any(glob.iglob(p, root_dir=folder.path, recursive=True)) for p in places):
        commands["test"] = _python_tests(folder, "pytest" in settings or folder.has("pytest.ini", "conftest.py"))
    return commands


def _python_tests(folder: Folder, names_pytest: bool) -> str:
    python, pytest = python_tool(folder, "python3"), python_tool(folder, "pytest")
    installed = folder.program("pytest") if pytest == "pytest" else ""
    if installed and os.path.dirname(installed) != os.path.dirname(folder.program("python3")) and python == "python3":
        return "pytest -q"  # it has an environment of its own
    if names_pytest or pytest.endswith("/pytest") or (installed and python == "python3"):
        return f"{python} -m pytest -q"
    loose = [n for n in ("tests", "test") if os.path.isdir(f"{folder.path}/{n}") and not folder.has(f"{n}/__init__.py")]
    return f"{python} -m unittest discover" + (f" -s {loose[0]}" if loose else "")


def python_tool(folder: Folder, name: str) -> str:
    if installed := folder.nearest(f".venv/bin/{name}", f"venv/bin/{name}"):
        return installed
    runner = next((f"{tool} run " for tool in ("uv", "poetry") if folder.nearest(f"{tool}.lock")), "")
    return runner + name
