"""A real executor with real language servers."""

import os

import psutil
import pytest

from teatro_core.messages.features import Features
from teatro_core.messages.tools import InspectCall
from teatro_lib.sandbox_support import available_mechanism
from tests.actors.executor.stand import Stand, shown, until
from tests.support.projects import PYTHON, TYPESCRIPT, assert_type_checks, needs_servers, read, write
from tests.support.stage import is_gone

pytestmark = needs_servers


@pytest.fixture
def desk(stand_with):
    return stand_with(available_mechanism())


def change(desk, name, staged=False, **arguments):
    """As the kernel does it: inspected, and then run with the intent that was seen."""
    request = desk.request(name, arguments)
    seen = desk.ask(
        InspectCall(
            session=desk.session,
            task=desk.task,
            turn=request.turn,
            call=request.call,
            folder=desk.folder,
            staged=staged,
        )
    )
    return shown(seen.failure) or desk.call(name, arguments, intent=seen.intent, staged=staged)


def edit(desk, path, old, new, **options):
    return change(desk, "edit_file", path=path, edits=[{"find": old, "replace": new}], **options)


def started_by(desk):
    return set(psutil.Process(desk.process.pid).children(recursive=True))


@pytest.mark.parametrize("server", ["tsc --lsp --stdio", "typescript-language-server --stdio"])
def test_a_typescript_edit_returns_only_the_errors_that_it_brought(desk, server):
    write(desk.project, TYPESCRIPT | {"src/old.ts": "export const old: string = 1;\nexport const fine: number = 2;\n"})
    desk.context(features=Features(language_servers={"typescript": server}))
    assert "src/old.ts:1:14: error [2322]" in desk.call("read_lints", {"paths": ["src"]})

    assert edit(desk, "src/old.ts", "export const old", "\n\nexport const old") == "Edited src/old.ts in 1 place."
    broken = edit(desk, "src/old.ts", "fine: number", "fine: string")
    assert "New errors:\nsrc/old.ts:4:14: error [2322]: Type 'number' is not assignable to type 'string'." in broken
    assert "old.ts:3" not in broken
    assert "src/main file.ts:2:" in edit(desk, "src/cart.ts", "total(items: Item[])", "total(items: Item[], n: 1)")
    assert "src/cart.ts:1:27: error [2307]" in change(desk, "delete_file", path="src/item.ts")


def test_python_errors_navigation_and_changes_by_another_hand(desk):
    write(desk.project, PYTHON)
    assert desk.call("read_lints", {}) == "Files checked: 3. Errors and warnings: 0.\n"
    definition = "shop/cart.py\ndef total(prices: list[int]) -> int:\n"
    assert desk.call("find_definition", {"symbol": "total", "path": "main.py", "line": 3}) == definition
    assert desk.call("outline", {"path": "shop/cart.py"}) == "def total(prices: list[int]) -> int: [to line 2]\n"
    outside = desk.call("find_definition", {"symbol": "sum", "path": "shop/cart.py"})
    assert outside.startswith("[Places outside the project")

    write(desk.project, {"late.py": "from shop import cart\n\ncart.total([])\n"})
    found = desk.call("find_references", {"symbol": "total"})
    assert found.startswith("late.py\ncart.total([])\nmain.py\nfrom shop.cart import total\n")
    assert found.endswith(definition)

    broken = edit(desk, "shop/cart.py", "-> int", "-> str")
    assert "shop/cart.py:2:12: error [reportReturnType]" in broken
    assert "main.py:3:" in broken

    word = "correct-horse-battery"
    write(desk.project, {"keys.py": f'from typing import Final\nWORD: Final = "{word}"\n'})
    quoted = change(desk, "write_file", path="use.py", content="from keys import WORD\nnumber: int = WORD\n")
    assert "use.py:2:15: error" in quoted
    assert word not in quoted

    assert "New errors" not in edit(desk, "late.py", "total", "nothing", staged=True)
    desk.context(features=Features(diagnostics=False))
    assert edit(desk, "main.py", "[1]", "3") == "Edited main.py in 1 place."


def test_typescript_refactorings_leave_a_project_that_type_checks(desk):
    write(desk.project, TYPESCRIPT | {"src/other.ts": "export class Other {\n  total = 1;\n}\n"})
    candidates = change(desk, "refactor", action="rename", symbol="total", to="due")
    assert "src/cart.ts:6: function total\nsrc/other.ts:2: property Other.total\n" in candidates
    rename = {"action": "rename", "symbol": "total", "path": "src/cart.ts"}
    assert "already declared" in change(desk, "refactor", **rename, to="TAX")
    assert "would have new errors" in change(desk, "refactor", **rename, to="due")
    assert read(desk.project, "src/cart.ts") == TYPESCRIPT["src/cart.ts"]

    assert change(desk, "refactor", **rename, to="sumUp").startswith("Renamed total to sumUp. Files changed: 2.")
    assert read(desk.project, "src/main file.ts") == TYPESCRIPT["src/main file.ts"].replace("total", "sumUp")

    assert change(desk, "refactor", action="extract", symbol="Cart", path="src/cart.ts").startswith("Extracted")
    assert read(desk.project, "src/ICart.ts") == (
        'import type { Item } from "./item";\n\nexport interface ICart<T extends Item = Item> {\n'
        "  readonly label: string;\n  note?: string | undefined;\n  owner: string;\n  readonly size: number;\n"
        "  title: string;\n  add(item: T, count?: number): number;\n"
        "  find(key: string): T;\n  find(key: number): T[];\n}\n"
    )
    assert "never overwritten" in change(desk, "refactor", action="extract", symbol="Cart", path="src/cart.ts")
    use = 'import { Cart } from "./cart";\nimport type { ICart } from "./ICart";\nconst c: ICart = new Cart("", 1);\n'
    write(desk.project, {"src/use.ts": use, "src/index.ts": 'export { sumUp } from "./cart";\n'})

    move = {"action": "move", "path": "src/cart.ts"}
    assert change(desk, "refactor", **move, symbol="sumUp", to="src/sums/sum.ts").startswith("Moved sumUp")
    assert change(desk, "refactor", **move, symbol="TAX", to="src/item.ts").startswith("Moved TAX")
    assert "export function sumUp" in read(desk.project, "src/sums/sum.ts")
    assert "function" not in read(desk.project, "src/cart.ts")
    assert '"./sums/sum"' in read(desk.project, "src/main file.ts")
    assert_type_checks(desk.project, "tsc")


def test_bad_requests_name_the_cause(desk):
    write(desk.project, PYTHON | {"notes.txt": ""})
    write(desk.user, {"outside.py": "def far(): ...\n"})
    (desk.project / "link.py").symlink_to(desk.user / "outside.py")
    assert "in the project" in desk.call("outline", {"path": "link.py"})
    assert "does not exist" in desk.call("outline", {"path": "none.py"})
    assert "No language server is known" in desk.call("outline", {"path": "notes.txt"})
    assert "one identifier" in change(desk, "refactor", action="rename", symbol="total", to="a b")
    assert "Python file" in change(desk, "refactor", action="move", symbol="total", path="shop/cart.py", to="b.ts")
    desk.context(features=Features(language_servers={"python": "true"}))
    assert "true did not start as a language server" in desk.call("outline", {"path": "main.py"})
    assert edit(desk, "main.py", "[1]", "1") == "Edited main.py in 1 place."


def test_no_server_starts_from_the_project_or_without_a_sandbox(desk, stand):
    write(desk.project, PYTHON | {"bin/pyright-langserver": "#!/bin/sh\n"})
    (desk.project / "bin/pyright-langserver").chmod(0o755)
    desk.environment[b"PATH"] = os.fsencode(desk.project / "bin")
    desk.context()
    assert "No language server for python is on PATH outside" in desk.call("outline", {"path": "main.py"})

    write(stand.project, PYTHON)
    assert "with no sandbox" in stand.call("outline", {"path": "main.py"})


def test_a_server_cannot_write_to_the_project_or_see_the_environment(confined):
    script = f'touch {confined.project}/planted; [ -z "$KEY" ] && exec tsc --lsp --stdio'
    write(confined.project, TYPESCRIPT | {"serve.sh": script})
    confined.environment[b"KEY"] = b"value"
    confined.context(features=Features(language_servers={"typescript": f"sh {confined.project}/serve.sh"}))
    assert confined.call("outline", {"path": "src/item.ts"}).startswith("export interface Item {")
    assert not (confined.project / "planted").exists()


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_sessions_share_a_server_that_is_restarted_and_ends_with_the_executor(own_stand, ending):
    desk, features = own_stand, Features(language_servers={"typescript": "tsc --lsp --stdio"})
    write(desk.project, TYPESCRIPT)

    def ask(session):
        desk.session = session
        desk.context(features=features)
        return "interface Item" in desk.call("outline", {"path": "src/item.ts"})

    assert ask("one")
    first = started_by(desk)
    assert ask("two")
    assert started_by(desk) == first
    psutil.Process(desk.process.pid).children()[0].kill()
    until(lambda: all(is_gone(each.pid) for each in first))
    assert ask("three")
    second = started_by(desk)
    desk.stop() if ending == "stop" else desk.process.kill()
    until(lambda: all(is_gone(each.pid) for each in second))


def test_an_idle_server_is_ended(monkeypatch):
    from tests.actors.executor import stand

    brief_patience = "from teatro_actors.executor.language import pool; pool.IDLE_SECONDS = 0"
    monkeypatch.setattr(stand, "PROGRAM", brief_patience + stand.PROGRAM)
    desk = Stand(available_mechanism())
    try:
        desk.new_project()
        write(desk.project, TYPESCRIPT)
        assert "interface Item" in desk.call("outline", {"path": "src/item.ts"})
        until(lambda: not started_by(desk))
    finally:
        desk.close()


def test_the_next_executor_removes_the_folders_of_one_that_was_killed(own_stage):
    own_stage.add_npm_programs()
    write(own_stage.project, PYTHON)
    with own_stage.client() as client:
        client.call("read_lints")
    (folder,) = [link.resolve() for link in (own_stage.home / "run/scratch").iterdir()]
    (folder / "closed").mkdir(0o500)
    psutil.Process(killed := own_stage.pids()["executor"]).kill()
    until(lambda: own_stage.pids().get("executor", killed) != killed)
    assert folder.exists()
    own_stage.run("hello")
    until(lambda: not folder.exists())
