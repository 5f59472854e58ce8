"""Sessions and their calls, for reading."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from operator import or_

from django.db.models import Count, Exists, Max, OuterRef, Q, QuerySet
from django.db.models.functions import Left
from django.utils import timezone

from registry.models import Call, Outcome, Session, Sighting
from registry.policy.errors import NotFound
from registry.policy.text.jsontext import dumps
from registry.selectors.sessions.readers import Reader

SEARCHED_CALLS = 50_000
"""Payloads have no index, so a search of them reads only this many of the latest calls."""
NOT_OK = "not_ok"
"""As a filter's outcome: any but ok."""
_SEARCHED = {"tool": "name", "arguments": "arguments", "result": "result"}
_AROUND_A_MATCH = 60


@dataclass(frozen=True)
class Folded:
    """The calls that a row of the timeline stands for."""

    calls: int
    not_ok: int


def sessions(
    reader: Reader,
    *,
    search: str = "",
    text: str = "",
    agent: str = "",
    role: str = "",
    source: str = "",
    tool: str = "",
    upstream: str = "",
    outcome: str = "",
    since: datetime | None = None,
) -> QuerySet[Session]:
    """`tool` (a key), `upstream` and `outcome` must all hold for one call, whoever made it.

    Most recently active first. For a team the newest comes first, as activity would tell of calls that are not theirs.
    """
    found = reader.sessions().select_related("agent").order_by(*["-last_at"] * reader.reads_all, "-id")
    found = found.filter(Q(seen_last_at__gte=since)) if since and not reader.reads_all else found
    found = found.filter(**_given(agent__name=agent, role=role, source=source, last_at__gte=since))
    for word in search.split():
        found = found.filter(
            Q(seen_label__icontains=word)
            | Q(agent__name__icontains=word)
            | Q(person__icontains=word)
            | Q(client__icontains=word)
            | Q(role__icontains=word)
        )
    if text:
        newest = Call.objects.aggregate(pk=Max("pk", default=0))["pk"]
        found = found.filter(
            pk__in=reader.calls().filter(holding(text), pk__gt=newest - SEARCHED_CALLS).values("session")
        )
    if outcome not in {"", Outcome.OK, Outcome.UNKNOWN}:
        found = found.filter(Q(error_count__gt=0) | Q(gateway_error_count__gt=0))
    if tool or upstream or outcome not in ({"", NOT_OK} if reader.reads_all else {""}):
        matching = reader.calls().filter(calls_like(tool=tool, upstream=upstream, outcome=outcome))
        # A tool's calls come straight from its index. The other two have none, so each session is asked in turn.
        found = found.filter(
            Q(pk__in=matching.values("session")) if tool else Exists(matching.filter(session=OuterRef("pk")))
        )
    return found


def calls_like(*, tool: str = "", upstream: str = "", outcome: str = "") -> Q:
    """A call that is still running has no outcome yet."""
    like = Q(**_given(tool_key=tool, upstream=upstream))
    if not outcome:
        return like
    has_ended = Q(duration_ms__isnull=False) | Q(deadline__lte=timezone.now())
    return like & has_ended & (~Q(outcome=Outcome.OK) if outcome == NOT_OK else Q(outcome=outcome))


def holding(text: str) -> Q:
    return reduce(or_, (Q(**{f"{column}__icontains": one}) for column in _SEARCHED for one in _spellings(text)))


def excerpts(call: Call, text: str) -> Iterator[tuple[str, str, str, str]]:
    """For each part of the call that holds the text: its name, and the first match with what is before and after."""
    pattern = re.compile("|".join(map(re.escape, _spellings(text))), re.IGNORECASE)
    for column, part in _SEARCHED.items():
        if found := pattern.search(whole := getattr(call, column)):
            start, end = max(found.start() - _AROUND_A_MATCH, 0), found.end() + _AROUND_A_MATCH
            before = "…" * (start > 0) + whole[start : found.start()]
            yield part, before, found[0], whole[found.end() : end] + "…" * (end < len(whole))


def _spellings(text: str) -> list[str]:
    """As it is, in JSON, and in the JSON that a result's text holds."""
    once = dumps(text)[1:-1]
    return list(dict.fromkeys([text, once, dumps(once)[1:-1]]))


def _given(**conditions: object) -> dict[str, object]:
    return {lookup: value for lookup, value in conditions.items() if value}


def find_session(reader: Reader, pk: int) -> Session:
    session = reader.sessions().select_related("agent").filter(pk=pk).first()
    if session is None:
        raise NotFound("session", pk)
    return reader.narrowed([session])[0]


def timeline(reader: Reader, session: Session, *, folds: Iterable[Sighting] | None = None) -> QuerySet[Call]:
    """A session's calls in order, without their payloads but for `arguments_start`.

    With `folds`, each sighting's repeats are left out after the first, and so are the gateway's inner calls.
    """
    calls = reader.calls().filter(session=session).defer("arguments", "supplied", "result", "message").order_by("id")
    calls = calls.annotate(arguments_start=Left("arguments", 160))
    if folds is not None:
        calls = calls.filter(parent=None).exclude(reduce(or_, map(_repeats, folds), Q(pk__in=[])))
    return calls


def length_ms(reader: Reader, session: Session) -> float:
    """To the end of its last calls. `last_at` is only when the latest began."""
    ends = [(session.last_at - session.started_at).total_seconds() * 1000]
    calls = session.calls.filter(parent=None) if reader.reads_whole(session) else reader.calls().filter(session=session)
    for began, took in calls.order_by("-pk").values_list("started_at", "duration_ms")[:50]:
        ends.append((began - session.started_at).total_seconds() * 1000 + (took or 0))
    return max(ends)


def find_call(reader: Reader, pk: int, *, session: Session | None = None) -> Call:
    call = reader.calls().filter(pk=pk, **_given(session=session)).first()
    if call is None:
        raise NotFound("call", pk)
    return reader.opened([call])[0]


def calls_made_for(call: Call) -> QuerySet[Call]:
    """Its inner calls, failures first."""
    made = Call.objects.filter(session=call.session_id, parent=call)
    return made.alias(is_ok=Q(outcome="ok")).order_by("is_ok", "pk")


def _repeats(sighting: Sighting) -> Q:
    if sighting.repeats_from is None:
        return Q(pk__in=[])
    return Q(tool_key=sighting.repeated_tool, pk__gt=sighting.repeats_from, pk__lte=sighting.last_call)


def folded_repeats(session: Session, shown: list[Call], folds: Iterable[Sighting]) -> dict[int, Folded]:
    """By the call of a page that stands for them. A repeat with an inner call that was not OK counts as not OK."""
    numbers, own = {call.pk for call in shown}, session.calls.filter(parent=None)
    failed = calls_like(outcome=NOT_OK)
    failed_within = Q(pk__in=session.calls.filter(failed, parent__isnull=False).values("parent"))
    counts = {"calls": Count("pk"), "not_ok": Count("pk", filter=failed | failed_within)}
    return {
        it.repeats_from: Folded(**own.filter(_repeats(it)).aggregate(**counts))
        for it in folds
        if it.repeats_from in numbers
    }


def inner_calls(session: Session, shown: list[Call]) -> dict[int, Folded]:
    """By the call of a page that they were made for, at any depth."""
    inner = session.calls.filter(parent__gte=shown[0].pk) if shown else session.calls.none()
    calls, not_ok, roots = Counter[int](), Counter[int](), {call.pk: call.pk for call in shown}
    parents = inner.values_list("parent").annotate(Count("pk"), failed=Count("pk", filter=calls_like(outcome=NOT_OK)))
    above = dict(inner.filter(pk__in=inner.values("parent")).values_list("pk", "parent"))
    for parent, count, failed in parents.order_by("parent"):
        if root := roots.get(parent) or roots.get(above.get(parent, 0)):
            roots[parent] = root
            calls[root] += count
            not_ok[root] += failed
    return {root: Folded(count, not_ok[root]) for root, count in calls.items()}
