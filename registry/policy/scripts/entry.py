"""What the policy can say about a composite tool."""

import keyword
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from registry.policy.config.fields import Entry, JsonValue, OneOrMany, Text, ToolKey, matching
from registry.policy.config.widening import BY_ACCESS, WORDING, when_changed, when_extended
from registry.policy.schemas.validators import compile_schema
from registry.policy.text.jsontext import Json, storable

COMPOSITES = "composites"
COMPOSITE = "composite"
"""Stands where an upstream's name would in a composite's key."""

_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")


def key_of(name: str) -> str:
    return f"{COMPOSITE}/{name}"


def _variable(name: str) -> str:
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name) or name == "call" or len(name) > 64:
        raise ValueError(
            f"{storable(name, 80)!r} cannot be a variable of the script. Use letters, digits and '_', and neither "
            "`call` nor one of Python's own words."
        )
    return name


def _spelt_out(schema: Any) -> Any:
    """A type alone will do, and `required: false` is read as a default of null."""
    if isinstance(schema, str):
        return {"type": schema}
    if isinstance(schema, dict) and isinstance(is_required := schema.get("required"), bool):
        schema = {name: value for name, value in schema.items() if name != "required"}
        if is_required and "default" in schema:
            raise ValueError("A parameter with a default is optional. Leave out one of the two.")
        return schema if is_required else {**schema, "default": schema.get("default")}
    return schema


def _usable(schema: Json) -> Json:
    if isinstance(kind := schema.get("type"), str) and kind not in _TYPES:
        raise ValueError(f"There is no type {storable(kind, 40)!r}. Use one of {', '.join(_TYPES[:-1])}.")
    try:
        validator = compile_schema({"properties": {"it": schema}})
    except ValueError as error:
        raise ValueError(f"This is not a JSON Schema: {storable(str(error).splitlines()[0], 200)}") from None
    if schema.get("default") is not None and not validator.is_valid({"it": schema["default"]}):
        raise ValueError("Its default does not fit its own type or rules.")
    return schema


Variable = Annotated[str, AfterValidator(_variable)]
Schema = Annotated[dict[str, JsonValue], BeforeValidator(_spelt_out), AfterValidator(_usable)]


class CompositePolicy(Entry):
    """A read-only tool that is a script over other tools. A role is served it if it has every tool that it uses."""

    if_added = BY_ACCESS
    if_removed = BY_ACCESS

    description: Annotated[Text | None, WORDING] = None
    parameters: Annotated[dict[Variable, Schema], Field(max_length=50), WORDING] = {}
    """Each is a variable of the script. One with a `default` is optional."""
    uses: Annotated[
        tuple[ToolKey, ...],
        OneOrMany,
        Field(min_length=1, max_length=50),
        AfterValidator(lambda keys: tuple(dict.fromkeys(keys))),
        when_extended("The composite {key} may now call {items}."),
    ]
    script: Annotated[
        Text,
        matching(r"(?s).*\S.*", "Write the script."),
        when_changed("The script of {key} changes, and with it what is sent and shown on agents' behalf."),
    ]

    @property
    def input_schema(self) -> Json:
        """A default of null only says that the parameter is optional, and would not fit its type."""
        properties = {
            name: {part: value for part, value in schema.items() if part != "default" or value is not None}
            for name, schema in self.parameters.items()
        }
        required = [name for name, schema in self.parameters.items() if "default" not in schema]
        needs = {"required": required} if required else {}
        return {"type": "object", "properties": properties, **needs, "additionalProperties": False}

    def inputs(self, arguments: Json) -> Json:
        """The script's variables. JSON does not tell 3.0 from 3, but `range` and slices do."""
        given = {name: arguments.get(name, schema.get("default")) for name, schema in self.parameters.items()}
        return {
            name: int(value) if isinstance(value, float) and self.parameters[name].get("type") == "integer" else value
            for name, value in given.items()
        }
