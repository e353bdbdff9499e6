"""What the file tools know of a file's syntax."""

from msgspec.structs import replace

from teatro_core.messages.features import Features
from teatro_core.messages.policy import Policy
from tests.actors.executor.files.file_tools import FileTools

CART = "import os\n\n\nclass Cart:\n    def total(self):\n        return 1\n\n    def add(self):\n        return 2\n"
HUGE = "import os\n" + "".join(f"def f{n}(a):\n" + "    a += 1  # one more step\n" * 29 for n in range(100))


def test_a_read_by_symbol(tools):
    tools.put("cart.py", CART)
    add = "cart.py 8-9\n8|    def add(self):\n9|        return 2\n"
    assert tools.call("read_file", path="cart.py", symbol="Cart.add") == add
    assert tools.call("read_file", path="cart.py", symbol="add(), pay") == add + "[Not found: pay]\n"
    assert tools.call("read_file", path="cart.py", symbol="Cart, add").count("def add") == 1
    assert "more than you have read" in tools.refusal("write_file", path="cart.py", content="")
    outline = "4-9 class Cart\n 5-6 def total(self)\n 8-9 def add(self)\n"
    assert tools.refusal("read_file", path="cart.py", symbol="pay").endswith(outline)
    assert tools.call("outline", path="cart.py") == outline
    tools.put("a.txt", CART)
    assert "without symbol" in tools.refusal("read_file", path="a.txt", symbol="add")
    assert "does not exist" in tools.refusal("read_file", path="b.py", symbol="add")


def test_a_symbol_is_found_in_a_folder_but_not_in_hidden_files(tmp_path):
    tools = FileTools(tmp_path, policy=Policy(hidden=("private.py",)))
    tools.put("shop/cart.py", CART)
    tools.put("private.py", CART)
    tools.put("main.go", "package main\nfunc total() {}")
    tools.put("use.py", "total()\n")
    assert tools.call("read_file", path=".", symbol="total") == (
        "main.go 2\n2|func total() {}\nshop/cart.py 5-6\n5|    def total(self):\n6|        return 1\n"
    )
    assert tools.call("find_definition", symbol="Cart.total") == "shop/cart.py\n5|    def total(self):\n"
    assert "Search with grep" in tools.refusal("read_file", path="shop", symbol="pay(")


def test_a_bare_read_of_a_huge_file_gives_its_outline(tools):
    tools.put("huge.py", HUGE)
    answer = tools.call("read_file", path="huge.py")
    assert answer.startswith("1|import os\n") and answer.endswith("2972-3001 def f99(a)\n") and len(answer) < 5000
    assert "3001 lines" in answer and "offset=41" in answer
    assert "\n1000|" in tools.call("read_file", path="huge.py", offset=1)
    tools.put("huge.txt", HUGE)
    assert "\n1000|" in tools.call("read_file", path="huge.txt")


def test_a_definition_that_does_not_fit_ends_with_its_outline(tools):
    tools.put("huge.py", "class Big:\n" + "".join(f"    {line}\n" for line in HUGE.splitlines()))
    answer = tools.call("read_file", path="huge.py", symbol="Big")
    assert len(answer) <= 50_000 and "continue with offset=" in answer and answer.endswith("def f99(a)\n")
    assert tools.call("read_file", path="huge.py", symbol="Big", offset=1000).startswith("1000|")


def test_a_hit_comes_with_its_definition(tools):
    tools.put("cart.py", CART.encode("utf-16"))
    assert tools.call("grep", pattern="import|return") == (
        "cart.py\n1|import os\n[in Cart.total 5-6]\n6|        return 1\n[in Cart.add 8-9]\n9|        return 2\n"
    )
    assert tools.call("grep", pattern="return 1", context=2).count("[in ") == 1
    tools.put("bundle.js", "function minified() {\n" + "x;" * 5000 + "needle\n}\n")
    assert "2|" in (answer := tools.call("grep", pattern="needle")) and "[in " not in answer


def test_a_search_at_its_cap_says_how_much_is_left_and_where(tools):
    tools.put("a", "needle\n" * 300)
    for number in range(20):
        tools.put(f"src/{'big' if number < 17 else 'small'}/{number}", "needle\nhay\nneedle\n")
    assert tools.call("grep", pattern="needle").endswith(
        "250|needle\n[There are more matches: 90 lines in a (50), src/big/ (34), src/small/ (6). Narrow the search.]\n"
    )


def test_every_edit_reports_the_syntax_that_it_broke(tools):
    assert tools.call("write_file", path="cart.py", content=CART) == "Created cart.py."
    assert tools.edit("cart.py", "return 1", "return (1").endswith(
        "syntax error:\ncart.py:6: '(' was never closed\n"
        "4|class Cart:\n5|    def total(self):\n6|        return (1\n7|\n8|    def add(self):\n"
    )
    assert "syntax" not in tools.edit("cart.py", "import os", "import re\nimport os")
    assert "a.json:1: " in tools.call("write_file", path="a.json", content="{")
    patch = "*** Begin Patch\n*** Add File: a.go\n+package a\n+func f( {}\n*** End Patch"
    assert "a.go:2: " in tools.call("apply_patch", patch=patch)
    move = "*** Begin Patch\n*** Update File: cart.py\n*** Move to: b.py\n@@\n-import re\n+import io\n*** End Patch"
    assert "syntax" not in tools.call("apply_patch", patch=move)
    tools.workspace.options = replace(tools.workspace.options, features=Features(diagnostics=False))
    assert tools.call("write_file", path="b.json", content="{") == "Created b.json."


def test_staged_files_are_checked_and_read_by_symbol(tools):
    tools.workspace.staged = True
    tools.call("write_file", path="cart.py", content=CART)
    assert "9|        return 2" in tools.call("read_file", path=".", symbol="add")
    assert "[in Cart.add 8-9]" in tools.call("grep", pattern="2")
    assert "cart.py:9: " in tools.edit("cart.py", "return 2", "return )")
