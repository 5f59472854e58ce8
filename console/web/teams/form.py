"""The fields of a team's editor, and the form for its people."""

from typing import Any

from django import forms

from console.web.forms import fields, widgets
from console.web.forms.entry_form import Group, in_tabs
from console.web.forms.fields import EntryField
from console.web.limits.budget_form import budget_group
from registry.policy.teams.entry import CLAIMED, TEAMS
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.teams.owners import team_names
from registry.services.access import GROUPS

_EXAMPLE = "billing:read, billing/refund with support, role auditor"
_MAY = {
    "admin": "everything, with its upstreams, keys, people and sharing",
    "editor": "edit, publish and roll back what it owns",
    "reviewer": "decide requests for its tools and roles",
    "viewer": "read the policy, and its calls and usage",
}
_MOST_NAMED = 12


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


def _unowned(section: str) -> str:
    draft = draft_snapshot()
    names = [name for name in draft.texts(section) if not draft.owners.of(section, name)]
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f"No team owns {', '.join(names[:_MOST_NAMED])}{more}." if names else ""


def team_groups(*, with_ownership: bool) -> list[Group]:
    """`with_ownership` adds what only an admin of the whole installation decides."""
    about = Group("About", [[fields.line("description", "Description")]])
    area = widgets.Area({"rows": 3, "class": "mono", "spellcheck": "false", "placeholder": _EXAMPLE})
    how = "On each line: patterns, “with”, then teams or roles. * is everyone. A role must still allow them."
    shares = Group("Sharing", [[EntryField(("shares",), "Shared tools", area, _show_shares, _read_shares, how)]])
    if not with_ownership:
        return [about, shares]
    owned = [[fields.words(name, name.capitalize(), placeholder="None", help=_unowned(name))] for name in CLAIMED]
    owns = Group("Owns", owned, note="Other roles lose its upstreams' tools, unless it shares them.")
    return in_tabs({"Ownership": [about, owns, shares], "Budget": [budget_group(TEAMS)]})


class MemberForm(forms.Form):
    username = forms.CharField(label="User name", max_length=150, widget=forms.TextInput({"autocomplete": "off"}))
    groups = forms.MultipleChoiceField(
        label="Within this team",
        choices=[(name, f"{name}: {_MAY[name]}") for name in GROUPS],
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one."},
    )

    def __init__(self, data: Any, **options: Any) -> None:
        super().__init__(data, auto_id="member-%s", **options)


class GroupsByTeam(forms.CheckboxSelectMultiple):
    """A row for each team, since there may be fifty."""

    def __init__(self) -> None:
        super().__init__({"class": "by-team"})

    def create_option(self, name: str, value: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *arguments, **options)
        option["attrs"] = {**option["attrs"], "class": False, "aria-label": str(value).replace(":", ": ")}
        return option


def groups_by_team() -> list[tuple[str, list[tuple[str, str]]]]:
    return [(team, [(f"{team}:{group}", group) for group in GROUPS]) for team in team_names()]
