"""The history of releases."""

from django.db.models import QuerySet

from registry.models import Release
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import NotFound
from registry.policy.upstreams.variables import referenced
from registry.selectors.upstreams.status import upstream_secrets


def releases() -> QuerySet[Release]:
    """Newest first, without their snapshots."""
    return Release.objects.defer("snapshot")


def find_release(number: int) -> Release:
    release = releases().filter(number=number).first()
    if release is None:
        raise NotFound("release", number)
    return release


def lacking_secrets(snapshot: Snapshot) -> list[str]:
    """The upstreams that could not be reached under this snapshot, because a secret of theirs is no longer stored."""
    secrets = upstream_secrets()
    return [
        name
        for name, upstream in snapshot.upstreams.items()
        if any(variable not in secrets.get((name, upstream.origin), {}) for _, variable in referenced(upstream))
    ]
