import pytest

from teatro.conversation.path_search import PathIndex, PathSearch
from teatro.sdk.inputs import gather
from teatro.services.mentions import mentions_in
from teatro_core.runtime.errors import UsageError


def test_what_a_text_mentions(tmp_path):
    (tmp_path / "src").mkdir()
    for name in ("a.py", "my notes.txt"):
        (tmp_path / name).touch()
    text = 'See @src/, @a.py#L1-2. And @"my notes.txt"#L3 or @gone.py? me@a.py @ \n```\n@dataclass\n```\n@src#L1'
    mentions = mentions_in(text, str(tmp_path))
    assert mentions == (("src/", "a.py#L1-2", "my notes.txt#L3"), ("gone.py", "src#L1"))
    assert "@gone.py, @src#L1" in mentions.notice


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_a_range_attaches_its_lines(tmp_path, ending, encoding):
    def lines(name):
        (attachment,), _ = gather(b"", [name], str(tmp_path))
        return attachment.data[attachment.start : attachment.end].decode("utf-8-sig").split()

    (tmp_path / "a").write_bytes(ending.join("1234").encode(encoding))
    (tmp_path / "a#L4").write_text("whole")
    assert [lines(f"a#{each}") for each in ("L1", "L2-3", "L2-L3", "3-99", "L4")] == [
        ["1"],
        ["2", "3"],
        ["2", "3"],
        ["3", "4"],
        ["whole"],
    ]
    for wrong in ("L0", "L5", "L3-2"):
        with pytest.raises(UsageError, match="from 1 to 4"):
            lines(f"a#{wrong}")


def test_the_search_ranks_names_first_and_reaches_the_last_path():
    filler = [f"x/{number}" for number in range(5000)]
    index = PathIndex.of([*filler, "c/a/r/t.md", "src/cart/a.py", "src/my_cart.py", "lib/deep/Cart.py", "coast_rt.py"])

    def found(query):
        search = PathSearch(index, query)
        while not search.is_done:
            search.advance()
        return search.found

    best = ["src/cart/", "lib/deep/Cart.py", "src/my_cart.py", "src/cart/a.py", "coast_rt.py", "c/a/r/t.md"]
    assert found("cArt") == best
    assert found("ldcart") == ["lib/deep/Cart.py"]
    assert found("") == found("]^\\-(") == []
