"""What a request must pass before its body is read: Host, Origin, a credential, and a scene that exists."""

import re
from dataclasses import replace
from functools import lru_cache
from urllib.parse import urlsplit

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from registry.gateway.clients.exchange import Exchange, HttpError
from registry.gateway.runtime.live import LiveView
from registry.gateway.runtime.streams import RequestContext
from registry.policy.config.fields import NAME_PATTERN
from registry.policy.http import LOOPBACK_NAMES, bearer_token
from registry.policy.text.jsontext import storable


def check_host_and_origin(exchange: Exchange) -> None:
    """Keeps a web page from reaching the endpoint through its visitor's browser. Django's checks do not cover it."""
    if not _is_among(exchange.headers.get("host", ""), tuple(settings.ALLOWED_HOSTS)):
        raise HttpError(421, "This server does not answer to that Host. Set TOOLWEIR_PUBLIC_URL to the address in use.")
    origin = exchange.headers.get("origin")
    if origin is not None and not is_allowed_origin(origin):
        raise HttpError(403, "Requests from that Origin are not allowed. To allow it, set TOOLWEIR_ALLOWED_ORIGINS.")


def is_allowed_origin(origin: str) -> bool:
    return origin == settings.PUBLIC_ORIGIN or origin in settings.ALLOWED_ORIGINS or _is_local_page(origin)


@lru_cache(maxsize=64)
def _is_among(host: str, allowed: tuple[str, ...]) -> bool:
    return validate_host(split_domain_port(host)[0], allowed)


def _is_local_page(origin: str) -> bool:
    try:
        return settings.LISTENS_ON_LOOPBACK and urlsplit(origin).hostname in LOOPBACK_NAMES
    except ValueError:
        return False


def _challenge(exchange: Exchange) -> str:
    """Tells a client where to find the authorisation server."""
    scope = exchange.scope
    path = found[0] if (found := re.match(rf"/mcp(/{NAME_PATTERN})?", scope["path"])) else "/mcp"
    base = f"{scope['scheme']}://{exchange.headers['host']}{settings.PUBLIC_PATH}"
    metadata = f"{base}/.well-known/oauth-protected-resource{path}"
    return f'Bearer realm="toolweir", resource_metadata="{metadata}"'


async def authenticate(view: LiveView, exchange: Exchange) -> RequestContext:
    if not (credential := bearer_token(exchange.headers.get("authorization", ""))):
        message = "Sign in with OAuth, or send an agent key in the header 'Authorization: Bearer <key>'."
        raise HttpError(401, message, headers={"www-authenticate": _challenge(exchange)})
    live = await view.current()
    caller = await view.authenticate(live, credential)
    if caller is None:
        message = "This key or token is unknown, expired or revoked. Sign in again, or ask an admin for a new key."
        raise HttpError(401, message, headers={"www-authenticate": f'{_challenge(exchange)}, error="invalid_token"'})

    if scene := exchange.scope["path"].removeprefix("/mcp").strip("/"):
        if scene not in live.snapshot.scenes:
            raise HttpError(404, f"There is no published scene {storable(scene, 80)!r}. Check the URL, or use /mcp.")
        caller = replace(caller, scenes=(*caller.scenes, scene))
    return RequestContext(live, caller, credential)
