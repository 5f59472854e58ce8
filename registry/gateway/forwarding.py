"""The steps around the upstream: call it, and shape what it answers."""

import asyncio
import json
from dataclasses import dataclass, replace
from typing import Any

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.screening import Order
from registry.models import Outcome
from registry.policy.jsontext import Json, dumps, storable
from registry.policy.redaction import loggable_result, redact_text, without_secrets
from registry.policy.schemas import parameters_of
from registry.policy.served import ServedTool
from registry.policy.shaping import TRUNCATED, cap_result, result_tokens
from registry.upstreams.pool import Pool
from registry.upstreams.protocol import Interrupted, Rejected, TimedOut, Unavailable, UnfitArguments

INLINE_CHARACTERS = 16_000
"""A longer result is counted, cut and redacted off the event loop."""
MAX_LOGGED_CHARACTERS = 1_000_000
_NOT_THE_UPSTREAMS = ("toolweir/", "io.modelcontextprotocol/serverInfo")
_TRY_LATER = "Nothing was changed. Tell the user, or try again later."
_CHECK_FIRST = "It may or may not have taken effect: check with a read before you repeat it."


@dataclass(frozen=True)
class Ending:
    result: Json
    """What the agent receives."""
    outcome: Outcome
    message: str
    logged: str
    tokens: int


async def call_upstream(pool: Pool, attempt: Attempt, order: Order) -> Json:
    tool = order.tool
    target, is_read = attempt.live.targets[tool.upstream], tool.effect == "read"
    try:
        if isinstance(target, Unavailable):
            raise Unavailable(str(target))
        async with attempt.stoppable():
            attempt.may_have_run = True
            return await pool.connection(target).call_tool(
                tool.original_name, order.arguments, is_read=is_read, on_progress=attempt.on_progress, route=tool.route
            )
    except Rejected as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    except TimedOut as error:
        advice = "Try again, or ask for less." if is_read else _CHECK_FIRST
        raise Refusal(Outcome.UPSTREAM_TIMEOUT, f"{error} {advice}") from None
    except Interrupted as error:
        advice, logged_as = (_TRY_LATER, None) if is_read else (_CHECK_FIRST, Outcome.UNKNOWN)
        raise Refusal(Outcome.UPSTREAM_UNAVAILABLE, f"{error} {advice}", logged_as=logged_as) from None
    except UnfitArguments as error:
        attempt.may_have_run = False
        raise Refusal(Outcome.INVALID_ARGUMENTS, str(error)) from None
    except Unavailable as error:
        attempt.may_have_run = False
        raise Refusal(Outcome.UPSTREAM_UNAVAILABLE, f"{error} {_TRY_LATER}") from None


async def shape(attempt: Attempt, served: ServedTool, result: Json) -> Ending:
    text = dumps(result)
    if len(text) <= INLINE_CHARACTERS:
        return _shaped(attempt, served, result, text)
    return await asyncio.to_thread(_shaped, attempt, served, result, text)


def refused(refusal: Refusal) -> Ending:
    result = refusal.result
    message = redact_text(storable(str(refusal), 2000))
    return Ending(result, refusal.logged_as, message, dumps(loggable_result(result, ())), result_tokens(result))


def with_warnings(ending: Ending, warnings: list[str]) -> Ending:
    if not warnings:
        return ending
    note = {"type": "text", "text": f"[Warning from the gateway: {' '.join(warnings)}]"}
    meta = {**ending.result.get("_meta", {}), "toolweir/warnings": warnings}
    return replace(
        ending, result={**ending.result, "content": [*ending.result.get("content", ()), note], "_meta": meta}
    )


def for_log(value: Any) -> str:
    """Already redacted JSON as the log keeps it: whole, or past the limit a note with its opening."""
    text = dumps(value)
    if len(text) <= MAX_LOGGED_CHARACTERS:
        return text
    return dumps({"toolweir/notLogged": f"{len(text):,} characters, too long to keep", "opening": text[:2000]})


def _shaped(attempt: Attempt, served: ServedTool, result: Json, text: str) -> Ending:
    secrets = attempt.secrets
    # An upstream that echoes its headers or its environment must not hand our credentials to the agent.
    if echoed := [it for it in secrets if json.dumps(it)[1:-1] in text]:
        result = without_secrets(result, echoed)
    result = {name: value for name, value in result.items() if name != "resultType"}
    if isinstance(meta := result.pop("_meta", None), dict) and (kept := _upstreams_own(meta)):
        result["_meta"] = kept
    if attempt.parent:
        return ending_of(result, secrets, is_read_by_agent=False)
    if limit := served.tool.policy.max_result_tokens:
        schema, parameters = served.definition.get("outputSchema"), parameters_of(served.definition["inputSchema"])
        result = cap_result(result, max_tokens=limit, output_schema=schema, parameters=list(parameters))
    return ending_of(result, secrets)


def ending_of(result: Json, secrets: tuple[str, ...], *, is_read_by_agent: bool = True) -> Ending:
    logged = loggable_result(result, secrets)
    outcome, message = (Outcome.ERROR, _first_text(logged)) if result.get("isError") else (Outcome.OK, "")
    return Ending(result, outcome, message, for_log(logged), result_tokens(result) if is_read_by_agent else 0)


def is_truncated(result: Json) -> bool:
    return TRUNCATED in result.get("_meta", ())


def _upstreams_own(meta: Json) -> Json:
    return {name: value for name, value in meta.items() if not name.startswith(_NOT_THE_UPSTREAMS)}


def _first_text(result: Json) -> str:
    texts = (block.get("text") for block in result.get("content", ()) if isinstance(block, dict))
    return storable(next((text for text in texts if isinstance(text, str)), ""), 500)
