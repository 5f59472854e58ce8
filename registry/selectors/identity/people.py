"""The people who use the console."""

from django.contrib.auth.models import User
from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Lower
from django.utils import timezone

from registry.models import ApiToken, SignInLink
from registry.policy.errors import NotFound
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.teams.grants import role_grants_of
from registry.selectors.teams.owners import owners


def people() -> QuerySet[User]:
    """Each with their groups, and `agent_count`: the unrevoked keys that act for them."""
    counted = User.objects.annotate(agent_count=Count("agents", filter=Q(agents__revoked_at=None)))
    return counted.prefetch_related("groups", "role_grants", "memberships").order_by("-is_active", Lower("username"))


def person_by_id(pk: int) -> User:
    person = people().filter(pk=pk).first()
    if person is None:
        raise NotFound("user", pk)
    return person


def editable_fields(user: User) -> Json:
    return {
        "groups": sorted(group.name for group in user.groups.all()),
        "roles": [grant.role for grant in user.role_grants.all()],
        "teams": memberships_of(user),
        "active": user.is_active,
        "email": user.email,
    }


def memberships_of(user: User) -> list[str]:
    """Each as team:group."""
    return [str(it) for it in user.memberships.all()]


def identities_of(user: User) -> dict[str, str]:
    """Their login or id, by upstream."""
    return dict(user.identities.order_by("upstream").values_list("upstream", "handle"))


def open_links() -> QuerySet[SignInLink]:
    return SignInLink.objects.filter(expires_at__gt=timezone.now()).order_by("-id")


def active_usernames() -> list[str]:
    return list(User.objects.filter(is_active=True).order_by(Lower("username")).values_list("username", flat=True))


def api_tokens(user: User) -> QuerySet[ApiToken]:
    return ApiToken.objects.filter(user=user).order_by("-id")


def role_names() -> list[str]:
    """Published or drafted."""
    return sorted({*live_snapshot().texts("roles"), *draft_snapshot().texts("roles")})


def held_roles(user: User) -> list[str]:
    """Those that they were given, and those that they asked for and hold for now."""
    return sorted({*given_roles(user), *role_grants_of(user).values_list("role", flat=True)}) if user.is_active else []


def given_roles(user: User) -> list[str]:
    """An admin, who can make a key for any role, holds them all. So does a team's admin, of that team's."""
    if not user.is_active:
        return []
    if user.groups.filter(name="admin").exists():
        return role_names()
    led = [it.team for it in user.memberships.all() if it.group == "admin"]
    return sorted({*(it.role for it in user.role_grants.all()), *(owners().names("roles", led) if led else ())})


def comes_from_sign_on(user: User) -> bool:
    return User.objects.filter(pk=user.pk, socialaccount__isnull=False).exists()
