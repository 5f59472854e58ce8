"""Runs. An orchestrator's key and a run's token work here; people may read runs and end them."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.runs import shapes as shapes
from registry.models import Run, RunEvent
from registry.policy.config.fields import Entry
from registry.policy.runs.profiles import MAX_WAIT_SECONDS, Finish, Fork, HandOff, ReportUsage, SaveCheckpoint, StartRun
from registry.policy.text.jsontext import Json
from registry.selectors.identity.credentials import Credential
from registry.selectors.runs import states
from registry.selectors.runs.lookup import lineage_of
from registry.services.access import Ability, Actor, Scope
from registry.services.runs import lifecycle as services
from registry.services.runs import steps
from registry.services.runs.escalations import stop_run, wait_for_answer
from registry.services.runs.replies import Retryable
from registry.services.sessions.reads import note_read


def _retryable(request: Request, run_id: int | None, body: Entry) -> Retryable:
    credential = request.auth
    assert isinstance(credential, Credential)
    if run_id is None:
        services.require_orchestrator(credential)
    else:
        services.reachable_lineage(credential, run_id)
    key = request.headers.get("Idempotency-Key")
    return Retryable.of(key, agent_id=credential.agent.pk, run_id=run_id, request=body)


def _once(request: Request, run_id: int | None, body: Entry, work: Callable[..., services.Reply]) -> Json:
    where = {} if run_id is None else {"run_id": run_id}
    return _retryable(request, run_id, body).once(
        lambda: work(credential=request.auth, request=body, **where).as_json()
    )


def _readable(actor: Actor, credential: Credential | None, run_id: int) -> Run:
    if credential:
        services.reachable_lineage(credential, run_id)
        return states.find_run(run_id)
    run = states.find_run(run_id, actor.reader.teams)
    note_read(actor, f"run {run_id}", [run.agent_id])
    return run


@listing(shapes.RunSerializer, q=filters.search("the name, agent or profile"), scope=Scope.TEAMS)
def list_runs(actor: Actor, q: str = "") -> QuerySet[Run]:
    """Every run, children too."""
    return states.runs(teams=actor.reader.teams, search=q)


@operation(None, for_runs=True, takes=StartRun, returns=shapes.StartedSerializer, status=201)
def start_run(request: Request, body: StartRun) -> Json:
    """Start a run, with an orchestrator's key. With `resumes`, it reads that run's checkpoints."""
    return _once(request, None, body, services.start_run)


@operation(
    Ability.VIEW,
    scope=Scope.TEAMS,
    for_runs=True,
    returns=shapes.RunNowSerializer,
    query={"wait": filters.whole("While it waits for a person, hold on for this many seconds.", most=MAX_WAIT_SECONDS)},
)
def get_run(actor: Actor, credential: Credential | None, id: int, query: Json) -> Run:
    """Where the run stands, whether it may go on, what people have answered, and its checkpoints."""
    agent = _readable(actor, credential, id).agent
    lineage, decision = services.check_run(agent=agent, run_id=id)
    if decision.decision == "escalate" and query.get("wait"):
        wait_for_answer(decision.details["escalation"], seconds=query["wait"])
        lineage, decision = services.check_run(agent=agent, run_id=id)
    run = shapes.with_state(lineage[-1], states.states_of(lineage)[id])
    vars(run).update(decision.as_json() | states.memory_of(lineage, exact=credential is not None))
    return run


@operation(None, for_runs=True, takes=Fork, returns=shapes.StartedSerializer, status=201)
def fork_run(request: Request, id: int, body: Fork) -> Json | Response:
    """Make a child, which spends from every ancestor's limits. When none may be made, a 409 holds the decision."""
    reply = _once(request, id, body, services.fork_run)
    return reply if "token" in reply else Response({"detail": reply["reason"], **reply}, 409)


@operation(None, for_runs=True, takes=ReportUsage, returns=shapes.DecisionSerializer)
def report_usage(request: Request, id: int, body: ReportUsage) -> Json:
    """Add model tokens and money that Toolweir cannot see."""
    return _once(request, id, body, steps.report_usage)


@operation(None, for_runs=True, takes=HandOff, returns=shapes.DecisionSerializer)
def hand_off(request: Request, credential: Credential, id: int, body: HandOff) -> Json:
    """Ask whether work may pass from one agent to another."""
    retryable = _retryable(request, id, body)
    if reply := retryable.first_reply():
        return reply
    screening = steps.screen_handoff(credential=credential, run_id=id, request=body)
    objection = asyncio.run(screening.verdict()) if screening.validator else screening.objection
    return retryable.once(
        lambda: steps.hand_off(credential=credential, run_id=id, request=body, objection=objection).as_json()
    )


@operation(None, for_runs=True, takes=SaveCheckpoint, returns=shapes.DecisionSerializer)
def save_checkpoint(request: Request, id: int, body: SaveCheckpoint) -> Json:
    """Save state under a name. It is kept whatever the decision."""
    return _once(request, id, body, steps.save_checkpoint)


@operation(Ability.REVIEW, scope=Scope.TEAMS, for_runs=True, takes=Finish, returns=shapes.DecisionSerializer)
def finish_run(credential: Credential | None, actor: Actor, id: int, body: Finish) -> Json:
    """End the run and its descendants. When a person does it, the run counts as stopped."""
    if credential:
        return services.finish_run(credential=credential, run_id=id, request=body).as_json()
    stop_run(actor=actor, run_id=id, reason=body.reason)
    return services.Decision.ended(lineage_of(id)).as_json()


@listing(shapes.RunEventSerializer, scope=Scope.TEAMS)
def list_run_events(actor: Actor, credential: Credential | None, id: int) -> QuerySet[RunEvent]:
    """Every transition of the run and its descendants, with the decision that was given."""
    return states.events_of(_readable(actor, credential, id))


urlpatterns = [
    route("runs/", get=list_runs, post=start_run),
    route("runs/<row:id>/", get=get_run),
    route("runs/<row:id>/children/", post=fork_run),
    route("runs/<row:id>/usage/", post=report_usage),
    route("runs/<row:id>/handoffs/", post=hand_off),
    route("runs/<row:id>/checkpoints/", post=save_checkpoint),
    route("runs/<row:id>/finish/", post=finish_run),
    route("runs/<row:id>/events/", get=replace(list_run_events, for_runs=True)),
]
