"""Links that sign a person in once: invitations, and resets of forgotten passwords."""

from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from registry.encryption import new_token, token_hash
from registry.models import SignInLink
from registry.policy.errors import NotFound, Refused
from registry.selectors.identity.people import comes_from_sign_on, open_links
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.releases.state import policy_lock

LINK_LIFETIME = timedelta(hours=24)


def link_for(token: str) -> str:
    return f"{settings.PUBLIC_URL}/invitation/{token}/"


def create_sign_in_link(*, actor: Actor, user: User, lifetime: timedelta = LINK_LIFETIME) -> str:
    """The link's token. It replaces their earlier links, unless it is a reset, which any stranger can ask for."""
    actor.require(Ability.ADMINISTER)
    with policy_lock():
        user.refresh_from_db()
        require_active(user, "a link")
        if not actor.is_operator:
            require_local(user)
        if actor != Actor.system():
            end_links(actor, open_links().filter(user=user), "A new link replaced it.")
        record(actor, "user.link_created", user.username)
        return new_link(actor, user, lifetime)


def cancel_links(*, actor: Actor, user: User, link_id: int | None = None) -> int:
    """One of the person's open links, or all of them. Returns how many."""
    actor.require(Ability.ADMINISTER)
    links = open_links().filter(user=user)
    with policy_lock():
        count = end_links(actor, links if link_id is None else links.filter(pk=link_id), "")
    if link_id is not None and not count:
        raise NotFound(f"open link of {user.username} numbered", link_id)
    return count


def redeem_sign_in_link(token: str) -> User | None:
    """Using one of a person's links spends them all."""
    with policy_lock():
        if (link := find_link(token)) is None:
            return None
        SignInLink.objects.filter(user=link.user).delete()
    return link.user


def find_link(token: str) -> SignInLink | None:
    return open_links().filter(token_hash=token_hash(token), user__is_active=True).first()


def new_link(actor: Actor, user: User | None, lifetime: timedelta = LINK_LIFETIME) -> str:
    token = new_token("twl")
    SignInLink.objects.create(
        user=user, token_hash=token_hash(token), created_by=actor.name, expires_at=timezone.now() + lifetime
    )
    return token


def end_links(actor: Actor, links: QuerySet[SignInLink], reason: str) -> int:
    ended = list(links.filter(user__isnull=False).values_list("pk", "user__username"))
    for _, username in ended:
        record(actor, "user.link_cancelled", username, reason=reason)
    SignInLink.objects.filter(pk__in=[pk for pk, _ in ended]).delete()
    return len(ended)


def require_active(user: User, what: str) -> None:
    """Call under `policy_lock`, so that nothing is made for someone while they are being deactivated."""
    if not User.objects.filter(pk=user.pk, is_active=True).exists():
        raise Refused(f"{user.username} is deactivated, so {what} would not work. Reactivate them first.")


def require_local(user: User) -> None:
    """A way in beside the provider would outlive the person's account there."""
    if comes_from_sign_on(user):
        raise Refused(f"{user.username} signs in through the provider, which keeps their password and second factor.")
