"""How far the logs have come, and how far behind them each destination is."""

from dataclasses import dataclass
from datetime import datetime

from django.conf import settings
from django.db.models import Max, QuerySet

from registry.models import AuditEntry, Call, Destination, Event, EventSegment
from registry.policy.errors import NotFound
from registry.policy.text.jsontext import Json


@dataclass(frozen=True)
class Lag:
    events: int
    """An estimate while some are not numbered yet."""
    since: datetime | None
    """The time of the oldest, if it is numbered."""


def latest_ids() -> tuple[int, int]:
    """Of the calls, and of the audit entries."""
    return Call.objects.aggregate(id=Max("pk"))["id"] or 0, AuditEntry.objects.aggregate(id=Max("pk"))["id"] or 0


def lag_behind(cursor: int) -> Lag:
    count, segments = 0, list(EventSegment.objects.all())
    for segment, following in zip(segments, [*segments[1:], None], strict=False):
        if following is None or cursor < following.start:
            calls, entries = (segment.call_end or 0, segment.audit_end or 0) if following else latest_ids()
            count += max(0, segment.head - max(cursor, segment.start))
            count += max(0, calls - segment.call_mark) + max(0, entries - segment.audit_mark)
    oldest = Event.objects.filter(cursor__gt=cursor).order_by("cursor").values_list("at", flat=True)
    return Lag(count, oldest.first())


def destinations() -> QuerySet[Destination]:
    """The server's own output counts only while its setting is on."""
    return Destination.objects.all() if settings.LOG_EVENTS else Destination.objects.exclude(kind=Destination.Kind.LOG)


def find_destination(pk: int) -> Destination:
    if (found := destinations().filter(pk=pk).first()) is None:
        raise NotFound("destination", pk)
    return found


def editable_fields(destination: Destination) -> Json:
    return {"name": destination.name, "enabled": destination.enabled, "payloads": destination.payloads}
