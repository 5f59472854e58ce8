"""What upstreams offer, and the inbox in which people accept or dismiss their changes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.utils import timezone

from registry.encryption import decrypt, encrypt
from registry.models import (
    ClientRegistration,
    Listing,
    Offer,
    PersonalConnection,
    SharedConnection,
    Upstream,
    UpstreamSecret,
)
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.config.sections import DEFINITIONS, upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import Conflict, NotFound, Refused
from registry.policy.releases.parts import text_of
from registry.policy.upstreams.instructions import ToolList, instructions_in, is_instructions
from registry.policy.upstreams.offers import (
    GONE,
    UNFIT,
    Offered,
    change_from,
    connection_of,
    offers_in,
    offers_text,
    read_listing,
)
from registry.policy.upstreams.openapi.route import without_route
from registry.policy.upstreams.variables import referenced
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.upstreams.inbox import proposals
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.releases.entries import write_entries
from registry.services.releases.state import announce_live_change, tools_lock
from registry.services.upstreams.listings import current_listings, record_check
from registry.upstreams.protocol import UpstreamError

_BATCH = 500


def record_listing(*, actor: Actor, name: str, listing: Sequence[Any], policy: UpstreamPolicy | None = None) -> None:
    """Store what an upstream lists when it is reached as `policy` says, by default as the draft does.

    The first listing is accepted into the draft; later changes wait in the inbox.
    """
    known = policy or draft_snapshot().upstreams.get(name) or live_snapshot().upstreams.get(name)
    if known is None:
        raise NotFound("upstream", name, draft_snapshot().upstreams)
    record_offers(actor=actor, name=name, policy=known, offered=read_offers(name, known, listing))


def read_offers(name: str, policy: UpstreamPolicy, listing: Sequence[Any]) -> dict[str, Offered]:
    """It checks every definition, so call it before taking the lock."""
    return offers_listed(name, listing, is_api=bool(policy.openapi))


def offers_listed(name: str, listing: Sequence[Any], *, is_api: bool) -> dict[str, Offered]:
    """As `read_offers`, for an upload, which has no policy until it is stored."""
    tools = listing if is_api else list(map(without_route, listing))
    wants_headers = isinstance(listing, ToolList) and listing.wants_headers
    return read_listing(name, tools, instructions_in(listing), wants_headers=wants_headers)


def record_offers(*, actor: Actor, name: str, policy: UpstreamPolicy, offered: Mapping[str, Offered]) -> None:
    with tools_lock():
        if (row := _listing_in_use(name, policy)) is None:
            return
        was, draft = offers_in(row.offers), draft_snapshot()
        is_drafted = name in draft.upstreams and connection_of(draft.upstreams[name]) == row.connection
        has_pins = any(upstream_of(key) == name for key in draft.texts(DEFINITIONS))
        if is_drafted and row.synced_at is None and not has_pins:
            _pin(actor, {key: offer.text for key, offer in offered.items() if not offer.problem})
        elif changed := [key for key in {**was, **offered} if not offered.get(key, GONE).is_like(was.get(key, GONE))]:
            record(actor, "upstream.changed", name, tools=changed)
        row.offers, row.synced_at = offers_text(offered), timezone.now()
        row.save(update_fields=["synced_at", *(["offers"] if offered != was else [])])
        record_check(row, None, reached=not policy.openapi)
        reconcile([name])


def record_outcome(*, name: str, policy: UpstreamPolicy, error: UpstreamError | None) -> None:
    """Whether the upstream could be reached as `policy` says."""
    with tools_lock():
        if row := _listing_in_use(name, policy):
            record_check(row, error)


def _listing_in_use(name: str, policy: UpstreamPolicy) -> Listing | None:
    """None if the upstream was removed or edited while it was being asked."""
    if (policies := _policies(name, draft_snapshot(), live_snapshot())) is None:
        return None
    upstream, _ = Upstream.objects.get_or_create(name=name)
    rows = current_listings(upstream, live=policies[0], draft=policies[1])
    return next((row for row in rows if row.connection == connection_of(policy)), None)


def _policies(name: str, draft: Snapshot, live: Snapshot) -> tuple[UpstreamPolicy, UpstreamPolicy] | None:
    """The live one and the draft's, each standing in for the other."""
    found = [snapshot.upstreams[name] for snapshot in (live, draft) if name in snapshot.upstreams]
    return (found[0], found[-1]) if found else None


def accept_changes(*, actor: Actor, seen: Mapping[str, str | None]) -> None:
    """Pin these offers in the draft. `seen` maps each key to the digest that the person read, or None for any."""
    actor.require_somewhere(Ability.EDIT)
    actor.require_over(Ability.EDIT, "tools", *seen)
    with tools_lock():
        offers = _waiting(seen)
        if unusable := next((offer for offer in offers if offer.problem), None):
            raise Refused(f"{unusable.key} cannot be accepted. {unusable.problem} Tell its owner, or dismiss it.")
        _clear_outdated(actor, offers)
        _pin(actor, {offer.key: offer.definition for offer in offers})
        reconcile({offer.upstream_id for offer in offers})


def dismiss_changes(*, actor: Actor, seen: Mapping[str, str | None]) -> None:
    """Keep the pins, and take these out of the inbox until they change again. A suspended tool stays suspended."""
    actor.require_somewhere(Ability.EDIT)
    actor.require_over(Ability.EDIT, "tools", *seen)
    with tools_lock():
        for offer in _waiting(seen):
            record(actor, "change.dismissed", offer.key, change=offer.change)
        Offer.objects.filter(key__in=seen).update(dismissed=True)


def reconcile(names: Iterable[str] | None = None) -> None:
    """Work out the inbox and the suspensions again, after offers, pins or the release changed. Call under the lock."""
    draft, live = draft_snapshot(), live_snapshot()
    _forget_unused(draft, live)
    upstreams = Upstream.objects.all() if names is None else Upstream.objects.filter(name__in=list(names))
    for upstream in upstreams:
        if policies := _policies(upstream.name, draft, live):
            _reconcile(upstream, draft, live, *current_listings(upstream, live=policies[0], draft=policies[1]))


def _reconcile(upstream: Upstream, draft: Snapshot, live: Snapshot, served: Listing, drafted: Listing) -> None:
    """The inbox is the draft's server against the draft's pins; suspensions are the live one against the live pins."""
    shown = drafted if drafted.synced_at else served
    if shown.synced_at and (shown.synced_at, shown.address) != (upstream.synced_at, upstream.synced_address):
        _store_offers(upstream, shown, [*draft.texts(DEFINITIONS), *live.texts(DEFINITIONS)])
    live_offers = None if shown is served else offers_in(served.offers)
    stale, was_suspended = [], set(upstream.offers.filter(suspended=True).values_list("key", flat=True))
    for offer in upstream.offers.all():
        offered, address = Offered(offer.definition, offer.problem), (DEFINITIONS, offer.key)
        is_listed = shown.synced_at and upstream.name in draft.upstreams
        change = change_from(draft.entries.get(address), offered) if is_listed else ""
        live_pin, live_offer = live.entries.get(address), offered if live_offers is None else live_offers.get(offer.key)
        suspended = (
            live_pin is not None
            and not is_instructions(offer.key)
            and (change_from(live_pin, live_offer or GONE) in UNFIT if served.synced_at else offer.suspended)
        )
        if (change, suspended) != (offer.change, offer.suspended):
            offer.change, offer.suspended = change, suspended
            stale.append(offer)
    Offer.objects.bulk_update(stale, ["change", "suspended"], batch_size=_BATCH)
    if any(offer.suspended != (offer.key in was_suspended) for offer in stale):
        announce_live_change()


def _store_offers(upstream: Upstream, listing: Listing, pinned: Iterable[str]) -> None:
    stored = dict(upstream.offers.values_list("key", "digest"))
    known = {*stored, *(key for key in pinned if upstream_of(key) == upstream.name)}
    Offer.objects.bulk_create(
        [
            Offer(upstream=upstream, key=key, definition=offer.text, digest=digest, problem=offer.problem)
            for key, offer in (dict.fromkeys(known, GONE) | offers_in(listing.offers)).items()
            if stored.get(key) != (digest := offer.digest)
        ],
        update_conflicts=True,
        unique_fields=["key"],
        update_fields=["definition", "digest", "problem", "dismissed", "seen_at"],
        batch_size=_BATCH,
    )
    Upstream.objects.filter(pk=upstream.pk).update(synced_at=listing.synced_at, synced_address=listing.address)


def _forget_unused(draft: Snapshot, live: Snapshot) -> None:
    """A secret that neither the draft nor the live release refers to is deleted, so no rollback can bring it back."""
    used: dict[tuple[str, str], set[str]] = {}
    for name, policy in (*draft.upstreams.items(), *live.upstreams.items()):
        used.setdefault((name, policy.origin), set()).update(variable for _, variable in referenced(policy))
    Upstream.objects.exclude(name__in={name for name, _ in used}).delete()
    bindings = {(name, it.binding) for name, it in (*draft.upstreams.items(), *live.upstreams.items())}
    for rows in (PersonalConnection.objects, SharedConnection.objects, ClientRegistration.objects):
        for name, binding in set(rows.values_list("upstream", "binding").distinct()) - bindings:
            rows.filter(upstream=name, binding=binding).delete()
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


def _clear_outdated(actor: Actor, offers: Sequence[Offer]) -> None:
    draft = draft_snapshot()
    texts: dict[Address, str | None] = {}
    for change in proposals(offer for offer in offers if offer.key in draft.texts("tools")):
        if change.cleared:
            overrides = draft.require("tools", change.offer.key)
            kept = {name: value for name, value in overrides.items() if name not in change.cleared}
            texts["tools", change.offer.key] = text_of("tools", kept)
    write_entries(actor, texts)


def _pin(actor: Actor, definitions: Mapping[str, str]) -> None:
    write_entries(actor, {(DEFINITIONS, key): text or None for key, text in definitions.items()})
    for name in sorted(set(map(upstream_of, definitions))):
        record(actor, "change.accepted", name, tools=[key for key in definitions if upstream_of(key) == name])
