"""How each tool fares with agents, and what the log suggests."""

from collections import Counter

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import path

from console.web.access import back, requires
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from console.web.tools.keys import KEY
from registry.policy.errors import Invalid
from registry.selectors.experiments.experiments import are_theirs, experiments_on
from registry.selectors.quality.health import tool_health
from registry.selectors.quality.suggestions import MOST_OFFERED, open_suggestions, suggestions_for
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor, Scope
from registry.services.quality.suggestions import accept_suggestions, dismiss_suggestions
from registry.services.sessions.reads import note_suggestions

_KINDS = {"example": "Examples", "case": "Selection cases", "parameter": "Parameter descriptions"}
_ACCEPTED = {
    "example": "{count:,} example{s} into the draft",
    "parameter": "{count:,} parameter description{s} into the draft",
    "case": "{count:,} case{s} among the selection tests",
}


@requires(Ability.VIEW, scope=Scope.TEAMS)
def health_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    everything, words = tool_health(teams=actor.reader.teams), search_text(request).casefold().split()
    rows = [
        it
        for it in everything
        if request.GET.get("upstream", "") in ("", it.tool.upstream)
        and all(word in f"{it.tool.key} {it.tool.name}".casefold() for word in words)
    ]
    page, suggested = (
        paginate(request, rows),
        Counter(it.source.tool_key for it in open_suggestions(suggestions_for(actor.reader.teams))),
    )
    context = {
        "page": page,
        "rows": [(it, suggested[it.tool.key]) for it in page.rows],
        "upstreams": sorted({it.tool.upstream for it in everything}),
        "scale": round(max((it.tokens_per_use or 0 for it in page.rows), default=0)),
    }
    return render(request, "quality/health.html", context)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def health_of_tool(request: HttpRequest, actor: Actor, key: str) -> HttpResponse:
    teams = actor.reader.teams
    offered = open_suggestions(suggestions_for(teams).filter(tool_key=key))
    note_suggestions(actor, [it.source.pk for it in offered])
    context = {
        "tool": draft_snapshot().tool(key),
        "health": next(iter(tool_health(key, teams)), None),
        "suggestions": offered,
        "experiments": [it for it in experiments_on([key]) if are_theirs(it.tools, teams)],
    }
    return render(request, "quality/tool_health.html", context)


@requires(Ability.VIEW, post=Ability.EDIT, scope=Scope.TEAMS)
def suggestions_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "POST":
        return _decide(request, actor)
    everything, wanted, words = (
        open_suggestions(suggestions_for(actor.reader.teams)),
        request.GET,
        search_text(request).casefold().split(),
    )
    rows = [
        it
        for it in everything
        if wanted.get("kind", "") in ("", it.source.kind)
        and wanted.get("tool", "") in ("", it.source.tool_key)
        and all(word in f"{it.source.tool_key} {it.source}".casefold() for word in words)
    ]
    counts = Counter(it.source.kind for it in everything)
    page = paginate(request, rows, 100)
    note_suggestions(actor, [it.source.pk for it in page.rows])
    context = {
        "page": page,
        "kinds": {kind: f"{label} ({counts[kind]:,})" for kind, label in _KINDS.items()},
        "tools": sorted({it.source.tool_key for it in everything}),
        "most": MOST_OFFERED if len(everything) == MOST_OFFERED else None,
    }
    return render(request, "quality/suggestions.html", context)


def _decide(request: HttpRequest, actor: Actor) -> HttpResponse:
    given = request.POST.getlist("only") or request.POST.getlist("id")
    if not (ids := [int(it) for it in given if it.isascii() and it.isdigit() and len(it) < 19]):
        raise Invalid("Tick the suggestions first.")
    if "dismiss" in request.POST:
        count = dismiss_suggestions(actor=actor, ids=ids)
        messages.success(request, f"Dismissed {count:,} suggestion{pluralize(count)}, for good.")
    else:
        kinds = accept_suggestions(actor=actor, ids=ids)
        done = [_ACCEPTED[kind].format(count=count, s=pluralize(count)) for kind, count in kinds.items()]
        passed = len(set(ids)) - kinds.total()
        said = [f"Put {', and '.join(done)}."] if done else []
        said += [f"{passed:,} had been decided or added already."] if passed else []
        messages.success(request, " ".join(said))
    return back(request, "/quality/suggestions/")


urlpatterns = [
    path("quality/health/", health_page, name="tool-health-list"),
    path("quality/suggestions/", suggestions_page, name="log-suggestions"),
    path(f"tool-health/{KEY}", health_of_tool, name="tool-health"),
]
