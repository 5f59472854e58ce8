"""The fields of a team's editor, and the form for its people."""

from typing import Any

from django import forms

from console.web.forms import fields, widgets
from console.web.forms.entry_form import Group, in_tabs
from console.web.forms.fields import EntryField
from console.web.limits.budget_form import budget_group
from registry.policy.teams.entry import TEAMS
from registry.policy.text.jsontext import Json
from registry.services.access import GROUPS

_EXAMPLE = "billing:read, billing/refund with support, role auditor"


def _show_shares(shares: list[Json] | None) -> str:
    def line(share: Json) -> str:
        others = [*share.get("teams", ()), *(f"role {name}" for name in share.get("roles", ()))]
        return f"{', '.join(share['tools'])} with {', '.join(others)}"

    return "\n".join(map(line, shares or ()))


def _read_shares(text: str) -> list[Json] | None:
    shares = []
    for line in filter(None, map(str.strip, text.split("\n"))):
        left, _, right = line.rpartition(" with ")
        tools, others = ([it.strip() for it in side.split(",") if it.strip()] for side in (left, right))
        if not (tools and others):
            raise ValueError(f"Say what is shared and with whom, as in: {_EXAMPLE}")
        roles = [it.removeprefix("role ").strip() for it in others if it.startswith("role ")]
        teams = [it.removeprefix("team ").strip() for it in others if not it.startswith("role ")]
        shares.append({"tools": tools, "teams": teams, "roles": roles})
    return shares or None


def team_groups(*, with_ownership: bool) -> list[Group]:
    """`with_ownership` adds what only an admin of the whole installation decides."""
    about = Group("About", [[fields.line("description", "Description")]])
    area = widgets.Area({"rows": 3, "class": "mono", "spellcheck": "false", "placeholder": _EXAMPLE})
    how = "On each line: patterns, “with”, then teams or roles. * is everyone. A role must still allow them."
    shares = Group("Sharing", [[EntryField(("shares",), "Shared tools", area, _show_shares, _read_shares, how)]])
    if not with_ownership:
        return [about, shares]
    owned = [[fields.words(name, name.capitalize(), placeholder="None")] for name in ("upstreams", "roles", "scenes")]
    owns = Group("Owns", owned, note="Other roles lose its upstreams' tools, unless it shares them.")
    return in_tabs({"Ownership": [about, owns, shares], "Budget": [budget_group(TEAMS)]})


class MemberForm(forms.Form):
    username = forms.CharField(label="User name", max_length=150, widget=forms.TextInput({"autocomplete": "off"}))
    groups = forms.MultipleChoiceField(
        label="Within this team",
        choices=[(name, name) for name in GROUPS],
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one."},
    )

    def __init__(self, data: Any, **options: Any) -> None:
        super().__init__(data, auto_id="member-%s", **options)
