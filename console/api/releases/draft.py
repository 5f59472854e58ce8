from pydantic import Field

from console.api.framework import filters
from console.api.framework.operations import operation, route
from console.api.releases.diffs import DiffSerializer
from console.api.releases.impact import draft_impact
from console.api.releases.releases import ReleaseSerializer, shown_release
from registry.models import Release
from registry.policy.config.fields import Entry
from registry.policy.errors import Invalid, NotFound
from registry.policy.releases.diff import changed_addresses
from registry.policy.releases.parts import Selection
from registry.policy.text.jsontext import Json
from registry.selectors.releases import review as reviews
from registry.selectors.releases.draft import unpublished
from registry.selectors.releases.review import Review
from registry.services.access import Ability, Actor, Scope
from registry.services.releases.draft import discard_changes
from registry.services.releases.publishing import publish_release, publish_unreviewed
from registry.services.teams.ownership import own_part


class EntryAddress(Entry):
    """As in the draft's `changes`."""

    section: str
    key: str


class Choice(Entry):
    entries: list[EntryAddress] | None = Field(None, min_length=1, description="Left out, every change.")
    mine: bool = Field(False, description="Only your own edits. A colleague's to the same entries stay in the draft.")

    def selection(self, actor: Actor) -> Selection:
        diff = unpublished()
        changed = set(changed_addresses(diff.before, diff.after))
        for entry in self.entries or ():
            if (entry.section, entry.key) not in changed:
                raise NotFound("unpublished change to", f"{entry.section}: {entry.key}", map(": ".join, changed))
        entries = frozenset((it.section, it.key) for it in self.entries) if self.entries else None
        return Selection(entries, actor.name if self.mine else "")


class Discard(Choice):
    digest: str | None = Field(None, description="From `GET draft/`. With it, a draft that has changed is a 409.")


class PartialPublication(Choice):
    digest: str | None = Field(
        None, description="From the review of the same choice. Needed for a widening or a colleague's edit."
    )
    note: str = Field("", max_length=2000)


@operation(
    Ability.VIEW, query={"mine": filters.switch("Only your own edits.")}, returns=DiffSerializer, scope=Scope.TEAMS
)
def review_draft(actor: Actor, query: Json) -> Review:
    """What publishing the draft would change. For someone in teams only, their teams' part of it."""
    return reviews.review_draft(
        own_part(actor, Ability.VIEW, Selection(author=actor.name if query.get("mine") else ""))
    )


@operation(Ability.PUBLISH, takes=Choice, returns=DiffSerializer, scope=Scope.TEAMS)
def review_chosen(actor: Actor, body: Choice) -> Review:
    """What publishing some of the draft would change, with all that it cannot do without. Changes nothing."""
    return reviews.review_draft(own_part(actor, Ability.PUBLISH, body.selection(actor)))


@operation(Ability.EDIT, takes=Discard, returns=DiffSerializer, scope=Scope.TEAMS)
def discard(actor: Actor, body: Discard) -> Review:
    """Put entries back as they are live. Answers with what is still unpublished."""
    discard_changes(actor=actor, selection=body.selection(actor), reviewed=body.digest)
    return reviews.review_draft(Selection(teams=actor.part))


@operation(Ability.PUBLISH, takes=PartialPublication, returns=ReleaseSerializer, status=201, scope=Scope.TEAMS)
def publish_chosen(actor: Actor, body: PartialPublication) -> Release:
    """Publish some entries, or your own edits, and leave the rest in the draft."""
    if not (body.entries or body.mine):
        raise Invalid(fields={"entries": "Give the entries to publish, or set mine. POST releases/ publishes all."})
    selection = body.selection(actor)
    if body.digest is None:
        return shown_release(publish_unreviewed(actor=actor, selection=selection, note=body.note).number)
    return shown_release(publish_release(actor=actor, reviewed=body.digest, note=body.note, selection=selection).number)


urlpatterns = [
    route("draft/", get=review_draft),
    route("draft/impact/", get=draft_impact),
    route("draft/review/", post=review_chosen),
    route("draft/discard/", post=discard),
    route("draft/publish/", post=publish_chosen),
]
