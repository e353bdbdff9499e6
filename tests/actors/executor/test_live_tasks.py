"""An executor that has missed the end of a task or a session learns of it from the roster."""

from teatro_core.messages.tasks import LiveTasks
from tests.actors.executor.driver import running, sleeper, until


def test_a_command_ends_with_its_task_and_a_job_with_its_session(executor):
    executor.bash(job := sleeper(), background=True)
    executor.send(LiveTasks(sessions=frozenset([executor.session]), tasks=frozenset([executor.task])))
    assert executor.bash("echo still briefed") == "still briefed\n"
    executor.context()
    executor.send(executor.request("bash", {"command": (command := sleeper())}))
    until(lambda: running(job) and running(command))
    executor.send(LiveTasks(sessions=frozenset([executor.session])))
    until(lambda: not running(command))
    assert running(job)
    executor.send(LiveTasks(sessions=frozenset()))
    until(lambda: not running(job))
