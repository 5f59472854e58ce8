"""What a role's patterns can reach: the installation's tools, its own team's, and what other teams share with it."""

from collections.abc import Callable
from itertools import groupby
from operator import attrgetter

from registry.policy.config.entries import RolePolicy
from registry.policy.config.patterns import denied_by, granted_by, may_be_granted_by
from registry.policy.config.sections import upstream_of
from registry.policy.config.snapshot import Snapshot
from registry.policy.tools.tool import Tool

Test = Callable[[Tool], bool]


def shared_with(snapshot: Snapshot, role: str, upstream: str) -> tuple[str, ...] | None:
    """The patterns by which the upstream's owner shares with the role; None if it needs no sharing."""
    owner, own = snapshot.owners.of_upstream(upstream), snapshot.owners.of_role(role)
    if owner is None or owner == own:
        return None
    return tuple(it for share in snapshot.teams[owner].shares if share.is_with(role, own) for it in share.tools)


def in_reach_of(snapshot: Snapshot, role: str) -> Test:
    """Judged for the role itself, whatever it includes: an include lends patterns, and never its team's reach."""
    tests: dict[str, Test | bool] = {}

    def reaches(tool: Tool) -> bool:
        if tool.composite:
            return all(map(reaches, tool.uses))
        if (test := tests.get(tool.upstream)) is None:
            patterns = shared_with(snapshot, role, tool.upstream)
            test = tests[tool.upstream] = _matching(patterns) if patterns else patterns is None
        return test if isinstance(test, bool) else test(tool)

    return reaches


def _matching(patterns: tuple[str, ...]) -> Test:
    """As a role's `allow` matches. A tool with a permission of its own can also be shared by its whole key."""
    allows = granted_by(RolePolicy(allow=patterns))
    return lambda tool: tool.key in patterns or allows(tool)


def _with_granted(snapshot: Snapshot, role: str, holds: Test) -> Test:
    """A grant needs no pattern and no share. A denial still wins."""
    keys = {key for holder, key in snapshot.granted if holder == role}
    if not keys:
        return holds
    denies = denied_by(snapshot.includes.patterns(role).deny)
    return lambda tool: holds(tool) or (tool.key in keys and not denies(tool))


def held_by(snapshot: Snapshot, role: str) -> Test:
    """Whether the role holds a tool. One that does not exist holds nothing."""
    kept: dict[str, Test] = snapshot.memo.setdefault("held by", {})
    if (holds := kept.get(role)) is None:
        grants, reaches = granted_by(snapshot.includes.patterns(role)), in_reach_of(snapshot, role)
        holds = (lambda tool: reaches(tool) and grants(tool)) if snapshot.teams else grants
        holds = _with_granted(snapshot, role, holds)
        if role in snapshot.roles:
            kept[role] = holds
    return holds


def tools_held_by(snapshot: Snapshot, role: str) -> list[Tool]:
    """In order. Most roles hold nothing of most upstreams, which are passed over whole."""
    if (groups := snapshot.memo.get("by upstream")) is None:
        parts = [list(tools) for _, tools in groupby(snapshot.tools.values(), attrgetter("upstream"))]
        groups = snapshot.memo["by upstream"] = [(it, set(map(attrgetter("permissions"), it))) for it in parts]
    holds, may_hold = held_by(snapshot, role), may_be_granted_by(snapshot.includes.patterns(role))
    by_grant = {upstream_of(key) for holder, key in snapshot.granted if holder == role}
    return [
        tool
        for tools, permissions in groups
        if tools[0].composite or tools[0].upstream in by_grant or may_hold(tools[0].upstream, permissions)
        for tool in filter(holds, tools)
    ]
