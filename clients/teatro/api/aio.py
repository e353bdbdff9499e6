"""The asyncio API. It has a module of its own, so that `Client` does not load asyncio."""

from teatro.api.methods import ClientMethods
from teatro.sdk.aio import AsyncDriver, AsyncSession


class AsyncClient(AsyncDriver, ClientMethods[AsyncSession]):
    """Has the methods of `Client` as coroutines, and runs any number of tasks at once."""
