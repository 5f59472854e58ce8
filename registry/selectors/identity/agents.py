"""Agents, and what is blocked."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models import BooleanField, Case, Exists, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.fields.json import KT
from django.utils import timezone
from oauth2_provider.models import AccessToken
from oauth2_provider.settings import oauth2_settings

from registry.models import Agent, Block, Session
from registry.policy.errors import NotFound
from registry.policy.text.jsontext import Json
from registry.selectors.teams.scoped import Teams, of_agents, of_roles, of_tools, of_upstreams


def agents(*, search: str = "", role: str = "", status: str = "", teams: Teams = None) -> QuerySet[Agent]:
    """Each with `last_used`, `blocked` and `signed_in`. `status` is active, expired, revoked or unrevoked."""
    latest = Session.objects.filter(agent=OuterRef("pk")).order_by("-last_at").values("last_at")[:1]
    found = Agent.objects.select_related("user").annotate(
        last_used=Subquery(latest),
        blocked=Exists(Block.objects.filter(kind=Block.Kind.AGENT, target=OuterRef("name"))),
        signed_in=Case(
            When(client_id="", then=None),
            When(revoked_at=None, then=_holds_tokens()),
            default=False,
            output_field=BooleanField(),
        ),
    )
    unrevoked, lapsed = Q(revoked_at=None), Q(expires_at__lte=timezone.now())
    states = {
        "active": unrevoked & ~lapsed,
        "expired": unrevoked & lapsed,
        "revoked": ~unrevoked,
        "unrevoked": unrevoked,
    }
    found = found.filter(states.get(status, Q()), Q(role=role) if role else Q(), of_roles(teams, "role"))
    for word in search.split():
        found = found.filter(
            Q(name__icontains=word)
            | Q(role__icontains=word)
            | Q(user__username__icontains=word)
            | Q(key_hint__icontains=word)
        )
    return found.order_by("name", "-id")


def _holds_tokens() -> Exists:
    """One that works, or one that can still be refreshed. Consent outlives them, so the agent itself cannot tell."""
    now = timezone.now()
    renewable = Q(refresh_token__isnull=False, refresh_token__revoked=None)
    renewable &= Q(expires__gt=now - timedelta(seconds=oauth2_settings.REFRESH_TOKEN_EXPIRE_SECONDS))
    tokens = AccessToken.objects.alias(address=KT("resource__0")).filter(Q(expires__gt=now) | renewable)
    return Exists(
        tokens.filter(user=OuterRef("user"), application__client_id=OuterRef("client_id"), address=OuterRef("resource"))
    )


def keys_made_by(user: User) -> QuerySet[Agent]:
    """Those that do not act for them. They were shown each key, and deactivating them ends none."""
    return agents(status="active").filter(created_by=user.username, client_id="").exclude(user=user)


def expiry_of(agent: Agent) -> Json:
    return {"expires_at": agent.expires_at and agent.expires_at.isoformat()}


def agent_by_id(pk: int, teams: Teams = None) -> Agent:
    agent = agents(teams=teams).filter(pk=pk).first()
    if agent is None:
        raise NotFound("agent", pk)
    return agent


def agent_names(*, revoked_too: bool = False, teams: Teams = None) -> list[str]:
    found = Agent.objects.all() if revoked_too else Agent.objects.filter(revoked_at=None)
    return list(found.filter(of_roles(teams, "role")).order_by("name").values_list("name", flat=True).distinct())


def blocks(teams: Teams = None) -> QuerySet[Block]:
    found = Block.objects.order_by("-created_at", "-id")
    if teams is None:
        return found
    return found.filter(
        Q(of_tools(teams, "target"), kind=Block.Kind.TOOL)
        | Q(of_upstreams(teams, "target"), kind=Block.Kind.UPSTREAM)
        | Q(of_agents(teams, "target"), kind=Block.Kind.AGENT)
    )


def block_count(teams: Teams = None) -> int:
    return blocks(teams).count()
