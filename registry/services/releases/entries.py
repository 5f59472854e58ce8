"""The one place that writes the draft. Callers hold `policy_lock` and check ability. Owners are checked here."""

import json
from collections.abc import Collection, Mapping

from django.utils import timezone

from registry.models import AuditEntry, DraftEntry, Proposal
from registry.policy.audit.actions import edit_action
from registry.policy.config.sections import DEFINITIONS, upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import Conflict
from registry.policy.releases.diff import Change
from registry.policy.releases.merge import merge
from registry.policy.releases.parts import Credits, Part, edited_fields
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot, keep_draft, unpublished
from registry.selectors.releases.proposals import pending_proposals
from registry.selectors.releases.review import credits_of, edits_of_others
from registry.services.access import Actor
from registry.services.audit import audit_entry
from registry.services.releases.credits import credit_edits
from registry.services.releases.state import bump
from registry.services.teams.ownership import as_owner

_BATCH = 500


def write_entries(actor: Actor, texts: Mapping[Address, str | None], *, credited: bool = True) -> None:
    """Replace these entries (None removes one), with an audit entry for each that changes.

    Pinned definitions are the exception: whoever accepts them records that once for all. A write that only
    follows a release is not `credited`: it makes nobody an author, and its caller has kept it to their part.
    """
    draft = draft_snapshot()
    texts = as_owner(actor, draft, texts) if credited else texts
    changed = {address: text for address, text in texts.items() if draft.entries.get(address) != text}
    if not changed:
        return
    now = timezone.now()
    DraftEntry.objects.bulk_create(
        [
            DraftEntry(section=section, key=key, body=text, updated_at=now, updated_by=actor.name)
            for (section, key), text in changed.items()
            if text is not None
        ],
        update_conflicts=True,
        unique_fields=["section", "key"],
        update_fields=["body", "updated_at", "updated_by"],
        batch_size=_BATCH,
    )
    for section in {section for (section, _), text in changed.items() if text is None}:
        gone = [key for (within, key), text in changed.items() if text is None and within == section]
        DraftEntry.objects.filter(section=section, key__in=gone).delete()
    credits = credits_of() if credited else {}
    AuditEntry.objects.bulk_create(
        [
            _audited(actor, draft, address, text, credits)
            for address, text in changed.items()
            if address[0] != DEFINITIONS
        ],
        batch_size=_BATCH,
    )
    credit_edits(actor if credited else None, draft, changed)
    outdated = [it.pk for it in pending_proposals().filter(restores=None) if is_touched(it.chosen, changed)]
    Proposal.objects.filter(pk__in=outdated).update(status=Proposal.Status.LAPSED, closed_at=now)
    bump("draft_version")
    keep_draft(draft.replacing(changed))


def is_touched(part: Part | None, addresses: Collection[Address]) -> bool:
    """A proposal of part of the draft outlives edits to the rest."""
    return part is None or any(
        (section, key) in part or (section in ("tools", DEFINITIONS) and ("upstreams", upstream_of(key)) in part)
        for section, key in addresses
    )


def _audited(actor: Actor, draft: Snapshot, address: Address, text: str | None, credits: Credits) -> AuditEntry:
    change = Change(*address, draft.body(*address), None if text is None else json.loads(text))
    detail: Json = {"before": change.before or {}, "after": change.after or {}}
    if editors := credits.get(address):
        fields = editors if text is None else edited_fields(change.section, draft.entries.get(address), text)
        if others := sorted({name for field in fields for name in editors.get(field, ())} - {actor.name}):
            detail["replaces_unpublished_edits_by"] = others
    return audit_entry(actor, edit_action(change.section, change.kind), change.key, **detail)


def remove_entries(actor: Actor, addresses: Collection[Address], *, reviewed: str | None) -> None:
    """`reviewed` is the digest of the draft that the person saw. Given one, no colleague's edit goes unseen."""
    others = {} if reviewed is None else edits_of_others(actor.name, set(addresses))
    if others and reviewed != unpublished().digest:
        raise Conflict(
            f"This would lose unpublished edits by {', '.join(others)}, and the draft has changed since you saw it. "
            "Nothing was deleted. Look at it again first."
        )
    write_entries(actor, dict.fromkeys(addresses))


def merged_with_draft(draft: Snapshot, section: str, key: str, *, body: Json, base: Json) -> Json:
    """The changes from `base` to `body`, on top of whatever others have saved since."""
    merged, conflicts = merge(base, body, draft.body(section, key) or {})
    if conflicts:
        editor = DraftEntry.objects.filter(section=section, key=key).values_list("updated_by", flat=True).first()
        raise Conflict(
            f"{editor or 'Someone'} changed {', '.join(conflicts)} of {key} while you were editing. "
            "Nothing was saved. Compare the two, then save again.",
            theirs=conflicts,
        )
    return merged
