"""The fields of the tool editor. A further card is a function here and a line in `tool_groups`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, get_args

from console.web.approvals.dry_run_form import dry_run_group
from console.web.approvals.gate_form import gate_group
from console.web.forms import fields
from console.web.forms.entry_form import Group, in_tabs
from console.web.forms.fields import EntryField
from console.web.limits.budget_form import tool_limit_groups
from console.web.tools.fix_form import fix_group
from registry.policy.config.entries import CallerField, Effect
from registry.policy.config.snapshot import Snapshot
from registry.policy.schemas.editing import parameters_of
from registry.policy.schemas.samples import type_of
from registry.policy.schemas.validators import compile_schema
from registry.policy.text import jsontext
from registry.policy.text.jsontext import Json
from registry.policy.tools.definitions import hinted_effect
from registry.policy.tools.tool import Tool


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    required: bool
    offered: bool
    """False for an override of a parameter that the schema does not list."""


def tool_groups(draft: Snapshot, tool: Tool, sent: Mapping[str, Any] | None, *, may_map: bool) -> list[Group]:
    return in_tabs(
        {
            "Wording": [_named(draft, tool, wording_group(tool))],
            "Parameters": [_parameters(tool), *_path_segments(tool)],
            "Access": [_listing(tool), _safety(tool)],
            "Approval": [gate_group(draft, tool, sent), dry_run_group(draft, tool, may_map=may_map)],
            "Results": [fix_group(tool), _result_cap()],
            "Limits": tool_limit_groups(),
        }
    )


def _named(draft: Snapshot, tool: Tool, wording: Group) -> Group:
    usual = draft.without_overrides(tool.key).name
    title = tool.original.get("title") or tool.original.get("annotations", {}).get("title") or ""
    name = fields.line("name", "Name", placeholder=usual, **{"class": "mono"})
    names = [name, fields.line("title", "Title", placeholder=str(title))]
    return replace(wording, rows=[names, *wording.rows], details=[None, *wording.details])


def _listing(tool: Tool) -> Group:
    tags = fields.words("tags", "Tags", help=f"Each tag adds a permission: {tool.upstream}.<tag>:<effect>.")
    shown = fields.choice("hidden", "Visibility", {None: "Listed", True: "Hidden from every role"})
    return Group("Listing", [[shown, tags]])


def _result_cap() -> Group:
    cap = fields.count("max_result_tokens", "Result cap", help="In tokens. A longer result is cut, and says so.")
    return Group("Size", [[cap]])


def wording_group(tool: Tool) -> Group:
    original = tool.original.get("description", "")
    linking = "Type [[ to name another tool. Roles without it do not get that sentence."
    several = "One on each line"
    rows = [
        [fields.prose("description", "Description", inherited=original, rows=3, help=linking)],
        [fields.prose("use_when", "Use when"), fields.prose("avoid_when", "Avoid when")],
        [
            fields.lines("confused_with", "Confused with", code=True, placeholder=several, references="bare"),
            fields.lines("caveats", "Caveats", placeholder=several, references=""),
        ],
        [fields.lines("examples", "Example requests", placeholder=f"{several}. They are never served to agents.")],
    ]
    return Group("", rows, template="tools/wording.html", details=[original, None, None, None])


def _safety(tool: Tool) -> Group:
    hinted = hinted_effect(tool.original)
    effects = {None: f"Upstream's: {hinted}" if hinted else "Unclassified", **{it: it for it in get_args(Effect)}}
    replaces = "Setting one replaces the default, so *:read no longer grants the tool."
    rows = [
        [
            fields.choice("effect", "Effect", effects),
            fields.line("permission", "Permission", placeholder=f"{tool.upstream}:{tool.effect}", help=replaces),
        ],
        [
            _hint(tool, "idempotent", "Idempotent", "idempotentHint"),
            _hint(tool, "open_world", "Open world", "openWorldHint"),
        ],
    ]
    return Group("Effect and access", rows, note="" if hinted else "An unclassified tool is treated as destructive.")


def _hint(tool: Tool, name: str, label: str, annotation: str) -> EntryField:
    said = {True: "Upstream's: yes", False: "Upstream's: no", None: "Not stated"}
    return fields.choice(
        name, label, {None: said[tool.original.get("annotations", {}).get(annotation)], True: "Yes", False: "No"}
    )


def _parameters(tool: Tool) -> Group:
    schema = tool.original["inputSchema"]
    offered = parameters_of(schema)
    callers = {None: "No", **{it: f"Their {it}" for it in get_args(CallerField)}}
    callers |= {"identity": f"Their identity in {tool.upstream}", "id": "Their number in Toolweir"}
    rows, details = [], []
    for name in {**offered, **tool.policy.parameters}:
        own = offered.get(name, {})
        inherited = own.get("description")
        rows.append(
            [
                fields.prose(("parameters", name, "description"), "Description", inherited=str(inherited or "")),
                _fixed_value(schema, name, own),
                fields.choice(("parameters", name, "from_caller"), "From the caller", callers),
            ]
        )
        details.append(Parameter(name, type_of(schema, own), name in schema.get("required", ()), name in offered))
    note = "The agent never sees one that is fixed or taken from the caller."
    return Group("Parameters", rows, note=note if rows else "", template="tools/parameters.html", details=details)


def _path_segments(tool: Tool) -> list[Group]:
    places = tool.route["parameters"] if tool.route else {}
    rows = [
        [
            fields.choice(
                ("parameters", name, "multi_segment"),
                f"{name} may span segments",
                {None: "No", True: "Yes, as in plans/june.md"},
            )
        ]
        for name, place in places.items()
        if place["location"] == "path"
    ]
    note = "Unless the document says so, a slash is encoded. With slashes, a value can reach other addresses."
    return [Group("Slashes in the path", rows, note=note)] if rows else []


def _fixed_value(schema: Json, name: str, own: Json) -> EntryField:
    """Text is read as JSON where the parameter takes that, so 5 is a number for one parameter and text for another."""
    validator = cache(lambda: compile_schema(schema))

    def accepts(value: Any) -> bool:
        try:
            return all(error.instance_path[:1] != [name] for error in validator().iter_errors({name: value}))
        except ValueError:
            return False

    def read(text: str) -> Any:
        if not (text := text.strip()):
            return None
        try:
            value = jsontext.loads(text)
        except ValueError:
            return text
        if value is None and not accepts(text):
            raise ValueError("A fixed value cannot be null. Give a value, or leave it empty.")
        return value if value is not None and (accepts(value) or not accepts(text)) else text

    def show(value: Any) -> str:
        if value is None:
            return ""
        bare = isinstance(value, str) and value.isprintable() and value != "null" and read(value) == value
        return str(value) if bare else jsontext.dumps(value)

    kind = type_of(schema, own)
    options = own.get("enum") or ([True, False] if kind == "boolean" else [])
    hint = " | ".join(it if isinstance(it, str) else jsontext.dumps(it) for it in options[:8])
    hint = hint or {"array": "JSON, as in [1, 2]", "object": 'JSON, as in {"a": 1}'}.get(kind, "")
    return EntryField(
        ("parameters", name, "value"), "Fixed value", fields.text_input(hint, **{"class": "mono"}), show, read
    )
