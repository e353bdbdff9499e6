"""What was spent."""

from typing import Annotated

from msgspec import Meta

from teatro.web.daemon import Daemon
from teatro.web.registry import route
from teatro_lib.usage import Grouping, Spending


@route("GET", "/v1/usage")
async def usage(daemon: Daemon, by: Grouping = "day", days: Annotated[int, Meta(ge=1, le=3650)] = 30) -> list[Spending]:
    """The project's requests, tokens and cost, as `teatro stats --project` counts them."""
    return await daemon.client.usage(by, days, project=True)
