"""Teams, as their pages and REST show them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from registry.models import Membership
from registry.policy.config.snapshot import Snapshot
from registry.policy.quality.lint.subject import Note
from registry.policy.rules.entry import RULES
from registry.policy.scripts.entry import COMPOSITES
from registry.policy.teams.entry import EVERYONE, Share
from registry.selectors.teams.owners import owners


@dataclass(frozen=True)
class Member:
    username: str
    active: bool
    groups: list[str]
    provided: bool
    """Some of these come from the provider's groups, and come back with their next sign-in."""


def members_of(team: str) -> list[Member]:
    found: dict[str, list[Membership]] = {}
    for it in Membership.objects.filter(team=team).select_related("user").order_by("user__username", "group"):
        found.setdefault(it.user.username, []).append(it)
    return [
        Member(name, rows[0].user.is_active, [it.group for it in rows], any(it.provided for it in rows))
        for name, rows in found.items()
    ]


def member_counts() -> Counter[str]:
    pairs = Membership.objects.filter(user__is_active=True).order_by().values_list("team", "user").distinct()
    return Counter(team for team, _ in pairs)


def tool_counts(snapshot: Snapshot) -> Counter[str | None]:
    if "tools by owner" not in snapshot.memo:
        snapshot.memo["tools by owner"] = Counter(map(snapshot.owners.of_tool, snapshot.tools))
    counts: Counter[str | None] = snapshot.memo["tools by owner"]
    return counts


def derived_entries(snapshot: Snapshot, team: str) -> dict[str, list[str]]:
    """The rules and composites that are the team's through what it lists."""
    return {
        section: [key for key in snapshot.texts(section) if snapshot.owners.of(section, key) == team]
        for section in (RULES, COMPOSITES)
    }


def offered_to(snapshot: Snapshot, team: str) -> list[tuple[str, Share]]:
    """What other teams share with this one or with one of its roles, each with its owner."""
    roles = set(snapshot.teams[team].roles)
    return [
        (name, share)
        for name, other in snapshot.teams.items()
        for share in other.shares
        if name != team and ({team, EVERYONE} & {*share.teams} or roles & {*share.roles})
    ]


def notes_of(teams: frozenset[str] | None, notes: Iterable[Note]) -> list[Note]:
    """What lint says of a tool of these teams."""
    known = owners()
    return [it for it in notes if teams is None or any(known.of_tool(tool.key) in teams for tool in it.subjects)]
