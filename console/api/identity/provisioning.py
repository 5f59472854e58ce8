"""The tokens with which an identity provider uses /scim/v2/."""

from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape
from registry.models import ScimToken
from registry.policy.config.fields import Entry
from registry.selectors.identity.provisioning import scim_tokens
from registry.services.access import Ability, Actor
from registry.services.identity import provisioning


class ScimTokenSerializer(ModelShape):
    class Meta:
        model = ScimToken
        exclude = ["token_hash"]


class ScimTokenWithSecretSerializer(ScimTokenSerializer):
    token = serializers.CharField(help_text="Shown only now.")


class NewScimToken(Entry):
    label: str = Field("", description="What it is for.")


@listing(ScimTokenSerializer, ability=Ability.ADMINISTER)
def list_scim_tokens() -> QuerySet[ScimToken]:
    """The tokens that work at /scim/v2/, besides admins' API tokens."""
    return scim_tokens()


@operation(Ability.ADMINISTER, takes=NewScimToken, returns=ScimTokenWithSecretSerializer, status=201)
def create_scim_token(actor: Actor, body: NewScimToken) -> ScimToken:
    """Make a token for an identity provider. It works nowhere else, and outlasts whoever made it."""
    token, secret = provisioning.create_scim_token(actor=actor, label=body.label)
    vars(token).update(token=secret)
    return token


@operation(Ability.ADMINISTER)
def revoke_scim_token(actor: Actor, id: int) -> None:
    """End it at once."""
    provisioning.revoke_scim_token(actor=actor, token_id=id)


urlpatterns = [
    route("scim-tokens/", get=list_scim_tokens, post=create_scim_token),
    route("scim-tokens/<row:id>/", delete=revoke_scim_token),
]
