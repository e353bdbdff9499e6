"""The Teatro SDK: `teatro.run("goal")`, or `Client` and `AsyncClient` for events and approvals.

The command's entry point lives in this package and must load in a millisecond, so each name is imported on first use.
"""

import sys

NEEDS_WSL = "Teatro does not run on Windows itself. Run `wsl --install`, then install and use Teatro inside WSL."

TYPE_CHECKING = False
if TYPE_CHECKING:
    from teatro.api.aio import AsyncClient
    from teatro.api.sync import Client, run
    from teatro.sdk.aio import AsyncSession
    from teatro.sdk.result import Result
    from teatro.sdk.sync import Session
    from teatro_core.messages import events
    from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError

__all__ = [
    "AsyncClient",
    "AsyncSession",
    "Client",
    "NotFoundError",
    "Result",
    "Session",
    "TeatroError",
    "UsageError",
    "events",
    "run",
]

_MODULES = {
    "teatro.api.aio": ("AsyncClient",),
    "teatro.api.sync": ("Client", "run"),
    "teatro.sdk.aio": ("AsyncSession",),
    "teatro.sdk.result": ("Result",),
    "teatro.sdk.sync": ("Session",),
    "teatro_core.runtime.errors": ("NotFoundError", "TeatroError", "UsageError"),
    "teatro_core.messages": ("events",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                if sys.platform == "win32":
                    raise ImportError(NEEDS_WSL)
                return getattr(__import__(module, fromlist=[name]), name)
        raise AttributeError(f"module 'teatro' has no attribute {name!r}")
