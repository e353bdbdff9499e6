"""A line that runs in a forked shell gives what it would in a new bash."""

import re

import pytest

from teatro_actors.executor.sandbox import bubblewrap
from teatro_actors.executor.shell import forked, script
from tests.actors.executor.stand import running, sleeper, until

IN_A_NEW_BASH = "{ true; }; "
FORKED = [
    "echo one && false || echo $?; echo two | cat",
    "true\nno-such-program",
    "ls /proc/self/fd",
    "grep -E 'Sig(Blk|Ign)' /proc/self/status",
    "env | grep -v -e ^TEATRO_COMMAND= -e ^_= | sort",
    'echo "$HOME" $((6 * 7)) ~ *; cat',
    "echo $((7 / 2 - 0))\necho $SHELLOPTS",
    "sh -c 'kill -TERM $$'",
    "sh -c 'kill -INT 0'",
    "yes | head -1; sh -c 'exit 7'",
    "cd /no/such/folder",
    "cd .; sh -c umask",
]


@pytest.fixture
def bubble(stand_with):
    return stand_with("bubblewrap")


@pytest.mark.parametrize("line", FORKED)
def test_a_fork_gives_what_a_new_bash_does(bubble, line):
    assert forked.can_run(line) and not forked.can_run(IN_A_NEW_BASH + line)
    bubble.bash("cd .; export KEPT='a b'; unset LANG")
    assert bubble.bash(line) == bubble.bash(IN_A_NEW_BASH + line)


@pytest.mark.parametrize(
    "line",
    [
        *("echo $$", "echo $PPID", "ls; export A", "A=1", "'exit' 3", "$WHAT", ". ./env", "printf '-v' PATH x"),
        *("echo ${A:=1}", "echo $((A = 1))", "sleep 1 &", "echo $((1 / 0))\necho next", "echo `exit`"),
        *("echo $((1 / 0)); echo after", "echo $((08)) | cat", "echo $((1 +))", "printf %n A", "test -v 'a[A=1]'"),
    ],
)
def test_a_line_that_could_change_or_examine_its_shell_gets_a_new_one(line):
    assert not forked.can_run(line)


def test_a_fork_carries_its_folder_over_and_keeps_the_exports(bubble):
    bubble.bash("export KEPT=yes")
    bubble.bash("mkdir inner && cd inner")
    assert (bubble.result.folder, bubble.result.exports) == (f"{bubble.project}/inner", None)
    assert bubble.bash("echo $KEPT; pwd") == f"yes\n{bubble.project}/inner\n"


def test_exported_functions_reach_a_plain_line(bubble):
    bubble.environment[b"BASH_FUNC_greet%%"] = b"() { echo hello; }"
    bubble.context()
    assert bubble.bash("greet") == "hello\n"


def test_a_fork_that_is_stopped_does_not_go_on_with_its_line(bubble):
    first = sleeper()
    assert "Killed after 0.2 s" in bubble.bash(f"{first}; echo went on", timeout=0.2)
    assert "went on" not in str(bubble.result.output)
    until(lambda: not running(first))


@pytest.mark.parametrize(("signal", "status"), [("HUP", 129), ("TERM", 143), ("KILL", 137)])
def test_a_fork_that_is_killed_has_failed(bubble, signal, status):
    said = bubble.bash(f"sh -c 'kill -{signal} $PPID'; sleep 0.1; echo went on")
    assert re.fullmatch(rf"\[Exit code {status}\]", said)


@pytest.mark.parametrize("start", ["", IN_A_NEW_BASH])
def test_a_killed_shell_never_sees_its_child_end(bubble, start):
    said = [bubble.bash(f"{start}sleep 50; echo went on", timeout=0.03) for _ in range(8)]
    assert all("Killed after" in text and "went on" not in text for text in said)


@pytest.mark.parametrize("start", ["", IN_A_NEW_BASH])
def test_no_export_replaces_a_later_command(bubble, start):
    names = set(re.findall(r"__\w+", bubblewrap.LOOP + script.STARTUP))
    bubble.bash("export " + " ".join(f"{name}='echo replaced'" for name in names))
    assert bubble.bash(start + "echo meant") == "meant\n"


def test_an_idle_limit_in_the_environment_ends_neither_the_sandbox_nor_a_waiting_shell(bubble):
    bubble.environment[b"TMOUT"] = b"0.05"
    bubble.context()
    assert bubble.bash("sleep 0.2; echo $TMOUT") == "0.05\n"
    assert bubble.bash(IN_A_NEW_BASH + "echo $TMOUT") == "0.05\n"


def test_a_search_by_arguments_does_not_find_the_shell_itself(bubble):
    assert bubble.bash("grep -lE 'slee[p]|star[t]' /proc/1/cmdline; echo searched") == "searched\n"
