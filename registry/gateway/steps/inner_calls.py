"""Calls that the gateway makes to answer an agent's call. Each takes the whole pipeline, as that agent."""

import asyncio
import time

from registry.gateway.attempt import Attempt
from registry.gateway.steps.ending import Run
from registry.models import Outcome
from registry.policy.text.jsontext import Json, storable
from registry.policy.tools.served import ServedTool

CONCURRENCY = 8
MAX_SECONDS = 40
"""No inner call starts after this, so that an answer, if only an incomplete one, comes before clients give up."""
_FINAL = {Outcome.BUDGET_EXCEEDED, Outcome.BLOCKED, Outcome.UPSTREAM_UNAVAILABLE, Outcome.LOOP_DETECTED}


class InnerFailure(Exception):
    """Says why, in words for the agent."""


class InnerCalls:
    def __init__(self, outer: Attempt, run: Run) -> None:
        self._outer, self._run = outer, run
        self._slots = asyncio.Semaphore(CONCURRENCY)
        self._refused: dict[str, str] = {}

    def served(self, key: str) -> ServedTool:
        return self._outer.live.surface(self._outer.caller).by_key[key]

    async def make(self, key: str, arguments: Json) -> Json:
        """After a refusal that the next call would meet too, no more are made to that tool."""
        tool = self.served(key).tool
        async with self._slots:
            if key in self._refused:
                raise InnerFailure(self._refused[key])
            if self._outer.is_stopped or time.perf_counter() - self._outer.started > MAX_SECONDS:
                raise InnerFailure("the time for one call ran out.")
            sent = {name: value for name, value in arguments.items() if name not in tool.supplied}
            with self._outer.inner(tool.name, sent) as attempt:
                ending = await self._run(attempt)
            if ending.outcome == Outcome.OK:
                return ending.result
            cause = storable(ending.message, 200)
            if ending.outcome in _FINAL:
                self._refused[key] = cause
            raise InnerFailure(cause)
