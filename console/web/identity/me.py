"""What is one's own: agents, connections, sessions and requests. It takes no console group."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import leading_elsewhere, requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.layout.paging import paginate, whole_number
from console.web.upstreams.sign_in import connected, send_to_sign_in
from registry.models import Run
from registry.models.calls import Origin
from registry.policy.errors import NotFound
from registry.selectors.approvals.context import obstacle
from registry.selectors.approvals.requests import approvals, without_payloads
from registry.selectors.identity.agents import agents
from registry.selectors.identity.people import held_roles
from registry.selectors.runs.states import escalations, runs
from registry.selectors.sessions.readers import EVERYTHING
from registry.selectors.sessions.sessions import find_call, sessions, timeline
from registry.selectors.teams.catalogue import catalogue
from registry.services.access import Ability, Actor
from registry.services.approvals.decisions import possible_approvers
from registry.services.approvals.reviewers import barred_as_owner, reviewers_besides
from registry.services.identity.agents import revoke_agent
from registry.services.upstreams import connections

_Page = Callable[..., HttpResponseBase]


class TokenForm(forms.Form):
    token = forms.CharField(label="Your access token", widget=forms.PasswordInput({"autocomplete": "off"}))


@requires(Ability.SELF)
def my_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    user = actor.person
    context = {
        "agents": agents(status="unrevoked").filter(user=user),
        "roles": held_roles(user),
        "may_ask": bool(catalogue("role")),
        "endpoint": f"{settings.PUBLIC_URL}/mcp",
        "connections": connections.working_connections(actor).items(),
        "page": paginate(request, sessions(EVERYTHING).filter(agent__user=user), 15),
        "requests": without_payloads(approvals()).filter(agent__user=user)[:15],
        "questions": escalations().filter(run__agent__user=user)[:5],
    }
    return render(request, "identity/me/me.html", context)


@requires(Ability.SELF)
def my_session(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    if (session := sessions(EVERYTHING).filter(pk=pk, agent__user=actor.person).first()) is None:
        raise NotFound("session of yours numbered", pk)
    reader = replace(actor.reader, teams=None)  # The session is theirs, and what is not for them is withheld below.
    page = paginate(request, timeline(reader, session, folds=()), 100)
    chosen = whole_number(request, "call") or (page.rows[0].pk if page.rows else 0)
    call = find_call(reader, chosen, session=session) if chosen else None
    # What the gateway did for the agent may hold more than the agent was shown.
    context = {"session": session, "page": page, "call": call if call and call.origin == Origin.AGENT else None}
    context["withheld"] = call and not context["call"]
    return render(request, "identity/me/session.html", context)


def or_own(
    own_page: Callable[[HttpRequest, Actor, int], HttpResponse | None],
    sees: Callable[[Actor, int], bool] = lambda actor, pk: actor.can(Ability.VIEW),
) -> Callable[[_Page], _Page]:
    """For a page whose address agents give their users. Whoever `sees` no more gets `own_page`, if it is theirs."""

    def decorate(page: _Page) -> _Page:
        @requires(Ability.SELF)
        def as_owner(request: HttpRequest, actor: Actor, pk: int) -> HttpResponseBase:
            return own_page(request, actor, pk) or page(request, pk=pk)

        @wraps(page)
        def either(request: HttpRequest, pk: int) -> HttpResponseBase:
            user = request.user
            has_no_group = request.method == "GET" and user.is_authenticated and not sees(Actor.of(user), pk)
            return (as_owner if has_no_group else page)(request, pk=pk)

        return either

    return decorate


def my_request(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse | None:
    """Without what was supplied or previewed for the reviewer, which the agent was not shown either."""
    if (approval := without_payloads(approvals()).filter(pk=pk, agent__user=actor.person).first()) is None:
        return None
    context = {"approval": approval, "obstacle": obstacle(approval), "approvers": possible_approvers(approval)}
    return render(request, "identity/me/request.html", context)


def my_run(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse | None:
    run = runs().filter(pk=pk, agent__user=actor.person).first()
    return _run_page(request, run) if run else None


def my_escalation(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse | None:
    run = runs().filter(escalations=pk, agent__user=actor.person).first()
    return _run_page(request, run) if run else None


def _run_page(request: HttpRequest, run: Run) -> HttpResponse:
    questions = escalations().filter(run__in=[*run.ancestor_ids, run.pk])[:20]
    context = {"run": run, "questions": questions, "approvers": reviewers_besides(barred_as_owner(run.agent))}
    return render(request, "identity/me/run.html", context)


@requires(Ability.SELF)
@require_POST
def revoke(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    if not actor.person.agents.filter(pk=pk).exists():
        raise NotFound("agent of yours numbered", pk)
    messages.success(request, f"{revoke_agent(actor=actor, agent_id=pk).name} can no longer act for you.")
    return redirect("me")


@requires(Ability.SELF)
def connection(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    policy = connections.connectable_policy(actor, name)
    if request.method == "POST" and policy.is_signed_in_to:
        return send_to_sign_in(request, actor, name, policy.binding)
    form = TokenForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            connections.connect_with_token(actor=actor, name=name, **form.cleaned_data)
            return connected(request, actor, name)
    context = {"name": name, "policy": policy, "made": connections.working_connection(name, policy, actor.person.pk)}
    return leading_elsewhere(render_form(request, "identity/me/connection.html", form, **context))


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
    path("me/connections/<str:name>/", connection, name="connection"),
    path("me/connections/<str:name>/remove/", disconnect, name="connection-remove"),
]
