"""Checks the shells that the first process of a bubblewrap sandbox starts."""

import re

import pytest

from teatro_actors.executor.process import script
from teatro_actors.executor.sandbox import bubblewrap
from tests.actors.executor.driver import running, sleeper, until


@pytest.fixture
def bubble(executor_with):
    return executor_with("bubblewrap")


def test_a_shell_carries_its_folder_over_and_keeps_the_exports(bubble):
    bubble.bash("export KEPT=yes")
    bubble.bash("mkdir inner && cd inner")
    assert (bubble.result.folder, bubble.result.exports) == (f"{bubble.project}/inner", None)
    assert bubble.bash("echo $KEPT; pwd") == f"yes\n{bubble.project}/inner\n"


def test_exported_functions_reach_a_command(bubble):
    bubble.environment[b"BASH_FUNC_greet%%"] = b"() { echo hello; }"
    bubble.context()
    assert bubble.bash("greet") == "hello\n"


def test_a_shell_that_is_stopped_does_not_go_on_with_its_line(bubble):
    first = sleeper()
    assert "Killed after 0.2 s" in bubble.bash(f"{first}; echo went on", timeout=0.2)
    assert "went on" not in str(bubble.result.output)
    until(lambda: not running(first))


@pytest.mark.parametrize(("signal", "status"), [("HUP", 129), ("TERM", 143), ("KILL", 137)])
def test_a_shell_that_is_killed_has_failed(bubble, signal, status):
    said = bubble.bash(f"sh -c 'kill -{signal} $PPID'; sleep 0.1; echo went on")
    assert re.fullmatch(rf"\[Exit code {status}\]", said)


def test_a_killed_shell_never_sees_its_child_end(bubble):
    said = [bubble.bash("sleep 50; echo went on", timeout=0.03) for _ in range(8)]
    assert all("Killed after" in text and "went on" not in text for text in said)


def test_no_export_replaces_a_later_command(bubble):
    names = set(re.findall(r"__\w+", bubblewrap.LOOP + script.STARTUP))
    bubble.bash("export " + " ".join(f"{name}='echo replaced'" for name in names))
    assert bubble.bash("echo meant") == "meant\n"


def test_an_idle_limit_in_the_environment_ends_neither_the_sandbox_nor_a_waiting_shell(bubble):
    bubble.environment[b"TMOUT"] = b"0.05"
    bubble.context()
    assert bubble.bash("sleep 0.2; echo $TMOUT") == "0.05\n"
    assert bubble.bash("echo $TMOUT") == "0.05\n"


def test_a_search_by_arguments_does_not_find_the_shell_itself(bubble):
    assert bubble.bash("grep -lE 'slee[p]|star[t]' /proc/1/cmdline; echo searched") == "searched\n"
