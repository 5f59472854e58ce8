from registry.models import Offer
from registry.policy.tools.surface import Surface, surface
from registry.policy.upstreams.offers import UNFIT
from registry.selectors.releases.draft import draft_snapshot, live_snapshot, suspended_keys
from registry.selectors.teams.grants import served


def preview_surface(role: str, scene: str | None = None, *, draft: bool = False) -> Surface:
    """What a client of this role is served now, or would be served if the draft were published."""
    snapshot = draft_snapshot() if draft else live_snapshot()
    snapshot.require("roles", role)
    if scene:
        snapshot.require("scenes", scene)
    return surface(served(snapshot).snapshot, role, scene or None, unfit_draft_keys() if draft else suspended_keys())


def unfit_draft_keys() -> frozenset[str]:
    """The tools that would be suspended if the draft were published."""

    return frozenset(Offer.objects.filter(change__in=UNFIT).values_list("key", flat=True))
