"""Sessions and their calls, for reading."""

from collections.abc import Iterable
from datetime import datetime
from functools import reduce
from operator import or_

from django.db.models import Count, Exists, Max, OuterRef, Q, QuerySet
from django.db.models.functions import Left

from registry.models import Call, Outcome, Session, Sighting
from registry.policy.errors import NotFound
from registry.policy.text.jsontext import dumps

SEARCHED_CALLS = 50_000
"""Payloads have no index, so a search of them reads only this many of the latest calls."""


def sessions(
    *,
    search: str = "",
    text: str = "",
    agent: str = "",
    role: str = "",
    source: str = "",
    tool: str = "",
    upstream: str = "",
    outcome: str = "",
    with_errors: bool = False,
    since: datetime | None = None,
) -> QuerySet[Session]:
    """Most recently active first. `tool` (a key), `upstream` and `outcome` must all hold for one call."""
    found = Session.objects.select_related("agent").order_by("-last_at", "-id")
    found = found.filter(**_given(agent__name=agent, role=role, source=source, last_at__gte=since))
    for word in search.split():
        found = found.filter(
            Q(label__icontains=word)
            | Q(agent__name__icontains=word)
            | Q(person__icontains=word)
            | Q(client__icontains=word)
            | Q(role__icontains=word)
        )
    if text:
        newest = Call.objects.aggregate(pk=Max("pk", default=0))["pk"]
        spellings = {text, dumps(text)[1:-1]}
        holds = reduce(
            or_, (Q(**{f"{it}__icontains": one}) for it in ("tool", "arguments", "result") for one in spellings)
        )
        found = found.filter(pk__in=Call.objects.filter(holds, pk__gt=newest - SEARCHED_CALLS).values("session"))
    if with_errors or outcome not in {"", Outcome.OK, Outcome.UNKNOWN}:
        found = found.filter(error_count__gt=0)
    if wanted := _given(tool_key=tool, upstream=upstream, outcome=outcome):
        matching = Call.objects.filter(**wanted)
        # A tool's calls come straight from its index. The other two have none, so each session is asked in turn.
        found = found.filter(
            Q(pk__in=matching.values("session")) if tool else Exists(matching.filter(session=OuterRef("pk")))
        )
    return found


def _given(**conditions: object) -> dict[str, object]:
    return {lookup: value for lookup, value in conditions.items() if value}


def find_session(pk: int) -> Session:
    session = Session.objects.select_related("agent").filter(pk=pk).first()
    if session is None:
        raise NotFound("session", pk)
    return session


def timeline(session: Session, *, errors_only: bool = False, folds: Iterable[Sighting] | None = None) -> QuerySet[Call]:
    """A session's calls in order, without their payloads but for `arguments_start`.

    With `folds`, each sighting's repeats are left out after the first, and so are the gateway's inner calls.
    """
    calls = session.calls.defer("arguments", "supplied", "result", "message").order_by("id")
    calls = calls.annotate(arguments_start=Left("arguments", 160))
    if folds is not None:
        calls = calls.filter(parent=None).exclude(reduce(or_, map(_repeats, folds), Q(pk__in=[])))
    return calls.exclude(outcome=Outcome.OK) if errors_only else calls


def find_call(pk: int, *, session: Session | None = None) -> Call:
    call = (session.calls if session else Call.objects).filter(pk=pk).first()
    if call is None:
        raise NotFound("call", pk)
    return call


def _repeats(sighting: Sighting) -> Q:
    if sighting.repeats_from is None:
        return Q(pk__in=[])
    return Q(tool_key=sighting.repeated_tool, pk__gt=sighting.repeats_from, pk__lte=sighting.last_call)


def folded_counts(session: Session, shown: list[Call], folds: Iterable[Sighting]) -> dict[int, int]:
    """For the calls of a page that stand for others, how many."""
    numbers, own = {call.pk for call in shown}, session.calls.filter(parent=None)
    return {it.repeats_from: own.filter(_repeats(it)).count() for it in folds if it.repeats_from in numbers}


def inner_counts(session: Session, shown: list[Call]) -> dict[int, int]:
    inner = session.calls.filter(parent__in=[call.pk for call in shown])
    return dict(inner.values_list("parent").annotate(Count("pk")))
