"""Prunes the log in small transactions, so that calls are not held up. Totals, decisions and the audit trail stay."""

import time
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session as SignIn
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from registry.models import Call, Counter, Event, Exposure, FirstCall, ImpactJob, KeptResult, Run, Session
from registry.policy.rules.entry import MOST_MINUTES
from registry.services.events.sequencer import number_events
from registry.services.identity.submissions import prune_submissions
from registry.services.quality.tallies import outdated_rows

BATCH = 500
_TREES = 20
_SECOND_CALL_WITHIN = timedelta(days=1)
PRUNED = '{"toolweir/notLogged": "Payloads this old are not kept."}'
"""Logged JSON is compact, so the space keeps any agent's arguments from passing for this."""
_PAUSE_SECONDS = 0.1
"""The longest that a writer waiting for SQLite sleeps between tries, so that it gets its turn."""


def prune_log() -> None:
    now = timezone.now()
    if settings.KEEP_CALL_DAYS:
        _delete_before(now - timedelta(days=settings.KEEP_CALL_DAYS))
    if settings.KEEP_PAYLOAD_DAYS:
        _empty_before(now - timedelta(days=settings.KEEP_PAYLOAD_DAYS))
    _delete(SignIn.objects.filter(expire_date__lt=now))
    _delete(FirstCall.objects.filter(call__started_at__lt=now - _SECOND_CALL_WITHIN))
    _delete(KeptResult.objects.filter(expires_at__lt=now))
    _delete(Exposure.objects.filter(at__lt=now.timestamp() - MOST_MINUTES * 60))
    _delete(ImpactJob.objects.filter(progressed_at__lt=now - timedelta(hours=1)))
    for rows in outdated_rows(now):
        _delete(rows)
    prune_submissions()


def _delete_before(cutoff: datetime) -> None:
    if (calls := Call.objects.filter(started_at__lt=cutoff)).exists():
        # A reader of the feed is told of a pruned call by the cursor that it leaves unused.
        number_events(history=True)
    _delete(calls)
    _delete(Event.objects.filter(at__lt=cutoff).exclude(kind=Event.Kind.AUDIT))
    _delete(Session.objects.filter(last_at__lt=cutoff))
    recent = Run.objects.filter(root=OuterRef("pk")).exclude(ended_at__lt=cutoff)
    ended = Run.objects.filter(~Exists(recent), parent=None, started_at__lt=cutoff, ended_at__lt=cutoff)
    while roots := list(ended.values_list("pk", flat=True)[:_TREES]):
        with transaction.atomic():
            runs = Run.objects.filter(Q(pk__in=roots) | Q(root__in=roots))
            Counter.objects.filter(key__in=[run.meter.key for run in runs]).delete()
            runs.delete()
        time.sleep(_PAUSE_SECONDS)


def _delete(rows: QuerySet[Any]) -> None:
    while keys := list(rows.values_list("pk", flat=True)[:BATCH]):
        rows.filter(pk__in=keys).only("pk").delete()
        time.sleep(_PAUSE_SECONDS)


def _empty_before(cutoff: datetime) -> None:
    """Oldest first, so the newest call that is already empty shows where the last sweep ended."""
    old = Call.objects.filter(started_at__lt=cutoff).order_by("started_at")
    start = old.filter(arguments=PRUNED).values_list("started_at", flat=True).last()
    while True:
        left = (old.filter(started_at__gte=start) if start else old).exclude(arguments=PRUNED)
        if not (batch := dict(left.values_list("pk", "started_at")[:BATCH])):
            return
        Call.objects.filter(pk__in=batch).update(arguments=PRUNED, supplied="", result="", message="")
        start = max(batch.values())
        time.sleep(_PAUSE_SECONDS)
