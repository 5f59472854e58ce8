"""What a run reports as it goes: usage, hand-offs and checkpoints. Each is logged, and answered with a decision."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from django.utils import timezone

from registry.calllog.calls import Spender, add_usage
from registry.calllog.counters import charge, exhausted, reserve
from registry.calllog.sql import Sql
from registry.encryption import encrypt
from registry.models import Outcome, Run, RunEvent
from registry.outside.validator import ask_validator
from registry.policy.errors import did_you_mean
from registry.policy.limits.budgets import shown, to_units
from registry.policy.limits.loops import Handoff, handoff_loops
from registry.policy.limits.metering import meters_for, teams_of
from registry.policy.runs.profiles import CLARIFY, CLARIFY_SCHEMA, ActionPolicy, HandOff, ReportUsage, SaveCheckpoint
from registry.policy.schemas.arguments import argument_errors
from registry.policy.schemas.validators import compile_schema
from registry.policy.text.jsontext import Json, digest, dumps, storable
from registry.policy.text.redaction import redact, redact_text
from registry.selectors.identity.credentials import Credential
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.runs.lookup import answers_for, in_subtree
from registry.services.limits import events
from registry.services.limits.events import Halt, LimitEvent
from registry.services.runs.lifecycle import Decision, agent_lock, check_run, reachable_lineage, standing_of
from registry.services.sessions.admission import loop_rules

_HISTORY = 100


def report_usage(*, credential: Credential, run_id: int, request: ReportUsage) -> Decision:
    """Model spend, which we cannot see. It has already happened, so it counts even after the run has ended."""
    agent, now, live = credential.agent, timezone.now(), live_snapshot()
    person = agent.user.username if agent.user else ""
    spender = Spender(agent.name, agent.role, "", person, *teams_of(live.owners, agent.role, ""))
    spend = {"model_tokens": request.model_tokens, "cost": to_units(request.cost) if request.cost else 0}
    budgets = meters_for(live, live.owners, role=agent.role, agent=agent.name, holder=agent.lock, tool=None, now=now)
    with agent_lock(agent, *(meter.key for meter in budgets if meter.shared)) as sql:
        lineage = reachable_lineage(credential, run_id)
        meters = [*(run.meter for run in lineage), *budgets]
        warnings = events.warn_of(charge(sql, meters, spend), agent_name=agent.name)
        totals = {"model_tokens": spend["model_tokens"], "reported_cost": spend["cost"]}
        add_usage(sql, now, spender, Outcome.OK, totals)
        data = dumps({name: shown(name, amount) for name, amount in spend.items()})
        event = events.log_event(lineage[-1], RunEvent.Kind.USAGE, data=data)
        halt = standing_of(credential.agent, lineage)
        if not halt and (over := exhausted(sql, meters)):
            halt = events.reserve_halt(over, lineage, agent_id=agent.pk)
        return _decided(event, Decision.of(lineage, halt, warnings))


def save_checkpoint(*, credential: Credential, run_id: int, request: SaveCheckpoint) -> Decision:
    """Saved whatever the decision, so that a run that was stopped can be resumed."""
    with agent_lock(credential.agent):
        lineage = reachable_lineage(credential, run_id)
        event = events.log_event(
            lineage[-1],
            RunEvent.Kind.CHECKPOINT,
            name=request.name,
            digest=digest(request.state),
            data=dumps(redact(request.state)),
            sealed_state=encrypt({"json": dumps(request.state)}),
        )
        Run.objects.filter(pk=run_id).update(steps_since_checkpoint=0)
        return _decided(event, Decision.of(lineage, standing_of(credential.agent, lineage)))


@dataclass(frozen=True)
class Screening:
    """What can be said of a hand-off before any lock is taken."""

    objection: str | None
    validator: str | None = None
    """The URL that has still to be asked."""
    question: Json = field(default_factory=dict)

    async def verdict(self) -> str | None:
        return await ask_validator(self.validator, self.question) if self.validator else self.objection


def screen_handoff(*, credential: Credential, run_id: int, request: HandOff) -> Screening:
    lineage = reachable_lineage(credential, run_id)
    action = live_snapshot().actions.get(request.action, ActionPolicy() if request.action == CLARIFY else None)
    objection = _schema_objection(action, request)
    if objection or not (action and action.validator):
        return Screening(objection)
    if check_run(agent=credential.agent, run_id=run_id)[1].decision != "continue":
        # Only a run that is let go on in this very moment ever reads this.
        return Screening("The validator was not asked, because the run was halted. Send the hand-off again.")
    about = {"run": run_id, "root": lineage[0].pk, "agent": credential.agent.name}
    return Screening(None, action.validator, about | request.model_dump(by_alias=True))


def _schema_objection(action: ActionPolicy | None, request: HandOff) -> str | None:
    """Why the hand-off does not fit its action, naming the fields."""
    if action is None:
        known = sorted({CLARIFY, *live_snapshot().actions})
        hint = did_you_mean(request.action, known) or f" The actions are {', '.join(known)}."
        return f"action: there is no action {request.action!r}.{hint}"
    for schema in (CLARIFY_SCHEMA if request.action == CLARIFY else {"type": "object"}, action.params):
        if errors := argument_errors(compile_schema(schema), schema, request.params):
            return f"params does not fit the action {request.action}: {' '.join(errors)}"
    return None


def hand_off(*, credential: Credential, run_id: int, request: HandOff, objection: str | None) -> Decision:
    """`objection` is the verdict of `screen_handoff`, so that no lock is held while a validator is asked.

    A rejected hand-off counts against the limit too, or an agent could retry a bad one for ever.
    """
    clarifies = request.action == CLARIFY and objection is None
    parameter = storable(request.params["parameter"].strip()) if clarifies else ""
    with agent_lock(credential.agent) as sql:
        lineage = reachable_lineage(credential, run_id)
        event = events.log_event(
            lineage[-1],
            RunEvent.Kind.HANDOFF,
            name=request.action,
            parameter=parameter,
            digest=digest([request.action, parameter.casefold() or request.params]),
            data=dumps({"from": request.sender, "to": request.receiver, "params": redact(request.params)}),
        )
        warnings: list[str] = []
        halt = standing_of(credential.agent, lineage) or events.overdue_checkpoint(lineage[-1])
        if halt:
            event.parameter = event.digest = ""  # It never happened, so no rule should count it.
        else:
            halt = _count_handoff(sql, lineage, warnings)
        if not halt and objection:
            halt = Halt("reject", Outcome.INVALID_ARGUMENTS, objection)
        if not halt:
            question = redact_text(str(request.params.get("question", ""))) if clarifies else ""
            halt = _unclear(lineage, event, question) or _looping(lineage, event, question, warnings)
        return _decided(event, Decision.of(lineage, halt, warnings))


def _count_handoff(sql: Sql, lineage: Sequence[Run], warnings: list[str]) -> Halt | None:
    run = lineage[-1]
    reservation = reserve(sql, [member.meter for member in lineage], {"handoffs": 1})
    if reservation.over:
        return events.reserve_halt(reservation.over, lineage, agent_id=run.agent_id)
    warnings += events.warn_of(reservation.warnings, agent_name=run.agent.name)
    events.count_step(run)
    return None


def _times_asked(run: Run, event: RunEvent) -> int:
    asked = RunEvent.objects.filter(in_subtree(run), tree_id=run.tree_id, digest=event.digest).exclude(parameter="")
    return asked.exclude(decision="escalate").count() if event.parameter else 0


def _unclear(lineage: Sequence[Run], event: RunEvent, question: str) -> Halt | None:
    parameter = event.parameter
    for name, value in answers_for(lineage).items() if parameter else ():
        if name.casefold() == parameter.casefold():
            reason = f"{name} is settled. Use this, and do not ask again: {dumps(value)}"
            return Halt("fallback", Outcome.LOOP_DETECTED, reason, {"value": value})
    for run in lineage:
        limit = run.amounts.get("clarifications")
        if limit is not None and _times_asked(run, event) > limit:
            reason = f"{parameter} is still unclear after the {limit} clarifications that the {run} allows."
            return events.trip_run(
                run, LimitEvent("budget.clarifications", f"run/{run.pk}", reason, "", parameter, question)
            )
    return None


def _looping(lineage: Sequence[Run], event: RunEvent, question: str, warnings: list[str]) -> Halt | None:
    root = lineage[0]
    rules, source = loop_rules(live_snapshot().roles.get(root.agent.role), root.agent.role, root)
    for loop in handoff_loops(_since_progress(root), _times_asked(root, event), event.parameter, rules):
        trip = LimitEvent(f"loop.{loop.rule}", source, loop.message, f"run/{root.pk}")
        if loop.rule == "reclarify":
            trip = replace(trip, parameter=event.parameter, question=question)
        if loop.mode == "enforce":
            return events.trip_run(root, trip)
        events.note_incident(trip, loop.mode, agent_id=root.agent_id, run_id=root.pk)
        warnings += [loop.message] if loop.mode == "warn" else []
    return None


def _since_progress(root: Run) -> list[Handoff]:
    """Progress is a checkpoint with a new state, or a person's answer."""
    kinds = (RunEvent.Kind.HANDOFF, RunEvent.Kind.CHECKPOINT, RunEvent.Kind.RESOLVED)
    recent = root.tree_events.filter(kind__in=kinds).defer("sealed_state").order_by("-pk")[:_HISTORY]
    handoffs: list[Handoff] = []
    states: set[str] = set()
    for event in reversed(recent):
        if event.kind == RunEvent.Kind.HANDOFF:
            details = event.details
            handoffs += [Handoff(details["from"], details["to"], event.digest)] if event.digest else []
        elif event.kind == RunEvent.Kind.RESOLVED or event.digest not in states:
            handoffs = []
            states.add(event.digest)
    return handoffs


def _decided(event: RunEvent, decision: Decision) -> Decision:
    event.decision, event.reason = decision.decision, redact_text(storable(decision.reason, 2000))
    event.save(update_fields=["decision", "reason", "parameter", "digest"])
    return decision
