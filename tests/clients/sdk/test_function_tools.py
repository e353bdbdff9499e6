"""`tools=[function]`: typed functions that run in the caller's process."""

import asyncio
import contextvars
import dataclasses
import os
import signal
import subprocess
import sys
import threading
from typing import Annotated, Literal

import msgspec
import pytest

import teatro
from teatro import events
from teatro.tools import PathArgument, ToolContext, read_only
from teatro_actors.redactor.callers import GONE, RETURN_SECONDS, Callers
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Output, RawResult, RunCall
from teatro_lib.toolkit.functions import FunctionTool
from teatro_lib.toolkit.spec import parse_arguments
from tests.support.model import Reply, call
from tests.support.stage import PATIENCE, eventually, is_gone

TOKEN = "tk-" + "9fQ2xLm7Rt4Vb8Zc" * 2
USER = contextvars.ContextVar("user")


@dataclasses.dataclass
class Item:
    sku: str
    count: int = 1


def results_of(session):
    return [event for event in session if isinstance(event, events.ToolResult) and not event.errand]


def test_functions_run_here_behind_the_gate_and_the_redactor(stage, model):
    stage.env["SHOP_TOKEN"], signed = TOKEN, []

    @read_only
    async def token(context: ToolContext) -> dict:
        """Give the shop's token."""
        return {"token": context.environment["SHOP_TOKEN"], "user": USER.get()}

    def sign(item: Item, key: str) -> None:
        signed.append((item, key, os.getpid()))
        (stage.project / "signed.txt").write_text("yes")

    sign.__doc__ = f"Sign an order with {TOKEN}."
    USER.set("ada")
    model.play(
        call("token"),
        lambda request: call("sign", item={"sku": "a"}, key=msgspec.json.decode(request.results[0])["token"]),
        "Done.",
    )
    with stage.client() as client:
        blocked = client.run("sign it", tools=[token, sign])
        assert (blocked.status, signed) == ("blocked", [])
        client.run("sign it", tools=[token, sign], yolo=True, deny=["sign"])
        assert signed == [] and "deny rule" in model.requests[-1].results[1]
        session = client.start("sign it", tools=[token, sign])
        asked = next(event for event in session if isinstance(event, events.DecisionRequired))
        assert asked.tool_name == "sign" and "uses the secret" in asked.reason
        session.approve(asked)
        assert session.result().status == "done"
        assert signed == [(Item("a"), TOKEN, os.getpid())]
        assert client.undo().applied and not (stage.project / "signed.txt").exists()
    last = model.requests[-1]
    assert [tool["function"]["name"] for tool in last["tools"]][-2:] == ["sign", "token"]
    assert '"user":"ada"' in last.results[0] and "[REDACTED:" in last.results[0]
    assert last.results[1] == "The tool returned nothing."
    assert not [request for request in model.requests if TOKEN.encode() in request.body]
    assert TOKEN.encode() not in stage.stored(but=("/secrets.db", "/checkpoints/"))


def test_the_async_client_runs_coroutines_on_its_loop_also_for_a_subagent_and_cancels_them(stage, model):
    async def main():
        loop, entered, cancelled = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        @read_only
        async def where(number: int) -> str:
            return f"{number} {asyncio.get_running_loop() is loop}"

        @read_only
        async def hang() -> None:
            entered.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        def opening(request):
            if "You are a subagent" in str(request["messages"]):
                return call("where", number=2)
            return Reply(calls=[("where", {"number": "many"}), ("subagent_research", {"query": "where?"})])

        model.play(opening, lambda request: call("hang") if len(request.results) == 2 else request.results[0])
        async with teatro.AsyncClient(stage.project, stage.env) as client:
            session = await client.start("look", tools=[where, hang])
            await asyncio.wait_for(entered.wait(), PATIENCE)  # Nothing of the client is awaited meanwhile.
            await session.cancel()
            assert (await session.result()).status == "cancelled"
            await asyncio.wait_for(cancelled.wait(), PATIENCE)

    asyncio.run(main())
    refusal, report = model.requests[-1].results
    assert refusal.startswith("Invalid arguments: Expected `int`") and report == "2 True"


def test_a_call_runs_once_and_has_one_result_though_every_actor_restarts(own_stage, model):
    calls, entered, released = [], threading.Semaphore(0), threading.Semaphore(0)

    def charge(number: int) -> int:
        calls.append(number)
        entered.release()
        assert released.acquire(timeout=PATIENCE)
        return number

    roles = ("redactor", "kernel", "broker", "executor", "supervisor")
    model.play(*(call("charge", number=number) for number in range(len(roles))), "Done.")

    def kill_each():
        for role in roles:
            assert entered.acquire(timeout=PATIENCE)
            os.kill(pid := own_stage.pids()[role], signal.SIGKILL)
            eventually(lambda pid=pid: is_gone(pid))
            released.release()

    killer = threading.Thread(target=kill_each)
    with own_stage.client() as client:
        session = client.start("charge them", tools=[charge], allow=["charge"])
        killer.start()
        results = results_of(session)
        assert session.result().status == "done"
    killer.join()
    assert calls == [0, 1, 2, 3, 4] and [result.content for result in results] == list("01234")


DIES = """
import os, sys, teatro
def charge():
    sys.stdin.readline()
    os._exit(9)
session = teatro.Client().start("charge it", tools=[charge], yolo=True)
print(session.id, flush=True)
session.result()
"""


def test_a_call_whose_program_dies_gets_one_result_and_the_task_goes_on_for_another_client(stage, model):
    model.play(call("charge"), "Done.")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", DIES], cwd=stage.project, env=stage.env, **pipes) as program:
        with stage.client() as client:
            session = client.attach(program.stdout.readline().strip())
            program.stdin.close()
            (result,) = results_of(session)
            assert session.result().final == "Done."
        assert program.wait() == 9
    assert result.error and result.content.startswith("Outcome unknown: the program")


def test_only_the_program_that_was_asked_answers_and_one_that_returns_is_asked_again():
    sent, now = [], [0]
    callers = Callers(lambda _, request: sent.append(request.call.id), lambda: now[0])
    for name in "ab":
        asked = ToolCall(id=name, name="charge", arguments="{}")
        callers.send_call(RunCall(session="s", task="t", turn=1, call=asked, folder="", host="", address="client:1"))
    answer = RawResult(session="s", task="t", call_id="a", output=Output(text=()))
    assert callers.admit("client:2", answer) is None
    assert callers.admit("client:1", msgspec.structs.replace(answer, folder="/", exports={b"PATH": b"."})) == answer
    assert callers.admit("client:1", answer) is None
    callers.left("client:1")
    callers.returned("client:1")
    now[0] += RETURN_SECONDS
    assert (sent, callers.overdue(), callers.seconds_left()) == (["a", "b", "b"], [], None)
    callers.left("client:1")
    now[0] += RETURN_SECONDS
    assert callers.overdue() == [RawResult(session="s", task="t", call_id="b", output=GONE)]
    assert callers.overdue() == []


def test_the_schema_comes_from_the_signature():
    def order(
        items: list[Item],
        note: Annotated[str | None, msgspec.Meta(description="For the courier")] = None,
        *,
        days: Literal[1, 3] = 3,
        tags: list[str] = ["new"],  # noqa: B006
    ):
        """Place an order.

        It ships today.
        """

    definition = FunctionTool(order).spec.definition
    properties = definition.parameters["properties"]
    assert (definition.description, definition.parameters["required"]) == ("Place an order. It ships today.", ["items"])
    assert properties["items"]["items"]["required"] == ["sku"]
    assert properties["note"] == {"type": "string", "description": "For the courier"}
    assert properties["days"] == {"enum": [1, 3], "type": "integer", "default": 3}
    assert parse_arguments('{"items": []}', FunctionTool(order).arguments).tags == ["new"]


@pytest.mark.parametrize(
    ("body", "shown", "is_error"),
    [
        (lambda: Item("a"), '{"sku":"a","count":1}', False),
        (lambda: [range(2)], '["range(0, 2)"]', False),
        (lambda: "a" * 50_007, "a" * 50_000 + "\n[7 more bytes were cut. Ask for less.]", False),
        (lambda: {}["sku"], "KeyError: 'sku'", True),
        (lambda: sys.exit(2), "SystemExit: 2", True),
        (lambda: next(iter(())), "RuntimeError: The function raised StopIteration.", True),
    ],
    ids=range(6),
)
def test_whatever_a_function_does_is_a_result(body, shown, is_error):
    tool = FunctionTool(body, "body")
    output = asyncio.run(tool.call(tool.arguments(), TaskOptions(project="/", folder="/", models=()), {}))
    assert b"".join(part.data[part.start : part.end] for part in output.text).decode() == shown
    assert output.error == is_error


def test_what_cannot_be_a_tool_is_refused_before_the_task_starts(stage, model):
    def fine(): ...
    def untyped(city): ...
    def starred(*cities: str): ...
    def opaque(lock: threading.Event): ...
    def located(path: PathArgument): ...
    def plan(): ...

    cases = [
        ({"tools": fine}, "takes a list"),
        ({"tools": ["bash"]}, "not a str"),
        ({"tools": [lambda: 1]}, "cannot name a tool"),
        ({"tools": [untyped]}, "city of the tool untyped needs a type"),
        ({"tools": [starred]}, r"cannot have `\*cities: str`"),
        ({"tools": [opaque]}, "have no JSON schema"),
        ({"tools": [located]}, "Only a package's tool"),
        ({"tools": [plan]}, "a tool named plan already"),
        ({"tools": [fine, fine]}, "a tool named fine already"),
        ({"tools": [fine], "detach": True}, "neither be detached"),
        ({"tools": [fine], "lean": True}, "lean=False"),
    ]
    with stage.client() as client:
        for arguments, message in cases:
            with pytest.raises(teatro.UsageError, match=message):
                client.run("go", **arguments)
    assert model.requests == []
