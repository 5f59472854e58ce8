"""Signing in to an upstream in a browser: the authorisation code grant, with PKCE."""

import base64
import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from urllib.parse import urlencode

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from registry.encryption import decrypt, encrypt
from registry.models import ClientRegistration, StoredTokens, Upstream
from registry.outside.oauth.discovery import Provider, Registration, discover, register, require_sign_in
from registry.outside.oauth.tokens import ClientRefused, TokenClient
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.errors import Refused
from registry.policy.http import Challenge, scopes
from registry.policy.text.jsontext import Json, dumps, loads, storable
from registry.selectors.upstreams.status import upstream_secrets
from registry.services.access import Ability, Actor
from registry.services.teams.ownership import require_upstream_admin
from registry.services.upstreams.connections import connectable, connections_to, shared_policies, store_connection
from registry.services.upstreams.editing import prepare_upstream
from registry.services.upstreams.targets import target_of, with_caller_headers
from registry.services.upstreams.tokens import fetch_tokens, given_client
from registry.upstreams.pool import fetch_tools
from registry.upstreams.protocol import CallerHeaders, Target, UpstreamError


@dataclass(frozen=True)
class SignIn:
    """One that has been started. The browser's session keeps it, sealed, until the person comes back."""

    name: str
    binding: str
    state: str
    verifier: str = field(repr=False)
    redirect_uri: str
    authorize_url: str
    scope: str
    issuer: str
    sends_issuer: bool
    is_offline: bool
    client: TokenClient

    @property
    def url(self) -> str:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        query = {"response_type": "code", "client_id": self.client.client_id, "redirect_uri": self.redirect_uri}
        query |= {"state": self.state, "code_challenge": challenge, "code_challenge_method": "S256"}
        query |= {name: value for name, value in (("scope", self.scope), ("resource", self.client.resource)) if value}
        if self.is_offline:
            query["prompt"] = "consent"  # Without it, an OpenID provider ignores offline_access.
        return f"{self.authorize_url}{'&' if '?' in self.authorize_url else '?'}{urlencode(query)}"

    def seal(self) -> str:
        return encrypt({"sign_in": dumps(asdict(self))})

    @classmethod
    def unseal(cls, text: str) -> "SignIn | None":
        fields = loads(decrypt(text).get("sign_in", "null"))
        return cls(**fields | {"client": TokenClient(**fields["client"])}) if fields else None


def offered_sign_in(*, actor: Actor, name: str, body: Json, challenge: Challenge) -> Provider | None:
    """Where a server that is about to be added wants people to sign in. None if it publishes no such place."""
    require_upstream_admin(actor, name)
    prepared = prepare_upstream(actor=actor, name=name, body=body)
    provider = discover(prepared.target, prepared.policy.oauth_client, challenge)
    require_sign_in(prepared.target, provider)
    return None if provider.is_guessed else provider


def start_sign_in(
    *, actor: Actor, name: str, binding: str, redirect_uri: str, document_url: str | None, is_retry: bool
) -> SignIn:
    """`document_url` is that of our metadata document, where others can fetch it.

    A server that has forgotten our client, or cannot reach the document, shows the person an error and tells us
    nothing. So after a sign-in that never came back, `is_retry`, we register anew.
    """
    policy = _policy(actor, name, binding)
    earlier = connections_to(name, policy, actor.person.pk).first()
    try:
        target = target_of(name, policy, upstream_secrets())
        provider = discover(target, policy.oauth_client, _challenge(target, policy))
        require_sign_in(target, provider)
        afresh = is_retry or bool(earlier and earlier.refused_at)
        scope = _scope(policy, provider, earlier)
        client = _client(target, policy, provider, scope, redirect_uri, document_url, afresh)
    except UpstreamError as error:
        raise _refusal(actor, error) from None
    return SignIn(
        name=name,
        binding=binding,
        state=secrets.token_urlsafe(),
        verifier=secrets.token_urlsafe(48),
        redirect_uri=redirect_uri,
        authorize_url=provider.authorize_url,
        scope=scope,
        issuer=provider.issuer,
        sends_issuer=provider.sends_issuer,
        is_offline=bool(scope and provider.has_offline_access),
        client=client,
    )


def finish_sign_in(*, actor: Actor, started: SignIn, answer: Mapping[str, str]) -> UpstreamPolicy:
    """`answer` is the query that the person came back with."""
    name, policy = started.name, _policy(actor, started.name, started.binding)
    # RFC 9207. Nothing else in the answer counts until it is known to come from the server that was asked.
    if started.issuer and answer.get("iss", None if started.sends_issuer else started.issuer) != started.issuer:
        raise Refused(f"The answer does not name {started.issuer}, where you were sent, so nothing was connected.")
    if not answer.get("code"):
        said = storable(": ".join(filter(None, map(answer.get, ("error", "error_description")))), 200)
        raise Refused(f"{name} did not give access{f' ({said})' if said else ''}, so nothing was connected.")
    grant = {"code": answer["code"], "redirect_uri": started.redirect_uri, "code_verifier": started.verifier}
    try:
        target = target_of(name, policy, upstream_secrets())
        tokens = fetch_tokens(target, policy, started.client, grant_type="authorization_code", **grant)
    except UpstreamError as error:
        if isinstance(error, ClientRefused) and not policy.oauth_client.client_id:
            ClientRegistration.objects.filter(upstream=name, binding=policy.binding).delete()
        raise _refusal(actor, error) from None
    store_connection(actor, name, policy, replace(tokens, scope=tokens.scope or scopes(started.scope)), started.client)
    return policy


def _policy(actor: Actor, name: str, binding: str) -> UpstreamPolicy:
    if policy := shared_policies(name).get(binding):
        require_upstream_admin(actor, name)
        return policy
    policy = connectable(actor).get(name)
    if policy is None or policy.binding != binding or not policy.is_signed_in_to:
        raise Refused(f"The settings of {name} have changed, so nothing was connected. Start again.")
    return policy


def _refusal(actor: Actor, error: UpstreamError) -> Refused:
    advice = error.detail.partition("\n")[0] if actor.can(Ability.ADMINISTER) else "Try again, or tell an admin."
    return Refused(f"{error} Nothing was connected. {advice}".strip())


def _challenge(target: Target, policy: UpstreamPolicy) -> Challenge | None:
    """What the server says to a caller with no token. Some list their tools to anyone, and say nothing."""
    if policy.oauth_client.token_url or not policy.url:
        return None
    try:
        fetch_tools(with_caller_headers(target, policy, CallerHeaders("nobody", {})))
    except UpstreamError as error:
        return error.challenge
    return None


def _scope(policy: UpstreamPolicy, provider: Provider, earlier: StoredTokens | None) -> str:
    had = (earlier.scope, earlier.wanted_scope) if earlier else ()
    scope = policy.oauth_client.scope or scopes(provider.scope, *had)
    return scopes(scope, "offline_access") if scope and provider.has_offline_access else scope


def _client(
    target: Target,
    policy: UpstreamPolicy,
    provider: Provider,
    scope: str,
    redirect_uri: str,
    document_url: str | None,
    afresh: bool,
) -> TokenClient:
    """The given client, one that is already registered, our metadata document, or a new registration."""
    if policy.oauth_client.client_id:
        _require_same_issuer(target.name, policy, provider)
        return given_client(target, policy, provider)
    known = None
    if not (afresh and provider.registration_url):
        by_document = Registration(document_url) if document_url and provider.reads_documents else None
        known = _registered(target.name, policy, provider, redirect_uri) or by_document
    if known is None or (provider.registration_url and not known.covers(scope)):
        known = register(target, policy.oauth_client, provider, redirect_uri, scope)
        sealed = encrypt({name: getattr(known, name) for name in ("client_id", "secret", "auth_method", "scope")})
        columns = {"issuer": provider.issuer, "redirect_uri": redirect_uri, "expires_at": known.expires_at}
        with transaction.atomic():
            upstream, _ = Upstream.objects.get_or_create(name=target.name)
            upstream.registrations.update_or_create(binding=policy.binding, defaults=columns | {"sealed": sealed})
    method = known.auth_method or given_client(target, policy, provider).auth_method
    return TokenClient(provider.token_url, known.client_id, provider.resource, known.secret, method)


def _registered(name: str, policy: UpstreamPolicy, provider: Provider, redirect_uri: str) -> Registration | None:
    rows = ClientRegistration.objects.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now()))
    found = rows.filter(
        upstream=name, binding=policy.binding, issuer=provider.issuer, redirect_uri=redirect_uri
    ).first()
    if found is None or not (sealed := decrypt(found.sealed)):
        return None
    return Registration(sealed["client_id"], sealed["secret"], sealed["auth_method"], scope=sealed.get("scope", ""))


def _require_same_issuer(name: str, policy: UpstreamPolicy, provider: Provider) -> None:
    """A given client belongs to the first issuer that its server named. Its secret follows the server to no other."""
    if policy.oauth_client.token_url or policy.oauth_client.issuer:
        return
    upstream, _ = Upstream.objects.get_or_create(name=name)
    first, _ = upstream.registrations.get_or_create(binding=policy.binding, defaults={"issuer": provider.issuer})
    if first.issuer != provider.issuer:
        raise Refused(
            f"{name} now sends people to {provider.issuer}, and its client is one of {first.issuer}. Nothing was "
            "connected. An admin must give the new issuer, and a client of it, under the upstream's credential."
        )
