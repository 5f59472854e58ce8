"""The edit that would mend a finding in the gateway."""

import re
from collections.abc import Callable, Mapping, Sequence

from registry.policy.config.checks import override_problems
from registry.policy.config.sections import DEFINITIONS, clean
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid
from registry.policy.findings.sizes import ENOUGH_TOKENS
from registry.policy.findings.types import Kind
from registry.policy.findings.values import field_name
from registry.policy.results.fixes import Filter
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, digest, dumps
from registry.policy.tools.naming import CURSOR, OFFSET, PAGE, SIZE, nouns_of
from registry.policy.tools.tool import Tool

Edits = dict[str, Json]
"""By tool key, the fields to add to its overrides."""
_MOST_FIELDS = 12
_MOST_FILTERS = 4


def propose(snapshot: Snapshot, kind: Kind, keys: Sequence[str], facts: Json) -> Edits:
    """Empty where the gateway cannot help, or where the edit would not pass the editor's checks."""
    if not all(key in snapshot.tools for key in keys):
        return {}
    tools = [snapshot.tools[key] for key in keys]
    edits = {key: edit for key, edit in _PROPOSERS[kind](tools, facts).items() if edit}
    try:
        after = with_edits(snapshot, edits)
    except Invalid:
        return {}
    for key in edits:
        if set(override_problems(after, after.tools[key])) - set(override_problems(snapshot, snapshot.tools[key])):
            return {}
    return edits


def edited(body: Json, edit: Json) -> Json:
    """Adds to what people wrote, and replaces none of it."""
    result = dict(body)
    for name, value in edit.items():
        if name == "expand":
            result[name] = [*body.get(name, ()), *(it for it in value if it["tool"] not in _details(body))]
        elif name in ("caveats", "confused_with"):
            result[name] = list(dict.fromkeys([*body.get(name, ()), *value]))
        else:
            result[name] = value | body.get(name, {}) if name == "filters" else body.get(name, value)
    return clean("tools", result)


def _details(body: Json) -> list[str]:
    return [expansion["tool"] for expansion in body.get("expand", ())]


def with_edits(snapshot: Snapshot, edits: Edits) -> Snapshot:
    bodies = {key: edited(snapshot.body("tools", key) or {}, edit) for key, edit in edits.items()}
    return snapshot.replacing({("tools", key): dumps(body) for key, body in bodies.items()})


def holds_edits(snapshot: Snapshot, edits: Edits) -> bool:
    bodies = {key: snapshot.body("tools", key) or {} for key in edits}
    return bool(edits) and all(edited(bodies[key], edit) == bodies[key] for key, edit in edits.items())


def _n_plus_one(tools: Sequence[Tool], facts: Json) -> Edits:
    listing, detail = tools
    fields = sorted(facts["detail_fields"], key=lambda field: field["holds"] == "other")[:_MOST_FIELDS]
    if not fields or "rows_at" not in facts or "[]" in facts["join_field"]:
        return {}
    expansion = {
        "tool": detail.key,
        "join": {facts["parameter"]: facts["join_field"]},
        "fields": {field["name"]: field["path"] for field in fields},
    }
    people = {field["name"]: field["name"] for field in fields if field["holds"] == "person"}
    dates = {field["name"]: field["name"] for field in fields if field["holds"] == "date"}
    # Who closed it is only half the question: the rows may already say when.
    dates |= {name: path for name, path in facts["date_fields"].items() if nouns_of(name) in map(nouns_of, people)}
    edit = {"expand": [expansion], **_filtering(listing, facts, person=people, date_range=dates)}
    return {listing.key: edit | ({"viewer": True} if people else {})}


def _missing_filter(tools: Sequence[Tool], facts: Json) -> Edits:
    tool = tools[0]
    if facts["how"] == "values":
        can_filter = facts["field"] and not facts["is_required"]
        return {
            tool.key: _filtering(tool, facts, one_of={f"{facts['parameter']}_in": facts["field"]} if can_filter else {})
        }
    fields = {"date_range": facts["date_fields"], "person": facts["person_fields"], "one_of": facts["state_fields"]}
    return {tool.key: _filtering(tool, facts, **fields)}


def _filtering(tool: Tool, facts: Json, **paths_by_match: Mapping[str, str]) -> Json:
    own, filters = parameters_of(tool.original["inputSchema"]), {}
    for match, paths in paths_by_match.items():
        for label, path in list(paths.items())[:_MOST_FILTERS]:
            name = field_name(
                re.sub(r"_(at|on|date)$|(?<=[a-z])(At|Date)$", "", label) if match == "date_range" else label
            )
            rule = {"field": path, "match": match}
            if own.keys().isdisjoint(Filter.model_validate(rule).parameters(name)):
                filters[name] = rule
    if not filters:
        return {}
    extras = {"pages": _pages(own, facts.get("next_at")), "rows": facts["rows_at"]}
    return {"filters": filters, **{name: value for name, value in extras.items() if value}}


def _pages(parameters: Json, next_at: str | None) -> Json:
    def named(pattern: re.Pattern[str]) -> str | None:
        return next(filter(pattern.fullmatch, parameters), None)

    pages: Json = {}
    if page := named(PAGE):
        pages = {"page": page, **({"first_page": 0} if parameters[page].get("default") == 0 else {})}
    elif offset := named(OFFSET):
        pages = {"offset": offset}
    elif (cursor := named(CURSOR)) and next_at:
        pages = {"cursor": cursor}
    if pages and next_at:
        pages["next"] = next_at
    if pages and (size := named(SIZE)):
        most = parameters[size].get("maximum")
        pages |= {"size": size, "per_page": min(int(most), 100) if isinstance(most, int | float) else 100}
    return pages


def _unknown_caller(tools: Sequence[Tool], facts: Json) -> Edits:
    people = {f"{facts['parameter']}_is": facts["field"]} if facts["field"] else facts.get("person_fields", {})
    return {tools[0].key: {"viewer": True, **_filtering(tools[0], facts, person=people)}}


def _silent_truncation(tools: Sequence[Tool], facts: Json) -> Edits:
    caveat = f"It stops at {facts['count']} rows without saying so. If you get that many, there may be more."
    return {tools[0].key: {"caveats": [caveat]}}


def _confusion(tools: Sequence[Tool], facts: Json) -> Edits:
    return {one.key: {"confused_with": [other.key]} for one, other in (tools, tools[::-1])}


def _oversized(tools: Sequence[Tool], facts: Json) -> Edits:
    if facts.get("short_fields"):
        return {
            tools[0].key: {"select": facts["short_fields"], **({"rows": facts["rows_at"]} if facts["rows_at"] else {})}
        }
    return {tools[0].key: {"max_result_tokens": ENOUGH_TOKENS}}


_PROPOSERS: dict[Kind, Callable[[Sequence[Tool], Json], Edits]] = {
    Kind.N_PLUS_ONE: _n_plus_one,
    Kind.MISSING_FILTER: _missing_filter,
    Kind.UNKNOWN_CALLER: _unknown_caller,
    Kind.SILENT_TRUNCATION: _silent_truncation,
    Kind.CONFUSION: _confusion,
    # Only a person can say what the right value looks like.
    Kind.ARGUMENT_ERRORS: lambda tools, facts: {},
    Kind.OVERSIZED_RESULT: _oversized,
    Kind.UNUSED_TOOLS: lambda tools, facts: {tool.key: {"hidden": True} for tool in tools},
}

_MENDING = ("expand", "filters", "pages", "select", "viewer", "parameters")
_WORDING = ("name", "description", "use_when", "avoid_when", "confused_with", "caveats", "parameters")
_REMEDIES = {
    Kind.N_PLUS_ONE: _MENDING,
    Kind.MISSING_FILTER: _MENDING,
    Kind.UNKNOWN_CALLER: _MENDING,
    Kind.OVERSIZED_RESULT: ("select", "filters", "max_result_tokens", "parameters"),
}


def fix_mark(snapshot: Snapshot, kind: Kind, keys: Sequence[str]) -> str:
    """Changes with anything that may mend the finding: a fitting edit, or a new definition from the upstream."""
    fields = ("hidden", *_REMEDIES.get(kind, _WORDING))
    bodies = [snapshot.body("tools", key) or {} for key in keys]
    pins = [snapshot.entries.get((DEFINITIONS, key)) for key in keys]
    return digest([pins, [[body.get(name) for name in fields] for body in bodies]])
