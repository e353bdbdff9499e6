import os
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.executor.quality.failures import added, is_telling, read

FORMS = (
    "FAILED tests/test_a.py::test_{name} - assert {value} == 3",
    'FAIL: test_{name} (test_a.Sums.test_{name})\n  File "{root}/a.py", line {n}, in f\nAssertionError: {value} != 3',
    "--- FAIL: Test_{name} (0.{n}s)\n    a_test.go:{n}: got {value}",
    "---- tests::{name} stdout ----\nthread 'tests::{name}' ({n}) panicked at src/lib.rs:{n}:9:\n  left: {value}",
    "not ok {n} - {name}\n  duration_ms: 0.{n}\n  actual: {value}",
    "  ● sums > {name}\n    Received: {value}\n    > {n} |   expect(sum()).toBe(3)\n      at {root}/a.js:{n}:7",
    "src/a.py:{n}:1: E501 `{name}` is too long ({value} > 3)",
    "src/a.ts({n},7): error TS2554: '{name}' takes {value} arguments.",
)
FAILURES = st.dictionaries(st.sampled_from(["one", "two", "case_1", "case_2", "error"]), st.integers(1, 2), min_size=1)


def failures_in(form, values, shift, root):
    lines = [form.format(name=name, value=values[name], n=n, root=root) for n, name in enumerate(values, shift)]
    return read("\n".join([*lines, f"=== {len(lines)} failed in 0.{shift}s ==="]), root)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(FORMS), FAILURES, FAILURES, st.integers(1, 999))
def test_a_failure_is_old_only_with_the_same_name_and_values_wherever_it_has_moved(form, before, after, shift):
    new = added(failures_in(form, before, 1, "/copy"), failures_in(form, after, shift, "/project"))
    assert len(new) == len(after.items() - before.items())


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ("make: *** [Makefile:2: test] Error 1", "make: *** [Makefile:2: test] Error 1"),
        ("starting\nwrong sum", "starting"),
        ("cannot open data.bin", "wrong sum"),
        ("error: due 2001-02-03 10:00", "error: due 2001-02-03 11:00"),
        ("error: got '1.5s'", "error: got '2.5s'"),
        ("a.js\n1:1 warning no-var", "a.js\n1:1 warning no-var\n2:1 warning semi"),
        ("error: got 0x1f", "error: got 0x2f"),
    ],
)
def test_output_that_differs_or_says_nothing_shows_no_old_failure(before, after):
    old, new = read(before, "/copy"), read(after, "/project")
    assert added(old, new) or not is_telling(old, new)


def test_a_value_counts_unless_it_differs_between_two_runs_of_the_same_files():
    def run(port, status):
        return read(f"error: port {port} answered {status}", "/project")

    assert not added(run(4001, 500), run(4003, 500), run(4002, 500))
    assert added(run(4001, 500), run(4003, 404), run(4002, 500))


class Runner(NamedTuple):
    """`source` has one test that fails with VALUE. MORE is the place for `more`, which passes."""

    command: str
    name: str
    source: str
    more: str
    others: dict = {}


PYTHON = """\
import datetime, tempfile, unittest
MORE
class Sums(unittest.TestCase):
    def test_sum(self):
        with tempfile.TemporaryDirectory() as folder:
            self.assertEqual(VALUE, 3, f"{object()} {folder} {__file__} {datetime.datetime.now()}")
"""
MORE_PYTHON = """\
import warnings
class More(unittest.TestCase):
    def test_error(self):
        warnings.warn("expected soon", DeprecationWarning)
"""
NODE = "const test = require('node:test'), assert = require('assert')\nMORE\ntest('sum', () => assert.equal(VALUE, 3))"
C = """\
#include <stdio.h>
int main(void) { MORE
  printf("%s:%d: wanted 3, got %d at %p\\n", __FILE__, __LINE__, VALUE, (void *)stdout); return 1; }
"""
RUNNERS = {
    "pytest": Runner(f"{sys.executable} -m pytest -q", "test_a.py", PYTHON, MORE_PYTHON),
    "unittest": Runner(f"{sys.executable} -m unittest", "test_a.py", PYTHON, MORE_PYTHON),
    "node": Runner("node a.js", "a.js", NODE, "\ntest('error', () => {})"),
    "node spec": Runner("node --test --test-reporter spec a.js", "a.js", NODE, "\ntest('error', () => {})"),
    "cargo": Runner(
        "cargo test --offline --lib",
        "src/lib.rs",
        "MORE\n#[test]\nfn sum() { assert_eq!(VALUE, 3); }\n",
        "fn unused() {}\n#[test]\nfn error() {}\n",
        {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n'},
    ),
    "make": Runner("make", "a.c", C, '\nputs("ok 1 - more");', {"Makefile": "test:\n\tcc a.c\n\t./a.out\n"}),
}


@pytest.mark.parametrize("name", RUNNERS)
def test_a_real_runners_failure_is_known_again_after_an_edit_unless_its_value_changed(name, tmp_path):
    runner = RUNNERS[name]
    if not shutil.which(runner.command.split()[0]) or not shutil.which("cc"):
        pytest.skip(f"needs {name} and a C compiler")

    def run(folder, value, more):
        root = tmp_path / folder
        source = runner.source.replace("VALUE", value).replace("MORE", more)
        for path, content in (runner.others | {runner.name: source}).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(content)
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return read(subprocess.run(runner.command.split(), cwd=root, env=environment, **pipes).stdout, str(root))

    before, edited = run("copy", "1", ""), run("project", "1", runner.more)
    assert added(before, edited) == []
    assert is_telling(before, edited)
    assert added(before, run("worse", "2", ""))
