"""Sessions, each a timeline of calls."""

from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils import timezone

from console.downloads import sessions_download
from console.web.access import requires
from console.web.layout.charts import waterfall
from console.web.layout.filters import PERIODS, is_filtered, period_start, search_text
from console.web.layout.paging import paginate, whole_number
from registry.models import Call, Outcome, Session
from registry.policy.text import jsontext
from registry.selectors.findings.findings import diagnoses, sightings_in
from registry.selectors.identity.agents import agent_names
from registry.selectors.limits.incidents import incidents_of
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.sessions.sessions import (
    NOT_OK,
    SEARCHED_CALLS,
    calls_like,
    excerpts,
    find_call,
    find_session,
    folded_repeats,
    holding,
    inner_calls,
    length_ms,
    sessions,
    timeline,
)
from registry.services.access import Ability, Actor, Scope
from registry.services.sessions.reads import note_session, note_sessions

CALLS_PER_PAGE = 100
_INCIDENTS_SHOWN = 5
_OF_A_CALL = ("tool", "upstream", "outcome")
_LIVE_FOR = timedelta(minutes=2)


def _filtered(request: HttpRequest, actor: Actor) -> QuerySet[Session]:
    return sessions(
        actor.reader,
        search=search_text(request),
        text=search_text(request, "text"),
        agent=request.GET.get("agent", ""),
        role=request.GET.get("role", ""),
        since=period_start(request),
        **{name: request.GET.get(name, "") for name in _OF_A_CALL},
    )


def _sought(request: HttpRequest) -> dict[str, str]:
    """The filters of the list that a session was found by, which say what to show of it."""
    if text := search_text(request, "text"):
        return {"text": text}
    return {name: value for name in _OF_A_CALL if (value := request.GET.get(name))}


def _wanted(sought: dict[str, str]) -> Q:
    return holding(sought["text"]) if "text" in sought else calls_like(**sought)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def export(request: HttpRequest, actor: Actor, pk: int | None = None) -> StreamingHttpResponse:
    reader = actor.reader
    found = _filtered(request, actor) if pk is None else sessions(reader).filter(pk=find_session(reader, pk).pk)
    return sessions_download(request, actor, found, request.GET.get("as", "jsonl"))


@requires(Ability.VIEW, scope=Scope.TEAMS)
def session_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    live, page = live_snapshot(), paginate(request, _filtered(request, actor))
    actor.reader.narrowed(page.rows)
    if search_text(request, "text"):
        note_sessions(actor, "a search", Session.objects.filter(pk__in=[it.pk for it in page.rows]))
    context = {
        "page": page,
        "sought": urlencode(_sought(request)),
        "searched_calls": SEARCHED_CALLS,
        "filtered": is_filtered(request),
        "agents": agent_names(revoked_too=True, teams=actor.reader.teams),
        "roles": list(live.roles),
        "upstreams": list(live.upstreams),
        "tools": list(live.tools),
        "outcomes": {NOT_OK: "Anything but OK", **dict(Outcome.choices)},
        "periods": PERIODS,
    }
    return render(request, "sessions/list.html", context)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def session_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    reader = actor.reader
    session, chosen = find_session(reader, pk), whole_number(request, "call")
    if request.headers.get("HX-Target") == "call":
        return render(request, "sessions/call.html", _call_context(request, actor, session, chosen))

    sought = _sought(request)
    show = asked if (asked := request.GET.get("show")) in ("errors", "all") else "matches" if sought else ""
    if not (show or reader.reads_whole(session)):
        show = "all"  # An inner call may be theirs, and the call that would fold it not.
    sightings = sightings_in(session, reader.teams)
    calls = timeline(reader, session, folds=None if show else sightings)
    calls = calls.filter(_wanted({"outcome": NOT_OK} if show == "errors" else sought))
    page = paginate(request, calls, CALLS_PER_PAGE)
    is_live = timezone.now() - session.last_at < _LIVE_FOR or any(call.is_running for call in page.rows)
    # A running call's bar grows, so a page that has one never matches what the browser has seen.
    lengths = [_length(call) for call in page.rows]
    counts = [session.call_count, session.error_count, session.gateway_call_count, session.gateway_error_count]
    version = jsontext.digest([counts, page.has_next, is_live, lengths])[:16]
    if request.headers.get("X-Seen") == version:
        return HttpResponse(status=204)

    starts = [(call.started_at - session.started_at).total_seconds() * 1000 for call in page.rows]
    spans = waterfall(list(zip(starts, lengths, strict=True)))
    folded, inner = (
        ({}, {}) if show else (folded_repeats(session, page.rows, sightings), inner_calls(session, page.rows))
    )
    signs = {call: it for it in reversed(sightings) for call in (it.example_call, it.repeats_from or it.last_call)}
    for call in page.rows:
        call.folded, call.inner, call.sighting = folded.get(call.pk), inner.get(call.pk), signs.get(call.pk)
        call.hides_failure = any(hidden and hidden.not_ok for hidden in (call.folded, call.inner))
    count = calls.count()
    context = {
        "session": session,
        "findings": diagnoses({it.finding_id: it.finding for it in sightings}.values()),
        "incidents": incidents_of(session, reader.teams)[:_INCIDENTS_SHOWN],
        "page": page,
        "rows": list(zip(page.rows, starts, spans, strict=True)),
        "version": version,
        "is_live": is_live,
        "show": show,
        "sought": sought,
        "count": count,
        "elapsed": length_ms(reader, session),
        "last_page": (count - 1) // CALLS_PER_PAGE + 1,
    }
    if chosen or page.rows:
        context |= _call_context(request, actor, session, chosen or page.rows[0].pk)
    return render(request, "sessions/detail.html", context)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def call_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    reader = actor.reader
    call = find_call(reader, pk)
    calls, query = timeline(reader, call.session, folds=sightings_in(call.session, reader.teams)), {"call": str(pk)}
    if "unfolded" in request.GET or not reader.reads_whole(call.session) or not calls.filter(pk=pk).exists():
        calls, query["show"] = timeline(reader, call.session), "all"
    query = {"page": str(calls.filter(pk__lt=pk).count() // CALLS_PER_PAGE + 1), **query}
    return redirect(reverse("session", args=[call.session_id], query=query, fragment=f"call-{pk}"))


def _length(call: Call) -> float:
    if call.is_running:
        return (timezone.now() - call.started_at).total_seconds() * 1000
    return call.duration_ms or 0


def _call_context(request: HttpRequest, actor: Actor, session: Session, pk: int) -> dict[str, Any]:
    text, call = search_text(request, "text"), find_call(actor.reader, pk, session=session)
    note_session(actor, session, call)
    return {
        "session": session,
        "call": call,
        "is_known": call.tool_key in live_snapshot().tools,
        "has_editor": call.tool_key in draft_snapshot().tools,
        "is_a_match": bool(_sought(request)),
        "excerpts": list(excerpts(call, text)) if text else [],
    }


urlpatterns = [
    path("sessions/", session_list, name="sessions"),
    path("sessions/<int:pk>/", session_page, name="session"),
    path("sessions/export/", export, name="sessions-export"),
    path("sessions/<int:pk>/export/", export, name="session-export"),
    path("calls/<int:pk>/", call_page, name="call"),
]
