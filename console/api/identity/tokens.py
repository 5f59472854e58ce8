"""A person's own API tokens."""

from django.contrib.auth.models import User
from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape
from registry.encryption import token_hash
from registry.models import ApiToken
from registry.policy.config.fields import Entry
from registry.policy.errors import NotFound
from registry.selectors.identity.people import api_tokens
from registry.services.access import Ability, Actor, Scope
from registry.services.identity.accounts import create_api_token, revoke_api_token


class TokenSerializer(ModelShape):
    class Meta:
        model = ApiToken
        exclude = ["user", "token_hash"]


class TokenWithSecretSerializer(TokenSerializer):
    token = serializers.CharField(help_text="Shown only now.")


class NewToken(Entry):
    label: str = Field("", max_length=100)


def _own(user: User, pk: int) -> ApiToken:
    token = api_tokens(user).filter(pk=pk).first()
    if token is None:
        raise NotFound("API token of yours with the id", pk)
    return token


@listing(TokenSerializer, scope=Scope.TEAMS)
def list_tokens(user: User) -> QuerySet[ApiToken]:
    """Your API tokens."""
    return api_tokens(user)


@operation(Ability.VIEW, scope=Scope.TEAMS, takes=NewToken, returns=TokenWithSecretSerializer, status=201)
def create_token(actor: Actor, user: User, body: NewToken) -> ApiToken:
    """Make a token that may do whatever you may."""
    secret = create_api_token(actor=actor, user=user, label=body.label)
    token = api_tokens(user).get(token_hash=token_hash(secret))
    vars(token).update(token=secret)
    return token


@operation(Ability.VIEW, scope=Scope.TEAMS, returns=TokenSerializer)
def get_token(user: User, id: int) -> ApiToken:
    """One of your tokens."""
    return _own(user, id)


@operation(Ability.VIEW, scope=Scope.TEAMS)
def revoke_token(actor: Actor, user: User, id: int) -> None:
    """Stop one of your tokens."""
    revoke_api_token(actor=actor, token_id=_own(user, id).pk)


urlpatterns = [
    route("tokens/", get=list_tokens, post=create_token),
    route("tokens/<row:id>/", get=get_token, delete=revoke_token),
]
