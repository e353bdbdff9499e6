"""The redactor: all text passes it between the kernel and whatever sees secrets. When it fails, nothing passes."""

import os
import sqlite3
from collections.abc import Mapping
from typing import Any, ClassVar, cast

from msgspec.structs import replace

from teatro_actors.dispatcher.interface import Dispatcher
from teatro_actors.redactor import paths, redacted, worker_secrets
from teatro_actors.redactor.callers import Callers
from teatro_actors.redactor.grants import GrantStore
from teatro_actors.redactor.live import LiveRedactor
from teatro_actors.redactor.redacted import FromHost, Inspected
from teatro_actors.redactor.settings_secrets import with_real_hooks
from teatro_actors.redactor.turns import Turns
from teatro_core.messages import hosts, live, tasks, tools
from teatro_core.messages.base import Message, Role
from teatro_core.messages.broker import Left, Ready, Workers
from teatro_core.messages.model import AskModel, AssistantEntry, Credentials, ModelFailed, ModelNotice, OpenConnection
from teatro_core.messages.requests import AnyTextRequest, CutAttachments, Failed, Relayed, Steer, TextRequest
from teatro_core.runtime.errors import NotFoundError, TeatroError
from teatro_core.runtime.log import log_failure
from teatro_core.transport.actor import Actor, Boot
from teatro_lib.running_task import RunningTask
from teatro_lib.secrets.detect import detect
from teatro_lib.secrets.engine import RedactionEngine, RedactionScope
from teatro_lib.secrets.placeholders import OPENING, PlaceholderError

WORKER = "worker:"
SHELL_SYNTAX = ";&|$`<>()\\'"
Exports = dict[bytes, bytes | None]
FromCommands = live.RawOutput | live.HostedJobs


class Redactor(Actor):
    role = "redactor"
    accepts: ClassVar[Mapping[Role, Any]] = {
        "client": tasks.Submit | tasks.Adopt | AnyTextRequest | hosts.CallerReady | tools.RawResult | OpenConnection,
        "kernel": AskModel
        | tools.InspectCall
        | tools.RunCall
        | tools.OfferCall
        | tasks.EndTask
        | tasks.CloseSession
        | tasks.LiveTasks
        | tasks.Delegate
        | tasks.Notify
        | hosts.HostAnswer
        | hosts.Sync
        | live.ToCommand,
        "gateway": ModelNotice | ModelFailed,
        "executor": tools.Announce
        | tasks.Prepared
        | CutAttachments
        | tools.RawInspection
        | tools.RawResult
        | hosts.WorkerParcel
        | hosts.HostCall
        | hosts.HostQuestion
        | FromCommands,
        "worker": tools.RawInspection | tools.RawResult | hosts.WorkerParcel | FromCommands,
        "mcp": FromHost | tools.RawInspection | tools.RawResult | hosts.MaskEvent,
        "browser": FromHost | tools.RawInspection | tools.RawResult,
    }

    def __init__(self, boot: Boot) -> None:
        super().__init__(boot)
        self._turns = Turns(self.link, self._take)
        self._engine = RedactionEngine(self.home, pause=self._turns.give_way)
        self._grants = GrantStore(boot.resource)
        self._tasks = self._grants.tasks
        self._scopes: dict[str, RedactionScope] = {}
        self._specs: dict[str, tools.ToolSpec] = {}  # These are the executor's tools.
        self._has_context: dict[str, set[str]] = {}  # By task, these hosts have been sent its `TaskContext`.
        self._hosts: set[str] = set()  # These hosts are up, besides the executor.
        self._preparing: dict[str, tuple[str, tasks.Submit]] = {}
        self._inspected: dict[str, dict[str, Inspected]] = {}  # The keys are a task and a call.
        self._host_calls: dict[str, tools.RunCall | tools.RawResult] = {}  # By task, each waits for a `HostCall`.
        self._exports: dict[str, Exports] = {}  # By session, its next task inherits these.
        self._patterns: dict[str, tuple[str, ...]] = {}  # By project, since a channel also sends between tasks.
        self._dispatcher = Dispatcher(self._tasks, self.send, self._send_home, self._redact)
        self._callers = Callers(self.send)
        self._live = LiveRedactor()

    @classmethod
    def warm_up(cls) -> None:
        super().warm_up()
        detect(b"://a:")  # This builds the first search, which every text passes.

    def handle(self, sender: str, message: Any) -> None:
        self._turns.take(sender, message)

    def _take(self, sender: str, message: Any) -> None:
        if sender.startswith(WORKER) and isinstance(message, FromCommands):
            if not self._dispatcher.has_session(sender, message.session):
                return
            if isinstance(message, live.RawOutput):
                message = worker_secrets.marked(message, sender)
        elif sender.startswith(WORKER) and not isinstance(message, hosts.WorkerParcel):
            answer = self._dispatcher.admit(sender, message)
            if answer is None:
                return
            message = worker_secrets.marked(answer, sender)
        elif sender.startswith(hosts.CALLER) and isinstance(message, tools.RawResult):
            message = self._callers.admit(sender, message)
        try:
            self._route(sender, message)
        except Exception as error:
            self._refuse(sender, message, error)

    def tick(self) -> float | None:
        for result in self._callers.overdue():
            self._take(self.role, result)
        waits = (self._dispatcher.tick(), self._callers.seconds_left())
        return min((seconds for seconds in waits if seconds is not None), default=None)

    def close(self, deliberate: bool) -> None:
        self._engine.close()

    def _route(self, sender: str, message: Any) -> None:
        match message:
            case tools.RunCall(needs_checkpoint=True, task=task) if task in self._tasks:
                self._host_calls[task] = replace(message, needs_checkpoint=False)
                self._send_home(task, hosts.HostCall(session=message.session, task=task, call_id=message.call.id))
            case tools.RawResult(session=session, task=task, call_id=call_id) if self._held_call(task) == call_id:
                self._host_calls[task] = message
                self._send_home(task, hosts.HostCall(session=session, task=task, call_id=call_id, has_ended=True))
            case hosts.HostCall() if self._held_call(message.task) == message.call_id:
                self._release(message)
            case AskModel() if message.task in self._tasks:
                self._ask_model(message, self._scope(message.task))
            case tools.RunCall() | tools.InspectCall() if message.task in self._tasks:
                self._send_call(message, self._scope(message.task))
            case tools.RawInspection() if message.call_id not in self._inspected.get(message.task, ()):
                return  # It answers a request from before a restart, which the kernel makes again.
            case tools.RawResult() | tools.RawInspection() | ModelNotice() | ModelFailed():
                if message.task in self._tasks:
                    self.send("kernel", self._redacted(sender, message, self._scope(message.task)))
            case tasks.Submit():
                self._preparing[message.task] = (sender, replace(message, attachments=_names_only(message)))
                self._send_context("executor", message.task, message, {})
                prepare = tasks.Prepare(task=message.task, prompt=message.prompt, attachments=message.attachments)
                self.send("executor", prepare)
            case tasks.Prepared() if message.task in self._preparing:
                self._start(message, *self._preparing[message.task])
                del self._preparing[message.task]
            case OpenConnection():
                self.send("gateway", message)
            case tasks.EndTask():
                self._end(message)
            case tasks.Notify(task=task) if task in self._tasks and (webhook := self._tasks[task].grant.webhook):
                self.send("gateway", tasks.PostNotice(webhook=webhook, text=self._scope(task).scrub(message.text)))
            case tasks.CloseSession():
                self._exports.pop(message.session, None)
                self._live.close_session(message.session)
                self.send(("gateway", "executor", *self._hosts), message)
                self._dispatcher.handle(sender, message)
            case tasks.LiveTasks(sessions=sessions):
                self._exports = {name: exports for name, exports in self._exports.items() if name in sessions}
                for closed in self._live.scopes.keys() - sessions:
                    self._live.close_session(closed)
                roster = replace(message, tasks=frozenset((*self._tasks, *self._preparing)))
                self.send(("gateway", "executor", *self._hosts), roster)
            case tasks.Adopt() if message.task not in self._tasks:
                self._adopt(message, message.options.owner)
            case tasks.Delegate() if parent := self._tasks.get(message.parent):
                options = with_real_hooks(message.options, parent.options)
                lent = tasks.Adopt(task=message.task, options=options, grant=parent.grant)
                self._adopt(lent, parent.handle.project)
            case hosts.MaskEvent():
                self.send(sender, redacted.channel_event(message, self._project_scope(message.project)))
            case hosts.HostAnswer():
                self.send(message.address, message)
            case _ if isinstance(message, FromHost) and message.task in self._tasks:
                if isinstance(message, hosts.OfferTools):
                    self._hosts.add(sender)
                self.send("kernel", redacted.from_host(sender, message, self._scope(message.task)))
            case live.RawOutput() if output := self._live.redact(message):
                self.send("kernel", output)
            case live.HostedJobs():
                self.send("kernel", replace(message, address=sender))
            case live.ReleaseCall(session=session, address=address) | live.KillJob(session=session, address=address):
                if address == "executor" or self._dispatcher.has_session(address, session):
                    self.send(address, message)
                else:  # The worker is gone, and its jobs with it.
                    self.send("kernel", live.HostedJobs(session=session, jobs=(), address=address))
            case hosts.CallerReady():
                self._callers.returned(sender)
            case Left():
                self._callers.left(message.client)
            case Steer() if message.attachments:
                self._require_running(message.task)
                self._send_home(message.task, CutAttachments(client=sender, steer=message))
            case CutAttachments(steer=steer):
                self._require_running(steer.task)
                self._relay(message.client, steer, message.texts)
            case TextRequest():
                self._relay(sender, message)
            case tools.Announce(host=host, tools=specs, sandbox=sandbox):
                self._specs = {spec.definition.name: spec for spec in specs}
                grants = tuple(running.handle for running in self._tasks.values())
                self.send("kernel", tasks.StartupSnapshot(host=host, tools=specs, sandbox=sandbox, grants=grants))
                for task in self._tasks:
                    self._tell_hosts(task)
            case hosts.Sync() | hosts.WorkerParcel() | Workers():
                self._dispatcher.handle(sender, message)
            case Ready():
                self._has_context.clear()
                self._preparing.clear()  # The clients that are still there submit again.
                self._dispatcher.handle(sender, message)

    def _held_call(self, task: str) -> str | None:
        held = self._host_calls.get(task)
        if held is None:
            return None
        return held.call.id if isinstance(held, tools.RunCall) else held.call_id

    def _release(self, answer: hosts.HostCall) -> None:
        """An answer to a repeat may come late, and then does not match what is held."""
        for text in answer.notices:
            self._take("executor", hosts.HostNotice(task=answer.task, text=text))
        held = self._host_calls[answer.task]
        if isinstance(held, tools.RunCall) and not answer.has_ended:
            self._take("kernel", held)
        elif isinstance(held, tools.RawResult) and answer.has_ended:
            self._take(self.role, self._host_calls.pop(answer.task))

    def _send_home(self, task: str, message: hosts.WorkerParcel | hosts.HostCall | CutAttachments) -> None:
        self._ensure_context("executor", task)
        self.send("executor", message)

    def _ask_model(self, ask: AskModel, scope: RedactionScope) -> None:
        """All of it was redacted on entry. This last filter is for secrets that became known since."""
        entries = (x if isinstance(x, AssistantEntry) else replace(x, text=scope.scrub(x.text)) for x in ask.entries)
        prefix = ask.prefix and replace(ask.prefix, system=scope.scrub(ask.prefix.system))
        credentials = self._tasks[ask.task].grant.credentials.get(ask.model.provider, Credentials())
        self.send("gateway", replace(ask, entries=tuple(entries), prefix=prefix, credentials=credentials))

    def _send_call(self, message: tools.RunCall | tools.InspectCall, scope: RedactionScope) -> None:
        if message.address.startswith(hosts.CALLER):
            self._send_to_caller(message, scope)
            return
        running, self._live.scopes[message.session] = self._tasks[message.task], scope
        if not message.address.startswith(WORKER):  # The client's environment and the keys never go to a worker.
            if inherited := self._exports.pop(message.session, None):
                self._grants.put(replace(running, exports=inherited))
                self._has_context.get(message.task, set()).discard("executor")
            self._ensure_context(message.address, message.task)
        call, asked = message.call, message
        message = paths.with_real_paths(message, scope, is_local=message.address == "executor")
        is_verbatim = isinstance(message, tools.RunCall) and message.verbatim
        restored = call.arguments if is_verbatim else scope.restore(call.arguments)
        if message.address.startswith(WORKER):
            uses = () if is_verbatim else scope.uses(call.arguments, call.name)
            if (project := self._dispatcher.locate(message.task, message.address)) is not None:
                uses = worker_secrets.uses_there(uses, message.address, project)
                self._dispatcher.send_call(worker_secrets.with_secrets(message, restored, uses))
        else:
            uses = scope.uses(call.arguments, call.name) if isinstance(message, tools.InspectCall) else ()
            if isinstance(message, tools.RunCall) and message.address == "browser" and not is_verbatim:
                message = replace(message, secret_values=paths.values_in([call.arguments], scope))
            self.send(message.address, replace(message, call=replace(call, arguments=restored)))
        if isinstance(message, tools.InspectCall | tools.OfferCall):
            spec, names = self._specs.get(call.name), []
            is_shell = bool(spec and spec.commands)
            if is_shell and any(restored.count(c) > call.arguments.count(c) for c in SHELL_SYNTAX):
                # The gate judges the line with its placeholders. This value could make it another line.
                uses = tuple(replace(use, kind="elsewhere") if use.kind == "project" else use for use in uses)
            if spec and OPENING in call.arguments and message.address == "executor":
                names = paths.naming_files(call, message.folder, spec, running.options, scope)
                uses = paths.other_uses(uses, call, names, scope)
            values = paths.values_in([asked.folder, *names], scope)
            self._inspected.setdefault(message.task, {})[call.id] = Inspected(uses, values, is_shell, call)

    def _send_to_caller(self, message: tools.RunCall | tools.InspectCall, scope: RedactionScope) -> None:
        """A function names no paths, so its program is not asked to inspect a call."""
        call = message.call
        restored = scope.restore(call.arguments)
        if isinstance(message, tools.RunCall):
            self._callers.send_call(replace(message, call=replace(call, arguments=restored)))
        else:
            uses = scope.uses(call.arguments, call.name)
            self.send("kernel", tools.Inspection(session=message.session, call_id=call.id, secrets=uses))

    def _redacted(
        self, sender: str, raw: tools.RawResult | tools.RawInspection | ModelNotice | ModelFailed, scope: RedactionScope
    ) -> Message:
        if isinstance(raw, ModelNotice | ModelFailed):
            return replace(raw, text=scope.redact(raw.text))
        running = self._tasks[raw.task]
        if isinstance(raw, tools.RawInspection):
            return redacted.inspection(raw, self._inspected[raw.task][raw.call_id], running.options, scope)
        if raw.exports is not None:
            scope.learn(raw.exports)
            if not sender.startswith(WORKER):  # A worker must not choose what a later command at home runs.
                self._grants.put(replace(running, exports=raw.exports))
        self._inspected.get(raw.task, {}).pop(raw.call_id, None)
        return redacted.result(raw, running.options, scope)

    def _start(self, prepared: tasks.Prepared, client: str, submit: tasks.Submit) -> None:
        handle = self._hold(submit, submit.options.owner)
        uses = tuple(
            replace(use, tools=self._callers_offer(submit.task, use).tools) if use.is_caller else use
            for use in submit.options.hosts
        )
        submit = replace(submit, options=replace(submit.options, hosts=uses))
        self.send("kernel", redacted.start(prepared, client, submit, handle, self._scope(submit.task)))
        self._tell_hosts(submit.task)

    def _adopt(self, adopt: tasks.Adopt, project: str) -> None:
        self.send("kernel", tasks.Granted(grant=self._hold(adopt, project)))
        self._tell_hosts(adopt.task)

    def _hold(self, source: tasks.Submit | tasks.Adopt, project: str) -> tasks.GrantHandle:
        """The journal of `project` holds the task. A subagent may work in another project."""
        handle = tasks.GrantHandle(task=source.task, project=project, stamp=os.urandom(4).hex())
        known = self._tasks.get(source.task)
        self._grants.put(RunningTask(handle, source.options, source.grant, known.exports if known else {}))
        return handle

    def _end(self, end: tasks.EndTask) -> None:
        running = self._tasks.get(end.task)
        if running and running.handle.stamp != end.stamp:  # The client has submitted it again since.
            return
        if end.task in self._preparing and not end.session:  # Its start was lost, and the executor has the repeat.
            self._grants.drop(end.task)
            return
        if running and running.exports and end.session:
            self._exports[end.session] = running.exports
        if running and running.options.hosts:
            self._patterns[running.options.project] = running.grant.redact_patterns
        if running:  # A restarted executor has a checkpoint to finish.
            self._ensure_context("executor", end.task)
        self._grants.drop(end.task)
        self._dispatcher.handle("kernel", end)
        self._callers.end_task(end.task)
        self._inspected.pop(end.task, None)
        self._host_calls.pop(end.task, None)
        self._has_context.pop(end.task, None)
        self._scopes.pop(end.task, None)
        self.send(("gateway", "executor", *(use.address for use in (running.options.hosts if running else ()))), end)

    def _require_running(self, task: str) -> None:
        if task not in self._tasks:
            raise NotFoundError("The task has ended.")

    def _relay(self, client: str, request: Any, texts: tuple[tools.Text, ...] = ()) -> None:
        """`texts` are those of a steer's attachments."""
        if isinstance(request, Steer) and texts:
            request = redacted.steer(request, texts, self._scope(request.task))
        elif isinstance(request, Steer):
            request = replace(request, attachments=(), attached="", attached_files=(), notices=())
        if request.task in self._tasks:
            text = self._scope(request.task).redact(request.text)
        else:
            scope = self._engine.scope(tasks.Grant(environment={}, credentials={}), request.project, request.project)
            text = scope.redact(request.text)
        self.send("kernel", Relayed(client=client, request=replace(request, text=text)))

    def _ensure_context(self, address: str, task: str) -> None:
        if address not in self._has_context.get(task, ()):
            self._send_context(address, task, self._tasks[task], self._tasks[task].exports)

    def _send_context(self, address: str, task: str, source: tasks.Submit | RunningTask, exports: Exports) -> None:
        self._has_context.setdefault(task, set()).add(address)
        context = tasks.TaskContext(
            task=task,
            options=source.options,
            environment=source.grant.environment,
            exports=exports,
            tool_keys=source.grant.tool_keys if address == "executor" else {},
            settings=source.grant.host_settings.get(address, b""),
        )
        self.send(address, context)

    def _tell_hosts(self, task: str) -> None:
        """The hosts answer at once, so the kernel must know of the task already."""
        for use in self._tasks[task].options.hosts:
            if use.is_caller:
                self.send("kernel", self._callers_offer(task, use))
            else:
                self._send_context(use.address, task, self._tasks[task], {})

    def _callers_offer(self, task: str, use: hosts.HostUse) -> hosts.OfferTools:
        """A program's functions are known beforehand, and no call must wait for the word of one that has ended."""
        offer = hosts.OfferTools(task=task, host=use.address, tools=use.tools)
        return cast(hosts.OfferTools, redacted.from_host(use.address, offer, self._scope(task)))

    def _redact(self, task: str, text: str) -> str:
        return self._scope(task).redact(text)

    def _scope(self, task: str) -> RedactionScope:
        if task not in self._scopes:
            running = self._tasks[task]
            options = running.options
            self._scopes[task] = self._engine.scope(
                running.grant, options.project, options.folder, store=not options.memory
            )
            self._scopes[task].learn(running.exports)
        return self._scopes[task]

    def _project_scope(self, project: str) -> RedactionScope:
        for task, running in self._tasks.items():
            if running.options.project == project:
                return self._scope(task)
        grant = tasks.Grant(environment={}, credentials={}, redact_patterns=self._patterns.get(project, ()))
        return self._engine.scope(grant, project, project)

    def _refuse(self, sender: str, message: Any, error: Exception) -> None:
        """Answer in place of what could not pass, so that nobody waits for it."""
        text = str(error)
        if not isinstance(error, TeatroError | PlaceholderError):
            log_failure(self.role, error)
            cause = error if isinstance(error, sqlite3.Error) else type(error).__name__
            text = f"Redaction failed ({cause}), so the text was held back. `teatro logs` shows where."
        match message:
            case tasks.Submit() | tasks.Prepared():
                client, submit = self._preparing.pop(message.task)
                stamp = self._tasks[message.task].handle.stamp if message.task in self._tasks else ""
                self._end(tasks.EndTask(session="", task=message.task, stamp=stamp, kill=True))
                self.send(client, Failed(request=submit.request, exit_code=getattr(error, "exit_code", 1), text=text))
            case TextRequest():
                self.send(sender, Failed(request=message.request, exit_code=getattr(error, "exit_code", 1), text=text))
            case CutAttachments():
                self._refuse(message.client, message.steer, error)
            case _ if answer := redacted.failure(message, text):
                self.send("kernel", answer)


def _names_only(submit: tasks.Submit) -> tuple[tasks.Attachment, ...]:
    return tuple(replace(attachment, data=b"") for attachment in submit.attachments)
