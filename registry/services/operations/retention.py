"""Prunes the log in small transactions, so that calls are not held up. Totals, decisions and the audit trail stay."""

import time
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session as SignIn
from django.db import transaction
from django.db.models import DO_NOTHING, SET_NULL, Exists, ForeignObjectRel, OuterRef, Q, QuerySet
from django.utils import timezone

from registry.calllog import partitions
from registry.models import (
    Call,
    Counter,
    Event,
    Exposure,
    FirstCall,
    ImpactJob,
    KeptResult,
    PrivatePayload,
    Run,
    Session,
)
from registry.policy.rules.entry import MOST_MINUTES
from registry.services.events.sequencer import number_events
from registry.services.identity.submissions import prune_submissions
from registry.services.quality.tallies import outdated_rows

BATCH = 500
LARGE_PARTITION = 64 << 20
"""In bytes. From a smaller one, each call is deleted on time."""
_PARTITIONS, _FOREVER_DAYS = 16, 16 * 90
"""Few, because a read by id or by session plans for, locks and probes each one."""
_TREES = 20
_SECOND_CALL_WITHIN = timedelta(days=1)
PRUNED = '{"toolweir/notLogged": "Payloads this old are not kept."}'
"""Logged JSON is compact, so the space keeps any agent's arguments from passing for this."""
_PAUSE_SECONDS = 0.1
"""The longest that a writer waiting for SQLite sleeps between tries, so that it gets its turn."""


def prune_log() -> None:
    now = timezone.now()
    period = max(timedelta(days=(settings.KEEP_CALL_DAYS or _FOREVER_DAYS) / _PARTITIONS), timedelta(days=1))
    if (found := partitions.partitions()) and (found[-1].first or now) < now - period:
        partitions.analyze()
        partitions.open_next(found[-1])
    if settings.KEEP_CALL_DAYS:
        _delete_before(now - timedelta(days=settings.KEEP_CALL_DAYS), period)
    if settings.KEEP_PAYLOAD_DAYS:
        _empty_before(now - timedelta(days=settings.KEEP_PAYLOAD_DAYS))
    for days in filter(None, [settings.KEEP_CALL_DAYS, settings.KEEP_PAYLOAD_DAYS]):
        _delete(PrivatePayload.objects.filter(at__lt=now - timedelta(days=days)))
    _delete(SignIn.objects.filter(expire_date__lt=now))
    _delete(FirstCall.objects.filter(call__started_at__lt=now - _SECOND_CALL_WITHIN))
    _delete(KeptResult.objects.filter(expires_at__lt=now))
    _delete(Exposure.objects.filter(at__lt=now.timestamp() - MOST_MINUTES * 60))
    _delete(ImpactJob.objects.filter(progressed_at__lt=now - timedelta(hours=1)))
    for rows in outdated_rows(now):
        _delete(rows)
    prune_submissions()


def _drop_partitions(cutoff: datetime, period: timedelta) -> datetime:
    """Returns how far to prune by rows: short of `cutoff`, if that spares a large partition that soon goes whole."""
    found, until, grace = partitions.partitions(), cutoff, period * 1.25
    for it in found[:-1]:
        if it.last is None or it.last < cutoff:
            _let_go_of(it)
            if partitions.drop(it, found[-1]):
                continue
        if it.first and it.last and it.size >= LARGE_PARTITION and it.last - it.first <= grace:
            until = min(until, max(it.first, cutoff - grace))
    return until


def _let_go_of(partition: partitions.Partition) -> None:
    """Does for the rows that name its calls what deleting those one by one would."""
    for relation in Call._meta.get_fields(include_hidden=True):
        if isinstance(relation, ForeignObjectRel) and relation.on_delete is not DO_NOTHING:
            name = relation.field.name
            rows = relation.field.model._base_manager.filter(**{f"{name}__in": partition.ids})
            if relation.on_delete is SET_NULL:
                rows.update(**{name: None})
            else:
                _delete(rows)


def _delete_before(cutoff: datetime, period: timedelta) -> None:
    if Call.objects.filter(started_at__lt=cutoff).exists():
        # A reader of the feed is told of a pruned call by the cursor that it leaves unused.
        number_events(history=True)
    cutoff = _drop_partitions(cutoff, period)
    _delete(Call.objects.filter(started_at__lt=cutoff))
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
