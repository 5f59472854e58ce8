"""People, their groups and their API tokens."""

from collections.abc import Collection

from django.contrib.auth.models import Group, User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from registry.encryption import new_token, token_hash, token_hint
from registry.models import ApiToken, RoleGrant, ScimToken, SignInLink
from registry.policy.errors import Invalid, NotFound, Refused, did_you_mean
from registry.policy.text.jsontext import Json, storable
from registry.selectors.approvals.requests import reviewer_groups
from registry.selectors.identity.agents import keys_made_by
from registry.selectors.identity.people import (
    comes_from_sign_on,
    editable_fields,
    memberships_of,
    open_links,
    role_names,
)
from registry.services.access import GROUPS, Ability, Actor
from registry.services.approvals.reviewers import lone_reviewer_warning
from registry.services.audit import record
from registry.services.edits import apply_edit
from registry.services.identity.links import end_links, new_link, require_active, require_local
from registry.services.identity.retiring import retire_what_is_no_longer_theirs, sign_out_everywhere
from registry.services.releases.state import policy_lock
from registry.services.teams.members import store_memberships


def find_user(username: str) -> User:
    user = User.objects.filter(username__iexact=storable(username)).first()
    if user is None:
        raise NotFound("user", username, User.objects.values_list("username", flat=True))
    return user


def group_names() -> list[str]:
    """The console's groups, then those that gates name as their reviewers."""
    return [*GROUPS, *sorted({*reviewer_groups(), *Group.objects.values_list("name", flat=True)} - set(GROUPS))]


def create_user(
    *,
    actor: Actor,
    username: str,
    groups: Collection[str],
    roles: Collection[str] = (),
    teams: Collection[str] = (),
    password: str | None = None,
    email: str = "",
) -> User:
    """Without a password, the person cannot sign in, but can hold agents and API tokens."""
    actor.require(Ability.ADMINISTER)
    user = User(username=User.normalize_username(username.strip()), email=email.strip())
    _set_password(user, password)
    _check_fields(user)
    with policy_lock():
        if User.objects.filter(username__iexact=user.username).exists():
            raise Invalid(fields={"username": f"There is already a user {user.username!r}. Pick another name."})
        user.save()
        _set_memberships(user, groups, roles)
        store_memberships(user, teams)
        within = {"teams": memberships_of(user)} if teams else {}
        record(actor, "user.created", user.username, groups=sorted(groups), roles=sorted(roles), **within)
    return user


def update_user(
    *,
    actor: Actor,
    username: str,
    groups: Collection[str] | None = None,
    roles: Collection[str] | None = None,
    teams: Collection[str] | None = None,
    provided_teams: Collection[str] | None = None,
    active: bool | None = None,
    email: str | None = None,
    base: Json | None = None,
) -> User:
    """Deactivating a person ends their keys, tokens, connections, runs and requests for good.

    With `base`, the fields as they were shown, only what differs from it is changed. `teams` are all their
    memberships; `provided_teams` are those that a provider's groups give, and leave alone what was given by hand.
    """
    actor.require(Ability.ADMINISTER)
    mine = {"groups": groups, "roles": roles, "teams": teams, "active": active, "email": email and email.strip()}
    with policy_lock():
        user = find_user(username)
        before, had_admin = editable_fields(user), _has_admin()
        wanted = apply_edit(user.username, now=before, mine=mine, base=base)
        if wanted["active"] and not user.is_active:
            # Earlier versions made keys and tokens for someone who was deactivated.
            retire_what_is_no_longer_theirs(actor, user)
        user.is_active, user.email = wanted["active"], wanted["email"]
        _check_fields(user)
        user.save()
        _set_memberships(user, wanted["groups"], wanted["roles"])
        store_memberships(user, wanted["teams"])
        if provided_teams is not None:
            store_memberships(user, provided_teams, provided=True)
        if had_admin and not _has_admin():
            raise Refused(f"{user.username} is the only admin. Make someone else an admin first.")
        if (after := editable_fields(user)) != before:
            record(actor, "user.edited", user.username, before=before, after=after)
        if after["email"].casefold() != before["email"].casefold():
            end_links(actor, open_links().filter(user=user), "Their email address changed.")
            if before["email"] and actor.user != user and not (user.has_usable_password() or comes_from_sign_on(user)):
                sign_out_everywhere(user)  # Whoever is signed in has shown only a link, which went to the old address.
        retire_what_is_no_longer_theirs(actor, user)
    return user


def set_member(*, actor: Actor, team: str, username: str, groups: Collection[str]) -> User:
    """Their groups within one team, which is all that its admins decide. With none, they leave it."""
    actor.acting_for(team).require(Ability.ADMINISTER, team)
    with policy_lock():
        user = find_user(username)
        before = memberships_of(user)
        others = [it for it in before if it.partition(":")[0] != team]
        store_memberships(user, [*others, *(f"{team}:{group}" for group in groups)])
        if (after := memberships_of(user)) != before:
            record(actor, "user.edited", user.username, before={"teams": before}, after={"teams": after})
            retire_what_is_no_longer_theirs(actor, user)
    return user


def warnings_about(user: User) -> list[str]:
    """What an admin who has just added or changed this person should see to next."""
    tokens = (f"SCIM token {token}" for token in ScimToken.objects.filter(created_by=user.username))
    keys = "" if user.is_active else ", ".join([*(agent.name for agent in keys_made_by(user)), *tokens])
    left = keys and f"{user.username} made keys that still work, and may have kept a copy. Revoke or replace: {keys}."
    return [warning for warning in (left, lone_reviewer_warning()) if warning]


@transaction.atomic
def set_password(*, actor: Actor, user: User, password: str) -> None:
    _require_self_or_admin(actor, user)
    require_local(user)
    _set_password(user, password)
    SignInLink.objects.filter(user=user).delete()
    user.save(update_fields=["password"])
    record(actor, "user.password_changed", user.username)


def create_api_token(*, actor: Actor, user: User, label: str = "") -> str:
    """Returns the token. Only its hash is kept."""
    _require_self_or_admin(actor, user)
    token = new_token("twa")
    with policy_lock():
        require_active(user, "a token")
        ApiToken.objects.create(
            user=user, label=storable(label, 100), token_hash=token_hash(token), token_hint=token_hint(token)
        )
        record(actor, "token.created", user.username, hint=token_hint(token))
    return token


@transaction.atomic
def revoke_api_token(*, actor: Actor, token_id: int) -> None:
    token = ApiToken.objects.select_related("user").filter(pk=token_id).first()
    if token is None:
        raise NotFound("API token", token_id)
    _require_self_or_admin(actor, token.user)
    record(actor, "token.revoked", token.user.username, hint=token.token_hint)
    token.delete()


def user_of_api_token(token: str) -> User | None:
    return User.objects.filter(api_tokens__token_hash=token_hash(token), is_active=True).first()


def create_setup_link() -> str | None:
    """The token of a link that creates the first admin; None once an admin can sign in."""
    return new_link(Actor.operator(), None) if _needs_setup() else None


def setup_link_is_valid(token: str) -> bool:
    return _needs_setup() and open_links().filter(user=None, token_hash=token_hash(token)).exists()


def complete_setup(*, token: str, username: str, password: str, email: str = "") -> User:
    with policy_lock():
        if not setup_link_is_valid(token):
            raise Refused("This set-up link was used or has expired. Sign in, or restart the server for a new one.")
        SignInLink.objects.filter(user=None).delete()
        return create_user(
            actor=Actor.operator("console"), username=username, groups=["admin"], password=password, email=email
        )


def _has_admin() -> bool:
    return User.objects.filter(groups__name="admin", is_active=True).exists()


def _needs_setup() -> bool:
    admins = User.objects.filter(groups__name="admin", is_active=True)
    return not any(user.has_usable_password() or comes_from_sign_on(user) for user in admins)


def _require_self_or_admin(actor: Actor, user: User) -> None:
    if actor.user != user:
        actor.require(Ability.ADMINISTER)


def check_memberships(groups: Collection[str], roles: Collection[str]) -> None:
    for field, names, find in (("groups", set(groups) - set(GROUPS), group_names), ("roles", roles, role_names)):
        for name in names:
            if name not in (known := find()):
                hint = did_you_mean(name, known) or f" The {field} are {', '.join(known) or 'none yet'}."
                raise Invalid(fields={field: f"There is no {field.removesuffix('s')} {name!r}.{hint}"})


def _set_memberships(user: User, groups: Collection[str], roles: Collection[str]) -> None:
    """A role that they hold already may have left the policy since, and is no reason to refuse."""
    new_roles = set(roles) - {grant.role for grant in user.role_grants.all()}
    check_memberships(groups, new_roles)
    user.groups.set([Group.objects.get_or_create(name=name)[0] for name in groups])
    user.role_grants.exclude(role__in=roles).delete()
    RoleGrant.objects.bulk_create(RoleGrant(user=user, role=role) for role in new_roles)


def _set_password(user: User, password: str | None) -> None:
    if password is not None:
        try:
            validate_password(password, user)
        except ValidationError as error:
            raise Invalid(fields={"password": " ".join(error.messages)}) from None
    user.set_password(password)


def _check_fields(user: User) -> None:
    try:
        user.clean_fields()
    except ValidationError as error:
        raise Invalid(fields={name: " ".join(texts) for name, texts in error.message_dict.items()}) from None
