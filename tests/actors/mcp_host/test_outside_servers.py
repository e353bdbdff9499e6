"""The protocol's reference server on each transport, and a server of the newest protocol on the official SDK."""

import contextlib
import shutil
import subprocess
import sys

import pytest

from teatro.services.mcp import Servers
from teatro_core.messages import events as e
from teatro_lib.mcp.control_tools import GetPrompt
from tests.support.mcp_setup import ON_LOOPBACK, set_servers
from tests.support.model import call
from tests.support.ports import free_port
from tests.support.stage import eventually

EVERYTHING = shutil.which("mcp-server-everything")
needs_everything = pytest.mark.skipif(not EVERYTHING, reason="needs @modelcontextprotocol/server-everything on PATH")
NEWEST = """
from typing import Annotated
from pydantic import BaseModel
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, ListRoots, Resolve

server = MCPServer("newest")

class Size(BaseModel):
    size: int

def ask() -> Elicit[Size]:
    return Elicit("How large?", Size)

@server.tool()
def order(answer: Annotated[Size, Resolve(ask)]) -> str:
    return f"size {answer.size}"

@server.tool()
def where(given: Annotated[object, Resolve(lambda: ListRoots())]) -> str:
    return " ".join(str(root.uri) for root in given.roots)

@server.tool()
async def learn(context: Context) -> str:
    server.add_tool(lambda: "new", name="learned")
    await context.notify_tools_changed()
    return "learnt"

server.run()
"""


@contextlib.contextmanager
def everything(stage, transport, port):
    """Yields the server's entry and its process."""
    if transport == "stdio":
        yield {"command": EVERYTHING}, None
        return
    environment = stage.env | ON_LOOPBACK | {"PORT": str(port)}
    command = [EVERYTHING, "sse" if transport == "sse" else "streamableHttp"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            next(line for line in process.stderr if str(port).encode() in line)
            yield (
                {"type": transport, "url": f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"},
                process,
            )
        finally:
            process.kill()


@needs_everything
@pytest.mark.parametrize("transport", ["stdio", "streamable-http", "sse"])
def test_tools_images_resources_progress_questions_and_prompts(stage, model, client, transport):
    def answer(question):
        return "Ada" if "full, legal name" in question.text else question.options[-2]

    with everything(stage, transport, free_port()) as (entry, _):
        set_servers(stage, all=entry)
        eventually(lambda: "all__trigger-elicitation-request" in stage.json("mcp", "status")[0]["tools"])
        model.play(
            call("all__get-sum", a=2, b=3),
            call("all__list_resources"),
            call("all__read_resource", uri="demo://resource/dynamic/text/1"),
            call("all__trigger-long-running-operation", duration=0.1, steps=2),
            call("all__trigger-elicitation-request"),
            call("all__get-sum", a="two"),
            "Done.",
        )
        events = []
        for event in (session := client.start("go", yolo=True)):
            events.append(event)
            if isinstance(event, e.AskUser):
                session.answer(event, answer(event))
        total, listing, resource, slow, form, wrong = (
            x for x in events if isinstance(x, e.ToolResult) and not x.errand
        )
        assert "is 5" in total.content
        assert "demo://resource/dynamic/text/{resourceId}" in listing.content
        assert "Resource 1" in resource.content
        assert "completed" in slow.content
        assert any(isinstance(event, e.SystemNotice) and "50%" in event.text for event in events)
        assert "Name: Ada" in form.content
        assert wrong.error
        image = next(x for x in client.start_call("all__get-tiny-image", yolo=True) if isinstance(x, e.ToolResult))
        assert [each.media_type for each in image.images] == ["image/png"]
        assert "cancelled" in client.call("all__trigger-elicitation-request", yolo=True).final
        asking = Servers(client.operations).ask(GetPrompt("all", "args-prompt", {"city": "Oslo"}), str)
        assert "Oslo" in client.complete(asking)


@needs_everything
@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
def test_a_remote_server_that_dies_fails_the_call_and_is_used_again_once_it_is_back(stage, client, transport):
    port = free_port()
    with everything(stage, transport, port) as (entry, process):
        set_servers(stage, all=entry)
        session = client.start_call("all__trigger-long-running-operation", {"duration": 100, "steps": 1000}, yolo=True)
        next(event for event in session if isinstance(event, e.SystemNotice))
        process.kill()
        assert "Outcome unknown" in session.result().error
    with everything(stage, transport, port):
        assert client.call("all__echo", {"message": "back"}, yolo=True).final == "Echo: back"


def test_the_newest_protocol_with_a_question_roots_and_a_changed_list(stage, client):
    set_servers(stage, new={"command": sys.executable, "args": ["-c", NEWEST], "roots": [".", "~/my notes"]})
    eventually(lambda: stage.json("mcp", "status")[0]["protocol"] == "2026-07-28")
    answers, asked = iter(["huge", "7"]), []
    for event in (session := client.start_call("new__order", yolo=True)):
        if isinstance(event, e.AskUser):
            asked.append(event.text)
            session.answer(event, next(answers))
    assert session.result().final == "size 7"
    assert "How large?" in asked[0] and "whole number" in asked[1]
    roots = f"{stage.project.as_uri()} {stage.user_home.as_uri()}/my%20notes"
    assert client.call("new__where", yolo=True).final == roots
    client.call("new__learn", yolo=True)
    eventually(lambda: client.call("new__learned", yolo=True).final == "new")
