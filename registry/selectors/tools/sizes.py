"""How large a role's or a scene's list is, and how far each of its patterns reaches."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from registry.policy.config.entries import RolePolicy, ScenePolicy
from registry.policy.config.patterns import granted_by, selected_by
from registry.policy.config.snapshot import Snapshot
from registry.policy.tools.served import serve
from registry.policy.tools.surface import Surface, surface, with_what_they_use
from registry.policy.tools.tool import Tool
from registry.selectors.tools.token_costs import list_tokens


@dataclass(frozen=True)
class Size:
    name: str
    seen: Surface
    limits: RolePolicy | ScenePolicy

    @property
    def tools(self) -> int:
        return len(self.seen.listed)

    @property
    def tokens(self) -> int:
        return list_tokens(self.seen.listed) + self.seen.instruction_tokens

    @property
    def too_many_tools(self) -> bool:
        return self.tools > (self.limits.max_tools or self.tools)

    @property
    def too_many_tokens(self) -> bool:
        return self.tokens > (self.limits.max_tokens or self.tokens)

    @property
    def effects(self) -> list[tuple[str, int]]:
        counts = Counter(served.tool.effect for served in self.seen.held)
        return [(effect, counts[effect]) for effect in ("read", "write", "destructive") if counts[effect]]


@dataclass(frozen=True)
class Reach:
    field: str
    pattern: str
    tools: int


def role_size(snapshot: Snapshot, role: str, unfit: frozenset[str], scene: str | None = None) -> Size:
    """The role's list against its ceilings, or in a scene against the scene's."""
    limits = snapshot.scenes[scene] if scene else snapshot.roles[role]
    return Size(role, surface(snapshot, role, scene, unfit), limits)


def scene_size(snapshot: Snapshot, scene: str, unfit: frozenset[str]) -> Size:
    """What a role that holds every tool would see in the scene."""
    limits = snapshot.scenes[scene]
    selected = filter(selected_by(limits), snapshot.tools.values())
    shown = [tool for tool in selected if not tool.policy.hidden and tool.key not in unfit]
    visible = {tool.key: tool for tool in with_what_they_use(shown)}
    return Size(scene, Surface(tuple(serve(tool, visible) for tool in visible.values())), limits)


def pattern_reach(snapshot: Snapshot, field: str, pattern: str) -> Reach:
    """How many tools one pattern matches by itself. `field` is a role's allow or deny, or a scene's tools."""
    matches: Callable[[Tool], bool]
    if field == "tools" or (field == "deny" and "/" in pattern):
        matches = selected_by(ScenePolicy(tools=(pattern,)))
    else:
        matches = granted_by(RolePolicy(allow=(pattern,)))
    candidates: Iterable[Tool] = snapshot.tools.values()
    if "/" in pattern and "*" not in pattern:
        candidates = [snapshot.tools[pattern]] if pattern in snapshot.tools else []
    return Reach(field, pattern, sum(map(matches, candidates)))


def permission_counts(snapshot: Snapshot) -> list[tuple[str, int]]:
    """Each permission that some tool has, with how many have it."""
    return sorted(Counter(name for tool in snapshot.tools.values() for name in tool.permissions).items())


def upstream_counts(snapshot: Snapshot) -> list[tuple[str, int]]:
    return sorted(Counter(tool.upstream for tool in snapshot.tools.values()).items())
