"""Search mode: the few tools that are listed in place of a role's whole list."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from registry.policy.config.entries import Effect
from registry.policy.config.sections import BUILT_IN
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, storable
from registry.policy.tools.builtins import built_in_tool
from registry.policy.tools.served import ServedTool
from registry.policy.tools.tool import Tool

SEARCH, DESCRIBE = f"{BUILT_IN}/search_tools", f"{BUILT_IN}/describe_tools"
EFFECTS: tuple[Effect, ...] = ("read", "write", "destructive")
CALLERS = {f"{BUILT_IN}/call_{effect}": effect for effect in EFFECTS}
"""One for each effect, so that each has true annotations and a client can allow reads alone."""
DEFAULT_MATCHES = 5
_UPSTREAMS_NAMED = 12
_SUMMARY_CHARACTERS = 240
_PARAMETERS_NAMED = 20
_DOES = {"read": "only reads", "write": "creates or changes something", "destructive": "deletes or overwrites"}

_DESCRIBE = built_in_tool(
    "describe_tools",
    "Gives the full description and input schema of tools that a search found.",
    {"names": {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 10}},
    required=["names"],
)


def caller_of(effect: Effect) -> str:
    return f"{BUILT_IN}_call_{effect}"


def meta_tools(searchable: Sequence[Tool]) -> list[Tool]:
    counts = Counter(tool.upstream for tool in searchable).most_common()
    places = ", ".join(name for name, _ in counts[:_UPSTREAMS_NAMED]) + (" and more" * (len(counts) > _UPSTREAMS_NAMED))
    reach = {effect: [tool.is_external for tool in searchable if tool.effect == effect] for effect in EFFECTS}
    return [_search(places), _DESCRIBE, *(_caller(effect, any(reach[effect])) for effect in EFFECTS if reach[effect])]


@lru_cache(maxsize=1024)
def _search(places: str) -> Tool:
    description = f"Finds the tools for a task in {places}. Most are not listed, so search before you give up."
    parameters = {
        "query": {"type": "string", "description": "What you want to do, in a few words.", "minLength": 1},
        "limit": {"type": "integer", "minimum": 1, "maximum": 20, "default": DEFAULT_MATCHES},
    }
    return built_in_tool("search_tools", description, parameters, required=["query"])


@lru_cache
def _caller(effect: Effect, is_external: bool) -> Tool:
    parameters = {"name": {"type": "string"}, "arguments": {"type": "object"}}
    description = f"Calls a tool that a search found, and that {_DOES[effect]}."
    return built_in_tool(
        f"call_{effect}", description, parameters, required=["name"], effect=effect, open_world=is_external
    )


def summary_of(served: ServedTool) -> Json:
    """Enough to choose a tool, and to call a simple one without describing it first."""
    schema = served.listed["inputSchema"]
    required = list(schema.get("required", ()))
    optional = [name for name in parameters_of(schema) if name not in required]
    if len(optional) > _PARAMETERS_NAMED:
        optional[_PARAMETERS_NAMED:] = ["…"]
    gate = served.tool.gate
    summary = {
        "name": served.tool.name,
        "summary": storable(" ".join(served.definition.get("description", "").split()), _SUMMARY_CHARACTERS),
        "required": required,
        "optional": optional,
        "call_with": caller_of(served.tool.effect),
        "may_need_approval": gate is not None or served.rules.may_hold,
    }
    return {name: value for name, value in summary.items() if value}
