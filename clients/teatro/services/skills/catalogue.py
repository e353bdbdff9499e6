"""Searches the public catalogue of skills."""

import re
import time
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from teatro.services.skills.sources import CATALOGUE_ENTRY, slug
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.util.http import client, httpx

ADDRESS = "https://skills.sh"
ADDRESS_VARIABLE = "TEATRO_SKILLS_URL"
MAX_ANSWER_SIZE = 2_000_000
PATIENCE = 30


class Listing(Struct, frozen=True):
    """`source` is what `skills install` takes."""

    name: str
    source: str
    installs: int


class _Row(Struct, rename="camel"):
    name: str
    skill_id: str | None = None
    source: str | None = None
    installs: int | None = None


class _Answer(Struct):
    skills: list[_Row]


def search(query: str, limit: int, variables: Mapping[str, str]) -> list[Listing]:
    """Lists the most installed first. It leaves out entries that are not on GitHub, which cannot be installed."""
    query = query.strip()
    if not 2 <= len(query) <= 200 or not query.isprintable():
        raise UsageError("Search for 2 to 200 characters of plain text.")
    address = (variables.get(ADDRESS_VARIABLE) or ADDRESS).rstrip("/")
    try:
        answer = msgspec.json.decode(_get(f"{address}/api/search", query, limit, variables), type=_Answer)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, msgspec.DecodeError, RecursionError) as error:
        raise TeatroError(
            f"The catalogue of skills gave no usable answer ({error}). Try again later, or check {ADDRESS_VARIABLE}."
        ) from None
    listings = [
        Listing(row.name, f"{row.source}@{slug(row.skill_id or row.name)}", row.installs or 0)
        for row in answer.skills
        if re.fullmatch(CATALOGUE_ENTRY, row.source or "")
    ]
    return sorted(listings, key=lambda listing: -listing.installs)[:limit]


def _get(url: str, query: str, limit: int, variables: Mapping[str, str]) -> bytearray:
    body, deadline = bytearray(), time.monotonic() + PATIENCE
    with (
        client(variables, PATIENCE, follow_redirects=True) as http,
        http.stream("GET", url, params={"q": query, "limit": limit}) as response,
    ):
        if response.status_code != 200:
            raise ValueError(f"status {response.status_code}")
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_ANSWER_SIZE or time.monotonic() > deadline:
                raise ValueError("it is too long")
    return body
