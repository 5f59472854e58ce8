"""The reviewers' side of approvals: deciding, and closing what is left."""

from collections.abc import Sequence

from django.contrib.auth.models import User
from django.db.models import F
from django.utils import timezone

from registry.encryption import decrypt
from registry.models import Approval, Verdict
from registry.policy.errors import Forbidden, Invalid, Refused
from registry.policy.text.jsontext import storable
from registry.selectors.approvals.context import obstacle
from registry.selectors.approvals.requests import OPEN, find_approval
from registry.services.access import Ability, Actor
from registry.services.approvals.holds import LIFETIME, close_requests
from registry.services.approvals.notices import announce_decision
from registry.services.approvals.reviewers import (
    barred_as_owner,
    deciding_team,
    discount_former_reviewers,
    require_someone_else,
    reviewers_besides,
)
from registry.services.audit import record
from registry.services.releases.state import policy_lock

MAX_REASON = 2000


def approve_request(*, actor: Actor, approval_id: int, reason: str = "") -> Approval:
    """Runs nothing: the agent's held call, or its next identical one, does."""
    return _decide(actor, approval_id, approves=True, reason=reason)


def reject_request(*, actor: Actor, approval_id: int, reason: str = "") -> Approval:
    """One rejection is enough, and also withdraws an approval that is not used yet. The agent is told the reason."""
    return _decide(actor, approval_id, approves=False, reason=reason)


def require_reviewer(actor: Actor, approval: Approval) -> None:
    actor.require_over(Ability.REVIEW, "tools", approval.tool_key)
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


def possible_approvers(approval: Approval) -> list[str]:
    """Who could still approve it."""
    if approval.standing != Approval.Status.PENDING:
        return []
    return reviewers_besides(
        [*approval.approved_by, *barred_as_owner(approval.agent)], approval.reviewers, deciding_team(approval)
    )


def is_judging(actor: Actor, approval: Approval) -> bool:
    """Whether the request is open and theirs to decide. Only then are they shown what the log does not keep."""
    return not objection(actor, approval, approves=False)


def exact_arguments(*, actor: Actor, approval: Approval) -> str:
    """JSON. Unredacted while this person has to judge it, since a value could hide behind a secret-looking name."""
    sealed = decrypt(approval.sealed_arguments) if is_judging(actor, approval) else {}
    return sealed.get("json", approval.arguments)


def dry_run_result(*, actor: Actor, approval: Approval) -> str:
    """JSON, or empty."""
    if approval.dry_run and not actor.reader.among([approval.dry_run]):
        return ""
    sealed = decrypt(approval.sealed_dry_run) if approval.sealed_dry_run and is_judging(actor, approval) else {}
    return sealed.get("json", approval.dry_run.result if approval.dry_run else "")


def withhold_results(actor: Actor, approvals: Sequence[Approval]) -> None:
    """A request may be theirs, and yet its dry run or its call hold the answers of another team's upstream."""
    calls = [call for it in approvals for call in (it.dry_run, it.call) if call]
    for call in set(calls) - set(actor.reader.among(calls)):
        call.result = ""


def _require_decidable(actor: Actor, approval: Approval, *, approves: bool) -> None:
    require_reviewer(actor, approval)
    if approval.standing not in ((Approval.Status.PENDING,) if approves else OPEN):
        raise Refused(f"This request is no longer waiting: {_what_became_of(approval)}.")
    if approves:
        require_someone_else(
            actor, approval.agent, to="approve its request", group=approval.reviewers, team=deciding_team(approval)
        )
        if actor.name in approval.approved_by:
            raise Refused("You have already approved this request. It needs someone else too.")
        if cause := obstacle(approval):
            raise Refused(f"This request cannot run now, so it cannot be approved. {cause}")


def _what_became_of(approval: Approval) -> str:
    match approval.standing:
        case Approval.Status.APPROVED:
            return f"it was approved by {' and '.join(approval.approved_by)}"
        case Approval.Status.USED:
            return f"it was approved by {' and '.join(approval.approved_by)}, and the call was sent"
        case Approval.Status.REJECTED:
            return f"it was rejected by {next(it.user for it in approval.verdicts.all() if not it.approves)}"
    return f"it is {approval.standing}"


@policy_lock()
def _decide(actor: Actor, approval_id: int, *, approves: bool, reason: str) -> Approval:
    """The policy's lock orders it with changes to people, keys and releases, and the row's with the agent's call."""
    actor = Actor.of(User.objects.get(pk=actor.user.pk), actor.via) if actor.user else actor
    actor.require_somewhere(Ability.REVIEW)
    this = Approval.objects.filter(pk=approval_id)
    list(this.select_for_update().values("pk"))
    discount_former_reviewers(Actor.system(), this)
    approval, now = find_approval(approval_id, actor.reader.teams), timezone.now()
    _require_decidable(actor, approval, approves=approves)
    reason = storable(reason.strip())
    if len(reason) > MAX_REASON:
        raise Invalid(fields={"reason": f"A reason takes up to {MAX_REASON:,} characters. Shorten it."})
    given = {"reason": reason, "at": now, "counts": True}
    Verdict.objects.update_or_create(approval=approval, user=actor.person, approves=approves, defaults=given)
    if not approves or len(approval.approved_by) + 1 >= approval.needed:
        this.update(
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
