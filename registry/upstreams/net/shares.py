"""What an upstream's output may take of the loop and of memory. Past it we stop reading, so the upstream waits."""

import asyncio
import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from weakref import WeakKeyDictionary

MESSAGES_A_SECOND = 5000
BYTES_AS_A_MESSAGE = 2048
LARGE_BYTES = 256 * 1024
"""A smaller answer is not counted, and never waits."""
MAX_HELD_BYTES = 32 * 1024 * 1024
"""Of one upstream's large answers. The oldest may go on past it, so that one always ends."""
_SHORTEST_REST_SECONDS = 0.01
_READING = 0.2
"""What it costs to read a byte, against all else that is done with it."""
_PACED_PART = 0.1
"""Of an upstream's timeout. An answer is paced no longer, or our own waits would be blamed on the upstream."""


class Pace:
    """Spreads work over time, in bursts too short for anybody else to notice."""

    def __init__(self, per_second: float = MESSAGES_A_SECOND) -> None:
        self._per_second = per_second
        self._paid_at = 0.0

    def spend(self, amount: float) -> float:
        """For how many seconds to rest now."""
        now = time.monotonic()
        self._paid_at = max(self._paid_at, now) + amount / self._per_second
        return ahead if (ahead := self._paid_at - now) > _SHORTEST_REST_SECONDS else 0

    async def rest(self, amount: float) -> None:
        if amount and (seconds := self.spend(amount)):
            await asyncio.sleep(seconds)


@cache
def pace_of(upstream: str) -> Pace:
    """For all that it sends but answers, over all its connections."""
    return Pace()


class LargeAnswers:
    """Those of one request to the gateway. They count until it is answered: until then they are in memory."""

    def __init__(self, agent_id: int | None = None, delay: Callable[[float], float] = lambda size: 0) -> None:
        self.agent_id, self.delay = agent_id, delay
        """`delay` takes bytes that are about to be worked on, and gives the seconds until it is their agent's turn."""
        self.kept: dict[str, Reservation] = {}
        """The last from each upstream: a script has done with the earlier ones."""
        self.rank: int | None = None
        self.is_open = True

    def release(self) -> None:
        self.is_open = False
        while self.kept:
            self.kept.popitem()[1].release()


LARGE_ANSWERS: ContextVar[LargeAnswers | None] = ContextVar("large_answers", default=None)


class _Room:
    def __init__(self) -> None:
        self.reservations: set[Reservation] = set()
        self.changed = asyncio.Event()

    def announce(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


_rooms: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, _Room]] = WeakKeyDictionary()
_ranks = itertools.count(1)


class Reservation:
    """The memory of one answer, entered while it is being read."""

    def __init__(self, upstream: str, timeout: float = 0) -> None:
        self._upstream, self._timeout = upstream, timeout
        self._room: _Room | None = None
        self._size = self._rank = 0

    def __enter__(self) -> "Reservation":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._room is None:
            return
        request = LARGE_ANSWERS.get()
        if failure or request is None or not request.is_open:
            self.release()
            return
        if earlier := request.kept.get(self._upstream):
            earlier.release()
        request.kept[self._upstream] = self

    async def grow_to(self, size: int) -> None:
        """Returns once more may be read."""
        if size <= LARGE_BYTES:
            return
        more, self._size, room = size - self._size, size, self._room or self._join()
        await self._rest(room, max(more, 0) * _READING)
        while sum(it._size for it in room.reservations) > MAX_HELD_BYTES and any(
            it._rank < self._rank for it in room.reservations
        ):
            await room.changed.wait()

    async def complete(self, size: int) -> None:
        """Returns once it may be parsed."""
        if size > LARGE_BYTES:
            await self._rest(self._room or self._join(), size)

    async def _rest(self, room: _Room, size: float) -> None:
        """Waits for its agent's turn, unless another agent's answer may need the memory that it holds."""

        def is_alone() -> bool:
            return all(it._request.agent_id == self._request.agent_id for it in room.reservations)

        left = self._paced_until - time.monotonic()
        if left > 0 and is_alone() and (seconds := self._request.delay(size)):
            with suppress(TimeoutError):
                async with asyncio.timeout(min(seconds, left)):
                    while is_alone():
                        await room.changed.wait()

    def _join(self) -> _Room:
        # A request keeps one rank at every upstream, so that no two can wait for each other.
        request = self._request = LARGE_ANSWERS.get() or LargeAnswers()
        self._rank = request.rank = request.rank or next(_ranks)
        self._paced_until = time.monotonic() + self._timeout * _PACED_PART
        room = self._room = _rooms.setdefault(asyncio.get_running_loop(), {}).setdefault(self._upstream, _Room())
        room.reservations.add(self)
        room.announce()
        return room

    def release(self) -> None:
        if room := self._room:
            self._room = None
            room.reservations.remove(self)
            room.announce()
