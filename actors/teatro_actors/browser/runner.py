"""Runs a call's steps in order, in either browser, and stops at the first that fails."""

import asyncio
import contextlib
import time

from teatro_actors.browser import inputs, logs, moving, planning, reading, responses, results, wording
from teatro_actors.browser.call import Call, Doing
from teatro_actors.browser.planning import Planned
from teatro_actors.browser.tab import NotYetError, Snapshot, Tab
from teatro_core.messages.model import Image
from teatro_core.messages.tools import Excerpt, Output, Text
from teatro_core.runtime.errors import TeatroError
from teatro_lib.browser.tools import Step
from teatro_lib.toolkit.text import text

RECHECK_SECONDS = 0.15
LAST_LOOK_SECONDS = 2
SAVING_SECONDS = 10
CLICK_TRIES = 3
LEAVING = ("navigate", "back", "reload", "close_page")


def too_slow(limit_ms: int) -> str:
    return (
        f"The action took longer than {limit_ms} ms (tools.browser.defaultTimeoutMs). "
        "It may have had its effect: look at the page before you repeat it. "
        "If the page has frozen or its server does not answer, navigate with `new_tab`."
    )


async def perform(call: Call, steps: tuple[Step, ...], is_models: bool = True) -> Output:
    """A failed save in the last step fails only the model's call, whose reply may hold more that builds on it."""
    run, has_failed = _Run(call, len(steps)), False
    for number, (step, planned) in enumerate(zip(steps, planning.plan_of(call.intent), strict=True), 1):
        label = f"{number}. " if len(steps) > 1 else ""
        rest = {0: "", 1: " The last step did not run."}.get(len(steps) - number, " The later steps did not run.")
        try:
            async with asyncio.timeout(call.timeout_ms / 1000):
                setback = await run.step(step, planned, label, is_last=number == len(steps))
            if setback and rest:
                run.say(f"Stopped here, because {setback.value}.{rest}")
                has_failed = True
            elif setback is results.Setback.FAILED_REQUEST and step.action != "navigate" and is_models:
                run.say(f"This counts as failed, because {setback.value}.")
                has_failed = True
        except (TeatroError, TimeoutError, OSError) as error:
            cause = too_slow(call.timeout_ms) if isinstance(error, TimeoutError) else str(error)
            if isinstance(error, TimeoutError) and step.action == "wait":
                cause = f"It did not come: the wait took longer than {call.timeout_ms} ms."
            run.say(f"{label}Failed: {cause}" if label else cause, width=2000)
            run.say(rest.strip())
            has_failed = True
        if has_failed:
            break
    with contextlib.suppress(TimeoutError, TeatroError):  # the steps are told of, whatever the page does
        async with asyncio.timeout(LAST_LOOK_SECONDS if has_failed else call.timeout_ms / 1000):
            await run.finish(has_failed)
    parts = run.parts[:-1] if run.parts[-1:] == ["\n"] else run.parts
    return Output(text=text(*parts), error=has_failed, images=tuple(run.images))


class _Run:
    """Holds one call's result as it grows. `_unseen` is the step whose effect on the page is yet to be shown."""

    def __init__(self, call: Call, length: int) -> None:
        self.parts: list[str | Excerpt] = []
        self.images: list[Image] = []
        self._call, self._window, self._length = call, call.window, length
        self._begun = call.window.recorder.begun
        self._unseen: Doing | None = None
        self._snapshot: Snapshot | None = None
        self._told: set[str] = set()

    def say(self, words: str, width: int = wording.MAX_SAID_LENGTH) -> None:
        if words:
            self.parts += [*wording.narrow(words, width), "\n"]

    async def step(self, step: Step, planned: Planned, label: str, is_last: bool) -> results.Setback | None:
        """Returns why later steps should not run, if this one ran and they should not."""
        window, self._snapshot = self._window, None
        if step.action == "list_pages":
            self.parts += [label, *await moving.listing(window), "\n"]
            return None
        if step.action in LEAVING:
            await self._await_saving()
        earlier, logged = window.current, window.logs.count
        tab = await self._tab_for(step, planned)
        answer = step.text if step.action == "click" else None
        with tab.acting(step.accept, answer, planned.sites[-1]) as activity:
            doing = Doing(self._call, step, planned, tab, activity)
            if step.action not in inputs.ACTIONS and step.action not in moving.ACTIONS:
                self.parts += [label, *await self._read(doing), "\n"]
                return None
            self._unseen = None if step.action == "navigate" else doing
            try:
                invalid = await self._act(doing, label)
            except TeatroError:
                self.parts += (await results.effects_of(doing, logged)).text
                raise
            finally:
                if step.action == "close_page" and earlier not in (None, planned.tab) and planned.tab is not None:
                    window.current = earlier
            effects = await results.effects_of(doing, logged)
            self.parts += effects.text
            if activity.opened_tab:
                await self._follow(doing)
            if invalid:
                raise TeatroError(f"The browser did not send the form: {invalid}")
            if not is_last and self._unseen:
                has_loaded = activity.loaded or activity.opened_tab
                self.parts += await results.in_passing(self._call, doing.tab, has_loaded, self._told)
        return effects.setback

    async def finish(self, has_failed: bool) -> None:
        call, doing = self._call, self._unseen
        page = await self._page(doing) if doing else ()
        if doing and not page and doing.step.action == "click" and not has_failed:
            with doing.tab.acting(False) as late:  # before a control is called dead, it gets a moment more
                await asyncio.sleep(RECHECK_SECONDS)
                self._snapshot = await doing.tab.settle(call.intent.sites)
                doing.activity, requests = late, doing.activity.requests + late.requests
                self.parts += (await results.effects_of(doing, self._window.logs.count)).text
            sent = f"It sent {requests} request(s). " if requests else ""
            page = await self._page(doing) or text(f"{sent}No text or control of the page changed.")
        self.parts += [*results.pending(call, self._begun), *page]

    async def _page(self, doing: Doing) -> Text:
        path = doing.world.path if doing.world and not doing.activity.loaded else ()
        with doing.tab.acting(False) if not doing.tab.is_loading else contextlib.nullcontext():
            return await results.page_now(self._call, doing.tab, path, self._snapshot)

    async def _tab_for(self, step: Step, planned: Planned) -> Tab:
        if step.action == "navigate":
            return await self._window.visit(step.url, step.new_tab)
        if (number := self._window.current if planned.tab is None else planned.tab) is None:
            raise TeatroError("No page is open. Navigate to one.")
        return await self._window.take(number, show=step.action == "switch_page")

    async def _await_saving(self) -> None:
        """Leaving a page would cut off what an earlier step is still sending."""
        deadline, recorder = time.monotonic() + SAVING_SECONDS, self._window.recorder
        sites, logged = self._call.intent.sites, self._window.logs.count
        while any(each.writes for site in sites for each in recorder.pending(site, self._begun)):
            if time.monotonic() > deadline:
                raise TeatroError("The page is still sending a request, so it was not left.")
            await asyncio.sleep(inputs.POLL_SECONDS)
        failed = [each for site in sites for each in self._window.logs.entries("network", site, True, logged)]
        if failed := [each for each in failed if each.request and each.request.writes]:
            self.parts += logs.shown(failed)
            raise TeatroError("That request of an earlier step failed, so the page was not left.")

    async def _act(self, doing: Doing, label: str) -> str:
        """Acts, and waits for the page to settle. Returns why the browser kept a form back, if it did."""
        step, sites = doing.step, self._call.intent.sites
        for tries_left in reversed(range(CLICK_TRIES)):
            doing.again.clear()
            said = await (inputs.ACTIONS.get(step.action) or moving.ACTIONS[step.action])(doing)
            if step.action != "close_page":
                self._snapshot = await doing.tab.settle(sites, doing.world)
            try:
                invalid = await inputs.confirm_input(doing)
                break
            except NotYetError:  # the page got nothing of that click, so it is safe to aim again
                if not tries_left or step.action != "click":
                    raise
        if step.action != "navigate" or self._length > 1:
            self.say(label + said, wording.MAX_READ_LENGTH if step.action == "script" else wording.MAX_SAID_LENGTH)
        self._unseen = None if step.action == "close_page" or doing.opened_nothing else doing
        if self._window.trail:
            self._window.trail.add(step, doing.again, self._window.secrets.masked)
        return invalid

    async def _follow(self, doing: Doing) -> None:
        opened = await self._window.follow_new_tab()
        self.say(
            "A new tab opened, and is now the current one." if opened else "A new tab opened. list_pages shows it."
        )
        if opened:
            self.say("\n".join(self._window.rules.take_notes()), width=2000)
            doing.tab, doing.world, self._snapshot = opened, None, None

    async def _read(self, doing: Doing) -> Text:
        step, window = doing.step, self._window
        if step.action in ("console", "network", "screenshot"):
            location = await reading.enter(doing.tab, step, doing.planned.sites)
            if step.action == "screenshot":
                picture = await reading.screenshot(location, self._call.largest_screenshot)
                self.images += picture.images
                return picture.text
            if step.action == "network" and step.index is not None:
                request = responses.request_of(window, location.world.site, step.index)
                return wording.portion(await responses.body_of(request, location), step.offset)
            kind: logs.Kind = "console" if step.action == "console" else "network"
            entries = window.logs.entries(kind, location.world.site, step.errors_only)
            return logs.shown(entries) if entries else text("No errors." if step.errors_only else "The log is empty.")
        if step.action == "switch_page" and window.trail:
            window.trail.add(step, [], window.secrets.masked)
        form, self._unseen, earlier = reading.READS.get(step.action, "outline"), doing, self._unseen
        content: Text = await inputs.patiently(doing, lambda location: reading.read(location, form, step.offset))
        self._unseen = earlier if reading.names_element(step) else None
        return content
