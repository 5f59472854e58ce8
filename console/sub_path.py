"""Serving under the path in TOOLWEIR_PUBLIC_URL, whether the proxy in front passes it on or takes it off."""

from django.conf import settings
from starlette.types import Scope

_METADATA = ("oauth-protected-resource", "oauth-authorization-server", "openid-configuration")


def without_prefix(scope: Scope) -> Scope:
    """As the request would be at the root. Our own routing reads this."""
    if not (prefix := settings.PUBLIC_PATH):
        return scope
    # RFC 8414 and RFC 9728 put the path after the well-known name.
    for start in ("", *(f"/.well-known/{name}" for name in _METADATA)):
        if f"{scope['path']}/".startswith(f"{start}{prefix}/"):
            return {**scope, "path": start + scope["path"].removeprefix(start + prefix) or "/"}
    return scope


def with_prefix(scope: Scope) -> Scope:
    """As the browser sees it. Django builds forms' and redirects' addresses from this."""
    return {**scope, "path": settings.PUBLIC_PATH + scope["path"]} if settings.PUBLIC_PATH else scope
