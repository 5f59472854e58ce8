"""The steps that write: admit before the upstream is called, and settle after."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from django.utils import timezone
from mcp_types import INVALID_PARAMS

from registry.calllog.calls import CallRecord, Settlement, keep_private, log_call, settle_call
from registry.calllog.sql import Sql
from registry.gateway.attempt import Attempt, CannotLog, Refusal, StartOver
from registry.gateway.outbound import sized
from registry.gateway.runtime import tracing
from registry.gateway.runtime.database import DATABASE_ERRORS, WAITED_IN_VAIN, Database, Touches
from registry.gateway.runtime.metrics import count_call
from registry.gateway.steps.capture import is_captured, is_private, left_out, reach_of
from registry.gateway.steps.ending import Ending, is_truncated
from registry.gateway.steps.inner_calls import MAX_SECONDS
from registry.models import Outcome
from registry.models.payloads import packed
from registry.policy.limits.budgets import Amounts, Meter
from registry.policy.limits.loops import Result, Step
from registry.policy.limits.metering import meters_for, teams_of
from registry.policy.scripts import limits as script_limits
from registry.policy.text.jsontext import dumps, storable
from registry.policy.text.redaction import logged_arguments
from registry.services.approvals.holds import record_result, return_approval
from registry.services.sessions.admission import Admission, Ticket, admit_call, settle_admitted

logger = logging.getLogger(__name__)

T = TypeVar("T")
_SLACK = timedelta(seconds=30)
"""Beyond the upstream's timeout: time to connect, to shape and to settle."""
_QUOTING = (Outcome.ERROR, Outcome.INVALID_ARGUMENTS, Outcome.DENIED)
"""Outcomes whose message may quote a payload."""


async def admit(database: Database, attempt: Attempt, spend: Amounts) -> None:
    """One transaction claims the approval, reserves the budget and logs the call.

    It commits before the upstream is called, so a crash leaves an unknown outcome and never an unlogged action.
    """
    record, ticket = await sized(attempt.arguments, lambda: (_call_record(attempt), _ticket(attempt, spend)))
    touches = _touches(attempt, ticket.budgets)
    admission = await write_or_refuse(
        database, attempt, lambda sql: admit_call(sql, record, ticket), ticket.budgets, touches=touches
    )
    if admission is None:
        attempt.claims_approval = False
        raise StartOver
    attempt.admitted = (record, ticket, admission)
    if admission.halt:
        raise Refusal.of(admission.halt)
    attempt.deadline = admission.deadline


async def settle(database: Database, attempt: Attempt, ending: Ending) -> tuple[int | None, list[str]]:
    """Returns the call's id, and warnings for the agent. It gets its answer even when this cannot be written."""
    try:
        try:
            return await _settle(database, attempt, ending)
        except DATABASE_ERRORS:
            raise
        except Exception:
            logger.exception("The ending of a call to %s could not be logged in full.", storable(attempt.name, 200))
            return await _settle_barely(database, attempt, ending), []
    except Exception as error:
        logger.error("The outcome of a call to %s could not be logged: %s", storable(attempt.name, 200), error)
        return None, []


async def _settle_barely(database: Database, attempt: Attempt, ending: Ending) -> int | None:
    """Only the outcome, and nothing that depends on a payload or a rule, so that no record is left running."""
    if attempt.admitted is None:
        return None
    record, ticket, admission = attempt.admitted
    settlement = _settlement(attempt, replace(ending, result={}, message="", logged="", stored=""), ticket)
    await database.write(
        lambda sql: settle_call(sql, record, admission.logged, settlement, trail=None), locks=_locks(attempt, ())
    )
    return admission.logged.call_id


def _settlement(attempt: Attempt, ending: Ending, ticket: Ticket) -> Settlement:
    captured = is_captured(attempt)
    return Settlement(
        outcome=ending.outcome,
        message=ending.message if captured or ending.outcome not in _QUOTING else "",
        result=(ending.stored or ending.logged) if captured else "",
        result_tokens=0 if attempt.parent else ending.tokens,
        truncated=is_truncated(ending.result),
        duration_ms=round((time.perf_counter() - attempt.started) * 1000, 2),
        # A call that certainly did not reach the upstream gets its money back.
        cost=ticket.spend.get("cost", 0) if attempt.may_have_run else 0,
    )


def _note_in_trace(attempt: Attempt, record: CallRecord, ending: Ending) -> None:
    if attempt.parent or not tracing.has_spans():
        return
    wanted, code = attempt.wanted, getattr(ending.refusal, "code", None)
    tracing.note_ending(
        tool=record.tool if attempt.served and not wanted else "",
        prompt=wanted.name if wanted and wanted.kind == "prompts" and attempt.served else "",
        agent=record.agent_name,
        role=record.role,
        outcome=ending.outcome.value,
        code=INVALID_PARAMS if ending.outcome == Outcome.UNKNOWN_TOOL and code is None else code,
    )


async def _settle(database: Database, attempt: Attempt, ending: Ending) -> tuple[int | None, list[str]]:
    record, ticket, admitted = attempt.admitted or (await record_of(attempt), Ticket({}, (), None, None), None)
    settlement = _settlement(attempt, ending, ticket)
    count_call(record, settlement, tracing.trace_id())
    _note_in_trace(attempt, record, ending)
    if isinstance(ending.refusal, CannotLog) and not admitted:
        return None, []  # Nothing ran, and logging the refusal would mean the same wait again.
    is_error = ending.outcome != Outcome.OK
    result = ticket.step and (ending.for_loops or Result.of(ending.logged, attempt.arguments, is_error=is_error))
    private = await asyncio.to_thread(_private_payloads, attempt, ending) if is_private(attempt) else None

    def write(sql: Sql) -> tuple[int, list[str]]:
        admission = admitted or Admission(log_call(sql, record))
        warnings = settle_admitted(sql, record, ticket, admission, settlement, result)
        if private:
            keep_private(sql, record, admission.logged, *private)
        if ticket.claims and attempt.may_have_run:
            record_result(ticket.claims, ending.result)
        elif ticket.claims:
            return_approval(ticket.claims, ticket.continues)
        return admission.logged.call_id, warnings

    # The record is on the disk already. If a power cut takes its ending, it reads as unknown, as after any crash.
    touches = _touches(attempt, ticket.budgets) if admitted else None
    locks = _locks(attempt, ticket.budgets)
    return await database.write(write, locks=locks, touches=touches, durable=not touches, lingers=bool(admitted))


async def write_or_refuse(
    database: Database,
    attempt: Attempt,
    write: Callable[[Sql], T],
    budgets: Sequence[Meter] = (),
    *,
    touches: Touches | None = None,
) -> T:
    try:
        return await database.write(write, locks=_locks(attempt, budgets), touches=touches)
    except DATABASE_ERRORS as error:
        logger.error("A call was refused because it could not be logged: %s", error)
        refusal = CannotLog()
        raise (refusal if isinstance(error, WAITED_IN_VAIN) else Refusal(refusal.outcome, str(refusal))) from None


def _touches(attempt: Attempt, budgets: Sequence[Meter]) -> Touches | None:
    """Runs and approvals read back what a call has written, so theirs cannot wait to be combined."""
    if attempt.caller.run_id or attempt.claims_approval:
        return None
    return Touches(attempt.grouping.key, [meter.key for meter in budgets])


def _private_payloads(attempt: Attempt, ending: Ending) -> tuple[int, str] | None:
    """Whose they are, and the columns that a captured call would have had."""
    person = attempt.caller.person
    if not (person and reach_of(attempt).captures):
        return None
    columns = {
        "arguments": logged_arguments(attempt.arguments, attempt.secrets),
        "supplied": logged_arguments(attempt.supplied, attempt.secrets) if attempt.supplied else "",
        "rules": attempt.judgement.logged(reasons=True) if attempt.judgement else "",
        "result": ending.logged,
        "message": ending.message,
    }
    return person.id, dumps(columns)


def _locks(attempt: Attempt, budgets: Sequence[Meter]) -> list[str]:
    return [attempt.caller.lock] + [meter.key for meter in budgets if meter.shared]


def _ticket(attempt: Attempt, spend: Amounts) -> Ticket:
    caller, snapshot, now = attempt.caller, attempt.live.snapshot, timezone.now()
    tool = attempt.served.tool if attempt.served else None
    step = None
    if tool and attempt.is_the_agents_own:
        is_read = "writes" not in spend
        step = Step.of(tool.name, attempt.arguments, at=now.timestamp(), is_read=is_read, polled=tool.policy.polled)
    return Ticket(
        spend=spend,
        budgets=meters_for(
            snapshot, attempt.live.owners, role=caller.role, agent=caller.name, holder=caller.lock, tool=tool, now=now
        ),
        step=step,
        role=snapshot.roles.get(caller.role),
        claims=attempt.approval_id if attempt.claims_approval else None,
        live_version=attempt.live.version,
        continues=attempt.continues_call,
        watch=attempt.watch if spend else None,
    )


async def record_of(attempt: Attempt) -> CallRecord:
    return await sized(attempt.arguments, lambda: _call_record(attempt))


def _call_record(attempt: Attempt) -> CallRecord:
    caller, tool = attempt.caller, attempt.served and attempt.served.tool
    upstream = attempt.live.snapshot.upstreams.get(tool.upstream) if tool else None
    seconds, captured = upstream.timeout if upstream else 0, is_captured(attempt)
    if attempt.served and attempt.served.fixes.changes_rows:
        seconds += MAX_SECONDS
    if tool and tool.runs_a_script:
        seconds += script_limits.MAX_SECONDS
    if attempt.parent and not captured and is_private(attempt):
        attempt.root.has_read_private = True
    return CallRecord(
        grouping=attempt.grouping,
        kind=attempt.kind.value,
        approval_id=attempt.approval_id,
        parent_id=attempt.parent.call_id if attempt.parent else None,
        agent_id=caller.agent_id,
        agent_name=caller.name,
        run_id=caller.run_id,
        role=caller.role,
        release=attempt.live.release,
        tool=storable(attempt.name, 200),
        tool_key=tool.key if tool else "",
        upstream=tool.upstream if tool else "",
        effect=tool.effect if tool else "",
        arguments=packed(logged_arguments(attempt.arguments, attempt.secrets)) if captured else left_out(attempt),
        supplied=logged_arguments(attempt.supplied, attempt.secrets) if attempt.supplied and captured else "",
        rules=attempt.judgement.logged(reasons=captured) if attempt.judgement else "",
        teams=teams_of(attempt.live.owners, caller.role, tool.key if tool else ""),
        sources=reach_of(attempt).sources,
        started_at=attempt.started_at,
        deadline=timezone.now() + timedelta(seconds=seconds) + _SLACK,
    )
