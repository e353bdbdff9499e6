"""Who made the changes between two looks at the project. None stands for the user."""

from typing import NamedTuple


class Author(NamedTuple):
    """The fields are those that a `Change` gets."""

    unsure: bool = False
    note: str = ""


TASK = Author()
LONG_COMMAND = Author(note="changed during a long command; if you edited it then, redo brings that back")
WORKER = Author(note="changed while a worker shared this folder; if you edited it then, redo brings that back")
JOB = Author(True, "changed between two calls, by you or by a background job")
UNSEEN = Author(True, "changed in a way that does not show by whom, such as through a hard link or a memory map")
RESTARTED = Author(True, "changed while Teatro was not following the task")
AFTER_THE_END = Author(True, "may have changed after the task ended")
