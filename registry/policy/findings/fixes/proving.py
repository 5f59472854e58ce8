"""Tries each candidate on the logged calls of one sighting, and keeps the first that gives what the agent had."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from registry.policy.config.sections import parse
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid
from registry.policy.findings.fixes.candidates import Candidate, composite, expansions, from_the_start
from registry.policy.findings.fixes.proposals import Edits, is_composite, propose, with_edits
from registry.policy.findings.fixes.replay import NOT_LOGGED, Fetched, Log, fetched_in, missing_from
from registry.policy.findings.fixes.script import CannotWrite
from registry.policy.findings.flows.detector import NPlusOne, sign_of
from registry.policy.findings.types import Kind, LoggedCall
from registry.policy.results.fixes import CannotApply
from registry.policy.results.narrowing import UnknownField
from registry.policy.results.replies import InnerFailure
from registry.policy.results.rows import Table, find_table
from registry.policy.results.selecting import ROW_ERROR
from registry.policy.scripts.entry import CompositePolicy
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.text.tokens import count_tokens

RunScript = Callable[[str, Json, Log], Awaitable[Any]]
"""Takes the code, its inputs and what answers its calls. Raises CannotApply if the script fails."""


@dataclass(frozen=True)
class Replay:
    """Kept with a finding. It has edits only if they were proven."""

    edits: Edits = field(default_factory=dict)
    key: str = ""
    arguments: Json = field(default_factory=dict)
    calls: int = 0
    """How many of the agent's calls the one call replaced."""
    tokens_before: int = 0
    tokens_after: int = 0
    unlogged: int = 0
    """Calls that the fix would make and the agent had not, such as for rows that it skipped."""
    problem: str = ""


def is_replayed(kind: str, facts: Json) -> bool:
    """Whether the fix for such a finding replaces several calls with one."""
    return kind == Kind.N_PLUS_ONE or facts.get("how") == "pages"


async def prove_n_plus_one(
    calls: Sequence[LoggedCall], draft: Snapshot, taken: Collection[str], run: RunScript
) -> Replay:
    detector = NPlusOne(keep_flows=True)
    for call in calls:
        detector.see(call)
    detector.signs()
    if not (flow := max(detector.flows or (), key=lambda flow: len(flow.details), default=None)):
        return Replay(problem="The log no longer holds the answers on which to replay a fix.")
    replaced, fetched = [*flow.pages, *flow.details], list(fetched_in(flow))
    if not fetched:
        return Replay(problem="Every one of the calls for a row failed, so there is no answer to check a fix against.")

    def candidates() -> Iterator[Candidate]:
        yield from expansions(flow, sign_of(flow).facts, draft)
        yield composite(flow, draft, taken)

    try:
        for candidate in candidates():
            if (replay := await _replayed(candidate, replaced, fetched, draft, run, flow.listing.at)).edits:
                break
    except CannotWrite as error:
        return Replay(problem=str(error))
    return replay


async def prove_page_walk(calls: Sequence[LoggedCall], draft: Snapshot, facts: Json, run: RunScript) -> Replay:
    key = calls[0].key
    if "pages" not in (edits := propose(draft, Kind.MISSING_FILTER, [key], facts)).get(key, ()):
        return Replay(
            problem="The gateway cannot turn these pages: that takes a plain read, and a page, offset or cursor."
        )
    fetched = [Fetched(row) for call in calls if call.table for row in call.table.rows]
    return await _replayed(
        Candidate(edits, key, from_the_start(calls[0]) | {"all_pages": True}), calls, fetched, draft, run, ""
    )


async def _replayed(
    candidate: Candidate, calls: Sequence[LoggedCall], fetched: list[Fetched], draft: Snapshot, run: RunScript, at: str
) -> Replay:
    key, arguments = candidate.key, candidate.arguments
    log = Log(calls, draft if is_composite(key) else with_edits(draft, candidate.edits))
    try:
        if is_composite(key):
            entry = parse(CompositePolicy, candidate.edits[key])
            answer = await run(entry.script, entry.inputs(arguments), log)
        else:
            answer = await log.call_fixed(key, arguments)
    except (CannotApply, Invalid, InnerFailure, UnknownField) as error:
        return Replay(problem=f"A fix was written, but failed on the logged answers: {storable(str(error), 300)}")
    is_searched = isinstance(answer, dict) and "searched" in answer
    table = Table.at(answer, ("rows",)) if is_searched else find_table(answer, at=at or None)
    if missing := missing_from(fetched, table.rows if table else []):
        errors = (str(row[ROW_ERROR]) for row in (table.rows if table else ()) if ROW_ERROR in row)
        why = next((f" {storable(it, 300)}" for it in errors if NOT_LOGGED not in it), "")
        return Replay(problem=f"A fix was written, but lacked {missing:,} of the {len(fetched):,} logged answers.{why}")
    before, after = sum(call.tokens for call in calls), count_tokens(dumps(answer))
    return Replay(candidate.edits, key, arguments, len(calls), before, after, log.unlogged)
