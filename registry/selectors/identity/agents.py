"""Agents, and what is blocked."""

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from registry.models import Agent, Block, Session
from registry.policy.errors import NotFound


def agents(*, search: str = "", role: str = "", status: str = "") -> QuerySet[Agent]:
    """Each with `last_used` and `blocked`. `status` is active, expired, revoked or unrevoked."""
    latest = Session.objects.filter(agent=OuterRef("pk")).order_by("-last_at").values("last_at")[:1]
    found = Agent.objects.select_related("user").annotate(
        last_used=Subquery(latest),
        blocked=Exists(Block.objects.filter(kind=Block.Kind.AGENT, target=OuterRef("name"))),
    )
    unrevoked, lapsed = Q(revoked_at=None), Q(expires_at__lte=timezone.now())
    states = {
        "active": unrevoked & ~lapsed,
        "expired": unrevoked & lapsed,
        "revoked": ~unrevoked,
        "unrevoked": unrevoked,
    }
    found = found.filter(states.get(status, Q()), Q(role=role) if role else Q())
    for word in search.split():
        found = found.filter(
            Q(name__icontains=word)
            | Q(role__icontains=word)
            | Q(user__username__icontains=word)
            | Q(key_hint__icontains=word)
        )
    return found.order_by("name", "-id")


def agent_by_id(pk: int) -> Agent:
    agent = agents().filter(pk=pk).first()
    if agent is None:
        raise NotFound("agent", pk)
    return agent


def agent_names(*, revoked_too: bool = False) -> list[str]:
    found = Agent.objects.all() if revoked_too else Agent.objects.filter(revoked_at=None)
    return list(found.order_by("name").values_list("name", flat=True).distinct())


def blocks() -> QuerySet[Block]:
    return Block.objects.order_by("-created_at", "-id")


def block_count() -> int:
    return Block.objects.count()
