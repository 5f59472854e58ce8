"""Overload is refused at once, so that no queue grows and one agent cannot take the whole process."""

from collections import Counter
from contextvars import Token
from typing import Self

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

    def entering(self) -> "OpenRequest":
        if self._open >= MAX_OPEN:
            raise _overloaded()
        return OpenRequest(self)

    def require_room(self, agent_id: int | None, *, spare: int = 0) -> None:
        """For a request that has entered, once it is known to ask for work."""
        if self._by_agent[agent_id] > MAX_OPEN_FOR_ONE_AGENT + spare:
            message = f"This agent already has {MAX_OPEN_FOR_ONE_AGENT} open requests. Wait for one to end."
            raise HttpError(429, message, headers=_RETRY)


class OpenRequest:
    """It counts while it is entered."""

    def __init__(self, among: OpenRequests) -> None:
        self._among, self._held = among, 0
        self._agent_id: int | None = None
        self._is_counted = False
        self._shares: tuple[Token[str | None], LargeAnswers] | None = None

    def __enter__(self) -> Self:
        self._among._open += 1
        return self

    def count_as(self, agent_id: int | None) -> None:
        self._agent_id, self._is_counted = agent_id, True
        self._among._by_agent[agent_id] += 1
        self._among.require_room(agent_id, spare=_FOR_ENDING_OTHERS)

    def take_shares(self, answers: LargeAnswers) -> None:
        """Counts the request's threads and memory as its agent's."""
        self._shares = PARTY.set(f"agent:{self._agent_id}"), answers
        LARGE_ANSWERS.set(answers)

    def hold_body(self, size: int) -> None:
        if size <= LARGE_BODY_BYTES:
            return
        self._hold(size)
        if self._among._bytes_by_agent[self._agent_id] > MAX_BODY_BYTES_FOR_ONE_AGENT:
            limit = f"{MAX_BODY_BYTES_FOR_ONE_AGENT >> 20} MiB"
            message = f"This agent's open requests would hold more than {limit}. Wait for a large one to end."
            raise HttpError(429, message, headers=_RETRY)
        if self._among._bytes > MAX_BODY_BYTES:
            raise _overloaded()

    def _hold(self, size: int) -> None:
        self._among._bytes += size - self._held
        self._among._bytes_by_agent[self._agent_id] += size - self._held
        self._held = size

    def __exit__(self, *_: object) -> None:
        self._among._open -= 1
        if self._is_counted:
            self._among._by_agent[self._agent_id] -= 1
        if self._held:
            self._hold(0)
        if self._shares:
            end_turn()
            PARTY.reset(self._shares[0])
            self._shares[1].release()


def _overloaded() -> HttpError:
    message = "The gateway is overloaded, so nothing was run. Try again shortly."
    return HttpError(503, message, code=INTERNAL_ERROR, headers=_RETRY)
