"""Tests are run by file or by name, and their failures come first, marked as new or old."""

import json
import os
import sys

import pytest

from teatro_actors.executor.quality.ecosystems import Folder
from teatro_actors.executor.quality.runner_lines import as_check
from teatro_actors.executor.quality.selection import narrowed
from tests.actors.executor.quality.steps import put
from tests.support.model import Reply, bash, call

UNITTEST = "python3 -m unittest discover -s tests"
CARGO = "cargo test --no-fail-fast"


@pytest.mark.parametrize(
    ("command", "script", "path", "name", "line"),
    [
        ("pytest -q", "", "tests/test_a.py", "", "pytest -q tests/test_a.py"),
        ("pytest -q", "", "", "a; rm x", "pytest -q -k 'a; rm x'"),
        ("pytest -q", "", "tests/test_a.py", "Cart::test_sum", "pytest -q tests/test_a.py::Cart::test_sum"),
        ("pytest -q", "", "a.test.js", "", ""),
        ("pytest -q && echo", "", "", "sum", ""),
        (UNITTEST, "", "tests/test_a.py", "sum", f"{UNITTEST} -p test_a.py -k sum"),
        ("go test ./...", "", "cart/a_test.go", "", "go test -run '^(TestSum|TestTax)$' ./cart"),
        ("go test ./...", "", "", "TestSum", "go test -run TestSum ./..."),
        (CARGO, "", "tests/api.rs", "sum", f"{CARGO} --test api sum"),
        (CARGO, "", "src/cart/tests.rs", "", f"{CARGO} cart::tests"),
        ("npm run test", "tsc && jest", "a.test.js", "adds up", "npm run test -- a.test.js -t 'adds up'"),
        ("pnpm run test", "mocha", "", "adds", "pnpm run test -g adds"),
        ("npm run test", "node --test test/*.js", "", "adds", "node --test --test-name-pattern=adds test/*.js"),
        ("npm run test", "node --test test/*.js", "a.test.js", "", "node --test a.test.js"),
        ("npm run test", "jest && eslint .", "", "adds", ""),
    ],
)
def test_each_runner_is_told_in_its_own_way(tmp_path, command, script, path, name, line):
    go = "package cart\nfunc TestSum(t *testing.T) {}\nfunc helper() {}\nfunc TestTax(t *testing.T) {}\n"
    put(tmp_path, {"package.json": json.dumps({"scripts": {"test": script}})} | ({path: go} if path else {}))
    assert narrowed(command, Folder(str(tmp_path), str(tmp_path), ""), path, name) == line


@pytest.mark.parametrize(
    ("line", "folder", "command"),
    [
        (".venv/bin/python -m pytest -q 'a.py::t[1]' 2>&1", "/p", ".venv/bin/python -m pytest -q 'a.py::t[1]'"),
        ("cd web && CI=1 npm test -- -t sum", "/p/web", "CI=1 npm test -- -t sum"),
        ("./check all", "/p", "./check all"),
        *((line, "", "") for line in ("pytest | tail", "pytest; git push", "pytest $(id)", "pytest > f", "pytestx")),
        *((line, "", "") for line in ("git push && pytest", "pytest\nrm x", 'pytest "`id`"', "make testdata")),
    ],
)
def test_only_a_line_that_does_nothing_but_run_tests_may_be_repeated(line, folder, command):
    check = as_check(line, "/p", "./check all")
    assert ((check.folder, check.command) if check else ("", "")) == (folder, command)


TESTS = """import unittest, cart
class Cart(unittest.TestCase):
    def test_sum(self): self.assertEqual(cart.TOTAL, 3)
    def test_tax(self): self.assertEqual(cart.TAX, 1)
"""


def test_failures_come_first_and_are_marked_through_bash_and_through_the_tool(stage, model):
    other = "import unittest\nclass Other(unittest.TestCase):\n    def test_other(self): self.fail()\n"
    put(stage.project, {"cart.py": "TOTAL = 3\nTAX = 0\n", "test_cart.py": TESTS, "test_other.py": other})
    put(stage.project, {"requirements.txt": "", ".venv/pyvenv.cfg": f"home = {sys.base_prefix}/bin\n"})
    (stage.project / ".venv/bin").mkdir()
    (stage.project / ".venv/bin/python3").symlink_to(os.path.realpath(sys.executable))
    run_tests = [
        ("toolbox", {"name": "run_tests", "arguments": x}) for x in ({"path": "test_cart.py"}, {"name": "tax"})
    ]
    model.play(
        bash("python3 -m unittest test_cart"),
        call("edit_file", path="cart.py", edits=[{"find": "3", "replace": "40"}]),
        Reply(calls=[("bash", {"command": "python3 -m unittest test_cart 2>&1"}), *run_tests]),
        call("edit_file", path="cart.py", edits=[{"find": "40", "replace": "3"}]),
        "Done.",
    )
    stage.run("--yolo", "go")
    first, _, by_bash, by_file, by_name, _ = model.requests[-1].results
    total, tax = (f"FAIL: test_{name} (test_cart.Cart.test_{name})" for name in ("sum", "tax"))
    assert first.startswith(f"[Already failing, since this task has changed no file: {tax}]\n")
    marks = f"[New with this task: {total}]\n[Already failing before this task: {tax}]\n"
    assert by_bash.startswith(marks) and by_file.startswith(marks)
    assert "Ran 2 tests" in by_file and "Ran 1 test " in by_name
    assert by_name.startswith(f"[Already failing before this task: {tax}]\n")
