"""The browser bridge: gives each session its window, and turns tool calls into actions in it."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from functools import partial
from typing import ClassVar

from msgspec.structs import asdict

from teatro_actors.browser import actions, checks, qa
from teatro_actors.browser.chromium import Chromium, find_program
from teatro_actors.browser.extension import Extension, ExtensionWindow
from teatro_actors.browser.isolated import IsolatedWindow
from teatro_actors.browser.window import Window
from teatro_core.messages.base import Role
from teatro_core.messages.hosts import OfferTools
from teatro_core.messages.tasks import EndTask, TaskContext
from teatro_core.messages.tools import Arguments, InspectCall, Intent, Output, RunCall
from teatro_core.runtime.errors import TeatroError
from teatro_core.transport.actor import Boot
from teatro_core.util.network_variables import NETWORK_VARIABLES
from teatro_lib.browser import ADDRESS, tools
from teatro_lib.browser.runs import Runs
from teatro_lib.browser.use import read_settings
from teatro_lib.toolkit.host import ToolHost
from teatro_lib.toolkit.spec import parse_arguments
from teatro_lib.toolkit.text import text

TOOLS = tools.OWN_TOOLS | tools.ISOLATED_TOOLS
SESSIONLESS_SECONDS = 600
PICTURE_SECONDS = 5
EXIT_SECONDS = 1.5  # within the supervisor's grace
_ACTIONS: dict[type, tools.ActionName] = {
    tools.Navigate: "navigate",
    tools.Click: "click",
    tools.Type: "type",
    tools.Screenshot: "screenshot",
}
_WHOLE_PAGE = tools.Action("get_text")


class BrowserBridge(ToolHost):
    role: ClassVar[Role] = "browser"

    def __init__(self, boot: Boot) -> None:
        super().__init__(boot)
        self._extension, self._chromium = Extension(self.home), Chromium()
        self._own: dict[str, ExtensionWindow] = {}  # by owner
        self._isolated: dict[str, IsolatedWindow] = {}
        self._expiries: dict[str, asyncio.TimerHandle] = {}

    def task_began(self, context: TaskContext) -> None:
        use = next(use for use in context.options.hosts if use.address == ADDRESS)
        self.send("redactor", OfferTools(task=context.task, host=self.host, tools=(), note=use.note))
        if any(spec.definition.name in tools.OWN_TOOLS for spec in use.tools):
            self.begin(context.task, self._listen(read_settings(context.settings).port))

    async def inspect(self, request: InspectCall, context: TaskContext) -> Intent:
        arguments = parse_arguments(request.call.arguments, TOOLS[request.call.name])
        if isinstance(arguments, tools.Start | tools.Resize | tools.Stop):
            return Intent()
        async with self._window(request, context) as window:
            return await actions.inspect(window, _as_action(arguments))

    async def perform(self, request: RunCall, context: TaskContext) -> Output:
        arguments = parse_arguments(request.call.arguments, TOOLS[request.call.name])
        self.refuse_rerun(request, tools.effect_of(request.call.name))
        settings, intent = read_settings(context.settings), request.intent or Intent()
        if isinstance(arguments, tools.Listen):
            return Output(text=text("connected" if await self._extension.listen(settings.port) else "listening"))
        if isinstance(arguments, qa.QaCall):
            if context.options.memory:
                raise TeatroError("--memory stores nothing, so no QA run can be kept.")
            runs, owner = Runs(self.home, context.options.project), self._owner(request.session, context)
            call = f"{request.task} {request.turn} {request.call.id}"
            given, picture = context.options.features.qa_run, partial(self._picture, owner)
            return Output(text=text(await qa.run(arguments, runs, given, owner, call, picture)))
        async with self._window(request, context) as window:
            window.rules.take_approval(intent, _as_action(arguments).url)
            if isinstance(window, IsolatedWindow) and (
                output := await self._manage(window, arguments, intent, context)
            ):
                return output
            return await actions.perform(window, _as_action(arguments), intent, settings.largest_screenshot)

    def task_ended(self, end: EndTask) -> None:
        if end.kill and (window := self._isolated.pop(end.session, None)):
            self.begin("", self._close(window))

    def session_closed(self, session: str) -> None:
        self._expiries.pop(session, None)
        for window in filter(None, (self._own.pop(session, None), self._isolated.pop(session, None))):
            self.begin("", self._close(window))

    async def wind_down(self) -> None:
        with contextlib.suppress(TimeoutError):  # it also ends by itself, some time after this process
            await asyncio.wait_for(self._chromium.end(), EXIT_SECONDS)

    async def _manage(
        self, window: IsolatedWindow, arguments: Arguments, intent: Intent, context: TaskContext
    ) -> Output | None:
        """Runs a tool that is not a page action. Returns None for one that is."""
        if isinstance(arguments, tools.Start | tools.Stop):
            await window.close()
        if isinstance(arguments, tools.Stop):
            await self._chromium.end(if_unused=True)
            return Output(text=text("The browser is closed."))
        if isinstance(arguments, tools.Start | tools.Resize):
            await window.resize(arguments.width, arguments.height)
            return Output(text=text(f"The browser is open, with a viewport of {arguments.width}x{arguments.height}."))
        if isinstance(arguments, checks.Check):
            tab = await window.take(int(intent.digest))
            with tab.acting(False):
                location = await actions.enter(tab, _as_action(arguments), intent)
                largest = (
                    read_settings(context.settings).largest_screenshot if context.options.features.vision else None
                )
                return await checks.run(arguments, window, location, largest)
        return None

    @contextlib.asynccontextmanager
    async def _window(self, request: InspectCall | RunCall, context: TaskContext) -> AsyncIterator[Window]:
        """Locks the session's window for one action, and enforces the time limit."""
        settings, owner = read_settings(context.settings), self._owner(request.session, context)
        window: Window
        if request.call.name in tools.OWN_TOOLS:
            await self._extension.require(settings.port)
            window = self._own[owner] = self._own.get(owner) or ExtensionWindow(self._extension)
        else:
            window = self._isolated[owner] = self._isolated.get(owner) or IsolatedWindow(self._chromium)
            window.program = window.program or find_program(settings.executable, context.environment)
            window.allow(context.options.features.private_origins, _proxy_variables(context))
        try:
            async with window.lock, asyncio.timeout(settings.timeout_ms / 1000):
                window.rules.begin_call(request.call.name, context.options)
                yield window
        except TimeoutError:
            way_out = "browser_start" if isinstance(window, IsolatedWindow) else "navigate"
            raise TeatroError(
                f"The action took longer than {settings.timeout_ms} ms (tools.browser.defaultTimeoutMs). "
                "It may have had its effect: look at the page before you repeat it. "
                f"If the page has frozen or its server does not answer, {way_out} gives you a new one."
            ) from None

    def _owner(self, session: str, context: TaskContext) -> str:
        """Names the window's owner. Calls with no session, such as an MCP client's, share their project's window."""
        if not (context.options.direct and "#memory:" in session):
            return session
        project = context.options.project
        if expiry := self._expiries.get(project):
            expiry.cancel()
        self._expiries[project] = self.loop.call_later(SESSIONLESS_SECONDS, self.session_closed, project)
        return project

    async def _listen(self, port: int) -> None:
        with contextlib.suppress(TeatroError):  # the first call tries again, and reports it
            await self._extension.listen(port)

    async def _picture(self, owner: str) -> bytes:
        """Takes a screenshot in the isolated browser. A failure gives no bytes, so that the finding is still kept."""
        if (window := self._isolated.get(owner)) and window.current is not None:
            with contextlib.suppress(TeatroError, TimeoutError):
                async with asyncio.timeout(PICTURE_SECONDS):
                    return await actions.capture(await window.take(window.current))
        return b""

    async def _close(self, window: Window) -> None:
        await window.close()
        await self._chromium.end(if_unused=True)


def _proxy_variables(context: TaskContext) -> dict[str, str]:
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in context.environment.items()}
    return {name: value for name, value in variables.items() if name in NETWORK_VARIABLES}


def _as_action(arguments: Arguments) -> tools.Action:
    if isinstance(arguments, tools.Action):
        return arguments
    if isinstance(arguments, tools.Console | tools.Network):
        return tools.Action("get_text", ref=arguments.ref)
    name = _ACTIONS.get(type(arguments))
    return tools.Action(name, **asdict(arguments)) if name else _WHOLE_PAGE
