"""Connections that belong to one agent or one conversation each, for upstreams that keep state."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterator

from registry.upstreams.mcp.connection import McpConnection
from registry.upstreams.net.background import Tasks
from registry.upstreams.net.workers import Place, Workers
from registry.upstreams.protocol import Target, Unavailable

_BUSY_RECHECK_SECONDS = 1


class Seats:
    def __init__(self, connect: Callable[[Target], McpConnection]) -> None:
        self._connect = connect
        self._taken: dict[Target, McpConnection] = {}
        self._minders: dict[Target, asyncio.Task[None]] = {}
        self._places: dict[Target, Place] = {}
        self._untold: set[Target] = set()
        self._tasks = Tasks()
        self.workers: Workers | None = None
        """With these, the cap holds over all processes."""

    def __iter__(self) -> Iterator[McpConnection]:
        return iter(self._taken.values())

    def held(self, target: Target) -> McpConnection | None:
        return self._taken.get(target)

    def take(self, target: Target) -> McpConnection:
        """Past the cap the newcomer is refused: making room would destroy another agent's state."""
        if connection := self._taken.get(target):
            connection.used_at = time.monotonic()
            return connection
        if (place := self._place_for(target)) is None:
            whom = "sessions" if target.conversation else "agents"
            raise Unavailable(
                f"Upstream {target.name!r} serves at most {target.max_isolated} {whom} at a time, and is full. "
                f"A place is freed after {target.idle_timeout:g} s without a call.",
                detail="Raise its max_isolated, or lower its idle_timeout.",
            )
        self._places[target] = place
        if place.follows_a_loss:
            self._untold.add(target)
        connection = self._taken[target] = self._connect(target)
        connection.keep()
        self._minders[target] = self._tasks.start(self._close_when_idle(target, connection))
        return connection

    def _place_for(self, target: Target) -> Place | None:
        if self.workers:
            return self.workers.take_place(target.name, f"{target.owner} {target.conversation}", target.max_isolated)
        has_room = sum(other.name == target.name for other in self._taken) < target.max_isolated
        return Place(lambda _: None) if has_room else None

    def tell_of_loss(self, target: Target) -> bool:
        """True once, if its owner's last connection ended with another process."""
        was_lost = target in self._untold
        self._untold.discard(target)
        return was_lost

    def vacate(self, names: Collection[str]) -> None:
        """Close the connections to these upstreams, once their calls in flight end."""
        for target in [target for target in self._taken if target.name in names]:
            self._free(target)

    def end_conversation(self, conversation: str) -> None:
        for target in [target for target in self._taken if target.conversation == conversation]:
            self._free(target)

    def _free(self, target: Target, *, is_expected: bool = True) -> None:
        self._minders.pop(target).cancel()
        self._untold.discard(target)
        self._places.pop(target).leave(is_expected)
        self._tasks.start(self._close_when_done(self._taken.pop(target)))

    async def _close_when_idle(self, target: Target, connection: McpConnection) -> None:
        while (left := target.idle_timeout - connection.idle_seconds) > 0:  # noqa: ASYNC110 - one wake for a whole period
            await asyncio.sleep(left)
        self._free(target)

    @staticmethod
    async def _close_when_done(connection: McpConnection) -> None:
        try:
            while connection.busy:  # noqa: ASYNC110 - rare, and it keeps an event off every call
                await asyncio.sleep(_BUSY_RECHECK_SECONDS)
        finally:
            await connection.aclose()

    async def aclose(self) -> None:
        for target in list(self._taken):
            self._free(target, is_expected=False)
        self.workers = None
        await self._tasks.finish(_BUSY_RECHECK_SECONDS * 10)
