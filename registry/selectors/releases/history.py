"""The history of releases, and who made each change."""

import json
from collections.abc import Collection
from datetime import datetime

from django.db.models import Max, QuerySet

from registry.models import AuditEntry, Release
from registry.policy.config.sections import DEFINITIONS, SECTIONS, upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import NotFound
from registry.policy.releases.diff import Diff
from registry.policy.upstreams.variables import referenced
from registry.selectors.upstreams.status import upstream_secrets

_EDITS = {
    f"{section.removesuffix('s')}.{verb}": section for section in SECTIONS for verb in ("created", "edited", "deleted")
}


def releases() -> QuerySet[Release]:
    """Newest first, without their snapshots."""
    return Release.objects.defer("snapshot")


def find_release(number: int) -> Release:
    release = releases().filter(number=number).first()
    if release is None:
        raise NotFound("release", number)
    return release


def last_edits(addresses: Collection[Address], *, until: datetime | None = None) -> dict[Address, AuditEntry]:
    """The audit entry of the latest edit to each of these."""
    trail = AuditEntry.objects.filter(at__lte=until) if until else AuditEntry.objects.all()
    edits = trail.filter(action__in=_EDITS, subject__in={key for _, key in addresses}).order_by()
    latest = edits.values("action", "subject").annotate(last=Max("pk")).values("last")
    entries = AuditEntry.objects.filter(pk__in=latest).defer("detail").order_by("pk")
    found = {(_EDITS[entry.action], entry.subject): entry for entry in entries}

    pins = {key for section, key in addresses if section == DEFINITIONS}
    accepted = trail.filter(action="change.accepted", subject__in=set(map(upstream_of, pins))).order_by("-pk")
    for entry in accepted.iterator():
        keys = pins.intersection(json.loads(entry.detail)["tools"])
        found |= {(DEFINITIONS, key): entry for key in keys}
        pins -= keys
        if not pins:
            break
    return found


def editors_of(diff: Diff) -> set[str]:
    """All who edited what the draft changes, each entry since it was last as it is live."""
    live = {(it.section, it.key): it.before or {} for it in diff.changes if it.section != DEFINITIONS}
    pins = [(it.section, it.key) for it in diff.changes if it.section == DEFINITIONS]
    people = {entry.actor for entry in last_edits(pins).values()}
    edits = AuditEntry.objects.filter(action__in=_EDITS, subject__in={key for _, key in live}).order_by("-pk")
    for entry in edits.iterator():
        if (address := (_EDITS[entry.action], entry.subject)) in live:
            details = entry.details
            people.add(entry.actor)
            if details["before"] == live[address]:
                del live[address]
        if not live:
            break
    return people


def lacking_secrets(snapshot: Snapshot) -> list[str]:
    """The upstreams that could not be reached under this snapshot, because a secret of theirs is no longer stored."""
    secrets = upstream_secrets()
    return [
        name
        for name, upstream in snapshot.upstreams.items()
        if any(variable not in secrets.get((name, upstream.origin), {}) for _, variable in referenced(upstream))
    ]
