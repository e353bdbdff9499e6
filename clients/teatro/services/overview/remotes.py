"""Reaches the tasks of a saved remote machine, by running `teatro --host NAME` with no terminal to ask on."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import TypedDict, TypeVar, Unpack

import msgspec
from msgspec.structs import replace

from teatro.calling_process import OWN_COMMAND
from teatro.config.remotes import remote_names
from teatro.sdk.operations import Operations
from teatro.sdk.result import Merge
from teatro.services.merging import Discarded
from teatro.services.overview.listing import in_order
from teatro_core.messages.overview import TaskRow
from teatro_core.messages.policy import ApprovalLevel
from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError
from teatro_lib.processes import signal_group

LISTING_SECONDS = 5
LEAVING_SECONDS = 1
MAX_WORD_BYTES = 100_000  # Linux refuses an argument of 128 kB.
MAX_LINE_SIZE = 256 * 2**20
_ERRORS = {error.exit_code: error for error in (UsageError, NotFoundError)}

T = TypeVar("T")


class MergeFlags(TypedDict, total=False):
    approvals: ApprovalLevel | None
    yolo: bool
    trust: bool


class TaskFlags(MergeFlags, total=False):
    model: str | None


class Remote:
    """The tasks of one saved machine. A `task` is one of its rows, or an id with or without the machine's name."""

    def __init__(self, name: str, environment: Mapping[str, str]) -> None:
        self.name, self._environment = name, environment

    async def tasks(self, lines: bool = False) -> list[TaskRow]:
        """List its live tasks and its unmerged work."""
        listing = self._run("tasks", "--local", "--json", *_flags({"lines": lines}))
        try:
            return self._rows(await asyncio.wait_for(listing, LISTING_SECONDS))
        except TimeoutError:
            raise TeatroError(f"It did not answer within {LISTING_SECONDS} seconds.") from None

    async def start(
        self, goal: str, folder: str = "", worktree: bool = True, attempts: int = 1, **flags: Unpack[TaskFlags]
    ) -> list[str]:
        """Start a detached task, or several attempts, and return the ids. `folder` is by default the saved one."""
        options = _flags({"attempts": attempts, "in-place": not worktree, **flags})
        started = await self._run("tasks", "start", *options, *(("-C", folder) if folder else ()), "--", goal)
        return [f"{self.name}:{task}" for task in started.split()]

    async def steer(self, task: TaskRow | str, text: str, **flags: Unpack[TaskFlags]) -> None:
        """Add words to a running task. If it has ended, they start its session's next task."""
        await self._run("tasks", "steer", *_flags(flags), *self._place(task), text)

    async def answer(self, task: TaskRow | str, text: str, seq: int = 0) -> None:
        """Answer its question, or its approval with yes, session, always, or no and a reason. `seq` says which."""
        await self._run("tasks", "answer", f"--seq={seq}", *self._place(task), text)

    async def cancel(self, task: TaskRow | str) -> None:
        """Stop the task."""
        await self._run("cancel", *self._place(task))

    async def diff(self, task: TaskRow | str) -> str:
        """Give what the task has changed, as a redacted unified diff."""
        return await self._run("tasks", "diff", *self._place(task))

    async def merge(
        self, task: TaskRow | str, checks: bool = True, resolve: bool = True, **flags: Unpack[MergeFlags]
    ) -> Merge:
        """Merge the task's worktree into its project there. Nobody is asked. See `outcome` in the result."""
        options = _flags({"json": True, "no-checks": not checks, "no-resolve": not resolve, **flags})
        return _decoded(await self._run("tasks", "merge", *options, *self._place(task), may_report=Merge), Merge)

    async def discard(self, task: TaskRow | str) -> Discarded:
        """Stop the task, and remove its worktree and branch."""
        return _decoded(await self._run("tasks", "discard", "--json", *self._place(task)), Discarded)

    def chat_command(self, task: TaskRow) -> tuple[str, ...]:
        return self._command("attach", "--detach", *self._place(task))

    async def watch(self, tell: Callable[[str], None]) -> AsyncIterator[list[TaskRow]]:
        """Yields the machine's overview at each change, until the command ends. `tell` hears of the link's troubles."""

        async def pass_on(errors: asyncio.StreamReader) -> None:
            async for line in errors:
                tell(_last_line(line))

        async with self._process(("tasks", "--local", "--jsonl")) as process:
            assert process.stdout and process.stderr
            telling = asyncio.create_task(pass_on(process.stderr))
            try:
                async for line in process.stdout:
                    yield self._rows(line)
                await telling
            finally:
                telling.cancel()

    def _command(self, *words: str) -> tuple[str, ...]:
        return (*OWN_COMMAND, "--host", self.name, *words)

    def _place(self, task: TaskRow | str) -> tuple[str, ...]:
        """Returns the last options and the first argument, so that no id or text can pass for an option."""
        machine, _, own = (task if isinstance(task, str) else task.id).rpartition(":")
        if machine != self.name and (machine or not isinstance(task, str)):
            raise UsageError(f"{own} is a task of {machine or 'this machine'}, and not of {self.name}.")
        if not own:
            raise UsageError(f"Give a task's id, such as {self.name}:shop-7.")
        return ("--", own) if isinstance(task, str) else ("-C", task.project, "--", str(task.session_id))

    def _rows(self, text: str | bytes) -> list[TaskRow]:
        return [replace(row, id=f"{self.name}:{row.id}", machine=self.name) for row in _decoded(text, list[TaskRow])]

    async def _run(self, *words: str, may_report: type | None = None) -> str:
        """Returns what the command printed. A failure is raised in its words, unless it printed a `may_report`."""
        if any("\0" in word or len(word.encode(errors="replace")) > MAX_WORD_BYTES for word in words):
            raise UsageError(f"A text for another machine can have up to {MAX_WORD_BYTES:,} bytes, and no NUL.")
        async with self._process(words) as process:
            output, errors = await process.communicate()
        if not process.returncode:
            return output.decode(errors="replace")
        if may_report:
            with contextlib.suppress(TeatroError):
                _decoded(output, may_report)
                return output.decode()
        raise _ERRORS.get(process.returncode, TeatroError)(_last_line(errors) or f"The command failed on {self.name}.")

    @contextlib.asynccontextmanager
    async def _process(self, words: Sequence[str]) -> AsyncIterator[asyncio.subprocess.Process]:
        process = await asyncio.create_subprocess_exec(
            *self._command(*words),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd="/",
            env=self._environment,
            limit=MAX_LINE_SIZE,
            start_new_session=True,  # ssh must not ask for a password across the screen.
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                await _end(process)


def saved_remote(operations: Operations, name: str) -> Remote:
    """`--host` would take any ssh destination too, which an id from a request must not choose."""
    if name not in (names := remote_names(operations.home)):
        known = f"These are: {', '.join(names)}." if names else "`teatro remote add` saves one."
        raise NotFoundError(f"No saved machine is called {name!r}. {known}")
    return Remote(name, operations.environment)


async def remote_rows(operations: Operations, lines: bool) -> list[TaskRow]:
    """Asks all saved machines at once. A machine that does not answer is named, and hides no other."""

    async def ask(remote: Remote) -> list[TaskRow]:
        try:
            return await remote.tasks(lines)
        except TeatroError as error:
            operations.notify(f"The tasks of {remote.name} are left out. {error}")
            return []

    remotes = [Remote(name, operations.environment) for name in remote_names(operations.home)]
    return in_order(row for rows in await asyncio.gather(*map(ask, remotes)) for row in rows)


async def _end(process: asyncio.subprocess.Process) -> None:
    """The first signal is passed on to the other machine, if that can be reached."""
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
        try:
            await asyncio.wait_for(process.wait(), LEAVING_SECONDS)
        except TimeoutError:
            signal_group(process.pid, signal.SIGKILL)
            await process.wait()


def _flags(given: Mapping[str, object]) -> list[str]:
    chosen = {name: value for name, value in given.items() if value is not None and value is not False}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in chosen.items()]


def _decoded(text: str | bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError):
        raise TeatroError("Its answer cannot be read. Install the same version of Teatro there.") from None


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("teatro: ")
