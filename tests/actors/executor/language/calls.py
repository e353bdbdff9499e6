"""Calls a tool that changes files, as the kernel calls it."""

from teatro_core.messages.tools import InspectCall
from tests.actors.executor.driver import shown


def change(lsp, name, staged=False, **arguments):
    """As the kernel does it: inspected, and then run with the intent that was seen."""
    request = lsp.request(name, arguments)
    seen = lsp.ask(
        InspectCall(
            session=lsp.session,
            task=lsp.task,
            turn=request.turn,
            call=request.call,
            folder=lsp.folder,
            staged=staged,
        )
    )
    return shown(seen.failure) or lsp.call(name, arguments, intent=seen.intent, staged=staged)
