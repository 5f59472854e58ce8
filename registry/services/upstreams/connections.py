"""Stored connections to upstreams: each person's own, or one that an admin made for every caller."""

from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from registry.encryption import decrypt, encrypt
from registry.models import PersonalConnection, SharedConnection, StoredTokens, Upstream
from registry.outside.oauth.tokens import TokenClient, Tokens, is_sendable
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.errors import Invalid, NotFound, Refused
from registry.policy.text.jsontext import storable
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.teams.owners import owners
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.releases.state import announce_live_change
from registry.services.teams.ownership import require_upstream_admin

_MARGIN_SECONDS = 60


def connection_url(name: str, policy: UpstreamPolicy) -> str:
    """The page on which a person, or for a shared connection an admin, connects."""
    page = f"me/connections/{name}/" if policy.is_personal else f"upstreams/{name}/connection/"
    return f"{settings.PUBLIC_URL}/{page}"


def connectable(actor: Actor) -> dict[str, UpstreamPolicy]:
    """Admins may connect to one that is only drafted, because its tools may have to be listed as them."""
    owner = owners().of_upstream
    drafted = {
        name: it for name, it in draft_snapshot().upstreams.items() if actor.can(Ability.ADMINISTER, owner(name))
    }
    return {name: it for known in (drafted, live_snapshot().upstreams) for name, it in known.items() if it.is_personal}


def connectable_policy(actor: Actor, name: str) -> UpstreamPolicy:
    if name not in (known := connectable(actor)):
        raise NotFound("upstream that takes a personal connection, named", name, known)
    return known[name]


def shared_policies(name: str) -> dict[str, UpstreamPolicy]:
    """By binding: the live one and the draft's, which are most often the same."""
    sides = (live_snapshot().upstreams.get(name), draft_snapshot().upstreams.get(name))
    return {it.binding: it for it in sides if it and it.credential == "shared_oauth"}


def connections_to(name: str, policy: UpstreamPolicy, user_id: int | None) -> QuerySet[Any]:
    """The one that this person's calls use, if it is there."""
    if policy.is_personal:
        own = PersonalConnection.objects.filter(user=user_id, user__is_active=True)
        return own.filter(upstream=name, binding=policy.binding)
    return SharedConnection.objects.filter(upstream=name, binding=policy.binding)


def working_connection(name: str, policy: UpstreamPolicy, user_id: int | None) -> StoredTokens | None:
    """None too for one whose token cannot be read, or has run out and cannot be refreshed."""
    found: StoredTokens | None = connections_to(name, policy, user_id).first()
    if found is None or not (tokens := decrypt(found.sealed)):
        return None
    return found if tokens["refresh"] or found.expires_at is None or found.expires_at > timezone.now() else None


def working_connections(actor: Actor) -> dict[str, StoredTokens | None]:
    """The person's own, by upstream."""
    return {name: working_connection(name, policy, actor.person.pk) for name, policy in connectable(actor).items()}


def connect_with_token(*, actor: Actor, name: str, token: str) -> None:
    policy, token = connectable_policy(actor, name), token.strip().removeprefix("Bearer ")
    if policy.credential != "personal_token":
        raise Refused(f"{name} is connected by signing in to it, at {connection_url(name, policy)}.")
    if not is_sendable(token):
        raise Invalid(fields={"token": "A token is one line of plain ASCII. Copy it again."})
    store_connection(actor, name, policy, Tokens(token))


def columns_of(tokens: Tokens, client: TokenClient | None) -> dict[str, object]:
    """The client is sealed with its tokens, so that a refresh token goes only to the server that gave it."""
    sealed = {"access": tokens.access, "refresh": tokens.refresh}
    if client:
        sealed |= asdict(client) | {"auth_method": tokens.auth_method}
    return {"sealed": encrypt(sealed), "expires_at": stale_at(tokens.seconds), "refreshing_until": None}


def stale_at(seconds: float | None) -> datetime | None:
    """A little early, so that no token runs out on its way."""
    return timezone.now() + timedelta(seconds=seconds - min(_MARGIN_SECONDS, seconds / 2)) if seconds else None


@transaction.atomic
def store_connection(
    actor: Actor, name: str, policy: UpstreamPolicy, tokens: Tokens, client: TokenClient | None = None
) -> None:
    upstream, _ = Upstream.objects.get_or_create(name=name)
    columns = columns_of(tokens, client) | {"created_at": timezone.now(), "refused_at": None}
    columns |= {"scope": tokens.scope, "wanted_scope": ""}
    if policy.is_personal:
        columns["binding"] = policy.binding
        PersonalConnection.objects.update_or_create(user=actor.user, upstream=upstream, defaults=columns)
        record(actor, "connection.made", name)
    else:
        columns["created_by"] = actor.name
        SharedConnection.objects.update_or_create(upstream=upstream, binding=policy.binding, defaults=columns)
        record(actor, "connection.shared", name, scope=tokens.scope)
    announce_live_change()


@transaction.atomic
def disconnect(*, actor: Actor, name: str) -> None:
    if not PersonalConnection.objects.filter(user=actor.user, upstream=storable(name)).delete()[0]:
        raise NotFound("connection to", name)
    record(actor, "connection.removed", name)
    announce_live_change()


@transaction.atomic
def disconnect_shared(*, actor: Actor, name: str, binding: str | None = None) -> None:
    """Without `binding`, both the live one and the draft's."""
    require_upstream_admin(actor, name)
    made = SharedConnection.objects.filter(upstream=storable(name))
    if not (made if binding is None else made.filter(binding=storable(binding))).delete()[0]:
        raise Refused(f"{name} has no shared sign-in to remove.")
    record(actor, "connection.unshared", name)
    announce_live_change()
