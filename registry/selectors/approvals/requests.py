from collections.abc import Collection
from datetime import datetime

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Left
from django.utils import timezone

from registry.models import Approval, Verdict
from registry.policy.errors import NotFound
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.teams.scoped import Teams, of_roles, of_tools

OPEN = (Approval.Status.PENDING, Approval.Status.APPROVED)


def approvals() -> QuerySet[Approval]:
    return Approval.objects.select_related("agent__user", "call", "dry_run").prefetch_related("verdicts__user")


def _shown_to(teams: Teams) -> Q:
    """Its tool's team decides it. Its role's team reads the call, and so the request too."""
    return of_tools(teams, "tool_key") | of_roles(teams, "role")


def find_approval(pk: int, teams: Teams = None) -> Approval:
    approval = approvals().filter(_shown_to(teams), pk=pk).first()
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


def decided_as(decision: str) -> Q:
    """An approval stays one, whatever came of it afterwards."""
    if decision == Approval.Status.APPROVED:
        return Q(decided_at__isnull=False) & ~Q(status=Approval.Status.REJECTED)
    return standing_as(decision)


def search_requests(
    *,
    teams: Teams = None,
    search: str = "",
    status: str = "",
    decision: str = "",
    agent: str = "",
    outcome: str = "",
    decided_by: str = "",
    since: datetime | None = None,
) -> QuerySet[Approval]:
    """Newest first."""
    wanted = {"agent__name": agent, "call__outcome": outcome, "created_at__gte": since}
    found = approvals().filter(_shown_to(teams), **{lookup: value for lookup, value in wanted.items() if value})
    if status:
        found = found.filter(standing_as(status))
    if decision:
        found = found.filter(decided_as(decision))
    if decided_by:
        found = found.filter(pk__in=Verdict.objects.filter(user__username=decided_by).values("approval"))
    for word in search.split():
        found = found.filter(
            Q(tool__icontains=word)
            | Q(agent__name__icontains=word)
            | Q(agent__user__username__icontains=word)
            | Q(arguments__icontains=word)
        )
    return found


def without_payloads(requests: QuerySet[Approval]) -> QuerySet[Approval]:
    """For a list: of the arguments and results, which may be large, only `arguments_start` is read."""
    of_calls = (f"{call}__{name}" for call in ("call", "dry_run") for name in ("arguments", "supplied", "result"))
    light = requests.defer("arguments", "sealed_arguments", "sealed_result", "sealed_dry_run", *of_calls)
    return light.annotate(arguments_start=Left("arguments", 200))


def pending_requests(teams: Teams = None) -> QuerySet[Approval]:
    """Oldest first, each with `given`: the approvals that it has so far."""
    pending = Approval.objects.filter(standing_as(Approval.Status.PENDING), of_tools(teams, "tool_key")).select_related(
        "agent__user"
    )
    return without_payloads(pending).annotate(given=Count("verdicts", filter=Q(verdicts__counts=True))).order_by("id")


def pending_count(teams: Teams = None) -> int:
    return Approval.objects.filter(standing_as(Approval.Status.PENDING), of_tools(teams, "tool_key")).count()


def next_pending(after: int, teams: Teams = None) -> int | None:
    """The id of the next request that waits, going round to the oldest after the last."""
    pending = Approval.objects.filter(standing_as(Approval.Status.PENDING), of_tools(teams, "tool_key"))
    ids = pending.order_by("id").values_list("pk", flat=True)
    return ids.filter(pk__gt=after).first() or ids.filter(pk__lt=after).first()


def revisions(ids: Collection[int]) -> dict[int, int]:
    return dict(Approval.objects.filter(pk__in=ids).values_list("pk", "revision"))


def is_solo() -> bool:
    """Whether people may approve their own agents' requests."""
    return bool(settings.SOLO) or User.objects.filter(is_active=True).count() <= 1


def reviewer_groups() -> set[str]:
    """The groups that gates name. They give no ability of their own."""
    tools = [tool for snapshot in (live_snapshot(), draft_snapshot()) for tool in snapshot.tools.values()]
    return {tool.gate.reviewers for tool in tools if tool.gate and tool.gate.reviewers}
