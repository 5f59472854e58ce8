"""Calls that the gateway makes to answer an agent's call. Each takes the whole pipeline, as that agent.

What one fails to fetch, or fetches only in part, becomes a gap of the outer call, which tells the agent.
"""

import asyncio
import time

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.outbound import sized
from registry.gateway.steps.ending import Ending, Run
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
FINAL = {Outcome.BUDGET_EXCEEDED, Outcome.BLOCKED, Outcome.UPSTREAM_UNAVAILABLE, Outcome.LOOP_DETECTED}
"""Outcomes that the next call would meet too."""


class InnerCalls:
    def __init__(
        self, outer: Attempt, run: Run, *, raw: bool = False, concurrency: int = CONCURRENCY, longest_cause: int = 200
    ) -> None:
        """With `raw`, the called tools' own fixes are not applied. That is only for calls that an editor has set up."""
        self.gaps = outer.gaps
        self._outer, self._run, self._raw = outer, run, raw
        self._slots = asyncio.Semaphore(concurrency)
        self._longest_cause = longest_cause
        self._is_closed = False
        self._refused: dict[str, str] = {}
        self._first_failures: dict[str, str] = {}
        self._read_to_the_end: set[str] = set()

    def served(self, key: str) -> ServedTool:
        return self._outer.live.surface(self._outer.caller).by_key[key]

    def close(self, why: Refusal) -> None:
        """Stops the calls that are under way, and starts no more."""
        self._is_closed = True
        self._outer.stop_inner(why)

    async def make_named(self, name: str, arguments: Json) -> Reply:
        """For a name that is not of a tool which the caller holds, so that its refusal is logged like any other."""
        try:
            return await self._reply(name, arguments)
        except InnerFailure as failure:
            self.gaps.add(f"A call failed: {failure}")
            raise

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
            self.gaps.add_partial(name, reply.gap, key=its_list)
        return reply

    async def make_page(self, key: str, arguments: Json) -> Reply:
        """Leaves no gap: it is for a walk over pages, which knows better what it has missed, and says so itself.

        After a refusal that the next call would meet too, no more are made to that tool.
        """
        served = self.served(key)
        supplied = {*served.tool.supplied, *served.rules.fixed}
        sent = {name: value for name, value in arguments.items() if name not in supplied}
        return await self._reply(served.tool.name, sent)

    async def _reply(self, name: str, arguments: Json) -> Reply:
        async with self._slots:
            if name in self._refused:
                raise InnerFailure(self._refused[name])
            if self._is_closed or self._outer.is_stopped or time.perf_counter() - self._outer.started > MAX_SECONDS:
                raise InnerFailure("the time for one call ran out.")
            with self._outer.inner(name, arguments, raw=self._raw) as attempt:
                ending = await self._run(attempt)
            if ending.outcome == Outcome.OK:
                return await sized(ending.result, lambda: _reply_of(attempt, ending))
            cause = storable(ending.message, self._longest_cause)
            if ending.outcome in FINAL:
                self._refused[name] = cause
            raise InnerFailure(cause)


def _reply_of(attempt: Attempt, ending: Ending) -> Reply:
    served, result = attempt.served, ending.result
    assert served
    data, arguments = data_of(result), {**attempt.arguments, **attempt.supplied}
    has_more, gap = more_follows(result, data, arguments), None
    if attempt.gaps:
        gap = str(attempt.gaps)
    elif has_more:
        gap = "the upstream has more than it sent."
    elif has_more is None and fills_a_page(data, parameters_of(served.tool.original["inputSchema"]), arguments):
        gap = "it fills a page, so more may follow."
    return Reply(result, data, has_more, gap)
