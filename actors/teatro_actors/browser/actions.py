"""Implements the actions for both browsers. `inspect` names the sites to approve, and `perform` stays on them."""

import asyncio
import base64
import contextlib
import re
from typing import NamedTuple

from teatro_actors.browser import wording
from teatro_actors.browser.keys import key_events
from teatro_actors.browser.site_rules import SiteRules, site_of
from teatro_actors.browser.tab import Json, PageActivity, PageRefusalError, ProtocolError, Snapshot, Tab, World
from teatro_actors.browser.window import TabInfo, Window
from teatro_core.messages.tools import OPEN_TABS, Intent, Output, Text
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.util.addresses import origin, parse_url
from teatro_core.util.images import MAX_IMAGE_SIZE, as_image
from teatro_lib.browser.tools import Action
from teatro_lib.toolkit.text import clip, text

READS = {"outline": "outline", "get_text": "text", "get_html": "html"}
POLL_SECONDS = 0.05
RECHECK_SECONDS = 0.15
NO_PAGE = "The tab shows no web page. Navigate to one, or switch to another tab."


class Location(NamedTuple):
    """Says where an action happens. `target` is None for the whole page."""

    tab: Tab
    world: World
    target: Json | None


async def inspect(window: Window, action: Action) -> Intent:
    """Names the sites that an action touches. `digest` pins it to one tab, even if the user switches tabs."""
    _check(action)
    if action.action == "navigate":
        return Intent(sites=(origin(parse_url(action.url)),))
    if action.action == "list_pages":
        return Intent(sites=(OPEN_TABS,))
    number = None if action.action == "switch_page" else window.current
    sites: tuple[str, ...]
    addresses = []
    if number is not None and (tab := window.held(number)) and tab.site and not window.rules.are_restrictive:
        sites = (tab.site,)
    else:
        chosen = _choose(await window.tabs(), window.current, action)
        number, tab, sites = chosen.id, window.held(chosen.id), (site_of(chosen.url),)
        addresses.append(chosen.url)
    if action.ref and tab and not tab.is_blocked:
        world = (await _locate(tab, action)).world
        sites = world.sites
        while world.parent:
            addresses.append(world.url)
            world = world.parent
    if not all(sites):
        raise TeatroError(NO_PAGE)
    if action.url and origin(parse_url(action.url)) != sites[-1]:  # `vault allow` judges a call by its `url`
        raise TeatroError("The page is not on the site of `url`, so nothing was done.")
    named = tuple(filter(window.rules.restricts, addresses))  # the intent is journaled, so it holds no other address
    return Intent(digest=str(number), sites=sites, unredactable=action.action == "screenshot", addresses=named)


async def perform(window: Window, action: Action, intent: Intent, largest_screenshot: int) -> Output:
    if action.action == "list_pages":
        return Output(text=_listing(await window.tabs(), window.current, window.rules))
    if action.action == "navigate":
        return await _navigate(window, action, intent)
    tab = await window.take(int(intent.digest), show=action.action == "switch_page")
    with tab.acting(action.accept) as activity:
        location = await enter(tab, action, intent)
        if action.action in READS:
            return Output(text=await read(location, READS[action.action], action.offset))
        if action.action == "switch_page":
            return Output(text=await read(location, "outline"))
        if action.action == "screenshot":
            return await screenshot(location, largest_screenshot)
        if location.world.path not in tab.outlines:
            tab.outlines[location.world.path] = await _fetch(location._replace(target=None), "outline")
        activity.url = location.world.url
        said, snapshot = await _act_and_settle(location, action, intent)
        report = await _describe_changes(window, tab, location.world.path, intent, activity, snapshot)
        if action.action == "click" and not report:  # before a control is called dead, it gets a moment more
            await asyncio.sleep(RECHECK_SECONDS)
            snapshot = await tab.settle(intent.sites)
            if activity.requests:
                said += f" It sent {activity.requests} request(s)."
            report = await _describe_changes(window, tab, location.world.path, intent, activity, snapshot)
            report = report or text("No text or control of the page changed.")
    return Output(text=text(said, "\n" if report else "", *report))


async def enter(tab: Tab, action: Action, intent: Intent) -> Location:
    location = await _locate(tab, action)
    if location.world.sites != intent.sites:
        raise TeatroError("Nothing was done: the page moved to another site after this call was checked. Call again.")
    if rule := await tab.blocking_rule(location.world):
        raise TeatroError(f"Nothing was done: the page is now at an address that {rule} matches.")
    return location


async def capture(tab: Tab, **format: object) -> bytes:
    return base64.b64decode((await tab.send("Page.captureScreenshot", "", **format))["data"])


def _check(action: Action) -> None:
    has_element = action.ref or action.selector
    element = (has_element, "`ref` or `selector`")
    needs: dict[str, list[tuple[object, str]]] = {
        "navigate": [(action.url, "`url`")],
        "click": [element],
        "type": [element, (action.text is not None, "`text`")],
        "select": [element, (action.text is not None, "`text`")],
        "press": [(action.key or action.text, "`key`")],
        "scroll": [(action.direction or has_element, "`direction` or an element")],
        "wait": [(action.ms is not None or has_element, "`ms` or an element")],
        "switch_page": [(action.index is not None, "`index`")],
    }
    if missing := [name for given, name in needs.get(action.action, ()) if not given]:
        raise UsageError(f"{action.action} needs {' and '.join(missing)}.")
    if action.ref and not re.fullmatch(r"e\d+(\.e\d+){0,9}", action.ref):
        raise UsageError("A ref is written as in the outline, such as e12. CSS goes in `selector`.")
    if action.key or action.action == "press":
        key_events(action.key or action.text or "")


def _choose(tabs: list[TabInfo], current: int | None, action: Action) -> TabInfo:
    if action.action == "switch_page":
        chosen = tabs[action.index] if action.index is not None and action.index < len(tabs) else None
        missing = "There is no tab with that index. list_pages shows them."
    elif current is not None:
        chosen, missing = next((tab for tab in tabs if tab.id == current), None), "The tab was closed. Navigate anew."
    else:
        chosen, missing = next((tab for tab in tabs if tab.active), None), "No page is open. Navigate to one."
    if chosen is None:
        raise TeatroError(missing)
    if chosen.taken:
        raise TeatroError("Another session works in that tab. Navigate, which opens a tab of your own.")
    return chosen


async def _locate(tab: Tab, action: Action) -> Location:
    *path, ref = action.ref.split(".")
    world = await tab.world(tuple(path))
    target = {"ref": ref} if ref else {"selector": action.selector} if action.selector else None
    if ref and action.action in READS and await tab.call(world, "isForeignFrame", target):
        return Location(tab, await tab.world((*path, ref)), None)
    return Location(tab, world, target)


async def _navigate(window: Window, action: Action, intent: Intent) -> Output:
    tab = await window.visit(action.url)
    with tab.acting(action.accept) as activity:
        failure = await tab.navigate(action.url.strip())
        snapshot = await tab.settle(intent.sites)
        if failure and (notes := window.rules.take_notes()):
            return Output(text=text("\n".join(notes)))
        if failure:
            hint = " The page asks before it is left: `accept` agrees." if activity.dialogs else ""
            raise TeatroError(window.why_failed(action.url) or f"The page did not load: {failure}.{hint}")
        tab.outlines.clear()
        return Output(text=await _describe_changes(window, tab, (), intent, activity, snapshot))


async def _act_and_settle(location: Location, action: Action, intent: Intent) -> tuple[str, Snapshot | None]:
    """Acts, and waits for the page to settle. Scripts run in the order sent, so the two can overlap."""
    if action.action not in ("type", "select", "scroll") or action.key:
        return await _act(location, action, intent), await location.tab.settle(intent.sites, location.world)
    settling = asyncio.create_task(
        location.tab.settle(intent.sites, location.world)
    )  # it starts once the script is sent
    try:
        return await _act(location, action, intent), await settling
    finally:
        settling.cancel()


async def _act(location: Location, action: Action, intent: Intent) -> str:
    tab, world, target = location
    match action.action:
        case "click":
            await _click(location)
            return "Clicked."
        case "type" | "select":
            await tab.call(world, "type" if action.action == "type" else "choose", target, action.text)
            said = "Typed." if action.action == "type" else "Selected."
            try:
                if action.key:
                    await _press(location, action.key)
            except ProtocolError:  # such as a field for a code, which sends its form by itself
                return f"{said} The page moved on at once, so the key may not have been pressed."
            return said
        case "press":
            await _press(location, action.key or action.text or "")
            return "Pressed."
        case "scroll":
            return str(await tab.call(world, "scroll", target, action.direction))
    return await _wait(location, action, intent)


async def _click(location: Location) -> None:
    tab, world, target = location
    point = inner = await tab.call(world, "pointAt", target)
    if world.parent:
        await tab.call(await tab.world(), "nextFrame")  # the scrolling of outer frames lags behind
    process = world.process
    while world.parent:  # each outer frame is checked for a cover, and those of the same process move the point
        point = await tab.call(world.parent, "throughFrame", {"ref": world.path[-1]}, point)
        world = world.parent
        inner = point if world.process == process else inner
    button: Json = {"button": "left", "clickCount": 1}
    events: list[Json] = [
        {"type": "mouseMoved"},
        {"type": "mousePressed", "buttons": 1} | button,
        {"type": "mouseReleased"} | button,
    ]
    await asyncio.gather(*(tab.send("Input.dispatchMouseEvent", process, **inner, **event) for event in events))


async def _press(location: Location, key: str) -> None:
    await location.tab.call(location.world, "focus", location.target)
    await asyncio.gather(*(location.tab.send("Input.dispatchKeyEvent", "", **event) for event in key_events(key)))


async def _wait(location: Location, action: Action, intent: Intent) -> str:
    seconds = None if action.ms is None else action.ms / 1000
    if location.target is None:
        await asyncio.sleep(seconds or 0)
        return "Waited."
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds or None):
            while True:
                with contextlib.suppress(ProtocolError):  # the page is between two documents
                    if await location.tab.call(
                        (await enter(location.tab, action, intent)).world, "isShown", location.target
                    ):
                        return "It is there."
                await asyncio.sleep(POLL_SECONDS)
    raise TeatroError(f"The element did not appear within {action.ms} ms.")


async def screenshot(location: Location, largest: int) -> Output:
    largest = min(largest, MAX_IMAGE_SIZE)
    if len(data := await capture(location.tab, optimizeForSpeed=True)) > largest:
        data = await capture(location.tab, format="jpeg", quality=70)
    if len(data) > largest:
        raise TeatroError(f"The screenshot has {len(data)} bytes, past {largest} (tools.browser.maxScreenshotBytes).")
    await location.tab.call(location.world, "origin")  # this fails if the picture may be of a later page
    return Output(text=wording.heading(location.world), images=tuple(filter(None, [as_image("The screenshot", data)])))


async def _fetch(location: Location, kind: str, snapshot: Snapshot | None = None) -> bytes:
    """Reads a page's outline, text or HTML. Refs in a frame of another origin start with that frame's ref."""
    content: str = (
        snapshot.outline
        if snapshot and snapshot.world is location.world
        else await location.tab.call(location.world, kind, location.target)
    )
    if location.world.path and kind != "html":
        content = re.sub(r"(?m)^(?=e\d+ )", ".".join(location.world.path) + ".", content)
    return content.encode()


async def read(location: Location, kind: str, offset: int = 0, snapshot: Snapshot | None = None) -> Text:
    data = await _fetch(location, kind, snapshot)
    if kind == "outline" and location.target is None:
        location.tab.outlines[location.world.path] = data
    width = wording.OUTLINE_WIDTH if kind == "outline" else None
    return wording.heading(location.world) + wording.portion(data, offset, width)


async def _describe_changes(
    window: Window, tab: Tab, path: tuple[str, ...], intent: Intent, activity: PageActivity, snapshot: Snapshot | None
) -> Text:
    """Describes what the action did to the page, and shows nothing of a site that is not approved."""
    notes = [part for dialog in activity.dialogs for part in _dialog(dialog, intent)]
    notes += text(*(note + "\n" for note in window.rules.take_notes()))
    if activity.downloaded:
        notes += text("The page began a download.\n")
    if tab.is_loading:
        notes += text("The page is still loading.\n")
    if activity.opened_tab:
        opened = await window.follow_new_tab()
        notes += text("A new tab opened, and is now the current one.\n" if opened else "A new tab opened.\n")
        if opened:
            tab, path = opened, ()
            notes += text(*(note + "\n" for note in window.rules.take_notes()))
    try:
        try:
            world = await tab.world(() if activity.loaded else path)
        except PageRefusalError:  # the frame has gone
            world = await tab.world()
        if not world.site:
            return text(*notes, window.why_failed("") or "The tab now shows no web page: loading one failed.")
        if not set(world.sites) <= set(intent.sites):
            return text(*notes, f"The page is now on another site, {world.site}. Take an outline to ask for it.")
        if rule := await tab.blocking_rule(world):
            return text(*notes, f"The page is now at an address that {rule} matches, so it is not shown.")
        location, before = Location(tab, world, None), tab.outlines.get(world.path)
        if before is None:
            shown = text(*await read(location, "outline", snapshot=snapshot), "\n")
        else:
            tab.outlines[world.path] = await _fetch(location, "outline", snapshot)
            shown = wording.changes(before, tab.outlines[world.path])
            if world.url != activity.url:  # it moved without a load
                shown = wording.heading(world) + shown
    except ProtocolError:  # the action itself is done, and must not look failed
        return text(*notes, "The page is changing or has closed. Take an outline.")
    new_errors = window.new_errors(world.sites[0])
    return (*notes, *shown, *(text(new_errors) if new_errors else ()))


def _dialog(dialog: Json, intent: Intent) -> Text:
    outcome = (
        "closed" if dialog["type"] == "alert" else "accepted" if dialog["accepted"] else "dismissed (see `accept`)"
    )
    message = dialog["message"].encode(errors="replace") if site_of(dialog["url"]) in intent.sites else b""
    return text(f"A dialog was {outcome}: ", clip(message, 0, 1000), "\n")


def _listing(tabs: list[TabInfo], current: int | None, rules: SiteRules) -> Text:
    """Lists the tabs without queries and fragments, since the user has approved no site for this."""
    lines = []
    for index, tab in enumerate(tabs):
        is_current = tab.active if current is None else tab.id == current
        mark = " (another session's)" if tab.taken else " (current)" if is_current else ""
        if rule := rules.blocking_rule(tab.url):
            lines.append(f"{index}{mark} not shown, because {rule} matches it")
            continue
        address = re.split("[?#]", tab.url)[0] if site_of(tab.url) else "no web page"
        title = re.split(r"(?<=\S)[?#](?=\S)", tab.title)[0]  # a page with no title has its address for one
        lines.append(f"{index}{mark} {address} {title if site_of(tab.url) else ''}")
    return wording.portion("\n".join(lines).encode(errors="replace"), width=300)
