from registry.policy.jsontext import Json, dumps
from registry.policy.sections import check_key, clean
from registry.selectors.budgets import agent_entry
from registry.selectors.draft import draft_snapshot
from registry.services.access import Ability, Actor
from registry.services.entries import merged_with_draft, write_entries
from registry.services.state import policy_lock


def save_agent_budget(*, actor: Actor, name: str, body: Json, base: Json | None = None) -> None:
    """An agent has an entry in the draft only while it has a budget. `base` is as for `save_entry`."""
    actor.require(Ability.EDIT)
    with policy_lock():
        agent_entry(name)
        check_key("agents", name)
        body = clean("agents", body)
        if base is not None:
            body = clean("agents", merged_with_draft(draft_snapshot(), "agents", name, body=body, base=base))
        write_entries(actor, {("agents", name): dumps(body) if body.get("budget") else None})
