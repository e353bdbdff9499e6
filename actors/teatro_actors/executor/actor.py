"""The executor: answers each request of the redactor, and runs each call exactly once."""

import contextlib
import os
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from teatro_actors.executor import discovery, instruction_text, observers, prepare
from teatro_actors.executor.catalogue import Catalogue
from teatro_actors.executor.checkpoints import activity
from teatro_actors.executor.dotenv_files import DotenvFiles, quoted_from
from teatro_actors.executor.inspection import preview, resolve_words
from teatro_actors.executor.named_files import named_by_call
from teatro_actors.executor.observers.scratch_files import leaves_only_for_scratch
from teatro_actors.executor.overview import as_read
from teatro_actors.executor.overview.part import Part
from teatro_actors.executor.process.state import State
from teatro_actors.executor.shell.bash import Commands, with_notes
from teatro_actors.executor.shell.launcher import Launcher
from teatro_actors.executor.shell.setup import load_profile
from teatro_actors.executor.spool import Spools
from teatro_actors.executor.task_start import InPlace
from teatro_actors.executor.tool import Tool, ToolError, require_approved, text
from teatro_actors.executor.workspace import Workspace, workspace_for
from teatro_core.messages.base import Role
from teatro_core.messages.broker import Ready
from teatro_core.messages.hosts import HostAnswer, HostCall, WorkerParcel
from teatro_core.messages.live import KillJob, ReleaseCall, ToCommand
from teatro_core.messages.model import ToolCall
from teatro_core.messages.requests import CutAttachments
from teatro_core.messages.tasks import EndTask, Prepare, Prepared, TaskContext, TaskOptions
from teatro_core.messages.tools import (
    Announce,
    InspectCall,
    Intent,
    Output,
    RawInspection,
    RawResult,
    RunCall,
    Text,
    call_key,
)
from teatro_core.transport.actor import Boot
from teatro_lib.other_agents.instructions import Instructions
from teatro_lib.policy import REMOVED
from teatro_lib.sandbox_support import Mechanism, available_mechanism
from teatro_lib.toolkit.host import CallRunner, Results, ToHost
from teatro_lib.toolkit.spec import parse_arguments
from teatro_lib.toolkit.text import explain

if TYPE_CHECKING:
    from teatro_actors.executor.network.session import SessionNetwork

CLOSED_SESSIONS_KEPT = 64
MAX_WARNINGS = 5
NO_CHECKPOINT = Output(
    text=text("Not run, because no checkpoint could be taken. Call it again, and the user will be asked."),
    error=True,
    no_checkpoint=True,
)


class Executor(CallRunner):
    role: ClassVar[Role] = "executor"
    accepts: ClassVar[dict[Role, Any]] = {
        "redactor": ToHost | Prepare | CutAttachments | WorkerParcel | HostCall | HostAnswer | ToCommand
    }

    def __init__(self, boot: Boot, mechanism: Mechanism | None = None) -> None:
        """Commands are confined by the best mechanism that the system has, unless one is given."""
        super().__init__(boot)
        self._spools = Spools(self.home)
        self._launcher = Launcher(
            self.home, self.host, self._spools, available_mechanism(self.home) if mechanism is None else mechanism
        )
        self._commands = Commands(self._launcher, self._spools, partial(self.send, "redactor"))
        self._catalogue = Catalogue(self.home, boot.fingerprint)
        self._observers: list[observers.Observer] = [module.OBSERVER for module in discovery.modules(observers)]
        self._dotenv_files: dict[str, DotenvFiles] = {}
        self._exports: dict[str, State] = {}  # by task, once a command changed them; a context's may be older
        self._warned: dict[str, set[str]] = {}  # by task
        self._instructions: dict[str, Instructions | None] = {}  # by task
        self._overviews: dict[str, list[Part]] = {}  # by task, until its session is known
        self._sessions: dict[str, dict[type, Any]] = {}
        self._networks: dict[str, SessionNetwork] = {}  # by session, from its first call under `auto`
        self._closed: dict[str, dict[type, Any]] = {}

    async def open(self) -> None:
        self._launcher.end_leftovers()
        with contextlib.suppress(FileNotFoundError):
            if os.listdir(self.home.file("run", "changes")):
                from teatro_actors.executor.files.rollback import recover

                recover(self.home)

    def close(self, deliberate: bool) -> None:
        super().close(deliberate)
        self._launcher.close()
        for observer in self._observers:
            observer.close()

    def handle(self, sender: str, message: Any) -> None:
        match message:
            case HostCall() if message.task in self.contexts:
                self.begin(message.task, self._record(message, self.contexts[message.task]))
            case Prepare() if message.task in self.contexts:
                self.begin(message.task, self._start(message, self.contexts[message.task]))
            case CutAttachments(steer=steer) if context := self.contexts.get(steer.task):
                self.send("redactor", prepare.for_steer(self._spools, context.options, message))
            case EndTask() if context := self.contexts.get(message.task):
                super().handle(sender, message)
                if (overview := self._overviews.pop(message.task, None)) and message.session:
                    workspace = workspace_for(self.home, context, message.session)
                    as_read.record(overview, replace(workspace, session_state=self._state(message.session)))
                if message.kill:
                    self._place(context.options).cancelled(context.options, self.contexts.values())
                for observer in self._observers:
                    observer.task_ended(self.home, context, message)
            case TaskContext():
                super().handle(sender, self._place(message.options).context(message))
            case HostAnswer():
                for network in self._networks.values():
                    network.approvals.receive(message)
            case WorkerParcel():
                from teatro_actors.executor.remote import home

                home.take(self, message, self.contexts, self._overviews)
            case ReleaseCall():
                self._commands.release(message.session, message.call)
            case KillJob():
                self.begin("", self._commands.stop_job(message.session, message.job))
            case Ready():
                self._announce()
                self._commands.jobs.report_all()
            case _:
                super().handle(sender, message)

    def _announce(self) -> None:
        specs = tuple(self._catalogue.specs.values())
        self.send("redactor", Announce(host=self.host, tools=specs, sandbox=self._launcher.mechanism))

    def start_inspection(self, request: InspectCall) -> None:
        self.begin(request.task, self._inspect(request, self._workspace(request)))

    def start_call(self, request: RunCall, results: Results) -> None:
        self.begin(request.task, self._run(request, self._workspace(request), results))

    def task_began(self, context: TaskContext) -> None:
        self._dotenv_files[context.task] = DotenvFiles(context.options)

    def task_ended(self, end: EndTask) -> None:
        for by_task in (self._exports, self._dotenv_files, self._warned, self._instructions):
            by_task.pop(end.task, None)
        if end.kill:
            self._commands.jobs.task_cancelled(end.task)
        self._launcher.end_task(end.task, end.kill)
        for network in self._networks.values():
            network.approvals.task_ended(end.task)

    async def _start(self, request: Prepare, context: TaskContext) -> None:
        if request.task not in self.contexts:
            return
        if self._catalogue.refresh():
            self._announce()
        place = self._place(context.options)
        try:
            stage = await place.begin(replace(workspace_for(self.home, context), commands=self._commands))
        except ToolError as error:
            self.send("redactor", Prepared(task=request.task, failure=error.text))
            return
        if request.task not in self.contexts:
            return
        origin = place.instructed_by(context.options)
        workspace = replace(workspace_for(self.home, context), commands=self._commands)
        dotenv_files = self._dotenv_files[request.task]
        prepared, files = prepare.for_task(request, workspace, origin, dotenv_files, self._spools, stage != "empty")
        if origin is context.options:  # Otherwise they are the project's. A worktree's own come with its files.
            self._instructions[request.task] = files
        if prepare.wants_overview(context.options) and not prepared.failure:
            parts = await place.overview(request, workspace_for(self.home, context), stage)
            if request.task not in self.contexts:
                return
            prepared = prepare.with_overview(prepared, parts, files, dotenv_files, context.options)
            if quoting := [part for part in parts if part.quote]:
                self._overviews[request.task] = quoting
        if files:
            prepared = replace(prepared, notices=tuple(dict.fromkeys(files.warnings))[:MAX_WARNINGS])
        if not context.options.direct:
            prepared = replace(prepared, notices=(*prepared.notices, *self._catalogue.problems))
        self.send("redactor", prepared)
        load_profile(workspace_for(self.home, context), self._launcher.mechanism)
        for observer in self._observers:
            observer.task_prepared(self.home, context)

    def _place(self, options: TaskOptions) -> InPlace:
        """A worker's files are sent to it, so it never makes a copy of this kind."""
        if not options.origin or self.role != "executor":
            return InPlace()
        from teatro_actors.executor.worktree_start import InCopy, InWorktree

        return InWorktree() if options.worktree else InCopy()

    async def _record(self, call: HostCall, context: TaskContext) -> None:
        workspace = replace(workspace_for(self.home, context, call.session), call_key=call.call_id)
        try:
            await self._place(context.options).ready(replace(workspace, commands=self._commands))
            await (activity.after_change if call.has_ended else activity.before_change)(workspace, ())
        finally:  # or the call would wait for ever
            self.send("redactor", replace(call, notices=self._new_warnings(workspace)))

    async def _inspect(self, request: InspectCall, workspace: Workspace) -> None:
        answer = await self._inspection(request, request.words, workspace)
        if request.words and (dotenv_files := self._dotenv_files.get(request.task)):
            answer = replace(answer, diff=dotenv_files.changes(answer.intent.reads) + answer.diff)
        self.send("redactor", answer)

    async def _inspection(
        self, request: InspectCall | RunCall, words: tuple[str, ...], workspace: Workspace
    ) -> RawInspection:
        answer = RawInspection(session=request.session, task=request.task, call_id=request.call.id, intent=Intent())
        try:
            await self._place(workspace.options).ready(workspace)
            tool, arguments, _ = self._parse(request.call, workspace)
            seen = await preview(tool, self._catalogue.specs[tool.name], arguments, workspace)
            removed = tuple(word.removeprefix(REMOVED) for word in words if word.startswith(REMOVED))
            named = tuple(word for word in words if not word.startswith(REMOVED))
            intent = replace(seen.intent, reads=seen.intent.reads + resolve_words(named, workspace))
            if (removed or intent.writes) and workspace.options.approvals != "ask" and not workspace.options.yolo:
                gap = await activity.beyond_undo(workspace, intent.writes, resolve_words(removed, workspace))
                intent = replace(intent, beyond_undo=gap)
            if leaves_only_for_scratch(intent, workspace):
                intent = replace(intent, own_scratch=True)
            diff, failure = _true_sources(workspace, seen.diff, seen.failure)
            return replace(answer, intent=intent, diff=diff, failure=failure, published=seen.published)
        except Exception as error:
            return replace(answer, failure=explain(error))

    async def _run(self, request: RunCall, workspace: Workspace, results: Results) -> None:
        exports, place = workspace.exports, self._place(workspace.options)
        workspace.unconfined, workspace.changes_nothing = request.unconfined, request.changes_nothing
        if dotenv_files := self._dotenv_files.get(request.task):
            self.loop.call_soon(dotenv_files.nested)  # The first call's result needs it, and it can run meanwhile.
        try:
            await place.ready(workspace)
            if network := self._network(workspace):
                output = await network.attend(request.call.id, workspace, self._perform(request, workspace))
            else:
                output = await self._perform(request, workspace)
        except Exception as error:
            output = Output(text=explain(error), error=True)
        folders = (request.folder or workspace.options.folder, workspace.folder)
        named = named_by_call(request.call, self._catalogue.specs.get(request.call.name), folders)
        with contextlib.suppress(OSError, ValueError):  # The call must get its result.
            output = self._with_instructions(output, request, named, workspace)
        if request.known_instructions is not None and (notes := place.take_notes(workspace)):  # The model made it.
            output = replace(output, text=output.text + notes)
        output = self._completed(output, request, named, workspace)
        result = RawResult(session=request.session, task=request.task, call_id=request.call.id, output=output)
        if workspace.folder != folders[0]:
            result = replace(result, folder=workspace.folder)
        if workspace.exports != exports and request.task in self.contexts:
            result = replace(result, exports=workspace.exports)
            self._exports[request.task] = workspace.exports
        self.deliver(result, results)

    def _network(self, workspace: Workspace) -> "SessionNetwork | None":
        """A worker has no way to ask, and only bubblewrap gives a namespace. Elsewhere the network stays closed."""
        session, can_ask = workspace.session, self.role == "executor" and self._launcher.mechanism == "bubblewrap"
        if can_ask and workspace.options.network_asks and session not in self._networks:
            from teatro_actors.executor.network.session import SessionNetwork

            send, shells = partial(self.send, "redactor"), partial(self._launcher.shells_of, session)
            workspace.network = self._networks[session] = SessionNetwork(send, shells)
        return self._networks.get(session)

    def _with_instructions(self, output: Output, request: RunCall, named: list[str], workspace: Workspace) -> Output:
        """Adds the instructions that hold for the call's files, unless the model has them."""
        spec, known, task = self._catalogue.specs.get(request.call.name), request.known_instructions, request.task
        if known is None or spec is None or task not in self.contexts:
            return output
        if not (paths := instruction_text.touched_by(request.intent, named)):
            return output
        if task not in self._instructions:  # It is a subagent's, or this process is new or a worker.
            self._instructions[task] = instruction_text.read(
                self.home, workspace.options, workspace.environment, at_home=self.role == "executor"
            )
        if not (files := self._instructions[task]):
            return output
        warned = len(files.warnings)
        found = instruction_text.for_files(paths, files, workspace.options, known)
        workspace.warnings += files.warnings[warned:][:MAX_WARNINGS]
        return replace(output, instructions=found)

    def _completed(self, output: Output, request: RunCall, named: list[str], workspace: Workspace) -> Output:
        """Adds what every result carries: ended jobs, changed `.env` files and warnings."""
        shown, diff = _true_sources(workspace, output.text, output.diff)
        spec = self._catalogue.specs.get(request.call.name)
        if spec and not spec.hidden:
            shown = with_notes(shown, self._commands.ended_jobs(request.session))
            if network := self._networks.get(request.session):
                shown = with_notes(shown, network.take_notes())
                output = replace(output, blocked=network.approvals.take_blocked(output.error))
        if dotenv_files := self._dotenv_files.get(request.task):
            shown = dotenv_files.changes(named if spec and spec.commands else quoted_from(shown)) + shown
            while dotenv_files.warnings:
                workspace.warn(dotenv_files.warnings.pop())
        return replace(output, text=shown, diff=diff, notices=output.notices + self._new_warnings(workspace))

    def _new_warnings(self, workspace: Workspace) -> tuple[str, ...]:
        if not (workspace.warnings and workspace.task in self.contexts):
            return ()
        warned = self._warned.setdefault(workspace.task, set())
        new = tuple(text for text in dict.fromkeys(workspace.warnings) if text not in warned)
        warned.update(new)
        return new

    async def _perform(self, request: RunCall, workspace: Workspace) -> Output:
        tool, arguments, note = self._parse(request.call, workspace)
        spec = self._catalogue.specs[tool.name]
        self.refuse_rerun(request, tool.effect)
        workspace.approved_intent = request.intent and replace(request.intent, beyond_undo="", own_scratch=False)
        if request.intent is not None and not (spec.commands or tool.checks_intent):
            require_approved((await preview(tool, spec, arguments, workspace)).intent, workspace)
        only_reads = tool.effect in ("none", "read") or request.changes_nothing or "fetches" in spec.traits
        if "shell" in spec.traits and not only_reads and not activity.may_have_changed(workspace.task):
            self._launcher.prepare(workspace)  # It gets ready while the task's first checkpoint is taken.
        for observer in self._observers:
            await observer.before_call(spec, request.intent, workspace)
        has_no_checkpoint = not (only_reads or spec.hidden) and activity.missing_checkpoint(workspace)
        is_approved = tool.effect == "write" or request.unconfined
        with self._launcher.approved_changes(*workspace.options.roots) if is_approved else contextlib.nullcontext():
            try:
                output = NO_CHECKPOINT if has_no_checkpoint else await tool.run(arguments, workspace)
            except Exception as error:  # the observers must hear that the call has ended
                output = Output(text=explain(error), error=True)
        self._launcher.warn_of_held_changes(workspace)
        for observer in self._observers:
            output = await observer.after_call(spec, request.intent, workspace, output)
        return replace(output, text=text(note) + output.text) if note else output

    def _parse(self, call: ToolCall, workspace: Workspace) -> tuple[Tool[Any], Any, str]:
        """Returns the tool, its arguments, and a note on any path that stands for another. The gate judges that one."""
        tool, spec = self._catalogue.tool(call.name), self._catalogue.specs[call.name]
        arguments = parse_arguments(call.arguments, tool.arguments)
        if spec.effect != "read" or not spec.paths or "git" in spec.traits:  # Git also knows files that are gone.
            return tool, arguments, ""
        from teatro_actors.executor.files.lookup import with_existing_paths

        return tool, *with_existing_paths(arguments, spec.paths, workspace)

    def _workspace(self, request: InspectCall | RunCall) -> Workspace:
        context, state = self.contexts[request.task], self._state(request.session)
        folder, exports = request.folder or context.options.folder, self._exports.get(request.task, context.exports)
        spec = self._catalogue.specs.get(request.call.name)
        options = context.options
        if request.approvals and (request.approvals, request.yolo) != (options.approvals, options.yolo):
            options = replace(options, approvals=request.approvals, yolo=bool(request.yolo))
        workspace = Workspace(
            self.home,
            options,
            context.environment,
            request.session,
            request.task,
            folder,
            state,
            exports,
            staged=request.staged and not (spec and "applies_plan" in spec.traits),
            tool_keys=context.tool_keys,
            commands=self._commands,
            call_key=call_key(request.turn, request.call.id),
            visible_calls=request.visible_calls,
            network=self._networks.get(request.session),
            dotenv_files=self._dotenv_files.get(request.task),
            shows_output=bool(spec and ("shell" in spec.traits or "runs_project" in spec.traits)),
        )
        as_read.record(self._overviews.pop(request.task, []), workspace)
        return workspace

    def _state(self, name: str) -> dict[type, Any]:
        if name not in self._sessions:
            self._sessions[name] = self._closed.pop(name, {})
        return self._sessions[name]

    def session_closed(self, session: str) -> None:
        self._commands.close_session(session)
        if network := self._networks.pop(session, None):
            network.close()
        if session in self._sessions:
            self._closed[session] = self._sessions.pop(session)
            if len(self._closed) > CLOSED_SESSIONS_KEPT:
                del self._closed[next(iter(self._closed))]


def _true_sources(workspace: Workspace, *texts: Text) -> tuple[Text, ...]:
    if not workspace.staged or not any(part.source for parts in texts for part in parts):
        return texts
    from teatro_actors.executor.files import staging

    try:
        files = staging.overlay(workspace)
    except (ToolError, OSError):  # so no staged content can have been read
        return texts
    return tuple(staging.with_true_sources(parts, files) for parts in texts)
