"""What we serve, and where we accept more than the RFCs ask for because Okta and Entra send it."""

from typing import Annotated, Any, ClassVar

import scim2_models as scim
from pydantic import Field, model_validator
from scim2_models.resources.resource import AnyExtension

MOST_RESULTS = 200


class Email(scim.Email):
    """Any text: a directory's address at `corp.local` must not keep a leaver from being removed."""

    value: str | None = None


class User(scim.User[AnyExtension]):
    """A person who uses Toolweir."""

    emails: list[Email] | None = None  # type: ignore[assignment]
    Emails: ClassVar[type[scim.ComplexAttribute]] = Email


class Manager(scim.Manager):
    """Entra gives only an id, and gives it bare."""

    value: Annotated[str | None, scim.CaseExact.true] = None
    ref: scim.Reference["User"] | None = Field(None, serialization_alias="$ref", validation_alias="$ref")  # type: ignore[assignment, type-arg]
    display_name: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_an_id(cls, given: Any) -> Any:
        return {"value": given or None} if isinstance(given, str) else given


class EnterpriseUser(scim.EnterpriseUser):
    """Kept as it is sent, and not used."""

    manager: Manager | None = None


Person: Any = User[EnterpriseUser]
Group = scim.Group

PROVIDER = scim.ScimProvider(
    models=[User, EnterpriseUser, Group],
    resource_types=[scim.ResourceType.from_resource(Person), scim.ResourceType.from_resource(Group)],
    config=scim.ServiceProviderConfig(
        patch=scim.Patch(supported=True),
        filter=scim.Filter(supported=True, max_results=MOST_RESULTS),
        bulk=scim.Bulk(supported=False, max_operations=0, max_payload_size=0),
        change_password=scim.ChangePassword(supported=False),
        sort=scim.Sort(supported=False),
        etag=scim.ETag(supported=False),
        authentication_schemes=[
            scim.AuthenticationScheme(
                type=scim.AuthenticationScheme.Type.oauthbearertoken,
                name="Bearer token",
                description="A SCIM token, or an admin's API token.",
            )
        ],
    ),
    policy=scim.ScimPolicy(
        unknown=scim.ScimPolicy.Unknown.ignore,
        remove_value_as_filter=scim.ScimPolicy.RemoveValue.apply,
        unmatched_path_filter=scim.ScimPolicy.UnmatchedPathFilter.create,
    ),
)
