"""One request to a model, from its first attempt to its outcome. It runs on a worker thread."""

import os
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from teatro_actors.gateway.connections import Connection, Connections
from teatro_actors.gateway.failures import Failure, broken, refusal
from teatro_actors.gateway.history import History, Transcript
from teatro_actors.gateway.protocols.base import MAX_EVENT_SIZE, Body, Reader
from teatro_actors.gateway.reply import Reply, priced, too_long, valid_text
from teatro_actors.gateway.request_fallbacks import Plan, ProviderQuirks, lacks_tools, remedy, with_text_tools
from teatro_core.messages.base import Message
from teatro_core.messages.model import (
    AskModel,
    AssistantEntry,
    Credentials,
    FailureKind,
    ModelDelta,
    ModelFailed,
    ModelNotice,
    ModelReplied,
    ModelSpent,
    Replay,
    Usage,
)
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.log import log_failure
from teatro_core.util.http import httpx

MAX_WAIT_SECONDS = 120
MAX_STREAM_SIZE = 256 << 20
MAX_ERROR_SIZE = 64 << 10
ERROR_SECONDS = 5
KEEP_ALIVE_FACTOR = 3  # how many idle periods a server may fill with nothing but keep-alives
UNREACHABLE_WAITS = (0.2, 0.5)
BYTES_PER_TOKEN = 4
SMALLEST_USUAL_WINDOW = 4096  # Local servers often start with this many tokens.


class Shared:
    """What outlasts a request."""

    def __init__(self, post: Callable[[str, Message], None]) -> None:
        self.post = post
        self.connections = Connections()
        self.quirks: dict[tuple[str, str, str], ProviderQuirks] = {}
        self.answered: set[str] = set()


class _Cancelled(Exception):
    pass


class _ToolsIgnored(Exception):
    """The server takes `tools` and shows them to no model."""


class Call:
    """`run` belongs to the worker; `repeat` and `cancel` are for the actor's thread."""

    def __init__(self, shared: Shared, ask: AskModel, history: History) -> None:
        self.task = ask.task
        self.request = ask.request
        self._session = ask.session
        self._model = ask.model
        self._credentials = ask.credentials or Credentials()
        self._shared = shared
        self._history = history
        self._count = len(history.entries)
        self._quirks = shared.quirks.setdefault(
            (ask.model.protocol, ask.model.base_url, ask.model.name), ProviderQuirks()
        )
        self._lock = threading.RLock()
        self._cancelled = threading.Event()
        self._connection: Connection | None = None
        self._attempt = ""
        self._reply = Reply()
        self._outcome: tuple[str, Message] | None = None

    def repeat(self) -> None:
        """Send again what has been sent."""
        with self._lock:
            if self._outcome:
                self._post(*self._outcome)
                return
            for channel in (self._reply.reasoning, self._reply.text):
                if channel.shown:
                    self._send_delta(0, "".join(channel.shown), channel is self._reply.reasoning)

    def cancel(self) -> None:
        with self._lock:
            if self._outcome is None:
                self._cancelled.set()
                if self._connection:
                    self._connection.sever()

    def run(self) -> None:
        try:
            self._conclude("kernel", self._run_with_retries())
            if self._connection:  # after the reply has gone, since the response's last bytes may be slow to come
                self._shared.connections.give_back(self._connection)
                self._connection = None
        except _Cancelled:
            pass
        except Failure as failure:
            self._fail(failure.kind, failure.describe(self._model, self._credentials))
        except UsageError as error:
            self._fail("configuration", str(error))
        except Exception as error:  # the task must hear of it, or it would wait for ever
            log_failure("gateway", error)
            self._fail("other", f"The gateway failed with {type(error).__name__}. `teatro logs` shows where.")
        finally:
            self._hang_up()

    def _run_with_retries(self) -> ModelReplied:
        """Try until there is a reply, or no remedy and no retry is left."""
        history = self._history
        first = plan = Plan(self._quirks.applied_to(self._model), history.omissions)
        retries, waited = 0, 0.0
        while True:
            with history.lock:
                if self._cancelled.is_set():
                    raise _Cancelled
                transcript = history.transcript(self._session, plan.model, plan.omissions)
                body = transcript.body(history.entries, self._count)
            try:
                replied = self._try_and_count(transcript, body)
            except _ToolsIgnored:
                self._hang_up()
                plan = with_text_tools(plan)
                self._notify(plan.notice)
            except Failure as failure:
                self._hang_up()
                if changed := remedy(failure, plan, transcript, history, self._count):
                    plan = changed
                    self._notify(plan.notice)
                else:
                    retries += 1
                    waited += self._wait_to_retry(failure, retries, waited)
            else:
                if plan is not first:  # a remedy is kept only once it has worked
                    self._quirks.learn(first.model, plan)
                    history.omissions = plan.omissions
                history.accepted = self._count
                return replied

    def _wait_to_retry(self, failure: Failure, retry: int, waited: float) -> float:
        """Returns how long it waited."""
        most, seconds, patience = self._model.retries, failure.wait, self._model.patience
        if failure.unreachable and self._model.base_url not in self._shared.answered:
            if retry > min(most, len(UNREACHABLE_WAITS)):  # more likely a wrong address than an outage
                raise failure
            self._cancelled.wait(UNREACHABLE_WAITS[retry - 1])
            return 0
        if not failure.retry or (waited >= patience if patience else retry > most):
            raise failure
        if seconds is None or (patience and retry > most and seconds < 1):
            seconds = min(60 if patience else 8, 0.5 * 2 ** min(retry - 1, 7)) * (1 - os.urandom(1)[0] / 1024)
        elif seconds > max(MAX_WAIT_SECONDS, patience - waited):
            failure.advice = f"It asks for a wait of {seconds / 60:.0f} minutes. Try then, or choose another model."
            raise failure
        count = str(retry) if patience else f"{retry} of {most}"
        self._notify(f"{failure.cause(self._model, self._credentials)} Retry {count} in {seconds:.1f} s.")
        self._cancelled.wait(seconds)
        return seconds

    def _try_and_count(self, transcript: Transcript, body: Body) -> ModelReplied:
        """A provider bills an attempt that fails halfway or is called back, so the limits must count it too."""
        try:
            replied = self._try(transcript, body)
            if self._cancelled.is_set():
                raise _Cancelled
        except Exception:
            self._flush()
            if self._reply.size or self._reply.usage != Usage():
                model = f"{self._model.provider}/{self._model.name}"
                self._shared.post(
                    "kernel", ModelSpent(session=self._session, task=self.task, model=model, usage=self._usage(body))
                )
            raise
        return replied

    def _usage(self, body: Body) -> Usage:
        """If the server has counted nothing, the sizes give an estimate, or no budget would ever be reached."""
        usage = self._reply.usage
        if usage == Usage():
            entries = self._history.entries[: self._count]
            images = [image for entry in entries if not isinstance(entry, AssistantEntry) for image in entry.images]
            text_bytes = sum(map(len, body.parts)) - sum(len(image.data) * 4 // 3 for image in images)
            usage = Usage(
                prompt_tokens=max(0, text_bytes) // BYTES_PER_TOKEN,
                completion_tokens=self._reply.size // BYTES_PER_TOKEN,
            )
        return priced(usage, self._model.prices)

    def _warn_of_assumed_window(self, body: Body) -> None:
        """The guess matters once a request is too long for a small window, since some servers then cut it silently."""
        model = self._model
        if not model.window_is_assumed or self._quirks.told_of_window:
            return
        if sum(map(len, body.parts)) // BYTES_PER_TOKEN > SMALLEST_USUAL_WINDOW:
            self._quirks.told_of_window = True
            self._reply.notices.append(
                f"The context window of {model.name} is not known, so {model.context_window:,} tokens are assumed. "
                "If that is wrong, pass --context-window, or pin it with `teatro model add`."
            )

    def _warn_of_ignored_tools(self, transcript: Transcript) -> None:
        """A server that drops the tools, or cuts the prompt, shows it only by counting far too few tokens."""
        counted, prefix = self._reply.usage.prompt_tokens, transcript.wire.prefix
        if self._quirks.prompt_size_checked or not (counted and prefix.tools):
            return
        self._quirks.prompt_size_checked = True
        expected = len(msgspec.json.encode(prefix)) // BYTES_PER_TOKEN
        if counted < expected // 2 and not self._reply.drafts:
            self._reply.notices.append(
                f"The server counted {counted:,} tokens where Teatro sent over {expected:,}, so {self._model.name} may "
                "not have been shown its tools. If it never calls one, use --text-tools."
            )

    def _try(self, transcript: Transcript, body: Body) -> ModelReplied:
        reply = self._start_attempt()
        if transcript.model.text_tools and transcript.names:
            from teatro_actors.gateway.text_tools import CallFilter

            reply.text.filters.append(CallFilter(reply, transcript.names))
        reader = transcript.wire.reader(reply)
        try:
            headers = transcript.wire.headers(self._credentials, body)
            headers |= {name.lower(): value for name, value in self._credentials.headers.items()}
            if self._model.options.get("llamaCpp"):
                self._check_tools(transcript, headers)
            connection, response = self._send(transcript.url, headers, body.parts)
            self._shared.answered.add(self._model.base_url)
            if response.status_code != 200:
                error = connection.short_body(MAX_ERROR_SIZE, min(ERROR_SECONDS, self._model.idle_seconds))
                if response.status_code in (401, 403):
                    transcript.wire.refused(self._credentials)
                raise refusal(response.status_code, error.decode(errors="replace"), response.headers)
            if not self._quirks.tools_checked and response.headers.get("server", "").startswith("llama.cpp"):
                self._check_tools(transcript, headers)
            self._receive(connection, response.headers.get("content-type", ""), reader)
        except (httpx.TransportError, httpx.InvalidURL, UnicodeError) as error:
            if not reply.finished:
                raise self._explain(error) from None
        if not reply.finished and not (self._model.options.get("finishOptional") and (reply.size or reply.ended)):
            raise broken("closed the stream before the reply was whole")
        self._flush(last=True)
        self._warn_of_assumed_window(body)
        self._warn_of_ignored_tools(transcript)
        replay = None if transcript.model.text_tools and reply.drafts else reader.replay()  # it would hold markup
        return ModelReplied(
            session=self._session,
            request=self.request,
            text="".join(reply.text.shown),
            calls=reply.calls(transcript.names),
            reasoning="".join(reply.reasoning.shown),
            usage=self._usage(body),
            replay=Replay(origin=transcript.origin, items=_encode_replay(replay)) if replay else None,
            cut_short=reply.cut_short,
            notices=tuple(reply.notices),
        )

    def _start_attempt(self) -> Reply:
        with self._lock:
            shown = self._reply.text.length or self._reply.reasoning.length
            self._attempt, self._reply = os.urandom(6).hex(), Reply()
            if shown:  # clients drop the failed attempt's text now
                self._send_delta(0, "", False)
            return self._reply

    def _connect(self, fresh: bool = False) -> Connection:
        source = Connection if fresh else self._shared.connections.take
        with self._lock:
            if self._cancelled.is_set():
                raise _Cancelled
            self._connection = source(self._model.base_url, self._credentials.variables)
            return self._connection

    def _send(self, url: str, headers: dict[str, str], body: Sequence[bytes]) -> tuple[Connection, httpx.Response]:
        connection = self._connect()
        try:
            return connection, connection.send("POST", url, headers, body, self._model.idle_seconds)
        except (httpx.RemoteProtocolError, httpx.ReadError):
            if not connection.reused:
                raise
        self._hang_up()  # the server closed an idle connection just as it was used again
        connection = self._connect(fresh=True)
        return connection, connection.send("POST", url, headers, body, self._model.idle_seconds)

    def _check_tools(self, transcript: Transcript, headers: dict[str, str]) -> None:
        """llama.cpp ignores `tools` without a word if the model's template has no place for them."""
        if self._quirks.tools_checked or not transcript.wire.prefix.tools:
            return
        root = transcript.wire.base_url.removesuffix("/v1")
        url = httpx.URL(f"{root}/props", params={"model": self._model.name})
        connection = Connection(root, self._credentials.variables)
        try:
            if connection.send("GET", str(url), headers, (), ERROR_SECONDS).status_code == 503:
                return  # the model is still loading
            ignored = lacks_tools(connection.short_body(1 << 20, ERROR_SECONDS))
        except httpx.TransportError:
            return
        finally:
            connection.close()
        if ignored:
            self._quirks.text_tools = True
            raise _ToolsIgnored
        self._quirks.tools_checked = True

    def _receive(self, connection: Connection, content_type: str, reader: Reader[Any]) -> None:
        if content_type.startswith("text/html"):
            advice = "Check the base URL, which often ends in /v1."
            raise Failure("configuration", "answered with a web page", advice=advice)
        reply, idle = reader.reply, self._model.idle_seconds
        size, grown = 0, time.monotonic()

        def before_read() -> None:
            nonlocal size, grown
            self._flush()
            now = time.monotonic()
            if reply.size > size:
                size, grown = reply.size, now
            patience = min(idle, ERROR_SECONDS) if reply.finished else idle
            connection.deadline = min(now + patience, grown + idle * KEEP_ALIVE_FACTOR)

        connection.before_read = before_read
        received, whole = 0, None
        for data in connection.body():
            if not received and content_type.startswith("application/json") and not reader.reads_json_lines:
                whole = bytearray() if data.lstrip().startswith(b"{") else None  # a server that does not stream
            received += len(data)
            if received > (MAX_STREAM_SIZE if whole is None else MAX_EVENT_SIZE):
                raise too_long()
            if whole is not None:
                whole += data
                continue
            reader.feed(data)
            if reply.ended:
                return
        if whole is None:
            reader.feed(b"\n")
        else:
            reader.read([bytes(whole)])
        self._flush()

    def _flush(self, last: bool = False) -> None:
        reply = self._reply
        if not (last or reply.text.arrived or reply.reasoning.arrived):
            return
        with self._lock:
            shown = []
            for channel in (reply.text, reply.reasoning):  # the text's filters may add to the reasoning
                text = channel.take(last)
                reply.grow(len(text))
                shown.append((channel.length, channel.show(text, last), channel is reply.reasoning))
            for offset, text, reasoning in reversed(shown):
                if text:
                    self._send_delta(offset, text, reasoning)

    def _explain(self, error: Exception) -> Failure:
        if isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol):
            return Failure("configuration", "is not a web address", advice="Write it as https://host/path.")
        if isinstance(error, httpx.LocalProtocolError | UnicodeError):  # its text quotes the header
            advice = "The address, the key or a custom header holds a character that HTTP forbids. Enter it again."
            return Failure("configuration", "was not asked", advice=advice)
        if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout):
            return broken(f"sent no part of a reply for {self._model.idle_seconds:g} s")
        if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return broken("dropped the connection")
        cause: BaseException | None = error
        while cause and not isinstance(cause, OSError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            advice = "Add its issuer to the system's certificates, or name the issuer's file in SSL_CERT_FILE."
            failure = Failure("configuration", "has a certificate that is not trusted", advice=advice)
            failure.detail = cause.verify_message
            return failure
        failure = broken("cannot be reached", getattr(cause, "strerror", None) or str(error))
        failure.unreachable = True
        if isinstance(error, httpx.ProxyError):
            failure.advice = "The proxy refused the connection. Check HTTPS_PROXY and NO_PROXY."
        return failure

    def _hang_up(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _send_delta(self, offset: int, text: str, reasoning: bool) -> None:
        self._post(
            "kernel",
            ModelDelta(
                session=self._session,
                request=self.request,
                attempt=self._attempt,
                offset=offset,
                text=text,
                reasoning=reasoning,
            ),
        )

    def _notify(self, text: str) -> None:
        if text:
            self._post("redactor", ModelNotice(session=self._session, task=self.task, request=self.request, text=text))

    def _fail(self, kind: FailureKind, text: str) -> None:
        self._conclude(
            "redactor", ModelFailed(session=self._session, task=self.task, request=self.request, kind=kind, text=text)
        )

    def _conclude(self, to: str, outcome: Message) -> None:
        with self._lock:
            if self._outcome is None:
                self._post(to, outcome)
                self._outcome, self._reply = (to, outcome), Reply()
            if self._connection and self._connection.severed:
                self._hang_up()

    def _post(self, to: str, message: Message) -> None:
        if not self._cancelled.is_set():
            self._shared.post(to, message)


def _encode_replay(items: Any) -> bytes:
    try:
        return msgspec.json.encode(items)
    except UnicodeError:
        import json

        return valid_text(json.dumps(items, ensure_ascii=False)).encode()
