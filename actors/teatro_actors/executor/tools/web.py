"""`web_fetch` and `web_search`. They change nothing here, but what they send leaves the machine, so they ask."""

from typing import Annotated, Literal

from msgspec import Meta

from teatro_actors.executor.tool import Preview, Tool
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Intent, Output
from teatro_lib.toolkit.spec import UrlArgument


class WebFetch(Arguments, frozen=True):
    """Get a web page as Markdown or raw, or a text file or an image. A long page goes on at byte `offset`."""

    url: UrlArgument
    format: Literal["markdown", "raw"] = "markdown"
    offset: Annotated[int, Meta(ge=0)] = 0


class WebSearch(Arguments, frozen=True):
    """Search the web. Gives titles, addresses and snippets; web_fetch reads a page."""

    query: Annotated[str, Meta(max_length=400)]
    count: Annotated[int, Meta(ge=1, le=20)] = 10


async def web_fetch(arguments: WebFetch, workspace: Workspace) -> Output:
    from teatro_actors.executor.web.fetch import fetch

    return await fetch(arguments.url, arguments.format == "raw", arguments.offset, workspace)


async def preview_fetch(arguments: WebFetch, workspace: Workspace) -> Preview:
    from teatro_actors.executor.web.fetch import own_addresses

    return Preview(Intent(is_own_server=bool(own_addresses(arguments.url, workspace))))


async def web_search(arguments: WebSearch, workspace: Workspace) -> Output:
    from teatro_actors.executor.web.search import search

    return await search(arguments.query, arguments.count, workspace)


TOOLS = (
    Tool("web_fetch", WebFetch, "execute", web_fetch, preview_fetch, traits=("at_home", "fetches")),
    Tool("web_search", WebSearch, "execute", web_search, traits=("at_home", "fetches"), needs=("search_key",)),
)
