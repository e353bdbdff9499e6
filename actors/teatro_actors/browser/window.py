"""What a back end gives one session."""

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
    """`current` is the tab in which the session works. `lock` lets one action run at a time."""

    def __init__(self) -> None:
        self.current: int | None = None
        self.rules = SiteRules()
        self.lock = asyncio.Lock()

    @abstractmethod
    async def tabs(self) -> list[TabInfo]:
        """This touches no page."""

    @abstractmethod
    def held(self, tab: int) -> Tab | None:
        """The tab, if the session works in it already."""

    @abstractmethod
    async def take(self, tab: int, show: bool = False) -> Tab:
        """Make it the current one."""

    @abstractmethod
    async def visit(self, url: str) -> Tab:
        """Check that `url` may be opened, and take the tab in which to open it."""

    @abstractmethod
    async def close(self) -> None:
        """The session is over."""

    def why_failed(self, url: str) -> str:
        """What the back end knows about a page that did not load."""
        return ""

    async def follow_new_tab(self) -> Tab | None:
        """The tab that the page has just opened, if the session moves there by itself."""
        return None

    def trouble(self, site: str) -> str:
        """A line on the errors that came since it was last asked."""
        return ""
