"""The steps that need nothing but the compiled release: blocks, resolve and validate."""

from dataclasses import replace

from mcp_types import INVALID_PARAMS

from registry.gateway.attempt import LEGACY_NOT_FOUND, Attempt, ProtocolRefusal, Refusal
from registry.gateway.runtime.database import DATABASE_ERRORS
from registry.gateway.runtime.live import LiveView
from registry.models import Block, Call, Outcome
from registry.policy.resources.access import Grant, find, grants, standing_for
from registry.policy.text.jsontext import storable
from registry.policy.tools.orders import Order, Unsendable, check_arguments, order_for, unfit_for_inner_calls
from registry.policy.tools.served import ServedTool
from registry.policy.tools.tool import Tool


async def reauthenticate(view: LiveView, attempt: Attempt) -> None:
    """After a wait, the key, its role, the blocks and the release may all have changed."""
    try:
        attempt.live = await view.current()
        stands = await view.authenticate(attempt.live, attempt.credential)
    except DATABASE_ERRORS:
        raise Refusal(Outcome.BLOCKED, "The gateway cannot reach its database, so nothing ran. Try again.") from None
    if stands is None:
        raise Refusal(Outcome.BLOCKED, "Your key was revoked or expired while the call waited, so it was not run.")
    scenes = tuple(dict.fromkeys([*stands.scenes, *attempt.caller.scenes]))
    attempt.caller = replace(stands, scenes=scenes, conversation=attempt.caller.conversation)


def check_block(attempt: Attempt, kind: Block.Kind, target: str) -> None:
    reason = attempt.live.blocks.get((kind, target))
    if reason is not None:
        subject = "this agent" if kind == Block.Kind.AGENT else "this tool"
        because = f" The reason given: {reason}" if reason else ""
        raise Refusal(Outcome.BLOCKED, f"An admin has blocked {subject}. Do not retry; tell the user.{because}")


def resolve(attempt: Attempt) -> ServedTool:
    """A tool outside the surface is one that never existed, blocked or not."""
    if attempt.wanted:
        return _as_a_tool(attempt)
    served = attempt.served = attempt.live.surface(attempt.caller).callable.get(attempt.name)
    if served is None:
        raise Refusal(Outcome.UNKNOWN_TOOL, f"Unknown tool: {storable(attempt.name, 200)}")
    _check_blocks_on(attempt, served.tool)
    return served


def require_plain_read(attempt: Attempt, served: ServedTool) -> ServedTool:
    """Of an inner call, which is made with no model or person looking."""
    if attempt.parent is None:
        return served
    tool, caller = served.tool, attempt.caller
    if cause := unfit_for_inner_calls(tool, caller.role if caller.agent_id else None):
        raise Refusal(
            Outcome.BLOCKED, f"{tool.name} was not run: it {cause}, so a script cannot call it. Call it directly."
        )
    return served


def _as_a_tool(attempt: Attempt) -> ServedTool:
    grant, original = granted(attempt)
    served = attempt.served = standing_for(attempt.live.snapshot, attempt.caller.role, grant, original, attempt.name)
    check_block(attempt, Block.Kind.UPSTREAM, grant.upstream)
    return served


def granted(attempt: Attempt) -> tuple[Grant, str]:
    """What lets the caller have the resource or prompt that it wants, and the upstream's name for that."""
    wanted, snapshot, caller = attempt.wanted, attempt.live.snapshot, attempt.caller
    assert wanted
    held = grants(snapshot, caller.role, caller.scenes, wanted.kind)
    if (found := find(snapshot, held, wanted.name, template=wanted.is_template)) is None:
        raise absent(attempt)
    return found


def absent(attempt: Attempt) -> ProtocolRefusal:
    """The one answer for a resource or prompt that is hidden, and for one that does not exist."""
    wanted = attempt.wanted
    assert wanted
    name = storable(wanted.name, 200)
    if wanted.kind == "prompts":
        return ProtocolRefusal(Outcome.NOT_FOUND, f"Unknown prompt: {name}", code=INVALID_PARAMS)
    code = INVALID_PARAMS if attempt.is_modern or wanted.is_template else LEGACY_NOT_FOUND
    return ProtocolRefusal(Outcome.NOT_FOUND, f"Resource not found: {name}", code=code, data={"uri": wanted.name})


def require_run(attempt: Attempt) -> None:
    caller = attempt.caller
    if caller.agent_id and not caller.run_id and attempt.live.snapshot.roles[caller.role].require_run:
        raise Refusal(
            Outcome.BLOCKED,
            "This role may call tools only inside a run. Have the orchestrator start one, and connect with its token.",
        )


def validate(attempt: Attempt, served: ServedTool) -> Order:
    try:
        check_arguments(served, attempt.arguments)
        order = order_for(attempt.live.snapshot, attempt.live.suspended, served.tool, attempt.arguments, attempt.caller)
    except Unsendable as error:
        raise Refusal(Outcome(error.outcome), str(error)) from None
    attempt.supplied = order.supplied
    if order.is_dry_run:
        attempt.kind = Call.Kind.DRY_RUN
        _check_blocks_on(attempt, order.tool)
    return order


def _check_blocks_on(attempt: Attempt, tool: Tool) -> None:
    check_block(attempt, Block.Kind.UPSTREAM, tool.upstream)
    check_block(attempt, Block.Kind.TOOL, tool.key)
    for used in tool.uses if tool.composite else ():
        _check_blocks_on(attempt, used)
