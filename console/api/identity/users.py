from typing import Annotated

from django.contrib.auth.models import User
from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape, strings
from registry.models import Identity, SignInLink
from registry.policy.config.fields import Entry
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json
from registry.selectors.identity.agents import keys_made_by
from registry.selectors.identity.people import memberships_of, open_links, people, person_by_id
from registry.services.access import GROUPS, Ability, Actor
from registry.services.identity import accounts, links
from registry.services.identity.identities import set_identity

_GROUPS = f"Of {', '.join(GROUPS)}, and the reviewer groups that gates name. `groups/` lists them all."
_ROLES = "The agent roles that they may give to their MCP clients. Admins hold them all."
_TEAMS = "Their groups within teams, each as team:group, such as payments:editor."
Password = Annotated[str, Field(max_length=1000)]


class UserSerializer(ModelShape):
    groups = serializers.SerializerMethodField()
    roles = serializers.SerializerMethodField()
    teams = serializers.SerializerMethodField(help_text=_TEAMS)
    active = serializers.BooleanField(source="is_active")
    agent_count = serializers.IntegerField(help_text="Unrevoked keys that act for this person.")

    class Meta:
        model = User
        fields = [
            "id",
            "username",
            "email",
            "groups",
            "roles",
            "teams",
            "active",
            "agent_count",
            "date_joined",
            "last_login",
        ]

    def get_groups(self, user: User) -> list[str]:
        return sorted(group.name for group in user.groups.all())

    def get_teams(self, user: User) -> list[str]:
        return memberships_of(user)

    def get_roles(self, user: User) -> list[str]:
        return [grant.role for grant in user.role_grants.all()]


class UserDetailSerializer(UserSerializer):
    keys_made = serializers.SerializerMethodField(
        help_text="The working keys that they made for others or for nobody. Deactivating them ends none of these."
    )
    warnings = serializers.SerializerMethodField(help_text="What an admin should see to next.")

    class Meta(UserSerializer.Meta):
        fields = [*UserSerializer.Meta.fields, "keys_made", "warnings"]

    def get_keys_made(self, user: User) -> list[str]:
        return [agent.name for agent in keys_made_by(user)]

    def get_warnings(self, user: User) -> list[str]:
        return accounts.warnings_about(user)


class OpenLinkSerializer(ModelShape):
    class Meta:
        model = SignInLink
        fields = ["id", "created_by", "mailed_to", "expires_at"]


class GroupSerializer(Shape):
    name = serializers.CharField()
    built_in = serializers.BooleanField(help_text="The others give no ability: they only narrow who decides a request.")
    members = strings()


class LinkSerializer(Shape):
    url = serializers.URLField(help_text="Signs the person in once, to choose a password.")


class NewUser(Entry):
    username: str
    groups: list[str] = Field([], description=_GROUPS)
    roles: list[str] = Field([], description=_ROLES)
    teams: list[str] = Field([], description=_TEAMS)
    email: str = ""
    password: Password | None = Field(None, description="Without one, send the person a link.")


class UserEdit(Entry):
    groups: list[str] | None = Field(None, description=_GROUPS)
    roles: list[str] | None = Field(None, description=_ROLES)
    teams: list[str] | None = Field(None, description=_TEAMS)
    email: str | None = None
    active: bool | None = Field(None, description="False ends their keys, tokens, runs and requests for good.")
    base: Json | None = Field(None, description="These fields as you read them. Only what differs is then changed.")


class PasswordChange(Entry):
    current: Password
    password: Password


class IdentitySerializer(ModelShape):
    class Meta:
        model = Identity
        fields = ["upstream", "handle", "name"]


class NewIdentity(Entry):
    upstream: str
    handle: str = Field(description="The login or id by which the upstream's rows name them. Empty removes it.")
    name: str = ""


def _person(username: str) -> User:
    return person_by_id(accounts.find_user(username).pk)


@listing(UserSerializer, ability=Ability.ADMINISTER, groups=filters.text("One of the person's groups."))
def list_users(groups: str = "") -> QuerySet[User]:
    """The people who use the console."""
    if groups and groups not in (known := accounts.group_names()):
        raise Invalid(fields={"groups": f"There is no such group. The groups are {', '.join(known)}."})
    return people().filter(groups__name=groups) if groups else people()


@listing(GroupSerializer, ability=Ability.ADMINISTER)
def list_groups() -> list[Json]:
    """The console's groups, and the reviewer groups that gates name."""
    members = [(person.username, {group.name for group in person.groups.all()}) for person in people()]
    return [
        {"name": name, "built_in": name in GROUPS, "members": [who for who, groups in members if name in groups]}
        for name in accounts.group_names()
    ]


@operation(Ability.ADMINISTER, takes=NewUser, returns=UserDetailSerializer, status=201)
def create_user(actor: Actor, body: NewUser) -> User:
    """Add a person."""
    return person_by_id(accounts.create_user(actor=actor, **body.model_dump()).pk)


@operation(Ability.ADMINISTER, returns=UserDetailSerializer)
def get_user(username: str) -> User:
    """One person."""
    return _person(username)


@operation(Ability.ADMINISTER, takes=UserEdit, returns=UserDetailSerializer)
def edit_user(actor: Actor, username: str, body: UserEdit) -> User:
    """Set the given fields. People are deactivated, never deleted: the logs name them."""
    return person_by_id(accounts.update_user(actor=actor, username=username, **body.model_dump()).pk)


@operation(Ability.ADMINISTER, returns=LinkSerializer, status=201)
def invite_user(actor: Actor, username: str) -> Json:
    """Make a link that works once, for a day. Their earlier links stop working."""
    return {"url": links.link_for(links.create_sign_in_link(actor=actor, user=accounts.find_user(username)))}


@listing(OpenLinkSerializer, ability=Ability.ADMINISTER)
def list_user_links(username: str) -> QuerySet[SignInLink]:
    """The person's sign-in links that still work."""
    return open_links().filter(user=accounts.find_user(username))


@operation(Ability.ADMINISTER)
def cancel_user_links(actor: Actor, username: str) -> None:
    """Cancel all of the person's sign-in links."""
    links.cancel_links(actor=actor, user=accounts.find_user(username))


@operation(Ability.ADMINISTER)
def cancel_user_link(actor: Actor, username: str, id: int) -> None:
    """Cancel one sign-in link."""
    links.cancel_links(actor=actor, user=accounts.find_user(username), link_id=id)


@listing(IdentitySerializer, ability=Ability.ADMINISTER)
def list_identities(username: str) -> QuerySet[Identity]:
    """Who this person is in each upstream."""
    return accounts.find_user(username).identities.all()


@operation(Ability.ADMINISTER, takes=NewIdentity)
def set_user_identity(actor: Actor, username: str, body: NewIdentity) -> None:
    """Set who this person is in one upstream. It applies at once."""
    set_identity(actor=actor, user=accounts.find_user(username), **body.model_dump())


@operation(Ability.SELF, returns=UserSerializer)
def get_me(user: User) -> User:
    """The person whose token this is."""
    return person_by_id(user.pk)


@operation(Ability.SELF, takes=PasswordChange)
def change_my_password(actor: Actor, user: User, body: PasswordChange) -> None:
    """Change your own password."""
    if not user.check_password(body.current):
        raise Invalid(fields={"current": "This is not your current password."})
    accounts.set_password(actor=actor, user=user, password=body.password)


urlpatterns = [
    route("users/", get=list_users, post=create_user),
    route("users/<str:username>/", get=get_user, patch=edit_user),
    route("users/<str:username>/link/", post=invite_user),
    route("users/<str:username>/links/", get=list_user_links, delete=cancel_user_links),
    route("users/<str:username>/links/<row:id>/", delete=cancel_user_link),
    route("users/<str:username>/identities/", get=list_identities, post=set_user_identity),
    route("groups/", get=list_groups),
    route("me/", get=get_me),
    route("me/password/", post=change_my_password),
]
