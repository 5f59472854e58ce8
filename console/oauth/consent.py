"""The page on which a person lets a client act for them, in one role."""

import re
from typing import Any
from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from oauth2_provider.exceptions import FatalClientError, OAuthToolkitError
from oauth2_provider.models import Application
from oauth2_provider.oauth2_backends import get_oauthlib_core
from oauthlib.common import add_params_to_uri

from console.oauth.clients import problem_with_document
from console.oauth.endpoints import issuer_of
from console.web.access import leading_elsewhere, requires
from registry.policy.config.fields import NAME_PATTERN
from registry.policy.errors import Invalid
from registry.policy.http import LOOPBACK_NAMES
from registry.policy.text.jsontext import Json
from registry.policy.tools.surface import surface
from registry.selectors.identity.people import held_roles
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.teams import grants
from registry.services.access import Ability, Actor
from registry.services.identity.consents import give_consent


class _Refusal(Exception):
    """An OAuth error and its description, for the client."""


@requires(Ability.SELF, asks_again=True)
def consent(request: HttpRequest, actor: Actor) -> HttpResponse:
    core = get_oauthlib_core()
    try:
        scopes, asked = core.validate_authorization_request(request)
    except (FatalClientError, ValueError) as error:
        cause = error.oauthlib_error.description if isinstance(error, FatalClientError) else "It is malformed."
        cause = problem_with_document(request.GET.get("client_id", "")) or cause
        raise Invalid(f"The client's request cannot be used. {cause} Start again from the client.") from None
    except OAuthToolkitError as error:
        problem = error.oauthlib_error
        return _back(request, problem.redirect_uri, problem.error, problem.description)
    try:
        resource, scene = _checked(request, asked)
        client = Application.objects.get(client_id=asked["client_id"])
        if request.method != "POST":
            return leading_elsewhere(
                render(request, "identity/accounts/consent.html", _context(actor, client, asked, scene))
            )
        if "allow" not in request.POST:
            raise _Refusal("access_denied", "The person declined.")
    except _Refusal as refusal:
        return _back(request, asked["redirect_uri"], *refusal.args)
    chosen = {"role": request.POST.get("role", ""), "scene": scene or request.POST.get("scene", "")}
    give_consent(actor=actor, client_id=client.client_id, client_name=client.name, resource=resource, **chosen)
    return _redirect(core.create_authorization_response(request, scopes, asked | {"resource": [resource]}, True)[0])


def _checked(request: HttpRequest, asked: Json) -> tuple[str, str]:
    """The resource that the tokens will be bound to, and the scene that it names."""
    redirect = urlsplit(asked["redirect_uri"])
    if redirect.scheme == "http" and redirect.hostname not in LOOPBACK_NAMES:
        raise Invalid("The client wants to be answered over plain HTTP on another machine, which is not allowed.")
    if asked.get("code_challenge_method") != "S256" or not re.fullmatch(
        r"[\w-]{43}", asked["code_challenge"], re.ASCII
    ):
        raise _Refusal("invalid_request", "Use PKCE with the method S256.")
    ours = f"{issuer_of(request)}/mcp"
    resource, *others = request.GET.getlist("resource") or [ours]
    found = re.fullmatch(rf"(?i:{re.escape(ours)})(?:/({NAME_PATTERN}))?/?", resource)
    if others or not found or (found[1] and found[1] not in live_snapshot().scenes):
        raise _Refusal("invalid_target", f"Tokens are issued only for {ours} and its published scenes.")
    return resource, found[1] or ""


def _context(actor: Actor, client: Application, asked: Json, scene: str) -> dict[str, Any]:
    assert actor.user is not None
    live, roles = grants.served().snapshot, []
    for name in (name for name in held_roles(actor.user) if name in live.roles):
        effects = [served.tool.effect for served in surface(live, name, scene or None).held]
        roles.append((name, live.roles[name].description, len(effects), len(effects) - effects.count("read")))
    redirect = urlsplit(asked["redirect_uri"])
    return {
        "client": client,
        "vouched_by": urlsplit(client.client_id).hostname,
        "returns_to": redirect.hostname if redirect.scheme == "https" else None,
        "roles": sorted(roles, key=lambda role: (role[3], role[2])),
        "scene": scene,
        "scenes": list(live.scenes),
    }


def _back(request: HttpRequest, uri: str, error: str, description: str) -> HttpResponse:
    answer = {
        "error": error,
        "error_description": description,
        "state": request.GET.get("state"),
        "iss": issuer_of(request),
    }
    return _redirect(add_params_to_uri(uri, [(name, value) for name, value in answer.items() if value]))


def _redirect(uri: str) -> HttpResponse:
    """Django's own redirect refuses the schemes of desktop programs. The toolkit has checked this address."""
    return HttpResponse(status=302, headers={"Location": uri})
