"""Which tools the roles really use."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import Count, QuerySet
from django.utils import timezone

from registry.models import Release, Session, Usage
from registry.policy.config.sections import DEFINITIONS
from registry.policy.config.snapshot import Snapshot
from registry.policy.tools.surface import surface
from registry.selectors.releases.draft import live_snapshot, release_reader

WINDOW = timedelta(days=30)
FEWEST_SESSIONS = 20
"""A tool is called unused only after a role has had this many sessions since it was first served."""
FEWEST_DAYS = 7
"""And only after it has been served and logged for this long, so that weekly work has had its turn."""


@dataclass
class Unused:
    tokens: dict[str, int] = field(default_factory=dict)
    """By tool key."""
    sessions: int = 0
    wasted_tokens: int = 0
    """Each session pays for the list at least once."""
    days: int = WINDOW.days
    """For how long all of them have been watched."""
    unjudged: set[str] = field(default_factory=set)
    """Those that another role lists too, which has had too few sessions to tell."""


def recent_sessions() -> QuerySet[Session]:
    return Session.objects.filter(last_at__gte=timezone.now() - WINDOW).exclude(source=Session.Source.CONSOLE)


def recent_usage() -> QuerySet[Usage]:
    return Usage.objects.filter(hour__gte=timezone.now() - WINDOW)


def unused_tools() -> dict[str, Unused]:
    """By upstream: the listed tools that no agent of any role has called."""
    live, earlier = live_snapshot(), release_reader()
    called = set(recent_usage().values_list("tool_key", flat=True).distinct())
    found: dict[str, Unused] = defaultdict(Unused)
    whole_lists = recent_sessions().filter(scene="")
    now, judged = timezone.now(), set()
    for role, count in whole_lists.values_list("role").annotate(count=Count("pk")).filter(count__gte=FEWEST_SESSIONS):
        starts = whole_lists.filter(role=role).order_by("-started_at").values_list("started_at", flat=True)
        since, first = min(starts[FEWEST_SESSIONS - 1], now - timedelta(days=FEWEST_DAYS)), starts.reverse()[0]
        if first > since:
            continue
        judged.add(role)
        number = Release.objects.filter(created_at__lte=since).values_list("number", flat=True).first()
        had_its_chance = earlier(number).texts(DEFINITIONS) if number else {}
        idle = [it for it in surface(live, role).listed if it.tool.key in had_its_chance and it.tool.key not in called]
        for served in idle:
            found[served.tool.upstream].tokens[served.tool.key] = served.tokens
            found[served.tool.upstream].wasted_tokens += served.tokens * count
        for upstream in {served.tool.upstream for served in idle}:
            found[upstream].sessions += count
            watched = max(
                first, _served_since({it.tool.key for it in idle if it.tool.upstream == upstream}, since, earlier)
            )
            found[upstream].days = min(found[upstream].days, (now - watched).days)
    elsewhere = {key for role in live.roles.keys() - judged for key in surface(live, role).by_key} if found else set()
    for unused in found.values():
        unused.unjudged = elsewhere.intersection(unused.tokens)
    return dict(found)


def _served_since(keys: set[str], since: datetime, earlier: Callable[[int], Snapshot]) -> datetime:
    """A time at which all of these were served already: the start of the window if so, or else `since`."""
    start = timezone.now() - WINDOW
    releases = Release.objects.values_list("number", "created_at")
    number, made = releases.filter(created_at__lte=start).first() or releases.order_by("number")[0]
    return min(max(made, start), since) if keys <= earlier(number).texts(DEFINITIONS).keys() else since
