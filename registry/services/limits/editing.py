"""Puts a rule that would have stopped something into the draft. Publishing it is a step of its own."""

from datetime import datetime

from registry.policy.config.sections import check_key, clean
from registry.policy.config.snapshot import Snapshot
from registry.policy.releases.parts import text_of
from registry.policy.text.jsontext import Json, dumps
from registry.selectors.limits.budgets import agent_entry
from registry.selectors.limits.incidents import find_incident
from registry.selectors.limits.remedies import Remedy, remedy_for_anomaly, remedy_for_incident
from registry.selectors.limits.usage import find_anomaly
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor
from registry.services.releases.entries import merged_with_draft, write_entries
from registry.services.releases.state import tools_lock


def draft_rule_for_incident(*, actor: Actor, incident_id: int) -> Remedy:
    actor.require_somewhere(Ability.EDIT)
    seen, incident = draft_snapshot(), find_incident(incident_id, actor.teams_for(Ability.VIEW))
    return _write(actor, seen, remedy_for_incident(seen, incident))


def draft_rule_for_anomaly(*, actor: Actor, by: str, subject: str, dimension: str, hour: datetime) -> Remedy:
    actor.require(Ability.EDIT)
    seen = draft_snapshot()
    return _write(actor, seen, remedy_for_anomaly(seen, find_anomaly(by, subject, dimension, hour)))


def _write(actor: Actor, seen: Snapshot, remedy: Remedy) -> Remedy:
    """The log is read before the lock is taken, so what others saved since `seen` is merged in."""
    section, key = remedy.section, remedy.key
    check_key(section, key)
    actor.require_over(Ability.EDIT, section, key)
    with tools_lock():
        base = seen.body(section, key) or {}
        body = merged_with_draft(draft_snapshot(), section, key, body=clean(section, remedy.body), base=base)
        write_entries(actor, {(section, key): text_of(section, clean(section, body))})
    return remedy


def save_agent_budget(*, actor: Actor, name: str, body: Json, base: Json | None = None) -> None:
    """An agent has an entry in the draft only while it has a budget. `base` is as for `save_entry`."""
    actor.require_over(Ability.EDIT, "agents", name)
    with tools_lock():
        agent_entry(name)
        check_key("agents", name)
        body = clean("agents", body)
        if base is not None:
            body = clean("agents", merged_with_draft(draft_snapshot(), "agents", name, body=body, base=base))
        write_entries(actor, {("agents", name): dumps(body) if body.get("budget") else None})
