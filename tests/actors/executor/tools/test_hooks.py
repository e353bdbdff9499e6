import json

import pytest

from teatro_core.messages.hooks import Hook


def says(**answer):
    return f"echo '{json.dumps(answer)}'"


def outcome(executor, *commands, **more):
    executor.context(hooks=tuple(Hook(event="beforeTool", command=command, **more) for command in commands))
    return executor.call("run_hooks", {"event": "beforeTool", "tool": "bash", "arguments": '{"command": "ls"}'})


def test_a_hook_reads_the_event_from_the_project_root_and_adds_context(any_executor):
    (any_executor.project / "below").mkdir()
    hooks = (
        Hook(event="taskStart", command="pwd; cat; echo ${PLANTED-clean}; echo noise >&2"),
        Hook(event="taskEnd", command="echo other"),
    )
    any_executor.context(folder=any_executor.project / "below", hooks=hooks)
    any_executor.bash("export PLANTED=1")
    word, folder, event, exported = any_executor.call("run_hooks", {"event": "taskStart", "text": "it's $(x)\n"}).split(
        "\n"
    )
    assert (word, folder, exported) == ("pass", str(any_executor.project), "clean")
    assert json.loads(event) == {"event": "taskStart", "tool": "", "arguments": "", "text": "it's $(x)\n", "cut": False}


def test_the_strictest_answer_decides(executor):
    ladder = {"pass": "true", "allow": says(decision="allow"), "ask": says(decision="ask"), "error": "false"}
    ladder["deny"] = says(decision="deny", reason="not today", context="Ask Monday.")
    for count, word in enumerate(ladder, 1):
        result = outcome(executor, *reversed(list(ladder.values())[:count]))
        assert result.split("\n")[0] == word
    assert result.startswith(f"deny\nnot today (`{ladder['deny']}`)\nAsk Monday.")
    assert outcome(executor, ladder["deny"], tools=("git_*",)) == "pass"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("./missing.sh", "No such file"),
        (says(decision="allow") + "; exit 2", "exit code 2"),
        ("echo '{\"decision\": '", "one JSON object"),
        (says(decision="block"), "'block'"),
        (says(decison="deny"), "decison"),
        ("echo checking; " + says(decision="deny"), "one JSON object"),
    ],
)
def test_a_broken_hook_is_an_error_that_names_it(executor, command, cause):
    result, start = outcome(executor, command), f"error\nThe beforeTool hook `{command}`"
    assert result.startswith(start)
    assert cause in result.removeprefix(start)


def test_a_hook_that_hangs_is_an_error(executor):
    assert outcome(executor, "sleep 600", timeout_seconds=0.1).startswith("error\n")


def test_an_answer_may_have_a_byte_order_mark_and_crlf(executor):
    assert outcome(executor, r"""printf '\xef\xbb\xbf\r\n{"decision": "deny"}\r\n'""").startswith("deny\n")


def test_a_hook_is_confined(confined):
    assert outcome(confined, "touch ~/from-a-hook").startswith("error\n")
    assert not (confined.user / "from-a-hook").exists()
