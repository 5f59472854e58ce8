"""The steps that need nothing but the compiled release: blocks, resolve and validate."""

from registry.gateway.attempt import Attempt, Refusal
from registry.models import Block, Outcome
from registry.policy.arguments import argument_errors
from registry.policy.jsontext import Json, storable
from registry.policy.schemas import parameters_of
from registry.policy.served import ServedTool


def check_block(attempt: Attempt, kind: Block.Kind, target: str) -> None:
    reason = attempt.live.blocks.get((kind.value, target))
    if reason is not None:
        subject = "this agent" if kind == Block.Kind.AGENT else "this tool"
        because = f" The reason given: {reason}" if reason else ""
        raise Refusal(Outcome.BLOCKED, f"An admin has blocked {subject}. Do not retry; tell the user.{because}")


def resolve(attempt: Attempt) -> ServedTool:
    """A tool outside the surface is one that never existed, blocked or not."""
    served = attempt.served = attempt.live.surface(attempt.caller).callable.get(attempt.name)
    if served is None:
        raise Refusal(Outcome.UNKNOWN_TOOL, f"Unknown tool: {storable(attempt.name, 200)}")
    check_block(attempt, Block.Kind.UPSTREAM, served.tool.upstream)
    check_block(attempt, Block.Kind.TOOL, served.tool.key)
    return served


def validate(attempt: Attempt, served: ServedTool) -> Json:
    """Returns what will be sent. A value that the gateway supplies replaces any that the agent gave."""
    if errors := argument_errors(served.validator, served.definition["inputSchema"], attempt.arguments):
        problems = "".join(f"\n- {error}" for error in errors)
        raise Refusal(Outcome.INVALID_ARGUMENTS, f"{served.tool.name} was not run. Fix this and call again:{problems}")
    attempt.supplied = {
        name: _from_caller(attempt, served, name, rule.from_caller) if rule.from_caller else rule.value
        for name, rule in served.tool.supplied.items()
    }
    return {**attempt.arguments, **attempt.supplied}


def _from_caller(attempt: Attempt, served: ServedTool, parameter: str, field: str) -> str | int:
    value = attempt.caller.identity(field)
    if value is None:
        raise Refusal(
            Outcome.BLOCKED,
            f"This tool needs the {field} of the person you act for, and none is on record. "
            "Do not retry; ask the user to have an admin add it.",
        )
    kind = parameters_of(served.tool.original["inputSchema"]).get(parameter, {}).get("type")
    return int(value) if kind in ("integer", "number") and value.isdecimal() else value
