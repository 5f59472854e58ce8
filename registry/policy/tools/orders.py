"""From what an agent sent to what the upstream would be sent. The gateway and the replay both ask here."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from registry.policy.approvals.dry_runs import mapping_problem, preview_arguments, real_arguments, stray_request
from registry.policy.approvals.gates import DRY_RUN
from registry.policy.config.snapshot import Snapshot
from registry.policy.schemas.arguments import argument_errors
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json
from registry.policy.tools.served import ServedTool
from registry.policy.tools.tool import Tool


class Sender(Protocol):
    @property
    def role(self) -> str: ...

    def identity(self, field: str, upstream: str = "") -> str | None: ...


class Unsendable(Exception):
    """The message tells the model what to do next."""

    def __init__(self, outcome: Literal["invalid_arguments", "blocked"], message: str) -> None:
        super().__init__(message)
        self.outcome = outcome


@dataclass(frozen=True)
class Order:
    """What will really be sent, and to which tool."""

    tool: Tool
    arguments: Json
    previewed: Json | None = None
    """Of a dry run: what the real call would send."""
    supplied: Json = field(default_factory=dict)
    """What the gateway gave for the tool that was called."""

    @property
    def is_dry_run(self) -> bool:
        return self.previewed is not None


def check_arguments(served: ServedTool, arguments: Any) -> None:
    tool, schema = served.tool, served.definition["inputSchema"]
    if stray := stray_request(arguments, schema):
        advice = f"Send {DRY_RUN}: true instead." if tool.policy.dry_run else "Without it, the call runs for real."
        raise Unsendable("invalid_arguments", f"{tool.name} has no {stray} parameter, so it was not run. {advice}")
    for name, alias in tool.aliases.items():
        if isinstance(arguments, dict) and name in arguments and alias in arguments:
            advice = f"`{alias}` and `{name}` are one parameter. Give only `{alias}`."
            raise Unsendable("invalid_arguments", f"{tool.name} was not run: {advice}")
    if errors := argument_errors(served.validator, schema, arguments):
        problems = "".join(f"\n- {error}" for error in errors)
        for name, alias in tool.aliases.items():
            problems = problems.replace(f"`{name}`", f"`{alias}`").replace(f'"{name}"', f'"{alias}"')
        raise Unsendable("invalid_arguments", f"{tool.name} was not run. Fix this and call again:{problems}")


def order_for(snapshot: Snapshot, suspended: frozenset[str], tool: Tool, arguments: Json, sender: Sender) -> Order:
    """A value that the gateway supplies replaces any that the agent gave."""
    supplied, mapping = _supplied(snapshot, tool, sender), tool.policy.dry_run
    arguments = _overlaid(arguments, supplied)
    if mapping is None:
        return Order(tool, arguments, supplied=supplied)
    sent = real_arguments(tool, mapping, arguments)
    if not (arguments.get(DRY_RUN) or (mapping.argument and arguments.get(mapping.argument))):
        return Order(tool, sent, supplied=supplied)
    # A rule that set the switch would turn the preview into the real call, past its gate.
    is_set = (mapping.argument or "").casefold() in map(str.casefold, supplied)
    if is_set or mapping_problem(snapshot, tool) or mapping.tool in suspended:
        raise Unsendable("blocked", f"The dry run of {tool.name} is not available just now. Nothing was run.")
    previewer = snapshot.tools[mapping.tool] if mapping.tool else tool
    arguments = _overlaid(preview_arguments(previewer, mapping, sent), _supplied(snapshot, previewer, sender))
    return Order(previewer, arguments, sent, supplied)


def unfit_for_inner_calls(tool: Tool, role: str | None) -> str | None:
    """Why the gateway would not call it with no model or person looking."""
    if tool.is_built_in:
        return "is one of the gateway's own tools"
    if tool.effect != "read":
        return "changes things"
    return "needs a person's approval" if tool.gate and tool.gate.covers(role) else None


def _overlaid(arguments: Json, supplied: Json) -> Json:
    """Some servers read names in any letter case, so the agent's look-alikes of a supplied name go too."""
    if not supplied:
        return arguments
    taken = {name.casefold() for name in supplied}
    return {name: value for name, value in arguments.items() if name.casefold() not in taken} | supplied


def _supplied(snapshot: Snapshot, tool: Tool, sender: Sender) -> Json:
    fixed = snapshot.rulebook.covering(sender.role, tool).fixed
    return fixed | {
        name: _from_caller(sender, tool, name, rule.from_caller) if rule.from_caller else rule.value
        for name, rule in tool.supplied.items()
        if name not in fixed
    }


def _from_caller(sender: Sender, tool: Tool, parameter: str, field: str) -> str | int:
    value = sender.identity(field, tool.upstream)
    wanted = f"identity in {tool.upstream}" if field == "identity" else field
    if value is None:
        raise Unsendable(
            "blocked",
            f"This tool needs the {wanted} of the person you act for, and none is on record. "
            "Do not retry; ask the user to have an admin add it.",
        )
    kind = parameters_of(tool.original["inputSchema"]).get(parameter, {}).get("type")
    kinds = set(kind if isinstance(kind, list) else [kind]) - {"null"}
    is_numeric = bool(kinds) and kinds <= {"integer", "number"}
    if is_numeric and field == "identity" and not value.isdecimal():
        raise Unsendable(
            "blocked",
            f"This tool needs a number as the {wanted} of the person you act for, and the one on record is not one. "
            "Do not retry; ask the user to have an admin correct it.",
        )
    return int(value) if is_numeric and value.isdecimal() else value
