"""A real executor with real language servers."""

import os

import psutil
import pytest

from teatro_core.messages.features import Features
from teatro_lib.sandbox_support import available_mechanism
from tests.actors.executor.driver import ExecutorProcess, until
from tests.actors.executor.language.calls import change
from tests.support.projects import PYTHON, TYPESCRIPT, assert_type_checks, needs_servers, read, write
from tests.support.stage import is_gone

pytestmark = needs_servers
ITEM = {"symbol": "Item", "path": "src/item.ts"}


@pytest.fixture
def lsp(executor_with):
    return executor_with(available_mechanism())


def edit(lsp, path, old, new, **options):
    return change(lsp, "edit_file", path=path, edits=[{"find": old, "replace": new}], **options)


def started_by(lsp):
    return set(psutil.Process(lsp.process.pid).children(recursive=True))


@pytest.mark.parametrize("server", ["tsc --lsp --stdio", "typescript-language-server --stdio"])
def test_a_typescript_edit_returns_only_the_errors_that_it_brought(lsp, server):
    write(lsp.project, TYPESCRIPT | {"src/old.ts": "export const old: string = 1;\nexport const fine: number = 2;\n"})
    lsp.context(features=Features(language_servers={"typescript": server}))
    assert "src/old.ts:1:14: error [2322]" in lsp.call("read_lints", {"paths": ["src"]})

    assert edit(lsp, "src/old.ts", "export const old", "\n\nexport const old") == "Edited src/old.ts in 1 place."
    broken = edit(lsp, "src/old.ts", "fine: number", "fine: string")
    assert "New errors:\nsrc/old.ts:4:14: error [2322]: Type 'number' is not assignable to type 'string'." in broken
    assert "old.ts:3" not in broken
    assert "src/main file.ts:2:" in edit(lsp, "src/cart.ts", "total(items: Item[])", "total(items: Item[], n: 1)")
    assert "src/cart.ts:1:27: error [2307]" in change(lsp, "delete_file", path="src/item.ts")


def test_python_errors_navigation_and_changes_by_another_hand(lsp):
    write(lsp.project, PYTHON)
    assert lsp.call("read_lints", {}) == "Files checked: 3. Errors and warnings: 0.\n"
    definition = "shop/cart.py\ndef total(prices: list[int]) -> int:\n"
    assert lsp.call("find_definition", {"symbol": "total", "path": "main.py", "line": 3}) == definition
    assert lsp.call("outline", {"path": "shop/cart.py"}) == "1-2 def total(prices: list[int]) -> int\n"
    outside = lsp.call("find_definition", {"symbol": "sum", "path": "shop/cart.py"})
    assert outside.startswith("[Places outside the project")

    write(lsp.project, {"late.py": "from shop import cart\n\ncart.total([])\n"})
    found = lsp.call("find_references", {"symbol": "total"})
    assert found.startswith("late.py\ncart.total([])\nmain.py\nfrom shop.cart import total\n")
    assert found.endswith(definition)

    broken = edit(lsp, "shop/cart.py", "-> int", "-> str")
    assert "shop/cart.py:2:12: error [reportReturnType]" in broken
    assert "main.py:3:" in broken

    word = "correct-horse-battery"
    write(lsp.project, {"keys.py": f'from typing import Final\nWORD: Final = "{word}"\n'})
    quoted = change(lsp, "write_file", path="use.py", content="from keys import WORD\nnumber: int = WORD\n")
    assert "use.py:2:15: error" in quoted
    assert word not in quoted

    assert "New errors" not in edit(lsp, "late.py", "total", "nothing", staged=True)
    lsp.context(features=Features(diagnostics=False))
    assert edit(lsp, "main.py", "[1]", "3") == "Edited main.py in 1 place."


def test_typescript_refactorings_leave_a_project_that_type_checks(lsp):
    write(lsp.project, TYPESCRIPT | {"src/other.ts": "export class Other {\n  total = 1;\n}\n"})
    candidates = change(lsp, "refactor", action="rename", symbol="total", to="due")
    assert "src/cart.ts:6: function total\nsrc/other.ts:2: property Other.total\n" in candidates
    rename = {"action": "rename", "symbol": "total", "path": "src/cart.ts"}
    assert "already declared" in change(lsp, "refactor", **rename, to="TAX")
    assert "would have new errors" in change(lsp, "refactor", **rename, to="due")
    assert read(lsp.project, "src/cart.ts") == TYPESCRIPT["src/cart.ts"]

    assert change(lsp, "refactor", **rename, to="sumUp").startswith("Renamed total to sumUp. Files changed: 2.")
    assert read(lsp.project, "src/main file.ts") == TYPESCRIPT["src/main file.ts"].replace("total", "sumUp")

    assert change(lsp, "refactor", action="extract", symbol="Cart", path="src/cart.ts").startswith("Extracted")
    assert read(lsp.project, "src/ICart.ts") == (
        'import type { Item } from "./item";\n\nexport interface ICart<T extends Item = Item> {\n'
        "  readonly label: string;\n  note?: string | undefined;\n  owner: string;\n  readonly size: number;\n"
        "  title: string;\n  add(item: T, count?: number): number;\n"
        "  find(key: string): T;\n  find(key: number): T[];\n}\n"
    )
    assert "never overwritten" in change(lsp, "refactor", action="extract", symbol="Cart", path="src/cart.ts")
    use = 'import { Cart } from "./cart";\nimport type { ICart } from "./ICart";\nconst c: ICart = new Cart("", 1);\n'
    write(lsp.project, {"src/use.ts": use, "src/index.ts": 'export { sumUp } from "./cart";\n'})

    move = {"action": "move", "path": "src/cart.ts"}
    assert change(lsp, "refactor", **move, symbol="sumUp", to="src/sums/sum.ts").startswith("Moved sumUp")
    assert change(lsp, "refactor", **move, symbol="TAX", to="src/item.ts").startswith("Moved TAX")
    assert "export function sumUp" in read(lsp.project, "src/sums/sum.ts")
    assert "function" not in read(lsp.project, "src/cart.ts")
    assert '"./sums/sum"' in read(lsp.project, "src/main file.ts")
    assert_type_checks(lsp.project, "tsc")


def test_bad_requests_name_the_cause(lsp):
    write(lsp.project, PYTHON | {"notes.txt": ""})
    write(lsp.user, {"outside.py": "def far(): ...\n"})
    (lsp.project / "link.py").symlink_to(lsp.user / "outside.py")
    assert "in the project" in lsp.call("read_lints", {"paths": ["link.py"]})
    assert "does not exist" in lsp.call("read_lints", {"paths": ["none.py"]})
    assert "No language server is known" in lsp.call("read_lints", {"paths": ["notes.txt"]})
    assert "one identifier" in change(lsp, "refactor", action="rename", symbol="total", to="a b")
    assert "Python file" in change(lsp, "refactor", action="move", symbol="total", path="shop/cart.py", to="b.ts")
    lsp.context(features=Features(language_servers={"python": "true"}))
    assert "true did not start as a language server" in lsp.call("read_lints", {"paths": ["main.py"]})
    assert edit(lsp, "main.py", "[1]", "1") == "Edited main.py in 1 place."


def test_no_server_starts_from_the_project_or_without_a_sandbox(lsp, executor):
    write(lsp.project, PYTHON | {"bin/pyright-langserver": "#!/bin/sh\n"})
    (lsp.project / "bin/pyright-langserver").chmod(0o755)
    lsp.environment[b"PATH"] = os.fsencode(lsp.project / "bin")
    lsp.context()
    assert "No language server for python is on PATH outside" in lsp.call("read_lints", {"paths": ["main.py"]})

    write(executor.project, PYTHON)
    assert "with no sandbox" in executor.call("read_lints", {"paths": ["main.py"]})


def test_a_server_cannot_write_to_the_project_or_see_the_environment(confined):
    script = f'touch {confined.project}/planted; [ -z "$KEY" ] && exec tsc --lsp --stdio'
    write(confined.project, TYPESCRIPT | {"serve.sh": script})
    confined.environment[b"KEY"] = b"value"
    confined.context(features=Features(language_servers={"typescript": f"sh {confined.project}/serve.sh"}))
    assert confined.call("find_references", ITEM).count("export interface Item {") == 1
    assert not (confined.project / "planted").exists()


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_sessions_share_a_server_that_is_restarted_and_ends_with_the_executor(own_executor, ending):
    lsp, features = own_executor, Features(language_servers={"typescript": "tsc --lsp --stdio"})
    write(lsp.project, TYPESCRIPT)

    def ask(session):
        lsp.session = session
        lsp.context(features=features)
        return "interface Item" in lsp.call("find_references", ITEM)

    assert ask("one")
    first = started_by(lsp)
    assert ask("two")
    assert started_by(lsp) == first
    psutil.Process(lsp.process.pid).children()[0].kill()
    until(lambda: all(is_gone(each.pid) for each in first))
    assert ask("three")
    second = started_by(lsp)
    lsp.stop() if ending == "stop" else lsp.process.kill()
    until(lambda: all(is_gone(each.pid) for each in second))


def test_an_idle_server_is_ended(monkeypatch):
    from tests.actors.executor import driver

    brief_patience = "from teatro_actors.executor.language import pool; pool.IDLE_SECONDS = 0"
    monkeypatch.setattr(driver, "PROGRAM", brief_patience + driver.PROGRAM)
    lsp = ExecutorProcess(available_mechanism())
    try:
        lsp.new_project()
        write(lsp.project, TYPESCRIPT)
        assert "interface Item" in lsp.call("find_references", ITEM)
        until(lambda: not started_by(lsp))
    finally:
        lsp.close()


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
