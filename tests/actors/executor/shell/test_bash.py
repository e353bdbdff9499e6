"""The `bash` tool, in each kind of sandbox and in none."""

import contextlib
import os
import re
import sys

import psutil

from teatro_core.messages.tools import MARGIN
from tests.actors.executor.driver import ExecutorProcess, running, sleeper, until
from tests.support.stage import SETSID


def test_output_and_exit_code(any_executor):
    assert any_executor.bash("echo out; echo err >/dev/stderr; printf 'a\\r\\n\\tb'") == "out\nerr\na\r\n\tb"
    assert any_executor.bash("printf partial; exit 3") == "partial\n[Exit code 3]"
    assert any_executor.result.output.error
    assert any_executor.bash("kill $$") == "[Exit code 143]"
    assert any_executor.bash("exec sh -c 'exit 4'") == "[Exit code 4]"
    assert any_executor.bash("yes | head -1") == "y\n"
    assert any_executor.bash("printf '\\e[1;31mred\\e[0m\\e]0;title\\a'") == "red"


def test_a_command_larger_than_a_pipe(any_executor):
    assert any_executor.bash(f"wc -c <<'END'\n{'x' * 99_999}\nEND").strip() == "100000"


def test_folder_and_exports_carry_over_even_past_exit(any_executor):
    any_executor.bash(
        "mkdir 'a b'; cd 'a b'; export ONE=$'x\\n\"$\\\\\\e\\xff' TWO='é \"`'; LOCAL=1; unset LANG; exit 1"
    )
    exports = {b"ONE": b'x\n"$\\\x1b\xff', b"TWO": 'é "`'.encode(), b"LANG": None}
    exports |= {b"LOCAL": b"1", b"(unexported)": b"LOCAL"}
    assert (any_executor.result.folder, any_executor.result.exports) == (f"{any_executor.project}/a b", exports)
    assert any_executor.bash('echo "$TWO|$LOCAL|$LANG|${PWD##*/}"') == 'é "`|1||a b\n'
    assert (any_executor.result.folder, any_executor.result.exports) == (None, None)
    assert any_executor.bash("trap 'echo bye' EXIT; unset ONE TWO LOCAL; cd ..") == "bye\n"
    assert (any_executor.result.folder, any_executor.result.exports) == (str(any_executor.project), {b"LANG": None})


def test_each_task_has_its_own_clients_environment(any_executor):
    any_executor.bash("true")
    any_executor.environment[b"FROM_CLIENT"] = b"second"
    any_executor.context(exports={b"RESTORED": b"it's", b"LANG": None})
    assert any_executor.bash('echo "$FROM_CLIENT $RESTORED $LANG"') == "second it's \n"
    assert "PYTEST_VERSION" not in any_executor.bash("env")


def test_a_vanished_folder_falls_back_to_the_tasks(executor):
    executor.bash("mkdir gone; cd gone; rmdir ../gone")
    assert executor.bash("pwd").endswith(f"so this ran in {executor.project}.]\n{executor.project}\n")
    assert executor.result.folder == str(executor.project)


def test_nothing_waits_for_a_pager_an_editor_or_input(any_executor):
    any_executor.environment |= {b"EDITOR": b"sleep 600 #", b"GIT_PAGER": b"sleep 600"}
    any_executor.context()
    any_executor.as_user("git init -q; git commit -q --allow-empty -m first")
    assert any_executor.bash("cat; git commit -q --amend --allow-empty; git -p log --format=%s") == "first\n"
    assert not any_executor.succeeds(": </dev/tty")


def test_an_editor_that_the_command_chooses_is_used(executor):
    executor.environment |= {b"VISUAL": b"sleep 600 #"}
    executor.context()
    executor.as_user("git init -q; git config core.editor 'sleep 600 #'; git config sequence.editor 'sleep 600 #'")
    executor.as_user("for name in a b c d; do touch $name; git add $name; git commit -qm $name; done")
    drop_last = "perl -pi -e s/^pick/drop/"
    subjects = "2>/dev/null >&2; git log --format=%s | xargs"
    assert executor.bash(f"git rebase -i HEAD~1 {subjects}") == "d c b a\n"
    assert executor.bash(f"git -c sequence.editor='{drop_last}' rebase -i HEAD~1 {subjects}") == "c b a\n"
    assert executor.bash(f"GIT_EDITOR='{drop_last}' git rebase -i HEAD~1 {subjects}") == "b a\n"
    assert executor.bash(f"git -c core.editor='perl -pi -e s/^b/x/' commit --amend {subjects}") == "x a\n"
    assert executor.bash(f"EDITOR='perl -pi -e s/^x/y/' git commit --amend {subjects}") == "y a\n"


def test_a_child_that_keeps_the_pipe_holds_nothing_up_and_ends_with_the_session(any_executor):
    child = sleeper()
    assert any_executor.bash(f"{SETSID} {child} & echo started") == "started\n"
    until(lambda: running(child))
    any_executor.leave()
    until(lambda: not running(child))


def test_a_timeout_ends_descendants_that_hide_or_ignore_signals(any_executor):
    moved, bare, deaf = sleeper(), sleeper(), sleeper()
    said = any_executor.bash(f"({SETSID} {moved} &); (env -i {bare} &); echo begun; trap '' TERM; {deaf}", timeout=0.5)
    assert said.startswith("begun\n") and "Killed after 0.5 s" in said
    until(lambda: not (running(moved) or running(bare) or running(deaf)))


def test_cancelling_ends_the_tasks_processes_and_no_others(any_executor):
    earlier, job, foreground = sleeper(), sleeper(), sleeper()
    any_executor.bash(f"{earlier} &")
    any_executor.context()
    # As a daemon may, this leaves its parent and session and drops its environment.
    hides = "env -i" if sys.platform == "linux" else ""
    any_executor.bash(f"({hides} {SETSID} {job} &)")
    any_executor.send(any_executor.request("bash", {"command": foreground}))
    until(lambda: running(job) and running(foreground))
    any_executor.end(kill=True)
    until(lambda: not (running(job) or running(foreground)))
    assert running(earlier)


def test_a_job_takes_input_and_outlives_its_task(any_executor):
    said = any_executor.bash('while read -r line; do echo "got $line"; done; exit 2', background=True)
    assert said == "[Job 1 is running]"
    any_executor.context()
    said = any_executor.bash("hello", job=1, action="input") + any_executor.bash(job=1, action="input")
    said += any_executor.bash(job=1, action="wait")
    assert said.count("got hello\n") == 1 and said.endswith("[Job 1 ended with exit code 2]")


def test_a_job_is_killed_by_its_number(any_executor):
    any_executor.bash(job := sleeper(), background=True)
    until(lambda: running(job))
    assert "Job 1 ended" in any_executor.bash(job=1, action="kill")
    assert not running(job)


def test_half_a_word_of_a_running_job_is_held_back(executor):
    said = executor.bash("printf 'key first-half'; touch printed; read; echo -second", background=True)
    until((executor.project / "printed").exists)
    assert "first-half" not in said + executor.bash(job=1)
    assert "first-half-second" in executor.bash("go", job=1, action="input") + executor.bash(job=1, action="wait")


def test_large_output_is_cut_with_margins_and_recalled_exactly(executor):
    said = executor.bash("seq 60000")
    whole = "".join(f"{number}\n" for number in range(1, 60_001))
    head, _, tail = executor.result.output.text
    assert len(said) <= 50_000 and len(head.data) - head.end == tail.start == MARGIN
    handle, offset = re.search(r"handle (\S+), offset (\d+)", said).groups()
    gathered = said[: int(offset)]
    while offset:
        page, _, rest = executor.call("recall", {"handle": handle, "offset": offset}).partition("\n[")
        gathered, offset = gathered + page, "".join(re.findall(r"offset (\d+)", rest))
    assert gathered == whole
    assert executor.call("recall", {"handle": handle, "pattern": "^30000$"}) == f"{whole.index('30000')}: 30000\n"
    assert "not a valid" in executor.call("recall", {"handle": handle, "pattern": "("})


def test_one_huge_line_is_cut_between_characters(executor):
    said = executor.bash("yes é | head -700000 | tr -d '\\n'")
    assert len(said.encode()) <= 50_000 and "of 1400000 bytes cut" in said and "\ufffd" not in said


def test_a_flood_takes_bounded_room_in_an_unlinked_file(executor):
    def target(descriptor):
        try:
            return os.readlink(descriptor)
        except FileNotFoundError:  # the pipe of a shell that has just ended
            return ""

    def room():
        descriptors = [entry.path for entry in os.scandir(f"/proc/{executor.process.pid}/fd")] if psutil.LINUX else []
        kept = [path for path in descriptors if "/output-" in target(path)]
        return sum(os.stat(path).st_blocks * 512 for path in kept)

    before = room()  # earlier outputs share the file
    said = executor.bash("yes | head -c 40000000; echo last")
    assert said.endswith("y\nlast\n")
    handle = re.search(r"out-\w+", said)[0]
    assert "were not kept" in executor.call("recall", {"handle": handle, "offset": 20_000_000, "limit": 10})
    assert not [name for name in os.listdir(executor.home.run) if name.startswith("output-")]
    if psutil.LINUX:
        assert 0 < room() < before + 10_000_000


def test_many_commands_leave_no_process_or_descriptor(own_executor):
    process = psutil.Process(own_executor.process.pid)
    descriptors = process.num_fds()
    assert not process.children()
    for number in range(40):
        assert own_executor.bash(f"echo {number}") == f"{number}\n"
    own_executor.leave()
    until(lambda: not process.children() and process.num_fds() <= descriptors + 1)  # libuv opens one for signals


def test_a_command_that_outlasts_the_default_timeout_goes_on_as_a_job():
    prelude = "from teatro_actors.executor.shell import bash; bash.DEFAULT_SECONDS = 0.2"
    with contextlib.closing(ExecutorProcess("", prelude)) as executor:
        executor.new_project()
        said = executor.bash("mkfifo gate; echo begun; cat gate; exit 3")
        assert "[Job 1 is running]" in said and "goes on as a job" in said and executor.result.output.error
        until((executor.project / "gate").exists)
        (executor.project / "gate").write_text("went on\n")
        said += executor.bash("", job=1, action="wait", timeout=30)
        assert said.count("begun") == 1 and said.endswith("went on\n[Job 1 ended with exit code 3]")
        assert "Killed after 0.2 s" in executor.bash(sleeper(), in_bash=True)


def test_a_progress_bar_shows_its_last_frame_and_loses_nothing(executor):
    said = executor.bash(r"echo first; printf '\r%s of 3000' $(seq 3000); printf '\r\nlast\r\n'; printf '%s\r' {a..z}")
    note, _, rest = said.partition("\n")
    assert rest == "first\n3000 of 3000\r\nlast\r\nz\r"
    handle = re.search(r"out-\w+", note)[0]
    assert "\r1234 of 3000\r" in executor.call("recall", {"handle": handle, "pattern": "1234 of"})


def test_a_flood_gives_a_short_head_and_tail(executor):
    said = executor.bash("seq 300000")
    assert said.startswith("1\n2\n") and said.endswith("\n300000\n") and "of 1988895 bytes cut" in said
    assert len(said) < 10_000
