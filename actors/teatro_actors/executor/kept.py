"""Dates the folders that hold work which was not merged. Each stays until long after the user was told of it."""

import glob
import os
import shutil
import time
from contextlib import suppress

from teatro_core.messages.hosts import KEPT_DAYS
from teatro_core.runtime.home import Home

DAY = 86_400
NAMED = ".named"  # The ending of an empty file beside a folder, whose time is when the user heard of the folder.


def prune_kept(home: Home) -> None:
    kept = glob.escape(home.file("projects")) + "/*/kept/*"
    for folder in glob.glob(kept + "/"):
        with suppress(OSError):
            folder = folder.rstrip("/")
            if os.path.exists(folder + NAMED) and is_due(folder):  # What 0.1.0 kept has no mark, and stays.
                shutil.rmtree(folder)
    remove_stray_marks(kept)


def remove_stray_marks(pattern: str) -> None:
    for mark in glob.glob(pattern + NAMED):
        if not os.path.exists(mark.removesuffix(NAMED)):
            with suppress(OSError):
                os.unlink(mark)


def mark_named(folder: str) -> None:
    with open(folder + NAMED, "w"):
        os.utime(folder + NAMED)


def age(path: str) -> float:
    return time.time() - os.lstat(path).st_mtime


def is_due(folder: str) -> bool:
    """The user may have gone on working there."""
    paths = (os.path.join(below, name) for below, _, names in os.walk(folder) for name in names)
    return age(folder + NAMED) > KEPT_DAYS * DAY and all(age(path) > KEPT_DAYS * DAY for path in paths)
