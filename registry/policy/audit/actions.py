"""What an audited action is called, and what kind of thing its subject is.

An action is a noun and a verb, such as `role.edited`. The noun is its subject's kind, unless this file says otherwise.
"""

from registry.policy.config.sections import SECTIONS
from registry.policy.text.jsontext import Json

INSTALLATION = "installation"
OTHER_KINDS = {
    "backup.": INSTALLATION,
    "change.accepted": "upstream",
    "change.dismissed": "tool",
    "connection.": "upstream",
    "delivery.": "channel",
    "encryption.": INSTALLATION,
    "feed.": INSTALLATION,
    "provisioning.group_": "provider_group",
    "provisioning.": INSTALLATION,
    "selection.cases_added": "role",
    "selection.cases_deleted": INSTALLATION,
    "sign_on.": "provider_group",
    "suggestions.": INSTALLATION,
    "token.": "user",
}
"""By how the action starts."""
NUMBERED = ("access", "approval", "escalation", "experiment", "proposal", "release", "run")
"""The kinds whose subjects are numbers."""
BUDGET_ACTIONS = {
    "agent.created": "agent.budget_set",
    "agent.edited": "agent.budget_changed",
    "agent.deleted": "agent.budget_removed",
}
"""An agent's entry in the policy is only its budget. Old trails hold its edits under the names on the left."""

_VERBS = {"added": "created", "changed": "edited", "removed": "deleted"}
_NAMES = {
    "access": "access request",
    "action": "hand-off action",
    "approval": "request",
    "glossary": "glossary term",
    "profile": "run profile",
    "user": "person",
}


def edit_action(section: str, change: str) -> str:
    """For an entry of the draft that was added, changed or removed. A tool is there with or without an entry."""
    action = f"{section.removesuffix('s')}.{'edited' if section == 'tools' else _VERBS[change]}"
    return BUDGET_ACTIONS.get(action, action)


EDITS = {edit_action(section, change): section for section in SECTIONS for change in _VERBS}
"""The section of the draft that each action edits."""


def meant_action(action: str, detail: Json) -> str:
    """The trail is never rewritten, so an entry that was stored under a wrong name is put right as it is read."""
    is_of_a_budget = action in BUDGET_ACTIONS and any("budget" in (detail.get(it) or ()) for it in ("before", "after"))
    return BUDGET_ACTIONS[action] if is_of_a_budget else action


def kind_of(action: str) -> str:
    return next((kind for start, kind in OTHER_KINDS.items() if action.startswith(start)), action.partition(".")[0])


def kind_name(kind: str) -> str:
    return _NAMES.get(kind, kind.replace("_", " "))


def subject_name(action: str, subject: str) -> str:
    """Such as "release 3"."""
    kind = kind_of(action)
    if kind in (INSTALLATION, "draft"):
        return f"the {kind}"
    if kind == "payloads":
        return f"payloads in {subject}"
    return f"{kind_name(kind)} {subject}" if subject else f"any {kind_name(kind)}"
