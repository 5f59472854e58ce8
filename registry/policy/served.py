"""A tool as a client receives it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from jsonschema_rs import Validator

from registry.policy.jsontext import Json, dumps
from registry.policy.schemas import (
    compile_schema,
    describe_parameter,
    parameters_of,
    prune_definitions,
    remove_parameters,
)
from registry.policy.tokens import count_tokens
from registry.policy.tool import Tool

CORE_FIELDS = ("name", "description", "inputSchema")
_REFERENCE = re.compile(r"\[\[([A-Za-z0-9_-]+/[^\[\]\n]+)\]\]")
_SENTENCE = re.compile(r"(?:\[\[[^\[\]\n]*\]\]|[^.!?。\n]|[.!?](?!\s|$))*(?:[.!?。\n]\s*|$)")


@dataclass(frozen=True, eq=False)
class ServedTool:
    tool: Tool
    definition: Json

    @cached_property
    def text(self) -> str:
        return dumps(self.definition)

    @cached_property
    def core_text(self) -> str:
        """The part that most clients give the model."""
        return dumps({name: value for name, value in self.definition.items() if name in CORE_FIELDS})

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.text)

    @cached_property
    def validator(self) -> Validator:
        return compile_schema(self.definition["inputSchema"])


def references(tool: Tool) -> tuple[str, ...]:
    """The keys of the tools that our text about this one names, as `confused_with` or as [[upstream/name]]."""
    if "references" not in tool.memo:
        policy = tool.policy
        prose = [policy.description, policy.use_when, policy.avoid_when, *policy.caveats]
        prose += [rule.description for rule in policy.parameters.values()]
        in_prose = (key for text in prose if text for key in _REFERENCE.findall(text))
        tool.memo["references"] = tuple(dict.fromkeys((*policy.confused_with, *in_prose)))
    found: tuple[str, ...] = tool.memo["references"]
    return found


def serve(tool: Tool, visible: Mapping[str, Tool]) -> ServedTool:
    """The tool as it is listed beside `visible`, which decides the references that it may keep."""
    names = tuple((key, visible[key].name) for key in references(tool) if key in visible)
    if names not in tool.memo:
        tool.memo[names] = ServedTool(tool, _definition(tool, dict(names)))
    served: ServedTool = tool.memo[names]
    return served


def _definition(tool: Tool, names: Mapping[str, str]) -> Json:
    # `execution` offers task-augmented calls, which the gateway does not relay.
    definition = {name: value for name, value in tool.original.items() if name != "execution"}
    definition["name"] = tool.name
    if tool.policy.title:
        definition["title"] = tool.policy.title
    if (description := _description(tool, names)) or "description" in definition:
        definition["description"] = description
    definition["inputSchema"] = _input_schema(tool, names)
    if "outputSchema" in definition:
        definition["outputSchema"] = prune_definitions(definition["outputSchema"])
    definition["annotations"] = _annotations(tool)
    return definition


def _linked(text: str | None, names: Mapping[str, str]) -> str:
    """`text` with served names for its references, and without the sentences that refer to a tool not in sight."""
    if not text or not _REFERENCE.search(text):
        return text or ""
    kept = (part for part in _SENTENCE.findall(text) if all(key in names for key in _REFERENCE.findall(part)))
    return _REFERENCE.sub(lambda match: names[match[1]], "".join(kept)).strip()


def _description(tool: Tool, names: Mapping[str, str]) -> str:
    policy = tool.policy
    opening = tool.original.get("description", "") if policy.description is None else _linked(policy.description, names)
    notes = [
        ("Use when", _linked(policy.use_when, names)),
        ("Avoid when", _linked(policy.avoid_when, names)),
        ("Do not confuse with", ", ".join(names[key] for key in policy.confused_with if key in names)),
        *(("Caveat", _linked(caveat, names)) for caveat in policy.caveats),
    ]
    return "\n".join(filter(None, [opening, *(f"{label}: {text}" for label, text in notes if text)]))


def _input_schema(tool: Tool, names: Mapping[str, str]) -> Json:
    schema: Json = tool.original["inputSchema"]
    for name, rule in tool.policy.parameters.items():
        if rule.description is not None and not rule.is_supplied and name in parameters_of(schema):
            schema = describe_parameter(schema, name, _linked(rule.description, names))
    if tool.supplied:
        schema = remove_parameters(schema, list(tool.supplied))
    return prune_definitions(schema)


def _annotations(tool: Tool) -> Json:
    annotations = {**tool.original.get("annotations", {}), "readOnlyHint": tool.effect == "read"}
    if tool.effect != "read" or "destructiveHint" in annotations:
        annotations["destructiveHint"] = tool.effect == "destructive"
    if tool.policy.title and "title" in annotations:
        annotations["title"] = tool.policy.title
    for hint, value in (("idempotentHint", tool.policy.idempotent), ("openWorldHint", tool.policy.open_world)):
        if value is not None:
            annotations[hint] = value
    return annotations
