"""Limits and loop rules that tripped, and the rule that would have stopped one."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from console.web.access import requires
from console.web.layout.filters import PERIODS, is_filtered, period_start, search_text
from console.web.layout.paging import paginate
from registry.models import Block, Incident
from registry.policy.config.sections import clean
from registry.policy.errors import Refused
from registry.policy.limits.wording import LOOP_RULES
from registry.selectors.identity.agents import agent_names, blocks
from registry.selectors.limits.incidents import find_incident, incidents
from registry.selectors.limits.remedies import Remedy, remedy_for_incident
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Ability, Actor, Scope
from registry.services.limits.editing import draft_rule_for_incident

_RULES = {"budget": "Any limit", "loop": "Any loop", **{f"loop.{rule}": title for rule, title in LOOP_RULES.items()}}
_RESPONSES = {"let_through": "Let through", "stopped": "Stopped"}


@requires(Ability.VIEW, scope=Scope.TEAMS)
def incident_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    wanted = {name: request.GET.get(name, "") for name in ("rule", "agent", "response")}
    teams = actor.teams_for(Ability.VIEW)
    context = {
        "page": paginate(
            request, incidents(teams=teams, search=search_text(request), since=period_start(request), **wanted)
        ),
        "filtered": is_filtered(request),
        "rules": _RULES,
        "responses": _RESPONSES,
        "agents": agent_names(revoked_too=True, teams=teams),
        "periods": PERIODS,
    }
    return render(request, "limits/incidents/list.html", context)


@requires(Ability.VIEW, post=Ability.EDIT, scope=Scope.TEAMS)
def incident_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    if request.method == "POST":
        return after_drafting(request, draft_rule_for_incident(actor=actor, incident_id=pk))
    incident = find_incident(pk, actor.teams_for(Ability.VIEW))
    is_blocked = blocks().filter(kind=Block.Kind.AGENT, target=incident.agent.name).exists()
    actor.reader.narrowed(filter(None, [incident.session]))
    context = {"incident": incident, "is_blocked": is_blocked, "source_exists": _exists(incident.source)}
    return render(request, "limits/incidents/detail.html", context | _advice(actor, incident))


def _exists(source: str) -> bool:
    """An incident outlives the entry that set its limit. An agent or a run has its page with no entry."""
    section, _, key = source.partition("/")
    return section in {"agents", "run"} or draft_snapshot().has(section, key)


def _advice(actor: Actor, incident: Incident) -> dict[str, Any]:
    draft = draft_snapshot()
    try:
        remedy = remedy_for_incident(draft, incident, actor.reader)
    except Refused as refusal:
        return {"no_remedy": str(refusal)}
    rule = incident.rule.removeprefix("loop.")
    wanted = clean(remedy.section, remedy.body)["loops"][rule]
    drafted, live = (
        (it.body(remedy.section, remedy.key) or {}).get("loops", {}).get(rule) == wanted
        for it in (draft, live_snapshot())
    )
    return {"remedy": remedy, "is_drafted": drafted, "is_live": drafted and live}


def after_drafting(request: HttpRequest, remedy: Remedy) -> HttpResponse:
    messages.success(request, f"In the draft: {remedy.summary} It takes effect once it is published.")
    return redirect("publish")


urlpatterns = [
    path("incidents/", incident_list, name="incidents"),
    path("incidents/<int:pk>/", incident_page, name="incident"),
]
