"""What a person does about a finding."""

from django.db import transaction

from registry.models import Finding
from registry.policy.errors import Refused
from registry.policy.findings.fixes.proposals import address_of, edited, is_composite
from registry.policy.text.jsontext import storable
from registry.selectors.findings.findings import Diagnosis, find_diagnosis
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.releases.draft import change_entries, create_entry
from registry.services.releases.state import tools_lock


def own_diagnosis(actor: Actor, finding_id: int) -> Diagnosis:
    """One that they may act on."""
    actor.require_somewhere(Ability.EDIT)
    diagnosis = find_diagnosis(finding_id, actor.teams_for(Ability.VIEW))
    actor.require_over(Ability.EDIT, "tools", *diagnosis.keys)
    return diagnosis


@transaction.atomic
def dismiss_finding(*, actor: Actor, finding_id: int, reason: str = "") -> None:
    """It stays dismissed however often the pattern comes again."""
    title, reason = own_diagnosis(actor, finding_id).worded.title, storable(reason.strip(), 2000)
    Finding.objects.filter(pk=finding_id).update(
        status=Finding.Status.DISMISSED, dismissed_by=actor.name, reason=reason
    )
    record(actor, "finding.dismissed", title, finding=finding_id, reason=reason)


@transaction.atomic
def reopen_finding(*, actor: Actor, finding_id: int) -> None:
    title = own_diagnosis(actor, finding_id).worded.title
    dismissed = Finding.objects.filter(pk=finding_id, status=Finding.Status.DISMISSED)
    if not dismissed.update(
        status=Finding.Status.OPEN, dismissed_by="", reason="", fixed_release=None, checked_release=0
    ):
        raise Refused("This finding is not dismissed. A fixed one reopens by itself if the pattern returns.")
    record(actor, "finding.reopened", title, finding=finding_id)


def require_fix(diagnosis: Diagnosis) -> None:
    if not diagnosis.edits:
        why = diagnosis.obstacle or "Edit the tool, or send its owner the report."
        raise Refused(f"Toolweir has no edit to propose for this finding. {why}")


def draft_fix(*, actor: Actor, finding_id: int) -> None:
    """Adds the proposed edit to the draft. Publishing it is a step of its own."""
    require_fix(diagnosis := own_diagnosis(actor, finding_id))
    edits = {key: edit for key, edit in diagnosis.edits.items() if not is_composite(key)}
    with tools_lock():
        for key in diagnosis.edits.keys() - edits.keys():
            section, name = address_of(key)
            if draft_snapshot().body(section, name) is None:
                create_entry(actor=actor, section=section, key=name, body=diagnosis.edits[key])
        change_entries(actor=actor, section="tools", keys=edits, change=lambda key, body: edited(body, edits[key]))
