"""The cards for budgets, loop rules and runs, which the editors of roles, tools and agents share."""

import re
from dataclasses import replace
from decimal import Decimal
from typing import Any, get_args

from django import forms

from console.web.forms import fields
from console.web.forms.entry_form import Group, Layout
from console.web.forms.fields import EntryField, text_input
from registry.policy.config.sections import InvalidEntry, parse
from registry.policy.limits.budgets import WINDOW_DIMENSIONS, Budget, Period
from registry.policy.limits.loops import DEFAULT_AFTER
from registry.policy.limits.wording import LOOP_RULES
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot

_WINDOWS = {
    f"{'shared_' if shared else ''}{per}": (per, shared) for shared in (False, True) for per in get_args(Period)
}
_LABELS = {"handoffs": "Hand-offs"}
_MODES = {None: "Observe", "warn": "Warn the agent", "enforce": "Enforce", "off": "Off"}
_WHAT_COUNTS = {
    "repeat": "Calls with the same arguments and result, and nothing new in between.",
    "error": "Failures of one tool in the same way.",
    "runaway": "Reads whose other arguments bring no news; or ten times as many calls of one tool in a row.",
    "ping_pong": "In a run: hand-offs that pass the same work back and forth, or round in a circle.",
    "reclarify": "In a run: questions about one parameter.",
}


def _read_money(text: str) -> str | None:
    if not (text := text.strip()):
        return None
    # Many write 0,50 for a half, so a comma is never taken for a separator of thousands.
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{0,9})?|\.[0-9]{1,9}", text):
        raise ValueError("Give an amount such as 12.50, with a point and no currency sign, or leave it empty.")
    return f"{Decimal(text):f}"


def _money(path: tuple[str, ...], label: str, placeholder: str, help: str = "") -> EntryField:
    return EntryField(path, label, text_input(placeholder, inputmode="decimal"), lambda it: it or "", _read_money, help)


def limit_field(path: tuple[str, ...]) -> EntryField:
    """The last part of `path` is the dimension."""
    label = _LABELS.get(path[-1], path[-1].replace("_", " ").capitalize())
    return _money(path, label, "No limit") if path[-1] == "cost" else fields.count(path, label, placeholder="No limit")


def _warning_level(path: tuple[str, ...]) -> EntryField:
    def read(text: str) -> float | None:
        if not (text := text.strip().removesuffix("%").strip()):
            return None
        if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,6})?", text) or not 1 <= Decimal(text) <= 100:
            raise ValueError("Give a percentage from 1 to 100.")
        return float(Decimal(text) / 100)

    widget = text_input("80", inputmode="decimal")
    return EntryField(path, "Warn at, %", widget, lambda share: f"{share * 100:g}" if share else "", read)


def _spread(stored: Any) -> Json:
    names = {place: name for name, place in _WINDOWS.items()}
    return {
        names[it["per"], it.get("shared", False)]: it for it in ([stored] if isinstance(stored, dict) else stored or ())
    }


def _gather(spread: Json) -> Any:
    budgets = []
    for name, (per, shared) in _WINDOWS.items():
        if (given := spread.get(name, {})).keys() & WINDOW_DIMENSIONS:
            budgets.append(given | {"per": per, "shared": shared})
            try:
                parse(Budget, budgets[-1])
            except InvalidEntry as error:
                raise InvalidEntry([(("budget", name, *path), text) for path, text in error.problems]) from None
    return budgets[0] if len(budgets) == 1 else budgets or None


def budget_group(section: str) -> Group:
    """Sharing means nothing to one agent, nor to a team, whose budget is always shared.

    So there it shows only if a file has set it.
    """
    names = [name for name in WINDOW_DIMENSIONS if (section, name) != ("tools", "model_tokens")]
    rows = [
        [*(limit_field(("budget", window, name)) for name in names), _warning_level(("budget", window, "warn_at"))]
        for window in _WINDOWS
    ]
    each = "" if section in ("agents", "teams") else ", for each agent"
    details = [
        {"title": f"Per {per}{', shared by all agents' if shared else each}", "offered": bool(each) or not shared}
        for per, shared in _WINDOWS.values()
    ]
    note = "In calendar periods, UTC. Empty a budget's limits to remove it."
    layout = Layout("budget", _spread, _gather, unused="A warning needs a limit to warn of. Give one, or empty this.")
    return Group("Budgets", rows, note, "limits/budgets/card.html", details, layout=layout)


def loop_group() -> Group:
    rows = [
        [
            fields.choice(("loops", rule, "mode"), "Response", _MODES),
            fields.count(("loops", rule, "after"), "After", placeholder=str(DEFAULT_AFTER[rule])),
        ]
        for rule in LOOP_RULES
    ]
    details = [{"title": title, "help": _WHAT_COUNTS[rule]} for rule, title in LOOP_RULES.items()]
    return Group("Loop rules", rows, "Paging and polling trip none of them.", "limits/budgets/loops.html", details)


def role_limit_groups() -> list[Group]:
    profiles: dict[str | None, str] = {None: "The orchestrator chooses"}
    profiles |= {name: name for name in draft_snapshot().profiles}
    profile = fields.choice("run_profile", "Run profile", profiles)
    runs = [
        fields.choice("require_run", "Calls outside a run", {None: "Allowed", True: "Refused"}),
        # A profile that was deleted is not among the options, and must not be dropped unseen.
        replace(profile, widget=_KeepingSelect(choices=[(name or "", label) for name, label in profiles.items()])),
        fields.choice("run_tools", "Built-in run tools", {None: "Not listed", True: "Listed"}),
    ]
    note = "The built-in tools let an agent with only MCP hand off and save checkpoints."
    return [budget_group("roles"), loop_group(), Group("Runs", [runs], note)]


class _KeepingSelect(forms.Select):
    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        if value and value not in (known := dict(self.choices)):
            self.choices = [*known.items(), (value, f"{value} (missing)")]
        return super().get_context(name, value, attrs)


def tool_limit_groups() -> list[Group]:
    polled = {None: "If its name says so", True: "Yes: repeats are no loop", False: "No"}
    cost = _money(("cost",), "Cost of a call", "0", "In the one currency that all your budgets use.")
    return [Group("Cost and polling", [[cost, fields.choice("polled", "Polled", polled)]]), budget_group("tools")]
