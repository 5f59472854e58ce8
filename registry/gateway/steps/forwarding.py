"""The steps around the upstream: call it, and shape what it answers."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from registry.gateway.attempt import Attempt, ProtocolRefusal, Refusal
from registry.gateway.protocol.dialogue import converse
from registry.gateway.resources.links import with_served_links
from registry.gateway.runtime import tracing
from registry.gateway.steps.screening import Order
from registry.gateway.steps.targets import equipped
from registry.models import Outcome
from registry.policy.results.shaping import TRUNCATED, cap_result, result_tokens
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.text.redaction import loggable_result, redact_text, without_secrets
from registry.policy.tools.served import ServedTool
from registry.policy.tools.tool import Tool
from registry.policy.upstreams.relays import is_question
from registry.services.upstreams.connections import NotConnected, connection_url
from registry.upstreams.mcp.backchannel import Listener
from registry.upstreams.pool import Pool
from registry.upstreams.protocol import Interrupted, OnProgress, Rejected, Target, TimedOut, Unavailable, UnfitArguments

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
    error: ProtocolRefusal | None = None
    """Sent in place of the result."""


async def call_upstream(pool: Pool, attempt: Attempt, order: Order) -> Json:
    """The result or, for a modern client, a question that it must answer first."""
    name, is_read = order.tool.original_name, order.tool.effect == "read"

    async def send(more: Json, on_progress: OnProgress | None, listener: Listener) -> Json:
        return await pool.mcp_connection(target).call_tool(
            name, order.arguments, is_read=is_read, on_progress=on_progress, listener=listener, more=more
        )

    try:
        async with reaching(attempt, is_read=is_read):
            target = await equip(attempt, order.tool.upstream)
            if target.relay or attempt.resumes:
                result = await converse(attempt, target, send)
            else:
                result = await pool.connection(target).call_tool(
                    name, order.arguments, is_read=is_read, on_progress=attempt.on_progress, route=order.tool.route
                )
    except Rejected as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    if target.caller_headers and result.get("isError") and _first_text(result).startswith("HTTP 401"):
        result = {**result, "content": [*result["content"], *_reconnecting(attempt, target.name)]}
    return result if is_question(result) else with_served_links(attempt, result)


def _reconnecting(attempt: Attempt, upstream: str) -> list[Json]:
    text = f"The user can connect their account again at {connection_url(upstream)}"
    return [{"type": "text", "text": text}] if attempt.live.snapshot.upstreams[upstream].is_personal else []


async def equip(attempt: Attempt, upstream: str) -> Target:
    """Its caller headers join the secrets that are kept out of the result and the log."""
    target = await equipped(attempt.live, attempt.caller, upstream)
    if target.caller_headers:
        attempt.caller_secrets += target.caller_headers.secrets
    return target


async def require_connection(attempt: Attempt, tool: Tool) -> None:
    """Before the gate, so that nobody reviews or pays for a call that cannot be made."""
    upstream = attempt.live.snapshot.upstreams.get(tool.upstream)
    if upstream and upstream.is_personal:
        async with reaching(attempt, is_read=True):
            await equip(attempt, tool.upstream)
        attempt.may_have_run = False


@asynccontextmanager
async def reaching(attempt: Attempt, *, is_read: bool) -> AsyncIterator[None]:
    """Around a request to an upstream: it can be stopped, and a failure tells the model what to do next."""
    try:
        async with attempt.stoppable():
            attempt.may_have_run = True
            with tracing.calling(attempt.served.tool.upstream if attempt.served else ""):
                yield
    except TimedOut as error:
        advice = "Try again, or ask for less." if is_read else _CHECK_FIRST
        raise Refusal(Outcome.UPSTREAM_TIMEOUT, f"{error} {advice}") from None
    except Interrupted as error:
        advice, logged_as = (_TRY_LATER, None) if is_read else (_CHECK_FIRST, Outcome.UNKNOWN)
        raise Refusal(Outcome.UPSTREAM_UNAVAILABLE, f"{error} {advice}", logged_as=logged_as) from None
    except NotConnected as error:
        attempt.may_have_run = False
        raise Refusal(Outcome.BLOCKED, str(error), connect=error.url) from None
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
    error = refusal if isinstance(refusal, ProtocolRefusal) else None
    return Ending(result, refusal.logged_as, message, dumps(loggable_result(result, ())), result_tokens(result), error)


def with_warnings(ending: Ending, warnings: list[str]) -> Ending:
    if not warnings or is_question(ending.result):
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
    result = without_ours(result)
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


def without_ours(result: Json) -> Json:
    """Without the fields that are the gateway's to set."""
    result = {name: value for name, value in result.items() if name != "resultType"}
    if isinstance(meta := result.pop("_meta", None), dict) and (kept := _upstreams_own(meta)):
        result["_meta"] = kept
    return result


def _upstreams_own(meta: Json) -> Json:
    return {name: value for name, value in meta.items() if not name.startswith(_NOT_THE_UPSTREAMS)}


def _first_text(result: Json) -> str:
    texts = (block.get("text") for block in result.get("content", ()) if isinstance(block, dict))
    return storable(next((text for text in texts if isinstance(text, str)), ""), 500)
