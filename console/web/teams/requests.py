"""The catalogue, and the pages on which access is asked for and decided. They take no console group."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.layout.filters import is_filtered, search_text
from console.web.layout.paging import paginate
from registry.models import AccessRequest
from registry.policy.errors import NotFound
from registry.selectors.identity.people import held_roles
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.teams.catalogue import browse, catalogue
from registry.selectors.teams.grants import STANDINGS, access_requests, pending_access
from registry.services.access import Ability, Actor
from registry.services.teams import requests as services

_DAY = 86_400
_UNITS = {"day": _DAY, "hour": 3600, "minute": 60, "second": 1}
_DURATIONS = (3600, 8 * 3600, _DAY, 7 * _DAY, 30 * _DAY, 90 * _DAY)
_TOOLS_SHOWN = 12


def _in_words(seconds: int) -> str:
    unit, count = next((unit, seconds // size) for unit, size in _UNITS.items() if seconds % size == 0)
    return f"{count:,} {unit}{'s' * (count != 1)}"


def _reason(**options: Any) -> forms.CharField:
    return forms.CharField(max_length=services.MAX_REASON, widget=forms.Textarea({"rows": 3}), **options)


def _duration(label: str, otherwise: str, under: int | None = None) -> forms.TypedChoiceField:
    choices = [("", otherwise), *((str(it), _in_words(it)) for it in _DURATIONS if not under or it < under)]
    return forms.TypedChoiceField(label=label, choices=choices, coerce=int, empty_value=None, required=False)


def _editable_roles(actor: Actor) -> list[str]:
    return [name for name, it in catalogue("role").items() if actor.can(Ability.EDIT, it.owner)]


@requires(Ability.SELF)
def catalogue_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    kind, role = "tool" if request.GET.get("kind") == "tool" else "role", request.GET.get("role", "")
    found = browse(kind, search=search_text(request), owner=request.GET.get("owner", ""), role=role)
    page, held = paginate(request, found), held_roles(actor.person) if kind == "role" else []
    waiting = {it.tool_key or it.role: it.pk for it in pending_access().filter(user=actor.person)}
    context = {
        "kind": kind,
        "page": page,
        "rows": [(it, it.name in held, waiting.get(it.name)) for it in page.rows],
        "filtered": any(request.GET.get(it) for it in ("q", "owner", "role")),
        "owners": list(live_snapshot().teams),
        "roles": list(catalogue("role")),
        "may_ask": kind == "role" or bool(_editable_roles(actor)),
    }
    return render(request, "teams/access/catalogue.html", context)


@requires(Ability.SELF)
def ask(request: HttpRequest, actor: Actor) -> HttpResponse:
    kind = "tool" if request.GET.get("tool") else "role"
    if not (name := request.GET.get(kind)):
        return redirect("catalogue")
    if (item := catalogue(kind).get(name)) is None:
        raise NotFound(f"published {kind}", name[:200], catalogue(kind))
    form, roles = forms.Form(posted(request), initial={"role": request.GET.get("role")}), _editable_roles(actor)
    if kind == "tool":
        form.fields["role"] = forms.ChoiceField(label="For the role", choices=[(it, it) for it in roles])
    form.fields["reason"] = _reason(label="What it is for")
    form.fields["seconds"] = _duration("For how long", "Until it is revoked")
    if form.is_valid():
        with errors_onto(form):
            form.cleaned_data[kind] = name
            made = services.ask_for_access(actor=actor, **form.cleaned_data)
            messages.success(request, "Your request is waiting for its owner.")
            return redirect("access-request", made.pk)
    tools = browse("tool", role=name) if kind == "role" else []
    context = {"kind": kind, "item": item, "may_ask": kind == "role" or roles, "tools": tools[:_TOOLS_SHOWN]}
    return render_form(request, "teams/access/ask.html", form, tool_count=len(tools), **context)


@requires(Ability.SELF)
def request_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    teams, status = actor.teams_for(Ability.VIEW), request.GET.get("status", "")
    found = access_requests(actor.user, teams, status=status, search=search_text(request))
    context = {"page": paginate(request, found), "filtered": is_filtered(request), "statuses": STANDINGS}
    return render(request, "teams/access/list.html", context)


@requires(Ability.SELF)
def request_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    asked, form = services.visible_request(actor, pk), forms.Form(posted(request))
    form.fields["action"] = forms.ChoiceField(choices=[(it, it) for it in ("approve", "reject", "withdraw", "revoke")])
    form.fields["reason"] = _reason(required=False, help_text=f"Optional. {asked.user.username} sees this.")
    form.fields["seconds"] = _duration("Grant it for", "As long as was asked", asked.seconds)
    if form.is_valid():
        with errors_onto(form):
            messages.success(request, f"This request is {_act(actor, pk, **form.cleaned_data).standing}.")
            return redirect("access-request", pk)
        asked.refresh_from_db()
    tools = [] if asked.tool_key else browse("tool", role=asked.role)
    is_own = actor.user == asked.user
    return render_form(
        request,
        "teams/access/request.html",
        form,
        asked=asked,
        duration=asked.seconds and _in_words(asked.seconds),
        item=catalogue(asked.kind).get(asked.tool_key or asked.role),
        tools=tools[:_TOOLS_SHOWN],
        tool_count=len(tools),
        obstacle=services.obstacle(asked),
        replaces=services.replaced_by(asked),
        deciders=services.possible_deciders(asked),
        may_decide=services.may_decide(actor, asked),
        may_end=services.may_end(actor, asked),
        is_own=is_own,
        agents=[it for it in asked.agents.all() if it.status == "active"],
        endpoint=f"{settings.PUBLIC_URL}/mcp",
    )


def _act(actor: Actor, pk: int, action: str, reason: str, seconds: int | None) -> AccessRequest:
    if action == "withdraw":
        return services.withdraw_access(actor=actor, pk=pk)
    if action == "revoke":
        return services.revoke_access(actor=actor, pk=pk, reason=reason)
    return services.decide_access(actor=actor, pk=pk, approves=action == "approve", reason=reason, seconds=seconds)


@requires(Ability.SELF)
@require_POST
def make_key(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    """Shown in this response alone: a redirect would have to store the key on the way."""
    agent, key = services.make_key(actor=actor, pk=pk)
    context = {"agent": agent, "key": key, "pk": pk, "endpoint": f"{settings.PUBLIC_URL}/mcp"}
    return render(request, "teams/access/key.html", context)


urlpatterns = [
    path("access/", catalogue_page, name="catalogue"),
    path("access/ask/", ask, name="access-ask"),
    path("access/requests/", request_list, name="access-requests"),
    path("access/requests/<int:pk>/", request_page, name="access-request"),
    path("access/requests/<int:pk>/key/", make_key, name="access-key"),
]
