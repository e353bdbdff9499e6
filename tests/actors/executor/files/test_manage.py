import os
import re

from teatro_actors.executor.files import replaced
from teatro_core.messages.policy import Policy
from tests.actors.executor.files.file_tools import FileTools


def kept(tools, answer):
    return [replaced.load(tools.workspace, handle) for handle in re.findall(r"file-\w+", answer)]


def test_deleting_a_folder_keeps_its_files_and_spares_what_its_links_point_to(tools):
    tools.put("d/sub/a", "one")
    tools.put("other/b", "two")
    os.symlink("../other", tools.project / "d/link")
    assert "recursive" in tools.refusal("delete_file", path="d")
    assert str(tools.project / "d/sub/a") in tools.preview("delete_file", path="d", recursive=True).intent.writes
    assert kept(tools, tools.call("delete_file", path="d", recursive=True)) == [b"one"]
    assert (os.listdir(tools.project), tools.get("other/b")) == (["other"], b"two")
    assert "cannot be deleted" in tools.refusal("delete_file", path=".", recursive=True)


def test_many_deleted_files_share_one_handle(tools):
    for number in range(12):
        tools.put(f"d/{number:02}", str(number))
    (listing,) = kept(tools, tools.call("delete_file", path="d", recursive=True))
    assert kept(tools, listing.decode()) == [b"%d" % number for number in range(12)]


def test_a_move_overwrites_only_when_told_and_keeps_what_it_replaced(tools):
    tools.put("a", "one")
    tools.put("b", "two")
    assert "already exists" in tools.refusal("move_file", source="a", target="b")
    assert kept(tools, tools.call("move_file", source="a", target="b", overwrite=True)) == [b"two"]
    tools.call("move_file", source="b", target="d/e/c")
    assert (os.listdir(tools.project), tools.get("d/e/c")) == (["d"], b"one")
    assert "into itself" in tools.refusal("move_file", source="d", target="d/e/f")


def test_a_hidden_file_is_not_listed_and_cannot_be_moved_into_view(tmp_path):
    tools = FileTools(tmp_path, policy=Policy(hidden=("config/private.yml",)))
    tools.put("config/private.yml", "x")
    tools.put("config/open.yml", "x")
    os.symlink("config", tools.project / "link")
    assert tools.call("list_directory", depth=3) == "config/\nconfig/open.yml\nlink@"
    assert "policy hides" in tools.refusal("move_file", source="config", target="elsewhere")


def test_a_scaffold_substitutes_in_one_pass_and_never_overwrites(tools):
    tools.put("t", "Cat Dog\r\n")
    swap = [{"find": "Cat", "replace": "Dog"}, {"find": "Dog", "replace": "Cat"}]
    assert tools.preview("scaffold_file", path="n", template="t").intent.reads == (str(tools.project / "t"),)
    tools.call("scaffold_file", path="n", template="t", substitutions=swap)
    assert tools.get("n") == b"Dog Cat\r\n"
    assert "already exists" in tools.refusal("scaffold_file", path="n", template="t")


def test_the_executor_recalls_a_deleted_file(executor):
    executor.call("write_file", {"path": "a", "content": "one\n"})
    (handle,) = re.findall(r"file-\w+", executor.call("delete_file", {"path": "a"}))
    assert executor.call("recall", {"handle": handle}) == "one\n"
