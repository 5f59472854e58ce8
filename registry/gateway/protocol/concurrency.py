"""Overload is refused at once, so that no queue grows and one agent cannot take the whole process."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mcp_types import INTERNAL_ERROR

from registry.gateway.clients.exchange import HttpError
from registry.gateway.runtime.fairness import PARTY, end_turn
from registry.upstreams.net.shares import LARGE_ANSWERS, LargeAnswers

MAX_OPEN = 2048
MAX_OPEN_FOR_ONE_AGENT = 256
MAX_BODY_BYTES = 256 * 1024 * 1024
MAX_BODY_BYTES_FOR_ONE_AGENT = 64 * 1024 * 1024
LARGE_BODY_BYTES = 64 * 1024
"""Smaller bodies are bounded by their number."""
_FOR_ENDING_OTHERS = 32
"""A legacy client cancels, and answers questions, in requests of their own."""
_RETRY = {"retry-after": "1"}


class OpenRequests:
    """The open requests of one process: calls in flight, calls held for a reviewer, and streams."""

    def __init__(self) -> None:
        self._open = 0
        self._by_agent: Counter[int | None] = Counter()
        self._bytes = 0
        self._bytes_by_agent: Counter[int | None] = Counter()

    @contextmanager
    def entering(self) -> Iterator[None]:
        if self._open >= MAX_OPEN:
            raise _overloaded()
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

    @contextmanager
    def sharing(self, agent_id: int | None) -> Iterator[Callable[[int], None]]:
        """Counts the request's threads and memory as its agent's. Gives the function that takes its body's size."""
        held = 0

        def hold_body(size: int) -> None:
            nonlocal held
            if size <= LARGE_BODY_BYTES:
                return
            self._bytes += size - held
            self._bytes_by_agent[agent_id] += size - held
            held = size
            if self._bytes_by_agent[agent_id] > MAX_BODY_BYTES_FOR_ONE_AGENT:
                limit = f"{MAX_BODY_BYTES_FOR_ONE_AGENT >> 20} MiB"
                message = f"This agent's open requests would hold more than {limit}. Wait for a large one to end."
                raise HttpError(429, message, headers=_RETRY)
            if self._bytes > MAX_BODY_BYTES:
                raise _overloaded()

        party, answers = PARTY.set(f"agent:{agent_id}"), LargeAnswers()
        LARGE_ANSWERS.set(answers)
        try:
            yield hold_body
        finally:
            end_turn()
            answers.release()
            PARTY.reset(party)
            self._bytes -= held
            self._bytes_by_agent[agent_id] -= held

    def require_room(self, agent_id: int | None, *, spare: int = 0) -> None:
        """For a request that has entered, once it is known to ask for work."""
        if self._by_agent[agent_id] > MAX_OPEN_FOR_ONE_AGENT + spare:
            message = f"This agent already has {MAX_OPEN_FOR_ONE_AGENT} open requests. Wait for one to end."
            raise HttpError(429, message, headers=_RETRY)


def _overloaded() -> HttpError:
    message = "The gateway is overloaded, so nothing was run. Try again shortly."
    return HttpError(503, message, code=INTERNAL_ERROR, headers=_RETRY)
