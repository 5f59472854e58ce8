"""Requests for access, and the grants that are in force."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.models import AccessRequest
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import NotFound
from registry.policy.releases.diff import Diff
from registry.policy.teams.grants import ToolGrant, with_grants
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.teams.scoped import Teams

Status = AccessRequest.Status
STANDINGS = (*Status.values, "expired")


def standing_as(standing: str) -> Q:
    is_over = Q(expires_at__lte=timezone.now())
    if standing == "expired":
        return Q(status=Status.APPROVED) & is_over
    return Q(status=standing) & (~is_over if standing == Status.APPROVED else Q())


def grants() -> QuerySet[AccessRequest]:
    """Those in force, oldest first."""
    return AccessRequest.objects.filter(standing_as(Status.APPROVED)).order_by("pk")


def was_granted(role: str, tool_key: str, at: datetime) -> bool:
    """Whether the role held this tool by a grant at that moment."""
    asked = AccessRequest.objects.filter(role=role, tool_key=tool_key, decided_at__lte=at)
    had_ended = Q(status=Status.REJECTED) | Q(ended_at__lt=at) | Q(expires_at__lt=at)
    return bool(tool_key) and asked.exclude(had_ended).exists()


def role_grants_of(user: User) -> QuerySet[AccessRequest]:
    return grants().filter(user=user, tool_key="")


@dataclass(frozen=True)
class Served:
    snapshot: Snapshot
    until: datetime | None
    """When the first of its grants expires."""


def served(snapshot: Snapshot | None = None) -> Served:
    """The live release, or that policy, with the tools that are granted now."""
    rows = list(grants().exclude(tool_key="").values_list("expires_at", *ToolGrant._fields))
    granted = with_grants(snapshot or live_snapshot(), tuple(ToolGrant(*row[1:]) for row in rows))
    return Served(granted, min((row[0] for row in rows if row[0]), default=None))


def as_served(diff: Diff) -> Diff:
    """With the grants in force on both sides."""
    return replace(diff, before=served(diff.before).snapshot, after=served(diff.after).snapshot)


def grant_warnings(diff: Diff, teams: Teams) -> Iterator[str]:
    """Where a review's lists, which compare policies, are not what a role with a grant is served."""
    theirs = Q() if teams is None else Q(team__in=teams) | Q(role_team__in=teams)
    if not (rows := list(grants().filter(theirs).exclude(tool_key="").values_list("pk", "role", "tool_key"))):
        return
    really = as_served(diff)
    for pk, role, key in rows:
        listed, real = diff.of(role), really.of(role)
        was, now = real.before.by_key.get(key), real.after.by_key.get(key)
        if was is None:
            continue
        name, is_listed = was.tool.name, key in listed.before.by_key
        if is_listed and now and key not in listed.after.by_key:
            yield f"Role {role} keeps {name} by access request {pk}. Revoke that to take it away."
        elif not is_listed and now is None:
            yield f"Role {role} loses {name}, which it holds by access request {pk}."
        elif not is_listed and now and now.text != was.text:
            yield f"The change to {name} also reaches the role {role}, which holds it by access request {pk}."


def pending_access(teams: Teams = None) -> QuerySet[AccessRequest]:
    waiting = AccessRequest.objects.filter(status=Status.PENDING).select_related("user").order_by("pk")
    return waiting if teams is None else waiting.filter(team__in=teams)


def access_requests(user: User | None, teams: Teams, *, status: str = "", search: str = "") -> QuerySet[AccessRequest]:
    """Newest first: their own, and those for a role or a tool of their teams."""
    seen = Q() if teams is None else Q(user=user) | Q(team__in=teams) | Q(role_team__in=teams)
    found = AccessRequest.objects.filter(seen, standing_as(status) if status else Q())
    for word in search.split():
        found = found.filter(Q(role__icontains=word) | Q(tool_key__icontains=word) | Q(user__username__icontains=word))
    return found.select_related("user").order_by("-pk")


def find_access_request(pk: int, user: User | None, teams: Teams) -> AccessRequest:
    if (found := access_requests(user, teams).filter(pk=pk).first()) is None:
        raise NotFound("access request", pk)
    return found
