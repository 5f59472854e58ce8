"""Which tools the roles really use."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache

from django.db.models import Count, QuerySet
from django.utils import timezone

from registry.models import Release, Session, Usage
from registry.policy.config.sections import DEFINITIONS
from registry.policy.tools.surface import surface
from registry.selectors.releases.draft import live_snapshot, release_snapshot

WINDOW = timedelta(days=30)
FEWEST_SESSIONS = 20
"""A tool is called unused only after a role has had this many sessions since it was first served."""


@dataclass
class Unused:
    tokens: dict[str, int] = field(default_factory=dict)
    """By tool key."""
    sessions: int = 0
    wasted_tokens: int = 0
    """Each session pays for the list at least once."""


def recent_sessions() -> QuerySet[Session]:
    return Session.objects.filter(last_at__gte=timezone.now() - WINDOW).exclude(source=Session.Source.CONSOLE)


def recent_usage() -> QuerySet[Usage]:
    return Usage.objects.filter(hour__gte=timezone.now() - WINDOW)


def unused_tools() -> dict[str, Unused]:
    """By upstream: the listed tools that no agent of any role has called."""
    live, earlier = live_snapshot(), cache(release_snapshot)
    called = set(recent_usage().values_list("tool_key", flat=True).distinct())
    found: dict[str, Unused] = defaultdict(Unused)
    whole_lists = recent_sessions().filter(scene="")
    for role, count in whole_lists.values_list("role").annotate(count=Count("pk")).filter(count__gte=FEWEST_SESSIONS):
        since = whole_lists.filter(role=role).order_by("-started_at")[FEWEST_SESSIONS - 1].started_at
        number = Release.objects.filter(created_at__lte=since).values_list("number", flat=True).first()
        had_its_chance = earlier(number).texts(DEFINITIONS) if number else {}
        idle = [it for it in surface(live, role).listed if it.tool.key in had_its_chance and it.tool.key not in called]
        for served in idle:
            found[served.tool.upstream].tokens[served.tool.key] = served.tokens
            found[served.tool.upstream].wasted_tokens += served.tokens * count
        for upstream in {served.tool.upstream for served in idle}:
            found[upstream].sessions += count
    return dict(found)
