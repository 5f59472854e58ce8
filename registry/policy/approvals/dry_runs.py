"""Turns a request for a dry run into what the upstream really supports, and never into the real thing."""

import re

from registry.policy.approvals.gates import DRY_RUN, DryRun
from registry.policy.config.snapshot import Snapshot
from registry.policy.schemas.editing import parameters_of, remove_parameters
from registry.policy.text.jsontext import Json
from registry.policy.tools.tool import Tool

_ASKS_FOR_ONE = re.compile(r"dry[-_ ]?run", re.IGNORECASE)


def mapping_problem(snapshot: Snapshot, tool: Tool) -> str | None:
    """Why the tool's dry run cannot be trusted. An upstream that ignored an unknown argument would execute."""
    mapping = tool.policy.dry_run
    if mapping is None:
        return None
    if mapping.tool:
        sibling = snapshot.tools.get(mapping.tool)
        if sibling is None:
            return f"There is no tool {mapping.tool!r}."
        if sibling.effect != "read" or sibling.gate or sibling is tool:
            return f"{mapping.tool} cannot be the dry run: it must be another tool, a read that needs no approval."
    elif mapping.argument not in parameters_of(tool.original["inputSchema"]):
        return f"The tool has no parameter {mapping.argument!r}, so the upstream would ignore it and run."
    elif mapping.argument in tool.supplied:
        return f"{mapping.argument} cannot both switch the dry run and have a fixed value."
    elif mapping.value is not True and _cannot_be_left_out(tool, mapping):
        return f"The real call leaves {mapping.argument} out, but the upstream requires it, or previews by default."
    return None


def _cannot_be_left_out(tool: Tool, mapping: DryRun) -> bool:
    schema = tool.original["inputSchema"]
    default = parameters_of(schema)[mapping.argument or ""].get("default")
    return mapping.argument in schema.get("required", ()) or default == mapping.value


def stray_request(arguments: Json, served_schema: Json) -> str | None:
    """An argument that asks for a dry run under a name that the tool does not take."""
    for name, value in arguments.items():
        if value and _ASKS_FOR_ONE.fullmatch(name) and name not in parameters_of(served_schema):
            return name
    return None


def real_arguments(tool: Tool, mapping: DryRun, arguments: Json) -> Json:
    sent = {name: value for name, value in arguments.items() if name not in (DRY_RUN, mapping.argument)}
    if mapping.argument and mapping.value is True:
        schema = tool.original["inputSchema"]
        on_by_default = parameters_of(schema).get(mapping.argument, {}).get("default")
        if on_by_default or mapping.argument in schema.get("required", ()):
            sent[mapping.argument] = False
    return sent


def preview_arguments(previewer: Tool, mapping: DryRun, sent: Json) -> Json:
    """`sent` is what the real call would send; `previewer` is the tool itself, or its sibling."""
    if mapping.argument:
        # Some servers read names in any letter case, so a look-alike from the agent could turn the switch off.
        others = {name: value for name, value in sent.items() if name.casefold() != mapping.argument.casefold()}
        return {**others, mapping.argument: mapping.value}
    taken = parameters_of(remove_parameters(previewer.original["inputSchema"], previewer.supplied))
    return {name: value for name, value in sent.items() if name in taken or not taken}
