"""The fields of run profiles and hand-off actions."""

import json
from typing import Any

from django import forms

from console.web.forms import fields
from console.web.forms.entry_form import Group
from console.web.forms.fields import EntryField
from console.web.limits.budget_form import limit_field, loop_group
from registry.policy.limits.budgets import RunLimits
from registry.policy.text import jsontext


def _json(name: str, label: str, *, rows: int = 1, placeholder: str = "", help: str = "") -> EntryField:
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
    return EntryField((name,), label, widget, show, read, help)


def _about() -> Group:
    return Group("About", [[fields.line("description", "Description")]])


def _whose_loop_rules() -> EntryField:
    widget = forms.Select(choices=[("", "The role's"), ("own", "The profile's own, below")])
    help = "Changing a rule below gives the profile its own, which then replace all of the role's."
    return EntryField(
        ("loops",), "Loop rules", widget, lambda it: "" if it is None else "own", lambda it: {} if it else None, help
    )


def profile_groups() -> list[Group]:
    limits = [[limit_field((side, name)) for side in ("limits", "ceilings")] for name in RunLimits.model_fields]
    responses = {None: "Stop the run", "fallback": "Return the fallback", "escalate": "Pause and ask a person"}
    trips = [
        [
            fields.choice("on_trip", "Response", responses),
            fields.count("answer_within", "Seconds to answer", placeholder="3600"),
            fields.choice("on_unanswered", "If nobody answers", {None: "Stop the run", "fallback": "Fall back"}),
        ],
        [
            _json("fallback", "Fallback", help="Any JSON. The agent is told to go on with it."),
            _json("defaults", "Defaults", placeholder='{"region": "eu"}', help="For parameters that stay unclear."),
        ],
    ]
    every = fields.count("checkpoint_every", "Steps between checkpoints", placeholder="None required")
    return [
        _about(),
        Group(
            "Limits", limits, "An orchestrator may ask for anything up to the ceiling.", "limits/budgets/limits.html"
        ),
        Group("When a limit or a rule trips", trips),
        Group("Progress", [[every, _whose_loop_rules()]]),
        loop_group(),
    ]


def action_groups() -> list[Group]:
    example = '{"type": "object", "properties": {"ticket": {"type": "integer"}}, "required": ["ticket"]}'
    schema = _json("params", "JSON Schema", rows=4, placeholder=example, help="A hand-off's params must fit it.")
    asked = "Optional. It is asked about each hand-off that fits the schema, and no answer means reject."
    validator = fields.line("validator", "Validator", placeholder="https://", help=asked)
    return [_about(), Group("Checks", [[schema], [validator]])]
