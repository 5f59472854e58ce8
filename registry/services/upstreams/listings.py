"""What each sync found. The live release and the draft may reach different servers, so each has its own listing."""

from datetime import datetime

from django.utils import timezone

from registry.models import Listing, Upstream
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.text.jsontext import storable
from registry.policy.upstreams.offers import Offered, connection_of, offers_text
from registry.upstreams.http_api.connection import is_failed_answer
from registry.upstreams.protocol import UpstreamError

_HEALTH = ("checked_at", "error", "error_detail")


def listing_of(upstream: Upstream, policy: UpstreamPolicy) -> Listing:
    """Call under `policy_lock`. After an edit that leaves the server the same, it starts as what that last listed."""
    listings, connection = upstream.listings.defer("offers"), connection_of(policy)
    if found := listings.filter(connection=connection).first():
        return found
    listing = Listing(upstream=upstream, connection=connection, address=policy.address, uploaded=policy.is_uploaded)
    for other in listings.exclude(synced_at=None).order_by("-synced_at"):
        if other.address == policy.address or (other.uploaded and policy.is_uploaded):
            listing.offers, listing.synced_at = other.offers, other.synced_at
            break
    listing.save()
    return listing


def current_listings(upstream: Upstream, *, live: UpstreamPolicy, draft: UpstreamPolicy) -> tuple[Listing, Listing]:
    """Those of the live release and of the draft. Others are dropped, and the upstream's health is the live one's."""
    if upstream.synced_at and not upstream.listings.exists():
        _start_from_offers(upstream, uploaded=draft.is_uploaded)
    served, drafted = listing_of(upstream, live), listing_of(upstream, draft)
    if not served.is_served:
        was = upstream.listings.filter(is_served=True).defer("offers").first()
        if served.checked_at or (was and was.address != served.address):
            Upstream.objects.filter(pk=upstream.pk).update(**{name: getattr(served, name) for name in _HEALTH})
        upstream.listings.update(is_served=False)
        upstream.listings.filter(pk=served.pk).update(is_served=True)
        served.is_served = True
    upstream.listings.exclude(pk__in=[served.pk, drafted.pk]).delete()
    return served, served if drafted == served else drafted


def _start_from_offers(upstream: Upstream, *, uploaded: bool) -> None:
    """The first release kept only the offers."""
    offered = {it.key: Offered(it.definition, it.problem) for it in upstream.offers.exclude(definition="")}
    upstream.listings.create(
        address=upstream.synced_address, uploaded=uploaded, offers=offers_text(offered), synced_at=upstream.synced_at
    )


def confirm_listing(name: str, policy: UpstreamPolicy, synced_at: datetime | None) -> None:
    """The upstream lists what it did at `synced_at`. Call under `policy_lock`; it takes no work for each tool."""
    now = timezone.now()
    same = Listing.objects.filter(upstream=name, connection=connection_of(policy), synced_at=synced_at)
    if listing := same.defer("offers").first():
        same.update(synced_at=now)
        Upstream.objects.filter(name=name, synced_at=synced_at, synced_address=listing.address).update(synced_at=now)
        record_check(listing, None, reached=not policy.openapi)


def record_check(listing: Listing, error: UpstreamError | None, *, reached: bool = True) -> None:
    """How a sync ended. Without `reached`, it read an API's document and learnt nothing of the API."""
    health = _health(error) | ({} if error or reached else {"checked_at": None})
    upstream = Upstream.objects.get(pk=listing.upstream_id)
    of_a_call = upstream.error and upstream.error != listing.error
    # An API that takes connections may still fail each call, so only a call can tell that this is over.
    says_less = (of_a_call and is_failed_answer(upstream.error)) if reached else (of_a_call or not upstream.error)
    Listing.objects.filter(pk=listing.pk).update(**health)
    if listing.is_served and (error or not says_less):
        Upstream.objects.filter(pk=upstream.pk).update(**health)


def record_health(*, name: str, error: UpstreamError | None) -> None:
    """What the gateway has seen of the live server."""
    Upstream.objects.filter(name=name).update(**_health(error))


def _health(error: UpstreamError | None) -> dict[str, object]:
    return {
        "checked_at": timezone.now(),
        "error": storable(str(error), 1000) if error else "",
        "error_detail": storable(error.detail, 5000) if error else "",
    }
