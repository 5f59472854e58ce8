"""Tells a connection that lasts from a client that reconnects for every call.

At a first call the two look alike, so it joins a session that is shared with their like. A second call of the same
connection or trace then takes it along to a session of their own.
"""

from collections.abc import Collection, Iterable

from django.db.models import Count, F, Q, Subquery, Sum

from registry.calllog.sql import Sql, values_of
from registry.models import Approval, Call, FirstCall, Outcome, Session
from registry.models.calls import Origin

_OWN = Q(origin=Origin.AGENT)
_COUNTED_AS_AN_ERROR = ~Q(outcome=Outcome.OK) & (Q(duration_ms__isnull=False) | ~Q(message=""))
_TOTALS = {
    "call_count": Count("pk", filter=_OWN),
    "error_count": Count("pk", filter=_OWN & _COUNTED_AS_AN_ERROR),
    "result_tokens": Sum("result_tokens", filter=_OWN, default=0),
    "gateway_call_count": Count("pk", filter=~_OWN),
    "gateway_error_count": Count("pk", filter=~_OWN & _COUNTED_AS_AN_ERROR),
    "cost": Sum("cost", default=0),
}


def note_first_calls(sql: Sql, keys_and_calls: Iterable[tuple[str, int]]) -> None:
    if rows := list(keys_and_calls):
        text, values = values_of(rows)
        sql.queue(f"INSERT INTO registry_firstcall (key, call_id) {text}", *values)


def note_trail(sql: Sql, call_id: int, trail: str) -> None:
    sql.queue("UPDATE registry_firstcall SET trail = %s WHERE call_id = %s", trail, call_id)


def separate(sql: Sql, key: str, source: str, weaker_keys: Collection[str]) -> bool:
    """Opens the session `key` with the call that came first under it. False if none has."""
    sql.flush()
    if not sql.value("SELECT 1 FROM registry_firstcall WHERE key = %s LIMIT 1", key):
        return False  # The usual case, which is spared planning the join for every partition.
    first = sql.row(
        "SELECT session_id, trail FROM registry_firstcall JOIN registry_call ON registry_call.id = call_id"
        " WHERE key = %s AND origin = %s",
        *(key, Origin.AGENT.value),
    )
    if first is None:
        return False
    shared = Session.objects.get(pk=first[0])
    ids = list(FirstCall.objects.filter(key=key, call__session=shared).values_list("call_id", flat=True))
    FirstCall.objects.filter(Q(key=key) | Q(key__in=weaker_keys, call__in=ids)).delete()
    if shared.call_count + shared.gateway_call_count == len(ids):
        Session.objects.filter(pk=shared.pk).update(open_key=key, source=source)
    else:
        _move(ids, shared, Session(open_key=key, source=source, trail=first[1]))
    return True


def _move(ids: list[int], shared: Session, own: Session) -> None:
    calls = Call.objects.filter(pk__in=ids)
    sums = calls.aggregate(**{f"sum_{name}": total for name, total in _TOTALS.items()})
    for name in ("agent_id", "person", "role", "scene", "client"):
        setattr(own, name, getattr(shared, name))
    for name in _TOTALS:
        setattr(own, name, sums[f"sum_{name}"])
    own.started_at = own.last_at = min(calls.values_list("started_at", flat=True))
    own.save()
    calls.update(session=own)
    Approval.objects.filter(session=shared, pk__in=calls.values("approval_id")).update(session=own)
    starts = Call.objects.filter(session=shared).values("started_at")
    Session.objects.filter(pk=shared.pk).update(
        **{name: F(name) - getattr(own, name) for name in _TOTALS},
        started_at=Subquery(starts.order_by("pk")[:1]),
        last_at=Subquery(starts.order_by("-pk")[:1]),
        trail="",  # Or conversations that all open with the same call would add up to a loop.
    )
