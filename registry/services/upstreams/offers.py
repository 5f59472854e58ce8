"""What upstreams offer, and the inbox in which people accept or dismiss their changes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.utils import timezone

from registry.encryption import decrypt, encrypt
from registry.models import Offer, PersonalConnection, Upstream, UpstreamSecret
from registry.policy.config.sections import DEFINITIONS, upstream_of
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Conflict, NotFound, Refused
from registry.policy.upstreams.offers import UNFIT, Offered, change_from, read_listing
from registry.policy.upstreams.openapi.route import without_route
from registry.policy.upstreams.variables import referenced
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.releases.entries import write_entries
from registry.services.releases.state import announce_live_change, policy_lock

_BATCH = 500


def record_listing(*, actor: Actor, name: str, listing: Sequence[Any]) -> None:
    """Store what an upstream lists. The first listing is accepted into the draft; later changes wait in the inbox."""
    known = draft_snapshot().upstreams.get(name) or live_snapshot().upstreams.get(name)
    offered = read_listing(name, listing if known and known.openapi else list(map(without_route, listing)))
    with policy_lock():
        draft, live = draft_snapshot(), live_snapshot()
        policy = draft.upstreams.get(name) or live.upstreams.get(name)
        if policy is None:
            raise NotFound("upstream", name, draft.upstreams)
        upstream, _ = Upstream.objects.get_or_create(name=name)
        stored = dict(upstream.offers.values_list("key", "digest"))
        pinned = {key for snapshot in (draft, live) for key in snapshot.texts(DEFINITIONS) if upstream_of(key) == name}
        offered = dict.fromkeys({*stored, *pinned}, Offered("")) | offered
        fresh = [
            Offer(upstream=upstream, key=key, definition=offer.text, digest=digest, problem=offer.problem)
            for key, offer in offered.items()
            if stored.get(key) != (digest := offer.digest)
        ]
        Offer.objects.bulk_create(
            fresh,
            update_conflicts=True,
            unique_fields=["key"],
            update_fields=["definition", "digest", "problem", "dismissed", "seen_at"],
            batch_size=_BATCH,
        )
        if upstream.synced_at is None and not pinned:
            _pin(actor, [offer for offer in fresh if not offer.problem])
        elif fresh:
            record(actor, "upstream.changed", name, tools=[offer.key for offer in fresh])
        now = timezone.now()
        Upstream.objects.filter(name=name).update(
            synced_at=now, synced_address=policy.address, checked_at=now, error="", error_detail=""
        )
        reconcile([name])


def accept_changes(*, actor: Actor, seen: Mapping[str, str | None]) -> None:
    """Pin these offers in the draft. `seen` maps each key to the digest that the person read, or None for any."""
    actor.require(Ability.EDIT)
    with policy_lock():
        offers = _waiting(seen)
        if unusable := next((offer for offer in offers if offer.problem), None):
            raise Refused(f"{unusable.key} cannot be accepted. {unusable.problem} Tell its owner, or dismiss it.")
        _pin(actor, offers)
        reconcile({offer.upstream_id for offer in offers})


def dismiss_changes(*, actor: Actor, seen: Mapping[str, str | None]) -> None:
    """Keep the pins, and take these out of the inbox until they change again. A suspended tool stays suspended."""
    actor.require(Ability.EDIT)
    with policy_lock():
        for offer in _waiting(seen):
            record(actor, "change.dismissed", offer.key, change=offer.change)
        Offer.objects.filter(key__in=seen).update(dismissed=True)


def reconcile(names: Iterable[str] | None = None) -> None:
    """Work out the inbox and the suspensions again, after offers, pins or the release changed. Call under the lock."""
    draft, live = draft_snapshot(), live_snapshot()
    _forget_unused(draft, live)
    upstreams = Upstream.objects.all() if names is None else Upstream.objects.filter(name__in=list(names))
    for upstream in upstreams:
        in_draft, in_live = (_offers_apply(upstream, snapshot) for snapshot in (draft, live))
        stale, was_suspended = [], set(upstream.offers.filter(suspended=True).values_list("key", flat=True))
        for offer in upstream.offers.all():
            offered, address = Offered(offer.definition, offer.problem), (DEFINITIONS, offer.key)
            change = change_from(draft.entries.get(address), offered) if in_draft else ""
            live_pin = live.entries.get(address)
            suspended = live_pin is not None and (
                change_from(live_pin, offered) in UNFIT if in_live else offer.suspended
            )
            if (change, suspended) != (offer.change, offer.suspended):
                offer.change, offer.suspended = change, suspended
                stale.append(offer)
        Offer.objects.bulk_update(stale, ["change", "suspended"], batch_size=_BATCH)
        if any(offer.suspended != (offer.key in was_suspended) for offer in stale):
            announce_live_change()


def _offers_apply(upstream: Upstream, snapshot: Snapshot) -> bool:
    """False while the draft tries another address: what that server offers says nothing of the live one."""
    policy = snapshot.upstreams.get(upstream.name)
    return policy is not None and policy.address == upstream.synced_address


def _forget_unused(draft: Snapshot, live: Snapshot) -> None:
    """A secret that neither the draft nor the live release refers to is deleted, so no rollback can bring it back."""
    used: dict[tuple[str, str], set[str]] = {}
    for name, policy in (*draft.upstreams.items(), *live.upstreams.items()):
        used.setdefault((name, policy.origin), set()).update(variable for _, variable in referenced(policy))
    Upstream.objects.exclude(name__in={name for name, _ in used}).delete()
    bindings = {(name, it.binding) for name, it in (*draft.upstreams.items(), *live.upstreams.items())}
    for name, binding in set(PersonalConnection.objects.values_list("upstream", "binding").distinct()) - bindings:
        PersonalConnection.objects.filter(upstream=name, binding=binding).delete()
    for secret in UpstreamSecret.objects.all():
        wanted, values = used.get((secret.upstream_id, secret.origin)), decrypt(secret.ciphertext)
        if not wanted:
            secret.delete()
        elif values.keys() - wanted:
            secret.ciphertext = encrypt({variable: value for variable, value in values.items() if variable in wanted})
            secret.save(update_fields=["ciphertext"])


def _waiting(seen: Mapping[str, str | None]) -> list[Offer]:
    offers = {offer.key: offer for offer in Offer.objects.exclude(change="")}
    for key, digest in seen.items():
        if key not in offers:
            raise NotFound("waiting change for", key, offers)
        if digest is not None and digest != offers[key].digest:
            raise Conflict(f"{key} changed again upstream while you were reading. Read the new difference first.")
    return [offers[key] for key in seen]


def _pin(actor: Actor, offers: Sequence[Offer]) -> None:
    write_entries(actor, {(DEFINITIONS, offer.key): offer.definition or None for offer in offers})
    for name in sorted({offer.upstream_id for offer in offers}):
        record(actor, "change.accepted", name, tools=[offer.key for offer in offers if offer.upstream_id == name])
