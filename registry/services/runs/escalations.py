"""What people do about runs: answer a question, grant more, or end one."""

import threading
import time
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from registry.models import Counter, Escalation, RememberedReply, Run, RunEvent, Session
from registry.policy.errors import Invalid, NotFound, Refused
from registry.policy.limits.budgets import RunLimits, shown
from registry.policy.limits.wording import least_grant
from registry.policy.text.jsontext import dumps, storable
from registry.policy.text.redaction import redact
from registry.selectors.runs.lookup import lineage_of
from registry.selectors.runs.states import escalations, find_run, is_waiting
from registry.selectors.teams.scoped import Teams
from registry.services.access import Ability, Actor
from registry.services.approvals.reviewers import require_someone_else
from registry.services.audit import record
from registry.services.limits.events import end_run, halt_of, log_event, resume_run, subtree
from registry.services.runs.lifecycle import agent_lock

REPLIES_KEPT = timedelta(hours=24)
POLL_SECONDS = 0.25
_SEATS = threading.Semaphore(16)
"""Each request that waits for an answer holds a thread and a database connection."""


def find_escalation(pk: int, teams: Teams = None) -> Escalation:
    escalation = escalations(teams).filter(pk=pk).first()
    if escalation is None:
        raise NotFound("escalation", pk)
    return escalation


def answer_escalation(
    *, actor: Actor, escalation_id: int, answer: Any = None, grant: RunLimits | None = None
) -> Escalation:
    """Let the run go on: with an answer to its question, with more of a limit, or past a loop rule as it is."""
    actor.require(Ability.REVIEW)
    more = dict(grant.amounts) if grant else {}
    with agent_lock(find_escalation(escalation_id).run.agent):
        escalation = find_escalation(escalation_id)
        run = escalation.run
        require_someone_else(actor, run.agent, to="answer its run")
        _require_waiting(escalation)
        _require_enough(escalation, answer, more)

        resume_run(escalation)
        run.limits = dumps({name: amount + more.get(name, 0) for name, amount in run.amounts.items()})
        run.deadline = run.deadline and run.deadline + timedelta(seconds=more.get("seconds", 0))
        run.save(update_fields=["limits", "deadline"])
        granted = {name: shown(name, amount) for name, amount in more.items()}
        escalation.status, escalation.decided_by = Escalation.Status.ANSWERED, actor.name
        escalation.answer, escalation.granted = "" if answer is None else dumps(answer), dumps(granted)
        escalation.decided_at = timezone.now()
        escalation.save()
        Session.objects.filter(calls__run__in=subtree(run)).update(trail="")  # Or the same loop would trip at once.
        data = {"by": actor.name, "answer": redact(answer), "granted": granted}
        log_event(run, RunEvent.Kind.RESOLVED, name=escalation.rule, decision="continue", data=dumps(data))
        record(actor, "escalation.answered", escalation.pk, run=run.pk, answer=redact(answer), granted=granted)
    return find_escalation(escalation_id)


def end_escalated_run(*, actor: Actor, escalation_id: int, reason: str = "") -> Escalation:
    actor.require(Ability.REVIEW)
    with agent_lock(find_escalation(escalation_id).run.agent):
        escalation = find_escalation(escalation_id)
        _require_waiting(escalation)
        stop_run(actor=actor, run_id=escalation.run_id, reason=reason)
    return find_escalation(escalation_id)


def wait_for_answer(escalation_id: int, *, seconds: float) -> None:
    """Returns once the question no longer waits, or the time is up. With every seat taken, it soon returns anyway."""
    end = time.monotonic() + seconds
    if not _SEATS.acquire(timeout=1):
        return
    try:
        while time.monotonic() < end and is_waiting(escalation_id):
            time.sleep(POLL_SECONDS)
    finally:
        _SEATS.release()


def _require_waiting(escalation: Escalation) -> None:
    if not is_waiting(escalation.pk):
        raise Refused("This question is no longer waiting: it was answered, its run ended, or its time ran out.")


def _require_enough(escalation: Escalation, answer: Any, more: dict[str, int]) -> None:
    kind, _, dimension = escalation.rule.partition(".")
    if unlimited := [name for name in more if name not in escalation.run.amounts]:
        raise Invalid(fields={f"grant.{unlimited[0]}": "The run has no such limit, so there is nothing to raise."})
    if escalation.parameter and answer is None and not more.get(dimension):
        raise Invalid(fields={"answer": f"Say what {escalation.parameter} should be, or end the run."})
    if kind == "budget" and not escalation.parameter and more.get(dimension, 0) < escalation.needed:
        least = least_grant(dimension, escalation.needed)
        raise Invalid(fields={f"grant.{dimension}": f"Grant {least}, or the run would pause again at once."})


def stop_run(*, actor: Actor, run_id: int, reason: str = "") -> Run:
    """Ends the run and its descendants. Calls that were already admitted finish."""
    actor.require_somewhere(Ability.REVIEW)
    agent = find_run(run_id, actor.reader.teams).agent
    actor.require_over(Ability.REVIEW, "roles", agent.role)
    with agent_lock(agent):
        run = find_run(run_id)
        if run.ended_at:
            return run
        ids = [member.pk for member in subtree(run)]
        Escalation.objects.filter(run_id__in=ids, status=Escalation.Status.PENDING).update(decided_by=actor.name)
        text = f"A person stopped it. {storable(reason.strip(), 2000)}".strip()
        end_run(run, Run.Status.STOPPED, by="person", reason=text)
        record(actor, "run.stopped", run.pk, reason=text)
    return run


def sweep_runs() -> None:
    """Records deadlines and unanswered questions that nobody has run into yet, and drops what is spent."""
    now = timezone.now()
    late = Q(status=Run.Status.RUNNING, deadline__lte=now) & ~Q(
        incidents__rule="budget.seconds", incidents__response="fallback"
    )
    unanswered = Q(escalations__status=Escalation.Status.PENDING, escalations__expires_at__lte=now)
    for run in Run.objects.filter(late | unanswered).select_related("agent").distinct():
        with agent_lock(run.agent):
            halt_of(lineage_of(run.pk))
    Counter.objects.filter(resets_at__lt=now - timedelta(days=1)).delete()
    RememberedReply.objects.filter(at__lt=now - REPLIES_KEPT).delete()
