"""What an identity provider does over SCIM: it adds, changes and removes people and groups. Hold `policy_lock`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from registry.encryption import new_token, token_hash, token_hint
from registry.models import ScimGroup, ScimMember, ScimToken, ScimUser, SecondFactor
from registry.policy.errors import Invalid, NotFound, Refused
from registry.policy.text.jsontext import Json, digest, dumps, storable
from registry.selectors.identity.provisioning import directory, known_as, name_key, named
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.identity import accounts
from registry.services.identity.sign_on import apply_provider_groups, free_name, usable_email

VIA = "scim"
MOST_NAME = 256
MOST_ATTRIBUTES = 100_000


class Taken(Refused):
    pass


@dataclass(frozen=True)
class Profile:
    user_name: str
    external_id: str
    email: str
    active: bool | None
    """None leaves it as it is."""
    attributes: Json


def create_scim_token(*, actor: Actor, label: str = "") -> tuple[ScimToken, str]:
    """Also returns the token itself, of which only a hash is kept."""
    actor.require(Ability.ADMINISTER)
    secret = new_token("tws")
    with transaction.atomic():
        token = ScimToken.objects.create(
            label=storable(label, 100),
            token_hash=token_hash(secret),
            token_hint=token_hint(secret),
            created_by=actor.name,
        )
        record(actor, "provisioning.token_created", "", label=token.label, hint=token.token_hint)
    return token, secret


@transaction.atomic
def revoke_scim_token(*, actor: Actor, token_id: int) -> None:
    actor.require(Ability.ADMINISTER)
    if (token := ScimToken.objects.filter(pk=token_id).first()) is None:
        raise NotFound("SCIM token", token_id)
    record(actor, "provisioning.token_revoked", "", label=token.label, hint=token.token_hint)
    token.delete()


def actor_of_token(secret: str) -> Actor | None:
    """For a SCIM token, or a person's API token. Whether that person is an admin is left to check."""
    if token := ScimToken.objects.filter(token_hash=token_hash(secret)).first():
        if token.used_at is None or token.used_at < timezone.now() - timedelta(minutes=1):
            ScimToken.objects.filter(pk=token.pk).update(used_at=timezone.now())
        return Actor(None, VIA, f"(SCIM {token.token_hint})")
    user = accounts.user_of_api_token(secret)
    return Actor.of(user, VIA) if user else None


def provision_user(*, actor: Actor, profile: Profile) -> User:
    """Someone who has signed on already, or was deleted and comes back, keeps their account."""
    _check(profile)
    user = _signed_on_as(profile)
    _require_free(profile.user_name, user)
    if user is None and (user := _deleted_as(profile)):
        SocialAccount.objects.filter(user=user).delete()  # A new account at the provider has a new subject.
    user = user or accounts.create_user(actor=actor, username=free_name(profile.user_name), groups=[])
    return _store(actor, user, profile, active=profile.active is not False)


def update_user(*, actor: Actor, user: User, profile: Profile) -> User:
    """A new userName leaves their name in Toolweir as it is, because the logs know them by it."""
    _check(profile)
    _require_free(profile.user_name, user)
    return _store(actor, user, profile, active=profile.active)


def remove_user(*, actor: Actor, user: User) -> None:
    """The account stays for the logs, deactivated and with nothing left to sign in with or to act under."""
    user = accounts.update_user(actor=actor, username=user.username, active=False, groups=[], roles=[], teams=[])
    user.set_unusable_password()
    user.save(update_fields=["password"])
    SecondFactor.objects.filter(user=user).delete()
    ScimMember.objects.filter(user=user).delete()
    gone = {"deleted_at": timezone.now(), "attributes": "{}", "given": "{}"}
    ScimUser.objects.update_or_create(
        user=user, defaults=gone, create_defaults=gone | {"name_key": name_key(user.username)}
    )
    record(actor, "user.deprovisioned", user.username)


def _store(actor: Actor, user: User, profile: Profile, *, active: bool | None) -> User:
    was = ScimUser.objects.filter(user=user, deleted_at=None).first()
    names = {"name_key": name_key(profile.user_name), "external_id": storable(profile.external_id)}
    stored = {"attributes": dumps(profile.attributes), "modified_at": timezone.now(), "deleted_at": None}
    ScimUser.objects.update_or_create(user=user, defaults=names | stored)
    if was is None or (was.name_key, was.external_id) != tuple(names.values()):
        record(actor, "user.provisioned", user.username, user_name=profile.user_name, external_id=profile.external_id)
    email = usable_email(profile.email) or None
    if active not in (None, user.is_active) or email not in (None, user.email):
        accounts.update_user(actor=actor, username=user.username, active=active, email=email)
    if was is None:
        apply_provider_groups(actor, User.objects.filter(pk=user.pk))
    return user


def _check(profile: Profile) -> None:
    _check_names(userName=profile.user_name, externalId=profile.external_id or "-")
    if len(dumps(profile.attributes)) > MOST_ATTRIBUTES:
        raise Invalid(f"A user holds up to {MOST_ATTRIBUTES:,} characters. Send fewer attributes.")


def _check_names(**names: str) -> None:
    for attribute, name in names.items():
        if not name.strip() or name != storable(name, MOST_NAME):
            raise Invalid(f"Give {attribute} as plain text of 1 to {MOST_NAME} characters.")


def _require_free(user_name: str, user: User | None) -> None:
    for other in directory().filter(named(user_name)).exclude(pk=user.pk if user else 0):
        if hasattr(other, "scim") or known_as(other)[0] == other.username:
            raise Taken(f"There is already a user {user_name!r}, with the id {other.pk}. Change that one instead.")


def _signed_on_as(profile: Profile) -> User | None:
    apps = settings.SOCIALACCOUNT_PROVIDERS.get("openid_connect", {}).get("APPS", ())
    uids = [digest([app["settings"]["server_url"] + end, profile.external_id]) for app in apps for end in ("", "/")]
    people = User.objects.filter(scim=None, socialaccount__isnull=False).distinct()
    addresses = (_vouched("email", "email", it) for it in (profile.user_name, usable_email(profile.email)) if it)
    for test in (Q(socialaccount__uid__in=uids), _vouched("user_name", "username", profile.user_name), *addresses):
        if len(found := list(people.filter(test)[:2])) == 1:
            return found[0]
    return None


def _vouched(claim: str, column: str, value: str) -> Q:
    """As in `known_as`."""
    unrecorded = Q(socialaccount__extra_data={}, **{f"{column}__iexact": value})
    return Q(**{f"socialaccount__extra_data__{claim}": name_key(value)}) | unrecorded


def _deleted_as(profile: Profile) -> User | None:
    """Under another external id, the same name is another person's, who must not inherit the first one's log."""
    deleted = User.objects.filter(scim__name_key=name_key(profile.user_name), scim__deleted_at__isnull=False)
    same = deleted.filter(scim__external_id__in=["", profile.external_id]) if profile.external_id else deleted
    return same.order_by("-pk").first()


def save_group(*, actor: Actor, group: ScimGroup, name: str, external_id: str, members: Mapping[int, str]) -> ScimGroup:
    """`members` has the display name by each person's id. Those who have been deleted are passed over."""
    _check_names(displayName=name, externalId=external_id or "-")
    if ScimGroup.objects.filter(name_key=name_key(name)).exclude(pk=group.pk or 0).exists():
        raise Taken(f"There is already a group {name!r}. Change that one instead.")
    before = {"name": group.name, "external_id": group.external_id} if group.pk else None
    after = {"name": name, "external_id": external_id}
    group.name, group.name_key, group.external_id, group.modified_at = name, name_key(name), external_id, timezone.now()
    group.save()
    had = dict(group.members.values_list("user", "display"))
    new, left = members.keys() - had.keys(), had.keys() - members.keys()
    if unknown := new - set(User.objects.filter(pk__in=new).values_list("pk", flat=True)):
        raise Invalid(f"There is no user with the id {min(unknown)}. Provision them before their groups.")
    joined = list(directory().filter(pk__in=new))
    firsts = (ScimUser(user=it, name_key=name_key(it.username), attributes="{}") for it in joined)
    ScimUser.objects.bulk_create(firsts, ignore_conflicts=True)
    group.members.filter(user__in=left).delete()
    ScimMember.objects.bulk_create(
        ScimMember(group=group, user=it, display=storable(members[it.pk], 200)) for it in joined
    )
    for pk in had.keys() - left:
        if members[pk] not in ("", had[pk]):
            group.members.filter(user=pk).update(display=storable(members[pk], 200))
    if joined or left or before != after:
        moves = {"joined": [it.username for it in joined], "left": _usernames(left)}
        record(
            actor, f"provisioning.group_{'edited' if before else 'created'}", name, before=before, after=after, **moves
        )
    apply_provider_groups(actor, User.objects.filter(pk__in={*new, *(left if before == after else had)}))
    return group


def delete_group(*, actor: Actor, group: ScimGroup) -> None:
    members = set(group.members.values_list("user", flat=True))
    record(actor, "provisioning.group_deleted", group.name, left=_usernames(members))
    group.delete()
    apply_provider_groups(actor, User.objects.filter(pk__in=members))


def _usernames(ids: set[int]) -> list[str]:
    return sorted(User.objects.filter(pk__in=ids).values_list("username", flat=True))
