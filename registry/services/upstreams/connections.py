"""What stands in for an upstream's shared credential: each person's own, or a client credentials grant."""

import base64
import hashlib
import time
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from urllib.parse import urlencode

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.encryption import decrypt, encrypt
from registry.models import PersonalConnection, Upstream
from registry.outside.oauth_client import TIMEOUT_SECONDS, GrantRefused, Tokens, is_sendable, request_tokens
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.errors import Invalid, NotFound, Refused
from registry.policy.text.jsontext import storable
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.upstreams.status import upstream_secrets
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.releases.state import announce_live_change
from registry.services.upstreams.targets import target_of, with_caller_headers
from registry.upstreams.protocol import CallerHeaders, Target, Unavailable

_LEASE = timedelta(seconds=TIMEOUT_SECONDS + 10)
_MARGIN_SECONDS = 60
_UNSTATED_SECONDS = 300


class NotConnected(Unavailable):
    def __init__(self, upstream: str) -> None:
        self.url = connection_url(upstream)
        super().__init__(
            f"{upstream} is used with each person's own account, and the user has not connected theirs. "
            f"Ask them to open {self.url} and then call again."
        )


@dataclass(frozen=True)
class UpstreamToken:
    headers: dict[str, str] = field(repr=False)
    until: datetime | None


def connection_url(upstream: str) -> str:
    return f"{settings.PUBLIC_URL}/me/connections/{upstream}/"


def connectable(actor: Actor) -> dict[str, UpstreamPolicy]:
    """Admins may connect to one that is only drafted, because its tools may have to be listed as them."""
    drafted = draft_snapshot().upstreams if actor.can(Ability.ADMINISTER) else {}
    return {name: it for known in (drafted, live_snapshot().upstreams) for name, it in known.items() if it.is_personal}


def connectable_policy(actor: Actor, name: str) -> UpstreamPolicy:
    if name not in (known := connectable(actor)):
        raise NotFound("upstream that takes a personal connection, named", name, known)
    return known[name]


def connections_to(name: str, policy: UpstreamPolicy) -> QuerySet[PersonalConnection]:
    return PersonalConnection.objects.filter(upstream=name, binding=policy.binding, user__is_active=True)


def working_connections(actor: Actor) -> dict[str, PersonalConnection | None]:
    """By upstream. None too for one whose token cannot be read, or has run out and cannot be refreshed."""
    now, made = timezone.now(), {}
    for it in actor.person.connections.all():
        if (tokens := decrypt(it.sealed)) and (tokens["refresh"] or it.expires_at is None or it.expires_at > now):
            made[it.upstream_id, it.binding] = it
    return {name: made.get((name, policy.binding)) for name, policy in connectable(actor).items()}


def connect_with_token(*, actor: Actor, name: str, token: str) -> None:
    policy, token = connectable_policy(actor, name), token.strip().removeprefix("Bearer ")
    if policy.credential != "personal_token":
        raise Refused(f"{name} is connected by signing in to it, at {connection_url(name)}.")
    if not is_sendable(token):
        raise Invalid(fields={"token": "A token is one line of plain ASCII. Copy it again."})
    _store(actor, name, policy, Tokens(token, "", None))


def authorization_url(*, actor: Actor, name: str, redirect_uri: str, state: str, verifier: str) -> str:
    client = connectable_policy(actor, name).oauth
    if client is None or client.authorize_url is None:
        raise Refused(f"{name} is connected with a token.")
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    query = {"response_type": "code", "client_id": client.client_id, "redirect_uri": redirect_uri, "state": state}
    query |= {"code_challenge": challenge, "code_challenge_method": "S256"}
    query |= {name: value for name, value in (("scope", client.scope), ("resource", client.resource)) if value}
    return f"{client.authorize_url}{'&' if '?' in client.authorize_url else '?'}{urlencode(query)}"


def connect_with_code(*, actor: Actor, name: str, code: str, redirect_uri: str, verifier: str) -> None:
    policy = connectable_policy(actor, name)
    if policy.oauth is None:
        raise Refused(f"{name} is now connected with a token.")
    grant = {"grant_type": "authorization_code", "code": code, "redirect_uri": redirect_uri, "code_verifier": verifier}
    try:
        _store(actor, name, policy, request_tokens(target_of(name, policy, upstream_secrets()), policy.oauth, **grant))
    except Unavailable as error:
        raise Refused(f"{error} Nothing was connected. Try again, or tell an admin.") from None


def _fields(tokens: Tokens) -> dict[str, object]:
    sealed = encrypt({"access": tokens.access, "refresh": tokens.refresh})
    return {"sealed": sealed, "expires_at": _stale_at(tokens.seconds), "refreshing_until": None}


def _stale_at(seconds: float | None) -> datetime | None:
    """A little early, so that no token runs out on its way."""
    return timezone.now() + timedelta(seconds=seconds - min(_MARGIN_SECONDS, seconds / 2)) if seconds else None


@transaction.atomic
def _store(actor: Actor, name: str, policy: UpstreamPolicy, tokens: Tokens) -> None:
    upstream, _ = Upstream.objects.get_or_create(name=name)
    fields = _fields(tokens) | {"binding": policy.binding, "created_at": timezone.now()}
    PersonalConnection.objects.update_or_create(user=actor.user, upstream=upstream, defaults=fields)
    record(actor, "connection.made", name)
    announce_live_change()


@transaction.atomic
def disconnect(*, actor: Actor, name: str) -> None:
    if not PersonalConnection.objects.filter(user=actor.user, upstream=storable(name)).delete()[0]:
        raise NotFound("connection to", name)
    record(actor, "connection.removed", name)
    announce_live_change()


def token_for(target: Target, policy: UpstreamPolicy, user_id: int | None) -> UpstreamToken:
    """Blocks while a token is fetched. Call it outside any transaction."""
    if policy.credential == "client_credentials" and policy.oauth:
        tokens = request_tokens(target, policy.oauth, grant_type="client_credentials", scope=policy.oauth.scope)
        token, until = tokens.access, _stale_at(tokens.seconds or _UNSTATED_SECONDS)
    else:
        token, until = _personal_token(target, policy, connections_to(target.name, policy).filter(user=user_id))
    header = policy.token_header.lower()
    return UpstreamToken({header: f"Bearer {token}" if header == "authorization" else token}, until)


def _personal_token(
    target: Target, policy: UpstreamPolicy, own: QuerySet[PersonalConnection]
) -> tuple[str, datetime | None]:
    """A refresh token often works once, so one process claims the refresh and the others wait for its result."""
    while (found := own.first()) and (tokens := decrypt(found.sealed)):
        now = timezone.now()
        if found.expires_at is None or found.expires_at > now:
            return tokens["access"], found.expires_at
        if not (tokens["refresh"] and policy.oauth):
            break
        same = PersonalConnection.objects.filter(pk=found.pk, expires_at=found.expires_at)
        if not same.filter(Q(refreshing_until=None) | Q(refreshing_until__lt=now)).update(
            refreshing_until=now + _LEASE
        ):
            time.sleep(0.05)
            continue
        try:
            fresh = request_tokens(target, policy.oauth, grant_type="refresh_token", refresh_token=tokens["refresh"])
        except GrantRefused:
            same.delete()
            break
        except Unavailable:
            same.update(refreshing_until=None)
            raise
        same.update(**_fields(replace(fresh, refresh=fresh.refresh or tokens["refresh"])))
        return fresh.access, _stale_at(fresh.seconds)
    raise NotConnected(target.name)


def for_listing(target: Target, policy: UpstreamPolicy) -> Target:
    """Tools are listed with the shared credential. Without one, a personal upstream is listed as a connected admin."""
    user_id = None
    if policy.is_personal and not (policy.headers or policy.auth):
        admins = User.objects.filter(groups__name="admin", connections__in=connections_to(target.name, policy))
        user_id = admins.order_by("pk").values_list("pk", flat=True).first()
    if user_id is None and policy.credential != "client_credentials":
        return target
    return with_caller_headers(target, policy, CallerHeaders("listing", token_for(target, policy, user_id).headers))
