"""Finding an upstream's authorisation server (RFC 9728, RFC 8414) and registering with it (RFC 7591).

The SDK says where to look and what matches. Its own client is not used: it keeps one sign-in in memory, inside one
HTTP client, and would go around the outbound rules. It is slow to load, so it is imported where it is needed.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import urlsplit, urlunsplit

from registry.outside.oauth.exchange import Answer, ask, blaming
from registry.policy.errors import Invalid
from registry.policy.http import LOOPBACK_NAMES, Challenge, scopes
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.upstreams.credentials import OAuthClient
from registry.policy.upstreams.variables import origin_of
from registry.upstreams.faults import Fault, explain
from registry.upstreams.net.egress import check_url
from registry.upstreams.protocol import Target

BASIC, FORM, PUBLIC = "client_secret_basic", "client_secret_post", "none"
BY_HAND = "Register Toolweir there, and give its client ID under the upstream's credential."
_WITH_URLS = "If you trust it, give its authorisation and token URLs under the upstream's credential."


@dataclass(frozen=True)
class Provider:
    """An authorisation server, and what to ask it for."""

    issuer: str
    authorize_url: str
    token_url: str
    resource: str
    scope: str
    registration_url: str = ""
    auth_methods: tuple[str, ...] = ()
    reads_documents: bool = False
    """It takes the address of a client's metadata document for its id."""
    sends_issuer: bool = False
    has_offline_access: bool = False
    is_guessed: bool = False
    """It publishes nothing, and these are the default addresses of the 2025-03-26 revision."""


@dataclass(frozen=True)
class Registration:
    client_id: str
    secret: str = field(default="", repr=False)
    auth_method: str = ""
    expires_at: datetime | None = None
    scope: str = ""
    """What it was registered for. Empty where the server keeps no such limit."""

    def covers(self, scope: str) -> bool:
        return not self.scope or {*scope.split()} <= {*self.scope.split()}


def is_operators(url: str, target: Target, given: OAuthClient) -> bool:
    """The operator's leave to reach private addresses covers the hosts that they named, and no discovered one."""
    named = (target.url, given.issuer, given.token_url)
    try:
        return target.from_operator and urlsplit(url).hostname in {urlsplit(it).hostname for it in named if it}
    except ValueError:
        return False


def discover(target: Target, given: OAuthClient, challenge: Challenge | None = None) -> Provider:
    if given.token_url:
        endpoints = (given.authorize_url or "", given.token_url)
        return Provider(given.issuer or "", *endpoints, given.resource or "", given.scope or "")
    return _Search(target, given, challenge or Challenge(401)).provider()


@dataclass(frozen=True)
class _Search:
    target: Target
    given: OAuthClient
    challenge: Challenge

    @property
    def url(self) -> str:
        """The MCP server's, without its login and query, which may be secret."""
        if self.target.kind != "url":
            return ""
        parts = urlsplit(self.target.url.strip())
        return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2].lower(), parts.path, "", ""))

    def provider(self) -> Provider:
        from mcp.client.auth import utils

        with blaming(self.target, "sign-in metadata"):
            described = self._resource_metadata() if self.url else None
            issuer = self._issuer(described)
        resource = self.given.resource or (described.text("resource") if described else self.url)
        offered = " ".join(described.texts("scopes_supported")) if described else ""
        scope = self.given.scope or self.challenge.scope or scopes(offered)
        with blaming(self.target):
            places = utils.build_oauth_authorization_server_metadata_discovery_urls(self._checked(issuer), self.url)
            if metadata := self._first(places, "token_endpoint"):
                return self._described(metadata, issuer, resource, scope)
            if described or self.given.issuer:
                raise Fault("publishes no metadata", detail=f"None was found for {issuer}. {_WITH_URLS}")
        paths = (f"{issuer}/authorize", f"{issuer}/token")
        return Provider(issuer, *paths, resource, scope, f"{issuer}/register", is_guessed=True)

    def _resource_metadata(self) -> Answer | None:
        from mcp.client.auth.utils import build_protected_resource_metadata_discovery_urls
        from mcp.shared.auth_utils import check_resource_allowed

        places = build_protected_resource_metadata_discovery_urls(self.challenge.resource_metadata, self.url)
        if not (found := self._first(places, "authorization_servers")):
            return None
        # Else a server could have us fetch a token that is meant for another, and be handed it.
        claimed, own = found.text("resource"), self.given.resource or self.url
        if not (_is_url(claimed) and check_resource_allowed(_with_port(own), _with_port(claimed))):
            detail = f"It is for {claimed or 'nothing'}, not {own}. If that is this server, give it as the resource."
            raise Fault("describes another server", detail=detail)
        return found

    def _issuer(self, described: Answer | None) -> str:
        from mcp.client.auth.utils import issuers_match

        named, expected = described.texts("authorization_servers") if described else (), self.given.issuer
        if expected and named and not any(_is_url(it) and issuers_match(it, expected) for it in named):
            raise Fault("names another issuer than its settings do", detail=f"It names {', '.join(named)}.")
        return expected or (named[0] if named else urlunsplit((*urlsplit(self.url)[:2], "", "", "")))

    def _described(self, metadata: Answer, issuer: str, resource: str, scope: str) -> Provider:
        from mcp.client.auth.utils import issuers_match

        if not (_is_url(stated := metadata.text("issuer")) and issuers_match(stated, issuer)):
            raise Fault("gives another issuer's metadata", detail=f"It is {stated!r}, not {issuer!r}. {_WITH_URLS}")
        authorize, register = metadata.text("authorization_endpoint"), metadata.text("registration_endpoint")
        return Provider(
            issuer=stated,
            # Without PKCE a stolen code could be used, so such a server counts as one that nobody can sign in to.
            authorize_url=authorize and self._checked(authorize) if _takes_pkce(metadata) else "",
            token_url=self._checked(metadata.text("token_endpoint")),
            resource=resource,
            scope=scope,
            registration_url=register and self._checked(register),
            auth_methods=metadata.texts("token_endpoint_auth_methods_supported"),
            reads_documents=metadata.body.get("client_id_metadata_document_supported") is True,
            sends_issuer=metadata.body.get("authorization_response_iss_parameter_supported") is True,
            has_offline_access="offline_access" in metadata.texts("scopes_supported"),
        )

    def _first(self, places: list[str], holding: str) -> Answer | None:
        """An outage is not taken for absence, which would send the search on to a worse guess."""
        outage = None
        for url in dict.fromkeys(places):
            answer = ask(self._checked(url), from_operator=is_operators(url, self.target, self.given), follows=True)
            if answer.status == 200 and answer.body.get(holding):
                return answer
            if answer.status >= 500 or answer.status == 429:
                outage = Fault(f"answered HTTP {answer.status}", detail=f"It was asked for {url}.")
        if outage:
            raise outage
        return None

    def _checked(self, url: str) -> str:
        try:
            if not _is_url(url):
                raise Invalid(f"{storable(url, 200)!r} is not an http or https address.")
            check_url(url, from_operator=is_operators(url, self.target, self.given))
        except Invalid as error:
            raise Fault("is at an address that Toolweir may not connect to", detail=str(error)) from None
        if urlsplit(url).scheme == "http" and urlsplit(self.given.issuer or self.url).scheme == "https":
            raise Fault("points from HTTPS to plain HTTP", detail=f"It names {url}.")
        return url


def _takes_pkce(metadata: Answer) -> bool:
    return "S256" in metadata.texts("code_challenge_methods_supported")


def _is_url(text: str) -> bool:
    try:
        return bool(origin_of(text)) and text.startswith(("http://", "https://")) and text.isprintable()
    except Invalid:
        return False


def _with_port(url: str) -> str:
    return origin_of(url) + urlsplit(url).path


def require_sign_in(target: Target, provider: Provider) -> None:
    if not provider.authorize_url:
        cause = "has an authorisation server that does not say that it offers a sign-in with PKCE"
        raise explain(Fault(cause, detail=_WITH_URLS), target)


def client_metadata(redirect_uri: str, auth_method: str = PUBLIC) -> Json:
    return {
        "client_name": "Toolweir",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": auth_method,
        "application_type": "native" if urlsplit(redirect_uri).hostname in LOOPBACK_NAMES else "web",
    }


def register(target: Target, given: OAuthClient, provider: Provider, redirect_uri: str, scope: str) -> Registration:
    """As a public client where that is allowed: a secret often expires, and would take its connections with it."""
    offered = provider.auth_methods or ((PUBLIC,) if provider.is_guessed else (BASIC,))
    # Version 1 of the Python SDK offers Basic, but refuses it without the client's id in the form too.
    asked = next((it for it in (PUBLIC, FORM, BASIC) if it in offered), BASIC)
    with blaming(target):
        if not provider.registration_url:
            raise Fault("does not let clients register themselves", detail=BY_HAND)
        # Some servers let a client ask only for the scopes that it registered. Others refuse a resource's scopes here.
        for more in ({"scope": scope}, {}) if scope else ({},):
            answer = ask(
                provider.registration_url,
                from_operator=is_operators(provider.registration_url, target, given),
                headers={"content-type": "application/json"},
                body=dumps(client_metadata(redirect_uri, asked) | more),
            )
            if not 400 <= answer.status < 429:
                break
        if answer.status not in (200, 201) or not answer.text("client_id"):
            if provider.is_guessed:
                raise Fault("could not be found", detail=f"The server publishes no OAuth metadata. {_WITH_URLS}")
            said = storable(answer.text("error_description"), 300)
            raise Fault(f"did not register Toolweir ({answer.error})", detail=f"{said} {BY_HAND}".strip())
    stated, until = answer.text("token_endpoint_auth_method"), answer.body.get("client_secret_expires_at")
    secret = "" if stated == PUBLIC else answer.text("client_secret")
    expires_at = datetime.fromtimestamp(until, UTC) if secret and type(until) is int and 0 < until < 2**33 else None
    method = stated if stated in (BASIC, FORM) else ""
    # With what was asked for, since asking for that again would gain nothing.
    limit = answer.text("scope") and scopes(answer.text("scope"), scope)
    return Registration(answer.text("client_id"), secret, method, expires_at, limit)
