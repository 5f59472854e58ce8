"""The step that holds a call for a person. Nothing that an agent sends counts as approval."""

import asyncio
import json
import re
import time
from collections.abc import Sequence

from django.conf import settings
from django.utils import timezone

from registry.calllog.sql import Sql
from registry.encryption import decrypt
from registry.gateway.attempt import Attempt, Refusal, StartOver
from registry.gateway.outbound import sized
from registry.gateway.runtime.process import Runtime
from registry.gateway.steps.capture import is_captured, is_private, left_out
from registry.gateway.steps.ending import Run
from registry.gateway.steps.ledger import record_of, write_or_refuse
from registry.models import Approval, Call, Outcome
from registry.policy.approvals.gates import DRY_RUN, Gate
from registry.policy.results.notices import with_notice
from registry.policy.rules.judging import Verdict
from registry.policy.rules.rulings import reason_to_hold
from registry.policy.text.jsontext import Json, digest, dumps
from registry.policy.text.redaction import logged_arguments, without_secrets
from registry.policy.tools.orders import Order
from registry.policy.upstreams.relays import is_question
from registry.selectors.runs.lookup import lineage_of
from registry.services.approvals.holds import MAX_PENDING_PER_AGENT, Action, HoldState, ask_for_approval, attach_dry_run
from registry.services.limits.events import Halt, halt_of
from registry.services.sessions.admission import deadline_of

DRY_RUN_WAIT_SECONDS = 5
"""How long the answer to a new request waits for its dry run, which goes on in the background."""
RESULT_WAIT_SECONDS = 10
"""The least time that a duplicate waits for the result of the call that is running."""
_PREFERRED_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]{1,9})"?\s*(?:[,;]|$)', re.IGNORECASE)
_REPLAY_NOTE = "[Replay: this is the recorded result of the same call, made moments ago. It was not run again.]"


async def gate(runtime: Runtime, attempt: Attempt, order: Order, run: Run) -> Json | None:
    """Passes a call that needs no approval or has one. For a duplicate of one that ran, gives the result to replay."""
    caller = attempt.caller
    # A person trying a tool could pick any role, so for them every gate counts.
    if (hold := reason_to_hold(order, attempt.judgement, caller.role if caller.agent_id else None)) is None:
        return None
    rule, cause = hold
    if caller.agent_id is None:
        raise Refusal(Outcome.BLOCKED, "This call needs approval, which only an agent can ask for. Try its dry run.")

    action = await sized(attempt.arguments, lambda: _action(attempt, order, rule, cause))
    standing = await _ask(runtime, attempt, action)
    approval = standing.approval
    attempt.approval_id, attempt.continues_call = approval.pk, None
    if standing.needs_dry_run:
        preview = Attempt(attempt.live, caller, attempt.grouping, attempt.name, attempt.arguments)
        await asyncio.wait([runtime.spawn(dry_run(runtime, preview, approval.pk, run))], timeout=DRY_RUN_WAIT_SECONDS)

    match approval.status:
        case Approval.Status.APPROVED:
            attempt.claims_approval = True
            return None
        case Approval.Status.REJECTED:
            raise _rejected(approval, standing.rejection)
        case Approval.Status.USED if attempt.resumes and attempt.resumes.call_id == approval.call_id:
            attempt.claims_approval, attempt.continues_call = True, approval.call_id
            return None
        case Approval.Status.USED if approval.sealed_result:
            attempt.kind = Call.Kind.REPLAY
            return _replay(approval)
        case Approval.Status.USED:
            await _hold(runtime, attempt, approval, at_least=RESULT_WAIT_SECONDS)
            raise _unanswered(approval)
    await _hold(runtime, attempt, approval)
    if approval.standing == Approval.Status.EXPIRED and not attempt.is_stopped:
        raise StartOver
    raise _pending(approval, standing.previous, attempt.judgement.holds if attempt.judgement else ())


def _action(attempt: Attempt, order: Order, rule: Gate, cause: str) -> Action:
    tool, holds = order.tool, attempt.judgement.holds if attempt.judgement else ()
    definition_hash, captured = attempt.live.snapshot.definition_hash(tool), is_captured(attempt)
    return Action(
        key=digest([attempt.caller.agent_id, attempt.caller.run_id, tool.key, definition_hash, order.arguments]),
        call_key=digest([attempt.caller.agent_id, tool.key, order.arguments]),
        definition_hash=definition_hash,
        gate=rule,
        cause=cause,
        set_off_by=sorted({call for verdict in holds for call in verdict.set_off_by}),
        exact=dumps(without_secrets(order.arguments, attempt.secrets)),
        asked=dumps(attempt.arguments) if tool.policy.dry_run else "",
        logged=logged_arguments(order.arguments, attempt.secrets) if captured else left_out(attempt),
        captured=captured,
        has_dry_run=tool.policy.dry_run is not None,
    )


async def _ask(runtime: Runtime, attempt: Attempt, action: Action) -> HoldState:
    record = await record_of(attempt)

    def write(sql: Sql) -> Halt | HoldState | None:
        lineage = lineage_of(record.run_id) if record.run_id else []
        attempt.deadline = deadline_of(lineage)
        return (halt_of(lineage) if lineage else None) or ask_for_approval(sql, record, action)

    standing = await write_or_refuse(runtime.database, attempt, write)
    if isinstance(standing, Halt):
        raise Refusal.of(standing)
    if standing is None:
        raise Refusal(
            Outcome.BLOCKED,
            f"You already have {MAX_PENDING_PER_AGENT} requests waiting for approval, so this one was not made. "
            "Stop asking, and tell the user to have those reviewed first.",
        )
    return standing


async def dry_run(runtime: Runtime, attempt: Attempt, approval_id: int, run: Run) -> None:
    """Makes a copy of the held call into the reviewer's dry run: a call like any other, made as the agent."""
    attempt.arguments = {**attempt.arguments, DRY_RUN: True}
    attempt.kind, attempt.approval_id, attempt.is_the_agents_own = Call.Kind.DRY_RUN, approval_id, False
    ending = await run(attempt)
    unlogged = "" if is_captured(attempt) or is_private(attempt) else ending.logged
    await runtime.database.write(lambda _: attach_dry_run(approval_id, ending.call_id, unlogged), locks=())


def _longest_hold(attempt: Attempt) -> float:
    """A client may shorten it with `Prefer: wait=SECONDS` (RFC 7240)."""
    preferences = attempt.client.request.exchange.headers.get("prefer", "") if attempt.client else ""
    asked = _PREFERRED_WAIT.search(preferences)
    return min(int(asked[1]), settings.APPROVAL_WAIT) if asked else settings.APPROVAL_WAIT


async def _hold(runtime: Runtime, attempt: Attempt, approval: Approval, *, at_least: float = 0) -> None:
    left = max(_longest_hold(attempt) - (time.perf_counter() - attempt.started), at_least)
    try:
        async with attempt.stoppable():
            changed = await runtime.waiting.wait(approval.pk, approval.revision, seconds=left)
    except Refusal as stop:
        if stop.outcome != Outcome.UNKNOWN:
            raise
        return  # The client left. Nothing ran, so the log should say that the request still waits.
    if changed:
        raise StartOver


def _replay(approval: Approval) -> Json:
    result: Json = json.loads(decrypt(approval.sealed_result).get("json", "{}"))
    if is_question(result):
        return result
    return with_notice(result, _REPLAY_NOTE, replay=True, approval=approval.pk)


def _pending(approval: Approval, previous: Approval | None, holds: Sequence[Verdict]) -> Refusal:
    minutes = max(1, round((approval.expires_at - timezone.now()).total_seconds() / 60))
    before = f"This is a new request: the earlier one for the same call {_fate_of(previous)}. " if previous else ""
    meta: Json = {"approval": approval.pk, **({"previousApproval": previous.pk} if previous else {})}
    if holds:
        before, meta["rule"] = f"The rule {holds[0].rule} holds it. {holds[0]} {before}", holds[0].rule
    return Refusal(
        Outcome.APPROVAL_PENDING,
        f"{approval.tool} has not run{' this time' * bool(previous)}: it needs a person's approval. {before}"
        f"Tell the user that it can be reviewed at {approval.url} for the next {minutes} minutes. "
        f"Once it is approved, call {approval.tool} again with exactly "
        "the same arguments, and it will run once. Calling earlier is safe; other arguments make a new request.",
        **meta,
    )


def _fate_of(previous: Approval) -> str:
    match previous.standing:
        case Approval.Status.USED:
            return "was approved and sent, so check that the user wants it done again"
        case Approval.Status.REJECTED:
            return "was rejected by a reviewer"
        case Approval.Status.EXPIRED if previous.decided_at:
            return "was approved, but the approval expired unused because the call was not made again in time"
        case Approval.Status.EXPIRED:
            return "expired before anyone had decided it"
    return "no longer applies, because the tool was changed"


def _rejected(approval: Approval, reason: str) -> Refusal:
    because = f" Their reason: {reason}" if reason else ""
    message = f"A reviewer rejected this call, so it was not run. Do not repeat it; tell the user.{because}"
    return Refusal(Outcome.APPROVAL_REJECTED, message, approval=approval.pk)


def _unanswered(approval: Approval) -> Refusal:
    return Refusal(
        Outcome.APPROVAL_PENDING,
        "This call was approved and already sent once, and its outcome is unknown so far. It was not sent again. "
        f"Check with a read whether it took effect, or ask the user to look at {approval.url}",
        approval=approval.pk,
    )
