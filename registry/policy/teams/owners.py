"""Who owns what. A team lists upstreams, roles and scenes, and all else follows from those.

An owner is a team's name, or None for the installation.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from registry.policy.config.sections import DEFINITIONS, upstream_of
from registry.policy.rules.entry import RULES, RulePolicy
from registry.policy.scripts.entry import COMPOSITE, COMPOSITES
from registry.policy.teams.entry import CLAIMED, TEAMS

if TYPE_CHECKING:
    from registry.policy.config.snapshot import Address, Snapshot

NO_TEAM = "(installation)"
"""Stands for no owner, in a filter. No team can have this name."""


def owner_name(team: str | None) -> str:
    return f"team {team}" if team else "the installation"


@dataclass(frozen=True, eq=False)
class Owners:
    claims: Mapping["Address", str]
    policies: tuple["Snapshot", ...]
    """Where rules and composites are read: in the first that has the entry."""

    @classmethod
    def under(cls, snapshot: "Snapshot") -> Self:
        claims = {
            (section, key): name
            for name, team in reversed(list(snapshot.teams.items()))
            for section in CLAIMED
            for key in getattr(team, section)
        }
        return cls(claims, (snapshot,))

    @classmethod
    def in_force(cls, live: "Snapshot", draft: "Snapshot") -> Self:
        """What is live changes hands only by a release. What is new belongs to the team that the draft names."""
        new = {address: team for address, team in draft.owners.claims.items() if address not in live.entries}
        return cls({**new, **live.owners.claims}, (live, draft))

    def reading(self, snapshot: "Snapshot") -> Self:
        """The same claims, over that snapshot's rules and composites."""
        return type(self)(self.claims, (snapshot, *self.policies))

    def of(self, section: str, key: str, *, agent_roles: Mapping[str, str] | None = None) -> str | None:
        """The owner of any entry. An agent goes with its role, which is live state: `agent_roles` gives it by name."""
        if section == TEAMS:
            return key
        if not self.claims:
            return None
        if section in ("tools", DEFINITIONS):
            return self.of_tool(key)
        if section == COMPOSITES:
            uses = next((it.composites[key].uses for it in self.policies if (section, key) in it.entries), ())
            return _only(filter(None, (self.of_upstream(upstream_of(used)) for used in uses)))
        if section == RULES:
            rule = next((it.written_rules[key] for it in self.policies if (section, key) in it.entries), None)
            return self.of_rule(rule) if rule else None
        if section == "agents":
            return self.of_role((agent_roles or {}).get(key, ""))
        return self.claims.get((section, key))

    def of_upstream(self, name: str) -> str | None:
        return self.claims.get(("upstreams", name))

    def of_role(self, name: str) -> str | None:
        """And so of its agents."""
        return self.claims.get(("roles", name))

    def of_tool(self, key: str) -> str | None:
        """A composite is a team's if it uses tools of that team, and of no other."""
        upstream, _, name = key.partition("/")
        if upstream == COMPOSITE and ("upstreams", COMPOSITE) not in self.claims:
            return self.of(COMPOSITES, name)
        return self.of_upstream(upstream)

    def of_rule(self, rule: RulePolicy) -> str | None:
        """A team's if it names only that team's upstreams, or else only its roles. So it binds nothing else."""
        if rule.locked:
            return None
        return _only(map(self.of_pattern, rule.tools)) or _only(map(self.of_role, rule.roles))

    def of_pattern(self, pattern: str) -> str | None:
        """The owner of the one upstream that it names, as in billing/* or billing:write."""
        head, *rest = re.split("/" if "/" in pattern else "[:.]", pattern, maxsplit=1)
        return self.of_tool(pattern) if "/" in pattern else self.of_upstream(head) if rest else None

    def names(self, section: str, teams: Iterable[str]) -> list[str]:
        """The upstreams, roles or scenes of these teams."""
        wanted = set(teams)
        return sorted(key for (within, key), team in self.claims.items() if within == section and team in wanted)


def _only(owners: Iterable[str | None]) -> str | None:
    found = set(owners)
    return found.pop() if len(found) == 1 else None
