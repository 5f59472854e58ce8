"""Overload is refused at once, so that no queue grows and one agent cannot take the whole process."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from mcp_types import INTERNAL_ERROR

from registry.gateway.clients.exchange import HttpError

MAX_OPEN = 2048
MAX_OPEN_FOR_ONE_AGENT = 256
_FOR_ENDING_OTHERS = 32
"""A legacy client cancels, and answers questions, in requests of their own."""
_RETRY = {"retry-after": "1"}


class OpenRequests:
    """The open requests of one process: calls in flight, calls held for a reviewer, and streams."""

    def __init__(self) -> None:
        self._open = 0
        self._by_agent: Counter[int | None] = Counter()

    @contextmanager
    def entering(self) -> Iterator[None]:
        if self._open >= MAX_OPEN:
            message = "The gateway is overloaded, so nothing was run. Try again shortly."
            raise HttpError(503, message, code=INTERNAL_ERROR, headers=_RETRY)
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1

    @contextmanager
    def entering_as(self, agent_id: int | None) -> Iterator[None]:
        self._by_agent[agent_id] += 1
        try:
            self.require_room(agent_id, spare=_FOR_ENDING_OTHERS)
            yield
        finally:
            self._by_agent[agent_id] -= 1

    def require_room(self, agent_id: int | None, *, spare: int = 0) -> None:
        """For a request that has entered, once it is known to ask for work."""
        if self._by_agent[agent_id] > MAX_OPEN_FOR_ONE_AGENT + spare:
            message = f"This agent already has {MAX_OPEN_FOR_ONE_AGENT} open requests. Wait for one to end."
            raise HttpError(429, message, headers=_RETRY)
