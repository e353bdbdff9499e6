"""An executor that has missed the end of a task or a session learns of it from the roster."""

from teatro_core.messages.tasks import LiveTasks
from tests.actors.executor.stand import running, sleeper, until


def test_a_command_ends_with_its_task_and_a_job_with_its_session(stand):
    stand.bash(job := sleeper(), background=True)
    stand.send(LiveTasks(sessions=frozenset([stand.session]), tasks=frozenset([stand.task])))
    assert stand.bash("echo still briefed") == "still briefed\n"
    stand.context()
    stand.send(stand.request("bash", {"command": (command := sleeper())}))
    until(lambda: running(job) and running(command))
    stand.send(LiveTasks(sessions=frozenset([stand.session])))
    until(lambda: not running(command))
    assert running(job)
    stand.send(LiveTasks(sessions=frozenset()))
    until(lambda: not running(job))
