"""Who may decide, and whose decision still counts."""

from collections.abc import Collection

from django.contrib.auth.models import User
from django.db.models import F, Q, QuerySet

from registry.models import Agent, Approval, Membership, Verdict
from registry.policy.errors import Forbidden
from registry.selectors.approvals.requests import is_solo, standing_as
from registry.selectors.teams.owners import owner_of
from registry.services.access import GROUPS, Ability, Actor
from registry.services.approvals.notices import announce_request
from registry.services.audit import record


def deciding_team(approval: Approval) -> str | None:
    """The owner of the tool, and not of the role: else a team could approve its own way past another's gate."""
    return owner_of("tools", approval.tool_key)


def reviewers_in(group: str = "", team: str | None = None) -> QuerySet[User]:
    """Those who may decide the requests that name `group`, or that name none, for tools that `team` owns."""
    reviewing = [name for name, abilities in GROUPS.items() if Ability.REVIEW in abilities]
    within = Q(memberships__team=team, memberships__group__in=reviewing) if team else Q()
    people = User.objects.filter(Q(groups__name__in=reviewing) | within, is_active=True)
    return (people.filter(groups__name=group) if group else people).distinct().order_by("username")


def reviewers_besides(barred: Collection[str], group: str = "", team: str | None = None) -> list[str]:
    return list(reviewers_in(group, team).exclude(username__in=barred).values_list("username", flat=True))


def barred_as_owner(agent: Agent) -> list[str]:
    """An agent that acts for nobody belongs to whoever made its key."""
    return [] if is_solo() else [agent.user.username if agent.user else agent.created_by]


def who_else(barred: Collection[str], group: str = "", team: str | None = None) -> str:
    """The way on for someone who may not decide: whom to ask, or how to get such a person."""
    if names := reviewers_besides(barred, group, team):
        return f"Ask {' or '.join(names[:3])}{', or another reviewer' * (len(names) > 3)}."
    groups = f"the groups reviewer and {group}" if group else "the group reviewer"
    return (
        f"Nobody else can. Have an admin give someone {groups} under People, "
        "or start Toolweir with TOOLWEIR_SOLO=1, which lets people decide their own."
    )


def lone_reviewer_warning() -> str:
    """Solo mode ends by itself with a second person, whether or not that person can review."""
    names = reviewers_besides(())
    if is_solo() or len(names) != 1 or Membership.objects.filter(group__in=["admin", "reviewer"]).exists():
        return ""
    return (
        f"{names[0]} is the only one who can review, and with more than one person nobody decides for their own "
        f"agents. So nobody can approve the requests or answer the runs of the agents of {names[0]}. "
        "Give someone else the group reviewer, or start Toolweir with TOOLWEIR_SOLO=1."
    )


def require_someone_else(actor: Actor, agent: Agent, *, to: str, group: str = "", team: str | None = None) -> None:
    if actor.name in (barred := barred_as_owner(agent)):
        raise Forbidden(f"{agent.name} is your own agent, so someone else must {to}. {who_else(barred, group, team)}")


def discount_former_reviewers(actor: Actor, requests: QuerySet[Approval]) -> bool:
    """An approval that is not used yet counts only while its giver could give it. True if any stopped counting."""
    unused = standing_as(Approval.Status.PENDING) | standing_as(Approval.Status.APPROVED)
    changed = False
    for approval in Approval.objects.filter(unused, pk__in=requests.values("pk")).select_for_update().order_by("pk"):
        given = Verdict.objects.filter(approval=approval, counts=True)
        former = given.exclude(user__in=reviewers_in(approval.reviewers, deciding_team(approval)).values("pk"))
        if not (names := list(former.values_list("user__username", flat=True))):
            continue
        former.update(counts=False)
        Approval.objects.filter(pk=approval.pk).update(
            status=Approval.Status.PENDING, decided_at=None, revision=F("revision") + 1
        )
        if approval.status == Approval.Status.APPROVED:
            announce_request(approval)
        record(
            actor, "approval.discounted", approval.pk, tool=approval.tool_key, agent=approval.agent.name, people=names
        )
        changed = True
    return changed
