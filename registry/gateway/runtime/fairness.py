"""Each agent's share of the event loop and of its threads, so that a busy one waits behind itself."""

import asyncio
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ParamSpec, TypeVar

from registry.upstreams.net.shares import Pace

P = ParamSpec("P")
T = TypeVar("T")

TURNS_FOR_ONE_AGENT = 4
TURN_SECONDS = 0.025
"""A request that has neither ended nor begun to wait by then is waiting all the same: for its body, or as a stream."""
COMPANY_SECONDS = 2
"""An agent takes turns only if another has made a request this recently."""
BYTES_A_SECOND = 40 * 1024 * 1024
THREADS = 16
THREADS_FOR_ONE_PARTY = 2

PARTY: ContextVar[str | None] = ContextVar("party", default=None)
"""The agent or the upstream for whose sake the work is done."""
_TURN: ContextVar["_Turn | None"] = ContextVar("turn", default=None)


class _Turn:
    def __init__(self, turns: asyncio.Semaphore) -> None:
        self._turns, self._loop = turns, asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = self._loop.call_later(TURN_SECONDS, self.end)

    def end(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._loop.call_soon(self._turns.release)  # Not at once, or requests that never wait would never yield.


class Turns:
    """Lets an agent begin only a few requests at a time. Those that wait for an upstream or a person do not count."""

    def __init__(self) -> None:
        self._turns: dict[int | None, asyncio.Semaphore] = defaultdict(partial(asyncio.Semaphore, TURNS_FOR_ONE_AGENT))
        self._paces: dict[int | None, Pace] = defaultdict(partial(Pace, BYTES_A_SECOND))
        self._last_agent: int | None = None
        self._last_at = self._another_at = float("-inf")

    def _has_company(self, agent_id: int | None) -> bool:
        seen_at = self._another_at if agent_id == self._last_agent else self._last_at
        return time.monotonic() - seen_at < COMPANY_SECONDS

    async def take(self, agent_id: int | None) -> None:
        """The turn lasts until `end_turn`."""
        if agent_id != self._last_agent:
            self._last_agent, self._another_at = agent_id, self._last_at
        self._last_at = time.monotonic()
        if self._last_at - self._another_at < COMPANY_SECONDS:
            await self._turns[agent_id].acquire()
            _TURN.set(_Turn(self._turns[agent_id]))

    def delay(self, agent_id: int | None, size: float) -> float:
        """Before work on a large request or answer: the seconds that wait out the agent's earlier ones."""
        return max(self._paces[agent_id].spend(size) - size / BYTES_A_SECOND, 0) if self._has_company(agent_id) else 0


def end_turn() -> None:
    if turn := _TURN.get():
        turn.end()


@dataclass
class _Lane:
    running: int = 0
    waiting: deque[tuple[Future[Any], Callable[[], Any]]] = field(default_factory=deque)


class FairThreads(ThreadPoolExecutor):
    """The loop's default pool. No party can fill it: the rest of its work waits in a queue of its own."""

    def __init__(self) -> None:
        super().__init__(THREADS, thread_name_prefix="gateway-work")
        self._lanes: dict[str, _Lane] = {}
        self._guard = threading.Lock()

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if (party := PARTY.get()) is None:
            return super().submit(work, *args, **kwargs)
        future: Future[T] = Future()
        with self._guard:
            lane = self._lanes.setdefault(party, _Lane())
            lane.waiting.append((future, partial(work, *args, **kwargs)))
            if lane.running < THREADS_FOR_ONE_PARTY:
                super().submit(self._drain, party, lane)
                lane.running += 1
        return future

    def _drain(self, party: str, lane: _Lane) -> None:
        """Does one piece, and goes to the back of the pool's queue for the next."""
        with self._guard:
            future, work = lane.waiting.popleft() if lane.waiting else (None, None)
        if future and work and future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
        with self._guard:
            try:
                if lane.waiting:
                    super().submit(self._drain, party, lane)
                    return
            except RuntimeError:  # The pool has been shut down.
                while lane.waiting:
                    lane.waiting.popleft()[0].cancel()
            lane.running -= 1
            if not lane.running:
                del self._lanes[party]
