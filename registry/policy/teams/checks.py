"""What is wrong with teams and includes, given the rest of the policy."""

from collections.abc import Iterator

from registry.policy.config.entries import RolePolicy
from registry.policy.config.patterns import denied_by, granted_by
from registry.policy.config.sections import Path
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import did_you_mean
from registry.policy.rules.checks import coverable
from registry.policy.rules.entry import RULES
from registry.policy.rules.rulebook import covered_by
from registry.policy.rules.sequences import alternatives
from registry.policy.teams.entry import CLAIMED, EVERYONE
from registry.policy.teams.owners import Owners
from registry.policy.teams.sharing import held_by, in_reach_of

Problems = list[tuple[Path, str]]


def role_problems(snapshot: Snapshot, name: str) -> Problems:
    """A misspelt include would leave out its denials and rules."""
    found = [_missing(snapshot, "roles", it) for it in snapshot.roles[name].includes if it not in snapshot.roles]
    return [(("includes",), problem) for problem in (*found, *_circle(snapshot, name))]


def team_problems(snapshot: Snapshot, name: str) -> Problems:
    """A misspelt upstream would leave the real one open to every role."""
    return [*_unknown_names(snapshot, name), *_claimed_twice(snapshot, name)]


def _missing(snapshot: Snapshot, section: str, name: str) -> str:
    return f"There is no {section.removesuffix('s')} {name!r}.{did_you_mean(name, snapshot.texts(section))}"


def _circle(snapshot: Snapshot, name: str) -> list[str]:
    way = snapshot.includes.circle(name)
    return [f"Roles cannot include each other in a circle: {' includes '.join(way)}. Take one out."] if way else []


def _unknown_names(snapshot: Snapshot, name: str) -> Iterator[tuple[Path, str]]:
    team = snapshot.teams[name]
    named = [(section, section, key) for section in CLAIMED for key in getattr(team, section)]
    named += [("shares", "teams", key) for share in team.shares for key in share.teams if key != EVERYONE]
    named += [("shares", "roles", key) for share in team.shares for key in share.roles]
    for field, section, key in named:
        if (section, key) not in snapshot.entries:
            yield (field,), _missing(snapshot, section, key)


def _claimed_twice(snapshot: Snapshot, name: str) -> Iterator[tuple[Path, str]]:
    for section in CLAIMED:
        if own := set(getattr(snapshot.teams[name], section)):
            for other, team in snapshot.teams.items():
                for key in sorted(own.intersection(getattr(team, section))) if other != name else ():
                    both = " and ".join(sorted([name, other]))
                    yield (
                        (section,),
                        f"The teams {both} both own the {section.removesuffix('s')} {key}. Keep it in one.",
                    )


def blockers(snapshot: Snapshot) -> list[str]:
    found = [
        it
        for name in snapshot.roles
        if name == min(snapshot.includes.circle(name), default=None)
        for it in _circle(snapshot, name)
    ]
    found += [problem for name in snapshot.teams for _, problem in _claimed_twice(snapshot, name)]
    return list(dict.fromkeys([*found, *_replaced_values(snapshot)]))


def _replaced_values(snapshot: Snapshot) -> Iterator[str]:
    """A rule's `set` wins over a tool's fixed value, so a team could undo what the owner of a tool has fixed."""
    for name, rule in snapshot.rules.items():
        if rule.set and (team := snapshot.owners.of(RULES, name)):
            holders = [held_by(snapshot, role) for role in snapshot.roles if rule.binds(role)]
            for tool in filter(covered_by(rule), snapshot.tools.values()):
                taken = {it.casefold() for it in rule.set} & {it.casefold() for it in tool.supplied}
                if taken and snapshot.owners.of_tool(tool.key) != team and any(holds(tool) for holds in holders):
                    yield (
                        f"Rule {name} of team {team} sets {', '.join(sorted(taken))}, which the owner of {tool.key} "
                        "has fixed. List that tool under except, or have the rule locked."
                    )


def warnings(snapshot: Snapshot) -> Iterator[str]:
    for name, role in snapshot.roles.items():
        for included in (it for it in role.includes if it not in snapshot.roles):
            yield f"Role {name} includes {included}, which does not exist."
        yield from _out_of_reach(snapshot, name, role) if snapshot.teams else ()
    for name in snapshot.teams:
        yield from (f"Team {name}: {problem}" for _, problem in _unknown_names(snapshot, name))


def _out_of_reach(snapshot: Snapshot, name: str, role: RolePolicy) -> Iterator[str]:
    """Only of a pattern that names another team's upstream: `*` is meant to stop short of those."""
    reaches, own = in_reach_of(snapshot, name), snapshot.owners.of_role(name)
    for pattern in role.allow:
        if (owner := snapshot.owners.of_pattern(pattern)) not in (None, own):
            named = filter(granted_by(RolePolicy(allow=(pattern,))), snapshot.tools.values())
            if not any(map(reaches, named)):
                yield f"Role {name}: {pattern!r} gives no tool, since team {owner} shares none that it matches."


def bound_strangers(snapshot: Snapshot, name: str, owners: Owners) -> list[str]:
    """Others' tools that a team's rule would bind for others' roles. A permission may be named like an upstream."""
    rule, team = snapshot.written_rules[name], owners.of(RULES, name)
    if rule.roles and {*map(owners.of_role, rule.roles)} == {team}:
        return []
    return [it.key for it in filter(covered_by(rule), snapshot.tools.values()) if owners.of_tool(it.key) != team]


def shed_rules(before: Snapshot, after: Snapshot, rules: list[str]) -> Iterator[str]:
    """How a tool slips out of one of these rules by a change to its own effect, tags or permission."""
    if not (rules := [name for name in rules if name in after.rules and before.rules[name].is_enforced]):
        return
    old = {tool.key: tool for tool in coverable(before)}
    changed = [(old[it.key], it) for it in coverable(after) if old.get(it.key, it) is not it]
    for name in rules:
        rule = before.rules[name]
        for matches in (covered_by(rule), *(denied_by(alternatives(item)) for item in rule.after)):
            if freed := [now.key for was, now in changed if matches(was) and not matches(now)]:
                yield f"This would take {', '.join(freed[:5])} out of the rule {name}, which is not your team's."
