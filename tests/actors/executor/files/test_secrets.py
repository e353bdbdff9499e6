"""The file tools together with the code that redacts their output."""

import asyncio
import base64
import json
import random
import re
import string

import pytest

from teatro_actors.executor.files import replaced
from teatro_actors.executor.files.shown_lines import record
from teatro_core.messages.tasks import Grant
from teatro_lib.secrets.engine import RedactionEngine

TOKEN = "ghp_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))
BODY = re.findall(".{1,64}", base64.b64encode(random.Random(2).randbytes(1209)).decode())
ARMOUR = "-----{} PRIVATE KEY-----"
KEY = "\n".join([ARMOUR.format("BEGIN"), *BODY, ARMOUR.format("END")])


@pytest.fixture
def secrets(tools):
    """It knows no secret yet, so each test shows that one result carries enough to find them."""
    (tools.root / "home").mkdir()
    engine = RedactionEngine(tools.workspace.home)
    yield engine.scope(Grant(environment={}, credentials={}), str(tools.project), str(tools.project))
    engine.close()


def assert_redacted(text):
    assert "[REDACTED:" in text
    pieces = [secret[at : at + 8] for secret in (TOKEN, *BODY) for at in range(len(secret) - 7)]
    assert [piece for piece in pieces if piece in text] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read_file", {"path": "a"}),
        ("read_file", {"path": "a", "offset": 9, "limit": 2}),
        ("read_file", {"path": "a", "offset": 28, "limit": 1}),
        ("read_multiple_files", {"paths": ["a"]}),
        ("grep", {"pattern": re.escape(BODY[9][:9])}),
        ("grep", {"pattern": "^.{12}$"}),
        ("grep", {"pattern": "below", "context": 3}),
        ("grep", {"pattern": "TOKEN"}),
    ],
)
def test_no_view_of_a_file_shows_part_of_a_secret(tools, secrets, tool, arguments, encoding):
    tools.put("a", f"above\n{KEY}\nbelow\nTOKEN={TOKEN}\n".encode(encoding))
    assert_redacted(secrets.render(tools.output(tool, **arguments).text))


@pytest.mark.parametrize("find", ["above", "below", "last", "last but missing"])
def test_a_diff_or_a_near_miss_beside_a_key_hides_its_lines(tools, secrets, find):
    tools.put("a", f"above\n{KEY}\nbelow\nlast\n".replace("below\n", "below\n" * ("missing" not in find)))
    preview = tools.preview("edit_file", path="a", edits=[{"find": find, "replace": "x"}])
    assert_redacted(secrets.render(preview.diff + preview.failure))


@pytest.mark.parametrize("indent", ["", "    "])
def test_deleting_a_key_hides_it_in_the_diff(tools, secrets, indent):
    tools.put("a", indent + KEY.replace("\n", "\n" + indent))
    assert_redacted(secrets.render(tools.output("delete_file", path="a").diff))


@pytest.mark.parametrize(
    ("tool", "arguments", "padding"),
    [("read_file", {}, 1980), ("grep", {"pattern": "^x"}, 480), ("delete_file", {}, 9980)],
)
def test_a_cut_never_splits_a_secret(tools, secrets, tool, arguments, padding):
    tools.put("a", "x" * padding + f" {TOKEN} " + "y" * 100_000)
    output = tools.output(tool, path="a", **arguments)
    assert_redacted(secrets.render(output.text + output.diff))


def test_a_file_written_back_with_its_placeholders_keeps_its_secrets(tools, secrets):
    original = f"port=1\nTOKEN={TOKEN}\n{KEY}\n"
    tools.put(".env", original)
    seen = re.sub(r"(?m)^\d+\|", "", secrets.render(tools.output("read_file", path=".env").text))
    assert_redacted(seen)
    call = json.dumps({"path": ".env", "content": seen.replace("port=1", "port=2")})
    asyncio.run(tools.start("write_file", json.loads(secrets.restore(call))))
    assert tools.get(".env").decode() == original.replace("port=1", "port=2")


def test_a_preview_does_not_make_a_file_the_source_of_a_secret(tools, secrets):
    tools.put("a", f"TOKEN={TOKEN}\n")
    tools.put("b", "one\n")
    seen = secrets.render(tools.output("read_file", path="a").text)
    secrets.render(tools.preview("edit_file", path="b", edits=[{"find": "one", "replace": TOKEN}]).diff)
    assert [use.sources for use in secrets.uses(json.dumps(seen))] == [(str(tools.project / "a"),)]


def test_kept_utf16_comes_back_in_a_form_that_can_be_redacted(tools):
    tools.put("a", TOKEN.encode("utf-16"))
    (handle,) = re.findall(r"file-\w+", tools.call("delete_file", path="a"))
    assert replaced.load(tools.workspace, handle) == TOKEN.encode()


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("outline", {"path": "a.js"}),
        ("read_file", {"path": ".", "symbol": "login"}),
        ("grep", {"pattern": "inside"}),
        ("edit_file", {"path": "a.js", "edits": [{"find": "`;", "replace": "` );"}]}),
    ],
)
def test_no_view_of_the_syntax_shows_part_of_a_secret(tools, secrets, tool, arguments):
    source = f"function login(token = '{TOKEN}') {{}}\nit('{TOKEN}', () => {{\n  inside();\n}});\nlet key = `{KEY}`;\n"
    tools.put("a.js", source)
    assert_redacted(secrets.render(tools.output(tool, **arguments).text))


@pytest.mark.parametrize(("name", "secret"), [("a", KEY), (".env", 'SECRET="one\ntwo\nthree"')])
@pytest.mark.parametrize("place", [{"lines": "2"}, {"after": "2"}, {"before": "3"}])
def test_a_line_number_cannot_cut_through_a_secret_that_shows_as_one_line(tools, name, secret, place):
    tools.put(name, f"above\n{secret}\nbelow\n")
    record(tools.output("read_file", path=name).text, tools.workspace)
    assert "through a secret" in tools.refusal("edit_file", path=name, edits=[place | {"replace": "x"}])
    assert "Edited" in tools.call("edit_file", path=name, edits=[{"lines": "1", "replace": "x"}])
