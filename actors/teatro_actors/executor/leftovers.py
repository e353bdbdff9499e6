"""Prunes what subagents and workers leave on this machine. Work is removed only long after the user was told of it."""

import glob
import os
import shutil
import time
from collections.abc import Collection
from contextlib import suppress

from teatro_actors.executor.git.checkout import Checkout
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.hosts import KEPT_DAYS
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.home import Home
from teatro_lib.git.program import checkouts_folder

DAY = 86_400
NAMED = ".named"  # The ending of an empty file beside a folder, whose time is when the user heard of the folder.


def sweep(workspace: Workspace, running: Collection[str], ended: Collection[str]) -> list[str]:
    """Returns what to tell the user. `running` and `ended` are the tasks of which this executor knows that."""
    told, own = [], checkouts_folder("checkouts", workspace.home, workspace.options.project, workspace.variables)
    live, over = (tuple(f"{task}-" for task in tasks) for tasks in (running, ended))
    checkouts = glob.escape(os.path.dirname(own)) + "/*/*"
    for folder in glob.glob(checkouts + "/"):
        parent, name = os.path.split(folder.rstrip("/"))
        with suppress(OSError, TeatroError):
            # Another project's checkout may belong to a broker with another home.
            if not name.startswith(live) and (parent == own or age(folder) > DAY):
                told += _sweep_checkout(Checkout(name, workspace, parent), name.startswith(over))
    _remove_stray_marks(checkouts)
    prune_kept(workspace.home)
    for folder in glob.glob(glob.escape(workspace.home.file("projects")) + "/*/snapshots"):
        with suppress(OSError):
            if age(folder) > KEPT_DAYS * DAY:
                shutil.rmtree(folder)
                os.unlink(os.path.join(os.path.dirname(folder), "masked"))
    return told


def prune_kept(home: Home) -> None:
    kept = glob.escape(home.file("projects")) + "/*/kept/*"
    for folder in glob.glob(kept + "/"):
        with suppress(OSError):
            folder = folder.rstrip("/")
            if os.path.exists(folder + NAMED) and _is_due(folder):  # What 0.1.0 kept has no mark, and stays.
                shutil.rmtree(folder)
    _remove_stray_marks(kept)


def _remove_stray_marks(pattern: str) -> None:
    for mark in glob.glob(pattern + NAMED):
        if not os.path.exists(mark.removesuffix(NAMED)):
            with suppress(OSError):
                os.unlink(mark)


def mark_named(folder: str) -> None:
    with open(folder + NAMED, "w"):
        os.utime(folder + NAMED)


def age(path: str) -> float:
    return time.time() - os.lstat(path).st_mtime


def _sweep_checkout(checkout: Checkout, has_ended: bool) -> list[str]:
    if os.path.exists(checkout.folder + NAMED):
        if checkout.is_prunable and _is_due(checkout.folder):
            checkout.remove()
    elif _holds_work(checkout):
        mark_named(checkout.folder)
        fate = f"is removed after {KEPT_DAYS} days without a change"
        if not checkout.is_prunable:
            fate = "stays until you delete it"
        return [f"A subagent's work that was never merged is in {checkout.tree}. It {fate}."]
    elif not checkout.is_prunable:
        mark_named(checkout.folder)  # This spares later tasks the search.
    elif has_ended or age(checkout.folder) > DAY:
        checkout.remove()
    return []


def _holds_work(checkout: Checkout) -> bool:
    try:
        return checkout.exists and bool(checkout.changed() or checkout.ignored_output() or checkout.commits())
    except TeatroError:  # Git cannot tell, as when the project is gone.
        return True


def _is_due(folder: str) -> bool:
    """The user may have gone on working there."""
    paths = (os.path.join(below, name) for below, _, names in os.walk(folder) for name in names)
    return age(folder + NAMED) > KEPT_DAYS * DAY and all(age(path) > KEPT_DAYS * DAY for path in paths)
