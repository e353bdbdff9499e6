"""The isolated browser's console and network logs."""

import json
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

from teatro_actors.browser.site_rules import site_of
from teatro_actors.browser.tab import Json
from teatro_core.messages.tools import Excerpt, Text
from teatro_lib.toolkit.text import clip, text

Kind = Literal["console", "network"]
ENTRIES_KEPT = 300
ENTRIES_SHOWN = 60
MAX_ENTRY_LENGTH = 500
OPEN_REQUESTS_KEPT = 2000


class _Request(NamedTuple):
    site: str
    method: str
    url: str
    is_page: bool


class Entry(NamedTuple):
    number: int
    site: str
    excerpt: Excerpt


class Logs:
    """Keeps the latest entries. Errors are kept apart, so that a flood of other entries does not push them out."""

    def __init__(self) -> None:
        self.count = 0
        self._entries: dict[tuple[Kind, bool], deque[Entry]] = {}

    def add(self, kind: Kind, site: str, line: str, is_error: bool) -> None:
        self.count += 1
        entry = Entry(self.count, site, clip(line.encode(errors="replace"), 0, MAX_ENTRY_LENGTH))
        self._entries.setdefault((kind, is_error), deque(maxlen=ENTRIES_KEPT)).append(entry)

    def entries(self, kind: Kind, site: str, errors_only: bool, after: int = 0) -> list[Entry]:
        kept = (*self._entries.get((kind, True), ()), *(() if errors_only else self._entries.get((kind, False), ())))
        return sorted(entry for entry in kept if entry.site == site and entry.number > after)


def shown(entries: list[Entry]) -> Text:
    earlier = len(entries) - ENTRIES_SHOWN
    lines = (part for entry in entries[-ENTRIES_SHOWN:] for part in (entry.excerpt, "\n"))
    return text(f"[{earlier} earlier entries are left out.]\n" if earlier > 0 else "", *lines)


class Recorder:
    """Files the events of a tab, its frames and its workers, each under the site that it came from.

    `reason` says why an address was not reached, if that is known. `last_failed` is the latest such page, and
    `last_status` the server's answer for the latest page, if one came.
    """

    def __init__(self, logs: Logs, reason: Callable[[str], str]) -> None:
        self.last_failed, self.last_status = "", 0
        self._logs, self._reason = logs, reason
        self._sites: dict[str, str] = {}  # by frame or worker
        self._scripts: dict[str, dict[int, str]] = {}  # by target and execution context, the frame
        self._requests: dict[str, _Request] = {}

    def adopt(self, target: str, url: str, parent: str) -> None:
        """Records a target's site. One with no site of its own, such as a `srcdoc` frame, takes its parent's."""
        self._sites[target] = site_of(url.removeprefix("blob:")) or self._sites.get(parent, "")

    def on_event(self, target: str, method: str, event: Json) -> None:
        match method:
            case "Page.frameAttached":
                self.adopt(event["frameId"], "", event["parentFrameId"])
            case "Page.frameNavigated":
                self.adopt(event["frame"]["id"], event["frame"]["url"], event["frame"].get("parentId", ""))
                self.last_failed = event["frame"].get("unreachableUrl", self.last_failed)
            case "Page.frameDetached" if event["reason"] == "remove":
                self._sites.pop(event["frameId"], None)
            case "Runtime.executionContextCreated":
                frame = event["context"].get("auxData", {}).get("frameId", target)
                self._scripts.setdefault(target, {})[event["context"]["id"]] = frame
            case "Runtime.executionContextDestroyed":
                self._scripts.get(target, {}).pop(event["executionContextId"], None)
            case "Runtime.executionContextsCleared" | "Target.detached":
                self._scripts.pop(target, None)
            case "Runtime.consoleAPICalled":
                line = f"{event['type']}: {' '.join(map(_format_value, event['args']))}"
                self._logs.add("console", self._source(target, event), line, event["type"] in ("error", "assert"))
            case "Runtime.exceptionThrown":
                details = event["exceptionDetails"]
                line = f"uncaught: {_format_value(details['exception']) if 'exception' in details else details['text']}"
                self._logs.add("console", self._source(target, details), line, True)
            case "Log.entryAdded" if event["entry"]["source"] != "worker":  # a worker reports for itself
                entry, site = event["entry"], site_of(event["entry"].get("url", ""))
                if not entry["text"].startswith("Failed to load resource"):  # the network log has these
                    site = site if site and site in self._sites.values() else self._sites.get(target, "")
                    self._logs.add("console", site, f"{entry['level']}: {entry['text']}", entry["level"] == "error")
            case "Network.requestWillBeSent":
                self._begin(target, event)
            case "Network.responseReceived":
                self._answered(event["requestId"], event["response"])
            case "Network.loadingFinished":
                self._requests.pop(event["requestId"], None)
            case "Network.loadingFailed" if request := self._requests.pop(event["requestId"], None):
                self.last_failed = request.url if request.is_page else self.last_failed
                cause = self._reason(request.url) or event["errorText"] or event.get("blockedReason", "")
                is_error = event["errorText"] != "net::ERR_ABORTED"  # the page called it off
                self._logs.add("network", request.site, f"{request.method} {request.url} failed: {cause}", is_error)

    def _source(self, target: str, event: Json) -> str:
        frame = self._scripts.get(target, {}).get(event.get("executionContextId", 0), target)
        return self._sites.get(frame, "")

    def _begin(self, target: str, event: Json) -> None:
        number, url, is_page = event["requestId"], event["request"]["url"], event.get("type") == "Document"
        if "redirectResponse" in event:
            self._answered(number, event["redirectResponse"])
        # The browser asks for an icon on its own account.
        if url.startswith("data:") or (url.endswith("/favicon.ico") and event.get("type") == "Other"):
            self._requests.pop(number, None)
            return
        site = site_of(url) if is_page else self._sites.get(event.get("frameId", ""), self._sites.get(target, ""))
        self.last_status = 0 if is_page else self.last_status
        self._requests[number] = _Request(site, event["request"]["method"], url, is_page)
        if len(self._requests) > OPEN_REQUESTS_KEPT:
            del self._requests[next(iter(self._requests))]

    def _answered(self, number: str, response: Json) -> None:
        if request := self._requests.get(number):
            status = response["status"]
            self.last_status = status if request.is_page else self.last_status
            self._logs.add("network", request.site, f"{request.method} {request.url} {status}", status >= 400)


def _format_value(value: Json) -> str:
    """Formats a logged value. Strings that the preview cut are left out, since a cut secret would be missed."""
    if "value" in value:
        return value["value"] if isinstance(value["value"], str) else json.dumps(value["value"])
    if "preview" not in value or value.get("subtype") not in (None, "array"):
        return str(value.get("description", value["type"]))
    fields = {
        each["name"]: "…" if "…" in (v := each.get("value", "")) else v for each in value["preview"]["properties"]
    }
    is_array = value.get("subtype") == "array"
    parts = [shown if is_array else f"{name}: {shown}" for name, shown in fields.items()]
    listed = ", ".join(parts + (["…"] if value["preview"]["overflow"] else []))
    return f"[{listed}]" if is_array else f"{{{listed}}}"
