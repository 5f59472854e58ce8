"""Tools that the gateway answers itself. `surface` adds them to a list, and `gateway.builtins` has their handlers."""

from collections.abc import Collection

from registry.policy.config.entries import Effect, ToolPolicy
from registry.policy.config.sections import BUILT_IN
from registry.policy.text.jsontext import Json
from registry.policy.tools.tool import Tool


def built_in_tool(
    name: str,
    description: str,
    parameters: Json,
    *,
    required: Collection[str] = (),
    effect: Effect = "read",
    open_world: bool = False,
) -> Tool:
    schema = {"type": "object", "properties": parameters, "required": list(required), "additionalProperties": False}
    definition = {"name": name, "description": description, "inputSchema": schema}
    policy = ToolPolicy(effect=effect, confirm=False, open_world=open_world)
    return Tool(f"{BUILT_IN}/{name}", BUILT_IN, name, f"{BUILT_IN}_{name}", definition, policy)
