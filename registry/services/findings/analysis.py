"""Turns new calls into findings. It runs as a job, or when a person asks, and never for an agent's request."""

import json
from collections.abc import Iterator
from datetime import timedelta

from django.db import transaction
from django.db.models import Count, F, Max, Q, QuerySet, Sum
from django.utils import timezone

from registry.models import Call, Finding, Identity, Session, Sighting
from registry.policy.config.snapshot import Snapshot
from registry.policy.findings.reading import is_proven, read_calls
from registry.policy.findings.types import Kind, LoggedCall, Sign
from registry.policy.results.reading_on import READ_RESULT
from registry.policy.text.jsontext import digest, dumps
from registry.selectors.findings.calls import logged_call
from registry.selectors.releases.draft import current_state, live_snapshot
from registry.selectors.tools.use import unused_tools
from registry.services.access import Ability, Actor
from registry.services.findings.fixes import notice_fixes, replay_fixes
from registry.services.quality.tallies import count_sessions

RECENT = timedelta(days=7)
_QUIET = timedelta(seconds=30)
_LONGEST_WAIT = timedelta(minutes=15)
_BATCH = 200
_MARKS_READ = 500


def analyze_now(*, actor: Actor) -> int:
    """Returns how many sessions had new calls."""
    actor.require(Ability.EDIT)
    count = _analyze(_unread())
    count_sessions(_recent())
    find_unused_tools()
    return count


def analyze_quiet_sessions() -> None:
    """A busy session is left until it pauses, so that a pattern which is still growing is not read over and over."""
    now = timezone.now()
    overdue = Q(analyzed_at__lt=now - _LONGEST_WAIT) | Q(analyzed_at=None, started_at__lt=now - _LONGEST_WAIT)
    _analyze(_unread().filter(Q(last_at__lt=now - _QUIET) | overdue))
    uncounted = Q(tally_progress=None, started_at__lt=now - _LONGEST_WAIT)
    behind = uncounted | Q(tally_progress__last_at__lt=now - _LONGEST_WAIT)
    count_sessions(_recent().filter(Q(last_at__lt=now - _QUIET) | behind))


def _recent() -> QuerySet[Session]:
    return Session.objects.filter(last_at__gte=timezone.now() - RECENT).exclude(source=Session.Source.CONSOLE)


def _unread() -> QuerySet[Session]:
    return _recent().exclude(analyzed_count=F("call_count"))


def _analyze(sessions: QuerySet[Session]) -> int:
    live, numbers = live_snapshot(), list(sessions.order_by("last_at").values_list("pk", flat=True))
    changed: set[int] = set()
    for start in range(0, len(numbers), _BATCH):
        touched: set[int] = set()
        try:
            for session in sessions.filter(pk__in=numbers[start : start + _BATCH]).order_by("last_at"):
                touched |= _analyze_session(session, live)
        finally:
            for finding_id in touched:
                _add_up(finding_id)
        changed |= touched
    replay_fixes(changed)
    notice_fixes()
    return len(numbers)


def _analyze_session(session: Session, live: Snapshot) -> set[int]:
    """Returns the findings whose sightings changed."""
    running: list[int] = []
    handles = Identity.objects.filter(user__username=session.person).values_list("handle", flat=True)
    reading = read_calls(_new_calls(session, live, running), caller=[session.person, *handles], unsettled=running)
    ends = Call.objects.only("release", "started_at").in_bulk([max(sign.calls) for sign in reading.signs])
    with transaction.atomic():
        progress = {"resume_from": reading.resume_from, "analyzed_at": timezone.now()}
        progress["analyzed_count"] = 0 if running else session.call_count
        if not Session.objects.filter(pk=session.pk, analyzed_at=session.analyzed_at).update(**progress):
            return set()  # Another process has just read it.
        outdated = session.sightings.filter(first_call__gte=session.resume_from)
        touched = set(outdated.values_list("finding", flat=True))
        outdated.delete()
        latest = _latest(reading.signs)
        findings = {key: _finding_for(latest[key]) for key in sorted(latest)}
        found = ((sign, ends.get(max(sign.calls))) for sign in reading.signs)
        sightings = [_sighting(sign, findings[sign.finding_key], session, end) for sign, end in found if end]
        Sighting.objects.bulk_create(sightings, batch_size=_BATCH)
    return touched | {finding.pk for finding in findings.values()}


def _latest(signs: list[Sign]) -> dict[str, Sign]:
    """By finding, with the fields that any of its signs saw used."""
    latest: dict[str, Sign] = {}
    for sign in sorted(signs, key=lambda sign: max(sign.calls)):
        if (earlier := latest.get(sign.finding_key)) and "used_fields" in sign.facts:
            sign.facts["used_fields"] += earlier.facts.get("used_fields", [])[:30]
        latest[sign.finding_key] = sign
    return latest


def _new_calls(session: Session, live: Snapshot, running: list[int]) -> Iterator[LoggedCall]:
    """Reading on in a cut result is left out: it costs no upstream anything, and no edit could change that tool."""
    calls = (
        session.calls.filter(kind=Call.Kind.CALL)
        .exclude(tool_key__in=["", READ_RESULT.key])
        .defer("supplied")
        .order_by("id")
    )
    start = session.resume_from
    while batch := list(calls.filter(pk__gte=start)[:_BATCH]):
        start = batch[-1].pk + 1
        for call in batch:
            if call.is_running:
                running.append(call.pk)
            else:
                yield logged_call(call, live)


def _finding_for(sign: Sign) -> Finding:
    facts = sign.facts
    if "used_fields" in facts:  # A field that any session used must stay.
        known = json.loads(Finding.objects.filter(key=sign.finding_key).values_list("facts", flat=True).first() or "{}")
        facts = facts | {"used_fields": sorted({*facts["used_fields"], *known.get("used_fields", ())})[:30]}
    fields = {"kind": sign.kind.value, "tool_keys": dumps(sign.tools), "facts": dumps(facts)}
    return Finding.objects.update_or_create(key=sign.finding_key, defaults=fields)[0]


def _sighting(sign: Sign, finding: Finding, session: Session, end: Call) -> Sighting:
    return Sighting(
        finding=finding,
        session=session,
        first_call=min(sign.calls),
        last_call=end.pk,
        example_call=sign.calls[0],
        repeats_from=sign.repeats_from,
        repeated_tool=sign.tools[:2][-1],
        calls=len(sign.calls),
        call_ids=dumps(sorted(sign.calls)),
        wasted_calls=sign.wasted_calls,
        wasted_tokens=sign.wasted_tokens,
        mark=sign.mark,
        release=end.release or 0,
        at=end.started_at,
    )


@transaction.atomic
def _add_up(finding_id: int) -> None:
    finding = Finding.objects.select_for_update().get(pk=finding_id)
    totals = finding.sightings.aggregate(
        sessions=Count("session", distinct=True),
        wasted_calls=Sum("wasted_calls", default=0),
        wasted_tokens=Sum("wasted_tokens", default=0),
        seen_release=Max("release", default=0),
        last_at=Max("at", default=finding.last_at),
    )

    def is_shown_by(sightings: QuerySet[Sighting]) -> bool:
        return is_proven(Kind(finding.kind), sightings.order_by("-pk").values_list("mark", flat=True)[:_MARKS_READ])

    if finding.status == Finding.Status.FIXED and is_shown_by(
        finding.sightings.filter(release__gte=finding.fixed_release or 0)
    ):
        totals["status"] = Finding.Status.OPEN
    Finding.objects.filter(pk=finding_id).update(is_proven=is_shown_by(finding.sightings.all()), **totals)


def find_unused_tools() -> None:
    """One finding for each upstream. It is fixed when it has no such tool left."""
    keys = []
    for upstream, unused in unused_tools().items():
        keys.append(digest([Kind.UNUSED_TOOLS, upstream]))
        facts = {"upstream": upstream, "tokens": sum(unused.tokens.values()), "days": unused.days}
        fields = {
            "kind": Kind.UNUSED_TOOLS.value,
            "tool_keys": dumps(list(unused.tokens)),
            "facts": dumps(facts | {"unjudged": sorted(unused.unjudged)}),
            "is_proven": True,
            "sessions": unused.sessions,
            "wasted_tokens": unused.wasted_tokens,
            "last_at": timezone.now(),
        }
        Finding.objects.update_or_create(key=keys[-1], defaults=fields)
    findings = Finding.objects.filter(kind=Kind.UNUSED_TOOLS.value)
    findings.filter(key__in=keys, status=Finding.Status.FIXED).update(status=Finding.Status.OPEN)
    live = live_snapshot()
    for finding in findings.filter(status=Finding.Status.OPEN).exclude(key__in=keys):
        tools = (live.tools.get(key) for key in json.loads(finding.tool_keys))
        if any(tool is None or tool.policy.hidden for tool in tools):
            findings.filter(pk=finding.pk).update(status=Finding.Status.FIXED, fixed_release=current_state().release_id)
        else:
            finding.delete()  # Nobody fixed it: the tools were called after all, or the log no longer bears it out.
