"""What a fix changed: the calls that it replaces, beside the calls that use it. Only successful calls are compared."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple

from django.db.models import F, Q

from registry.models import Call, Finding, Outcome, Session
from registry.policy.config.snapshot import Snapshot
from registry.policy.findings.fixes.remedies import composites_over
from registry.policy.findings.types import SIGNS_NEEDED, Kind
from registry.policy.results.fixed_tools import fixes_of

_SIGHTINGS_COMPARED = 50
_USES_COMPARED = 1000


@dataclass(frozen=True)
class PerSession:
    """Means."""

    sessions: int
    calls: float
    tokens: float
    milliseconds: float


@dataclass(frozen=True)
class Uptake:
    release: int
    """Since which the fix is live."""
    tool: str
    after: PerSession | None
    failed: int
    """Calls that used the fix, and failed."""
    long_way: int
    """Sessions that showed the pattern all the same."""
    is_holding: bool
    """The latest evidence is a call that used the fix and succeeded."""

    @property
    def summary(self) -> str:
        said = [f"Since release {self.release}, a fix is live."]
        if self.after:
            said.append(f"{_sessions(self.after.sessions)} used {self.tool} with success.")
        else:
            said.append(
                f"No call that used {self.tool} has succeeded."
                if self.failed
                else f"No agent has taken up {self.tool} yet."
            )
        said += [f"{self.failed:,} such call{'s' * (self.failed != 1)} failed."] if self.failed else []
        said += [f"{_sessions(self.long_way)} still took the long way."] if self.long_way else []
        return " ".join(said)


def _sessions(count: int) -> str:
    return f"{count:,} session{'s' * (count != 1)}"


class _Use(NamedTuple):
    pk: int
    session: int
    outcome: str
    result_tokens: int
    duration_ms: float | None
    arguments: str = "{}"


def _per_session(uses: Iterable[_Use]) -> PerSession | None:
    sessions: dict[int, list[_Use]] = defaultdict(list)
    for use in uses:
        if use.outcome == Outcome.OK:
            sessions[use.session].append(use)
    calls = [use for some in sessions.values() for use in some]
    totals = (len(calls), sum(use.result_tokens for use in calls), sum(use.duration_ms or 0 for use in calls))
    return PerSession(len(sessions), *(total / len(sessions) for total in totals)) if sessions else None


def before_the_fix(finding: Finding) -> PerSession | None:
    release = finding.remedy_release or (finding.fixed_release if finding.status == Finding.Status.FIXED else None)
    sightings = finding.sightings.filter(release__lt=release) if release else finding.sightings.all()
    if not (latest := list(sightings.order_by("-pk")[:_SIGHTINGS_COMPARED])):
        return None
    spans = reduce(or_, (Q(session=it.session_id, pk__range=(it.first_call, it.last_call)) for it in latest))
    calls = Call.objects.filter(spans, kind=Call.Kind.CALL, tool_key__in=json.loads(finding.tool_keys))
    own = {number for it in latest for number in json.loads(it.call_ids or "[]")}
    unlisted = {it.session_id for it in latest if not it.call_ids}
    uses = (_Use(*row) for row in calls.values_list(*_Use._fields[:-1]))
    return _per_session(use for use in uses if use.pk in own or use.session in unlisted)


def own_composites(finding: Finding, snapshot: Snapshot) -> list[str]:
    """The one that it proposed. Failing that, those over its tools, except one that another finding proposed."""
    if finding.kind != Kind.N_PLUS_ONE or not (keys := composites_over(snapshot, json.loads(finding.tool_keys))):
        return []
    if (proposed := json.loads(finding.replay or "{}").get("key")) in keys:
        return [proposed]
    others = Finding.objects.filter(kind=finding.kind).exclude(pk=finding.pk).exclude(replay="")
    theirs = {json.loads(replay).get("key") for replay in others.values_list("replay", flat=True)}
    return [key for key in keys if key not in theirs]


def uptake_of(finding: Finding, live: Snapshot) -> Uptake | None:
    """None while no fix is live."""
    release = finding.remedy_release or (finding.fixed_release if finding.status == Finding.Status.FIXED else None)
    if not release or finding.kind == Kind.UNUSED_TOOLS:
        return None
    keys = own_composites(finding, live) or json.loads(finding.tool_keys)[:1]
    again = finding.sightings.filter(release__gte=release).order_by("-pk")
    sighted = {
        it for text in again.values_list("call_ids", flat=True)[:_USES_COMPARED] for it in json.loads(text or "[]")
    }
    calls = Call.objects.filter(tool_key__in=keys, kind=Call.Kind.CALL, release__gte=release, duration_ms__isnull=False)
    calls = calls.exclude(session__source=Session.Source.CONSOLE)
    if keys[0] in json.loads(finding.tool_keys):
        # Until its session has been read, a call of the list may be the start of the long way.
        calls = calls.filter(started_at__lte=F("session__analyzed_at"))
    uses = [_Use(*row) for row in calls.order_by("-pk").values_list(*_Use._fields)[:_USES_COMPARED]]
    uses = _of_the_fix(finding, live, keys[0], [use for use in uses if use.pk not in sighted])
    last_success = max((use.pk for use in uses if use.outcome == Outcome.OK), default=0)
    since = again.filter(last_call__gt=last_success).count()
    return Uptake(
        release,
        live.tools[keys[0]].name if keys[0] in live.tools else keys[0],
        _per_session(uses),
        failed=sum(use.outcome != Outcome.OK for use in uses),
        long_way=again.order_by().values("session").distinct().count(),
        is_holding=bool(last_success) and since < SIGNS_NEEDED.get(Kind(finding.kind), 1),
    )


def _of_the_fix(finding: Finding, live: Snapshot, key: str, uses: list[_Use]) -> list[_Use]:
    """Where a fix adds parameters, a call that sends none may be asking something else."""
    if key not in live.tools or finding.kind not in (Kind.N_PLUS_ONE, Kind.MISSING_FILTER):
        return uses
    fixes = fixes_of(live.tools[key], live.tools)
    added = set(fixes.added_parameters)
    asking = [use for use in uses if isinstance(sent := json.loads(use.arguments), dict) and added & sent.keys()]
    return asking if asking or (added and finding.kind == Kind.MISSING_FILTER) else uses
