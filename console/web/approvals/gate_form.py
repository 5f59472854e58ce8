"""The tool editor's card for approval: which calls wait for a person, and who decides."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from console.web.approvals.condition_text import TESTS, argument_type, read_operand, show_operand
from console.web.forms import fields
from console.web.forms.entry_form import Group, Layout
from console.web.forms.fields import EntryField
from registry.policy.config.sections import InvalidEntry
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import did_you_mean
from registry.policy.releases.merge import merge
from registry.policy.schemas.editing import parameters_of
from registry.policy.text import jsontext
from registry.policy.text.jsontext import Json
from registry.policy.tools.tool import Tool

_SPARE_CONDITIONS = 4
_PARTS = ("argument", "test", "operand")


@dataclass(frozen=True)
class Choices:
    roles: list[str]
    parameters: list[str]


def gate_group(draft: Snapshot, tool: Tool, sent: Mapping[str, Any] | None) -> Group:
    """`sent` may come from a page that showed other conditions than the tool has now. There is room for both."""
    shown = [text for name, text in (sent or {}).items() if re.fullmatch(r"confirm-argument_\d+", name)]
    room = max(_SPARE_CONDITIONS, sum(map(bool, shown)))
    count = max(len(tool.gate.when if tool.gate else ()) + room, len(shown))
    modes = {None: "If destructive", "never": "Never", "always": "Always", "some": "For some roles or arguments"}
    anyone = "Add people to it under People."
    rows = [
        [fields.choice(("confirm", "mode"), "Needs approval", modes)],
        [fields.words(("confirm", "roles"), "Only for the roles", placeholder="Every role")],
        [
            fields.line(("confirm", "reviewers"), "Reviewer group", placeholder="Any reviewer", help=anyone),
            fields.choice(("confirm", "approvals"), "Approved by", {None: "One person", 2: "Two people"}),
        ],
        *(_condition(tool, number) for number in range(1, count + 1)),
    ]
    choices = Choices(list(draft.roles), list(parameters_of(tool.original["inputSchema"])))
    layout = Layout("confirm", partial(_spread_gate, tool), partial(_gather_gate, tool), _settle_gate)
    return Group("Approval", rows, template="tools/gate.html", details=[choices] * len(rows), layout=layout)


def _condition(tool: Tool, number: int) -> list[EntryField]:
    known = parameters_of(tool.original["inputSchema"])

    def read_argument(text: str) -> str | None:
        name = text.strip()
        if name and known and name not in known and name.partition(".")[0] not in known:
            raise ValueError(f"The tool has no parameter {jsontext.storable(name, 80)!r}.{did_you_mean(name, known)}")
        return name or None

    argument, test, operand = (("confirm", f"{part}_{number}") for part in _PARTS)
    tests = {None if name == "above" else name: words for name, words in TESTS.items()}
    naming = fields.line(argument, f"Argument of condition {number}", placeholder="Argument", list="gate-parameters")
    return [
        replace(naming, read=read_argument),
        fields.choice(test, f"Test of condition {number}", tests),
        fields.line(operand, f"Value of condition {number}", placeholder="Value"),
    ]


def _spread_gate(tool: Tool, confirm: bool | Json | None) -> Json:
    if not isinstance(confirm, dict):
        return {} if confirm is None else {"mode": "always" if confirm else "never"}
    view = {name: value for name, value in confirm.items() if name != "when"}
    view["mode"] = "some" if "roles" in confirm or "when" in confirm else "always"
    for number, condition in enumerate(confirm.get("when", ()), 1):
        test = next(name for name in TESTS if name in condition)
        view[f"argument_{number}"] = condition["argument"]
        view[f"test_{number}"] = None if test == "above" else test
        view[f"operand_{number}"] = show_operand(test, condition[test], argument_type(tool, condition["argument"]))
    return view


def _gather_gate(tool: Tool, view: Json) -> bool | Json | None:
    mode = view.get("mode")
    if mode in {None, "never"}:
        return None if mode is None else False
    gate: Json = {name: view[name] for name in ("reviewers", "approvals") if name in view}
    if mode == "always":
        return gate or True
    roles, conditions = view.get("roles", []), _gather_conditions(tool, view)
    if not roles and not conditions:
        raise InvalidEntry([(("confirm", "mode"), "Name a role or add a condition, or choose Always.")])
    return {**gate, "roles": roles, "when": conditions}


def _gather_conditions(tool: Tool, view: Json) -> list[Json]:
    conditions, problems = [], []
    for number, (argument, test, operand) in _rows(view).items():
        if not argument:
            problems.append((("confirm", f"argument_{number}"), "Name the argument, or empty the whole condition."))
            continue
        try:
            test = test or "above"
            conditions.append(
                {"argument": argument, test: read_operand(test, operand or "", argument_type(tool, argument))}
            )
        except ValueError as error:
            problems.append((("confirm", f"operand_{number}"), str(error)))
    if problems:
        raise InvalidEntry(problems)
    return conditions


def _rows(view: Json) -> dict[int, tuple[Any, ...]]:
    numbers = {int(name.partition("_")[2]) for name in view if name.startswith(("argument_", "operand_"))}
    return {number: tuple(view.get(f"{part}_{number}") for part in _PARTS) for number in sorted(numbers)}


def _settle_gate(*views: Json) -> Json:
    """Conditions merge whole: one person's argument with another's value would be a rule that neither wrote."""
    before, mine, theirs = (list(_rows(view).values()) for view in views)
    kept = [row for row in dict.fromkeys([*theirs, *mine]) if row not in before or (row in mine and row in theirs)]
    view, _ = merge(*({name: value for name, value in it.items() if not name.startswith(_PARTS)} for it in views))
    for number, row in enumerate(kept, 1):
        view |= {f"{part}_{number}": value for part, value in zip(_PARTS, row, strict=True)}
    return view
