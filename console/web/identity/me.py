"""What is one's own: agents, connections, sessions and requests. It takes no console group."""

import secrets

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from console.web.access import leading_elsewhere, requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.layout.paging import paginate, whole_number
from registry.policy.errors import NotFound, Refused
from registry.selectors.approvals.requests import approvals
from registry.selectors.identity.agents import agents
from registry.selectors.identity.people import held_roles
from registry.selectors.sessions.sessions import find_call, sessions, timeline
from registry.services.access import Ability, Actor
from registry.services.identity.agents import revoke_agent
from registry.services.upstreams import connections

_STARTED = "connecting"


class TokenForm(forms.Form):
    token = forms.CharField(label="Your access token", widget=forms.PasswordInput({"autocomplete": "off"}))


@requires(Ability.SELF)
def my_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    user = actor.person
    made = {(it.upstream_id, it.binding): it for it in user.connections.all()}
    context = {
        "agents": agents(status="unrevoked").filter(user=user),
        "roles": held_roles(user),
        "endpoint": f"{settings.PUBLIC_URL}/mcp",
        "connections": [(name, made.get((name, it.binding))) for name, it in connections.connectable(actor).items()],
        "page": paginate(request, sessions().filter(agent__user=user), 15),
        "requests": approvals().filter(agent__user=user)[:15],
    }
    return render(request, "identity/me/me.html", context)


@requires(Ability.SELF)
def my_session(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    if (session := sessions().filter(pk=pk, agent__user=actor.person).first()) is None:
        raise NotFound("session of yours numbered", pk)
    page = paginate(request, timeline(session, folds=()), 100)
    chosen = whole_number(request, "call") or (page.rows[0].pk if page.rows else 0)
    call = find_call(chosen, session=session) if chosen else None
    # What the gateway did for the agent may hold more than the agent was shown.
    context = {"session": session, "page": page, "call": call if call and not call.parent_id else None}
    return render(request, "identity/me/session.html", context)


@requires(Ability.SELF)
@require_POST
def revoke(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    if not actor.person.agents.filter(pk=pk).exists():
        raise NotFound("agent of yours numbered", pk)
    messages.success(request, f"{revoke_agent(actor=actor, agent_id=pk).name} can no longer act for you.")
    return redirect("me")


def _callback(request: HttpRequest) -> str:
    return request.build_absolute_uri(reverse("connection-callback"))


@requires(Ability.SELF)
def connection(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    policy = connections.connectable_policy(actor, name)
    if request.method == "POST" and policy.oauth:
        started = {"name": name, "state": secrets.token_urlsafe(), "verifier": secrets.token_urlsafe(48)}
        request.session[_STARTED] = started
        return redirect(connections.authorization_url(actor=actor, redirect_uri=_callback(request), **started))
    form = TokenForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            connections.connect_with_token(actor=actor, name=name, **form.cleaned_data)
            return _connected(request, name)
    return leading_elsewhere(render_form(request, "identity/me/connection.html", form, name=name, policy=policy))


@requires(Ability.SELF)
def callback(request: HttpRequest, actor: Actor) -> HttpResponse:
    started = request.session.pop(_STARTED, None)
    if not started or started.pop("state") != request.GET.get("state"):
        raise Refused(
            "This connection was not started in this browser, or is already made. Start again from your page."
        )
    if not (code := request.GET.get("code")):
        raise Refused(f"{started['name']} did not give access, so nothing was connected.")
    connections.connect_with_code(actor=actor, code=code, redirect_uri=_callback(request), **started)
    return _connected(request, started["name"])


def _connected(request: HttpRequest, name: str) -> HttpResponse:
    messages.success(request, f"{name} is connected. Your agents now use it as you.")
    return redirect("me")


@requires(Ability.SELF)
@require_POST
def disconnect(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    connections.disconnect(actor=actor, name=name)
    messages.success(request, f"Toolweir has forgotten your credential for {name}. You can also revoke it there.")
    return redirect("me")


urlpatterns = [
    path("me/", my_page, name="me"),
    path("me/sessions/<int:pk>/", my_session, name="my-session"),
    path("me/agents/<int:pk>/revoke/", revoke, name="my-agent-revoke"),
    path("me/connected/", callback, name="connection-callback"),
    path("me/connections/<str:name>/", connection, name="connection"),
    path("me/connections/<str:name>/remove/", disconnect, name="connection-remove"),
]
