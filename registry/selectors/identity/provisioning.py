"""People and groups as the identity provider knows them."""

from collections.abc import Iterable
from typing import Any, cast
from unicodedata import normalize

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Count, Q, QuerySet

from registry.models import ScimGroup, ScimMember, ScimToken
from registry.policy.text.jsontext import storable


def scim_url() -> str:
    return f"{settings.PUBLIC_URL}/scim/v2"


def name_key(name: str) -> str:
    """SCIM compares names without regard to case."""
    return normalize("NFC", storable(name).lower())


def directory() -> QuerySet[User]:
    """Everyone but those deleted at the provider, so that it can take over, and remove, people from before it."""
    return User.objects.filter(scim__deleted_at=None)


def deactivated_ids() -> set[int]:
    return set(User.objects.filter(is_active=False).values_list("pk", flat=True))


def named(name: str) -> Q:
    return Q(scim__name_key=name_key(name)) | Q(scim=None, username__iexact=storable(name))


def known_as(user: Any) -> tuple[str, str]:
    """The userName and email of someone who was not provisioned. A provider takes over whoever matches, so what they
    chose for themselves at sign-on must not pass for another's. A sign-on of an earlier version has no record."""
    vouched = next((it.extra_data for it in user.socialaccount_set.all() if "user_name" in it.extra_data), None)
    if vouched is None:
        return user.username, user.email
    is_vouched = name_key(user.username) in vouched.values()
    return user.username if is_vouched else f"{user.username} (signed on)", vouched["email"]


def provider_groups_of(user: User) -> list[str]:
    """By name and by external id, since a mapping may give either."""
    return [
        it
        for pair in ScimMember.objects.filter(user=user).values_list("group__name", "group__external_id")
        for it in pair
        if it
    ]


def provisioned_as(*, ids: Iterable[str], user_name: str, email: str) -> User | None:
    """The provisioned person whom these claims name. The surest claim that names anybody decides."""
    tests = [Q(scim__external_id=storable(it)) for it in ids if it]
    tests += [Q(scim__name_key=name_key(it)) for it in (user_name, email) if it]
    for test in (*tests, *([Q(email__iexact=email)] if email else [])):
        found: list[Any] = list(User.objects.filter(test, scim__isnull=False).select_related("scim").order_by("-pk"))
        if standing := [it for it in found if it.scim.deleted_at is None]:
            return cast(User, standing[0]) if len(standing) == 1 else None
        if found:
            return cast(User, found[0])
    return None


def scim_groups() -> QuerySet[ScimGroup]:
    return ScimGroup.objects.annotate(member_count=Count("members")).order_by("name_key")


def scim_tokens() -> QuerySet[ScimToken]:
    return ScimToken.objects.order_by("-pk")
