"""The slots of run profiles and hand-off actions."""

import json
from typing import Any

from django import forms

from console.web import slots
from console.web.budget_form import limit_slot, loop_group
from console.web.entry_form import Group
from console.web.slots import Slot
from registry.policy import jsontext
from registry.policy.budgets import RunLimits


def _json(name: str, label: str, *, rows: int = 1, placeholder: str = "", help: str = "") -> Slot:
    def read(text: str) -> Any:
        try:
            return jsontext.loads(text) if (text := text.lstrip("\ufeff").strip()) else None
        except ValueError as error:
            raise ValueError(f"This is not JSON: {error}. Text needs double quotes around it.") from None

    def show(value: Any) -> str:
        if value is None:
            return ""
        return json.dumps(value, indent=2, ensure_ascii="\\ud" in jsontext.dumps(value))

    widget = forms.Textarea({"rows": rows, "class": "mono", "spellcheck": "false", "placeholder": placeholder})
    return Slot((name,), label, widget, show, read, help)


def _about() -> Group:
    return Group("About", [[slots.line("description", "Description")]])


def _whose_loop_rules() -> Slot:
    widget = forms.Select(choices=[("", "The role's"), ("own", "The profile's own, below")])
    help = "Changing a rule below gives the profile its own, which then replace all of the role's."
    return Slot(
        ("loops",), "Loop rules", widget, lambda it: "" if it is None else "own", lambda it: {} if it else None, help
    )


def profile_groups() -> list[Group]:
    limits = [[limit_slot((side, name)) for side in ("limits", "ceilings")] for name in RunLimits.model_fields]
    responses = {None: "Stop the run", "fallback": "Return the fallback", "escalate": "Pause and ask a person"}
    trips = [
        [
            slots.choice("on_trip", "Response", responses),
            slots.count("answer_within", "Seconds to answer", placeholder="3600"),
            slots.choice("on_unanswered", "If nobody answers", {None: "Stop the run", "fallback": "Fall back"}),
        ],
        [
            _json("fallback", "Fallback", help="Any JSON. The agent is told to go on with it."),
            _json("defaults", "Defaults", placeholder='{"region": "eu"}', help="For parameters that stay unclear."),
        ],
    ]
    every = slots.count("checkpoint_every", "Steps between checkpoints", placeholder="None required")
    return [
        _about(),
        Group("Limits", limits, "An orchestrator may ask for anything up to the ceiling.", "budgets/limits.html"),
        Group("When a limit or a rule trips", trips),
        Group("Progress", [[every, _whose_loop_rules()]]),
        loop_group(),
    ]


def action_groups() -> list[Group]:
    example = '{"type": "object", "properties": {"ticket": {"type": "integer"}}, "required": ["ticket"]}'
    schema = _json("params", "JSON Schema", rows=4, placeholder=example, help="A hand-off's params must fit it.")
    asked = "Optional. It is asked about each hand-off that fits the schema, and no answer means reject."
    validator = slots.line("validator", "Validator", placeholder="https://", help=asked)
    return [_about(), Group("Checks", [[schema], [validator]])]
