"""Tools that their owners have granted to single roles. A grant is live state, laid over whichever policy is served."""

from collections.abc import Iterator
from typing import NamedTuple

from registry.policy.config.checks import past_ceilings
from registry.policy.config.patterns import denied_by
from registry.policy.config.snapshot import Snapshot
from registry.policy.tools.surface import surface


class ToolGrant(NamedTuple):
    role: str
    tool_key: str
    team: str
    role_team: str


def owners_for(snapshot: Snapshot, role: str, tool_key: str) -> tuple[str, str] | None:
    """Who owns what is asked for, and who owns the role. None if either is gone."""
    if role not in snapshot.roles or (tool_key and tool_key not in snapshot.tools):
        return None
    role_team = snapshot.owners.of_role(role) or ""
    return (snapshot.owners.of_tool(tool_key) or "") if tool_key else role_team, role_team


def with_grants(snapshot: Snapshot, grants: tuple[ToolGrant, ...]) -> Snapshot:
    """Oldest first. One counts only between the owners who made it, and while the role stays within its ceilings."""
    if not grants:
        return snapshot
    if (kept := snapshot.memo.get("grants")) is None or kept[0] != grants:
        served = snapshot
        for it in grants:
            if owners_for(snapshot, it.role, it.tool_key) == (it.team, it.role_team):
                wider = served.granting(it.role, it.tool_key)
                served = served if any(past_ceilings(wider, it.role)) else wider
        kept = snapshot.memo["grants"] = (grants, served)
    found: Snapshot = kept[1]
    return found


def obstacles(snapshot: Snapshot, role: str, tool_key: str) -> Iterator[str]:
    """Why the role would not be served the tool, even with a grant."""
    tool = snapshot.tools.get(tool_key)
    if tool is None or tool.policy.hidden:
        yield "The tool is not offered any more."
        return
    if denied_by(snapshot.includes.patterns(role).deny)(tool):
        yield f"The role {role} denies this tool, and a denial wins. Take that out of the role first."
    wider = snapshot.granting(role, tool_key)
    if tool_key not in surface(wider, role).by_key:
        yield f"It is a composite, and the role {role} lacks a tool that it uses. Ask for those first."
    yield from past_ceilings(wider, role)
