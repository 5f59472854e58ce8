"""Keeps who edited each unpublished field, until a release takes it over. Callers hold `policy_lock`."""

from collections.abc import Collection, Mapping

from django.utils import timezone

from registry.models import Contribution, Release
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.releases.diff import Diff, changed_addresses
from registry.policy.releases.parts import edited_fields, fields_between
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Actor

_BATCH = 500
Field = tuple[str, str, str]
"""A section, a key and a field."""


def credit_edits(author: Actor | None, draft: Snapshot, texts: Mapping[Address, str | None]) -> None:
    """Add `author` to the fields that these texts change in `draft`. A field that is as it is live again has none."""
    live = live_snapshot()
    unpublished, edited = set(), set()
    for address, text in texts.items():
        unpublished |= {(*address, it) for it in edited_fields(address[0], live.entries.get(address), text)}
        edited |= {(*address, it) for it in edited_fields(address[0], draft.entries.get(address), text)}
    # What Toolweir does by itself, such as pinning a first listing, is nobody's edit.
    name = author.name if author and author.via != "system" else None
    stale = [
        pk
        for pk, field, editor in _unpublished()
        if field[:2] in texts and (field not in unpublished or (field in edited and editor == name))
    ]
    Contribution.objects.filter(pk__in=stale).delete()
    if name:
        _add(name, edited & unpublished)


def credit_release(release: Release, diff: Diff) -> None:
    shipped = _fields(diff.before, diff.after)
    Contribution.objects.filter(pk__in=[pk for pk, field, _ in _unpublished() if field in shipped]).update(
        release=release
    )


def credit_rollback(release: Release, diff: Diff) -> None:
    """Call once the draft has followed. What it keeps of the undone releases is again their authors' to publish."""
    kept = _fields(diff.after, draft_snapshot())
    rows = _unpublished()
    Contribution.objects.filter(pk__in=[pk for pk, field, _ in rows if field not in kept]).delete()
    undone = _fields(diff.before, diff.after)
    orphaned, returning = (kept & undone) - {field for _, field, _ in rows}, {}
    for it in Contribution.objects.filter(release__gt=release.restores).order_by("at") if orphaned else ():
        field = (it.section, it.key, it.field)
        if field in orphaned:
            it.pk = it.release = None
            returning[field, it.author] = it
    Contribution.objects.bulk_create(returning.values(), batch_size=_BATCH)
    _add(release.author, undone, release)


def _fields(one: Snapshot, other: Snapshot) -> set[Field]:
    return {(*address, it) for address in changed_addresses(one, other) for it in fields_between(one, other, address)}


def _unpublished() -> list[tuple[int, Field, str]]:
    rows = Contribution.objects.filter(release=None).values_list("pk", "section", "key", "field", "author")
    return [(pk, (section, key, field), author) for pk, section, key, field, author in rows]


def _add(author: str, fields: Collection[Field], release: Release | None = None) -> None:
    now = timezone.now()
    Contribution.objects.bulk_create(
        [
            Contribution(section=section, key=key, field=field, author=author, at=now, release=release)
            for section, key, field in fields
        ],
        batch_size=_BATCH,
    )
