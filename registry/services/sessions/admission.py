"""The two transactions around every call. The gateway runs them, holding the locks that the ticket names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from registry.calllog.calls import (
    CallRecord,
    Logged,
    Settlement,
    latest_trails,
    log_call,
    read_trail,
    session_of,
    settle_call,
    write_trail,
)
from registry.calllog.counters import charge, reserve
from registry.calllog.exposures import leave_marks, read_set_off
from registry.calllog.sql import Sql
from registry.models import Outcome, Run
from registry.policy.config.entries import RolePolicy
from registry.policy.limits import loops
from registry.policy.limits.budgets import Amounts, Meter
from registry.policy.limits.loops import LoopRules, Result, Step
from registry.policy.rules.sequences import Watch
from registry.selectors.runs.lookup import lineage_of
from registry.services.approvals.holds import claim_approval, link_call
from registry.services.limits import events
from registry.services.limits.events import Halt, LimitEvent

_DEFAULT_RULES = LoopRules()
_TRIAL = "A trial in the console"


@dataclass(slots=True)
class Ticket:
    """What a call asks to be admitted with."""

    spend: Amounts
    """Empty for a call that is only logged, and uses up nothing."""
    budgets: Sequence[Meter]
    step: Step | None
    """None for a call that the loop rules ignore."""
    role: RolePolicy | None
    claims: int | None = None
    """The approval that it uses."""
    live_version: str = ""
    continues: int | None = None
    """The call that used the approval and asked for input, which this one brings."""
    watch: Watch | None = None


@dataclass(slots=True)
class Admission:
    logged: Logged
    halt: Halt | None = None
    meters: Sequence[Meter] = ()
    """Those that it was reserved on."""
    rules: tuple[LoopRules, str] = (_DEFAULT_RULES, "")
    deadline: datetime | None = None
    warnings: list[str] = field(default_factory=list)
    carries_on: bool = False
    """Whether its trail has counts that another session of the agent left."""


def loop_rules(role: RolePolicy | None, role_name: str, run: Run | None) -> tuple[LoopRules, str]:
    """A run's profile, where it has rules, speaks instead of the role. Also says which entry that is."""
    if run and (profile := run.policy) and profile.loops:
        return profile.loops, f"profiles/{run.profile_name}"
    return (role.loops if role else _DEFAULT_RULES), f"roles/{role_name}"


def deadline_of(lineage: Sequence[Run]) -> datetime | None:
    return min((run.deadline for run in lineage if run.deadline), default=None)


def admit_call(sql: Sql, record: CallRecord, ticket: Ticket) -> Admission | None:
    """None when the call must be judged again: its approval is gone, or another call has just set off a rule.

    Marks are read and left under the credential's lock, so of a read and a send that overlap, one is first.
    """
    watch = ticket.watch
    if watch and watch.unmet and read_set_off(sql, watch.holder, watch.unmet):
        return None
    admission = _admit(sql, record, ticket)
    if watch and admission and not admission.halt:
        leave_marks(sql, watch, admission.logged)
    return admission


def _admit(sql: Sql, record: CallRecord, ticket: Ticket) -> Admission | None:
    """Claims the approval, logs the call and reserves its budget."""
    if ticket.claims and not claim_approval(ticket.claims, record, ticket.live_version, ticket.continues):
        return None
    logged = log_call(sql, record)
    if ticket.claims:
        link_call(ticket.claims, logged.call_id)
    if not (ticket.spend or ticket.step):
        return Admission(logged)
    if record.agent_id is None:
        return _admit_trial(sql, logged, ticket)

    lineage = lineage_of(record.run_id) if record.run_id else []
    run = lineage[-1] if lineage else None
    where = {"session_id": logged.session_id, "tool_key": record.tool_key}
    rules, source = loop_rules(ticket.role, record.role, run)
    halt = (events.halt_of(lineage) or events.overdue_checkpoint(run)) if run else None
    carries_on = bool(ticket.step and not run and _carry_on(sql, logged, record, ticket.step, rules))
    if not halt and ticket.step and (loop := loops.refusal(logged.trail, ticket.step, rules)):
        trip = LimitEvent(f"loop.{loop.rule}", source, loop.message, f"{logged.session_id}/{record.tool}")
        if run:
            halt = events.trip_run(run, trip, **where)
        else:
            events.note_loop(sql, trip, "refuse", carries_on=carries_on, agent_id=record.agent_id, **where)
            halt = Halt("stop", Outcome.LOOP_DETECTED, trip.reason)
    if halt or not ticket.spend:
        return Admission(logged, halt, rules=(rules, source), carries_on=carries_on)

    meters = [*(member.meter for member in lineage), *ticket.budgets]
    reservation = reserve(sql, meters, ticket.spend)
    if reservation.over:
        return Admission(logged, events.reserve_halt(reservation.over, lineage, agent_id=record.agent_id, **where))
    if run and run.profile:
        events.count_step(run)
    warnings = events.warn_of(reservation.warnings, agent_name=record.agent_name)
    return Admission(logged, None, meters, (rules, source), deadline_of(lineage), warnings, carries_on)


def _carry_on(sql: Sql, logged: Logged, record: CallRecord, step: Step, rules: LoopRules) -> bool:
    """A client chooses its sessions, so one with nothing recent takes up the trail of the agent's last active one.

    From then on each goes its own way, and conversations that run side by side do not add up to a loop. But one that
    repeats itself counts on from where the same loop stands in the others.
    """
    if record.agent_id is None:
        return False
    if not loops.is_recent(logged.trail, step):
        logged.trail = read_trail(sql, logged.session_id)  # A call of this transaction may just have ended.
    has_its_own = loops.is_recent(logged.trail, step)
    if has_its_own and not loops.is_going_round(logged.trail, step, rules):
        return False
    since = record.started_at - timedelta(seconds=loops.COOL_OFF_SECONDS)
    others = [it for it in latest_trails(sql, record.agent_id, since) if loops.is_recent(it, step)]
    if has_its_own:
        own = read_trail(sql, logged.session_id)
        taken = loops.caught_up(own, others, step)
    else:
        own, taken = "", next(iter(others), "")
    if taken:
        logged.trail = taken
    if taken != own:
        write_trail(sql, logged.session_id, taken)
    return taken != own


def _admit_trial(sql: Sql, logged: Logged, ticket: Ticket) -> Admission:
    """Budgets hold for a person too. Loop rules and incidents are about agents."""
    if not ticket.spend:
        return Admission(logged)
    reservation = reserve(sql, ticket.budgets, ticket.spend)
    if over := reservation.over:
        return Admission(logged, Halt("stop", Outcome.BUDGET_EXCEEDED, str(over), {"budget": over.figures}))
    return Admission(logged, meters=ticket.budgets, warnings=events.warn_of(reservation.warnings, agent_name=_TRIAL))


def settle_admitted(
    sql: Sql, record: CallRecord, ticket: Ticket, admission: Admission, ending: Settlement, result: Result | None
) -> list[str]:
    """Records how the call ended and charges what is known only now. Returns what to warn the agent of."""
    warnings, trail, logged = list(admission.warnings), None, admission.logged
    afterwards = {"result_tokens": ending.result_tokens, "cost": ending.cost - ticket.spend.get("cost", 0)}
    warnings += events.warn_of(charge(sql, admission.meters, afterwards), agent_name=record.agent_name or _TRIAL)
    if ticket.step and result and record.agent_id and not admission.halt:
        rules, source = admission.rules
        session_id = session_of(sql, logged)
        # First calls that overlap may be of different conversations, and none of them knew the others' results.
        before = logged.trail if logged.first_of else read_trail(sql, session_id)
        trail, found = loops.advance(before, ticket.step, result, rules)
        for loop in found:
            trip = LimitEvent(f"loop.{loop.rule}", source, loop.message, f"{session_id}/{record.tool}")
            where = {"session_id": session_id, "run_id": record.run_id, "tool_key": record.tool_key}
            response = "observe" if loop.mode == "observe" else "warn"
            events.note_loop(sql, trip, response, carries_on=admission.carries_on, agent_id=record.agent_id, **where)
            warnings += [loop.message] if response == "warn" else []
    if ticket.watch and not admission.halt:
        leave_marks(sql, ticket.watch, logged)  # Their time runs from when the answer came.
    settle_call(sql, record, logged, ending, trail=trail)
    return warnings
