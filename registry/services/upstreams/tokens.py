"""The token that a request to an upstream carries: read, fetched or refreshed. Call these outside any transaction."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.db import connections
from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.encryption import decrypt
from registry.models import ClientRegistration, PersonalConnection, StoredTokens
from registry.outside.oauth.discovery import BASIC, FORM, Provider, discover, is_operators
from registry.outside.oauth.exchange import TIMEOUT_SECONDS
from registry.outside.oauth.tokens import ClientRefused, GrantRefused, TokenClient, Tokens, request_tokens
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.http import Challenge, scopes
from registry.policy.upstreams.openapi.tools import Progress
from registry.services.access import Actor
from registry.services.audit import record
from registry.services.upstreams.connections import columns_of, connection_url, connections_to, stale_at
from registry.services.upstreams.targets import with_caller_headers
from registry.upstreams.pool import fetch_tools
from registry.upstreams.protocol import CallerHeaders, Target, Unavailable, UpstreamError

T = TypeVar("T")
_LEASE = timedelta(seconds=2 * TIMEOUT_SECONDS + 10)
_UNSTATED_SECONDS = 300


class NotConnected(Unavailable):
    """Somebody must open `url` and connect, or connect again."""

    def __init__(self, name: str, policy: UpstreamPolicy, problem: str = "") -> None:
        self.url = connection_url(name, policy)
        if policy.is_personal:
            missing = "is used with each person's own account, and the user has not connected theirs"
            who = "the user" if problem else "them"
        else:
            missing, who = "is used through one shared sign-in, and is not signed in", "an admin"
        message = f"{name} {problem or missing}. Ask {who} to open {self.url} and then call again."
        super().__init__(message, challenge=Challenge(401))


@dataclass(frozen=True)
class UpstreamToken:
    headers: dict[str, str] = field(repr=False)
    until: datetime | None

    def is_in(self, headers: Mapping[str, str]) -> bool:
        return self.headers.items() <= headers.items()


def token_for(
    target: Target, policy: UpstreamPolicy, user_id: int | None, refused: Mapping[str, str] | None = None
) -> UpstreamToken:
    """Blocks while a token is fetched. `refused` are headers that got a 401: their token is renewed if it can be."""
    if policy.credential == "client_credentials":
        provider = discover(target, policy.oauth_client)
        client = given_client(target, policy, provider)
        tokens = fetch_tokens(target, policy, client, grant_type="client_credentials", scope=provider.scope)
        return _as_header(policy, tokens.access, stale_at(tokens.seconds or _UNSTATED_SECONDS))
    return _stored_token(target, policy, connections_to(target.name, policy, user_id), refused or {})


def _as_header(policy: UpstreamPolicy, token: str, until: datetime | None) -> UpstreamToken:
    header = policy.token_header.lower()
    return UpstreamToken({header: f"Bearer {token}" if header == "authorization" else token}, until)


def given_client(target: Target, policy: UpstreamPolicy, provider: Provider) -> TokenClient:
    """Without its secret, which is read from the upstream's settings at each use."""
    ways = [it for it in provider.auth_methods if it in (BASIC, FORM)]
    method = ways[0] if len(ways) == 1 else ""
    return TokenClient(provider.token_url, policy.oauth_client.client_id or "", provider.resource, auth_method=method)


def fetch_tokens(target: Target, policy: UpstreamPolicy, client: TokenClient, **grant: str | None) -> Tokens:
    if policy.oauth_client.client_id:
        client = replace(client, secret=target.client_secret)
    from_operator = is_operators(client.token_url, target, policy.oauth_client)
    return request_tokens(target, client, from_operator=from_operator, **grant)


def _stored_token(
    target: Target, policy: UpstreamPolicy, own: QuerySet[Any], refused: Mapping[str, str]
) -> UpstreamToken:
    """A refresh token often works once, so one process claims the refresh and the others wait for its result."""
    while (found := own.first()) and (sealed := decrypt(found.sealed)):
        now, token = timezone.now(), _as_header(policy, sealed["access"], found.expires_at)
        can_refresh = sealed["refresh"] and policy.is_signed_in_to
        if (found.expires_at is None or found.expires_at > now) and not (can_refresh and token.is_in(refused)):
            return token
        if not can_refresh:
            break
        row, lease = own.model.objects.filter(pk=found.pk), now + _LEASE
        is_free = Q(refreshing_until=None) | Q(refreshing_until__lt=now)
        if not row.filter(is_free, sealed=found.sealed).update(refreshing_until=lease):
            time.sleep(0.05)
        elif fresh := _refresh(target, policy, sealed, row.filter(refreshing_until=lease)):
            return _as_header(policy, fresh.access, stale_at(fresh.seconds))
    raise NotConnected(target.name, policy)


def _refresh(target: Target, policy: UpstreamPolicy, sealed: dict[str, str], claimed: QuerySet[Any]) -> Tokens | None:
    """None if the connection has ended, or somebody has replaced it meanwhile."""
    if "token_url" in sealed:
        client = TokenClient(**{name: value for name, value in sealed.items() if name not in ("access", "refresh")})
    else:  # The first release kept only the tokens.
        client = given_client(target, policy, discover(target, policy.oauth_client))
    try:
        fresh = fetch_tokens(target, policy, client, grant_type="refresh_token", refresh_token=sealed["refresh"])
    except Unavailable as error:
        # A given client's secret can be corrected. One that registered itself is gone for good.
        is_forgotten = isinstance(error, ClientRefused) and not policy.oauth_client.client_id
        if not (is_forgotten or isinstance(error, GrantRefused)):
            claimed.update(refreshing_until=None)
            raise
        if is_forgotten:
            ClientRegistration.objects.filter(upstream=target.name, binding=policy.binding).delete()
        if claimed.delete()[0] and not policy.is_personal:
            record(Actor.system(), "connection.ended", target.name)
        return None
    fresh = replace(fresh, refresh=fresh.refresh or sealed["refresh"])
    return fresh if claimed.update(**columns_of(fresh, client), refused_at=None) else None


def note_refusal(name: str, policy: UpstreamPolicy, user_id: int | None, challenge: Challenge) -> Unavailable | None:
    """Keeps what the upstream wants for the next sign-in, and says who can act on it. None where nobody can."""
    if not policy.is_connected:
        return None
    own = connections_to(name, policy, user_id)
    found: StoredTokens | None = own.first()
    if found is None:
        return NotConnected(name, policy)
    if challenge.wants_more_scope and policy.is_signed_in_to:
        lacking = " ".join(it for it in challenge.scope.split() if it not in found.scope.split())
        if not lacking:
            return None
        limit = policy.oauth_client.scope
        if limit and not {*lacking.split()} <= {*limit.split()}:
            return Unavailable(f"{name} needs the scope {lacking} for this. An admin can add it to its oauth.scope.")
        own.update(wanted_scope=scopes(found.wanted_scope, lacking))
        return NotConnected(name, policy, f"needs more access for this than was given (the scope {lacking})")
    if challenge.status != 401:
        return None
    own.update(refused_at=timezone.now())
    return NotConnected(name, policy, "no longer accepts the stored sign-in (HTTP 401)")


def off_the_request(work: Callable[..., T], *arguments: Any) -> T:
    """For a thread that Django does not look after."""
    try:
        return work(*arguments)
    finally:
        connections.close_all()


def list_tools(target: Target, policy: UpstreamPolicy, progress: Progress | None = None) -> list[Any]:
    """With the shared credential. Without one, a personal upstream is listed as an admin who has connected."""
    user_id = _listing_admin(target.name, policy) if policy.is_personal and target.needs_caller_headers else None
    if policy.credential == "shared" or (policy.is_personal and user_id is None):
        return _list_as_is(target, policy, progress)
    headers = dict(token_for(target, policy, user_id).headers)

    async def renew(refused: Mapping[str, str]) -> None:
        headers.update((await asyncio.to_thread(off_the_request, token_for, target, policy, user_id, refused)).headers)

    try:
        return fetch_tools(with_caller_headers(target, policy, CallerHeaders("listing", headers, renew)), progress)
    except UpstreamError as error:
        raise (error.challenge and note_refusal(target.name, policy, user_id, error.challenge)) or error from None


def _listing_admin(name: str, policy: UpstreamPolicy) -> int | None:
    made = PersonalConnection.objects.filter(upstream=name, binding=policy.binding)
    admins = made.filter(user__is_active=True, user__groups__name="admin")
    is_sound = Q(refused_at=None) & (Q(expires_at=None) | Q(expires_at__gt=timezone.now()))
    return (admins.filter(is_sound) or admins).order_by("user").values_list("user", flat=True).first()


def _list_as_is(target: Target, policy: UpstreamPolicy, progress: Progress | None) -> list[Any]:
    try:
        return fetch_tools(target, progress)
    except UpstreamError as error:
        if not error.challenge or error.challenge.status != 401 or policy.headers or policy.auth:
            raise
        if policy.is_personal:
            advice = f"Its tools are listed once an admin has connected, at {connection_url(target.name, policy)}."
        elif error.challenge.resource_metadata:
            advice = "It asks for an OAuth sign-in: set its credential to shared_oauth or personal_oauth."
        else:
            raise
        raise Unavailable(f"{error} {advice}", challenge=error.challenge) from None
