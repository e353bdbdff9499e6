"""Says how much a search found beyond what its result shows, and where."""

import os
import time
from collections import Counter
from collections.abc import Iterable

from teatro_actors.executor.files.paths import shown
from teatro_actors.executor.workspace import Workspace

MAX_PLACES = 8
MAX_SECONDS = 2.0


def overflow_note(rest: Iterable[tuple[str, int]], unit: str, workspace: Workspace) -> str:
    """`rest` has each file that is left out, with its number of `unit`. A slow count is cut short."""
    counts: dict[str, int] = {}
    deadline, qualifier = time.monotonic() + MAX_SECONDS, ""
    for path, count in rest:
        if count > 0:
            counts[path] = count
        if time.monotonic() > deadline:
            qualifier = "at least "
            break
    if not counts:
        return "[There may be more matches: narrow the search.]\n" if qualifier else "[Only context is left out.]\n"
    places = _places(counts)
    listed = ", ".join(f"{shown(place, workspace)} ({count})" for place, count in places.most_common(MAX_PLACES))
    if len(places) > MAX_PLACES:
        listed += f" and {len(places) - MAX_PLACES} more places"
    return f"[There are more matches: {qualifier}{places.total()} {unit} in {listed}. Narrow the search.]\n"


def _places(counts: dict[str, int]) -> Counter[str]:
    """Groups the files by folder, as deeply as the list stays short."""
    if len(counts) <= MAX_PLACES:
        return Counter(counts)
    common = os.path.commonpath(list(counts)).rstrip("/").count("/") + 1
    best = _grouped(counts, common + 1)
    for depth in range(common + 2, common + 5):
        if len(deeper := _grouped(counts, depth)) <= 2 * MAX_PLACES:
            best = deeper
    return best


def _grouped(counts: dict[str, int], depth: int) -> Counter[str]:
    places: Counter[str] = Counter()
    for path, count in counts.items():
        parts = path.split("/")
        places["/".join(parts[:depth]) + "/" if len(parts) > depth else path] += count
    return places
