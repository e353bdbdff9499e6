"""Moving and extracting Python code in a real executor. Python itself judges the result."""

import subprocess
import sys

import pytest

from teatro_core.messages.features import Features
from teatro_lib.sandbox_support import available_mechanism
from tests.actors.executor.language.calls import change
from tests.support.projects import write

CART = '''\
"""Carts."""

import functools
import math
from decimal import Decimal
from typing import TYPE_CHECKING

from .rates import RATE

if TYPE_CHECKING:
    from shop.items import Item


# Rounds up.
@functools.cache
def total(price: Decimal, item: "Item | None" = None):
    return math.ceil(price * RATE)  # é


def label():
    return f"{math.pi:.1f}"
'''
SHOP = {
    "shop/__init__.py": "",
    "shop/cart.py": CART,
    "shop/rates.py": "RATE = 2\n",
    "shop/items.py": "class Item: ...\n",
    "shop/pay/__init__.py": "def pay():\n    from ..cart import total as due\n    return due(1)\n",
    "main.py": "from shop.cart import (\n    label,  # why\n    total,\n)\nfrom shop.pay import pay\n"
    "print(label(), total(2), pay())\n",
}


@pytest.fixture
def lsp(executor_with):
    lsp = executor_with(available_mechanism())
    lsp.context(features=Features(diagnostics=False))
    return lsp


def files(lsp):
    return {str(path.relative_to(lsp.project)): path.read_bytes().decode() for path in lsp.project.rglob("*.py")}


def output(lsp, *arguments):
    done = subprocess.run([sys.executable, "-BS", *arguments], cwd=lsp.project, capture_output=True, text=True)
    return done.stdout + done.stderr


def move(lsp, symbol="total", path="shop/cart.py", to="shop/sums.py"):
    return change(lsp, "refactor", action="move", symbol=symbol, path=path, to=to)


def test_a_function_moves_with_its_imports_and_its_users_follow(lsp):
    write(lsp.project, SHOP)
    assert "Files changed: 4" in move(lsp, to="shop/pay/sums.py")
    now = files(lsp)
    assert now["shop/pay/sums.py"] == (
        "import functools\nimport math\nfrom decimal import Decimal\nfrom typing import TYPE_CHECKING\n"
        "from ..rates import RATE\n\nif TYPE_CHECKING:\n    from shop.items import Item\n\n\n"
        + CART[CART.index("# Rounds") : CART.index("\n\ndef label")]
    )
    assert [name for name in ("functools", "Decimal", "RATE", "total", "math") if name in now["shop/cart.py"]] == [
        "math"
    ]
    assert now["main.py"].startswith("from shop.cart import (\n    label,  # why\n)\nfrom shop.pay.sums import total\n")
    assert "    from .sums import total as due\n" in now["shop/pay/__init__.py"]
    assert output(lsp, "main.py") == "3.1 4 2\n"


@pytest.mark.parametrize(
    "other",
    [
        {"use.py": "from shop import cart\ncart.total\n"},
        {"use.py": "from shop.cart import *\n"},
        {"use.py": "PATCHED = 'shop.cart.total'\n"},
        {"use.py": "from shop.cart import total\nprint 'old'\n"},
        {"pyproject.toml": "[project.scripts]\nsum = 'shop.cart:total'\n"},
        {"shop/cart.py": CART + "__all__ = ['total']\n"},
    ],
)
def test_a_name_that_may_be_reached_another_way_stays_importable(lsp, other):
    write(lsp.project, SHOP | other)
    move(lsp)
    assert output(lsp, "-c", "from shop.cart import total; print(total.__module__)") == "shop.sums\n"


def test_an_import_that_a_quoted_type_still_needs_stays(lsp):
    write(lsp.project, {"a.py": "import os\nPaths = list['os.PathLike']\ndef f(): return os.sep\n"})
    move(lsp, "f", "a.py", "b.py")
    assert files(lsp) == {
        "a.py": "import os\nPaths = list['os.PathLike']\n",
        "b.py": "import os\n\n\ndef f(): return os.sep\n",
    }


def test_code_arrives_before_its_first_use_in_the_files_own_line_endings(lsp):
    target = "\ufefffrom a import size, other; import os\r\n\r\nBASE = 1\r\nprint(size(), other)"
    write(lsp.project, {"a.py": "import os.path\nother = 5\ndef size():\n    return len(os.path.sep)"})
    (lsp.project / "b.py").write_bytes(target.encode())
    (lsp.project / "c").mkdir()
    write(lsp.project, {"c/a.py": "size = 0\n", "c/use.py": "from a import size\n"})
    assert "Files changed: 2" in move(lsp, "size", "a.py", "b.py")
    now = files(lsp)["b.py"]
    assert now.startswith("\ufefffrom a import other; import os\r\n") and now.count("\n") == now.count("\r\n")
    assert output(lsp, "b.py") == "1 5\n"


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("K = 1\ndef f(): return K\nf()\n", "", "a.py imports b.py imports a.py. Move K first"),
        ("import third\ndef f(): return third\nf()\n", "", "a.py imports b.py imports third.py imports a.py"),
        ("from os import sep\ndef f(): return sep\n", "sep = 1\n", "sep, which means something else"),
        ("def f(): return len([])\n", "def len(x): ...\n", "len, which means something else"),
        ("def f(): ...\n", "f = 1\n", "already declares"),
        ("n = 0\ndef f(): return n\ndef g():\n    global n\n    n += 1\n", "", "through n"),
        ("f = 1\nif f:\n    f = 2\n", "", "not set in one place"),
        ("f = g = 1\n", "", "not set in one place"),
        ("from os import *\ndef f(): return sep\n", "", "sep from an `import *`"),
        ("def g(): ...\n", "", "has no f at its top level. It has: g"),
        ("def f(:\n", "", "a.py:1 cannot be read as Python"),
    ],
)
def test_a_move_that_would_change_the_program_is_refused(lsp, source, target, cause):
    write(lsp.project, {"a.py": source, "b.py": target, "third.py": "import a\n"})
    before = files(lsp)
    assert cause in move(lsp, "f", "a.py", "b.py")
    assert files(lsp) == before


def test_a_file_that_python_cannot_import_or_that_is_not_in_utf_8_is_refused(lsp):
    write(lsp.project, {"a.py": "def f(): ...\n"})
    assert "cannot import my-file.py" in move(lsp, "f", "a.py", "my-file.py")
    (lsp.project / "a.py").write_bytes("# coding: latin-1\nf = 'é'\n".encode("latin-1"))
    assert "a.py is not in UTF-8" in move(lsp, "f", "a.py", "b.py")


STORE = """\
import functools
from collections.abc import AsyncIterator
from typing import ClassVar, Generic, TypeVar, overload

T = TypeVar("T")
LIMIT = 3
class Row: ...
class HTTPStore(Generic[T]):
    made: ClassVar[int] = 0
    def __init__(self, first: T, name="x"):
        self.first, self._seen = first, 0
        self.item = first
        self.count = 0
        self.name = name
    @overload
    def get(self, key: int) -> Row: ...
    @overload
    def get(self, key: str, limit: int = LIMIT) -> T: ...
    def get(self, key, limit=LIMIT): ...
    @functools.cached_property
    def size(self) -> int: return 1
    async def rows(self) -> AsyncIterator[Row]: yield Row()
    @staticmethod
    def make(): ...
    def _hidden(self): ...
"""
PROTOCOL = """\
from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any, Protocol, TYPE_CHECKING, overload
from shop.store import T

if TYPE_CHECKING:
    from shop.store import Row


class HTTPStoreProtocol(Protocol[T]):
    first: Any
    item: T
    count: int
    name: Any

    @overload
    def get(self, key: int) -> Row: ...

    @overload
    def get(self, key: str, limit: int = ...) -> T: ...

    @property
    def size(self) -> int: ...

    def rows(self) -> AsyncIterator[Row]: ...
"""


def test_a_class_gives_a_protocol_and_nothing_is_overwritten(lsp):
    write(lsp.project, {"shop/__init__.py": "", "shop/store.py": STORE})
    extract = {"action": "extract", "symbol": "HTTPStore", "path": "shop/store.py"}
    assert "HTTPStoreProtocol" in change(lsp, "refactor", **extract)
    assert files(lsp)["shop/http_store_protocol.py"] == PROTOCOL
    assert output(lsp, "-c", "import shop.http_store_protocol") == ""
    assert "never overwritten" in change(lsp, "refactor", **extract)
