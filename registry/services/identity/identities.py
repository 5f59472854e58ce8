"""Who each person is in each upstream. It is live state: no release holds it, and a change applies at once."""

from django.contrib.auth.models import User

from registry.models import Identity
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json
from registry.selectors.identity.people import identities_of
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.edits import require_unchanged
from registry.services.releases.state import announce_live_change, policy_lock

MAX_LENGTH = 200


def set_identity(
    *, actor: Actor, user: User, upstream: str, handle: str, name: str = "", base: Json | None = None
) -> None:
    """An empty `handle` removes it. `base` is their handles as they were shown, by upstream."""
    actor.require(Ability.ADMINISTER)
    handle, name = handle.strip(), name.strip()
    for field, text in {"upstream": upstream, "handle": handle, "name": name}.items():
        if len(text) > MAX_LENGTH or not text.isprintable():
            raise Invalid(fields={field: f"Give one line of up to {MAX_LENGTH} printable characters."})
    with policy_lock():
        now, mine = {upstream: identities_of(user).get(upstream)}, {upstream: handle or None}
        require_unchanged(f"who {user.username} is in {upstream}", now=now, mine=mine, base=base)
        if handle:
            draft_snapshot().require("upstreams", upstream)
            Identity.objects.update_or_create(user=user, upstream=upstream, defaults={"handle": handle, "name": name})
        elif not Identity.objects.filter(user=user, upstream=upstream).delete()[0]:
            return
        announce_live_change()
        record(actor, "user.identity_set", user.username, upstream=upstream, handle=handle, name=name)
