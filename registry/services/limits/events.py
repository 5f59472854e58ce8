"""What happens when a limit or a loop rule trips. Callers are in a transaction and hold the agent's lock."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import F
from django.utils import timezone

from registry.calllog.incidents import count_again, count_ongoing
from registry.calllog.sql import Sql
from registry.models import Escalation, Incident, Outcome, Run, RunEvent
from registry.policy.limits.budgets import Reading
from registry.policy.runs.profiles import ProfilePolicy
from registry.policy.text.jsontext import Json, dumps, storable
from registry.selectors.teams.owners import owners_of
from registry.services.notifications.outbox import announce

_LEAVE_THE_REST = {f"budget.{name}" for name in ("reads", "writes", "external_calls", "forks", "depth")}
"""Without a profile, these limits refuse their own kind of step and the run goes on."""


@dataclass(frozen=True)
class LimitEvent:
    rule: str
    source: str
    reason: str
    occasion: str = ""
    """Trips of one rule on one occasion are one incident."""
    parameter: str = ""
    question: str = ""
    figures: Json = field(default_factory=dict)
    needed: int = 1
    """The least by which the limit must rise."""

    @classmethod
    def of_limit(cls, reading: Reading) -> "LimitEvent":
        meter, name = reading.meter, reading.dimension
        rule, occasion = f"budget.{name}", meter.occasion(name)
        return cls(rule, meter.source, str(reading), occasion, figures=reading.figures, needed=reading.needed)


@dataclass(frozen=True)
class Halt:
    """Why a step may not go ahead."""

    decision: str
    """reject, stop, fallback or escalate."""
    outcome: Outcome
    reason: str
    details: Json = field(default_factory=dict)
    """Any of `value` (the fallback), `escalation` (its id) and `budget` (the figures)."""


def outcome_of(rule: str) -> Outcome:
    return {"budget": Outcome.BUDGET_EXCEEDED, "loop": Outcome.LOOP_DETECTED}.get(
        rule.partition(".")[0], Outcome.BLOCKED
    )


def note_incident(trip: LimitEvent, response: str, *, agent_id: int, **where: Any) -> bool:
    """True the first time. `where` may give `session_id`, `run_id` and `tool_key`."""
    key = Incident.key_of(trip.rule, trip.source, trip.occasion, response, agent_id, trip.parameter)
    if Incident.objects.filter(key=key).update(count=F("count") + 1, last_at=timezone.now()):
        return False
    _open_incident(key, trip, response, agent_id, where)
    return True


def note_loop(sql: Sql, trip: LimitEvent, response: str, *, carries_on: bool, agent_id: int, **where: Any) -> None:
    """A loop trips at every call, so only its first trip uses the ORM. One that `carries_on` from another session
    counts towards the incident that it has there."""
    key = Incident.key_of(trip.rule, trip.source, trip.occasion, response, agent_id)
    like = (agent_id, trip.rule, trip.source, response, where["tool_key"])
    if not (count_again(sql, key) or (carries_on and count_ongoing(sql, like))):
        _open_incident(key, trip, response, agent_id, where)


def _open_incident(key: str, trip: LimitEvent, response: str, agent_id: int, where: Json) -> None:
    message = storable(trip.reason, 1000)
    Incident.objects.create(
        key=key, rule=trip.rule, source=trip.source, response=response, message=message, agent_id=agent_id, **where
    )


def refuse(trip: LimitEvent, *, agent_id: int, **where: Any) -> Halt:
    """Outside a run's own limits there is nothing to choose: the step is refused."""
    note_incident(trip, "refuse", agent_id=agent_id, **where)
    return Halt("stop", outcome_of(trip.rule), trip.reason, {"budget": trip.figures} if trip.figures else {})


def warn_of(readings: Sequence[Reading], *, agent_name: str) -> list[str]:
    """Tells the admins of budgets that have reached their warning level, and returns what to tell the agent."""
    for reading in readings:
        if reading.meter.resets_at:
            title = f"{agent_name} is near a budget"
            section, _, key = reading.meter.source.partition("/")
            teams = owners_of(section, [key])
            announce(
                event="budget.warning",
                title=title,
                text=str(reading),
                link="/usage/",
                data=reading.figures,
                teams=teams,
            )
    return [f"{reading} Finish soon." for reading in readings]


def log_event(run: Run, kind: RunEvent.Kind, **fields: Any) -> RunEvent:
    return RunEvent.objects.create(run=run, tree_id=run.tree_id, kind=kind, **fields)


def trip_run(run: Run, trip: LimitEvent, **where: Any) -> Halt:
    """Do what the profile says. `run` is the one whose limit it is, so its descendants halt with it."""
    profile = run.policy
    response, value = _response(run, trip, profile)
    if note_incident(trip, response, agent_id=run.agent_id, run_id=run.pk, **where) or response == "escalate":
        log_event(run, RunEvent.Kind.TRIPPED, name=trip.rule, decision=response, reason=trip.reason)
    details = {"budget": trip.figures} if trip.figures else {}
    if response == "escalate" and profile:
        return paused(_escalate(run, trip, profile))
    if response == "fallback":
        reason = f"{trip.reason} Go on with this instead: {dumps(value)}"
        return Halt("fallback", outcome_of(trip.rule), reason, details | {"value": value})
    if response == "stop":
        end_run(run, Run.Status.STOPPED, by=trip.rule, reason=trip.reason)
    return Halt("stop" if response == "stop" else "reject", outcome_of(trip.rule), trip.reason, details)


def _response(run: Run, trip: LimitEvent, profile: ProfilePolicy | None) -> tuple[str, Any]:
    if profile is None:
        return "refuse" if trip.rule in _LEAVE_THE_REST else "stop", None
    response: str = profile.on_trip
    if response == "escalate":
        asked = run.escalations.filter(rule=trip.rule, parameter=trip.parameter, status=Escalation.Status.UNANSWERED)
        response = profile.on_unanswered if asked.exists() else response
    value = fallback_for(profile, trip.parameter)
    return "stop" if response == "fallback" and value is None else response, value


def fallback_for(profile: ProfilePolicy, parameter: str) -> Any:
    defaults = {name.casefold(): value for name, value in profile.defaults.items()}
    return defaults.get(parameter.casefold(), profile.fallback) if parameter else profile.fallback


def _escalate(run: Run, trip: LimitEvent, profile: ProfilePolicy) -> Escalation:
    run.status, run.paused_at = Run.Status.PAUSED, timezone.now()
    run.save(update_fields=["status", "paused_at"])
    escalation = run.escalations.create(
        rule=trip.rule,
        reason=trip.reason,
        parameter=trip.parameter,
        needed=trip.needed,
        question=storable(trip.question, 2000),
        created_at=run.paused_at,
        expires_at=run.paused_at + timedelta(seconds=profile.answer_within),
    )
    data = {"id": escalation.pk, "run": run.pk, "rule": trip.rule}
    announce(event="run.escalated", title=f"The {run} needs a person", text=trip.reason, link=escalation.url, data=data)
    return escalation


def paused(escalation: Escalation) -> Halt:
    reason = f"{escalation.reason} The run is paused until a person answers at {escalation.url}"
    return Halt("escalate", outcome_of(escalation.rule), reason, {"escalation": escalation.pk})


def subtree(run: Run) -> list[Run]:
    return [run, *Run.objects.filter(root_id=run.tree_id, ancestors__contains=f"/{run.pk}/")]


def end_run(run: Run, status: Run.Status, *, by: str = "", reason: str = "") -> None:
    """Its descendants end with it, and their questions are withdrawn."""
    now, going = timezone.now(), (Run.Status.RUNNING, Run.Status.PAUSED)
    ids = [member.pk for member in subtree(run)]
    if Run.objects.filter(pk__in=ids, status__in=going).update(
        status=status, stopped_by=by, stop_reason=reason, ended_at=now
    ):
        log_event(run, RunEvent.Kind.ENDED, name=by, decision=status, reason=reason)
    pending = Escalation.objects.filter(run_id__in=ids, status=Escalation.Status.PENDING)
    pending.update(status=Escalation.Status.ENDED, decided_at=now)
    run.refresh_from_db()


def resume_run(escalation: Escalation) -> None:
    """The time spent waiting for a person does not count against a deadline."""
    run = escalation.run
    assert run.paused_at
    # A deadline is noticed some time after it has passed, and seconds that are granted count from now.
    waited = timezone.now() - min(run.paused_at, run.deadline or run.paused_at)
    Run.objects.filter(pk__in=[member.pk for member in subtree(run)]).update(deadline=F("deadline") + waited)
    Run.objects.filter(pk=run.pk).update(status=Run.Status.RUNNING, paused_at=None)
    run.refresh_from_db()


def lapse(escalation: Escalation) -> None:
    """Nobody answered in time: fall back, or stop."""
    run, profile = escalation.run, escalation.run.policy or ProfilePolicy()
    escalation.status, escalation.decided_at = Escalation.Status.UNANSWERED, timezone.now()
    value = fallback_for(profile, escalation.parameter) if profile.on_unanswered == "fallback" else None
    escalation.answer = "" if value is None else dumps(value)
    escalation.save()
    reason = f"{escalation.reason} Nobody answered in time."
    log_event(run, RunEvent.Kind.RESOLVED, name=escalation.rule, decision="unanswered", reason=reason)
    if value is None:
        end_run(run, Run.Status.STOPPED, by=escalation.rule, reason=reason)
    else:
        resume_run(escalation)


def halt_of(lineage: Sequence[Run]) -> Halt | None:
    """Why this run may do nothing now. Deadlines and unanswered questions are judged here, at use, not by a job."""
    now = timezone.now()
    for run in lineage:
        if lineage[-1].ended_at:
            break
        if run.status == Run.Status.PAUSED:
            escalation = run.escalations.get(status=Escalation.Status.PENDING)
            if escalation.expires_at > now:
                return paused(escalation)
            lapse(escalation)
            for member in lineage:
                member.refresh_from_db()
        if run.status == Run.Status.RUNNING and run.deadline and run.deadline <= now:
            reason = f"The {run} has used all of its {json.loads(run.limits)['seconds']} seconds."
            return trip_run(run, LimitEvent("budget.seconds", f"run/{run.pk}", reason, run.deadline.isoformat()))
    return ended(lineage[-1]) if lineage[-1].ended_at else None


def ended(run: Run) -> Halt:
    return Halt("stop", outcome_of(run.stopped_by), f"{run.stop_reason} The {run} has ended.".strip())


def reserve_halt(reading: Reading, lineage: Sequence[Run], *, agent_id: int, **where: Any) -> Halt:
    """For a limit that refused: a run's own trips that run, and a budget over time only refuses."""
    owner = next((run for run in lineage if f"run/{run.pk}" == reading.meter.source), None)
    if owner:
        return trip_run(owner, LimitEvent.of_limit(reading), **where)
    return refuse(LimitEvent.of_limit(reading), agent_id=agent_id, run_id=lineage[-1].pk if lineage else None, **where)


def overdue_checkpoint(run: Run) -> Halt | None:
    every = (profile := run.policy) and profile.checkpoint_every
    if not every or run.steps_since_checkpoint < every:
        return None
    reason = f"The {run} must save a checkpoint every {every} steps. Save one, then try this again."
    return Halt("reject", Outcome.BLOCKED, reason)


def count_step(run: Run) -> None:
    Run.objects.filter(pk=run.pk).update(steps_since_checkpoint=F("steps_since_checkpoint") + 1)
