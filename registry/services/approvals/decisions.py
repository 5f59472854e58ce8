"""The reviewers' side of approvals: deciding, and closing what is left."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from registry.encryption import decrypt
from registry.models import Agent, Approval, Verdict
from registry.policy.errors import Forbidden, Invalid, Refused
from registry.policy.text.jsontext import storable
from registry.selectors.approvals.requests import OPEN, find_approval, is_solo
from registry.services.access import GROUPS, Ability, Actor
from registry.services.approvals.holds import LIFETIME, close_requests
from registry.services.approvals.notices import announce_decision
from registry.services.audit import record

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


def objection(actor: Actor, approval: Approval, *, approves: bool) -> str:
    """Why this person could not decide the request that way now; empty if they could."""
    try:
        _require_decidable(actor, approval, approves=approves)
    except (Forbidden, Refused) as error:
        return str(error)
    return ""


def reviewers_in(group: str = "") -> QuerySet[User]:
    """Those who may decide the requests that name `group`, or that name none."""
    reviewing = [name for name, abilities in GROUPS.items() if Ability.REVIEW in abilities]
    people = User.objects.filter(is_active=True, groups__name__in=reviewing)
    return (people.filter(groups__name=group) if group else people).distinct().order_by("username")


def possible_approvers(approval: Approval) -> list[str]:
    """Who could still approve it."""
    if approval.standing != Approval.Status.PENDING:
        return []
    barred = [verdict.user.username for verdict in approval.verdicts.all()]
    barred += [] if is_solo() else [_owner(approval.agent)]
    return list(reviewers_in(approval.reviewers).exclude(username__in=barred).values_list("username", flat=True))


def require_someone_else(actor: Actor, agent: Agent) -> None:
    if _owner(agent) == actor.name and not is_solo():
        raise Forbidden(f"{agent.name} is your own agent, so someone else must approve its request.")


def exact_arguments(*, actor: Actor, approval: Approval) -> str:
    """JSON. Unredacted while this person has to judge it, since a value could hide behind a secret-looking name."""
    try:
        require_reviewer(actor, approval)
    except Forbidden:
        return approval.arguments
    sealed = decrypt(approval.sealed_arguments) if approval.standing in OPEN else {}
    return sealed.get("json", approval.arguments)


def _owner(agent: Agent) -> str:
    """An agent that acts for nobody belongs to whoever made its key."""
    return agent.user.username if agent.user else agent.created_by


def _require_decidable(actor: Actor, approval: Approval, *, approves: bool) -> None:
    require_reviewer(actor, approval)
    if approval.standing not in ((Approval.Status.PENDING,) if approves else OPEN):
        raise Refused(f"This request is no longer waiting: it is {Approval.Status(approval.standing).label.lower()}.")
    if approves:
        require_someone_else(actor, approval.agent)
        if any(verdict.user == actor.user for verdict in approval.verdicts.all()):
            raise Refused("You have already approved this request. It needs someone else too.")


@transaction.atomic
def _decide(actor: Actor, approval_id: int, *, approves: bool, reason: str) -> Approval:
    actor.require(Ability.REVIEW)
    list(Approval.objects.select_for_update().filter(pk=approval_id).values("pk"))
    approval, now = find_approval(approval_id), timezone.now()
    _require_decidable(actor, approval, approves=approves)
    assert actor.user is not None
    reason = storable(reason.strip())
    if len(reason) > MAX_REASON:
        raise Invalid(fields={"reason": f"A reason takes up to {MAX_REASON:,} characters. Shorten it."})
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
