"""The reviewers' side of approvals: deciding, and closing what is left."""

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from registry.models import Agent, Approval, Verdict
from registry.policy.errors import Forbidden, Refused
from registry.policy.jsontext import storable
from registry.selectors.approvals import OPEN, find_approval, is_solo
from registry.selectors.secrets import decrypt
from registry.services.access import Ability, Actor
from registry.services.approval_notices import announce_decision
from registry.services.audit import record
from registry.services.holds import LIFETIME, close_requests

MAX_REASON = 2000


def approve_request(*, actor: Actor, approval_id: int, reason: str = "") -> Approval:
    """Runs nothing: the agent's held call, or its next identical one, does."""
    return _decide(actor, approval_id, approves=True, reason=reason)


def reject_request(*, actor: Actor, approval_id: int, reason: str = "") -> Approval:
    """One rejection is enough, and also withdraws an approval that is not used yet. The agent is told the reason."""
    return _decide(actor, approval_id, approves=False, reason=reason)


def require_reviewer(actor: Actor, approval: Approval) -> None:
    actor.require(Ability.REVIEW)
    if actor.user is None:
        raise Forbidden("Only a person can decide a request.")
    if approval.reviewers and approval.reviewers not in actor.groups:
        raise Forbidden(f"Only people in the group {approval.reviewers} may decide this request.")


def require_approver(actor: Actor, approval: Approval) -> None:
    require_reviewer(actor, approval)
    require_someone_else(actor, approval.agent)
    if any(verdict.user == actor.user for verdict in approval.verdicts.all()):
        raise Refused("You have already decided this request.")


def require_someone_else(actor: Actor, agent: Agent) -> None:
    """An agent that acts for nobody belongs to whoever made its key."""
    owner = agent.user.username if agent.user else agent.created_by
    if owner == actor.name and not is_solo():
        raise Forbidden(f"{agent.name} is your own agent, so someone else must approve its request.")


def exact_arguments(*, actor: Actor, approval: Approval) -> str:
    """JSON. Unredacted while this person has to judge it, since a value could hide behind a secret-looking name."""
    try:
        require_reviewer(actor, approval)
    except Forbidden:
        return approval.arguments
    sealed = decrypt(approval.sealed_arguments) if approval.standing in OPEN else {}
    return sealed.get("json", approval.arguments)


@transaction.atomic
def _decide(actor: Actor, approval_id: int, *, approves: bool, reason: str) -> Approval:
    actor.require(Ability.REVIEW)
    list(Approval.objects.select_for_update().filter(pk=approval_id).values("pk"))
    approval, now = find_approval(approval_id), timezone.now()
    require_reviewer(actor, approval)
    if approval.standing not in ((Approval.Status.PENDING,) if approves else OPEN):
        raise Refused(f"This request is no longer waiting: it is {Approval.Status(approval.standing).label.lower()}.")
    if approves:
        require_approver(actor, approval)
    assert actor.user is not None
    reason = storable(reason.strip(), MAX_REASON)
    Verdict.objects.create(approval=approval, user=actor.user, approves=approves, reason=reason)
    if not approves or Verdict.objects.filter(approval=approval).count() >= approval.needed:
        Approval.objects.filter(pk=approval.pk).update(
            status=Approval.Status.APPROVED if approves else Approval.Status.REJECTED,
            decided_at=now,
            expires_at=now + LIFETIME,
            revision=F("revision") + 1,
        )
        announce_decision(approval, approves=approves)
    action = "approval.approved" if approves else "approval.rejected"
    record(actor, action, approval.pk, tool=approval.tool_key, agent=approval.agent.name, reason=reason)
    return find_approval(approval_id)


def close_lapsed_requests() -> None:
    """The periodic sweep. It records what is already true, and erases what was kept only for an open request."""
    lapsed = Approval.objects.filter(open_key__isnull=False, expires_at__lte=timezone.now())
    close_requests(lapsed, Approval.Status.EXPIRED)
