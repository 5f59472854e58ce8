"""What a client calls by itself: discovery, registration and tokens."""

from typing import Any

from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from oauth2_provider import views

from console.oauth.rules import GRANT_TYPES, with_our_grants
from console.web.access import public
from registry.policy.errors import Refused
from registry.policy.text.jsontext import dumps, loads
from registry.services.identity.throttles import take_try
from registry.services.releases.state import announce_live_change

_LARGEST_REQUEST = 16 * 1024


def origin_of(request: HttpRequest) -> str:
    return f"{request.scheme}://{request.get_host()}"


def _error(code: str, description: str, status: int = 400) -> JsonResponse:
    return JsonResponse({"error": code, "error_description": description}, status=status)


def _is_unfit(request: HttpRequest) -> bool:
    return len(request.body) > _LARGEST_REQUEST or any(it in request.body for it in (b"%00", b"\0", b"\\u0000"))


@public
def resource_metadata(request: HttpRequest, scene: str = "") -> HttpResponseBase:
    origin = origin_of(request)
    document = {
        "resource": f"{origin}/mcp/{scene}".removesuffix("/"),
        "resource_name": "Toolweir",
        "authorization_servers": [origin],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["mcp"],
    }
    return JsonResponse(document, headers={"Access-Control-Allow-Origin": "*"})


server_metadata = public(views.OAuthServerMetadataView.as_view())


@public
def key_set(request: HttpRequest) -> HttpResponseBase:
    from registry.services.upstreams import statements

    return JsonResponse(statements.key_set(), headers={"Cache-Control": "max-age=300"})


@public
@csrf_exempt
def register(request: HttpRequest, **client: Any) -> HttpResponseBase:
    if request.method in ("POST", "PUT"):
        try:
            take_try("register", request.META.get("REMOTE_ADDR"), tries=100, minutes=10, refusal="Too many clients.")
            metadata = None if _is_unfit(request) else loads(request.body)
            if not isinstance(metadata, dict) or not str(name := metadata.get("client_name") or "").isprintable():
                raise ValueError
            if not str(metadata.get("redirect_uris")).isascii() or "\\ud" in str(metadata.get("redirect_uris")):
                raise ValueError
        except Refused as refusal:
            return _error("temporarily_unavailable", str(refusal), 429)
        except ValueError:
            return _error("invalid_client_metadata", "Send a JSON object of up to 16 KiB, with printable text.")
        request._body = dumps(with_our_grants(metadata) | {"client_name": str(name)}).encode()
    view = views.DynamicClientRegistrationManagementView if client else views.DynamicClientRegistrationView
    response: HttpResponseBase = view.as_view()(request, **client)
    if request.method == "DELETE" and response.status_code == 204:
        announce_live_change()
    return response


@public
@csrf_exempt
def token(request: HttpRequest, revokes: bool = False) -> HttpResponseBase:
    if _is_unfit(request):
        return _error("invalid_request", "The request is too large, or holds a NUL character.")
    if not revokes and request.POST.getlist("grant_type") not in ([it] for it in GRANT_TYPES):
        return _error("unsupported_grant_type", f"The grant types are {' and '.join(GRANT_TYPES)}.")
    response: HttpResponseBase = (views.RevokeTokenView if revokes else views.TokenView).as_view()(request)
    return response
