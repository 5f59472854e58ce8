"""Who is calling. Only a person's API token counts: no cookie, and no agent key."""

from typing import Any

from django.contrib.auth.models import User
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from registry.services.accounts import user_of_api_token

_FIX = "Make one on your account page, or with `toolweir token create USER`."


class ApiTokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None]:
        scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise AuthenticationFailed(f"Send an API token as `Authorization: Bearer <token>`. {_FIX}")
        user = user_of_api_token(token.strip())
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
