"""Folds a session's events into what is running in it: commands, jobs and subagents."""

from typing import NamedTuple

from teatro.plain_text import one_line
from teatro.render.output_log import OutputLog
from teatro_core.messages import events as e
from teatro_core.util.wording import counted

KEPT_LINES = 20_000  # of each command
NAMED_JOBS = 3


class Subagent(NamedTuple):
    """One in the background has a `task`, by which its report names it."""

    started: e.ToolStarted
    session: str
    task: str = ""


class RunningWork:
    """`commands` holds the output of those in the foreground, by call, and `job_outputs` that of jobs, by number."""

    def __init__(self) -> None:
        self.jobs: dict[int, e.Job] = {}
        self.commands: dict[str, OutputLog] = {}
        self.job_outputs: dict[int, OutputLog] = {}
        self.subagents: list[Subagent] = []
        self._calls: dict[str, e.ToolStarted] = {}

    @property
    def running_jobs(self) -> list[e.Job]:
        return [job for job in self.jobs.values() if job.exit_code is None]

    @property
    def awaited_command(self) -> e.ToolStarted | None:
        """Returns a command that the model waits for, which can therefore go to the background."""
        return next((call for call in self._calls.values() if "shell" in call.traits and not call.errand), None)

    def counts(self) -> list[str]:
        """Returns the words for a status line, such as `2 jobs`."""
        return [words for words in (_counted(len(self.running_jobs), "job"), self._counted_subagents()) if words]

    def names(self, with_task: bool) -> str:
        """Names all that runs, for a user who is about to stop it."""
        jobs = self.running_jobs
        parts = ["the task" if with_task else "", self._counted_subagents() if with_task else ""]
        parts += [f"job {job.number} ({one_line(job.command, 40)})" for job in jobs[:NAMED_JOBS]]
        parts = [part for part in (*parts, _counted(len(jobs[NAMED_JOBS:]), "more job")) if part]
        return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))

    def add(self, event: e.Event) -> None:
        match event:
            case e.CommandOutput():
                for log in (self.job_outputs.get(event.job), self.commands.get(event.call_id)):
                    if log:
                        log.add(event)
            case e.ToolStarted():
                self._calls[event.call_id] = event
                if "shell" in event.traits or "runs_project" in event.traits:
                    self.commands[event.call_id] = OutputLog(KEPT_LINES, event.summary or event.tool_name)
            case e.ToolResult():
                self._calls.pop(event.call_id, None)
                if log := self.commands.pop(event.call_id, None):
                    log.is_running = False
            case e.Jobs():
                self._take_jobs(event.jobs)
            case e.SubagentStarted() if event.call_id in self._calls:
                self.subagents.append(Subagent(self._calls[event.call_id], event.session))
            case e.SubagentDetached():
                self.subagents = [
                    each._replace(task=event.task) if (each.started.call_id, each.task) == (event.call_id, "") else each
                    for each in self.subagents
                ]
            case e.SubagentFinished():
                ended = (event.call_id, event.background_task)
                self.subagents = [each for each in self.subagents if (each.started.call_id, each.task) != ended]
            case e.TaskTerminated():
                for log in self.commands.values():
                    log.is_running = False
                self.commands, self.subagents, self._calls = {}, [], {}

    def _take_jobs(self, jobs: tuple[e.Job, ...]) -> None:
        earlier, self.job_outputs = self.job_outputs, {}
        for job in jobs:
            log = earlier.pop(job.number, None)
            if log is None and (call := self._calls.get(job.call_id)) and job.came_from(call):
                log = self.commands.pop(job.call_id, None)
            self.job_outputs[job.number] = log = log or OutputLog(KEPT_LINES)
            log.title, log.is_running = f"job {job.number}: {job.command}", job.exit_code is None
        for log in earlier.values():
            log.is_running = False
        self.jobs = {job.number: job for job in jobs}

    def _counted_subagents(self) -> str:
        return _counted(len(self.subagents), "subagent")


def _counted(count: int, noun: str) -> str:
    return counted(count, noun) if count else ""
