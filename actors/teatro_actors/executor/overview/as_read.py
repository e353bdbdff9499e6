"""Counts the lines that an overview showed as read, once the kernel has chosen the task's session."""

from msgspec.structs import replace

from teatro_actors.executor.overview.part import Part
from teatro_actors.executor.workspace import Workspace


def record(parts: list[Part], workspace: Workspace) -> None:
    """The kernel lists a part's key among the visible calls for as long as the history holds the part."""
    for part in parts:
        if quote := part.quote:
            from teatro_actors.executor.files.numbering import Numbering
            from teatro_actors.executor.files.seen import Seen

            own = replace(workspace, call_key=part.key)
            seen = Seen(own)
            may_be_staged = workspace.options.mode == "plan" and seen.state(quote.path, quote.data) == "changed"
            if not may_be_staged:  # The overview showed the file on disk, and file tools see the staged one.
                seen.shown(quote.path, quote.data, quote.runs, quote.total)
                Numbering(own).shown(quote.path, quote.data, quote.runs)
