import os

from tests.actors.executor.driver import shown, until


def start_waiting_job(executor):
    os.mkfifo(executor.project / "gate")
    assert "Job 1 is running" in executor.bash("cat gate; exit 3", background=True)


def test_sleep_ends_with_a_job_and_shows_its_output(executor):
    start_waiting_job(executor)
    assert executor.call("sleep", {"seconds": 0}) == "Slept for 0 s.\n[Job 1 is running]"
    executor.send(executor.request("sleep", {"seconds": 3000}))
    (executor.project / "gate").write_text("built\n")
    assert shown(executor.receive().output.text) == "built\n[Job 1 ended with exit code 3]"
    assert executor.call("sleep", {"seconds": 0}) == "Slept for 0 s."


def test_the_end_of_a_job_comes_once_with_the_next_result(executor):
    start_waiting_job(executor)
    (executor.project / "gate").write_text("built\n")

    def is_reported():
        assert executor.call("role", {"name": "nobody"}) == ""  # the model does not see a hidden tool's result
        return executor.bash("echo hi") == "hi\n[Job 1 ended with exit code 3, and has 6 bytes of new output]"

    until(is_reported)
    assert executor.bash("echo hi") == "hi\n"
    assert executor.bash(job=1, action="output").startswith("built\n")
