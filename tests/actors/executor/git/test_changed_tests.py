import pytest

from teatro_actors.executor.git.changed_tests import changed_tests

PYTHON = (
    "import cart\n\ndef test_total():\n    assert cart.total([1, 2]) == 3\n\ndef test_none():\n    assert cart.ok\n"
)
SCRIPT = "it('adds', () => {\n  expect(total([1, 2])).toBe(3);\n});\n"
RUST = "fn total() {}\n#[cfg(test)]\nmod tests {\n#[test]\nfn adds() {\nassert_eq!(total(), 3);\n}\n}\n"
GO = "func TestTotal(t *testing.T) {\n\tif Total() != 3 {\n\t\tt.Fatal()\n\t}\n}\n"


@pytest.mark.parametrize(
    ("name", "before", "old", "new", "verdict"),
    [
        ("test_cart.py", PYTHON, PYTHON, "", "weakened"),
        ("test_cart.py", PYTHON, "assert cart.ok", "pass", "weakened"),
        ("test_cart.py", PYTHON, "assert cart.ok", "assert True", "weakened"),
        ("test_cart.py", PYTHON, "assert cart.ok", "pass\n    # assert cart.ok", "weakened"),
        ("test_cart.py", PYTHON, "def test_none", "def _test_none", "weakened"),
        ("test_cart.py", PYTHON, "def test_none", "@pytest.mark.xfail\ndef test_none", "weakened"),
        ("test_cart.py", PYTHON, "assert cart.ok", "return\n    assert cart.ok", "edited"),
        ("test_cart.py", PYTHON, "== 3", "== 2", "edited"),
        ("test_cart.py", PYTHON, "import cart", "import cart, os\ndef test_more():\n    assert os", ""),
        ("test_cart.py", PYTHON, "\n", "\r\n", ""),
        ("test_new.py", "", "", "@pytest.mark.skipif(SLOW)\n" + PYTHON, ""),
        ("cart.py", PYTHON, PYTHON, "", ""),
        ("cart.test.js", SCRIPT, "it(", "it.skip(", "weakened"),
        ("cart_test.go", GO, "\tif", "\tt.Skip()\n\tif", "weakened"),
        ("src/lib.rs", RUST, "#[test]", "#[test]\n#[ignore]", "weakened"),
        ("src/lib.rs", RUST, "total() {}", "total() { 3 }", ""),
        ("conftest.py", "", "", "collect_ignore = ['test_cart.py']", "weakened"),
        ("pyproject.toml", "[tool.pytest]\n", "]\n", "]\naddopts = '--deselect test_cart.py'", "weakened"),
        ("package.json", '"test": "jest"\n', "jest", "true", "edited"),
        ("package.json", '"test": "jest"\n', "\n", ',\n"lint": "eslint"', ""),
        ("Makefile", "test:\n\tpytest\n", "pytest", "true", "edited"),
    ],
)
def test_what_a_change_did_to_the_tests(name, before, old, new, verdict):
    expected = {"edited": ([name], []), "weakened": ([], [name]), "": ([], [])}[verdict]
    assert changed_tests({name: (before.encode(), before.replace(old, new).encode())}) == expected


def test_tests_that_have_moved_are_not_weakened():
    content = PYTHON.encode()
    assert changed_tests({"test_a.py": (content, b""), "test_b.py": (b"", content)}) == (["test_a.py"], [])
