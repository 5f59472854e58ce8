"""Which tools would be suspended under a policy that is not live yet."""

from collections.abc import Mapping

from registry.models import Listing, Offer, Upstream
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.config.sections import DEFINITIONS, upstream_of
from registry.policy.config.snapshot import Snapshot
from registry.policy.upstreams.offers import GONE, UNFIT, Offered, change_from, connection_of, offers_in
from registry.selectors.releases.draft import live_snapshot, suspended_keys


def suspended_under(snapshot: Snapshot) -> frozenset[str]:
    """What `reconcile` will find once it is live. A tool with its live pin, reached in the live way, stays as it is."""
    live, pins = live_snapshot(), snapshot.texts(DEFINITIONS)
    moved = {
        name
        for name, policy in snapshot.upstreams.items()
        if name not in live.upstreams or connection_of(live.upstreams[name]) != connection_of(policy)
    }
    live_pins = live.texts(DEFINITIONS)
    open_keys = [
        key
        for key, pin in pins.items()
        if key in snapshot.tools and (pin != live_pins.get(key) or (moved and upstream_of(key) in moved))
    ]
    offers = _offers({name: snapshot.upstreams[name] for name in set(map(upstream_of, open_keys))})
    found = {key for key in suspended_keys() if key in snapshot.tools}
    for key in open_keys:
        if (listed := offers.get(upstream_of(key))) is not None:
            (found.add if change_from(pins[key], listed.get(key, GONE)) in UNFIT else found.discard)(key)
    return frozenset(found)


def _offers(policies: Mapping[str, UpstreamPolicy]) -> dict[str, dict[str, Offered]]:
    """What each last listed when reached in that way, or else at that address. One that never did is left out."""
    listings = list(Listing.objects.filter(upstream__in=list(policies)).order_by("-synced_at"))
    found = {}
    for name, policy in policies.items():
        own = [it for it in listings if it.upstream_id == name]
        alike = [it for it in own if it.connection == connection_of(policy)] or [
            it for it in own if it.address == policy.address or (it.uploaded and policy.is_uploaded)
        ]
        if synced := next((it for it in alike if it.synced_at), None):
            found[name] = offers_in(synced.offers)
    # An installation that was just upgraded has no listings until its next sync.
    for upstream in Upstream.objects.filter(name__in=list(policies), listings=None).exclude(synced_at=None):
        if upstream.synced_address == policies[upstream.name].address:
            rows = Offer.objects.filter(upstream=upstream).values_list("key", "definition", "problem")
            found[upstream.name] = {key: Offered(definition, problem) for key, definition, problem in rows}
    return found
