"""Where the toolkit asks us."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac
from oauth2_provider.models import AccessToken, RefreshToken
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.oauth2 import InvalidGrantError

from registry.encryption import new_token, token_hash
from registry.policy.text.jsontext import Json
from registry.selectors.identity.credentials import consenting_agent
from registry.services.releases.state import announce_live_change

REUSE_WINDOW = timedelta(seconds=60)
"""A refresh token that comes again this soon is a second window of the same client, or a retry, and no thief."""


def mint_token(request: Any) -> str:
    return new_token("two")


class Validator(OAuth2Validator):  # type: ignore[misc]
    """Processes keep tokens that they have checked, so each way of ending one is announced to them."""

    def validate_scopes(
        self, client_id: str, scopes: list[str], client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        """Scopes decide nothing here: the role that the person gave does."""
        return True

    def is_within_original_scope(self, *args: Any, **kwargs: Any) -> bool:
        """So a refresh may name others than the sign-in did."""
        return True

    @transaction.atomic
    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        # Locked, or another window could use it between this look and the toolkit's, which would end the sign-in.
        known = RefreshToken.objects.filter(token_checksum=token_hash(refresh_token))
        used = known.select_for_update().first()
        if used and used.application_id == client.pk and _just_given_for(used):
            request.user, request.refresh_token, request.refresh_token_instance = used.user, refresh_token, used
            return True
        standing = AccessToken.objects.filter(refresh_token__token_family__in=known.values("token_family"))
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
        if getattr(request, "refresh_token_instance", None) is None:
            super().save_bearer_token(token, request)
        else:
            self._rotate(token, request)
        if consenting_agent(request.user.pk, request.client.client_id, request.resource) is None:
            raise InvalidGrantError("The person's consent has ended. Sign in again.", request=request)

    def _rotate(self, token: Json, request: Any) -> None:
        """Windows that race all get the same pair. It is derived from the old token, since we keep only hashes."""
        used = RefreshToken.objects.select_for_update().filter(pk=request.refresh_token_instance.pk).first()
        pair = {kind: _successor(kind, request.refresh_token) for kind in ("access_token", "refresh_token")}
        token.update(pair)
        if used and used.revoked is None:
            super().save_bearer_token(token, request)
        elif used and (given := _just_given_for(used)) and given.token_checksum == token_hash(pair["access_token"]):
            self._check_and_set_request_resource(request)
            token.update(scope=given.scope, expires_in=int((given.expires - timezone.now()).total_seconds()))
        else:
            raise InvalidGrantError(request=request)


def _successor(kind: str, refresh_token: str) -> str:
    return f"two_{salted_hmac(f'oauth.{kind}', refresh_token, algorithm='sha256').hexdigest()}"


def _just_given_for(used: RefreshToken) -> AccessToken | None:
    """Gone once its own refresh token is used, or the sign-in is ended."""
    is_recent = used.revoked is not None and used.revoked > timezone.now() - REUSE_WINDOW
    return AccessToken.objects.filter(source_refresh_token=used).first() if is_recent else None
