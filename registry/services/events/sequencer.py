"""Gives settled calls and audit entries their cursors, after they are committed, so that a call pays nothing for it.

Ids cannot be cursors: transactions commit out of order, and a call settles long after it took its id. Cursors are
given under one lock, so a reader who has seen one has been able to see every lower one.
"""

import heapq
import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from functools import reduce
from operator import attrgetter, or_
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.calllog.sql import Sql, values_of
from registry.models import AuditEntry, Call, Event, EventSegment, Outcome
from registry.policy.text.jsontext import dumps
from registry.selectors.events.progress import latest_ids

BATCH = 1000
WATCHED_FOR = timedelta(days=1)
"""Past its deadline, a call that counted as lost may still settle."""
PAUSE_SECONDS = 0.1
"""Between batches of a sweep, so that on SQLite calls get their turn to write."""
_LOCK = "event feed"
_AT_ONCE = 200
_CALL, _AUDIT = Event.Kind.CALL.value, Event.Kind.AUDIT.value


class _Record(NamedTuple):
    log: str
    id: int
    started_at: datetime
    duration_ms: float | None = 0
    deadline: datetime | None = None


class _Hole(NamedTuple):
    """Ids that a later one has overtaken. Only a transaction that was writing at the time can still fill them."""

    log: str
    first: int
    last: int
    writers: list[str]


@dataclass
class _Waiting:
    running: list[int] = field(default_factory=list)
    lost: list[int] = field(default_factory=list)
    holes: list[_Hole] = field(default_factory=list)

    @classmethod
    def of(cls, segment: EventSegment) -> "_Waiting":
        stored = json.loads(segment.waiting)
        return cls(stored.get("running", []), stored.get("lost", []), [_Hole(*it) for it in stored.get("holes", ())])

    def __str__(self) -> str:
        return dumps({name: items for name, items in asdict(self).items() if items})


def segments() -> list[EventSegment]:
    """The first use of the feed starts it. Until then, nothing is numbered."""
    if not (found := list(EventSegment.objects.all())):
        with transaction.atomic():
            Sql().lock({_LOCK})
            found = list(EventSegment.objects.all()) or EventSegment.objects.bulk_create(_first_segments())
    return found


def _first_segments() -> list[EventSegment]:
    """A long log gets cursors set aside for it, so that neither its start nor its end has to wait for the rest."""
    running = Call.objects.exclude(outcome=Outcome.OK).filter(
        outcome=Outcome.UNKNOWN, duration_ms=None, deadline__gt=timezone.now()
    )
    recent = min([latest_ids()[0] - BATCH, *running.values_list("pk", flat=True)])
    last = Call.objects.filter(pk__lt=recent).order_by("-pk").values_list("pk", "started_at").first()
    if last is None:
        return [EventSegment(start=0, head=0, call_mark=0, audit_mark=0)]
    calls, entries = last[0], AuditEntry.objects.filter(at__lt=last[1]).values_list("pk", flat=True).first() or 0
    return [
        EventSegment(start=0, head=0, call_mark=0, audit_mark=0, call_end=calls, audit_end=entries),
        EventSegment(start=calls + entries, head=calls + entries, call_mark=calls, audit_mark=entries),
    ]


def has_news(segment: EventSegment) -> bool:
    """Takes no lock."""
    if segment.call_end is not None:
        return not segment.is_complete
    calls, entries = latest_ids()
    return calls > segment.call_mark or entries > segment.audit_mark or segment.waiting != "{}"


def number_batch(segment: EventSegment) -> bool:
    """Brings `segment` up to date by one batch. False once it has all that was committed when this was called."""
    segment.refresh_from_db()
    if not has_news(segment):
        return False
    with transaction.atomic():
        sql = Sql()
        sql.lock({_LOCK})
        segment.refresh_from_db()
        was = (segment.head, segment.call_mark, segment.audit_mark, segment.waiting)
        # What is waited for belongs to the newest segment, since readers may be past this one when it comes.
        newest = segment if segment.call_end is None else EventSegment.objects.get(call_end=None)
        waiting = _Waiting.of(newest)
        records = _look_again(sql, waiting) if newest is segment else []
        new, has_more = _read_on(sql, segment, waiting)
        events = sorted(_events_of([*records, *new], waiting))
        for start in range(0, len(events), BATCH):
            numbered = enumerate(events[start : start + BATCH], segment.head + start + 1)
            text, values = values_of((cursor, *event) for cursor, event in numbered)
            sql.run(f"INSERT INTO registry_event (cursor, at, kind, record_id) {text}", *values)
        segment.head += len(events)
        newest.waiting = str(waiting)
        if was != (segment.head, segment.call_mark, segment.audit_mark, segment.waiting):
            segment.save()
        if newest is not segment:
            newest.save(update_fields=["waiting"])
    return has_more


def _records(log: str, rows: Q, limit: int | None = None) -> list[_Record]:
    found: QuerySet[Any, Any] = (
        Call.objects.values_list("pk", "started_at", "duration_ms", "deadline")
        if log == _CALL
        else AuditEntry.objects.values_list("pk", "at")
    )
    return [_Record(log, *row) for row in found.filter(rows).order_by("pk")[:limit]]


def _read_on(sql: Sql, segment: EventSegment, waiting: _Waiting) -> tuple[list[_Record], bool]:
    """The next records of both logs, up to one moment, and whether there may be more."""
    marks = {_CALL: segment.call_mark, _AUDIT: segment.audit_mark}
    ends = {_CALL: segment.call_end, _AUDIT: segment.audit_end}
    batches = [
        _records(log, Q(pk__gt=marks[log]) & (Q() if ends[log] is None else Q(pk__lte=ends[log])), BATCH)
        for log in marks
    ]
    last_of_a_full_batch, taken = [batch[-1] for batch in batches if len(batch) == BATCH], []
    for record in heapq.merge(*batches, key=attrgetter("started_at")):
        taken.append(record)
        if record in last_of_a_full_batch:
            break
    reached = marks | {record.log: record.id for record in taken}
    if not last_of_a_full_batch:
        reached |= {log: end for log, end in ends.items() if end is not None}
    holes = [hole for log in marks for hole in _unfilled(_Hole(log, marks[log] + 1, reached[log], []), taken)]
    # They are looked at once more even if nobody is writing by now, because one may have committed since the read.
    if holes and connection.vendor == "postgresql":
        writers = _writers(sql)
        waiting.holes += [hole._replace(writers=writers) for hole in holes]
    segment.call_mark, segment.audit_mark = reached[_CALL], reached[_AUDIT]
    return taken, bool(last_of_a_full_batch)


def _look_again(sql: Sql, waiting: _Waiting) -> list[_Record]:
    """Those that were unsettled, and those that have filled a hole."""
    ids, holes, found = [*waiting.running, *waiting.lost], waiting.holes, []
    waiting.running, waiting.holes = [], []
    for start in range(0, len(ids), _AT_ONCE):
        found += _records(_CALL, Q(pk__in=ids[start : start + _AT_ONCE]))
    waiting.lost = sorted(set(waiting.lost).intersection(record.id for record in found))
    writers = set(_writers(sql) if holes else ())  # Before the read: whoever has ended by now is seen by it.
    for log in (_CALL, _AUDIT):
        own = [hole for hole in holes if hole.log == log]
        for some in (own[start : start + _AT_ONCE] for start in range(0, len(own), _AT_ONCE)):
            filled = _records(log, reduce(or_, (Q(pk__range=(hole.first, hole.last)) for hole in some)))
            waiting.holes += [it for hole in some if writers & {*hole.writers} for it in _unfilled(hole, filled)]
            found += filled
    return found


def _unfilled(hole: _Hole, records: Iterable[_Record]) -> Iterator[_Hole]:
    first = hole.first
    for taken in [*(it.id for it in records if it.log == hole.log and hole.first <= it.id <= hole.last), hole.last + 1]:
        if taken > first:
            yield hole._replace(first=first, last=taken - 1)
        first = taken + 1


def _writers(sql: Sql) -> list[str]:
    """The open transactions that have taken an id in either log. Each holds a lock on the sequence until it ends."""
    if connection.vendor != "postgresql":
        return []  # SQLite has one writer at a time, so its ids are committed in order.
    rows = sql.rows(
        "SELECT DISTINCT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock' AND database ="
        " (SELECT oid FROM pg_database WHERE datname = current_database()) AND relation IN (SELECT unnest(ARRAY["
        " name::regclass, pg_get_serial_sequence(name, 'id')::regclass]) FROM unnest(%s::text[]) AS name)",
        [Call._meta.db_table, AuditEntry._meta.db_table],
    )
    return sorted(name for (name,) in rows)


def _events_of(records: Iterable[_Record], waiting: _Waiting) -> Iterator[tuple[datetime, str, int]]:
    """The time, kind and id of each that makes an event now. The others are left waiting."""
    now, were_lost = timezone.now(), set(waiting.lost)
    waiting.lost = []
    for log, pk, started_at, duration_ms, deadline in records:
        if duration_ms is not None:
            kind = Event.Kind.LATE.value if log == _CALL and pk in were_lost else log
            yield started_at + timedelta(milliseconds=duration_ms), kind, pk
        elif deadline is None or now < deadline:
            waiting.running.append(pk)
        else:
            if pk not in were_lost:
                yield deadline, Event.Kind.LOST.value, pk
            if now < deadline + WATCHED_FOR:
                waiting.lost.append(pk)


def head() -> int:
    """The cursor after which there is only what has yet to happen."""
    newest = segments()[-1]
    while number_batch(newest):
        pass
    return newest.head


def has_unnumbered() -> bool:
    return any(map(has_news, EventSegment.objects.filter(call_end=None)))


def number_events(*, history: bool = False) -> None:
    """The sweep, which keeps a reader who comes back from having much to number. With `history`, the old log too."""
    for segment in EventSegment.objects.all() if history else EventSegment.objects.filter(call_end=None):
        while number_batch(segment):
            time.sleep(PAUSE_SECONDS)


def carry_on_after_restore() -> None:
    """Readers may hold cursors that were given after the backup was made. New ones start far above those."""
    if (old := EventSegment.objects.filter(call_end=None).first()) is None:
        return
    calls, entries = latest_ids()  # Ids go on from the highest that is left, which may be below a mark.
    marks = {_CALL: min(old.call_mark, calls), _AUDIT: min(old.audit_mark, entries)}
    waiting = _Waiting.of(old)
    waiting.holes = [it._replace(last=min(it.last, marks[it.log]), writers=[]) for it in waiting.holes]
    start = max(old.head + 1, time.time_ns() // 1000)
    with transaction.atomic():
        old.call_end, old.audit_end, old.waiting = old.call_mark, old.audit_mark, "{}"
        old.save()
        EventSegment.objects.create(
            start=start, head=start, call_mark=marks[_CALL], audit_mark=marks[_AUDIT], waiting=str(waiting)
        )
