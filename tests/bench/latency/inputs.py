"""The small and the large input. Each part is built once, and kept in the folder that the caller names."""

import shutil
import tempfile
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from teatro_actors.kernel.store.journal import MIGRATIONS, Journal
from teatro_core.messages import events as e
from teatro_core.messages.base import encode
from teatro_core.runtime.home import Home
from teatro_lib import audit
from teatro_lib.usage import UsageLedger, day_of
from tests.support.model import ModelServer, Reply
from tests.support.repository import git, make_repository
from tests.support.stage import Stage

LAST_LINE = "the last line of the log"
LAST_ANSWER = "The long session ends here."
TOPICS = ("login form", "invoice totals", "search index", "retry logic", "date parsing", "upload limit", "dark theme")
STEPS_IN_A_TASK = 30


class Size(NamedTuple):
    name: str
    repository: str
    shape: tuple[int, int, int]
    file_bytes: int
    piped_bytes: int
    sessions: int
    events: int


SIZES = {
    "small": Size("small", "small-repository", (1, 4, 5), 10_000, 10_000, 5, 50),
    "large": Size("large", "repository", (100, 20, 50), 100_000_000, 50_000_000, 5_000, 100_000),
}


class Inputs:
    """`history` is a Teatro home. Its last session is the long one."""

    def __init__(self, folder, size):
        self.size, self.project = size, folder / size.repository
        make_repository(self.project, *size.shape)
        self.restore()
        self.file = _log(folder / f"{size.name}-file.log", size.file_bytes)
        self.piped = _log(folder / f"{size.name}-piped.log", size.piped_bytes)
        # Reports count back from today, so an older history would leave them with less to do.
        layout = zlib.crc32(f"{len(MIGRATIONS)}{Home('/').project_store(str(self.project))}".encode())
        self.history = folder / f"{size.name}-history-{day_of(time.time())}-{layout}"
        if not self.history.exists():
            for old in folder.glob(f"{size.name}-history-*"):
                shutil.rmtree(old)
            _write_history(folder / f"{size.name}-history-unfinished", self.project, size).rename(self.history)

    def restore(self):
        """Leave the repository as it was made."""
        project = self.project
        shutil.rmtree(project / "build/bench", ignore_errors=True)
        git(project, "checkout", "-qfB", "main", git(project, "rev-list", "--max-parents=0", "HEAD"))
        git(project, "clean", "-qffd")
        git(project, "stash", "clear")
        git(project, "worktree", "prune")
        for name in git(project, "remote").split():
            git(project, "remote", "remove", name)
        for name in set(git(project, "branch", "--format=%(refname:short)").split()) - {"main"}:
            git(project, "branch", "-qD", name)


def _log(path, size):
    if not path.exists():
        line = "2026-03-01T10:{0:02}:07Z INFO worker-{1} finished request {2:08} for /orders/{1} in {0} ms\n"
        with open(unfinished := path.with_suffix(".unfinished"), "w") as file:
            number = written = 0
            while written < size:
                written, number = written + file.write(line.format(number % 60, number % 97, number)), number + 1
            file.write(f"{LAST_LINE}\n")
        unfinished.rename(path)
    return path


def _write_history(path, project, size):
    """Real tasks are run and recorded, and their events are then repeated up to the size."""
    short, long, model = _record(project, min(size.events, 5_000))
    home, now = Home(str(path)), time.time()
    store = home.project_store(str(project))
    journal, ledger = Journal(store), UsageLedger(home)

    def add(session, events):
        journal.append(session, events, list(map(encode, events)))
        for event in events:
            if isinstance(event, e.AssistantComplete):
                ledger.add(str(project), str(session), model, event.usage, len(event.calls))
            elif isinstance(event, e.ToolStarted):
                what = (event.tool_name, event.summary, "ok", 2, event.allowed_by)
                audit.append(store, audit.AuditEntry(audit.timestamp(now), str(session), "0" * 16, *what))

    for number in range(size.sessions - 1):
        goal = f"Fix the {TOPICS[number % len(TOPICS)]} in package {number % 100}, ticket {number}"
        events = [replace(event, text=goal) if isinstance(event, e.UserMessage) else event for event in short]
        add(journal.create("", goal, now), [_moved(event, 0, number) for event in events])
    session = journal.create("long", "A very long session", now)
    for round_ in range(-(-size.events // len(long))):
        add(session, [_moved(event, round_ * len(long), f"long{round_}") for event in long])
    journal.activate(session)
    journal.close()
    ledger.close()
    return path


def _moved(event, by, suffix):
    changes = {"seq": event.seq + by}
    match event:
        case e.TaskStarted() | e.TaskTerminated():
            changes["task"] = f"{event.task}-{suffix}"
        case e.HistoryMasked():
            changes["results"] = tuple(seq + by for seq in event.results)
        case e.HistoryCompacted():
            changes["kept"] = tuple(seq + by for seq in event.kept)
    return replace(event, **changes)


def _record(project, least):
    """The events of a short session, those of one with at least `least`, and the model's name in the ledger."""

    def steps(count):
        for number in range(count):
            read = ("read_file", {"path": f"package0/part0_{number % 4}/module{number % 5}.py"})
            listing = ("bash", {"command": f"ls -l package0/part0_{number % 4} | head -n {number + 5}"})
            yield Reply(
                f"Next I check **step {number}**, since `VALUE` may be set there.", [(read, listing)[number % 2]]
            )

    with tempfile.TemporaryDirectory() as user:
        model = ModelServer()
        stage = Stage(Path(user), project, model)
        try:
            with stage.client() as client:
                model.play(*steps(2), "It is fixed.")
                short = list(client.attach(client.run("Fix it", yolo=True).session_id, follow=False))
                count = min(STEPS_IN_A_TASK, least // 3)
                for last in [False] * (least // (3 * count + 4)) + [True]:
                    model.play(*steps(count), LAST_ANSWER if last else "That part is done.")
                    assert client.run("Go on with the next part", session="long", yolo=True).status == "done"
                long = list(client.attach("long", follow=False))
        finally:
            stage.stop()
            model.close()
    used = next(event.model for event in short if isinstance(event, e.EpochStarted))
    return short, long, f"{used.provider}/{used.name}"
