"""How each tool fares with agents, from the sums that the analysis keeps."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from django.db.models import Count, QuerySet, Sum
from django.utils import timezone

from registry.models import Release, ToolTally
from registry.policy.config.sections import DEFINITIONS
from registry.policy.config.snapshot import Snapshot
from registry.policy.quality.health import COUNTS, MEASURES
from registry.policy.scripts.entry import COMPOSITES
from registry.policy.text.jsontext import digest
from registry.policy.tools.surface import surface
from registry.policy.tools.tool import Tool
from registry.selectors.releases.draft import draft_snapshot, live_snapshot, release_snapshot, suspended_keys
from registry.selectors.teams.owners import owners
from registry.selectors.teams.scoped import Teams, of_roles, of_tools
from registry.selectors.tools.use import WINDOW, recent_sessions

_TELL_APART = ("name", "description", "use_when", "avoid_when", "confused_with", "caveats")
_READ = 12
"""So many releases are opened. Older ones are taken to be worded like the oldest of those."""


@dataclass(frozen=True)
class ToolHealth:
    tool: Tool
    calls: int = 0
    wrong: int = 0
    refused: int = 0
    abandoned: int = 0
    retried: int = 0
    list_tokens: int = 0
    """What its definition cost, at one list for each session that was listed it."""
    abandoned_for: dict[str, int] = field(default_factory=dict)

    @property
    def tokens_per_use(self) -> float | None:
        return self.list_tokens / self.calls if self.calls else None

    @property
    def measures(self) -> list[tuple[str, int, float | None]]:
        """The label, count and share of each."""
        counts = ((label, getattr(self, name)) for name, label in MEASURES.items())
        return [(label, count, count / self.calls if self.calls else None) for label, count in counts]


def summed(tallies: QuerySet[ToolTally], *by: str) -> list[tuple[Any, ...]]:
    """For each value of those fields: the values, and then the sums in the order of COUNTS."""
    sums = tallies.order_by().values_list(*by).annotate(**{f"all_{name}": Sum(name) for name in COUNTS})
    return [(*row[: len(by)], *map(int, row[len(by) :])) for row in sums]


def recent_tallies() -> QuerySet[ToolTally]:
    return ToolTally.objects.filter(since__gte=timezone.now() - WINDOW, calls__gt=0)


def confusion_counts() -> dict[tuple[str, str], int]:
    """How often agents lately left the first tool for the second, by their keys.

    Only while both were worded as the draft words them: old confusions say nothing of a rewrite.
    """
    rows = summed(recent_tallies().exclude(instead=""), "release", "tool_key", "instead")
    if not rows:
        return {}
    keys = frozenset(key for row in rows for key in row[1:3])
    releases = Release.objects.filter(number__in={row[0] for row in rows}).order_by("-number")
    read = {it: _wording_of_release(it, at, keys) for it, at in releases.values_list("number", "created_at")[:_READ]}
    now, counts = _wording(draft_snapshot(), keys), Counter[tuple[str, str]]()
    oldest = read[min(read)] if read else now
    for release, wrong, right, calls, *_ in rows:
        if all(read.get(release, oldest)[key] == now[key] for key in (wrong, right)):
            counts[wrong, right] += calls
    return dict(counts)


@lru_cache(maxsize=2 * _READ)
def _wording_of_release(number: int, at: datetime, keys: frozenset[str]) -> dict[str, str]:
    """`at` tells the release from one of a database that was restored over this one."""
    return _wording(release_snapshot(number), keys)


def _wording(snapshot: Snapshot, keys: frozenset[str]) -> dict[str, str]:
    def of(key: str) -> str:
        source = snapshot.body(DEFINITIONS, key) or snapshot.body(COMPOSITES, key.partition("/")[2]) or {}
        own = snapshot.body("tools", key) or {}
        return digest([source.get("description"), *map(own.get, _TELL_APART)])

    return {key: of(key) for key in keys}


def tool_health(key: str | None = None, teams: Teams = None) -> list[ToolHealth]:
    """Of the live tools that were called or listed lately, in the order of an editor's work.

    First come those with the most calls that went wrong, and then those that cost the most list tokens for each use.
    For teams, it is of their own tools, and counts the lists of their own roles.
    """
    live, tallies = live_snapshot(), recent_tallies().filter(**{"tool_key": key} if key else {})
    tallies, known = tallies.filter(of_tools(teams, "tool_key")), owners()
    counts: dict[str, Counter[str]] = {}
    left_for: dict[str, Counter[str]] = {}
    for tool_key, instead, *sums in summed(tallies, "tool_key", "instead"):
        counts.setdefault(tool_key, Counter()).update(dict(zip(COUNTS, sums, strict=True)))
        is_told = instead and (teams is None or known.of_tool(instead) in teams)
        left_for.setdefault(tool_key, Counter()).update({instead: sums[0]} if is_told else {})
    tokens, suspended = Counter[str](), suspended_keys()
    for role, scene, sessions in (
        recent_sessions().filter(of_roles(teams, "role")).order_by().values_list("role", "scene").annotate(Count("pk"))
    ):
        for served in surface(live, role, scenes_in(scene), suspended).listed:
            if key in (None, served.tool.key) and (teams is None or known.of_tool(served.tool.key) in teams):
                tokens[served.tool.key] += served.tokens * sessions
    found = []
    for it in live.tools.keys() & {*counts, *tokens}:
        calls, wrong, refused, abandoned, retried = (counts.get(it, Counter())[name] for name in COUNTS)
        others = dict(left_for.get(it, Counter()).most_common())
        found.append(ToolHealth(live.tools[it], calls, wrong, refused, abandoned, retried, tokens[it], others))
    return sorted(found, key=lambda it: (-it.wrong, -it.list_tokens / max(it.calls, 1), it.tool.key))


def scenes_in(logged: str) -> tuple[str, ...]:
    return tuple(filter(None, logged.split(", ")))
