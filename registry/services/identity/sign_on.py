"""People who come from the OpenID Connect provider, and what its groups give them here."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import Q, QuerySet

from registry.models import GroupMapping, ScimUser
from registry.policy.errors import Invalid, NotFound, Refused
from registry.policy.text.jsontext import Json, digest, dumps, storable
from registry.selectors.identity.people import comes_from_sign_on, role_names
from registry.selectors.identity.provisioning import name_key, provider_groups_of, provisioned_as
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.edits import require_unchanged
from registry.services.identity import accounts
from registry.services.releases.state import policy_lock
from registry.services.teams.members import possible_memberships, read_memberships

PROVIDER = "sso"
EVERYONE = "*"
_KEPT = "kept as the only admin"


@dataclass(frozen=True)
class Vouched:
    """What the provider itself says of who someone is, as opposed to what they may have typed into a profile."""

    object_id: str = ""
    user_name: str = ""
    email: str = ""


def mapped() -> dict[str, str]:
    """What each group at the provider gives, in words."""
    return {it.provider_group: _gives(it.groups, it.roles, it.teams) for it in GroupMapping.objects.all()}


def _gives(groups: str, roles: str, teams: str) -> str:
    return f"groups {groups or 'none'}; roles {roles or 'none'}" + (f"; teams {teams}" if teams else "")


def map_group(
    *,
    actor: Actor,
    provider_group: str,
    groups: Collection[str],
    roles: Collection[str],
    teams: Collection[str] = (),
    base: Json | None = None,
) -> GroupMapping:
    """It applies to provisioned people at once, and to others at their next sign-in.

    `base` is `mapped()` as it was shown."""
    actor.require(Ability.ADMINISTER)
    name = provider_group.strip()
    if not (0 < len(name) <= 200 and name.isprintable()):
        raise Invalid(fields={"provider_group": "Give the group as the provider names it, in up to 200 characters."})
    accounts.check_memberships(groups, roles)
    fields = {"groups": " ".join(sorted(set(groups))), "roles": " ".join(sorted(set(roles)))}
    fields["teams"] = " ".join(sorted(read_memberships(teams)))
    with policy_lock():
        now, mine = {name: mapped().get(name)}, {name: _gives(**fields)}
        require_unchanged(f"the mapping of {name}", now=now, mine=mine, base=base)
        record(actor, "sign_on.group_mapped", name, **fields)
        mapping = GroupMapping.objects.update_or_create(provider_group=name, defaults=fields)[0]
        apply_provider_groups(actor, _members_of(name))
    return mapping


@policy_lock()
def unmap_group(*, actor: Actor, mapping_id: int) -> None:
    actor.require(Ability.ADMINISTER)
    if (mapping := GroupMapping.objects.filter(pk=mapping_id).first()) is None:
        raise NotFound("group mapping", mapping_id)
    record(actor, "sign_on.group_unmapped", mapping.provider_group)
    mapping.delete()
    apply_provider_groups(actor, _members_of(mapping.provider_group))


def _members_of(provider_group: str) -> QuerySet[User]:
    named = Q(scim_memberships__group__name=provider_group) | Q(scim_memberships__group__external_id=provider_group)
    return User.objects.all() if provider_group == EVERYONE else User.objects.filter(named)


def given_by(provider_groups: Collection[str]) -> tuple[set[str], set[str], set[str]]:
    """The console groups, agent roles and team memberships that these groups at the provider map to."""
    mappings = GroupMapping.objects.filter(provider_group__in=[EVERYONE, *map(storable, provider_groups)])
    return (
        {group for it in mappings for group in it.groups.split()}.intersection(accounts.group_names()),
        {role for it in mappings for role in it.roles.split()}.intersection(role_names()),
        {team for it in mappings for team in it.teams.split()}.intersection(possible_memberships()),
    )


def sign_on(
    *,
    issuer: str,
    subject: str,
    name: str,
    email: str,
    provider_groups: Collection[str],
    vouched: Vouched = Vouched(),
) -> User:
    """The person, with the groups and roles that the provider gives them now.

    They are known by issuer and subject. A name or an address may be chosen freely at a provider, so neither leads to
    an existing account. What is `vouched` does, if the provider has provisioned it and nobody has signed on to it yet.
    """
    system, uid, email = Actor.system(), digest([issuer, subject]), usable_email(email)
    known_as = {"user_name": name_key(vouched.user_name), "email": name_key(usable_email(vouched.email))}
    with policy_lock():
        user = User.objects.filter(socialaccount__provider=PROVIDER, socialaccount__uid=uid).first()
        if user is None:
            user = provisioned_as(ids=[subject, vouched.object_id], **known_as)
            if user is None or (user.is_active and comes_from_sign_on(user)):
                groups, roles, _ = given_by(provider_groups)
                user = accounts.create_user(
                    actor=system, username=free_name(name), groups=groups, roles=roles, email=email
                )
            SocialAccount.objects.create(user=user, provider=PROVIDER, uid=uid)
        SocialAccount.objects.filter(provider=PROVIDER, uid=uid).update(extra_data=known_as)
        if not user.is_active:
            raise Refused(f"{user.username} is deactivated in Toolweir. Ask an admin.")
        given = given_by([*provider_groups, *provider_groups_of(user)])
        return _give(system, user, *given, email=email or (user.email if hasattr(user, "scim") else ""))


def apply_provider_groups(actor: Actor, people: QuerySet[User]) -> None:
    """Gives provisioned people what their groups there map to, and takes away what those gave before. What an admin
    or a sign-on claim gave stays. Call under `policy_lock`."""
    gives = cache(given_by)
    standing = ScimUser.objects.filter(deleted_at=None).select_related("user")
    # Admins come last, so that one who is replaced in the same change is not kept as the only one.
    admins = standing.filter(Q(user__in=people) | Q(given__contains=_KEPT), user__groups__name="admin")
    for known in [*standing.filter(user__in=people).exclude(user__groups__name="admin"), *admins]:
        user, before = known.user, json.loads(known.given)
        groups, roles, teams = gives(frozenset(provider_groups_of(user)))
        now = {"groups": sorted(groups), "roles": sorted(roles), "teams": sorted(teams)}
        if now == {name: before.get(name, []) for name in now}:
            continue
        held = _held(user)
        wanted = [has.difference(before.get(name, ())).union(now[name]) for name, has in zip(now, held, strict=True)]
        if "admin" not in wanted[0] and _is_only_admin(user):
            now |= {"groups": sorted({*groups, "admin"}), _KEPT: []}
            if _KEPT not in before:
                record(actor, "user.admin_kept", user.username)
        _give(actor, user, wanted[0], wanted[1], wanted[2], email=user.email)
        ScimUser.objects.filter(pk=known.pk).update(given=dumps(now))


def _held(user: User) -> tuple[set[str], set[str], set[str]]:
    groups, roles = {it.name for it in user.groups.all()}, {it.role for it in user.role_grants.all()}
    return groups, roles, set(map(str, user.memberships.filter(provided=True)))


def _is_only_admin(user: User) -> bool:
    return [user.pk] == list(User.objects.filter(groups__name="admin", is_active=True).values_list("pk", flat=True)[:2])


def _give(actor: Actor, user: User, groups: set[str], roles: set[str], teams: set[str], *, email: str) -> User:
    # The only admin stays one, or a slip in the mapping would lock everyone out.
    groups = groups | {"admin"} if _is_only_admin(user) else groups
    if (groups, roles, teams, email) == (*_held(user), user.email):
        return user
    return accounts.update_user(
        actor=actor, username=user.username, groups=groups, roles=roles, provided_teams=teams, email=email
    )


def usable_email(text: str) -> str:
    try:
        validate_email(text)
    except ValidationError:
        return ""
    return text if len(text) <= 254 else ""


def free_name(wanted: str) -> str:
    name = re.sub(r"[^\w.@+-]+", "-", User.normalize_username(wanted)).strip("-")[:100] or "person"
    taken = {it.casefold() for it in User.objects.filter(username__istartswith=name).values_list("username", flat=True)}
    return next(it for it in (name, *(f"{name}-{n}" for n in range(2, len(taken) + 2))) if it.casefold() not in taken)
