"""People who come from the OpenID Connect provider, and what its groups give them here."""

import re
from collections.abc import Collection

from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction

from registry.models import GroupMapping
from registry.policy.errors import Invalid, NotFound, Refused
from registry.policy.text.jsontext import Json, digest, storable
from registry.selectors.identity.people import role_names
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.edits import require_unchanged
from registry.services.identity import accounts
from registry.services.releases.state import policy_lock
from registry.services.teams.members import possible_memberships, read_memberships

PROVIDER = "sso"
EVERYONE = "*"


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
    """It applies to each person at their next sign-in. `base` is `mapped()` as it was shown."""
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
        return GroupMapping.objects.update_or_create(provider_group=name, defaults=fields)[0]


@transaction.atomic
def unmap_group(*, actor: Actor, mapping_id: int) -> None:
    actor.require(Ability.ADMINISTER)
    if (mapping := GroupMapping.objects.filter(pk=mapping_id).first()) is None:
        raise NotFound("group mapping", mapping_id)
    record(actor, "sign_on.group_unmapped", mapping.provider_group)
    mapping.delete()


def given_by(provider_groups: Collection[str]) -> tuple[set[str], set[str], set[str]]:
    """The console groups, agent roles and team memberships that these groups at the provider map to."""
    mappings = GroupMapping.objects.filter(provider_group__in=[EVERYONE, *map(storable, provider_groups)])
    return (
        {group for it in mappings for group in it.groups.split()}.intersection(accounts.group_names()),
        {role for it in mappings for role in it.roles.split()}.intersection(role_names()),
        {team for it in mappings for team in it.teams.split()}.intersection(possible_memberships()),
    )


def sign_on(*, issuer: str, subject: str, name: str, email: str, provider_groups: Collection[str]) -> User:
    """The person, with the groups and roles that the provider gives them now.

    They are known by issuer and subject alone. A name or an address may be chosen freely at a provider, so neither
    ever leads to an existing account.
    """
    system, uid = Actor.system(), digest([issuer, subject])
    groups, roles, teams = given_by(provider_groups)
    try:
        validate_email(email)
    except ValidationError:
        email = ""
    with policy_lock():
        user = User.objects.filter(socialaccount__provider=PROVIDER, socialaccount__uid=uid).first()
        if user is None:
            user = accounts.create_user(
                actor=system, username=_free_name(name), groups=groups, roles=roles, email=email
            )
            SocialAccount.objects.create(user=user, provider=PROVIDER, uid=uid)
        if not user.is_active:
            raise Refused(f"{user.username} is deactivated in Toolweir. Ask an admin.")
        held = {it.name for it in user.groups.all()}, {it.role for it in user.role_grants.all()}, user.email
        if held != (groups, roles, email) or teams != set(map(str, user.memberships.filter(provided=True))):
            # The only admin stays one, or a slip in the mapping would lock everyone out.
            others = User.objects.filter(groups__name="admin", is_active=True).exclude(pk=user.pk)
            groups |= {"admin"} if "admin" in held[0] and not others.exists() else set()
            user = accounts.update_user(
                actor=system, username=user.username, groups=groups, roles=roles, provided_teams=teams, email=email
            )
    return user


def _free_name(wanted: str) -> str:
    name = re.sub(r"[^\w.@+-]+", "-", User.normalize_username(wanted)).strip("-")[:100] or "person"
    taken = {it.casefold() for it in User.objects.filter(username__istartswith=name).values_list("username", flat=True)}
    return next(it for it in (name, *(f"{name}-{n}" for n in range(2, len(taken) + 2))) if it.casefold() not in taken)
