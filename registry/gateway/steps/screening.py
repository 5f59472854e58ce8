"""The steps that need nothing but the compiled release: blocks, resolve and validate."""

from dataclasses import dataclass, replace

from mcp_types import INVALID_PARAMS

from registry.gateway.attempt import LEGACY_NOT_FOUND, Attempt, ProtocolRefusal, Refusal
from registry.gateway.runtime.database import DATABASE_ERRORS
from registry.gateway.runtime.live import LiveView
from registry.models import Block, Call, Outcome
from registry.policy.approvals.dry_runs import mapping_problem, preview_arguments, real_arguments, stray_request
from registry.policy.approvals.gates import DRY_RUN, DryRun
from registry.policy.config.entries import ToolPolicy
from registry.policy.resources.access import Grant, find, grants
from registry.policy.schemas.arguments import argument_errors
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, storable
from registry.policy.tools.served import ServedTool
from registry.policy.tools.tool import Tool

_AS_A_READ = ToolPolicy(effect="read")


@dataclass(frozen=True)
class Order:
    """What will really be sent, and to which tool."""

    tool: Tool
    arguments: Json
    previewed: Json | None = None
    """Of a dry run: what the real call would send."""

    @property
    def is_dry_run(self) -> bool:
        return self.previewed is not None


async def reauthenticate(view: LiveView, attempt: Attempt) -> None:
    """After a wait, the key, its role, the blocks and the release may all have changed."""
    try:
        attempt.live = await view.current()
        stands = await view.authenticate(attempt.live, attempt.credential)
    except DATABASE_ERRORS:
        raise Refusal(Outcome.BLOCKED, "The gateway cannot reach its database, so nothing ran. Try again.") from None
    if stands is None:
        raise Refusal(Outcome.BLOCKED, "Your key was revoked or expired while the call waited, so it was not run.")
    attempt.caller = replace(stands, scenes=tuple(dict.fromkeys([*stands.scenes, *attempt.caller.scenes])))


def check_block(attempt: Attempt, kind: Block.Kind, target: str) -> None:
    reason = attempt.live.blocks.get((kind.value, target))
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
    if tool.is_built_in:
        cause = "is one of the gateway's own tools"
    elif tool.effect != "read":
        cause = "changes things"
    elif tool.gate and tool.gate.covers(caller.role if caller.agent_id else None):
        cause = "needs a person's approval"
    else:
        return served
    raise Refusal(
        Outcome.BLOCKED, f"{tool.name} was not run: it {cause}, so a script cannot call it. Call it directly."
    )


def _as_a_tool(attempt: Attempt) -> ServedTool:
    """The later steps take an upstream's resources as one read-only tool, and its prompts as another."""
    grant, original = granted(attempt)
    tool = Tool(f"{grant.upstream}/{grant.kind}", grant.upstream, original, attempt.name, {}, _AS_A_READ)
    served = attempt.served = ServedTool(tool, {"inputSchema": {"type": "object"}}, rules=attempt.rules_for(tool))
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
    """A value that the gateway supplies replaces any that the agent gave."""
    tool, schema, mapping = served.tool, served.definition["inputSchema"], served.tool.policy.dry_run
    if stray := stray_request(attempt.arguments, schema):
        advice = f"Send {DRY_RUN}: true instead." if mapping else "Without it, the call runs for real."
        raise Refusal(Outcome.INVALID_ARGUMENTS, f"{tool.name} has no {stray} parameter, so it was not run. {advice}")
    if errors := argument_errors(served.validator, schema, attempt.arguments):
        problems = "".join(f"\n- {error}" for error in errors)
        raise Refusal(Outcome.INVALID_ARGUMENTS, f"{tool.name} was not run. Fix this and call again:{problems}")
    attempt.supplied = _supplied(attempt, tool)
    arguments = _overlaid(attempt.arguments, attempt.supplied)
    if mapping is None:
        return Order(tool, arguments)
    sent = real_arguments(tool, mapping, arguments)
    if arguments.get(DRY_RUN) or (mapping.argument and arguments.get(mapping.argument)):
        return _dry_run(attempt, tool, mapping, sent)
    return Order(tool, sent)


def _dry_run(attempt: Attempt, tool: Tool, mapping: DryRun, sent: Json) -> Order:
    live = attempt.live
    attempt.kind = Call.Kind.DRY_RUN
    if mapping_problem(live.snapshot, tool) or mapping.tool in live.suspended:
        raise Refusal(Outcome.BLOCKED, f"The dry run of {tool.name} is not available just now. Nothing was run.")
    previewer = live.snapshot.tools[mapping.tool] if mapping.tool else tool
    _check_blocks_on(attempt, previewer)
    arguments = _overlaid(preview_arguments(previewer, mapping, sent), _supplied(attempt, previewer))
    return Order(previewer, arguments, previewed=sent)


def _check_blocks_on(attempt: Attempt, tool: Tool) -> None:
    check_block(attempt, Block.Kind.UPSTREAM, tool.upstream)
    check_block(attempt, Block.Kind.TOOL, tool.key)
    for used in tool.uses if tool.composite else ():
        _check_blocks_on(attempt, used)


def _overlaid(arguments: Json, supplied: Json) -> Json:
    """Some servers read names in any letter case, so the agent's look-alikes of a supplied name go too."""
    if not supplied:
        return arguments
    taken = {name.casefold() for name in supplied}
    return {name: value for name, value in arguments.items() if name.casefold() not in taken} | supplied


def _supplied(attempt: Attempt, tool: Tool) -> Json:
    fixed = attempt.rules_for(tool).fixed
    return fixed | {
        name: _from_caller(attempt, tool, name, rule.from_caller) if rule.from_caller else rule.value
        for name, rule in tool.supplied.items()
        if name not in fixed
    }


def _from_caller(attempt: Attempt, tool: Tool, parameter: str, field: str) -> str | int:
    value = attempt.caller.identity(field, tool.upstream)
    wanted = f"identity in {tool.upstream}" if field == "identity" else field
    if value is None:
        raise Refusal(
            Outcome.BLOCKED,
            f"This tool needs the {wanted} of the person you act for, and none is on record. "
            "Do not retry; ask the user to have an admin add it.",
        )
    kind = parameters_of(tool.original["inputSchema"]).get(parameter, {}).get("type")
    kinds = set(kind if isinstance(kind, list) else [kind]) - {"null"}
    is_numeric = bool(kinds) and kinds <= {"integer", "number"}
    if is_numeric and field == "identity" and not value.isdecimal():
        raise Refusal(
            Outcome.BLOCKED,
            f"This tool needs a number as the {wanted} of the person you act for, and the one on record is not one. "
            "Do not retry; ask the user to have an admin correct it.",
        )
    return int(value) if is_numeric and value.isdecimal() else value
