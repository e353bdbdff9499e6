import json

import pytest

from teatro_core.messages.hooks import Hook


def says(**answer):
    return f"echo '{json.dumps(answer)}'"


def outcome(stand, *commands, **more):
    stand.context(hooks=tuple(Hook(event="beforeTool", command=command, **more) for command in commands))
    return stand.call("run_hooks", {"event": "beforeTool", "tool": "bash", "arguments": '{"command": "ls"}'})


def test_a_hook_reads_the_event_from_the_project_root_and_adds_context(any_stand):
    (any_stand.project / "below").mkdir()
    hooks = (
        Hook(event="taskStart", command="pwd; cat; echo ${PLANTED-clean}; echo noise >&2"),
        Hook(event="taskEnd", command="echo other"),
    )
    any_stand.context(folder=any_stand.project / "below", hooks=hooks)
    any_stand.bash("export PLANTED=1")
    word, folder, event, exported = any_stand.call("run_hooks", {"event": "taskStart", "text": "it's $(x)\n"}).split(
        "\n"
    )
    assert (word, folder, exported) == ("pass", str(any_stand.project), "clean")
    assert json.loads(event) == {"event": "taskStart", "tool": "", "arguments": "", "text": "it's $(x)\n", "cut": False}


def test_the_strictest_answer_decides(stand):
    ladder = {"pass": "true", "allow": says(decision="allow"), "ask": says(decision="ask"), "error": "false"}
    ladder["deny"] = says(decision="deny", reason="not today", context="Ask Monday.")
    for count, word in enumerate(ladder, 1):
        result = outcome(stand, *reversed(list(ladder.values())[:count]))
        assert result.split("\n")[0] == word
    assert "denies this: not today\nAsk Monday." in result
    assert outcome(stand, ladder["deny"], tools=("git_*",)) == "pass"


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
def test_a_broken_hook_is_an_error_that_names_it(stand, command, cause):
    result, start = outcome(stand, command), f"error\nThe beforeTool hook `{command}`"
    assert result.startswith(start)
    assert cause in result.removeprefix(start)


def test_a_hook_that_hangs_is_an_error(stand):
    assert outcome(stand, "sleep 600", timeout_seconds=0.1).startswith("error\n")


def test_an_answer_may_have_a_byte_order_mark_and_crlf(stand):
    assert outcome(stand, r"""printf '\xef\xbb\xbf\r\n{"decision": "deny"}\r\n'""").startswith("deny\n")


def test_a_hook_is_confined(confined):
    assert outcome(confined, "touch ~/from-a-hook").startswith("error\n")
    assert not (confined.user / "from-a-hook").exists()
