"""The step that calls the upstream. No other code sends an agent's request to one."""

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from registry.gateway.attempt import CHECK_FIRST, Attempt, ProtocolRefusal, Refusal
from registry.gateway.runtime import tracing
from registry.gateway.runtime.process import Runtime
from registry.gateway.runtime.targets import equipped, with_advice
from registry.gateway.steps.dialogue import converse
from registry.gateway.steps.ending import first_text
from registry.gateway.steps.links import with_served_links
from registry.models import Outcome
from registry.policy.results.notices import with_notice
from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.orders import Order
from registry.policy.tools.tool import Tool
from registry.policy.upstreams.relays import CAPABILITIES_KEY, URL_REQUIRED, is_question, shared_capabilities
from registry.services.upstreams.connections import connection_url
from registry.services.upstreams.tokens import NotConnected
from registry.upstreams.mcp.backchannel import MAX_OPEN_QUESTIONS, Listener
from registry.upstreams.pool import Pool
from registry.upstreams.protocol import (
    Interrupted,
    OnProgress,
    Rejected,
    Target,
    TimedOut,
    Unavailable,
    UnfitArguments,
    UpstreamError,
)

_STATE_LOST = (
    "What {} remembered of your earlier calls has been lost, because the gateway process that held it ended. "
    "This call went to a new connection."
)
_NOT_ANSWERED = (TimedOut, Interrupted, Unavailable)
_TRY_LATER = "Nothing was changed. Tell the user, or try again later."


async def call_upstream(runtime: Runtime, attempt: Attempt, order: Order) -> Json:
    """The result, not yet filtered, or for a modern client a question that it must answer first."""
    try:
        async with attempt.stoppable():
            attempt.may_have_run = True
            target = await _equip(attempt, order.tool.upstream)
            try:
                if attempt.wanted:
                    with tracing.calling(target, attempt.name):
                        return await attempt.wanted.fetch(attempt, target)
                with tracing.calling(target, "tools/call", order.tool.original_name):
                    return tracing.note_result(await _call_tool(runtime.pool, attempt, target, order))
            except Unavailable as error:
                raise await with_advice(attempt.live, attempt.caller, target.name, error) from None
            finally:
                if target.owner and runtime.pool.seats.tell_of_loss(target):
                    attempt.root.warnings.append(_STATE_LOST.format(target.name))
    except Rejected as error:
        is_relayed = error.code == URL_REQUIRED and _can_open_urls(attempt, order.tool.upstream)
        if not (attempt.wanted or is_relayed):
            # The data is a block of its own, so that a rule which drops fields can read it.
            texts = [str(error), *([] if error.data is None else [dumps({"error_data": error.data})])]
            return {"content": [{"type": "text", "text": text} for text in texts], "isError": True}
        code = error.code if is_relayed or error.code == INVALID_PARAMS else INTERNAL_ERROR
        data = attempt.outbound.params(error.data) if isinstance(error.data, dict) else None
        if is_relayed and attempt.client and data and isinstance(visits := data.get("elicitations"), list):
            for visit in visits[:MAX_OPEN_QUESTIONS]:
                attempt.client.await_completion(target, visit)
        raise ProtocolRefusal(Outcome.ERROR, attempt.outbound.error(error), code=code, data=data) from None
    except _NOT_ANSWERED as error:
        raise _refusal_for(attempt, error, is_read=order.tool.effect == "read") from None


def _can_open_urls(attempt: Attempt, upstream: str) -> bool:
    """For any other client the addresses go into the error's text, for the model to pass on."""
    if attempt.client is None or attempt.is_modern:
        return False
    shared = shared_capabilities(attempt.client.capabilities, attempt.live.snapshot.upstreams[upstream].relay)
    return "url" in shared.get("elicitation", ())


def _forwarded(attempt: Attempt, tool: Tool) -> Json:
    """A server may act on `_meta` as on an argument, and no rule or reviewer reads it, so a judged call has none."""
    forwarded = attempt.client.forwarded if attempt.client else {}
    if not (forwarded and attempt.served and any(_is_judged(attempt, it) for it in (attempt.served.tool, tool))):
        return forwarded
    attempt.meta_not_sent = [name for name in forwarded["_meta"] if name != CAPABILITIES_KEY]
    extensions = forwarded["_meta"].get(CAPABILITIES_KEY)
    return {"_meta": {CAPABILITIES_KEY: extensions}} if extensions else {}


def _is_judged(attempt: Attempt, tool: Tool) -> bool:
    is_gated = tool.gate is not None and tool.gate.covers(attempt.caller.role)
    return is_gated or bool(tool.supplied) or any(it.checks or it.fixed for it in attempt.rules_for(tool).enforced)


async def forward(pool: Pool, attempt: Attempt, target: Target, params: Json) -> Json:
    """Sends a request for a resource, a prompt or a completion on, with these params."""
    assert attempt.served
    params = params | _forwarded(attempt, attempt.served.tool)

    async def send(more: Json, on_progress: OnProgress | None, listener: Listener) -> Json:
        return await pool.mcp_connection(target).request(
            attempt.name, params | more, is_read=True, on_progress=on_progress, listener=listener
        )

    return await converse(attempt, target, send)


async def _call_tool(pool: Pool, attempt: Attempt, target: Target, order: Order) -> Json:
    name, is_read = order.tool.original_name, order.tool.effect == "read"
    as_task = order.tool.original.get("execution", {}).get("taskSupport") == "required"

    async def send(more: Json, on_progress: OnProgress | None, listener: Listener | None) -> Json:
        return await pool.mcp_connection(target).call_tool(
            name,
            order.arguments,
            is_read=is_read,
            on_progress=on_progress,
            listener=listener,
            more=_forwarded(attempt, order.tool) | more,
            as_task=as_task,
            mirrored=order.tool.mirrored,
        )

    if target.relay or attempt.resumes:
        result = await converse(attempt, target, send)
    elif target.kind in ("stdio", "url"):
        result = await send({}, attempt.on_progress, None)
    else:
        result = await pool.connection(target).call_tool(
            name, order.arguments, is_read=is_read, on_progress=attempt.on_progress, route=order.tool.route
        )
    policy = attempt.live.snapshot.upstreams[target.name]
    if result.get("isError") and policy.is_connected and first_text(result).startswith("HTTP 401"):
        advice = "The user can connect their account" if policy.is_personal else "An admin can sign in"
        result = with_notice(result, f"{advice} again at {connection_url(target.name, policy)}")
    return result if is_question(result) else with_served_links(attempt, result)


async def _equip(attempt: Attempt, upstream: str) -> Target:
    target = await equipped(attempt.live, attempt.caller, upstream)
    attempt.reaches(target)
    return target


async def require_connection(attempt: Attempt, tool: Tool) -> None:
    """Before the gate, so that nobody reviews or pays for a call that cannot be made."""
    upstream = attempt.live.snapshot.upstreams.get(tool.upstream)
    if upstream and upstream.is_connected:
        try:
            async with attempt.stoppable():
                await _equip(attempt, tool.upstream)
        except _NOT_ANSWERED as error:
            raise _refusal_for(attempt, error, is_read=True) from None


def _refusal_for(attempt: Attempt, error: UpstreamError, *, is_read: bool) -> Refusal:
    """It tells the model what to do next."""
    if isinstance(error, TimedOut):
        advice = "Try again, or ask for less." if is_read else CHECK_FIRST
        return Refusal(Outcome.UPSTREAM_TIMEOUT, f"{attempt.outbound.error(error)} {advice}")
    if isinstance(error, Interrupted):
        advice, logged_as = (_TRY_LATER, None) if is_read else (CHECK_FIRST, Outcome.UNKNOWN)
        return Refusal(Outcome.UPSTREAM_UNAVAILABLE, f"{attempt.outbound.error(error)} {advice}", logged_as=logged_as)
    attempt.may_have_run = False
    if isinstance(error, NotConnected):
        return Refusal(Outcome.BLOCKED, str(error), connect=error.url)
    if isinstance(error, UnfitArguments):
        return Refusal(Outcome.INVALID_ARGUMENTS, str(error))
    return Refusal(Outcome.UPSTREAM_UNAVAILABLE, f"{attempt.outbound.error(error)} {_TRY_LATER}")
