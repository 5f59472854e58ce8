"""The draft's tools: their states, a filtered list of them, and what an edit to one would do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from registry.models import Block
from registry.policy.config.patterns import selected_by
from registry.policy.config.sections import DEFINITIONS
from registry.policy.config.snapshot import Snapshot
from registry.policy.scripts.entry import COMPOSITES
from registry.policy.teams.owners import NO_TEAM
from registry.policy.teams.sharing import held_by
from registry.policy.text.jsontext import dumps
from registry.policy.text.tokens import count_tokens
from registry.policy.tools.mentions import references
from registry.policy.tools.served import ServedTool, serve
from registry.policy.tools.surface import surface
from registry.policy.tools.tool import Tool
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.teams import grants
from registry.selectors.tools.preview import unfit_draft_keys


@dataclass(frozen=True)
class Inventory:
    """All that is known about every tool, read with a fixed number of queries."""

    draft: Snapshot
    live: Snapshot
    unfit: frozenset[str]
    blocks: frozenset[tuple[str, str]]

    def states(self, tool: Tool) -> list[str]:
        return [state for state, holds in STATES.items() if holds(self, tool)]

    def tokens(self, tool: Tool) -> int:
        """With every reference kept: the most that the tool costs any role."""
        return serve(tool, self.draft.tools).tokens

    @cached_property
    def with_grants(self) -> Snapshot:
        return grants.served(self.draft).snapshot

    def granted_to(self, tool: Tool) -> list[str]:
        policy = self.with_grants
        return sorted(role for role, key in policy.granted if key == tool.key and held_by(policy, role)(tool))

    def is_blocked(self, tool: Tool) -> bool:
        return any(
            ("tool", it.key) in self.blocks or ("upstream", it.upstream) in self.blocks for it in (tool, *tool.uses)
        )

    def is_unpublished(self, tool: Tool) -> bool:
        addresses = (
            ("tools", tool.key),
            (COMPOSITES, tool.original_name) if tool.composite else (DEFINITIONS, tool.key),
        )
        return any(self.draft.entries.get(address) != self.live.entries.get(address) for address in addresses)


STATES: dict[str, Callable[[Inventory, Tool], bool]] = {
    "hidden": lambda _, tool: tool.policy.hidden,
    "suspended": lambda known, tool: any(it.key in known.unfit for it in (tool, *tool.uses)),
    "blocked": Inventory.is_blocked,
    "gated": lambda _, tool: tool.needs_approval,
    "unpublished": Inventory.is_unpublished,
    "unclassified": lambda _, tool: tool.is_unclassified,
}

ORDERS: dict[str, Callable[[Inventory, Tool], Any]] = {
    "name": lambda _, tool: tool.name.lower(),
    "effect": lambda _, tool: (("read", "write", "destructive").index(tool.effect), tool.is_unclassified),
    "tokens": Inventory.tokens,
}


def inventory() -> Inventory:
    blocks = frozenset(Block.objects.values_list("kind", "target"))
    return Inventory(draft_snapshot(), live_snapshot(), unfit_draft_keys(), blocks)


def find_tools(
    known: Inventory,
    *,
    search: str = "",
    upstream: str = "",
    effect: str = "",
    state: str = "",
    tag: str = "",
    role: str = "",
    scene: str = "",
    owner: str = "",
    order: str = "",
) -> list[Tool]:
    """A filter whose value names nothing matches nothing. `order` is one of ORDERS, with "-" to reverse it."""
    draft = known.draft
    tests: list[Callable[[Tool], bool]] = []
    if upstream:
        tests.append(lambda tool: tool.upstream == upstream)
    if effect:
        tests.append(lambda tool: tool.effect == effect)
    if state:
        tests.append(lambda tool: state in STATES and STATES[state](known, tool))
    if tag:
        tests.append(lambda tool: tag in tool.tags)
    if role:
        tests.append(held_by(known.with_grants, role))
    if scene:
        tests.append(selected_by(draft.scenes[scene]) if scene in draft.scenes else lambda _: False)
    if owner:
        tests.append(lambda tool: (draft.owners.of_tool(tool.key) or NO_TEAM) == owner)
    if words := search.casefold().split():
        tests.append(lambda tool: all(map(_searchable(tool).__contains__, words)))
    found = [tool for tool in draft.tools.values() if all(test(tool) for test in tests)]
    if rank := ORDERS.get(order.removeprefix("-")):
        found.sort(key=lambda tool: rank(known, tool), reverse=order.startswith("-"))
    return found


def description_of(tool: Tool) -> str:
    """The opening of the served description, before references are resolved."""
    return str(tool.original.get("description", "")) if tool.policy.description is None else tool.policy.description


def _searchable(tool: Tool) -> str:
    parts = (tool.key, tool.name, tool.policy.title or "", description_of(tool), *tool.permissions, *tool.tags)
    return "\n".join(parts).casefold()


def holders(snapshot: Snapshot, key: str) -> list[str]:
    """The roles whose list has the tool, unless it is suspended."""
    tool = snapshot.tools.get(key)
    if tool is None or tool.policy.hidden:
        return []
    return [name for name in snapshot.roles if held_by(snapshot, name)(tool)]


@dataclass(frozen=True)
class ToolPreview:
    served: ServedTool
    original_tokens: int
    live: ServedTool | None
    dropped_references: list[str]
    keeping: list[str]
    gaining: list[str]
    losing: list[str]

    @property
    def against_original(self) -> int:
        return self.served.tokens - self.original_tokens

    @property
    def against_live(self) -> int:
        return self.served.tokens - self.live.tokens if self.live else 0


def preview_tool(known: Inventory, edited: Snapshot, key: str, role: str = "") -> ToolPreview:
    """The tool as `role` would be served it from `edited`; with no role, beside every tool that is not hidden."""
    tool = edited.tool(key)
    in_sight = _in_sight(edited, tool, role, known.unfit)
    live = known.live.tools.get(key)
    before, after = holders(known.draft, key), holders(edited, key)
    return ToolPreview(
        served=_served_to(role, edited, tool, in_sight),
        original_tokens=count_tokens(dumps(tool.original)),
        live=_served_to(role, known.live, live, _in_sight(known.live, live, role, known.unfit)) if live else None,
        dropped_references=[other for other in references(tool) if other not in in_sight],
        keeping=[name for name in after if name in before],
        gaining=[name for name in after if name not in before],
        losing=[name for name in before if name not in after],
    )


def _served_to(role: str, snapshot: Snapshot, tool: Tool, in_sight: dict[str, Tool]) -> ServedTool:
    served = serve(tool, in_sight, role or None)
    return served.compacted if role in snapshot.roles and snapshot.roles[role].compact else served


def _in_sight(snapshot: Snapshot, tool: Tool, role: str, unfit: frozenset[str]) -> dict[str, Tool]:
    keys = [*references(tool), *(expansion.tool for expansion in tool.policy.expand)]
    named = [snapshot.tools[key] for key in keys if key in snapshot.tools]
    if role and named:
        listed = surface(snapshot, role, None, unfit).by_key
        return {other.key: other for other in named if other.key in listed}
    return {other.key: other for other in named if not other.policy.hidden and other.key not in unfit}
