import json
import os
import struct
import tracemalloc
import zlib

import msgspec
import pytest

from teatro_actors.executor.catalogue import FILE_TOOLS, all_tools
from teatro_lib.toolkit.spec import describe


def png(width=1):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(width + 1))) + chunk(b"IEND", b"")


def test_the_core_schemas_stay_small():
    specs = [describe(tool.name, tool.arguments, tool.effect) for _, tool in all_tools() if tool.name in FILE_TOOLS]
    core = [
        {
            "name": spec.definition.name,
            "description": spec.definition.description,
            "parameters": spec.definition.parameters,
        }
        for spec in specs[:5]
    ]
    assert [tool["name"] for tool in core] == ["read_file", "write_file", "edit_file", "grep", "glob"]
    assert len(msgspec.json.encode(core)) < 1900
    assert [spec.definition.name for spec in specs if not spec.paths] == ["apply_patch"]


def test_only_a_line_feed_ends_a_line(tools):
    tools.put("a", "one\u2028still\x0cone\n\ttwo\nthree")
    assert tools.call("read_file", path="a", offset=2, limit=1) == "2|\ttwo\n[More follows: continue with offset=3.]"
    assert "fewer than 4" in tools.refusal("read_file", path="a", offset=4)


def test_a_name_that_is_not_unicode_is_listed_as_valid_text(tools):
    try:
        tools.put(os.fsdecode(b"bad\xff\nname"), "x")
    except OSError:
        pytest.skip("this file system refuses such names")
    assert tools.call("read_file", path=".") == tools.call("glob", pattern="b*").strip() == r"'bad\udcff\nname'"


def test_a_huge_line_is_cut_and_does_not_count_as_seen(tools):
    tools.put("a", "x" * 1_500_000 + "\nnext\n")
    answer = tools.call("read_file", path="a")
    assert len(answer) < 2300 and "Cut to 2000 characters: line 1" in answer and "offset=2" in answer
    assert tools.call("read_file", path="a", offset=2) == "2|next\n"
    assert "more than you have read" in tools.refusal("write_file", path="a", content="")


def test_a_long_line_can_be_read_alone(tools):
    tools.put("a", "one\n" + "x" * 5000 + "\n")
    assert "line 2" in tools.call("read_file", path="a")
    assert tools.call("read_file", path="a", offset=2, limit=1) == "2|" + "x" * 5000 + "\n"
    assert "Replaced" in tools.call("write_file", path="a", content="")


def test_a_hundred_megabytes_are_not_loaded(tools):
    with tools.put("big", "line\n" * 2000).open("r+b") as file:
        file.seek(100_000_000)
        file.write(b"\nlast\n")
    tracemalloc.start()
    answer = tools.call("read_file", path="big", offset=2002)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answer == "2002|last\n" and peak < 6_000_000
    assert "too large" in tools.failed_edit("big", "last", "x")


def test_a_pipe_is_refused_at_once(tools):
    os.mkfifo(tools.project / "pipe")
    assert "not a regular file" in tools.refusal("read_file", path="pipe")
    assert "not a regular file" in tools.refusal("write_file", path="pipe", content="x")
    assert "not a regular file" in tools.refusal("grep", path="pipe", pattern="x")


def test_an_image_is_known_by_its_content(tools):
    tools.put("a.jpeg", png())
    assert [image.media_type for image in tools.output("read_file", path="a.jpeg").images] == ["image/png"]
    for content in ("just text\n", "GIF89a is a format\n", ""):
        tools.put("a.jpeg", content)
        assert not tools.output("read_file", path="a.jpeg").images
        assert "not an image" in tools.call("read_file", path="a.jpeg")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: png()[:-12], "incomplete"),
        (lambda: b"\xff\xd8\xff\xe0\0\x10JFIF", "incomplete"),
        (lambda: b"RIFF\xff\0\0\0WEBPVP8 ", "incomplete"),
        (lambda: png(9000).replace(b"IDAT", b"IDAX"), "damaged"),
        (lambda: png().replace(b"IHDR\0\0\0\1", b"IHDR\7\0\0\1"), "64 million pixels"),
        (lambda: png() + bytes(50_000_000), "50 MB"),
        (lambda: b"\x7fELF\0\0", "binary"),
    ],
)
def test_what_would_poison_a_history_is_refused(tools, make, reason):
    tools.put("a.png", make())
    assert reason in tools.refusal("read_file", path="a.png")


def test_several_files_are_read_past_a_missing_one(tools):
    tools.put("a", "one\n")
    answer = tools.call("read_multiple_files", paths=["missing", "a"])
    assert "does not exist" in answer and answer.endswith("==> a <==\n1|one\n")


def notebook(minor=5):
    output = {"output_type": "display_data", "data": {"text/plain": ["2"], "image/png": "AAAA"}, "metadata": {}}
    code = {
        "cell_type": "code",
        "execution_count": 1,
        "id": "sum",
        "metadata": {},
        "outputs": [output],
        "source": "1+1",
    }
    cells = [{"cell_type": "markdown", "id": "top", "metadata": {}, "source": ["# é"]}, code]
    if minor < 5:
        cells = [{key: value for key, value in cell.items() if key != "id"} for cell in cells]
    return {"cells": cells, "metadata": {"scale": 1.5}, "nbformat": 4, "nbformat_minor": minor}


def test_a_notebook_reads_as_cells(tools):
    tools.put("n.ipynb", json.dumps(notebook()))
    assert tools.call("read_file", path="n.ipynb") == (
        "1|[markdown cell, id top]\n2|# é\n3|[code cell, id sum]\n4|1+1\n5|[output, image/png not shown]\n6|2\n"
    )


@pytest.mark.parametrize("indent", [None, 1, 2])
def test_a_cell_lands_after_the_named_one_and_the_rest_stays(tools, indent):
    original = json.dumps(notebook(), indent=indent).replace("1.5", "[1.50, NaN]").replace("\n", "\r\n").encode()
    tools.put("n.ipynb", original)
    assert "top, sum" in tools.refusal("edit_notebook", path="n.ipynb", action="insert", cell_id="nope", source="")
    for after, place in (("top", 1), ("sum", 2), ("", 0)):
        tools.call("edit_notebook", path="n.ipynb", action="insert", cell_id=after, source="a\nb")
        cell = json.loads(tools.get("n.ipynb"))["cells"][place]
        assert cell["source"] == ["a\n", "b"] and b"\n" not in tools.get("n.ipynb").replace(b"\r\n", b"")
        tools.call("edit_notebook", path="n.ipynb", action="delete", cell_id=cell["id"])
        assert tools.get("n.ipynb") == original


def test_cells_of_an_old_notebook_go_by_position(tools):
    tools.put("n.ipynb", json.dumps(notebook(4), indent=1))
    tools.call("edit_notebook", path="n.ipynb", action="replace", cell_id="cell-2", source="3")
    expected = notebook(4)
    expected["cells"][1] |= {"source": ["3"], "outputs": [], "execution_count": None}
    assert tools.get("n.ipynb") == json.dumps(expected, indent=1).encode()
