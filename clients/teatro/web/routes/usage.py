"""What was spent."""

import contextlib
from typing import Annotated

from msgspec import Meta

from teatro.services.usage import days_ago
from teatro.web.daemon import Daemon
from teatro.web.registry import route
from teatro_lib.usage import Grouping, Spending, UsageLedger


@route("GET", "/v1/usage")
async def usage(daemon: Daemon, by: Grouping = "day", days: Annotated[int, Meta(ge=1, le=3650)] = 30) -> list[Spending]:
    """The project's requests, tokens and cost, as `teatro stats --project` counts them."""
    with contextlib.closing(UsageLedger(daemon.home)) as ledger:
        return ledger.grouped(by, days_ago(days), daemon.project)
