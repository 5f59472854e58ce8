"""What a client calls by itself: discovery, registration and tokens."""

from typing import Any, cast

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt
from oauth2_provider import views
from oauth2_provider.models import Application, Grant
from oauth2_provider.settings import oauth2_settings

from console.oauth.clients import GRANT_TYPES, NoRedirect, as_offered
from console.web.access import public
from registry.policy.errors import Refused
from registry.policy.text.jsontext import Json, dumps, loads
from registry.services.identity.throttles import take_try
from registry.services.releases.state import announce_live_change

_LARGEST_REQUEST = 16 * 1024
_NO_STORE = {"Cache-Control": "no-store"}


def issuer_of(request: HttpRequest) -> str:
    return f"{request.scheme}://{request.get_host()}{settings.PUBLIC_PATH}"


def _error(code: str, description: str, status: int = 400) -> JsonResponse:
    return JsonResponse({"error": code, "error_description": description}, status=status)


def _is_unfit(request: HttpRequest) -> bool:
    return len(request.body) > _LARGEST_REQUEST or any(it in request.body for it in (b"%00", b"\0", b"\\u0000"))


@public
def resource_metadata(request: HttpRequest, scene: str = "") -> HttpResponseBase:
    issuer = issuer_of(request)
    document = {
        "resource": f"{issuer}/mcp/{scene}".removesuffix("/"),
        "resource_name": "Toolweir",
        "authorization_servers": [issuer],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["mcp"],
    }
    return JsonResponse(document, headers={"Access-Control-Allow-Origin": "*"})


server_metadata = public(views.OAuthServerMetadataView.as_view())


@public
def openid_metadata(request: HttpRequest) -> HttpResponseBase:
    """The same, at the one address that clients try below a sub-path, with the fields that they require there."""
    document = loads(cast(HttpResponse, server_metadata(request)).content) | {
        "issuer": issuer_of(request),
        "jwks_uri": request.build_absolute_uri(reverse("oauth2_provider:key-set")),
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [],
    }
    return JsonResponse(document, headers={"Access-Control-Allow-Origin": "*"})


@public
def key_set(request: HttpRequest) -> HttpResponseBase:
    from registry.services.upstreams import statements

    return JsonResponse(statements.key_set(), headers={"Cache-Control": "max-age=300"})


@public
@csrf_exempt
def register(request: HttpRequest, **client: Any) -> HttpResponseBase:
    asked: Json = {}
    if request.method in ("POST", "PUT"):
        try:
            take_try("register", request.META.get("REMOTE_ADDR"), tries=100, minutes=10, refusal="Too many clients.")
            metadata = None if _is_unfit(request) else loads(request.body)
            if not isinstance(metadata, dict) or not str(metadata.get("client_name") or "").isprintable():
                raise ValueError
            asked = as_offered(metadata, tuple(oauth2_settings.OAUTH2_TOKEN_ENDPOINT_AUTH_METHODS_SUPPORTED))
        except NoRedirect as error:
            return _error("invalid_redirect_uri", str(error))
        except Refused as refusal:
            return _error("temporarily_unavailable", str(refusal), 429)
        except ValueError:
            return _error("invalid_client_metadata", "Send a JSON object of up to 16 KiB, with printable text.")
        request._body = dumps(asked).encode()
    view = views.DynamicClientRegistrationManagementView if client else views.DynamicClientRegistrationView
    response: HttpResponse = view.as_view()(request, **client)
    if request.method == "DELETE" and response.status_code == 204:
        announce_live_change()
    if response.status_code in (200, 201) and request.method != "OPTIONS":
        return JsonResponse(_completed(loads(response.content), asked), status=response.status_code, headers=_NO_STORE)
    return response


def _completed(registered: Json, asked: Json) -> Json:
    """With what RFC 7591 asks for and the toolkit leaves out."""
    created = Application.objects.filter(client_id=registered["client_id"]).values_list("created", flat=True).first()
    more: Json = {"response_types": ["code"], "client_id_issued_at": int(created.timestamp()) if created else 0}
    if registered["token_endpoint_auth_method"] != "none":
        more["client_secret_expires_at"] = 0
        more["token_endpoint_auth_method"] = asked.get("token_endpoint_auth_method", "client_secret_basic")
    return registered | more


@public
@csrf_exempt
def token(request: HttpRequest, revokes: bool = False) -> HttpResponseBase:
    if _is_unfit(request):
        return _error("invalid_request", "The request is too large, or holds a NUL character.")
    if not revokes and request.POST.getlist("grant_type") not in ([it] for it in GRANT_TYPES):
        return _error("unsupported_grant_type", f"The grant types are {' and '.join(GRANT_TYPES)}.")
    try:
        response: HttpResponseBase = (views.RevokeTokenView if revokes else views.TokenView).as_view()(request)
    except Grant.DoesNotExist:  # The toolkit reads a code several times, and another request used it in between.
        return _error("invalid_grant", "The code has been used.")
    return response
