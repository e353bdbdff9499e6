"""A new kernel, given messages in an order that real processes produce only by chance."""

from teatro_actors.kernel.actor import Kernel
from teatro_core.messages.model import AskModel, Model
from teatro_core.messages.tasks import EndTask, GrantHandle, SessionChoice, StartTask, StartupSnapshot, TaskOptions
from teatro_core.runtime.system import memory_file
from teatro_core.transport.actor import Boot


class Recorder(list):
    def send(self, to, message):
        self.append(message)


def test_a_task_that_arrives_before_the_stage_is_set_keeps_its_grant(tmp_path, monkeypatch):
    monkeypatch.setattr(Kernel, "connect", lambda _: Recorder())
    with open(memory_file("write-offs"), "rb") as write_offs:
        kernel = Kernel(Boot("boot", str(tmp_path), "token", "fingerprint", -1, write_offs.fileno()))
    grant = GrantHandle(task="task", project=str(tmp_path), stamp="stamp")
    options = TaskOptions(
        project=str(tmp_path),
        folder=str(tmp_path),
        models=(Model(provider="local", name="model", base_url="http://127.0.0.1"),),
    )
    kernel.handle(
        "redactor",
        StartTask(
            client="client:one",
            request=1,
            grant=grant,
            prompt="say hi",
            attached="",
            instructions="",
            choice=SessionChoice(),
            options=options,
        ),
    )
    kernel.handle("redactor", StartupSnapshot(host="host", tools=(), sandbox="", grants=(grant,)))
    kernel.store.close()
    assert [type(message) for message in kernel.link if isinstance(message, AskModel | EndTask)] == [AskModel]
