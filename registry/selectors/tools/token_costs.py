"""Where a surface's tokens go."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from registry.policy.schemas.editing import prune_definitions
from registry.policy.text.jsontext import dumps
from registry.policy.text.tokens import count_tokens
from registry.policy.tools.surface import Surface
from registry.policy.tools.tool import Tool


@dataclass(frozen=True)
class UpstreamCost:
    name: str
    tools: int
    tokens: int


def costs_by_upstream(seen: Surface) -> list[UpstreamCost]:
    """Dearest first."""
    tools = Counter(served.tool.upstream for served in seen.listed)
    tokens: Counter[str] = Counter()
    for served in seen.listed:
        tokens[served.tool.upstream] += served.tokens
    return [UpstreamCost(name, tools[name], total) for name, total in tokens.most_common()]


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
