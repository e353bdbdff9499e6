"""Says who made the changes between two looks at the project. None stands for the user."""

from typing import NamedTuple


class Author(NamedTuple):
    """Says whether a change may be someone else's, and why. Each `Change` gets these fields."""

    unsure: bool = False
    note: str = ""


TASK = Author()
LONG_COMMAND = Author(True, "changed during a long call, by it or by you")
WORKER = Author(True, "changed while a worker shared this folder, by it or by you")
JOB = Author(True, "changed between two calls, by you or by a background job")
UNSEEN = Author(True, "changed in a way that does not show by whom, such as through a memory map")
MAPPED = Author(True, "is mapped into a program's memory, through which you may have written too")
RESTARTED = Author(True, "changed while Teatro was not following the task")
AFTER_THE_END = Author(True, "may have changed after the task ended")
