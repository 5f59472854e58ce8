"""Connections that belong to one agent each, for upstreams that keep state."""

import asyncio
import time
from collections.abc import Callable, Collection

from registry.upstreams.mcp.connection import McpConnection
from registry.upstreams.net.background import Tasks
from registry.upstreams.protocol import Target, Unavailable

_BUSY_RECHECK_SECONDS = 1


class Seats:
    def __init__(self, connect: Callable[[Target], McpConnection]) -> None:
        self._connect = connect
        self._taken: dict[Target, McpConnection] = {}
        self._minders: dict[Target, asyncio.Task[None]] = {}
        self._tasks = Tasks()

    def held(self, target: Target) -> McpConnection | None:
        return self._taken.get(target)

    def take(self, target: Target) -> McpConnection:
        """Past the cap the newcomer is refused: making room would destroy another agent's state."""
        if connection := self._taken.get(target):
            connection.used_at = time.monotonic()
            return connection
        if sum(other.name == target.name for other in self._taken) >= target.max_isolated:
            raise Unavailable(
                f"Upstream {target.name!r} serves at most {target.max_isolated} agents at a time, and is full. "
                f"A place is freed after {target.idle_timeout:g} s without a call.",
                detail="Raise its max_isolated, or lower its idle_timeout.",
            )
        connection = self._taken[target] = self._connect(target)
        connection.keep()
        self._minders[target] = self._tasks.start(self._close_when_idle(target, connection))
        return connection

    def vacate(self, names: Collection[str]) -> None:
        """Close the connections to these upstreams, once their calls in flight end."""
        for target in [target for target in self._taken if target.name in names]:
            self._minders.pop(target).cancel()
            self._tasks.start(self._close_when_done(self._taken.pop(target)))

    async def _close_when_idle(self, target: Target, connection: McpConnection) -> None:
        while (left := target.idle_timeout - connection.idle_seconds) > 0:  # noqa: ASYNC110 - one wake for a whole period
            await asyncio.sleep(left)
        del self._taken[target], self._minders[target]
        await self._close_when_done(connection)

    @staticmethod
    async def _close_when_done(connection: McpConnection) -> None:
        try:
            while connection.busy:  # noqa: ASYNC110 - rare, and it keeps an event off every call
                await asyncio.sleep(_BUSY_RECHECK_SECONDS)
        finally:
            await connection.aclose()

    async def aclose(self) -> None:
        self.vacate({target.name for target in self._taken})
        await self._tasks.finish(_BUSY_RECHECK_SECONDS * 10)
