"""How many scripts one process runs at once. An agent's scripts stand in line behind its own, not behind others'."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

MAX_RUNNING = 32
MAX_RUNNING_FOR_ONE_AGENT = 4
MAX_WAIT_SECONDS = 15


class NoSlot(Exception):
    """Says why, in words for the agent."""


class ScriptSlots:
    def __init__(self) -> None:
        self._all = asyncio.Semaphore(MAX_RUNNING)
        self._by_holder: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def taken(self, holder: str) -> AsyncIterator[None]:
        own = self._by_holder.setdefault(holder, asyncio.Semaphore(MAX_RUNNING_FOR_ONE_AGENT))
        why = f"You already have {MAX_RUNNING_FOR_ONE_AGENT} scripts running. Wait for one to end."
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(MAX_WAIT_SECONDS):
                    await held.enter_async_context(own)
                    why = "The gateway is running as many scripts as it can. Try again shortly."
                    await held.enter_async_context(self._all)
            except TimeoutError:
                raise NoSlot(why) from None
            yield
