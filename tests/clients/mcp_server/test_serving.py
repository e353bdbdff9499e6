"""`teatro mcp` as a server, used through the official client."""

import asyncio
import contextlib
import json
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from teatro_core.util.json_lines import MAX_MESSAGE_SIZE
from tests.support.console import CHROMIUM
from tests.support.model import ModelServer, Reply, bash
from tests.support.stage import PATIENCE, TEATRO, Stage, eventually


@pytest.fixture(scope="module")
def served(shared_home, tmp_path_factory):
    """One server for most tests, since loading the SDK takes a second."""
    stage = Stage(shared_home, tmp_path_factory.mktemp("served").resolve(), ModelServer())
    stage.site = stage.model.url.removesuffix("/v1")
    server = stage.start("mcp", "--port", 0, "--trust-forms", "--target-origin", stage.site)
    stage.url = re.search(r"http://\S+/mcp", server.stderr.readline())[0]
    stage.bearer = {"Authorization": f"Bearer {(stage.home / 'mcp-token').read_text().strip()}"}
    yield stage
    stage.end_commands()
    stage.model.close()


@contextlib.asynccontextmanager
async def connected(stage, answer=None, mode="auto"):
    """`answer` is given each form, and returns the action and the content."""
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client
    from mcp_types import ElicitResult

    async def elicit(_, form):
        action, content = answer(form)
        return ElicitResult(action=action, content=content)

    async with httpx2.AsyncClient(headers=stage.bearer, trust_env=False, timeout=PATIENCE) as http:
        transport = streamable_http_client(stage.url, http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=answer and elicit) as client:
            yield client


def calls(stage, *asked, **options):
    async def run():
        async with connected(stage, **options) as client:
            return [await client.call_tool(name, arguments) for name, arguments in asked]

    return asyncio.run(run())


def test_the_listing_has_each_group_and_leaves_out_what_is_disabled(stage):
    (stage.project / ".teatro").mkdir()
    rules = {"safety": {"toolRules": {"git_push": {"disabled": True}}}}
    (stage.project / ".teatro" / "config.json").write_text(json.dumps(rules))
    groups = {row["name"]: row["group"] for row in stage.json("mcp", "--list")}
    assert set(groups.values()) == {"file", "search", "git", "browser", "qa", "task"}
    assert {"git_commit", "browser_judge"} <= groups.keys() and not {"git_push", "bash", "browser"} & groups.keys()
    assert "--transport http" in stage.run("mcp", "--transport", "stdio", "--port", 1, expect=3).stderr


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_edit_is_put_to_the_user_and_keeps_the_secret_that_was_hidden(served, mode):
    file, token, forms = served.project / f"{mode}.py", "ghp_" + "a1B2c3" * 6, []
    file.write_text(f"key = '{token}'\nsize = 1\n")
    answers = iter([("decline", None), ("accept", {}), ("accept", {"answer": "yes"})])
    edit = "edit_file", {"path": file.name, "edits": [{"find": "size = 1", "replace": "size = 2"}]}

    def answer(form):
        forms.append(form.message)
        return next(answers)

    results = calls(served, ("read_file", {"path": file.name}), edit, edit, edit, answer=answer, mode=mode)
    assert [result.is_error for result in results] == [False, True, True, False]
    assert "[REDACTED:" in results[0].content[0].text and token not in f"{results}{forms}"
    assert "+size = 2" in forms[2]
    assert file.read_text() == f"key = '{token}'\nsize = 2\n"


def test_over_http_only_the_owner_approves_and_a_token_opens_one_project(stage, served):
    server = stage.start("mcp", "--port", 0)
    stage.url, token = re.search(r"(http://\S+/mcp).* in (\S+)", server.stderr.readline()).groups()
    stage.bearer = {"Authorization": f"Bearer {Path(token).read_text().strip()}"}
    assert httpx.get(served.url, headers=stage.bearer, trust_env=False).status_code == 401
    forms = []

    def accept(form):
        forms.append(form)
        return "accept", {"answer": "yes"}

    with ThreadPoolExecutor() as pool, stage.client() as client:
        writing = pool.submit(calls, stage, ("write_file", {"path": "new.txt", "content": "x"}), answer=accept)
        name = re.search(r"write_file new.txt waits .*attach (\S+)`", server.stderr.readline())[1]
        assert not (stage.project / "new.txt").exists()
        session = client.attach(name)
        session.approve(session.pending[0])
        assert not writing.result()[0].is_error
    assert forms == [] and (stage.project / "new.txt").exists()


def test_a_client_that_cannot_ask_is_told_the_remedy_and_parallel_calls_all_run(served):
    (served.project / "seen.txt").write_text("needle\n")

    async def run():
        async with connected(served) as client:
            write = client.call_tool("write_file", {"path": "new.txt", "content": "x"})
            return await asyncio.gather(write, *(client.call_tool("grep", {"pattern": "needle"}) for _ in range(3)))

    refused, *found = asyncio.run(run())
    assert refused.is_error and "--approvals edits" in refused.content[0].text
    assert not (served.project / "new.txt").exists()
    assert all("seen.txt" in each.content[0].text for each in found)


def test_rules_hold_and_a_file_that_was_read_stays_known(served):
    for folder in ("open", "shut"):
        (served.project / folder).mkdir()
        (served.project / folder / "file").write_text("old\n")
    served.run("safety", "allow", "write_file", "open/", "--project")
    served.run("safety", "deny", "read_file", "shut/", "--project")
    write = "write_file", {"path": "open/file", "content": "new\n"}
    results = calls(served, write, ("read_file", {"path": "open/file"}), write, ("read_file", {"path": "shut/file"}))
    assert [result.is_error for result in results] == [True, False, False, True]
    assert (served.project / "open" / "file").read_text() == "new\n"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_browser_and_a_qa_run_last_across_calls(served):
    results = calls(
        served,
        ("qa_start_run", {"objective": "Look"}),
        ("browser_navigate", {"url": served.site}),
        ("browser_screenshot", {}),
        ("qa_record_finding", {"title": "No front page", "severity": "low", "steps": ["Open it"]}),
        ("qa_finalize_report", {"summary": "Bare"}),
        ("browser_stop", {}),
    )
    assert not any(result.is_error for result in results), results
    assert results[2].content[1].type == "image"
    assert any("No front page" in report.read_text() for report in served.home.glob("projects/*/qa/*/report.md"))


def test_only_listed_tools_can_be_called(served):
    from mcp import MCPError

    with served.client() as client:
        hidden = [spec.definition.name for spec in client.tools() if spec.hidden]
    assert hidden

    async def run():
        async with connected(served) as client:
            for name in ("bash", "toolbox", *hidden):
                with pytest.raises(MCPError, match="is served"):
                    await client.call_tool(name, {})

    asyncio.run(run())


def test_a_whole_task_asks_twice_and_can_be_followed_up(served):
    served.model.play(bash("touch first"), bash("mkdir second"), "Both made.")
    [done] = calls(served, ("run_task", {"goal": "make them"}), answer=lambda _: ("accept", {"answer": "yes"}))
    session = int(re.fullmatch(r"Both made.\n\n\[session (\d+)]", done.content[0].text)[1])
    assert (served.project / "first").exists() and (served.project / "second").exists()
    served.model.play("Yes.")
    asked = [{"goal": "sure?", "session": session}, {"goal": "sure?", "session": 999}, {"gaol": "x"}]
    results = calls(served, *(("run_task", each) for each in asked))
    assert [result.is_error for result in results] == [False, True, True]
    assert "Both made." in served.model.requests[0].body.decode()


def test_a_cancelled_call_cancels_its_task(served):
    gate = threading.Event()
    served.model.play(Reply("never ends", pieces=2, gate=gate))

    async def run():
        async with connected(served) as client:
            call = asyncio.create_task(client.call_tool("run_task", {"goal": "wait long"}))
            await asyncio.to_thread(served.model.await_requests, 1)
            call.cancel()

    asyncio.run(run())
    with served.client() as client:
        eventually(lambda: any((each.title, each.status) == ("wait long", "cancelled") for each in client.sessions()))
    gate.set()


def test_a_message_past_the_limit_is_refused_and_the_next_is_served(stage):
    serving = stage.start("mcp", stdin=subprocess.PIPE)
    large = {"method": "tools/call", "params": {"name": "a" * MAX_MESSAGE_SIZE}, "jsonrpc": "2.0", "id": "large"}
    for message in (large, {"jsonrpc": "2.0", "id": 2, "method": "ping"}):
        print(json.dumps(message), file=serving.stdin, flush=True)
    refusal, answer = (json.loads(serving.stdout.readline()) for _ in range(2))
    assert refusal["id"] == "large" and "limit of 32 MB" in refusal["error"]["message"]
    assert (answer["id"], answer["result"]) == (2, {})
    stage.finish(serving)


def test_a_script_needs_no_handshake_and_its_calls_pass_the_gate(stage):
    (stage.project / "a.txt").write_text("apples\n")
    lines = [
        {"id": "1", "method": "tools/list"},
        {"id": 2, "tool": "read_file", "args": {"path": "a.txt"}},
        {"id": 3, "tool": "bash", "args": {"command": "true"}},
        {"id": 4, "tool": "delete_file", "args": {"path": "a.txt"}},
    ]
    typed = "\ufeff" + "\r\n".join(map(json.dumps, lines))
    listing, read, unknown, refused = map(json.loads, stage.run("mcp", input=typed).stdout.splitlines())
    assert listing["id"] == "1" and "read_file" in [tool["name"] for tool in listing["result"]["tools"]]
    assert "apples" in read["result"]["content"][0]["text"]
    assert "No tool 'bash'" in unknown["error"]["message"]
    assert refused["result"]["isError"] and (stage.project / "a.txt").exists()


def test_http_checks_the_token_the_host_and_the_origin(served):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    cases = [{}, {"Authorization": "Bearer wrong"}, served.bearer]
    cases += [served.bearer | {"Host": "other.example"}, served.bearer | {"Origin": "http://localhost:1"}]
    with httpx.Client(trust_env=False, headers={"Accept": "application/json, text/event-stream"}) as http:
        statuses = [http.post(served.url, json=body, headers=headers).status_code for headers in cases]
        listings = [http.get(served.url.removesuffix("mcp"), headers=headers) for headers in cases]
    assert statuses == [each.status_code for each in listings] == [401, 401, 200, 421, 403]
    assert "read_file" in [tool["name"] for tool in listings[2].json()["tools"]]
    assert (served.home / "mcp-token").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(not shutil.which("mcp-inspector"), reason="needs @modelcontextprotocol/inspector from npm")
def test_the_inspector_calls_a_tool_over_stdio(stage):
    stage.add_npm_programs()
    (stage.project / "notes.txt").write_text("hello there\n")
    command = ["mcp-inspector", "--cli", TEATRO, "mcp", "--method", "tools/call"]
    command += ["--tool-name", "read_file", "--tool-arg", "path=notes.txt"]
    done = subprocess.run(command, cwd=stage.project, env=stage.env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done
    assert "hello there" in json.loads(done.stdout)["content"][0]["text"]
