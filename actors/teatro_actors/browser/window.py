"""Defines what the user's browser and the isolated one each offer to a session."""

import asyncio
from abc import ABC, abstractmethod

from msgspec import Struct

from teatro_actors.browser.site_rules import SiteRules
from teatro_actors.browser.tab import Tab


class TabInfo(Struct, frozen=True):
    """A tab that is `taken` belongs to another session."""

    id: int
    url: str
    title: str = ""
    active: bool = False
    taken: bool = False


class Window(ABC):
    """Holds one session's tabs. It works in `current`, and `lock` lets one action run at a time."""

    def __init__(self) -> None:
        self.current: int | None = None
        self.rules = SiteRules()
        self.lock = asyncio.Lock()

    @abstractmethod
    async def tabs(self) -> list[TabInfo]:
        """Lists the tabs without touching any page."""

    @abstractmethod
    def held(self, tab: int) -> Tab | None:
        """Returns the tab, if the session works in it already."""

    @abstractmethod
    async def take(self, tab: int, show: bool = False) -> Tab:
        """Makes a tab the current one."""

    @abstractmethod
    async def visit(self, url: str) -> Tab:
        """Check that `url` may be opened, and take the tab in which to open it."""

    @abstractmethod
    async def close(self) -> None:
        """Releases the tabs when the session ends."""

    def why_failed(self, url: str) -> str:
        """Explains why a page did not load, if that is known."""
        return ""

    async def follow_new_tab(self) -> Tab | None:
        """Moves to the tab that the page has just opened and returns it, if this browser does so."""
        return None

    def new_errors(self, site: str) -> str:
        """Counts, in one line, the errors that were logged since the last call."""
        return ""
