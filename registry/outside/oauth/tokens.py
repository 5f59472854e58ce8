"""Asks an upstream's authorisation server for tokens."""

from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote_plus, urlencode

from registry.outside.oauth.discovery import BASIC, FORM
from registry.outside.oauth.exchange import Answer, ask, blaming
from registry.policy.http import scopes
from registry.upstreams.faults import Fault, explain
from registry.upstreams.http_api.credentials import basic_token
from registry.upstreams.protocol import Target, Unavailable

_NO_LONGER_GOOD = ("invalid_grant", "unauthorized_client", "bad_refresh_token", "invalid_refresh_token")


class GrantRefused(Unavailable):
    """The code or the refresh token will never work, so the person must connect again."""


class ClientRefused(Unavailable):
    """The server does not know the client, or its secret."""


@dataclass(frozen=True)
class TokenClient:
    """Where tokens come from, and who asks for them."""

    token_url: str
    client_id: str
    resource: str = ""
    secret: str = field(default="", repr=False)
    auth_method: str = ""
    """How the secret is sent. While that is not known, both ways are tried."""


@dataclass(frozen=True)
class Tokens:
    access: str = field(repr=False)
    refresh: str = field(default="", repr=False)
    seconds: float | None = None
    scope: str = ""
    auth_method: str = ""
    """The one that worked."""


def is_sendable(token: Any) -> bool:
    return isinstance(token, str) and 0 < len(token) <= 16_000 and token.isascii() and token.isprintable()


def request_tokens(target: Target, client: TokenClient, *, from_operator: bool, **grant: str | None) -> Tokens:
    form = {name: value for name, value in {**grant, "resource": client.resource}.items() if value}
    refusals = []
    for method in (client.auth_method,) if client.auth_method or not client.secret else (BASIC, FORM):
        with blaming(target):
            answer = _post(client, method, form, from_operator)
        if answer.status == 200 and is_sendable(answer.body.get("access_token")):
            return _tokens_in(answer, method)
        refusals.append(answer.error)
        if answer.error == "invalid_grant" or answer.status == 429 or answer.status >= 500:
            break
    code = refusals[-1] if refusals[-1] in _NO_LONGER_GOOD else refusals[0]
    secrets = (*target.secrets, client.secret, *(it for it in form.values() if len(it) > 20))
    error = explain(Fault(f"has an authorisation server that gave no token ({code})"), replace(target, secrets=secrets))
    if answer.status == 429 or answer.status >= 500:
        raise error
    # The second is what version 1 of the Python SDK says of a client that it has forgotten.
    if code == "invalid_client" or (code, answer.status) == ("unauthorized_client", 401):
        raise ClientRefused(str(error))
    raise GrantRefused(str(error)) if code in _NO_LONGER_GOOD else error


def _post(client: TokenClient, method: str, form: dict[str, str], from_operator: bool) -> Answer:
    headers = {"content-type": "application/x-www-form-urlencoded"}
    if client.secret and method == BASIC:
        headers["authorization"] = f"Basic {basic_token(quote_plus(client.client_id), quote_plus(client.secret))}"
    else:
        form = form | {"client_id": client.client_id} | ({"client_secret": client.secret} if client.secret else {})
    return ask(client.token_url, from_operator=from_operator, headers=headers, body=urlencode(form))


def _tokens_in(answer: Answer, method: str) -> Tokens:
    seconds = str(answer.body.get("expires_in")).partition(".")[0]
    lifetime = min(int(seconds), 10**8) if seconds.isdecimal() and len(seconds) < 20 else None
    granted = scopes(answer.text("scope").replace(",", " "))  # GitHub and Slack write commas.
    return Tokens(answer.text("access_token"), answer.text("refresh_token"), lifetime or None, granted, method)
