"""The isolated browser's process, spoken to in the DevTools protocol over a pipe that no other program can reach."""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Mapping

import msgspec

from teatro_actors.browser.tab import Json, ProtocolError
from teatro_actors.browser.tunnel import Tunnel
from teatro_core.runtime.errors import TeatroError
from teatro_lib.processes import signal_group

PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    *(
        f"{folder}/{name}.app/Contents/MacOS/{name}"
        for folder in ("/Applications", "~/Applications")
        for name in ("Chromium", "Google Chrome")
    ),
)
_FEATURES_OFF = (
    *("HttpsUpgrades", "Translate", "MediaRouter", "OptimizationHints", "AutofillServerCommunication"),
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "PreloadTopChromeWebUI"),  # pages of a toolbar that nobody sees
    # These favour a person's eye, and make an action wait for a frame or a new document.
    *("DeferRendererTasksAfterInput", "PaintHolding", "RenderDocument", "BackForwardCache"),
)
SWITCHES = (
    *("--headless", "--remote-debugging-pipe", "--no-startup-window", "--no-first-run", "--mute-audio"),
    *("--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars", "--force-color-profile=srgb"),
    *("--password-store=basic", "--use-mock-keychain", "--disable-extensions", "--disable-default-apps"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-breakpad"),
    *("--disable-component-extensions-with-background-pages", "--disable-field-trial-config"),
    *("--disable-background-timer-throttling", "--disable-renderer-backgrounding", "--disable-hang-monitor"),
    *("--disable-popup-blocking", "--disable-prompt-on-repost", "--allow-pre-commit-input"),
    f"--disable-features={','.join(_FEATURES_OFF)}",
    "--enable-features=CDPScreenshotNewSurface",  # a picture then takes one frame, and not two
    # A machine with no mouse would otherwise give pages their styles for touch screens.
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
    # UDP and the browser's own look-ups would pass the tunnel by.
    *("--disable-quic", "--webrtc-ip-handling-policy=disable_non_proxied_udp"),
    *("--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1", "--proxy-bypass-list=<-loopback>"),
)
# The browser reads descriptor 3, writes to 4, and ends when they close. Its profile goes even if the bridge is killed.
# A crash dump holds what was typed, so it goes too, and not among the user's own. The line of the log names a failure.
_LAUNCH = """BREAKPAD_DUMP_LOCATION="$0/dumps" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>"$0/log"
said=$(grep -m 1 -e 'usable sandbox' -e FATAL "$0/log" || tail -n 1 "$0/log"); rm -rf "$0"; printf %.300s "$said" >&2"""
# Any other scheme would start a program of the user's (mailto:), or raise a prompt that blocks the tab's input (tel:).
SCHEMES = ("http", "https", "ws", "wss", "about", "blob", "data")
_PREFERENCES = {"policy": {"url_blocklist": ["*"], "url_allowlist": [f"{scheme}:*" for scheme in SCHEMES]}}
ATTACH = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True}
MAX_MESSAGE_SIZE = 2**28
EXIT_SECONDS = 3
Listener = Callable[[str, Json], None]


def find_program(setting: str, environment: Mapping[bytes, bytes]) -> str:
    path = os.fsdecode(environment.get(b"PATH", b""))
    names = map(os.path.expanduser, [setting] if setting else PROGRAMS)
    if found := next(filter(None, (shutil.which(name, path=path) for name in names)), None):
        return found
    what = f"The browser {setting}" if setting else "Chromium or Chrome"
    raise TeatroError(f"{what} was not found. Install it, or name one in the setting tools.browser.executable.")


class Chromium:
    """Runs while a profile is open. `listeners` get each session's events, ending with `Target.detached`."""

    def __init__(self) -> None:
        self.profiles: dict[str, Callable[[Json], None]] = {}  # each is told of its new targets
        self.listeners: dict[str, Listener] = {}
        self._lock = asyncio.Lock()
        self._folder = ""
        self._process: asyncio.subprocess.Process | None = None
        self._reading: asyncio.Task[None] | None = None
        self._numbers = itertools.count(1)
        self._replies: dict[int, tuple[str, asyncio.Future[Json]]] = {}

    def send_only(self, method: str, parameters: Json, session: str = "") -> int:
        """Sends a command whose reply nobody needs."""
        number = next(self._numbers)
        command = {"id": number, "method": method, "params": parameters} | ({"sessionId": session} if session else {})
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(msgspec.json.encode(command) + b"\0")
        return number

    async def ask(self, method: str, parameters: Json, session: str = "") -> Json:
        reply: Json = {}
        if self._process and (not session or session in self.listeners):
            number, waiting = self.send_only(method, parameters, session), asyncio.get_running_loop().create_future()
            self._replies[number] = (session, waiting)
            try:
                reply = await waiting
            finally:
                del self._replies[number]
        if "result" not in reply:
            raise ProtocolError(f"The browser says: {reply.get('error', {}).get('message', 'That page has gone.')}")
        result: Json = reply["result"]
        return result

    async def new_profile(self, program: str, proxy: str, on_target: Callable[[Json], None]) -> str:
        async with self._lock:
            if self._process is None:
                await self._launch(program)
            made = await self.ask(
                "Target.createBrowserContext", {"proxyServer": proxy, "proxyBypassList": "<-loopback>"}
            )
            profile: str = made["browserContextId"]
            self.profiles[profile] = on_target
        return profile

    async def drop_profile(self, profile: str) -> None:
        if self.profiles.pop(profile, None):
            with contextlib.suppress(ProtocolError):
                await self.ask("Target.disposeBrowserContext", {"browserContextId": profile})

    async def end(self, if_unused: bool = False) -> None:
        async with self._lock:
            if (process := self._process) and self._reading and not (if_unused and self.profiles):
                self.send_only("Browser.close", {})
                if not (await asyncio.wait([self._reading], timeout=EXIT_SECONDS))[0]:
                    signal_group(process.pid, signal.SIGKILL)
                    await self._reading
                    shutil.rmtree(self._folder, ignore_errors=True)

    async def _launch(self, program: str) -> None:
        blocking_proxy = Tunnel(None)  # for what the browser does on its own account
        switches = [*SWITCHES, f"--proxy-server={await blocking_proxy.open()}"]
        if os.geteuid() == 0:
            switches.append("--no-sandbox")  # it refuses to start with one as root
        self._folder = folder = tempfile.mkdtemp(prefix="teatro-browser-")
        os.mkdir(os.path.join(folder, "Default"))
        with open(os.path.join(folder, "Default", "Preferences"), "w", encoding="utf-8") as file:
            json.dump(_PREFERENCES, file)
        self._process = process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _LAUNCH, folder, program, *switches, f"--user-data-dir={folder}"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            limit=MAX_MESSAGE_SIZE,
            start_new_session=True,
        )
        self._reading = asyncio.create_task(self._read(process, blocking_proxy))
        try:
            await self.ask("Target.setAutoAttach", ATTACH)
        except ProtocolError:
            assert process.stderr
            said = (await process.stderr.read()).decode(errors="replace")
            cause = "its sandbox cannot start here" if "sandbox" in said.lower() else "it ended at once"
            raise TeatroError(
                f"{program} did not start: {cause}. Name another in tools.browser.executable."
                + (f" It said: {said}" if said else "")
            ) from None

    async def _read(self, process: asyncio.subprocess.Process, blocking_proxy: Tunnel) -> None:
        assert process.stdin and process.stdout
        try:
            with contextlib.suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError, OSError):
                while True:  # msgspec refuses the lone surrogates that pages can hold
                    self._receive(json.loads((await process.stdout.readuntil(b"\0"))[:-1]))
        finally:
            process.stdin.close()
            blocking_proxy.close()
            await process.wait()
            self._process = None
            self.profiles.clear()
            for session in ("", *self.listeners):
                self.forget(session)

    def _receive(self, message: Json) -> None:
        method, event, session = message.get("method"), message.get("params", {}), message.get("sessionId", "")
        if method is None:
            if (open_ := self._replies.get(message.get("id", 0))) and not open_[1].done():
                open_[1].set_result(message)
        elif method == "Target.detachedFromTarget":
            self.forget(event["sessionId"])
        elif listener := self.listeners.get(session):
            listener(method, event)
        elif method == "Target.attachedToTarget":
            if on_target := self.profiles.get(event["targetInfo"].get("browserContextId")):
                on_target(event)
            self.send_only("Runtime.runIfWaitingForDebugger", {}, event["sessionId"])

    def forget(self, session: str) -> None:
        """Fails a closed target's open commands, which the browser never answers, and drops its listener."""
        for asked, waiting in self._replies.values():
            if asked == session and not waiting.done():
                waiting.set_result({})
        if listener := self.listeners.pop(session, None):
            listener("Target.detached", {})
