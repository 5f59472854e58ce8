"""Where the toolkit asks us."""

from typing import Any

from django.db import transaction
from oauth2_provider.cimd import SafeMetadataFetcher
from oauth2_provider.models import AccessToken, RefreshToken
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.oauth2 import InvalidGrantError

from registry.encryption import new_token, token_hash
from registry.policy.text.jsontext import Json
from registry.selectors.identity.credentials import consenting_agent
from registry.services.releases.state import announce_live_change

GRANT_TYPES = ("authorization_code", "refresh_token")


def mint_token(request: Any) -> str:
    return new_token("two")


def with_our_grants(metadata: Json) -> Json:
    """Clients list every grant that they know, and the toolkit refuses those that list two."""
    asked = metadata.get("grant_types")
    return (
        metadata | {"grant_types": [it for it in asked if it in GRANT_TYPES]} if isinstance(asked, list) else metadata
    )


class MetadataFetcher(SafeMetadataFetcher):  # type: ignore[misc]
    def fetch(self, client_id: str) -> tuple[Json, int]:
        metadata, seconds = super().fetch(client_id)
        return with_our_grants(metadata), seconds


class Validator(OAuth2Validator):  # type: ignore[misc]
    """Processes keep tokens that they have checked, so each way of ending one is announced to them."""

    def validate_scopes(
        self, client_id: str, scopes: list[str], client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        """Scopes decide nothing here: the role that the person gave does."""
        return True

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        family = RefreshToken.objects.filter(token_checksum=token_hash(refresh_token)).values("token_family")
        standing = AccessToken.objects.filter(refresh_token__token_family__in=family)
        had_tokens, is_valid = standing.exists(), super().validate_refresh_token(refresh_token, client, request)
        if had_tokens and not is_valid and not standing.exists():
            announce_live_change()
        return bool(is_valid)

    def revoke_token(self, token: str, token_type_hint: str, request: Any, *args: Any, **kwargs: Any) -> None:
        own = AccessToken.objects.filter(application=request.client)
        count = own.count()
        super().revoke_token(token, token_type_hint, request)
        if own.count() < count:
            announce_live_change()

    @transaction.atomic
    def save_bearer_token(self, token: Json, request: Any, *args: Any, **kwargs: Any) -> None:
        # Of two requests that bring one refresh token at once, only the first gets an answer.
        used = getattr(request, "refresh_token_instance", None)
        if used and not RefreshToken.objects.select_for_update().filter(pk=used.pk, revoked=None):
            raise InvalidGrantError(request=request)
        super().save_bearer_token(token, request)
        if consenting_agent(request.user.pk, request.client.client_id, request.resource) is None:
            raise InvalidGrantError("The person's consent has ended. Sign in again.", request=request)
