"""Puts a suggested scene or removal into the draft."""

from registry.policy.errors import Conflict
from registry.selectors.slimming import Suggestion, suggestions_for
from registry.services.access import Ability, Actor
from registry.services.draft import create_entry, set_role_access


def accept_suggestion(*, actor: Actor, role: str, suggestion_id: str, name: str = "") -> Suggestion:
    actor.require(Ability.EDIT)
    found = next((it for it in suggestions_for(role) if it.id == suggestion_id), None)
    if found is None:
        raise Conflict("The draft or the sessions have changed, and this is no longer suggested. Look again.")
    if found.kind == "scene":
        create_entry(actor=actor, section="scenes", key=name.strip() or found.name, body={"tools": found.tools})
    else:
        set_role_access(actor=actor, role=role, keys=found.tools, granted=False)
    return found
