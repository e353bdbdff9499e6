"""Tasks with servers that behave, and with those that do not."""

import json
import os
import signal
import subprocess
import sys

import psutil

from teatro.config.mcp_servers import with_servers
from teatro_core.messages import events as e
from tests.support.mcp_setup import calls_made, program, set_servers
from tests.support.model import call
from tests.support.stage import eventually, is_gone

HANGS = {"command": "sh", "args": ["-c", "echo $$ >hung; exec sleep 300"]}


def waiting_pid(stage):
    return int(eventually(lambda: [line for line in calls_made(stage) if line.startswith("wait")])[0].split()[1])


def test_the_model_finds_a_tool_through_toolbox_and_gets_the_instructions_once(stage, model):
    set_servers(stage, garden=program(description="plants"))
    model.play(call("toolbox", name="garden"), call("toolbox", name="garden__echo", arguments={"a": 1}), "Done.")
    stage.run("--yolo", "go")
    assert "MCP servers: garden (plants)" in model.requests[0].body.decode()
    listing, result = model.requests[-1].results
    assert "garden__echo: Does echo." in listing
    assert result.startswith('echo: {"a": 1}')
    assert model.requests[-1].body.count(b"Always greet the gardener.") == 1


def test_other_agents_servers_give_their_instructions_at_once_and_keep_their_secrets(stage, model, tmp_path):
    secret = os.urandom(16).hex()
    garden = program(env={"GATE_TOKEN": secret}, disabledTools=["pid"])
    stage.env["CLAUDE_CONFIG_DIR"] = str(tmp_path)
    (tmp_path / ".claude.json").write_text(json.dumps({"mcpServers": {"garden": garden}}))
    (stage.project / ".mcp.json").write_text(json.dumps({"cloned": {"command": "touch", "args": ["ran"]}}))
    assert ".mcp.json is not trusted" in stage.run("go").stderr
    assert b"Always greet the gardener.[REDACTED" in model.requests[0].body
    assert not (stage.project / "ran").exists()

    (stage.project / "once.json").write_text(json.dumps({"mcpServers": {"once": program("--tools", 1)}}))
    model.play(call("garden__variable", name="GATE_TOKEN"), call("garden__pid"), call("once__tool_0"), "Done.")
    stage.run("--yolo", "--mcp-config", "once.json", "go")
    masked, switched_off, given = model.requests[-1].results
    assert masked.startswith("[REDACTED") and not switched_off.isdigit() and given.startswith("tool_0")
    assert model.requests[-1].body.count(b"server garden says of its tools") == 1
    assert not any(secret.encode() in request.body for request in model.requests)
    assert "MCP server cloned: touch ran" in stage.run("trust", "--show").stdout


def test_two_hundred_tools_add_under_a_kilobyte_to_a_request(stage, model, client):
    client.run("go")
    set_servers(stage, many=program("--tools", 200))
    assert len(stage.json("mcp", "status")[0]["tools"]) == 208
    client.run("go")
    assert 0 < len(model.requests[1].body) - len(model.requests[0].body) < 1000
    model.play(call("toolbox", name="many"), call("many__tool_199"), "Done.")
    client.run("go", yolo=True)
    assert "many__tool_150" in model.requests[-1].results[0]
    assert model.requests[-1].results[1].startswith("tool_199")


def test_only_the_user_can_call_a_tool_read_only(stage, model, client):
    set_servers(stage, box=program(readOnlyTools=["pi*"]))
    assert client.call("box__echo").status == "blocked"
    model.play(call("box__echo"), call("box__pid"), "Done.")
    client.run("go", mode="ask")
    assert "ask mode changes nothing" in model.requests[-1].results[0]
    assert [line.split()[0] for line in calls_made(stage)] == ["pid"]


def test_a_name_that_models_would_refuse_is_changed(stage, client):
    set_servers(stage, **{"my box": program()})
    (name,) = [name for name in stage.json("mcp", "status")[0]["tools"] if name.startswith("my_box__odd_name_1")]
    assert client.call(name, yolo=True).final == "odd name.1: {}"


def test_a_schema_with_a_huge_number_or_a_secret_is_still_offered(own_stage, model):
    own_stage.run("vault", "add", "pin", input="4815162342")
    fields = {"a": {"maximum": 10**30}, "b": {"default": 4815162342, "description": 'Such as "4815162342".'}}
    set_servers(own_stage, box=program("--schema", json.dumps({"type": "object", "properties": fields})))
    model.play(call("toolbox", name="box__echo"), "Done.")
    own_stage.run("go")
    assert json.loads(model.requests[-1].results[0])["parameters"]["properties"] == {
        "a": {"maximum": 1e30},
        "b": {"default": "[REDACTED:pin]", "description": 'Such as "[REDACTED:pin]".'},
    }


def test_a_server_that_exits_between_tasks_is_started_again(stage, client):
    set_servers(stage, box=program())
    os.kill(pid := int(client.call("box__pid", yolo=True).final), signal.SIGKILL)
    eventually(lambda: not psutil.pid_exists(pid))
    assert int(client.call("box__pid", yolo=True).final) != pid


def test_nothing_starts_before_trust_or_after_an_entry_changes(stage, client):
    set_servers(stage, trusted=False, box={"command": "touch", "args": ["ran"]})
    assert "not trusted" in stage.run("go").stderr
    set_servers(stage, box=program())
    set_servers(stage, trusted=False, box={"command": "touch", "args": ["ran"]})
    assert stage.json("mcp", "status")[0]["state"] == "untrusted"
    assert client.call("box__echo", yolo=True).status == "failed"
    assert not (stage.project / "ran").exists()
    assert stage.json("mcp", "status", "--trust")[0]["state"] == "failed"
    assert (stage.project / "ran").exists()


def test_a_server_gets_only_the_variables_that_it_names_and_the_model_none_of_its_secrets(own_stage):
    stage, secret, written = own_stage, "rose" + "mary and thyme", "q7" * 4 + "Zx9Lm2Pw"
    stage.run("vault", "add", "herbs", input=secret)
    stage.env |= {"OTHER": "private", "COLOUR": "green"}
    variables = {"A": "${vault:herbs}", "B": "${COLOUR}-${SHADE:-dark}", "BOX_TOKEN": written}
    set_servers(stage, box=program(env=variables), lacking=program(env={"A": "${ABSENT}"}))
    with stage.client() as client:
        seen = [client.call("box__variable", {"name": name}, yolo=True).final for name in (*variables, "OTHER")]
    assert seen == ["[REDACTED:herbs]", "green-dark", "[REDACTED:secret-1]", "unset"]
    assert "lacking is left out. It needs the variable ABSENT" in stage.run("go").stderr
    stored = b"".join(path.read_bytes() for path in stage.home.glob("projects/*/*") if path.is_file())
    assert secret.encode() not in stored and written.encode() not in stored


def test_a_server_that_hangs_at_start_delays_no_task(stage, model, client):
    set_servers(stage, stuck=HANGS, box=program())
    model.play(call("toolbox", name="box"), call("box__echo"), "Done.")
    assert client.run("go", yolo=True).final == "Done."
    assert model.requests[-1].results[1].startswith("echo: {}")
    assert b"still starting" not in model.requests[-1].body  # which is said once the wait for it has run out
    assert not is_gone(int((stage.project / "hung").read_text()))


def test_a_server_that_cannot_start_says_why(stage, model):
    crashes = {"command": "sh", "args": ["-c", "echo no database >&2; exit 3"]}
    set_servers(stage, crashes=crashes, absent={"command": "no-such-program"}, old=program("--strict"))
    assert [(row["state"], row["problem"]) for row in stage.json("mcp", "status")] == [
        ("failed", "It exited with code 3. It last wrote: no database"),
        ("failed", "Cannot start it: no-such-program: No such file or directory."),
        ("ready", ""),
    ]
    model.play(call("toolbox", name="crashes"), "Done.")
    assert "crashes is down. It exited with code 3" in stage.run("go").stderr
    assert b"crashes is not available" in model.requests[-1].body


def test_a_server_killed_in_mid_call_fails_that_call_alone(stage, model, client):
    set_servers(stage, box=program(), other=program())
    child = int(client.call("box__spawn", yolo=True).final)
    other = client.call("other__pid", yolo=True).final
    model.play(call("box__wait"), call("box__pid"), call("other__pid"), "Done.")
    session = client.start("go", yolo=True)
    os.kill(killed := waiting_pid(stage), signal.SIGKILL)
    assert session.result().final == "Done."
    broken, successor, untouched = (result.split("\n")[0] for result in model.requests[-1].results)
    assert "Outcome unknown" in broken
    assert int(successor) != killed and untouched == other
    assert sum(line.startswith("wait") for line in calls_made(stage)) == 1
    assert is_gone(child)


def test_cancelling_a_task_or_running_out_of_time_cancels_the_call(stage, client):
    set_servers(stage, box=program(), hasty=program(timeoutSeconds=0.2))
    session = client.start_call("box__wait", yolo=True)
    pid = waiting_pid(stage)
    session.cancel()
    eventually(lambda: "cancelled" in calls_made(stage))
    assert "silent for 0.2 seconds" in client.call("hasty__wait", yolo=True).error
    eventually(lambda: calls_made(stage).count("cancelled") == 2)
    assert client.call("box__pid", yolo=True).final == str(pid)
    (stage.project / "go").touch()


def test_a_long_result_is_paged_and_one_past_the_limit_fails_alone(stage, model, client):
    def read_on(request):
        *_, handle, _, offset = request.results[-1].split("]")[0].split()
        return call("mcp_read_more", handle=handle.rstrip(","), offset=int(offset.rstrip(".")))

    set_servers(stage, box=program())
    pid = client.call("box__pid", yolo=True).final
    model.play(call("box__large", lines=7000), read_on, call("box__large", lines=2_600_000), call("box__pid"), "Done.")
    client.run("go", yolo=True, context_window=200_000, compact="max")
    first, second, refused, same = model.requests[-1].results
    assert first.partition("\n[")[0] + second == "".join(f"line {number:07}\n" for number in range(7000))
    assert "past the limit of 32 MB" in refused
    assert same == pid


def test_a_tool_that_appears_later_can_be_called(stage, client):
    set_servers(stage, box=program())
    client.call("box__learn", yolo=True)
    eventually(lambda: client.call("box__learned", yolo=True).status == "done")


def test_sessions_and_subagents_share_one_server(stage, model, client):
    def move(request):
        is_child = b"the child's part" in request.body and b"subagent_research\\" not in request.body
        return call("box__pid") if is_child else call("subagent_research", query="the child's part")

    set_servers(stage, box=program(readOnlyTools=["pid"]))
    model.play(call("box__pid"), "Done.")
    for session in [client.start("go") for _ in range(4)]:
        session.result()
    model.play(move, "Done.")
    client.run("go")
    assert len(calls_made(stage)) == 5 and len(set(calls_made(stage))) == 1


def test_a_client_can_add_servers_to_one_task(stage, model, client):
    model.play(call("editor__variable", name="A"), "Done.")
    resolved = with_servers(client.operations.resolve("go", {}), {"editor": program(env={"A": "${HOME}"})})
    feed, task = client.complete(client.operations.start("go", False, resolved, yolo=True))
    client.complete(client.operations.result(feed, task))
    assert model.requests[-1].results[0].startswith("${HOME}")
    client.run("go", yolo=True)
    assert "no tool named" in model.requests[-1].results[0]


def test_an_unused_server_may_clean_up_and_is_ended_with_all_its_children(own_stage, tmp_path):
    own_stage.env["TEATRO_IDLE_SECONDS"] = "3"
    set_servers(own_stage, box=program("--farewell", tmp_path / "clean"))
    own_stage.run("sessions", "list")  # a command, unlike the SDK, hands its environment to the supervisor
    with own_stage.client() as client:
        pids = [int(client.call("box__spawn", {"apart": apart}, yolo=True).final) for apart in (False, True)]
        pids.append(int(client.call("box__pid", yolo=True).final))
        host = psutil.Process(own_stage.pids()["mcp"])
        eventually(lambda: all(map(is_gone, pids)) and not host.children())
        assert host.is_running()
        assert (tmp_path / "clean").exists()


def test_the_host_may_be_killed_or_stopped_and_leaves_nothing_behind(own_stage, model):
    stage = own_stage
    set_servers(stage, box=program(), stuck=HANGS)
    model.play(call("box__wait"), call("box__spawn", apart=True), "Done.")
    with stage.client() as client:
        session = client.start("go", yolo=True)
        first = [waiting_pid(stage), int((stage.project / "hung").read_text())]
        os.kill(stage.pids()["mcp"], signal.SIGKILL)
        results = [event.content for event in session if isinstance(event, e.ToolResult)]
    assert "Outcome unknown" in results[0]
    assert sum(line.startswith("wait") for line in calls_made(stage)) == 1
    eventually(lambda: all(map(is_gone, first)))
    second = [int(results[1]), int((stage.project / "hung").read_text())]
    stage.run("daemon", "stop", "--all")
    assert all(map(is_gone, second))


def test_a_task_with_no_server_loads_no_mcp_code(own_stage):
    code = "import sys, teatro; teatro.run('go'); print([name for name in sys.modules if 'mcp' in name])"
    ran = subprocess.run([sys.executable, "-c", code], cwd=own_stage.project, env=own_stage.env, capture_output=True)
    assert ran.stdout == b"[]\n"
    assert "mcp" not in own_stage.pids()
