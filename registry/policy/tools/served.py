"""A tool as a client receives it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from registry.policy.approvals.gates import DRY_RUN
from registry.policy.masks.rules import masks_of
from registry.policy.masks.schemas import with_room_for_masks
from registry.policy.results.fixed_tools import NO_FIXES, fixes_of, with_fixes
from registry.policy.results.fixes import Fixes
from registry.policy.results.notices import with_room_for_notice
from registry.policy.rules.judging import UNCOVERED, Coverage
from registry.policy.schemas.compact import compact_schema
from registry.policy.schemas.editing import (
    add_parameter,
    copy_of,
    describe_parameter,
    parameters_of,
    prune_definitions,
    remove_parameters,
)
from registry.policy.schemas.nested_names import with_nested_aliases
from registry.policy.schemas.portable import output_flaw, portable_input
from registry.policy.schemas.validators import Validator, compile_schema
from registry.policy.text.jsontext import Json, dumps
from registry.policy.text.tokens import count_tokens
from registry.policy.tools.mentions import linked, references
from registry.policy.tools.repairs import drop_bad_header_marks
from registry.policy.tools.tool import Tool

CORE_FIELDS = ("name", "description", "inputSchema")


@dataclass(frozen=True, eq=False)
class ServedTool:
    tool: Tool
    definition: Json
    """With the upstream's names for its parameters, and all of its constraints. Clients are given `listed`."""
    fixes: Fixes = NO_FIXES
    rules: Coverage = UNCOVERED
    """Those that cover the role to which it is served."""
    in_full: "ServedTool | None" = None
    """If this is the compact form, the one that it was made from."""

    @cached_property
    def compacted(self) -> "ServedTool":
        """Only `listed` differs."""
        return self if self.in_full else replace(self, in_full=self)

    @cached_property
    def _portable(self) -> tuple[Json, list[str]]:
        if self.in_full:
            return _compact(self.in_full.listed, self.tool.original_name), self.in_full.repairs
        notes: list[str] = []
        schema = portable_input(self.definition["inputSchema"], self.tool.aliases, notes.append)
        schema = with_nested_aliases(schema, self.tool.nested_aliases, notes.append)
        if self.tool.mirrored:  # Folding may have copied a mark to where clients refuse it.
            drop_bad_header_marks(schema := copy_of(schema), notes.append)
        listed = {**self.definition, "inputSchema": schema}
        if flaw := output_flaw(listed.get("outputSchema", {})):
            del listed["outputSchema"]
            notes.append(f"Left out the output schema. It has {flaw}, which costs some clients their whole list.")
        return listed, notes

    @property
    def listed(self) -> Json:
        return self._portable[0]

    @property
    def repairs(self) -> list[str]:
        """How `listed` differs, in plain words."""
        return self._portable[1]

    @cached_property
    def text(self) -> str:
        return dumps(self.listed)

    @cached_property
    def core_text(self) -> str:
        """The part that most clients give the model."""
        return dumps({name: value for name, value in self.listed.items() if name in CORE_FIELDS})

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.text)

    @cached_property
    def validator(self) -> Validator:
        return self.in_full.validator if self.in_full else compile_schema(self.definition["inputSchema"])

    @cached_property
    def output_validator(self) -> Validator | None:
        return compile_schema(self.listed["outputSchema"]) if "outputSchema" in self.listed else None


def serve(tool: Tool, visible: Mapping[str, Tool], role: str | None = None, rules: Coverage = UNCOVERED) -> ServedTool:
    """The tool as it is listed for `role` beside `visible`, which decides the references and fixes that it keeps."""
    names = tuple((key, visible[key].name) for key in references(tool) if key in visible)
    gated = tool.gate is not None and tool.gate.covers(role)
    fixes = fixes_of(tool, visible)
    form = (names, gated, rules.signature, *(expansion.tool for expansion in fixes.expansions))
    if form not in tool.memo:
        definition = _with_rules(with_fixes(_definition(tool, dict(names), gated), fixes), rules)
        tool.memo[form] = ServedTool(tool, definition, fixes, rules)
    served: ServedTool = tool.memo[form]
    return served


def _compact(listed: Json, name: str) -> Json:
    schemas = (part for part in ("inputSchema", "outputSchema") if part in listed)
    return listed | {part: compact_schema(listed[part], name, is_input=part == "inputSchema") for part in schemas}


def _definition(tool: Tool, names: Mapping[str, str], gated: bool) -> Json:
    definition = {name: value for name, value in tool.original.items() if name != "execution"}
    definition["name"] = tool.name
    if tool.original.get("execution", {}).get("taskSupport") in ("optional", "required"):
        definition["execution"] = {"taskSupport": "optional"}  # The gateway runs the task for a client that cannot.
    if title := linked(tool.policy.title, names):
        definition["title"] = title
    description = "\n".join(filter(None, [_description(tool, names), _gate_notice(tool) if gated else ""]))
    if description or "description" in definition:
        definition["description"] = description
    definition["inputSchema"] = _input_schema(tool, names)
    if tool.policy.dry_run and tool.policy.dry_run.tool:
        definition.pop("outputSchema", None)  # The sibling's answer has another shape, which a client would reject.
    if "outputSchema" in definition:
        definition["outputSchema"] = with_room_for_notice(prune_definitions(definition["outputSchema"]))
        if definition["outputSchema"] is None:
            del definition["outputSchema"]
    definition["annotations"] = _annotations(tool, title)
    return definition


def _with_rules(definition: Json, rules: Coverage) -> Json:
    if rules.fixed:
        schema = prune_definitions(remove_parameters(definition["inputSchema"], rules.fixed))
        definition = {**definition, "inputSchema": schema}
    if "outputSchema" in definition and (mask := masks_of(rules.masks).enforced):
        roomy = with_room_for_masks(definition["outputSchema"], mask.fields.may_cover if mask.fields else None)
        definition = {**definition, "outputSchema": roomy}
        if roomy is None:
            del definition["outputSchema"]
    if rules.notice:
        definition = {**definition, "description": f"{definition.get('description', '')}\n{rules.notice}".lstrip()}
    return definition


def _description(tool: Tool, names: Mapping[str, str]) -> str:
    policy = tool.policy
    opening = tool.original.get("description", "") if policy.description is None else linked(policy.description, names)
    notes = [
        ("Use when", linked(policy.use_when, names)),
        ("Avoid when", linked(policy.avoid_when, names)),
        ("Do not confuse with", ", ".join(names[key] for key in policy.confused_with if key in names)),
        *(("Caveat", linked(caveat, names)) for caveat in policy.caveats),
    ]
    return "\n".join(filter(None, [opening, *(f"{label}: {text}" for label, text in notes if text)]))


def _gate_notice(tool: Tool) -> str:
    conditions = tool.gate.when if tool.gate else ()
    if any(condition.argument.partition(".")[0] in tool.supplied for condition in conditions):
        return "May need a person's approval before it runs."
    when = f" when {', or '.join(map(str, conditions))}" if conditions else ""
    return f"Needs a person's approval before it runs{when}."


def _input_schema(tool: Tool, names: Mapping[str, str]) -> Json:
    schema: Json = tool.original["inputSchema"]
    for name, own in tool.respelled.items():
        text = parameters_of(schema).get(name, {}).get("description", "")
        schema = describe_parameter(schema, name, f"{text}\nSent as `{own}`.".lstrip())
    for name, rule in tool.policy.parameters.items():
        if rule.description is not None and not rule.is_supplied and name in parameters_of(schema):
            schema = describe_parameter(schema, name, linked(rule.description, names))
    if tool.supplied:
        schema = remove_parameters(schema, list(tool.supplied))
    if mapping := tool.policy.dry_run:
        schema = remove_parameters(schema, filter(None, [mapping.argument, DRY_RUN]))
        switch = {"type": "boolean", "description": "True only previews: nothing changes, and no approval is needed."}
        schema = add_parameter(schema, DRY_RUN, switch)
    return prune_definitions(schema)


def _annotations(tool: Tool, title: str) -> Json:
    annotations = {**tool.original.get("annotations", {}), "readOnlyHint": tool.effect == "read"}
    if tool.effect != "read" or "destructiveHint" in annotations:
        annotations["destructiveHint"] = tool.effect == "destructive"
    if title and "title" in annotations:
        annotations["title"] = title
    for hint, value in (("idempotentHint", tool.policy.idempotent), ("openWorldHint", tool.policy.open_world)):
        if value is not None:
            annotations[hint] = value
    return annotations
