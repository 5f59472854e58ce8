from collections.abc import Collection

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.models import Approval
from registry.policy.errors import NotFound
from registry.selectors.draft import draft_snapshot, live_snapshot

OPEN = (Approval.Status.PENDING, Approval.Status.APPROVED)


def approvals() -> QuerySet[Approval]:
    return Approval.objects.select_related("agent__user", "call", "dry_run").prefetch_related("verdicts__user")


def find_approval(pk: int) -> Approval:
    approval = approvals().filter(pk=pk).first()
    if approval is None:
        raise NotFound("approval request", pk)
    return approval


def standing_as(status: str) -> Q:
    """Matches `Approval.standing`."""
    now = timezone.now()
    if status in OPEN:
        return Q(status=status, expires_at__gt=now)
    lapsed = Q(status__in=OPEN, expires_at__lte=now) if status == Approval.Status.EXPIRED else Q()
    return Q(status=status) | lapsed


def pending_count() -> int:
    return Approval.objects.filter(standing_as(Approval.Status.PENDING)).count()


def revisions(ids: Collection[int]) -> dict[int, int]:
    return dict(Approval.objects.filter(pk__in=ids).values_list("pk", "revision"))


def is_solo() -> bool:
    """Whether people may approve their own agents' requests."""
    return bool(settings.SOLO) or User.objects.filter(is_active=True).count() <= 1


def reviewer_groups() -> set[str]:
    """The groups that gates name. They give no ability of their own."""
    tools = [tool for snapshot in (live_snapshot(), draft_snapshot()) for tool in snapshot.tools.values()]
    return {tool.gate.reviewers for tool in tools if tool.gate and tool.gate.reviewers}
