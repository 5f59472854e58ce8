"""Runs: the list, and one run's tree, budget, hand-offs and checkpoints."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.identity.me import my_run, or_own
from console.web.layout.filters import PERIODS, is_filtered, period_start, search_text
from console.web.layout.paging import paginate
from registry.models import Run
from registry.policy.text import jsontext
from registry.selectors.identity.agents import agent_names
from registry.selectors.runs import states as run_states
from registry.selectors.runs.lookup import checkpoints_of
from registry.selectors.runs.tree import burn_of, tree_of
from registry.selectors.teams.owners import owner_of
from registry.services.access import Ability, Actor, Scope
from registry.services.runs.escalations import stop_run
from registry.services.runs.lifecycle import check_run
from registry.services.sessions.reads import note_read

_SHOWN = {"": "Everything", "handoff": "Hand-offs", "checkpoint": "Checkpoints", "usage": "Reported usage"}


@requires(Ability.VIEW, scope=Scope.TEAMS)
def run_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    agent, status = request.GET.get("agent", ""), request.GET.get("status", "")
    teams = actor.reader.teams
    found = run_states.runs(
        teams=teams, search=search_text(request), agent=agent, status=status, since=period_start(request)
    )
    page = paginate(request, found if status or search_text(request) else found.filter(parent=None))
    states = run_states.states_of(page.rows)
    context = {
        "page": page,
        "rows": [(run, states[run.pk]) for run in page.rows],
        "filtered": is_filtered(request),
        "agents": agent_names(revoked_too=True, teams=teams),
        "statuses": dict(Run.Status.choices),
        "periods": PERIODS,
    }
    return render(request, "runs/list.html", context)


@or_own(
    my_run,
    lambda actor, pk: actor.can(Ability.VIEW) or run_states.runs(teams=actor.reader.teams).filter(pk=pk).exists(),
)
@requires(Ability.VIEW, scope=Scope.TEAMS)
def run_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    run = run_states.find_run(pk, actor.reader.teams)
    request.owner = owner_of("roles", run.agent.role)  # type: ignore[attr-defined]
    if not run.ended_at:
        check_run(agent=run.agent, run_id=pk)
        run = run_states.find_run(pk)
    state, (tree, size) = run_states.states_of([run])[pk], tree_of(run)
    kind = asked if (asked := request.GET.get("show", "")) in _SHOWN else ""
    events = run_states.events_of(run).select_related("run").order_by("-pk")
    page = paginate(request, events.filter(kind=kind) if kind else events)
    burn, waiting = burn_of(state), list(run_states.waiting_escalations().filter(run__in=[it.run for it in tree]))
    changing = [[(it.run.status, it.state.spent) for it in tree], [it.used for it in burn], [it.pk for it in waiting]]
    version = jsontext.digest([*changing, [event.pk for event in page.rows]])[:16]
    if request.headers.get("X-Seen") == version:
        return HttpResponse(status=204)
    note_read(actor, f"run {pk}", [run.agent_id])
    context = {
        "run": run,
        "state": state,
        "tree": tree,
        "unshown": size - len(tree),
        "burn": burn,
        "waiting": waiting,
        "page": page,
        "kind": kind,
        "kinds": _SHOWN,
        "checkpoints": list(checkpoints_of(run).values()),
        "version": version,
    }
    return render(request, "runs/detail.html", context)


@requires(Ability.REVIEW, scope=Scope.TEAMS)
@require_POST
def stop(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    messages.success(request, f"The {stop_run(actor=actor, run_id=pk)} has ended.")
    return redirect("run", pk)


urlpatterns = [
    path("runs/", run_list, name="runs"),
    path("runs/<int:pk>/", run_page, name="run"),
    path("runs/<int:pk>/stop/", stop, name="run-stop"),
]
