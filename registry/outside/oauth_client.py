"""Asks an upstream's authorisation server for tokens."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote_plus, urlencode

from registry.policy.text.jsontext import loads, storable
from registry.policy.upstreams.credentials import OAuthClient
from registry.upstreams.faults import Fault, explain
from registry.upstreams.http_api.credentials import basic_token
from registry.upstreams.protocol import Target, Unavailable

TIMEOUT_SECONDS = 15
_NO_LONGER_GOOD = ("invalid_grant", "unauthorized_client", "bad_refresh_token")


class GrantRefused(Unavailable):
    """The code or the refresh token will never work, so the person must connect again."""


@dataclass(frozen=True)
class Tokens:
    access: str = field(repr=False)
    refresh: str = field(repr=False)
    seconds: float | None


def is_sendable(token: Any) -> bool:
    return isinstance(token, str) and 0 < len(token) <= 16_000 and token.isascii() and token.isprintable()


def request_tokens(target: Target, client: OAuthClient, **grant: str | None) -> Tokens:
    """Blocks. It raises Unavailable, because whatever went wrong, the upstream itself was not called."""
    form = {name: value for name, value in {**grant, "resource": client.resource}.items() if value}
    try:
        with ThreadPoolExecutor(1) as thread:
            status, answer = thread.submit(asyncio.run, _post(target, client, form)).result()
    except (Fault, TimeoutError) as fault:
        cause, detail = (fault.cause, fault.detail) if isinstance(fault, Fault) else ("did not answer in time", "")
        raise explain(Fault(f"has an authorisation server that {cause}", detail=detail), target) from None
    if status == 200 and is_sendable(answer.get("access_token")):
        seconds = str(answer.get("expires_in")).partition(".")[0]
        lifetime = min(int(seconds), 10**8) if seconds.isdecimal() and len(seconds) < 20 else None
        return Tokens(answer["access_token"], str(answer.get("refresh_token") or ""), lifetime or None)
    code = storable(str(answer.get("error") or f"HTTP {status}"), 60)
    hidden = replace(target, secrets=(*target.secrets, *(it for it in form.values() if len(it) > 20)))
    error = explain(Fault(f"has an authorisation server that gave no token ({code})"), hidden)
    raise GrantRefused(str(error)) if code in _NO_LONGER_GOOD else error


async def _post(target: Target, client: OAuthClient, form: dict[str, str]) -> tuple[int, dict[str, Any]]:
    from registry.upstreams.net.http import read_body  # aiohttp is slow to load.
    from registry.upstreams.net.web import WebClient

    headers = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
    if target.client_secret:
        headers["authorization"] = f"Basic {basic_token(*map(quote_plus, (client.client_id, target.client_secret)))}"
    else:
        form = form | {"client_id": client.client_id}
    server = Target(target.name, "url", url=client.token_url, from_operator=target.from_operator)
    async with asyncio.timeout(TIMEOUT_SECONDS), aclosing(WebClient(server)) as web:
        response = await web.send("POST", web.url, headers, urlencode(form).encode())  # It follows no redirect.
        async with response:
            body, answer = await read_body(response), None
    with suppress(ValueError):
        answer = loads(body)
    return response.status, answer if isinstance(answer, dict) else {}
