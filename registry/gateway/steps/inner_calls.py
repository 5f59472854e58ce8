"""Calls that the gateway makes to answer an agent's call. Each takes the whole pipeline, as that agent.

What one fails to fetch, or fetches only in part, becomes a gap of the outer call, which tells the agent.
"""

import asyncio
import time

from registry.gateway.attempt import Attempt
from registry.gateway.outbound import sized
from registry.gateway.steps.ending import Run
from registry.models import Outcome
from registry.policy.results.completeness import fills_a_page, more_follows, without_paging
from registry.policy.results.replies import InnerFailure, Reply
from registry.policy.results.rows import data_of
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, digest, storable
from registry.policy.tools.served import ServedTool

CONCURRENCY = 8
MAX_SECONDS = 40
"""No inner call starts after this, so that an answer, if only an incomplete one, comes before clients give up."""
_FINAL = {Outcome.BUDGET_EXCEEDED, Outcome.BLOCKED, Outcome.UPSTREAM_UNAVAILABLE, Outcome.LOOP_DETECTED}


class InnerCalls:
    def __init__(self, outer: Attempt, run: Run, *, raw: bool = False) -> None:
        """With `raw`, the called tools' own fixes are not applied. That is only for calls that an editor has set up."""
        self.gaps = outer.gaps
        self._outer, self._run, self._raw = outer, run, raw
        self._slots = asyncio.Semaphore(CONCURRENCY)
        self._refused: dict[str, str] = {}
        self._first_failures: dict[str, str] = {}
        self._read_to_the_end: set[str] = set()

    def served(self, key: str) -> ServedTool:
        return self._outer.live.surface(self._outer.caller).by_key[key]

    async def make(self, key: str, arguments: Json) -> Reply:
        """A failure stays a gap until the same call succeeds, and a page until the last page of its list is read."""
        name, this_call = self.served(key).tool.name, (key, digest(arguments))
        try:
            reply = await self.make_page(key, arguments)
        except InnerFailure as failure:
            self.gaps.add(self._first_failures.setdefault(key, f"A call to {name} failed: {failure}"), key=this_call)
            raise
        self.gaps.close(this_call)
        its_list = digest([key, without_paging(arguments)])
        if reply.gap is None:
            self._read_to_the_end.add(its_list)
            self.gaps.close(its_list)
        elif its_list not in self._read_to_the_end:
            self.gaps.add(f"An answer of {name} is partial: {reply.gap}", key=its_list)
        return reply

    async def make_page(self, key: str, arguments: Json) -> Reply:
        """Leaves no gap: it is for a walk over pages, which knows better what it has missed, and says so itself.

        After a refusal that the next call would meet too, no more are made to that tool.
        """
        served = self.served(key)
        async with self._slots:
            if key in self._refused:
                raise InnerFailure(self._refused[key])
            if self._outer.is_stopped or time.perf_counter() - self._outer.started > MAX_SECONDS:
                raise InnerFailure("the time for one call ran out.")
            sent = {name: value for name, value in arguments.items() if name not in served.tool.supplied}
            with self._outer.inner(served.tool.name, sent, raw=self._raw) as attempt:
                ending = await self._run(attempt)
            if ending.outcome == Outcome.OK:
                return await sized(ending.result, lambda: _reply(attempt, served, ending.result))
            cause = storable(ending.message, 200)
            if ending.outcome in _FINAL:
                self._refused[key] = cause
            raise InnerFailure(cause)


def _reply(attempt: Attempt, served: ServedTool, result: Json) -> Reply:
    data, arguments = data_of(result), {**attempt.arguments, **attempt.supplied}
    has_more, gap = more_follows(result, data, arguments), None
    if attempt.gaps:
        gap = str(attempt.gaps)
    elif has_more:
        gap = "the upstream has more than it sent."
    elif has_more is None and fills_a_page(data, parameters_of(served.tool.original["inputSchema"]), arguments):
        gap = "it fills a page, so more may follow."
    return Reply(result, data, has_more, gap)
