from pydantic import Field

from console.api.framework.operations import operation, route
from console.api.releases.diffs import DiffSerializer
from console.api.releases.releases import ReleaseSerializer, shown_release
from registry.models import Release
from registry.policy.config.fields import Entry
from registry.policy.config.snapshot import Address
from registry.policy.errors import NotFound
from registry.policy.releases.diff import Diff, changed_addresses
from registry.selectors.releases.draft import unpublished
from registry.services.access import Ability, Actor
from registry.services.releases.draft import discard_changes
from registry.services.releases.publishing import publish_entries


class EntryAddress(Entry):
    """As in the draft's `changes`."""

    section: str
    key: str


class Discard(Entry):
    entries: list[EntryAddress] | None = Field(None, min_length=1, description="Left out, every change goes.")
    digest: str | None = Field(None, description="From `GET draft/`.")


class PartialPublication(Entry):
    entries: list[EntryAddress] = Field(min_length=1)
    note: str = Field("", max_length=2000)


def _addresses(entries: list[EntryAddress]) -> list[Address]:
    diff = unpublished()
    changed = set(changed_addresses(diff.before, diff.after))
    for entry in entries:
        if (entry.section, entry.key) not in changed:
            raise NotFound("unpublished change to", f"{entry.section}: {entry.key}", map(": ".join, changed))
    return [(entry.section, entry.key) for entry in entries]


@operation(Ability.VIEW, returns=DiffSerializer)
def review_draft() -> Diff:
    """What publishing the draft would change."""
    return unpublished()


@operation(Ability.EDIT, takes=Discard, returns=DiffSerializer)
def discard(actor: Actor, body: Discard) -> Diff:
    """Put entries back as they are live. Answers with what is still unpublished."""
    discard_changes(actor=actor, only=_addresses(body.entries) if body.entries else None, reviewed=body.digest)
    return unpublished()


@operation(Ability.PUBLISH, takes=PartialPublication, returns=ReleaseSerializer, status=201)
def publish_chosen(actor: Actor, body: PartialPublication) -> Release:
    """Publish some entries and leave the rest in the draft. Refused if they widen access."""
    return shown_release(publish_entries(actor=actor, only=_addresses(body.entries), note=body.note).number)


urlpatterns = [
    route("draft/", get=review_draft),
    route("draft/discard/", post=discard),
    route("draft/publish/", post=publish_chosen),
]
