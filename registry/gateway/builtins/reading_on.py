"""Answers `toolweir_read_result` from what was kept, with no call to an upstream."""

import asyncio
from functools import partial

from registry.calllog.exposures import read_set_off
from registry.calllog.sql import Sql
from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.runtime.process import Runtime
from registry.gateway.steps.capping import reader_of
from registry.gateway.steps.screening import check_block
from registry.models import Block, Outcome
from registry.policy.errors import Invalid
from registry.policy.masks.patterns import PLACEHOLDER
from registry.policy.results.reading_on import KEPT_MINUTES, MAX_KEPT_CHARACTERS, matches_in, page_of
from registry.policy.text.jsontext import Json, dumps
from registry.services.sessions.kept_results import Kept, find_result, unseal

# One answer for every cause, so that it tells nothing of another agent's results or of a tool that is now hidden.
_GONE = (
    f"No result is kept for you under this id. One is kept for up to {KEPT_MINUTES} minutes, and only while its tool "
    "is served to you unchanged. Check the id, or call the tool again if it only reads."
)


async def read_result(runtime: Runtime, attempt: Attempt, arguments: Json) -> Json:
    reader, result_id = reader_of(attempt), arguments["id"].strip()
    if reader is None:
        raise Invalid(_GONE)
    found = await runtime.database.read(partial(find_result, reader, result_id, attempt.live.snapshot))
    held = {served.tool.key: served.tool for served in attempt.live.surface(attempt.caller).callable.values()}
    if not found or not all(key in held for key in found[0]):
        raise Invalid(_GONE)
    keys, content = found
    for tool in (it for key in keys for it in (held[key], *(held[key].uses if held[key].composite else ()))):
        check_block(attempt, Block.Kind.UPSTREAM, tool.upstream)
        check_block(attempt, Block.Kind.TOOL, tool.key)
    if (limit := held[keys[0]].policy.max_result_tokens) is None:
        raise Invalid(_GONE)
    if (kept := await asyncio.to_thread(unseal, result_id, content)) is None:
        raise Invalid(_GONE)
    await _check_masks(runtime, attempt, kept)
    answer = await asyncio.to_thread(_answer, result_id, kept, arguments, limit)
    if attempt.live.snapshot.rulebook.first_mask(attempt.caller.role):
        attempt.hidden.kinds.update(PLACEHOLDER.findall(dumps(answer)))
    return answer


async def _check_masks(runtime: Runtime, attempt: Attempt, kept: Kept) -> None:
    """Only its text is kept, in which fields cannot be told apart. So it is withheld, and not masked late."""
    rules = {name: attempt.live.snapshot.rules[name] for name in kept.waiting}
    if rules and (set_off := await runtime.database.read(lambda: read_set_off(Sql(), attempt.caller.holder, rules))):
        rule = min(set_off)
        raise Refusal(
            Outcome.DENIED,
            f"This result was kept before your calls set off the rule {rule}, which would now mask it. "
            "Call the tool again if it only reads.",
            rule=rule,
        )


def _answer(result_id: str, kept: Kept, arguments: Json, limit: int) -> Json:
    text, length, offset = kept.text, kept.length, int(arguments.get("offset", 0))
    if offset > len(text):
        extent = f"has {length:,} characters" if length == len(text) else f"is kept up to {MAX_KEPT_CHARACTERS:,}"
        raise Invalid(f"That `offset` is past the end: this result {extent}.")
    if "search" in arguments:
        return matches_in(text, arguments["search"], offset, length=length, max_tokens=limit)
    return page_of(text, result_id, offset, length=length, max_tokens=limit)
