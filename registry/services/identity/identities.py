"""Who each person is in each upstream. It is live state: no release holds it, and a change applies at once."""

from django.contrib.auth.models import User
from django.db import transaction

from registry.models import Identity
from registry.policy.errors import Invalid
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.releases.state import announce_live_change

MAX_LENGTH = 200


@transaction.atomic
def set_identity(*, actor: Actor, user: User, upstream: str, handle: str, name: str = "") -> None:
    """An empty `handle` removes it."""
    actor.require(Ability.ADMINISTER)
    handle, name = handle.strip(), name.strip()
    for field, text in {"upstream": upstream, "handle": handle, "name": name}.items():
        if len(text) > MAX_LENGTH or not text.isprintable():
            raise Invalid(fields={field: f"Give one line of up to {MAX_LENGTH} printable characters."})
    if handle:
        draft_snapshot().require("upstreams", upstream)
        Identity.objects.update_or_create(user=user, upstream=upstream, defaults={"handle": handle, "name": name})
    elif not Identity.objects.filter(user=user, upstream=upstream).delete()[0]:
        return
    announce_live_change()
    record(actor, "user.identity_set", user.username, upstream=upstream, handle=handle, name=name)
