"""The agent's side of approvals: asking, claiming, and recording the result.

The gateway runs these inside its own transactions, holding the agent's lock.
"""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Case, F, Q, QuerySet, Value, When
from django.utils import timezone

from registry.calllog.calls import CallRecord, join_session
from registry.calllog.sql import Sql
from registry.encryption import encrypt
from registry.models import Agent, Approval, State
from registry.policy.approvals.gates import Gate
from registry.policy.text.jsontext import Json, dumps
from registry.policy.upstreams.relays import ANSWER_SECONDS, is_question
from registry.selectors.approvals.context import previous_request
from registry.selectors.approvals.requests import OPEN, standing_as
from registry.services.access import Actor
from registry.services.approvals.notices import announce_request
from registry.services.approvals.reviewers import discount_former_reviewers

LIFETIME = timedelta(hours=1)
"""How long a request waits for a decision, and then how long the decision waits for the agent."""
REPLAY_WINDOW = timedelta(minutes=1)
"""How long a duplicate gets the recorded result, or the same rejection."""
DRY_RUN_KEPT = timedelta(minutes=1)
"""After this, the agent's next try makes the dry run again."""
MAX_PENDING_PER_AGENT = 20
_ANSWER_WINDOW = timedelta(seconds=ANSWER_SECONDS)


@dataclass(frozen=True)
class Action:
    """What one approval is for."""

    key: str
    call_key: str
    """The same for the agent's later requests for this call, in any run and under any definition."""
    definition_hash: str
    gate: Gate
    cause: str
    set_off_by: list[int]
    exact: str
    asked: str
    """The agent's own arguments, from which the dry run is made again."""
    logged: str
    captured: bool
    has_dry_run: bool


@dataclass(frozen=True)
class HoldState:
    approval: Approval
    needs_dry_run: bool = False
    rejection: str = ""
    previous: Approval | None = None


def ask_for_approval(sql: Sql, record: CallRecord, action: Action) -> HoldState | None:
    """The request that answers for this action, made now if there is none. None when the agent has too many."""
    now = timezone.now()
    requests = Approval.objects.filter(open_key=action.key)
    discount_former_reviewers(Actor.system(), requests)
    approval = requests.first()
    if approval and approval.expires_at > now:
        if approval.status == Approval.Status.PENDING:
            is_due = claim_dry_run(approval.pk, unless_within=DRY_RUN_KEPT)
            return HoldState(approval, needs_dry_run=is_due, previous=previous_request(approval))
        if approval.status != Approval.Status.REJECTED:
            return HoldState(approval)
        requests.update(expires_at=min(approval.expires_at, now + REPLAY_WINDOW))
        return HoldState(
            approval, rejection=approval.verdicts.filter(approves=False).values_list("reason", flat=True)[0]
        )
    if approval:
        close_requests(requests, Approval.Status.EXPIRED)

    assert record.agent_id is not None
    # A person's clients count together, since anyone can register another.
    person = Agent.objects.filter(pk=record.agent_id).exclude(client_id="").values("user")
    own = Q(agent_id=record.agent_id) | (Q(agent__user__in=person) & ~Q(agent__client_id=""))
    pending = Approval.objects.filter(standing_as(Approval.Status.PENDING), own)
    if pending.count() >= MAX_PENDING_PER_AGENT:
        return None
    approval = Approval.objects.create(
        open_key=action.key,
        call_key=action.call_key,
        agent_id=record.agent_id,
        run_id=record.run_id,
        session_id=join_session(sql, record, calls=0)[0],
        role=record.role,
        release=record.release,
        tool=record.tool,
        tool_key=record.tool_key,
        effect=record.effect,
        definition_hash=action.definition_hash,
        cause=action.cause,
        set_off_by=dumps(action.set_off_by),
        arguments=action.logged,
        captured=action.captured,
        sealed_arguments=encrypt({"json": action.exact, "asked": action.asked}),
        reviewers=action.gate.reviewers or "",
        needed=action.gate.approvals,
        has_dry_run=action.has_dry_run,
        previewed_at=now if action.has_dry_run else None,
        expires_at=now + LIFETIME,
    )
    announce_request(approval)
    return HoldState(approval, needs_dry_run=action.has_dry_run, previous=previous_request(approval))


def claim_dry_run(approval_id: int, *, unless_within: timedelta) -> bool:
    """True for one of those who find that the request's dry run is too old."""
    now = timezone.now()
    due = Approval.objects.filter(pk=approval_id, has_dry_run=True).exclude(previewed_at__gt=now - unless_within)
    return bool(due.update(previewed_at=now))


def attach_dry_run(approval_id: int, call_id: int | None, unlogged: str) -> None:
    """`unlogged` is its result, if the log does not keep it. What a request was decided by is never replaced."""
    if call_id is None:
        return
    newer = Q(dry_run=None) | Q(dry_run__lt=call_id, status=Approval.Status.PENDING)
    if Approval.objects.filter(newer, pk=approval_id).update(dry_run_id=call_id):
        sealed = encrypt({"json": unlogged}) if unlogged else ""
        Approval.objects.filter(pk=approval_id, open_key__isnull=False).update(sealed_dry_run=sealed)


def claim_approval(approval_id: int, record: CallRecord, live_version: str, continues: int | None = None) -> bool:
    """True for exactly one caller, and only if no key, block or release has changed since the call was screened."""
    if not State.objects.filter(live_version=live_version).exists():
        return False
    if continues:
        asking = Approval.objects.filter(pk=approval_id, call_id=continues, open_key__isnull=False)
        return bool(asking.update(call=None, sealed_result="", expires_at=record.deadline + REPLAY_WINDOW))
    approved = Approval.objects.filter(standing_as(Approval.Status.APPROVED), pk=approval_id)
    return bool(approved.update(status=Approval.Status.USED, expires_at=record.deadline + REPLAY_WINDOW))


def link_call(approval_id: int, call_id: int) -> None:
    Approval.objects.filter(pk=approval_id).update(call_id=call_id)


def record_result(approval_id: int, result: Json) -> None:
    Approval.objects.filter(pk=approval_id, open_key__isnull=False).update(
        sealed_result=encrypt({"json": dumps(result)}),
        expires_at=timezone.now() + (_ANSWER_WINDOW if is_question(result) else REPLAY_WINDOW),
        revision=F("revision") + 1,
    )


def return_approval(approval_id: int, continues: int | None = None) -> None:
    """The call certainly did not reach the upstream, so the approval is still good for the rest of its time."""
    if continues:  # An earlier round did reach it, so the approval is good only for going on from there.
        Approval.objects.filter(pk=approval_id, open_key__isnull=False).update(
            call_id=continues, expires_at=timezone.now() + _ANSWER_WINDOW, revision=F("revision") + 1
        )
        return
    Approval.objects.filter(pk=approval_id, open_key__isnull=False).update(
        status=Approval.Status.APPROVED, call=None, expires_at=F("decided_at") + LIFETIME, revision=F("revision") + 1
    )


def close_requests(requests: QuerySet[Approval], status: Approval.Status) -> None:
    """They stop answering for their actions. Those still open end with `status`."""
    requests.update(
        open_key=None,
        status=Case(When(status__in=OPEN, then=Value(status.value)), default=F("status")),
        sealed_arguments="",
        sealed_result="",
        sealed_dry_run="",
        revision=F("revision") + 1,
    )
