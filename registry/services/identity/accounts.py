"""People, their groups, their API tokens, and links that sign them in once."""

from collections.abc import Collection
from datetime import timedelta

from django.contrib.auth.models import Group, User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from registry.encryption import new_token, token_hash, token_hint
from registry.models import ApiToken, RoleGrant, SignInLink
from registry.policy.errors import Invalid, NotFound, Refused, did_you_mean
from registry.policy.text.jsontext import storable
from registry.selectors.approvals.requests import reviewer_groups
from registry.selectors.identity.people import comes_from_sign_on, role_names
from registry.services.access import GROUPS, Ability, Actor
from registry.services.audit import record
from registry.services.identity.retiring import retire_what_is_no_longer_theirs
from registry.services.releases.state import policy_lock

LINK_LIFETIME = timedelta(hours=24)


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
        record(actor, "user.created", user.username, groups=sorted(groups), roles=sorted(roles))
    return user


def update_user(
    *,
    actor: Actor,
    username: str,
    groups: Collection[str] | None = None,
    roles: Collection[str] | None = None,
    active: bool | None = None,
    email: str | None = None,
) -> User:
    """Deactivating a person ends their keys, tokens, connections, runs and requests for good."""
    actor.require(Ability.ADMINISTER)
    with policy_lock():
        user = find_user(username)
        before, had_admin = _described(user), _has_admin()
        user.is_active = user.is_active if active is None else active
        user.email = user.email if email is None else email.strip()
        _check_fields(user)
        user.save()
        _set_memberships(user, groups, roles)
        if had_admin and not _has_admin():
            raise Refused(f"{user.username} is the only admin. Make someone else an admin first.")
        record(actor, "user.edited", user.username, before=before, after=_described(user))
        retire_what_is_no_longer_theirs(actor, user)
    return user


@transaction.atomic
def set_password(*, actor: Actor, user: User, password: str) -> None:
    _require_self_or_admin(actor, user)
    require_local(user)
    _set_password(user, password)
    SignInLink.objects.filter(user=user).delete()
    user.save(update_fields=["password"])
    record(actor, "user.password_changed", user.username)


@transaction.atomic
def create_api_token(*, actor: Actor, user: User, label: str = "") -> str:
    """Returns the token. Only its hash is kept."""
    _require_self_or_admin(actor, user)
    token = new_token("twa")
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
    return _new_link(None) if _needs_setup() else None


def setup_link_is_valid(token: str) -> bool:
    return _needs_setup() and _link(token, for_setup=True) is not None


def complete_setup(*, token: str, username: str, password: str, email: str = "") -> User:
    with policy_lock():
        if not setup_link_is_valid(token):
            raise Refused("This set-up link was used or has expired. Sign in, or restart the server for a new one.")
        SignInLink.objects.filter(user=None).delete()
        return create_user(
            actor=Actor.operator("console"), username=username, groups=["admin"], password=password, email=email
        )


@transaction.atomic
def create_sign_in_link(*, actor: Actor, user: User, lifetime: timedelta = LINK_LIFETIME) -> str:
    """The token of a link that signs this person in once."""
    actor.require(Ability.ADMINISTER)
    if not user.is_active:
        raise Refused(f"{user.username} is deactivated, so a link would not work. Reactivate them first.")
    if not actor.is_operator:
        require_local(user)
    record(actor, "user.link_created", user.username)
    return _new_link(user, lifetime)


def redeem_sign_in_link(token: str) -> User | None:
    link = _link(token, for_setup=False)
    if link and link.user and link.user.is_active and SignInLink.objects.filter(pk=link.pk).delete()[0]:
        return link.user
    return None


def _new_link(user: User | None, lifetime: timedelta = LINK_LIFETIME) -> str:
    token = new_token("twl")
    SignInLink.objects.create(user=user, token_hash=token_hash(token), expires_at=timezone.now() + lifetime)
    return token


def _link(token: str, *, for_setup: bool) -> SignInLink | None:
    links = SignInLink.objects.filter(token_hash=token_hash(token), expires_at__gt=timezone.now())
    return links.filter(user__isnull=for_setup).first()


def _has_admin() -> bool:
    return User.objects.filter(groups__name="admin", is_active=True).exists()


def _needs_setup() -> bool:
    admins = User.objects.filter(groups__name="admin", is_active=True)
    return not any(user.has_usable_password() or comes_from_sign_on(user) for user in admins)


def require_local(user: User) -> None:
    """A way in beside the provider would outlive the person's account there."""
    if comes_from_sign_on(user):
        raise Refused(f"{user.username} signs in through the provider, which keeps their password and second factor.")


def _require_self_or_admin(actor: Actor, user: User) -> None:
    if actor.user != user:
        actor.require(Ability.ADMINISTER)


def _described(user: User) -> dict[str, object]:
    return {
        "groups": sorted(group.name for group in user.groups.all()),
        "roles": [it.role for it in user.role_grants.all()],
        "active": user.is_active,
        "email": user.email,
    }


def check_memberships(groups: Collection[str], roles: Collection[str]) -> None:
    for field, names, find in (("groups", set(groups) - set(GROUPS), group_names), ("roles", roles, role_names)):
        for name in names:
            if name not in (known := find()):
                hint = did_you_mean(name, known) or f" The {field} are {', '.join(known) or 'none yet'}."
                raise Invalid(fields={field: f"There is no {field.removesuffix('s')} {name!r}.{hint}"})


def _set_memberships(user: User, groups: Collection[str] | None, roles: Collection[str] | None) -> None:
    """None leaves them as they are."""
    check_memberships(groups or (), roles or ())
    if groups is not None:
        user.groups.set([Group.objects.get_or_create(name=name)[0] for name in groups])
    if roles is not None:
        user.role_grants.all().delete()
        RoleGrant.objects.bulk_create(RoleGrant(user=user, role=role) for role in set(roles))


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
