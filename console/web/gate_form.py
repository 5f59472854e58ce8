"""The tool editor's card for approval: which calls wait for a person, who decides, and how a dry run is made."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from console.web import slots
from console.web.condition_text import TESTS, read_operand, show_operand
from console.web.entry_form import Group, Layout
from console.web.slots import Slot
from registry.policy import jsontext
from registry.policy.errors import did_you_mean
from registry.policy.jsontext import Json
from registry.policy.samples import type_of
from registry.policy.schemas import parameters_of
from registry.policy.sections import InvalidEntry
from registry.policy.snapshot import Snapshot
from registry.policy.tool import Tool

_SPARE_CONDITIONS = 4
_PARTS = ("argument", "test", "operand")


@dataclass(frozen=True)
class Choices:
    roles: list[str]
    parameters: list[str]


def gate_group(draft: Snapshot, tool: Tool, sent: Mapping[str, Any] | None) -> Group:
    """`sent` may come from a page that showed more conditions than the tool has now."""
    shown = sum(bool(re.fullmatch(r"confirm-argument_\d+", name)) for name in sent or ())
    count = max(len(tool.gate.when if tool.gate else ()) + _SPARE_CONDITIONS, shown)
    modes = {None: "If destructive", "never": "Never", "always": "Always", "some": "For some roles or arguments"}
    anyone = "Add people to it under People."
    rows = [
        [slots.choice(("confirm", "mode"), "Needs approval", modes)],
        [slots.words(("confirm", "roles"), "Only for the roles", placeholder="Every role")],
        [
            slots.line(("confirm", "reviewers"), "Reviewer group", placeholder="Any reviewer", help=anyone),
            slots.choice(("confirm", "approvals"), "Approved by", {None: "One person", 2: "Two people"}),
        ],
        *(_condition(tool, number) for number in range(1, count + 1)),
    ]
    choices = Choices(list(draft.roles), list(parameters_of(tool.original["inputSchema"])))
    layout = Layout("confirm", partial(_spread_gate, tool), partial(_gather_gate, tool))
    return Group("Approval", rows, template="tools/gate.html", details=[choices] * len(rows), layout=layout)


def _condition(tool: Tool, number: int) -> list[Slot]:
    known = parameters_of(tool.original["inputSchema"])

    def read_argument(text: str) -> str | None:
        name = text.strip()
        if name and known and name not in known and name.partition(".")[0] not in known:
            raise ValueError(f"The tool has no parameter {jsontext.storable(name, 80)!r}.{did_you_mean(name, known)}")
        return name or None

    argument, test, operand = (("confirm", f"{part}_{number}") for part in _PARTS)
    tests = {None if name == "above" else name: words for name, words in TESTS.items()}
    naming = slots.line(argument, f"Argument of condition {number}", placeholder="Argument", list="gate-parameters")
    return [
        replace(naming, read=read_argument),
        slots.choice(test, f"Test of condition {number}", tests),
        slots.line(operand, f"Value of condition {number}", placeholder="Value"),
    ]


def _type(tool: Tool, argument: str) -> str:
    schema = tool.original["inputSchema"]
    return type_of(schema, parameters_of(schema).get(argument, {}))


def _spread_gate(tool: Tool, confirm: bool | Json | None) -> Json:
    if not isinstance(confirm, dict):
        return {} if confirm is None else {"mode": "always" if confirm else "never"}
    view = {name: value for name, value in confirm.items() if name != "when"}
    view["mode"] = "some" if "roles" in confirm or "when" in confirm else "always"
    for number, condition in enumerate(confirm.get("when", ()), 1):
        test = next(name for name in TESTS if name in condition)
        view[f"argument_{number}"] = condition["argument"]
        view[f"test_{number}"] = None if test == "above" else test
        view[f"operand_{number}"] = show_operand(test, condition[test], _type(tool, condition["argument"]))
    return view


def _gather_gate(tool: Tool, view: Json) -> bool | Json | None:
    mode = view.get("mode")
    if mode in {None, "never"}:
        return None if mode is None else False
    gate = {name: view[name] for name in ("reviewers", "approvals") if name in view}
    if mode == "always":
        return gate or True
    roles, conditions = view.get("roles", []), _gather_conditions(tool, view)
    if not roles and not conditions:
        raise InvalidEntry([(("confirm", "mode"), "Name a role or add a condition, or choose Always.")])
    return {**gate, "roles": roles, "when": conditions}


def _gather_conditions(tool: Tool, view: Json) -> list[Json]:
    conditions, problems = [], []
    numbers = {int(name.partition("_")[2]) for name in view if name.startswith(("argument_", "operand_"))}
    for number in sorted(numbers):
        argument, test, operand = (view.get(f"{part}_{number}") for part in _PARTS)
        if not argument:
            problems.append((("confirm", f"argument_{number}"), "Name the argument, or empty the whole condition."))
            continue
        try:
            test = test or "above"
            conditions.append({"argument": argument, test: read_operand(test, operand or "", _type(tool, argument))})
        except ValueError as error:
            problems.append((("confirm", f"operand_{number}"), str(error)))
    if problems:
        raise InvalidEntry(problems)
    return conditions


def dry_run_group(draft: Snapshot, tool: Tool, *, may_map: bool) -> Group:
    ways: dict[str | None, str] = {None: "None"}
    for name in parameters_of(tool.original["inputSchema"]):
        ways[_way("argument", name)] = f"Set its argument {name}"
    for other in draft.tools.values():
        if other.upstream == tool.upstream and other.effect == "read" and not other.gate and other is not tool:
            ways[_way("tool", other.key)] = f"Call {other.key} instead"
    if mapping := tool.policy.dry_run:
        kind, name = ("tool", mapping.tool) if mapping.tool else ("argument", mapping.argument or "")
        ways.setdefault(_way(kind, name), f"The {kind} {name}")
    trusted = "Agents use it without approval, so choose only what the upstream really supports."
    labels = {way: jsontext.storable(label, 200) for way, label in ways.items()}
    row = [
        slots.line(("dry_run", "switch"), "Value that switches it on", placeholder="true"),
        slots.choice(("dry_run", "way"), "How to preview a call", labels, help=trusted),
    ]
    for slot in row:
        slot.widget.attrs["disabled"] = not may_map
    layout = Layout("dry_run", partial(_spread_dry_run, tool), partial(_gather_dry_run, tool))
    note = "Reviewers see its output beside the request." if may_map else "Only an admin can map one."
    return Group("Dry run", [row], note=note, template="tools/dry_run.html", layout=layout)


def _way(kind: str, name: str) -> str:
    return f"{kind}:{jsontext.dumps(name)}"


def _spread_dry_run(tool: Tool, mapping: Json | None) -> Json:
    if mapping is None:
        return {}
    kind = "tool" if mapping.get("tool") else "argument"
    view = {"way": _way(kind, mapping[kind])}
    if "value" in mapping:
        view["switch"] = show_operand("one_of", [mapping["value"]], _type(tool, mapping[kind]))
    return view


def _gather_dry_run(tool: Tool, view: Json) -> Json | None:
    if "way" not in view:
        return None
    kind, _, quoted = view["way"].partition(":")
    name = jsontext.loads(quoted)
    if kind == "tool":
        return {"tool": name}
    takes = _type(tool, name)
    try:
        if "switch" not in view and takes not in {"boolean", "any"}:
            raise ValueError(f"{name} is not true or false, but of the type {takes}. Give the value that previews.")
        value, *more = read_operand("one_of", view.get("switch", "true"), takes)
        if more or not value:
            raise ValueError("Give the one value that switches the dry run on. It cannot be false or empty.")
    except ValueError as error:
        raise InvalidEntry([(("dry_run", "switch"), str(error))]) from None
    return {"argument": name, "value": value}
