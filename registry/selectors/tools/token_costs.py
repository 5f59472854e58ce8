"""Where a surface's tokens go."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from registry.policy.schemas.editing import prune_definitions
from registry.policy.text.jsontext import dumps
from registry.policy.text.tokens import count_tokens
from registry.policy.tools.served import ServedTool
from registry.policy.tools.surface import Surface
from registry.policy.tools.tool import Tool

PARTS = {
    "names": "Names",
    "descriptions": "Descriptions",
    "parameters": "Parameters",
    "output_schemas": "Output schemas",
    "instructions": "Instructions",
    "other": "Hints and syntax",
}
_PART_OF = {
    "name": "names",
    "title": "names",
    "description": "descriptions",
    "inputSchema": "parameters",
    "outputSchema": "output_schemas",
}


@dataclass(frozen=True)
class UpstreamCost:
    name: str
    tools: int
    tokens: int
    """Of its listed tools."""
    parts: dict[str, int]
    """In the order of PARTS. With its instructions, so they add up to more than `tokens`."""
    compact_saves: int


def costs_by_upstream(seen: Surface) -> list[UpstreamCost]:
    """Dearest first."""
    tools = Counter(served.tool.upstream for served in seen.listed)
    parts = {name: Counter(dict.fromkeys(PARTS, 0)) for name in (*tools, *seen.instructions_by_upstream)}
    tokens, saves = Counter(dict.fromkeys(parts, 0)), Counter[str]()
    for served in seen.listed:
        name, full = served.tool.upstream, served.in_full or served
        tokens[name] += served.tokens
        parts[name].update(_parts(served))
        if full.text != full.compacted.text:
            saves[name] += full.tokens - full.compacted.tokens
    for name, text in seen.instructions_by_upstream.items():
        parts[name]["instructions"] = count_tokens(text)
    return [UpstreamCost(it, tools[it], total, dict(parts[it]), saves[it]) for it, total in tokens.most_common()]


def costs_by_part(seen: Surface, by_upstream: list[UpstreamCost]) -> dict[str, int]:
    """They add up to the surface's tokens."""
    named = {part: sum(it.parts[part] for it in by_upstream) for part in PARTS if part != "other"}
    return named | {"other": seen.tokens - sum(named.values())}


@lru_cache(maxsize=20_000)
def _parts(served: ServedTool) -> Counter[str]:
    parts = Counter[str]()
    for name in _PART_OF.keys() & served.listed.keys():
        value = served.listed[name]
        parts[_PART_OF[name]] += count_tokens(value if isinstance(value, str) else dumps(value))
    parts["other"] = served.tokens - parts.total()
    return parts


def saved_by_compacting(seen: Surface) -> int:
    """What it saves a role that is compact, or would save one that is not."""
    full = tuple(served.in_full or served for served in seen.listed)
    if all(served.text == served.compacted.text for served in full):
        return 0
    return list_tokens(full) - list_tokens(tuple(served.compacted for served in full))


# An edit makes a new snapshot, but the tools that it did not touch stay the same objects.
@lru_cache(maxsize=256)
def list_tokens(listed: tuple[ServedTool, ...]) -> int:
    return Surface(listed).tokens


def saved_by_pruning(seen: Surface) -> int:
    """The tokens of the `$defs` that upstreams send and that nothing refers to."""
    return sum(_unused_tokens(served.tool) for served in seen.listed)


@lru_cache(maxsize=20_000)
def _unused_tokens(tool: Tool) -> int:
    schemas = (tool.original[name] for name in ("inputSchema", "outputSchema") if name in tool.original)
    return sum(
        count_tokens(dumps(schema)) - count_tokens(dumps(pruned))
        for schema in schemas
        if (pruned := prune_definitions(schema)) is not schema
    )
