"""Agents and their keys."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_POST

from console.client_settings import client_settings
from console.web.access import back, requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.forms.live_form import LiveForm
from console.web.layout.filters import is_filtered, search_text
from console.web.layout.paging import paginate
from registry.models import Agent
from registry.selectors.identity.agents import agent_by_id, agents, expiry_of
from registry.selectors.identity.people import active_usernames
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.sessions.sessions import sessions
from registry.selectors.teams.owners import owners
from registry.selectors.tools.preview import preview_surface
from registry.services.access import Ability, Actor, Scope
from registry.services.identity.agents import create_agent, revoke_agent, set_agent_expiry

_STATUSES = {"active": "Active", "expired": "Expired", "revoked": "Revoked", "all": "All keys"}
_LIFETIMES = [("never", "Never"), ("1", "In a day"), *((str(days), f"In {days} days") for days in (7, 30, 90, 365))]


def _expiry(choice: str) -> datetime | None:
    return timezone.now() + timedelta(days=int(choice)) if choice.isdigit() else None


def _names_in(section: str) -> list[tuple[str, str]]:
    live = live_snapshot().texts(section)
    names = sorted({*live, *draft_snapshot().texts(section)})
    return [(name, name if name in live else f"{name} (not published yet)") for name in names]


class AgentForm(forms.Form):
    name = forms.CharField(
        max_length=64,
        help_text="Shown in sessions and the audit trail.",
        widget=forms.TextInput({"autofocus": True, "placeholder": "support-bot", "autocomplete": "off"}),
    )
    role = forms.ChoiceField(
        choices=lambda: [("", "Choose a role"), *_names_in("roles")],
        help_text="Decides which tools the agent sees and may call.",
    )
    scene = forms.ChoiceField(
        choices=lambda: [("", "The whole role"), *_names_in("scenes")],
        required=False,
        help_text="Narrows the role to one task.",
    )
    username = forms.ChoiceField(
        label="Acts for",
        choices=lambda: [("", "Nobody"), *((name, name) for name in active_usernames())],
        required=False,
        help_text="Fills the parameters that are taken from the caller.",
    )
    expires = forms.ChoiceField(choices=_LIFETIMES, required=False)
    orchestrator = forms.BooleanField(label="May start runs, as an orchestrator", required=False)

    def keep_to(self, username: str, roles: list[str]) -> None:
        """For the admin of a team."""
        for name, allowed in (("username", [username]), ("role", roles)):
            if isinstance(field := self.fields[name], forms.ChoiceField):
                field.choices = [it for it in field.widget.choices if it[0] in ("", *allowed)]


class ExpiryForm(LiveForm):
    expires = forms.ChoiceField(label="Make the key expire", choices=[("", "Choose when"), ("0", "Now"), *_LIFETIMES])


@requires(Ability.VIEW, scope=Scope.TEAMS)
def agent_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    status = request.GET.get("status") or "unrevoked"
    found = agents(
        search=search_text(request),
        role=request.GET.get("role", ""),
        status=status,
        teams=actor.teams_for(Ability.VIEW),
    )
    context = {"page": paginate(request, found), "roles": live_snapshot().texts("roles").keys(), "statuses": _STATUSES}
    return render(request, "identity/agents/list.html", {**context, "filtered": is_filtered(request)})


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
def add_agent(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = AgentForm(posted(request), initial={"username": actor.name, "role": request.GET.get("role")})
    if (teams := actor.teams_for(Ability.ADMINISTER)) is not None:
        form.keep_to(actor.name, owners().names("roles", teams))
    if form.is_valid():
        with errors_onto(form, {"expires_at": "expires"}):
            data = dict(form.cleaned_data)
            agent, key = create_agent(actor=actor, expires_at=_expiry(data.pop("expires")), **data)
            # Shown in this response alone: a redirect would have to store the key on the way.
            return render(request, "identity/agents/key.html", {"key": key, **_connection(agent, key)})
    return render_form(request, "identity/agents/add.html", form, has_roles=bool(_names_in("roles")))


@requires(Ability.VIEW, post=Ability.ADMINISTER, scope=Scope.TEAMS)
def agent_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    agent = agent_by_id(pk, actor.teams_for(Ability.VIEW))
    form = ExpiryForm(posted(request), shown=expiry_of(agent))
    if form.is_valid():
        with form.saving({"expires_at": "expires"}):
            data = form.cleaned_data
            set_agent_expiry(actor=actor, agent_id=pk, expires_at=_expiry(data["expires"]), base=data["base"])
            messages.success(request, "The key's expiry is changed.")
            return redirect("agent", pk)
    recent = actor.reader.narrowed(sessions(actor.reader).filter(agent=agent)[:10])
    return render_form(request, "identity/agents/detail.html", form, sessions=recent, **_connection(agent, "YOUR_KEY"))


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
@require_POST
def revoke(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    agent = revoke_agent(actor=actor, agent_id=pk)
    messages.success(request, f"The key of {agent.name} is revoked. Its next call will be refused.")
    return back(request) if "next" in request.POST else redirect("agents")


def _connection(agent: Agent, key: str) -> dict[str, Any]:
    live, endpoint = live_snapshot(), f"{settings.PUBLIC_URL}/mcp"
    is_served = agent.role in live.roles and (not agent.scene or agent.scene in live.scenes)
    return {
        "agent": agent,
        "endpoint": endpoint,
        "clients": client_settings(endpoint, key),
        "surface": preview_surface(agent.role, agent.scene) if is_served else None,
    }


urlpatterns = [
    path("agents/", agent_list, name="agents"),
    path("agents/add/", add_agent, name="agent-add"),
    path("agents/<int:pk>/", agent_page, name="agent"),
    path("agents/<int:pk>/revoke/", revoke, name="agent-revoke"),
]
