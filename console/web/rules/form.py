"""The rule editor's cards. A further card is one more Group in `rule_groups`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, get_args

from console.web.approvals.condition_text import argument_type, read_operand, show_operand
from console.web.forms import fields
from console.web.forms.entry_form import Group, Layout
from console.web.forms.fields import EntryField
from console.web.rules.masks import masks_card
from registry.policy.config.patterns import denied_by
from registry.policy.config.sections import InvalidEntry, Path, parse
from registry.policy.config.snapshot import Snapshot
from registry.policy.rules.cel import without_comments
from registry.policy.rules.entry import TESTS, Dialect, Requirement
from registry.policy.text import jsontext
from registry.policy.text.jsontext import Json
from registry.selectors.teams.owners import team_names

_SPARE_ROWS = 4
_CONDITION = ("argument", "test", "operand", "sql", "dialect", "functions")
_FIXED = ("name", "value")
_TESTS = {
    None: "is within the folders",
    "hosts": "is a URL at the hosts",
    "matches": "matches the globs",
    "one_of": "is one of",
    "not_one_of": "is not one of",
    "at_least": "is at least",
    "at_most": "is at most",
    "between": "is from … to …",
    "is_caller:identity": "is the caller's identity there",
    "is_caller:email": "is the caller's email",
    "is_caller:name": "is the caller's name",
    "is_caller:id": "is the caller's id",
    "is_caller:role": "is the caller's role",
    "sql": "is SQL on the tables",
    "cel": "CEL expression",
}

TypeOf = Callable[[Sequence[str]], str]
"""The type that the covered tools give these arguments, which decides whether a typed 5 is a number or text."""


def rule_groups(draft: Snapshot, entry: Json, sent: Mapping[str, Any] | None) -> list[Group]:
    """`sent` may come from a page that showed other rows than the rule has now. There is room for both."""
    sent = sent or {}
    type_of = _types(draft, sent["tools"].split() if "tools" in sent else entry.get("tools", ()))

    def room(field: str, part: str) -> range:
        shown = [text for name, text in sent.items() if re.fullmatch(rf"{field}-{part}_\d+", name)]
        spare = max(_SPARE_ROWS, sum(map(bool, shown)))
        return range(1, max(len(entry.get(field, ())) + spare, len(shown)) + 1)

    return [
        _covers(draft),
        _conditions(room("require", "argument"), type_of),
        _fixed_values(room("set", "name"), type_of, entry.get("set", {})),
        masks_card(entry.get("patterns", {})),
        _sequence(),
        _action(),
    ]


def _types(draft: Snapshot, patterns: Sequence[str]) -> TypeOf:
    @cache
    def types_of(name: str) -> set[str]:
        tools = filter(denied_by(patterns), draft.tools.values())
        return {argument_type(tool, name) for tool in tools if tool.takes(name.partition(".")[0])}

    return lambda names: "string" if any("string" in types_of(name) for name in names) else "any"


def _covers(draft: Snapshot) -> Group:
    naming = "One on each line: tools such as files/*, or a permission such as files:write."
    rows = [
        [fields.lines("tools", "Tools", rows=2, code=True, help=naming, references="bare")],
        [fields.lines("except", "Except", code=True, references="bare")],
        [fields.words("roles", "Only for the roles", placeholder="Every role")],
    ]
    details = [[f"{name}/*" for name in draft.upstreams], None, list(draft.roles)]
    return Group("Covers", rows, template="rules/covers.html", details=details)


def _sequence() -> Group:
    naming = "One on each line, and a call must have matched each. Put | between alternatives: web/fetch | web/search."
    minutes = EntryField(
        ("after_minutes",),
        "For how many minutes",
        fields.text_input("1440", inputmode="decimal"),
        lambda value: "" if value is None else str(value),
        lambda text: read_operand("above", text, "") if text.strip() else None,
        "From the end of each call.",
    )
    rows = [
        [fields.lines("after", "Only after calls to", rows=2, code=True, help=naming, references="bare")],
        [minutes],
    ]
    return Group("Earlier calls", rows, "By the same key, in any session, or in the same run's tree.")


def _action() -> Group:
    action = fields.choice(
        "action", "When a call does not pass", {None: "Refuse it", "confirm": "Hold it for approval"}
    )
    mode = fields.choice("mode", "Mode", {None: "Enforce", "observe": "Only observe, and log what it would do"})
    message = fields.line("message", "Message", help="Added to what the agent is told, such as whom to ask.")
    whose = {None: "The team whose tools or roles it names, if there is one", True: "Only the installation's editors"}
    locked = [[fields.choice("locked", "Who may change it", whose)]] if team_names() else []
    return Group("Action", [[action, mode], [message], *locked])


def _conditions(numbers: range, type_of: TypeOf) -> Group:
    layout = Layout(
        "require",
        lambda stored: _spread(_condition_row(it, type_of) for it in stored or ()),
        partial(_gather_conditions, type_of),
        partial(_settle, _CONDITION),
    )
    rows = list(map(_condition_controls, numbers))
    return Group("Arguments", rows, "Every condition must hold.", "rules/conditions.html", layout=layout)


def _condition_controls(number: int) -> list[EntryField]:
    path, of = {part: ("require", f"{part}_{number}") for part in _CONDITION}, f"of condition {number}"
    dialects = {None: "Any SQL dialect", **{name: name for name in get_args(Dialect)}}
    return [
        EntryField(
            path["argument"],
            f"Arguments {of}",
            fields.text_input("Arguments"),
            lambda names: show_operand("one_of", names, "string") if names else "",
            _read_names,
        ),
        fields.choice(path["test"], f"Test {of}", _TESTS),
        replace(fields.line(path["operand"], f"Values {of}", placeholder="Values"), show=_operand_text),
        fields.words(path["sql"], f"Statements {of}", placeholder="read_only"),
        fields.choice(path["dialect"], f"Dialect {of}", dialects),
        fields.words(path["functions"], f"Further functions {of}", placeholder="Further functions"),
    ]


def _read_names(text: str) -> list[str] | None:
    """Only commas part them, since a name may have a space."""
    return list(dict.fromkeys(map(str, read_operand("one_of", text.strip(), "string")))) if text.strip() else None


def _operand_text(text: str | None) -> str:
    """Only CEL can have several lines, and the control has one."""
    return without_comments(text) if text and "\n" in text else text or ""


def _condition_row(condition: Json, type_of: TypeOf) -> Json:
    test = next(name for name in TESTS if name in condition)
    row = {name: condition.get(name) for name in ("argument", "dialect", "functions")}
    if test == "is_caller":
        return row | {"test": f"is_caller:{condition[test]}"}
    if test == "cel":
        return row | {"test": test, "operand": condition[test]}
    if test == "sql":
        tables = show_operand("one_of", condition["tables"], "string") if "tables" in condition else None
        return row | {
            "test": test,
            "operand": tables,
            "sql": None if condition[test] == ["read_only"] else condition[test],
        }
    if test in ("at_least", "at_most"):
        bounds = [jsontext.dumps(condition[name]) for name in ("at_least", "at_most") if name in condition]
        return row | {"test": "between" if bounds[1:] else test, "operand": " to ".join(bounds)}
    operand = show_operand(
        "one_of", condition[test], type_of(condition["argument"]) if test.endswith("one_of") else "string"
    )
    return row | {"test": None if test == "within" else test, "operand": operand}


def _read_condition(row: Json, type_of: TypeOf) -> Json:
    test, text, names = row["test"] or "within", row["operand"] or "", row["argument"] or []
    if test.startswith("is_caller:"):
        return {"is_caller": test.partition(":")[2]}
    if test == "cel":
        return {"cel": text}
    if test == "sql":
        tables = read_operand("one_of", text, "string") if text else None
        return {
            "sql": row["sql"] or ["read_only"],
            "tables": tables,
            "dialect": row["dialect"],
            "functions": row["functions"] or [],
        }
    if test == "between":
        if len(bounds := re.split(r"\s+to\s+", text)) != 2:
            raise ValueError("Give two numbers, as in 1 to 100.")
        return {name: read_operand("above", it, "") for name, it in zip(("at_least", "at_most"), bounds, strict=True)}
    if test in ("at_least", "at_most"):
        return {test: read_operand("above", text, "")}
    return {test: read_operand("one_of", text, type_of(names) if test.endswith("one_of") else "string")}


def _gather_conditions(type_of: TypeOf, view: Json) -> list[Json] | None:
    conditions, problems = [], list[tuple[Path, str]]()
    for number, row in _rows(_CONDITION, view).items():
        try:
            condition = {"argument": row["argument"] or [], **_read_condition(row, type_of)}
            conditions.append(parse(Requirement, condition).model_dump(mode="json", exclude_defaults=True))
        except InvalidEntry as error:
            for path, message in error.problems:
                lacks_names = not path and bool(row["argument"]) == (row["test"] == "cel")
                part = path[0] if path and path[0] in _CONDITION else "argument" if lacks_names else "operand"
                problems.append((("require", f"{part}_{number}"), message))
        except ValueError as error:
            problems.append((("require", f"operand_{number}"), str(error)))
    if problems:
        raise InvalidEntry(problems)
    return conditions or None


def _fixed_values(numbers: range, type_of: TypeOf, saved: Json) -> Group:
    rows = [
        [
            fields.line(("set", f"name_{number}"), f"Parameter {number}", placeholder="Parameter"),
            fields.line(("set", f"value_{number}"), f"Value of parameter {number}", placeholder="Value"),
        ]
        for number in numbers
    ]
    layout = Layout(
        "set",
        lambda stored: _spread({"name": name, "value": _value_text(it)} for name, it in (stored or {}).items()),
        partial(_gather_fixed, type_of, saved),
        partial(_settle, _FIXED),
    )
    return Group("Fixed values", rows, "Filled in, and hidden from these roles.", "rules/fixed.html", layout=layout)


def _value_text(value: Any) -> str:
    is_plain = isinstance(value, str) and value.isprintable() and value == value.strip() != ""
    return value if is_plain and _read_value(value, "any") == value else jsontext.dumps(value)


def _read_value(text: str, takes: str) -> Any:
    try:
        value = jsontext.loads(text)
    except ValueError:
        return text
    return text if takes == "string" and not isinstance(value, str) else value


def _gather_fixed(type_of: TypeOf, saved: Json, view: Json) -> Json | None:
    fixed: Json = {}
    for number, row in _rows(_FIXED, view).items():
        if not row["name"] or row["name"] in fixed:
            raise InvalidEntry([(("set", f"name_{number}"), "Name a parameter that no other row names.")])
        if not row["value"]:
            raise InvalidEntry([(("set", f"value_{number}"), "Give a value, or empty the whole row.")])
        name, text = row["name"], row["value"]
        is_unchanged = name in saved and text == _value_text(saved[name])
        fixed[name] = saved[name] if is_unchanged else _read_value(text, type_of([name]))
    return fixed or None


def _spread(rows: Any) -> Json:
    return {f"{part}_{number}": value for number, row in enumerate(rows, 1) for part, value in row.items()}


def _rows(parts: Sequence[str], view: Json) -> dict[int, Json]:
    """Those in which something is typed. A select always has a value, and so does not count."""
    typed = {
        int(name.partition("_")[2]) for name, it in view.items() if it and not name.startswith(("test", "dialect"))
    }
    return {number: {part: view.get(f"{part}_{number}") for part in parts} for number in sorted(typed)}


def _settle(parts: Sequence[str], *views: Json) -> Json:
    """Rows merge whole: one person's argument with another's value would be a condition that neither wrote."""
    before, mine, theirs = (list(_rows(parts, view).values()) for view in views)
    rows = [*theirs, *(row for row in mine if row not in theirs)]
    return _spread(row for row in rows if row not in before or (row in mine and row in theirs))
