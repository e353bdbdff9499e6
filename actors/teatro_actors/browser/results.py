"""Says what came of a step, and how the page stands at the end of a call. Nothing is shown of a site not approved."""

import contextlib
from enum import Enum
from typing import NamedTuple

from teatro_actors.browser import logs, reading, responses, wording
from teatro_actors.browser.call import Call, Doing
from teatro_actors.browser.credentials import without_credentials
from teatro_actors.browser.reading import Location
from teatro_actors.browser.tab import Json, PageRefusalError, ProtocolError, Snapshot, Tab, World
from teatro_core.messages.tools import Excerpt, Text
from teatro_core.runtime.errors import TeatroError
from teatro_lib.browser.sites import site_of
from teatro_lib.toolkit.text import clip, text

MAX_ERRORS = 4
MAX_NOTICES = 4
MAX_CAUSE_LENGTH = 300


class Setback(Enum):
    """Why later steps should not run, though this one did. Each value is how the model is told."""

    DISMISSED_DIALOG = "a dialog was dismissed"
    FAILED_REQUEST = "a request failed"
    HELD_LOAD = "a load was held back"


class Effects(NamedTuple):
    text: Text
    setback: Setback | None


async def effects_of(doing: Doing, logged: int) -> Effects:
    """Describes the dialogs, downloads, errors and held loads of a step. `logged` counts the log's earlier entries."""
    call, activity, window = doing.call, doing.activity, doing.call.window
    notes = window.rules.take_notes()
    parts = [part for dialog in activity.dialogs for part in _dialog(dialog, call)]
    for note in notes:
        parts += [*wording.narrow(note, 2000), "\n"]
    for began in activity.downloads:
        parts += text(f"The page began a download. {await window.await_download(began)}\n")
    failed = window.logs.entries("network", doing.planned.sites[-1], True, logged)
    parts += await _new_errors(doing)
    setback = None
    if any(dialog["type"] != "alert" and not dialog["accepted"] for dialog in activity.dialogs):
        setback = Setback.DISMISSED_DIALOG
    elif any(entry.request and (entry.request.writes or _is_own_page(entry, doing)) for entry in failed):
        setback = Setback.FAILED_REQUEST
    elif notes and not activity.loaded:
        setback = Setback.HELD_LOAD
    return Effects(text(*parts), setback)


def _is_own_page(entry: logs.Entry, doing: Doing) -> bool:
    """Checks whether a failed request was for the page that the step opened, and not for one of its frames."""
    return bool(entry.request and entry.request.url == doing.tab.requested_url and doing.activity.loaded)


async def _new_errors(doing: Doing) -> list[str | Excerpt]:
    window, site = doing.call.window, doing.planned.sites[-1]
    after, window.reported = window.reported, window.logs.count
    parts: list[str | Excerpt] = []
    if errors := window.logs.entries("console", site, True, after):
        parts += ["Console errors:\n", *logs.shown(errors, MAX_ERRORS)]
    # Those of scripts say more than a missing picture, so they come last and are not left out.
    failed = sorted(window.logs.entries("network", site, True, after), key=_is_scripted)
    failed = [each for each in failed if each.line not in window.reported_files]
    window.reported_files.update(each.line for each in failed if each.request and each.request.is_for_file)
    if failed:
        parts += ["Failed requests:\n", *logs.shown(failed, MAX_ERRORS)]
        request = failed[-1].request
        if request and request.is_scripted and request.is_answered and site_of(request.url) == site:
            with contextlib.suppress(TeatroError):  # the page has moved on, and the body has gone with it
                location = await reading.enter(doing.tab, doing.step, doing.planned.sites)
                if body := await responses.body_of(request, location):
                    parts += ["Its answer: ", clip(body, 0, min(len(body), MAX_CAUSE_LENGTH)), "\n"]
    return parts


def _is_scripted(entry: logs.Entry) -> bool:
    return bool(entry.request and entry.request.is_scripted)


def _dialog(dialog: Json, call: Call) -> list[str | Excerpt]:
    outcome = (
        "closed" if dialog["type"] == "alert" else "accepted" if dialog["accepted"] else "dismissed (see `accept`)"
    )
    message = dialog["message"].encode(errors="replace") if site_of(dialog["url"]) in call.intent.sites else b""
    return [f"A dialog was {outcome}: ", clip(message, 0, 1000), "\n"]


def pending(call: Call, begun: int) -> Text:
    """Names the requests that the call set off and that have no answer yet."""
    waiting = [each for site in call.intent.sites for each in call.window.recorder.pending(site, begun)]
    lines = "".join(
        f"Still waiting for: {each.method} {without_credentials(each.url)}\n" for each in waiting[:MAX_ERRORS]
    )
    return text(*wording.narrow(lines), "A `wait` step with no argument waits for the answers.\n") if waiting else ()


async def _current_world(call: Call, tab: Tab, path: tuple[str, ...]) -> World | str:
    """Gives the document to show, or says why it is not shown."""
    try:
        world = await tab.world(path)
    except PageRefusalError:  # the frame has gone
        world = await tab.world()
    if not world.site:
        return call.window.why_failed("") or "The tab now shows no web page: loading one failed."
    if not set(world.sites) <= set(call.intent.sites):
        return f"The page is now on another site, {world.site}. Take an outline to ask for it."
    if rule := await tab.blocking_rule(world):
        return f"The page is now at an address that {rule} matches, so it is not shown."
    return world


async def in_passing(call: Call, tab: Tab, has_loaded: bool, told: set[str]) -> Text:
    """Names a page that a later step may leave, with what it tells its user. `told` has what was said already."""
    with contextlib.suppress(TeatroError):
        if isinstance(world := await _current_world(call, tab, ()), World):
            notices = await tab.call(world, "notices")
            seen = "" if has_loaded else wording.words_of(tab.outlines.get((), b""))
            new = [each for each in notices if (has_loaded or each not in told) and each not in seen]
            told.update(notices)
            lines = [f"Now at {world.url} {world.title}\n"] if has_loaded else []
            return wording.narrow("".join(lines + [f"The page says: {each}\n" for each in new[:MAX_NOTICES]]))
    return ()


async def page_now(call: Call, tab: Tab, path: tuple[str, ...], snapshot: Snapshot | None) -> Text:
    """Gives the outline of a page that the model has not seen, or else what has changed since it did."""
    loading = text("The page is still loading.\n") if tab.is_loading else ()
    try:
        if not isinstance(world := await _current_world(call, tab, path), World):
            return text(*loading, world)
        location, before = Location(tab, world, None), tab.outlines.get(world.path)
        if before is None:
            return text(*loading, *await reading.read(location, "outline", snapshot=snapshot), "\n")
        after = tab.outlines[world.path] = await reading.fetch(location, "outline", snapshot)
        refs = wording.new_refs(before, after)
        rows = await tab.call(world, "rows", refs) if refs else []
    except ProtocolError:  # the action itself is done, and must not look failed
        return text("The page is changing or has closed. Take an outline.")
    has_moved, tab.shown_url = tab.shown_url != world.url, world.url  # as a page can without a load
    heading = wording.heading(world) if has_moved else ()
    return (*loading, *heading, *wording.changes(before, after, dict(zip(refs, rows, strict=True))))
