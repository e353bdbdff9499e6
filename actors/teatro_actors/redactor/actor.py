"""The redactor: the one door between the kernel and all that sees raw text. When it fails, nothing passes."""

import os
import sqlite3
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import msgspec
from msgspec.structs import replace

from teatro_actors.dispatcher.interface import Dispatcher
from teatro_actors.redactor import paths, worker_secrets
from teatro_actors.redactor.grants import GrantStore, Held
from teatro_actors.redactor.screening import secret_places
from teatro_core.messages import hosts, tasks, tools
from teatro_core.messages.base import Message, Role
from teatro_core.messages.broker import Ready, Workers
from teatro_core.messages.model import AskModel, AssistantEntry, Credentials, ModelFailed, ModelNotice
from teatro_core.messages.requests import Failed, Relayed, Worded, WordedRequest
from teatro_core.runtime.actor import Actor, Boot
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.log import log_failure
from teatro_core.util.project import is_within
from teatro_lib.secrets.detect import detect
from teatro_lib.secrets.engine import RedactionEngine, Scope
from teatro_lib.secrets.placeholders import OPENING, PlaceholderError

WORKER = "worker:"
SHELL_SYNTAX = ";&|$`<>()\\'"
Exports = dict[bytes, bytes | None]
FromHost = hosts.OfferTools | hosts.HostNotice | hosts.HostQuestion


class _Inspected(NamedTuple):
    """`path_values` has the text of each placeholder in the shell's folder, or in a path that the call names."""

    uses: tuple[tools.SecretUse, ...]
    path_values: dict[str, str]
    is_shell: bool


class Redactor(Actor):
    role = "redactor"
    accepts: ClassVar[Mapping[Role, Any]] = {
        "client": tasks.Submit | tasks.Adopt | WordedRequest,
        "kernel": AskModel
        | tools.InspectCall
        | tools.RunCall
        | tools.OfferCall
        | tasks.EndTask
        | tasks.CloseSession
        | tasks.LiveTasks
        | tasks.Delegate
        | hosts.HostAnswer
        | hosts.Sync,
        "gateway": ModelNotice | ModelFailed,
        "executor": tools.Announce
        | tasks.Prepared
        | tools.RawInspection
        | tools.RawResult
        | hosts.WorkerParcel
        | hosts.HostCall,
        "worker": tools.RawInspection | tools.RawResult | hosts.WorkerParcel,
        "mcp": FromHost | tools.RawInspection | tools.RawResult,
        "browser": FromHost | tools.RawInspection | tools.RawResult,
    }

    def __init__(self, boot: Boot) -> None:
        super().__init__(boot)
        self._keeper = RedactionEngine(self.home)
        self._grants = GrantStore(boot.resource)
        self._scopes: dict[str, Scope] = {}
        self._specs: dict[str, tools.ToolSpec] = {}  # of the executor's tools
        self._briefed: dict[str, set[str]] = {}  # the hosts, by task
        self._hosts: set[str] = set()  # those that are up, besides the executor
        self._preparing: dict[str, tuple[str, tasks.Submit]] = {}
        self._uses: dict[str, dict[str, _Inspected]] = {}  # by task and call, while it is inspected
        self._host_calls: dict[str, tools.RunCall | tools.RawResult] = {}  # by task; see `HostCall`
        self._exports: dict[str, Exports] = {}  # by session, for its next task
        self._dispatcher = Dispatcher(self._grants.held, self.send, self._send_home, self._redact)

    @classmethod
    def warm_up(cls) -> None:
        super().warm_up()
        detect(b"://a:")  # builds the search for leads, which every text passes

    def handle(self, sender: str, message: Any) -> None:
        if sender.startswith(WORKER) and not isinstance(message, hosts.WorkerParcel):
            answer = self._dispatcher.admit(sender, message)
            if answer is None:
                return
            message = worker_secrets.marked(answer, sender)
        try:
            self._route(sender, message)
        except Exception as error:
            self._refuse(sender, message, error)

    def tick(self) -> float | None:
        return self._dispatcher.tick()

    def close(self, deliberate: bool) -> None:
        self._keeper.close()

    def _route(self, sender: str, message: Any) -> None:
        match message:
            case tools.RunCall(needs_checkpoint=True) if message.task in self._grants.held:
                self._host_calls[message.task] = replace(message, needs_checkpoint=False)
                self._send_home(
                    message.task, hosts.HostCall(session=message.session, task=message.task, call_id=message.call.id)
                )
            case tools.RawResult() if self._held_call(message.task) == message.call_id:
                self._host_calls[message.task] = message
                ended = hosts.HostCall(
                    session=message.session, task=message.task, call_id=message.call_id, has_ended=True
                )
                self._send_home(message.task, ended)
            case hosts.HostCall() if self._held_call(message.task) == message.call_id:
                self._release(message)
            case AskModel() | tools.RunCall() | tools.InspectCall():
                if message.task in self._grants.held:
                    self._pass_out(message, self._grants.held[message.task], self._scope(message.task))
            case tools.RawInspection() if message.call_id not in self._uses.get(message.task, ()):
                return  # it answers a request from before a restart, which the kernel makes again
            case tools.RawResult() | tools.RawInspection() | ModelNotice() | ModelFailed():
                if message.task in self._grants.held:
                    self.send("kernel", self._redacted(sender, message, self._scope(message.task)))
            case tasks.Submit():
                self._preparing[message.task] = (sender, replace(message, attachments=_names_only(message)))
                self._brief("executor", message.task, message.options, message.grant, {})
                self.send("executor", tasks.Prepare(task=message.task, attachments=message.attachments))
            case tasks.Prepared() if message.task in self._preparing:
                self._start(message, *self._preparing[message.task])
                del self._preparing[message.task]
            case tasks.EndTask():
                self._end(message)
            case tasks.CloseSession():
                self._exports.pop(message.session, None)
                self.send(("gateway", "executor", *self._hosts), message)
                self._dispatcher.handle(sender, message)
            case tasks.LiveTasks(sessions=sessions):
                self._exports = {name: exports for name, exports in self._exports.items() if name in sessions}
                live = replace(message, tasks=frozenset((*self._grants.held, *self._preparing)))
                self.send(("gateway", "executor", *self._hosts), live)
            case tasks.Adopt() if message.task not in self._grants.held:
                self.send("kernel", tasks.Granted(self._hold(message)))
                self._brief_hosts(self._grants.held[message.task])
            case tasks.Delegate() if parent := self._grants.held.get(message.parent):
                adopt = tasks.Adopt(task=message.task, options=message.options, grant=parent.grant)
                self.send("kernel", tasks.Granted(self._hold(adopt, parent.handle.project)))
                self._brief_hosts(self._grants.held[message.task])
            case hosts.HostAnswer():
                self.send(message.address, message)
            case _ if isinstance(message, FromHost) and message.task in self._grants.held:
                self.send("kernel", self._from_host(sender, message, self._scope(message.task)))
            case Worded():
                self._relay(sender, message)
            case tools.Announce():
                self._specs = {spec.definition.name: spec for spec in message.tools}
                handles = tuple(held.handle for held in self._grants.held.values())
                self.send(
                    "kernel",
                    tasks.StartupSnapshot(
                        host=message.host, tools=message.tools, sandbox=message.sandbox, grants=handles
                    ),
                )
                for held in self._grants.held.values():
                    self._brief_hosts(held)
            case hosts.Sync() | hosts.WorkerParcel() | Workers():
                self._dispatcher.handle(sender, message)
            case Ready():
                self._briefed.clear()
                self._preparing.clear()  # the clients that are still there submit again
                self._dispatcher.handle(sender, message)

    def _held_call(self, task: str) -> str | None:
        held = self._host_calls.get(task)
        if held is None:
            return None
        return held.call.id if isinstance(held, tools.RunCall) else held.call_id

    def _release(self, answer: hosts.HostCall) -> None:
        """An answer to a repeat may come late, and then does not match what is held."""
        for text in answer.notices:
            self.handle("executor", hosts.HostNotice(task=answer.task, text=text))
        held = self._host_calls[answer.task]
        if isinstance(held, tools.RunCall) and not answer.has_ended:
            self.handle("kernel", held)
        elif isinstance(held, tools.RawResult) and answer.has_ended:
            self.handle("mcp", self._host_calls.pop(answer.task))

    def _send_home(self, task: str, message: hosts.WorkerParcel | hosts.HostCall) -> None:
        if "executor" not in self._briefed.get(task, ()):
            held = self._grants.held[task]
            self._brief("executor", task, held.options, held.grant, held.exports)
        self.send("executor", message)

    def _pass_out(self, message: AskModel | tools.RunCall | tools.InspectCall, held: Held, scope: Scope) -> None:
        if isinstance(message, AskModel):
            # All of it was redacted on entry. This last filter is for secrets that became known since.
            entries = (
                x if isinstance(x, AssistantEntry) else replace(x, text=scope.scrub(x.text)) for x in message.entries
            )
            prefix = message.prefix and replace(message.prefix, system=scope.scrub(message.prefix.system))
            credentials = held.grant.credentials.get(message.model.provider, Credentials())
            self.send("gateway", replace(message, entries=tuple(entries), prefix=prefix, credentials=credentials))
            return
        if not message.address.startswith(WORKER):
            self._brief_for(message, held)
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
            self.send(message.address, replace(message, call=replace(call, arguments=restored)))
        if isinstance(message, tools.InspectCall | tools.OfferCall):
            spec, names = self._specs.get(call.name), []
            is_shell = bool(spec and spec.commands)
            if is_shell and any(restored.count(c) > call.arguments.count(c) for c in SHELL_SYNTAX):
                # The gate judges the line with its placeholders. This value could make it another line.
                uses = tuple(replace(use, kind="elsewhere") if use.kind == "project" else use for use in uses)
            if spec and OPENING in call.arguments and message.address == "executor":
                names = paths.naming_files(call, message.folder, spec, held.options, scope)
                uses = paths.other_uses(uses, call, names, scope)
            values = paths.values_in([asked.folder, *names], scope)
            self._uses.setdefault(message.task, {})[call.id] = _Inspected(uses, values, is_shell)

    def _brief_for(self, message: tools.RunCall | tools.InspectCall, held: Held) -> None:
        """A worker is never briefed: the client's environment and the keys stay at home."""
        inherited = self._exports.pop(message.session, None)
        if inherited:
            self._grants.put(held := replace(held, exports=inherited))
        if inherited:
            self._briefed.get(message.task, set()).discard("executor")
        if message.address not in self._briefed.get(message.task, ()):
            self._brief(message.address, message.task, held.options, held.grant, held.exports)

    def _redacted(
        self, sender: str, raw: tools.RawResult | tools.RawInspection | ModelNotice | ModelFailed, scope: Scope
    ) -> Message:
        if isinstance(raw, ModelNotice | ModelFailed):
            return replace(raw, text=scope.redact(raw.text))
        if isinstance(raw, tools.RawInspection):
            return self._inspection(raw, scope)
        exported: tuple[str, ...] = ()
        if raw.exports is not None:
            scope.learn(raw.exports)
            if not sender.startswith(WORKER):  # or it could choose what a later command at home runs
                self._grants.put(replace(self._grants.held[raw.task], exports=raw.exports))
            exported = tuple(scope.scrub(name.decode(errors="replace")) for name in raw.exports)
        self._uses.get(raw.task, {}).pop(raw.call_id, None)
        options = self._grants.held[raw.task].options
        output, folder = raw.output, raw.folder and paths.masked(raw.folder, options, scope)
        text, diff = scope.render(output.text), scope.render(output.diff)
        if output.screened:
            text += "".join(f"{place}: a secret\n" for place in secret_places(output.screened, scope))
        return tools.CallResult(
            session=raw.session,
            call_id=raw.call_id,
            text=text,
            error=output.error,
            diff=diff,
            images=output.images,
            folder=folder,
            exported=exported,
            exit_code=output.exit_code,
            verdict=output.verdict,
            notices=tuple(map(scope.redact, output.notices)),
        )

    def _inspection(self, raw: tools.RawInspection, scope: Scope) -> tools.Inspection:
        inspected, options = self._uses[raw.task][raw.call_id], self._grants.held[raw.task].options
        diff, failure = scope.render(raw.diff), scope.render(raw.failure)  # first, for the secrets that they teach
        known = sorted(scope.secret_files) if inspected.is_shell else []
        held = [path for path in known if any(is_within(path, read) for read in raw.intent.reads)]
        reads, writes, secret_files = (
            tuple(paths.masked(path, options, scope) for path in real)
            for real in (raw.intent.reads, raw.intent.writes, held)
        )
        addresses = tuple(map(scope.scrub, raw.intent.addresses))
        return tools.Inspection(
            session=raw.session,
            call_id=raw.call_id,
            intent=replace(raw.intent, reads=reads, writes=writes, addresses=addresses),
            diff=diff,
            failure=failure,
            secrets=inspected.uses,
            offer=raw.offer,
            leaks=secret_places(raw.published, scope) if raw.published else (),
            secret_files=secret_files,
            path_values=inspected.path_values | paths.values_in(reads + writes, scope),
        )

    def _start(self, prepared: tasks.Prepared, client: str, submit: tasks.Submit) -> None:
        handle = self._hold(submit)
        scope = self._scope(submit.task)
        if prepared.failure:
            raise TeatroError(scope.render(prepared.failure))
        scope.render(prepared.known_secrets)
        instructions = scope.render(prepared.instructions)
        attached = "".join(
            f"{f'File {scope.redact(given.name)}' if given.name else 'Piped input'}:\n{scope.render(text)}\n---\n"
            for given, text in zip(submit.attachments, prepared.attachments, strict=True)
        ).removesuffix("\n")
        if submit.options.direct:
            prompt = msgspec.json.encode(_by_value(msgspec.json.decode(submit.prompt), scope.redact)).decode()
        else:
            prompt = scope.redact(submit.prompt)
        choice = replace(submit.choice, ref=scope.scrub(submit.choice.ref), title=scope.redact(submit.choice.title))
        start = tasks.StartTask(
            client=client,
            request=submit.request,
            grant=handle,
            prompt=prompt,
            attached=attached,
            instructions=instructions,
            choice=choice,
            options=submit.options,
            images=submit.images,
        )
        notices = tuple(scope.redact(_dropped(given)) for given in submit.attachments if given.skipped)
        self.send("kernel", replace(start, notices=notices))
        self._brief_hosts(self._grants.held[submit.task])

    def _hold(self, source: tasks.Submit | tasks.Adopt, journal: str = "") -> tasks.GrantHandle:
        """`journal` is the project whose journal holds the task, where that is not the one it works in."""
        handle = tasks.GrantHandle(
            task=source.task, project=journal or source.options.project, stamp=os.urandom(4).hex()
        )
        known = self._grants.held.get(source.task)
        self._grants.put(Held(handle, source.options, source.grant, known.exports if known else {}))
        return handle

    def _end(self, end: tasks.EndTask) -> None:
        held = self._grants.held.get(end.task)
        if held and held.handle.stamp != end.stamp:  # the client has submitted it again since
            return
        if held and held.exports and end.session:
            self._exports[end.session] = held.exports
        if held and "executor" not in self._briefed.get(end.task, ()):  # a restarted one has a checkpoint to finish
            self._brief("executor", end.task, held.options, held.grant, held.exports)
        self._grants.drop(end.task)
        self._dispatcher.handle("kernel", end)
        self._uses.pop(end.task, None)
        self._host_calls.pop(end.task, None)
        self._briefed.pop(end.task, None)
        if scope := self._scopes.pop(end.task, None):
            scope.close()
        self.send(("gateway", "executor", *(use.address for use in (held.options.hosts if held else ()))), end)

    def _relay(self, client: str, request: Any) -> None:
        if request.task in self._grants.held:
            text = self._scope(request.task).redact(request.text)
        else:
            scope = self._keeper.scope(tasks.Grant(environment={}, credentials={}), request.project, request.project)
            text = scope.redact(request.text)
            scope.close()
        self.send("kernel", Relayed(client=client, request=replace(request, text=text)))

    def _brief(self, address: str, task: str, options: tasks.TaskOptions, grant: tasks.Grant, exports: Exports) -> None:
        self._briefed.setdefault(task, set()).add(address)
        keys, settings = grant.tool_keys if address == "executor" else {}, grant.host_settings.get(address, b"")
        self.send(
            address,
            tasks.TaskContext(
                task=task,
                options=options,
                environment=grant.environment,
                exports=exports,
                tool_keys=keys,
                settings=settings,
            ),
        )

    def _brief_hosts(self, held: Held) -> None:
        """Only once the kernel knows of the task, since they answer at once."""
        for use in held.options.hosts:
            self._brief(use.address, held.handle.task, held.options, held.grant, {})

    def _from_host(
        self, sender: str, news: hosts.OfferTools | hosts.HostNotice | hosts.HostQuestion, scope: Scope
    ) -> Message:
        if isinstance(news, hosts.OfferTools):
            self._hosts.add(sender)
            specs = msgspec.convert(_scrubbed(msgspec.to_builtins(news.tools), scope), tuple[tools.ToolSpec, ...])
            return replace(news, address=sender, note=scope.redact(news.note), tools=specs)
        if isinstance(news, hosts.HostQuestion):
            news = replace(news, options=tuple(map(scope.redact, news.options)))
        return replace(news, text=scope.redact(news.text))

    def _redact(self, task: str, text: str) -> str:
        return self._scope(task).redact(text)

    def _scope(self, task: str) -> Scope:
        if task not in self._scopes:
            held = self._grants.held[task]
            options = held.options
            self._scopes[task] = self._keeper.scope(
                held.grant, options.project, options.folder, store=not options.memory
            )
            self._scopes[task].learn(held.exports)
        return self._scopes[task]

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
                held = self._grants.held.get(message.task)
                self._end(
                    tasks.EndTask(session="", task=message.task, stamp=held.handle.stamp if held else "", kill=True)
                )
                self.send(client, Failed(request=submit.request, exit_code=getattr(error, "exit_code", 1), text=text))
            case hosts.Sync():
                self.send("kernel", hosts.Synced(task=message.task, mark=message.mark, failure=text))
            case Worded():
                self.send(sender, Failed(request=message.request, exit_code=1, text=text))
            case AskModel() | ModelFailed():
                self.send(
                    "kernel",
                    ModelFailed(
                        session=message.session, task=message.task, request=message.request, kind="other", text=text
                    ),
                )
            case tools.InspectCall() | tools.RawInspection() | tools.RunCall() | tools.RawResult():
                call_id = message.call_id if hasattr(message, "call_id") else message.call.id
                if isinstance(message, tools.InspectCall | tools.RawInspection):
                    offer = getattr(message, "offer", None)
                    self.send(
                        "kernel", tools.Inspection(session=message.session, call_id=call_id, failure=text, offer=offer)
                    )
                else:
                    if isinstance(message, tools.RawResult):  # or the model would take it that nothing happened
                        text = f"The call ran, but its result cannot be shown. {text}"
                    self.send(
                        "kernel", tools.CallResult(session=message.session, call_id=call_id, text=text, error=True)
                    )


def _scrubbed(value: Any, scope: Scope) -> Any:
    """Most plain data has no secret, which one pass shows."""
    text = msgspec.json.encode(value).decode()
    return value if scope.scrub(text) == text else _by_value(value, scope.scrub)


def _by_value(value: Any, mask: Callable[[str], str]) -> Any:
    """In JSON text a placeholder could break the syntax, or stand for a secret's escaped form."""
    if isinstance(value, dict):
        return {mask(key): _by_value(item, mask) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_by_value(item, mask) for item in value]
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()  # a number can be a secret too
    return value if (masked := mask(text)) == text else masked


def _dropped(given: tasks.Attachment) -> str:
    return (
        f"{given.skipped:,} bytes in the middle of {given.name or 'the piped input'} were dropped, and the model "
        "cannot read them. To have all of it searched, name a file in the goal instead."
    )


def _names_only(submit: tasks.Submit) -> tuple[tasks.Attachment, ...]:
    return tuple(replace(attachment, data=b"") for attachment in submit.attachments)
