"""Offers the `web_fetch` tool."""

import asyncio
from collections.abc import Mapping

from teatro_actors.executor.excerpts import cut_before, excerpt
from teatro_actors.executor.spool import Whole
from teatro_actors.executor.tool import ToolError, text
from teatro_actors.executor.web.charset import page_text
from teatro_actors.executor.web.markdown import to_markdown
from teatro_actors.executor.web.transfer import online, send
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Output, Text
from teatro_core.util.addresses import AddressError, Guard, Resolver, origin, parse_url, system_resolver
from teatro_core.util.http import httpx, proxy_for
from teatro_core.util.images import as_image
from teatro_lib.policy.rules import names_tool

MAX_REDIRECTS = 5
PAGES_KEPT = 3
ERROR_BYTES = 2000  # of the page that comes with a failure
HTML_TYPES = ("text/html", "application/xhtml+xml")


class LongPages(dict[tuple[str, bool], bytes]):
    """Keeps a session's long pages, so that the parts of one fit together and it is fetched once."""


def own_addresses(address: str, workspace: Workspace) -> list[str]:
    """Returns the IP addresses to connect to if this is one of the session's own servers, or else none."""
    try:
        url = parse_url(address)
    except AddressError:
        return []
    if workspace.network is None:
        return []
    own = workspace.network.own_addresses(url.port or (443 if url.scheme == "https" else 80))
    return [each for each in own if url.host in ("localhost", each)]


async def fetch(
    address: str, raw: bool, offset: int, workspace: Workspace, resolve: Resolver = system_resolver
) -> Output:
    url, pages, limit = parse_url(address), workspace.state(LongPages), workspace.output_limit
    name = str(url), raw
    if offset and name in pages:
        return Output(text=_part(pages[name], offset, limit))
    features = workspace.options.features
    guard = Guard(features.private_origins, resolve)
    if own := own_addresses(address, workspace):
        guard = Guard([origin(url)], lambda _: asyncio.sleep(0, own))
    has_rules = any(
        rule.action != "allow" and names_tool(rule.tool, "web_fetch") for rule in workspace.options.policy.rules
    )
    async with online(workspace, features.fetch_seconds) as variables:
        response = await _follow(url, guard, variables, raw, has_rules, features.fetch_bytes)
        if response.has_redirect_location:
            target = _target(response, guard)
            return Output(text=text(f"The page redirects to {target}\nCall web_fetch with that address to read it."))
        if response.is_success and (image := as_image("The file", response.content)):
            return Output(text=text(f"{image.media_type}, {len(response.content)} bytes"), images=(image,))
        page = await _readable(response, raw)
    if not response.is_success:
        start = excerpt(Whole(page), 0, min(len(page), ERROR_BYTES))
        raise ToolError(f"The server answered {response.status_code} {response.reason_phrase}.\n", start)
    pages.pop(name, None)
    if len(page) > limit:
        pages[name] = page
        if len(pages) > PAGES_KEPT:
            del pages[next(iter(pages))]
    if not page.strip():
        return Output(text=text('The page has no text. Scripts are not run; format "raw" shows its source.'))
    moved = text(f"[Redirected to {response.url}]\n") if response.url != url else ()
    return Output(text=moved + _part(page, offset, limit))


async def _follow(
    url: httpx.URL, guard: Guard, variables: Mapping[str, str], raw: bool, has_rules: bool, largest: int
) -> httpx.Response:
    """Stops at a redirect that the gate has to judge: one to another host, or any where rules restrict addresses."""
    accept = "*/*" if raw else "text/markdown, text/html;q=0.9, */*;q=0.8"
    for _ in range(MAX_REDIRECTS + 1):
        proxied = proxy_for(url, variables) is not None
        addresses = await guard.check(url, proxied=proxied)
        request = httpx.Request("GET", url, headers={"accept": accept})
        response = await send(request, variables, () if proxied else addresses, largest)
        if not response.has_redirect_location:
            return response
        target = _target(response, guard)
        if has_rules or target.netloc != url.netloc or target.scheme not in (url.scheme, "https"):
            return response
        url = target
    raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times. It may need cookies or a login.")


def _target(redirect: httpx.Response, guard: Guard) -> httpx.URL:
    try:
        target = parse_url(str(redirect.url.join(redirect.headers["location"])))
        guard.screen(target)
    except (AddressError, httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"The page redirects to an address that cannot be fetched. {error}") from None
    return target


async def _readable(response: httpx.Response, raw: bool) -> bytes:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    content = page_text(response.content, response.charset_encoding, kind)
    if "\0" in content or kind == "application/pdf":
        raise ToolError(
            f"The answer (status {response.status_code}, {kind or 'no type'}, {len(response.content)} bytes) "
            "is neither text nor an image. Download it with bash instead."
        )
    if raw or kind not in HTML_TYPES:
        return content.encode(errors="replace")
    markdown = await to_markdown(content, str(response.url))
    if markdown is None:
        raise ToolError('The page could not be turned into Markdown. Fetch it with format "raw".')
    return markdown


def _part(page: bytes, offset: int, limit: int) -> Text:
    if offset >= len(page):
        raise ToolError(f"The offset is past the end: the page has {len(page)} bytes.")
    whole = Whole(page)
    end = len(page) if offset + limit >= len(page) else cut_before(whole, offset + limit, offset)
    more = [f"\n[{len(page) - end} more bytes; call web_fetch again with offset {end}.]"] if end < len(page) else []
    return text(excerpt(whole, offset, end), *more)
