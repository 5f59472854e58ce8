"""Who is calling. A person's API token counts, and no cookie. An agent's key counts only on the routes of runs."""

from typing import Any

from django.contrib.auth.models import AnonymousUser, User
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from registry.encryption import token_hash
from registry.policy.http import bearer_token
from registry.selectors.identity.credentials import Credential, find_credential
from registry.services.identity.accounts import user_of_api_token
from registry.services.runs.lifecycle import require_runs

_FIX = "Make one on your account page, or with `toolweir token create USER`."


class ApiTokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None]:
        if not (token := bearer_token(request.headers.get("Authorization", "").strip())):
            raise AuthenticationFailed(f"Send an API token as `Authorization: Bearer <token>`. {_FIX}")
        user = user_of_api_token(token)
        if user is None:
            raise AuthenticationFailed(f"This is not a working API token; agent keys are for /mcp. {_FIX}")
        return user, None

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="Toolweir"'


class ApiTokenScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = ApiTokenAuthentication
    name = "apiToken"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": f"A person's API token. {_FIX}"}


class RunAuthentication(BaseAuthentication):
    """For a route with an operation that is `for_runs`. What it does not know is left to ApiTokenAuthentication."""

    def authenticate(self, request: Request) -> tuple[AnonymousUser, Credential] | None:
        operations = request.parser_context["view"].operations
        served = operations.get("get" if request.method == "HEAD" else str(request.method).lower())
        if served is None or not served.for_runs:
            return None
        scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() == "bearer" and (credential := find_credential(token_hash(token.strip()))):
            require_runs(credential)
            return AnonymousUser(), credential
        if user_of_api_token(token.strip()) is None:
            raise AuthenticationFailed(
                "Send a run's token or an orchestrator's key as `Authorization: Bearer <token>`. Neither works once "
                f"the key is revoked or has expired. To read or end a run, an API token will do. {_FIX}"
            )
        return None

    def authenticate_header(self, request: Request) -> str:
        return 'Bearer realm="Toolweir"'


class RunScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = RunAuthentication
    name = "runCredential"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "An orchestrator's key, or a run's token."}
