"""Answers search mode's tools. A call made through one of them is from then on a call to the tool that it names."""

import asyncio

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.runtime.process import Runtime
from registry.gateway.steps.screening import resolve, validate
from registry.models import Outcome
from registry.policy.errors import did_you_mean
from registry.policy.text.jsontext import Json, storable
from registry.policy.tools.search import CALLERS, DEFAULT_MATCHES, DESCRIBE, EFFECTS, SEARCH, caller_of, summary_of
from registry.policy.tools.served import ServedTool
from registry.selectors.tools.search import finder_for


def unwrap(attempt: Attempt, served: ServedTool) -> ServedTool:
    allowed = CALLERS.get(served.tool.key)
    if allowed is None:
        return served
    asked = validate(attempt, served).arguments
    tool = _named(attempt, asked["name"]).tool
    if EFFECTS.index(tool.effect) > EFFECTS.index(allowed):
        message = f"{tool.name} was not run: its effect is {tool.effect}. Call it through {caller_of(tool.effect)}."
        raise Refusal(Outcome.INVALID_ARGUMENTS, message)
    attempt.name, attempt.arguments = tool.name, asked.get("arguments", {})
    return resolve(attempt)


def _named(attempt: Attempt, name: str) -> ServedTool:
    seen = attempt.live.surface(attempt.caller)
    served = seen.callable.get(name)
    if served is None or served.tool.is_built_in:
        hint = did_you_mean(name[:100], (it.tool.name for it in seen.searchable)) or " Search for one."
        raise Refusal(Outcome.INVALID_ARGUMENTS, f"There is no tool {storable(name, 100)!r} to use this way.{hint}")
    return served


async def _search(runtime: Runtime, attempt: Attempt, arguments: Json) -> Json:
    seen, limit = attempt.live.surface(attempt.caller), int(arguments.get("limit", DEFAULT_MATCHES))
    query, policy = arguments["query"], attempt.live.snapshot
    names, fell_back = await asyncio.to_thread(lambda: finder_for(seen.searchable).find(query, limit, policy))
    found = {"tools": [summary_of(seen.callable[name]) for name in names]}
    notes = [] if names else ["Nothing matches. Try other words."]
    if fell_back:
        notes.append("Search by meaning is unavailable just now, so only the words were matched.")
    return {**found, "note": " ".join(notes)} if notes else found


async def _describe(runtime: Runtime, attempt: Attempt, arguments: Json) -> Json:
    named = [_named(attempt, name) for name in dict.fromkeys(arguments["names"])]
    parts = ("name", "description", "inputSchema")
    return {
        "tools": [
            {part: it.listed[part] for part in parts if part in it.listed} | {"call_with": caller_of(it.tool.effect)}
            for it in named
        ]
    }


SEARCH_ANSWERS = {SEARCH: _search, DESCRIBE: _describe}
