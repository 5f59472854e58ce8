"""Puts a rule that would have stopped something into the draft. Publishing it is a step of its own."""

from datetime import datetime

from registry.policy.sections import check_key, clean
from registry.policy.snapshot import Snapshot
from registry.selectors.draft import draft_snapshot
from registry.selectors.incidents import find_incident
from registry.selectors.remedies import Remedy, remedy_for_anomaly, remedy_for_incident
from registry.selectors.usage import find_anomaly
from registry.services.access import Ability, Actor
from registry.services.entries import merged_with_draft, text_of, write_entries
from registry.services.state import policy_lock


def draft_rule_for_incident(*, actor: Actor, incident_id: int) -> Remedy:
    actor.require(Ability.EDIT)
    seen = draft_snapshot()
    return _write(actor, seen, remedy_for_incident(seen, find_incident(incident_id)))


def draft_rule_for_anomaly(*, actor: Actor, by: str, subject: str, dimension: str, hour: datetime) -> Remedy:
    actor.require(Ability.EDIT)
    seen = draft_snapshot()
    return _write(actor, seen, remedy_for_anomaly(seen, find_anomaly(by, subject, dimension, hour)))


def _write(actor: Actor, seen: Snapshot, remedy: Remedy) -> Remedy:
    """The log is read before the lock is taken, so what others saved since `seen` is merged in."""
    section, key = remedy.section, remedy.key
    check_key(section, key)
    with policy_lock():
        base = seen.body(section, key) or {}
        body = merged_with_draft(draft_snapshot(), section, key, body=clean(section, remedy.body), base=base)
        write_entries(actor, {(section, key): text_of(section, clean(section, body))})
    return remedy
