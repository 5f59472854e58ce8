"""Where a composite stands: who is served it, what it costs them, and why others are not."""

from dataclasses import dataclass

from registry.policy.config.sections import Path
from registry.policy.config.snapshot import Snapshot
from registry.policy.scripts.checks import composite_problems
from registry.policy.scripts.entry import key_of
from registry.policy.teams.sharing import held_by
from registry.policy.tools.served import ServedTool, serve


@dataclass(frozen=True)
class CompositeStatus:
    served: ServedTool | None
    """With every reference to another tool kept. None if it is no tool at all, which `problems` explains."""
    problems: list[tuple[Path, str]]
    roles: list[str]
    withheld: dict[str, str]
    """Why each other role is not served it."""


def composite_status(snapshot: Snapshot, name: str, suspended: frozenset[str]) -> CompositeStatus:
    problems, tool = composite_problems(snapshot, name), snapshot.tools.get(key_of(name))
    if tool is None or not tool.composite:
        return CompositeStatus(None, problems, [], {})
    absent = [f"{it.key} is hidden" for it in (tool, *tool.uses) if it.policy.hidden]
    absent += [f"{it.key} is suspended" for it in tool.uses if it.key in suspended]
    absent += ["a tool that it uses is gone, or is not a plain read"] * (tool.lacks_a_tool and not absent)
    reasons = {}
    for role in snapshot.roles:
        holds = held_by(snapshot, role)
        lacking = [f"it lacks {it.key}" for it in tool.uses if not holds(it)]
        reasons[role] = next(iter(absent or lacking), "" if holds(tool) else "its rules leave this tool out")
    return CompositeStatus(
        served=serve(tool, snapshot.tools),
        problems=problems,
        roles=[role for role, why in reasons.items() if not why],
        withheld={role: why for role, why in reasons.items() if why},
    )
