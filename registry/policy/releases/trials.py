"""A trial calls a real upstream under a draft, so it must get round nothing that publishing would meet."""

from collections.abc import Collection

from registry.policy.config.sections import DEFINITIONS, upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.releases.diff import Diff
from registry.policy.releases.safeguards import SAFEGUARDS
from registry.policy.rules.entry import RULES
from registry.policy.scripts.entry import COMPOSITES
from registry.policy.teams.entry import TEAMS
from registry.policy.text.jsontext import dumps
from registry.policy.tools.tool import Tool

_WIDEN_NO_TRIAL = {"scenes", "agents", "profiles", "actions", SAFEGUARDS, COMPOSITES}
"""Any other section may, a new one too. A composite makes only calls that could each be tried alone."""
_METERING = ("budget", "cost", "open_world")


def reached_by(snapshot: Snapshot, tool: Tool, *, dry_runs: bool = True) -> list[Tool]:
    """The tool, and all that a call to it may call in turn."""
    if not (tool.policy.expand or tool.uses or tool.policy.dry_run):
        return [tool]
    found, seen = [tool], {tool.key}
    for one in found:
        keys = [*(it.tool for it in one.policy.expand), *(it.key for it in one.uses)]
        if dry_runs and one.policy.dry_run and one.policy.dry_run.tool:
            keys.append(one.policy.dry_run.tool)
        found += [snapshot.tools[key] for key in dict.fromkeys(keys) if key in snapshot.tools and key not in seen]
        seen.update(keys)
    return found


def eased_guard(live: Snapshot, tools: Collection[Tool], *, may_map_dry_runs: bool) -> str | None:
    """A live gate holds, and a write stays one: else an editor could edit the tool, run it, and undo the edit."""
    for tool in tools:
        if (was := live.tools.get(tool.key)) is None:
            continue
        remapped = tool.policy.dry_run != was.policy.dry_run and not may_map_dry_runs
        if was.gate and (remapped or not (tool.gate and tool.gate.is_as_strict_as(was.gate))):
            return f"{was.name} needs approval in the live release."
        if was.effect != "read" and tool.effect == "read":
            return f"{was.name} is not a read in the live release."
    return None


def eased_rule(live: Snapshot, draft: Snapshot, role: str, tools: Collection[Tool]) -> str | None:
    """A live rule holds too, and for the same reason. One that the draft only tightens can be tried."""
    for tool in (it for it in tools if it.key in live.tools):
        kept = {it.name for it in draft.rulebook.covering(role, tool).enforced}
        for rule in live.rulebook.covering(role, live.tools[tool.key]).enforced:
            if rule.name not in kept or Diff(_only(live, rule.name), _only(draft, rule.name)).widenings:
                return f"The rule {rule.name} is stricter for {tool.name} in the live release."
    return None


def _only(snapshot: Snapshot, rule: str) -> Snapshot:
    return Snapshot({(RULES, rule): snapshot.entries[RULES, rule]})


def widenings_in_reach(live: Snapshot, draft: Snapshot, role: str, tools: Collection[Tool]) -> list[str]:
    """How the draft widens what this role can do with these tools. The rest of the draft is not the trial's concern."""
    keys = {tool.key for tool in tools}
    own = {"tools": keys, DEFINITIONS: keys, "upstreams": set(map(upstream_of, keys)), "roles": {role}}
    own["roles"] |= {it for side in (live, draft) for it in side.includes.of(role)}
    own[TEAMS] = {
        team for side in (live, draft) for team in (side.owners.of_role(role), *map(side.owners.of_tool, keys)) if team
    }
    sides = [(side, side.tools[key]) for side in (live, draft) for key in keys if key in side.tools]
    own[RULES] = {it.name for side, tool in sides for it in side.rulebook.covering(role, tool).rules}

    def part(snapshot: Snapshot) -> Snapshot:
        return Snapshot(
            {
                (section, key): text
                for (section, key), text in snapshot.entries.items()
                if section not in _WIDEN_NO_TRIAL and (section not in own or key in own[section])
            }
        )

    return Diff(part(live), part(draft)).widenings


def with_live_metering(live: Snapshot, draft: Snapshot, role: str, tools: Collection[Tool]) -> Snapshot:
    """The draft, with the budgets and prices that are in force for whatever is live already."""
    addresses: list[Address] = [("tools", tool.key) for tool in tools if tool.key in live.tools]
    addresses += [("roles", role)] if role in live.roles else []
    changes = {}
    for address in addresses:
        drafted, published = draft.body(*address) or {}, live.body(*address) or {}
        body = {name: value for name, value in drafted.items() if name not in _METERING}
        body |= {name: published[name] for name in _METERING if name in published}
        if body != drafted:
            changes[address] = dumps(body)
    return draft.replacing(changes) if changes else draft
