"""Prunes what subagents and workers leave on this machine. Work is removed only long after the user was told of it."""

import glob
import os
import shutil
from collections.abc import Collection
from contextlib import suppress

from teatro_actors.executor.git.checkout import Checkout
from teatro_actors.executor.kept import DAY, NAMED, age, is_due, mark_named, prune_kept, remove_stray_marks
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.hosts import KEPT_DAYS
from teatro_core.runtime.errors import TeatroError
from teatro_lib.git.program import checkouts_folder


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
    remove_stray_marks(checkouts)
    prune_kept(workspace.home)
    for folder in glob.glob(glob.escape(workspace.home.file("projects")) + "/*/snapshots"):
        with suppress(OSError):
            if age(folder) > KEPT_DAYS * DAY:
                shutil.rmtree(folder)
                os.unlink(os.path.join(os.path.dirname(folder), "masked"))
    return told


def _sweep_checkout(checkout: Checkout, has_ended: bool) -> list[str]:
    if os.path.exists(checkout.folder + NAMED):
        if checkout.is_prunable and is_due(checkout.folder):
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
