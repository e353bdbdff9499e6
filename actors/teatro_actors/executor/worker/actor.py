"""Runs an executor at the far end of a link, with its own environment and its own copy of each project."""

import asyncio
import os
import shutil
import signal
import time
from typing import Any, ClassVar, Literal

from msgspec.structs import replace

from teatro_actors.executor.actor import Executor
from teatro_actors.executor.git.ignored import listed
from teatro_actors.executor.process.state import State
from teatro_actors.executor.remote import quotes
from teatro_actors.executor.remote.home import answer
from teatro_actors.executor.sandbox.layout import user_home
from teatro_actors.executor.tool import text
from teatro_actors.executor.worker.copies import Copies, Copy
from teatro_actors.executor.worker.preparation import Preparation
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages import workers as w
from teatro_core.messages.base import Role
from teatro_core.messages.broker import Ready, Refused
from teatro_core.messages.hosts import KEPT_DAYS, Site, WorkerParcel, short_name
from teatro_core.messages.live import KillJob, ReleaseCall, ToCommand
from teatro_core.messages.tasks import CloseSession, EndTask, TaskContext, TaskOptions
from teatro_core.messages.tools import InspectCall, Inspection, Intent, OfferCall, Output, RunCall
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.log import log
from teatro_core.transport.actor import Boot
from teatro_core.transport.link import Link
from teatro_core.util.project import is_within
from teatro_lib.placement import at_site
from teatro_lib.policy.gate import SessionContext, Verdict, judge
from teatro_lib.policy.repository import git_program
from teatro_lib.policy.search import find_hidden
from teatro_lib.toolkit.host import Results

UNCANCELLED = ""  # owns the exchanges, whose threads would go on in a copy that is no longer locked
CHECK_SECONDS = 0.2
PRUNE_SECONDS = 3600
COMMITS_STAY = "Commits that are made on the worker stay there. Their files come home uncommitted."
LATE_WRITES = "What a job writes after this task stays in {} until the session's next task on that worker."
STAND_INS = (
    "On this worker, these files hold stand-ins for their secrets, even for made-up ones: {}. If that is why the "
    "command failed, change nothing for it, and tell the user that worker.sendSecrets sends the real files."
)
PATIENCE_SECONDS = 20  # of a draining worker with nothing to run, for a home that does not answer


class Worker(Executor):
    """`private` are the paths on this machine that hold credentials, besides the usual ones."""

    accepts: ClassVar[dict[Role, Any]] = {
        "redactor": WorkerParcel | InspectCall | RunCall | OfferCall | EndTask | CloseSession | ToCommand
    }

    def __init__(
        self, boot: Boot, link: Link, copies: Copies, environment: dict[bytes, bytes], private: tuple[str, ...]
    ) -> None:
        self.link = link
        super().__init__(boot)
        self.host, self._spools.prefix = link.name, "far-"
        self.refusal = ""
        self._copies, self._environment, self._private = copies, environment, private
        self._copy_of: dict[str, Copy] = {}  # by task
        self._preparations: dict[str, Preparation] = {}  # by the copy's root
        self._arriving: dict[str, tuple[str, TaskOptions]] = {}  # by task: its session, and its options at home
        self._shell_exports: dict[str, State] = {}  # by session, for its next task
        self._status: Literal["working", "draining", "left"] = "working"
        self._killings: set[asyncio.Future[None]] = set()
        self._unfetched: set[str] = set()  # the tasks for whose files home will still ask
        self._unsettled: set[str] = set()  # those whose changes are on their way home
        self._returned: dict[str, set[tuple[int, str]]] = {}  # by task: the turn and id of each offer not begun
        self._named: dict[str, set[str]] = {}  # by task: what is known to stay here
        self._is_excused = False
        self._last_busy = 0.0

    def connect(self) -> Link:
        return self.link

    async def open(self) -> None:
        await super().open()
        for number in (signal.SIGTERM, signal.SIGINT):
            self.loop.add_signal_handler(number, self._drain_or_stop)
        self._check()
        self._prune()

    def close(self, deliberate: bool) -> None:
        super().close(deliberate)
        unsent = [copy for task, copy in self._copy_of.items() if task in self._unfetched | self._unsettled]
        _remove(self._copies.prune(unsent, self.home, is_leaving=True))

    def handle(self, sender: str, message: Any) -> None:
        match message:
            case WorkerParcel():
                self._open_parcel(w.from_parcel(message))
            case Ready():
                log("worker", f"{short_name(self.host)} is connected")
                self._commands.jobs.report_all()
            case Refused():
                self.refusal = message.reason
                self.end(True)
            case EndTask():
                if message.session and (exports := self._exports.get(message.task)):
                    self._shell_exports[message.session] = exports
                if copy := self._copy_of.pop(message.task, None):
                    copy.set_probe()
                    if message.task in self._unfetched | self._unsettled:  # Home could not take its last changes.
                        self._keep_for(copy.last_session, copy)
                self._arriving.pop(message.task, None)
                self._returned.pop(message.task, None)
                self._named.pop(message.task, None)
                self._unfetched.discard(message.task)
                self._unsettled.discard(message.task)
                super().handle(sender, message)
            case CloseSession():
                had_jobs = bool(self._commands.jobs.of(message.session))
                super().handle(sender, message)
                self._shell_exports.pop(message.session, None)
                for copy in self._copies.release(message.session):
                    if had_jobs:
                        self._keep_for(message.session, copy)
            case OfferCall() if (message.turn, message.call.id) in self._returned.get(message.task, ()):
                self.begin(message.task, self._return_again(message, self._workspace(message)))
            case RunCall() | InspectCall() | ReleaseCall() | KillJob():
                super().handle(sender, message)

    def _keep_for(self, session: str, copy: Copy) -> None:
        """Keeps a copy from other sessions and through a restart, if it has changes for this one's next task."""
        if copy.takes_snapshots and copy.settled and not copy.has_unsent:
            copy.owed_to = session
            copy.set_unsent(True)
            self.begin(UNCANCELLED, copy.free_if_unchanged())

    async def _run(self, request: RunCall, workspace: Workspace, results: Results) -> None:
        if isinstance(request, OfferCall):
            found = await self._inspection(request, request.premise.words, workspace)
            if request.task not in self.contexts:
                return
            if found.failure or not self._agrees(request, found.intent, workspace.options):
                del results[request.call.id]
                self._returned.setdefault(request.task, set()).add((request.turn, request.call.id))
                self.send("redactor", replace(found, offer="returned"))
                return
            self.send("redactor", replace(found, diff=(), offer="begun"))
            request = replace(request, intent=found.intent)
        await super()._run(request, workspace, results)

    async def _return_again(self, offer: OfferCall, workspace: Workspace) -> None:
        """Hands an offered call back even if its paths would agree by now, since home may be asking the user."""
        self.send("redactor", replace(await self._inspection(offer, offer.premise.words, workspace), offer="returned"))

    def _agrees(self, offer: OfferCall, intent: Intent, options: TaskOptions) -> bool:
        """Returns whether the real paths leave the verdict as home gave it."""
        premise, spec = offer.premise, self._catalogue.specs[offer.call.name]
        context = SessionContext(
            offer.folder, self._launcher.mechanism, frozenset(premise.granted), frozenset(premise.exported)
        )
        options = replace(options, mode=premise.mode, yolo=premise.yolo, approvals=offer.approvals or options.approvals)
        given = Verdict("allow", premise.reason, unconfined=offer.unconfined, changes_nothing=offer.changes_nothing)
        inspection = Inspection(session=offer.session, call_id=offer.call.id, intent=intent)
        return judge(spec, offer.call, inspection, options, context) == given

    async def _perform(self, request: RunCall, workspace: Workspace) -> Output:
        spec = self._catalogue.specs.get(request.call.name)
        if request.changes_nothing or workspace.staged or spec is None or spec.effect in ("none", "read"):
            return await super()._perform(request, workspace)
        copy = self._copy_of[request.task]
        async with copy.lock:
            self._unfetched.add(request.task)
            writes = request.intent.writes if request.intent and spec.effect == "write" else ()
            inside = [
                path for path in writes if is_within(path, copy.root) and not is_within(path, copy.root + "/.git")
            ]
            names = {os.path.relpath(path, copy.root) for path in inside} - copy.written
            copy.written |= names  # First, since a cancelled call may still write.
            try:
                if spec.effect == "execute" and copy.takes_snapshots and workspace.options.sandbox.mode != "read-only":
                    output = await self._perform_prepared(request, workspace, copy)
                else:
                    output = await super()._perform(request, workspace)
            except Exception:
                copy.written -= names
                raise
            if output.error:
                copy.written -= names
            if copy.is_shared or spec.hidden:
                return output
            if spec.effect != "write":
                named = self._named.setdefault(request.task, set())
                told = await asyncio.to_thread(_newly_staying, copy, named)
                has_job = any(job.shell.status is None for job in self._commands.jobs.of(request.session).values())
                if has_job and copy.takes_snapshots and LATE_WRITES not in named:
                    named.add(LATE_WRITES)
                    workspace.warn(LATE_WRITES.format(copy.root))
                if output.exit_code and copy.takes_snapshots and STAND_INS not in named:
                    named.add(STAND_INS)
                    if masked := await asyncio.to_thread(copy.with_stand_ins):
                        output = replace(output, text=output.text + text(f"\n[{STAND_INS.format(listed(masked))}]"))
            elif outside := [path for path in writes if path not in inside]:
                told = [f"These are not among the project's files, so they stay on the worker: {listed(outside)}."]
            else:
                told = []
        for sentence in told:
            workspace.warn(sentence)
            output = replace(output, text=output.text + text(f"\n[{sentence}]"))
        return output

    async def _perform_prepared(self, request: RunCall, workspace: Workspace, copy: Copy) -> Output:
        """The installed programs are on PATH for this call alone, so a read-only command never runs one of them."""
        preparation = self._preparations.setdefault(copy.root, Preparation(copy))
        failures = await preparation.prepare(workspace, self._catalogue.specs["bash"], self._launcher.mechanism)
        is_left_alone = workspace.unconfined or {b"PATH", b"VIRTUAL_ENV"} & workspace.exports.keys()
        lent = {} if is_left_alone else preparation.exports(workspace)
        workspace.exports = workspace.exports | lent
        try:
            output = await super()._perform(request, workspace)
        finally:
            if lent.items() <= workspace.exports.items():  # What the command has changed is the session's own.
                workspace.exports = {name: value for name, value in workspace.exports.items() if name not in lent}
        return replace(output, text=output.text + failures) if output.error else output

    def _open_parcel(self, message: w.WorkerMessage) -> None:
        match message:
            case w.StatusRequest():
                self._present()
            case w.NoMoreCalls():
                self._is_excused = True
            case w.StopTask():
                self._halt(message.task)
            case w.Gather():
                if message.stop or message.options:
                    self._halt(message.task)
                self.begin(
                    UNCANCELLED, answer(self, self._gather(message), w.Gathered(task=message.task, round=message.round))
                )
            case w.Settle():
                self.begin(
                    UNCANCELLED, answer(self, self._settle(message), w.Settled(task=message.task, round=message.round))
                )

    async def _gather(self, request: w.Gather) -> w.Gathered:
        if request.options:
            return await self._take_on(request, request.options)
        return await self._collect(request, self._copy(request.task))

    async def _take_on(self, request: w.Gather, options: TaskOptions) -> w.Gathered:
        for task, (session, _) in list(self._arriving.items()):
            if session == request.session and task != request.task:  # Home crashed before it could end that one.
                self.handle("redactor", EndTask(session=session, task=task, stamp="", kill=True))
        self.forget_results(request.session)  # of calls that were ended when this worker was given up
        self._arriving[request.task] = (request.session, options)
        copy = self._assign_copy(request, options)
        await asyncio.gather(*self._killings)
        if not copy.takes_snapshots:
            async with copy.index_lock, copy.lock:
                state = await asyncio.to_thread(copy.scan)
                self._named[request.task] = set(await asyncio.to_thread(copy.ignored))  # They are its owner's.
            self._copy(request.task).set_probe(w.probe_name(request))
            return w.Gathered(task=request.task, round=request.round, state=state)
        if not (request.collect and copy.settled):
            return w.Gathered(task=request.task, round=request.round, trees=copy.store.trees)
        copy.base = copy.settled  # an earlier task's conflicts are not offered again
        found = await self._collect(request, copy)
        if self._copy(request.task).has_unsent:
            self._assign_copy(request, options)
            return replace(found, state="")
        return found

    def _assign_copy(self, request: w.Gather, options: TaskOptions) -> Copy:
        is_checkout = options.project != request.origin
        busy = [copy for task, copy in self._copy_of.items() if task != request.task]
        self._copy_of[request.task] = copy = self._copies.for_session(
            request.session, request.origin, is_checkout, request.beside, busy
        )
        return copy

    async def _collect(self, request: w.Gather, copy: Copy) -> w.Gathered:
        trees = copy.store.trees if copy.takes_snapshots else None
        found = w.Gathered(task=request.task, round=request.round, state=copy.base, trees=trees)
        await asyncio.gather(*self._killings)
        is_repeat = False
        async with copy.index_lock:
            if request.again:
                state = copy.offered or copy.base
                self._unfetched.add(request.task)
            elif is_repeat := bool(copy.offered and request.collect and not request.options):
                # Home may have merged that offer, with which later changes on the same base would conflict.
                state = copy.offered
            else:
                async with copy.lock:
                    self._unfetched.discard(request.task)
                    if not request.collect or copy.is_shared:
                        return found
                    await asyncio.to_thread(copy.capture)
                state = await asyncio.to_thread(copy.captured)
            changes, left_out, trouble, has_more = await asyncio.to_thread(copy.changes, state)
            if has_more := has_more or is_repeat:
                self._unfetched.add(request.task)
            if changes:
                copy.offered = state
                self._unsettled.add(request.task)
            elif not request.again:
                copy.offered, copy.settled = "", state
        return replace(found, state=state, changes=changes, left_out=left_out, trouble=trouble, has_more=has_more)

    async def _settle(self, request: w.Settle) -> w.Settled:
        copy = self._copy(request.task)
        self._unsettled.discard(request.task)
        if request.arriving:
            copy.is_shared = request.is_shared
            copy.set_probe()
        async with copy.index_lock:
            copy.offered = ""
            if request.state:
                await asyncio.to_thread(copy.settle, request.state, request.held)
            if request.tree and copy.takes_snapshots and (request.arriving or not request.held):
                async with copy.lock:
                    with self._launcher.approved_changes(copy.root):
                        await asyncio.to_thread(
                            copy.take_snapshot, request.tree, request.pack, request.state, request.arriving
                        )
        if not request.arriving or request.task not in self._arriving:
            return w.Settled(task=request.task, round=request.round)
        session, options = self._arriving[request.task]
        site = await asyncio.to_thread(self._site, options, copy)
        quoted = await asyncio.to_thread(quotes.in_copy, request.quoted, copy.root)
        self._copy(request.task)  # it may have ended meanwhile
        # A checkpoint here serves only the checks that follow a model's answer. Undo goes by the one at home.
        features = replace(options.features, checkpoints=options.features.checkpoints and not options.direct)
        options = replace(at_site(options, site), features=features)
        exports = self._shell_exports.get(session, {})
        context = TaskContext(task=request.task, options=options, environment=self._environment, exports=exports)
        super().handle("redactor", context)
        self._overviews[request.task] = quoted
        for observer in self._observers:
            observer.task_prepared(self.home, context)
        return w.Settled(task=request.task, round=request.round, site=site)

    def _site(self, options: TaskOptions, copy: Copy) -> Site:
        folder = os.path.realpath(os.path.join(copy.root, os.path.relpath(options.folder, options.project)))
        if copy.takes_snapshots:
            os.makedirs(folder, exist_ok=True)  # git does not carry an empty or ignored one
        elif not os.path.isdir(folder):
            raise TeatroError(f"It has no folder {folder}. Its --root must be a copy of this project.")
        home, private = user_home(self._environment), (self.home.path, *self._private)
        site = Site(
            worker="",
            machine="",
            project=copy.root,
            folder=folder,
            sandbox=self._launcher.mechanism,
            user_home=home,
            private=private,
            hidden=(),
            git_program=git_program(copy.root),
        )
        patterns = list(at_site(options, site).policy.hidden)
        found = map(os.path.realpath, find_hidden(patterns, copy.root)[0] if patterns else ())
        return replace(site, hidden=(*self._private, *found))

    def _copy(self, task: str) -> Copy:
        if task not in self._copy_of:
            raise TeatroError("The worker does not hold this task.")
        return self._copy_of[task]

    def _halt(self, task: str) -> None:
        if killing := self._launcher.end_task(task, kill=True):
            self._killings.add(killing)
            killing.add_done_callback(self._killings.discard)
        self.cancel_work(task)

    def _present(self) -> None:
        calls = tuple((task, turn, call) for task, turn, results in self._turns.values() for call in results)
        tasks, sessions = tuple(self._copy_of), self._copies.sessions()
        status = w.WorkerStatus(tasks=tasks, sessions=sessions, status=self._status, calls=calls)
        self.send("redactor", w.to_parcel(status))

    def _drain_or_stop(self) -> None:
        if self._status == "working":
            log("worker", "draining: running calls finish first. Another signal stops it at once.")
            self._status, self._last_busy = "draining", time.monotonic()
            self._present()
        else:
            self._leave()

    def _check(self) -> None:
        """The link does not announce a key that is turned away."""
        self._drain()
        self._last_busy = time.monotonic() if self._work else self._last_busy
        is_free = (self._is_excused or not self._copy_of) and not (self._work or self._unfetched or self._unsettled)
        if self._status == "draining" and (is_free or time.monotonic() - self._last_busy > PATIENCE_SECONDS):
            self._leave()
        else:
            self.loop.call_later(CHECK_SECONDS, self._check)

    def _prune(self) -> None:
        self.loop.run_in_executor(None, _remove, self._copies.prune(list(self._copy_of.values()), self.home))
        self._preparations = {root: each for root, each in self._preparations.items() if os.path.isdir(root)}
        self.loop.call_later(PRUNE_SECONDS, self._prune)

    def _leave(self) -> None:
        self._status = "left"
        self._present()
        self.end(True)


def _newly_staying(copy: Copy, named: set[str]) -> list[str]:
    """Returns a sentence for each kind of work that does not go home and is not yet in `named`."""
    told = []
    if names := [name for name in copy.ignored() if name not in named]:
        sentence = f"Git ignores these, so they stay on the worker and do not come home: {listed(names)}."
        if copy.takes_snapshots:
            sentence += f" They are in {copy.root} until the worker restarts, or for {KEPT_DAYS} days without use."
        told.append(sentence)
    if copy.has_commits() and COMMITS_STAY not in named:
        told.append(COMMITS_STAY)
    named.update(names, told)
    return told


def _remove(folders: list[str]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
