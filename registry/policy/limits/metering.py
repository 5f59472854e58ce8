"""What a call spends, and which budgets it spends from."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.limits.budgets import Amounts, Budget, Meter, each, to_units, window
from registry.policy.teams.entry import TEAMS
from registry.policy.teams.owners import Owners
from registry.policy.tools.tool import Tool

_ADJECTIVES = {"minute": "per-minute", "hour": "hourly", "day": "daily", "month": "monthly"}


def spend_of(tool: Tool, *, is_dry_run: bool = False) -> Amounts:
    """What is known before the call. A dry run is a read, and free. A script's calls each spend for themselves."""
    return {
        "calls": 1,
        "reads" if is_dry_run or tool.effect == "read" else "writes": 1,
        "external_calls": int(tool.is_external and not tool.runs_a_script),
        "cost": to_units(tool.policy.cost) if tool.policy.cost and not is_dry_run else 0,
    }


def teams_of(owners: Owners, role: str, tool_key: str) -> tuple[str, str]:
    """The team that spends, and the team whose tool it uses. Empty for the installation."""
    return (owners.of_role(role) or "", owners.of_tool(tool_key) or "") if owners.claims else ("", "")


def meters_for(
    snapshot: Snapshot, owners: Owners, *, role: str, agent: str, holder: str, tool: Tool | None, now: datetime
) -> list[Meter]:
    """`holder` names whose counters these are. It comes from the credential, never from the client."""
    budgeted = [
        ("roles", role, f"role {role}", (policy := snapshot.roles.get(role)) and policy.budget),
        ("agents", agent, f"agent {agent}", (own := snapshot.agents.get(agent)) and own.budget),
    ]
    if tool:
        budgeted.append(("tools", tool.key, tool.name, tool.policy.budget))
    if team := owners.of_role(role):
        budgeted.append(
            (TEAMS, team, f"team {team}", next(it.teams[team] for it in owners.policies if team in it.teams).budgets)
        )
    meters, minute = [], now.replace(second=0, microsecond=0)
    for section, key, name, budgets in budgeted:
        if budgets:
            meters += _meters_of((section, key), name, each(budgets), holder=holder, now=minute)
    return meters


def meters_of(address: Address, name: str, budgets: Sequence[Budget], *, holder: str, now: datetime) -> list[Meter]:
    source, meters = "/".join(address), []
    for budget in budgets:
        start, end = window(budget.per, now)
        meters.append(
            Meter(
                key=f"{source}|{budget.per}|{start:%Y%m%d%H%M}|{'*' if budget.shared else holder}",
                label=f"The {budget_name(budget)} of {name}",
                source=source,
                limits=budget.amounts,
                resets_at=end,
                warn_at=budget.warn_at,
                shared=budget.shared,
            )
        )
    return meters


_meters_of = lru_cache(maxsize=4096)(meters_of)


def budget_name(budget: Budget) -> str:
    return f"{'shared ' if budget.shared else ''}{_ADJECTIVES[budget.per]} budget"


def budgets_in(snapshot: Snapshot) -> dict[Address, tuple[Budget, ...]]:
    """Every entry that has any."""
    found = {
        **{(TEAMS, name): team.budgets for name, team in snapshot.teams.items()},
        **{("roles", name): role.budget for name, role in snapshot.roles.items()},
        **{("agents", name): agent.budget for name, agent in snapshot.agents.items()},
        **{("tools", key): tool.policy.budget for key, tool in snapshot.tools.items()},
    }
    return {address: each(budgets) for address, budgets in found.items() if budgets}
