"""The edit that would mend a finding in the gateway."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from registry.policy.config.checks import override_problems
from registry.policy.config.sections import clean, upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import Invalid
from registry.policy.findings.sizes import ENOUGH_TOKENS
from registry.policy.findings.types import Kind
from registry.policy.findings.values import field_name
from registry.policy.results.fixed_tools import is_free_read
from registry.policy.results.fixes import Filter
from registry.policy.schemas.editing import parameters_of
from registry.policy.scripts.checks import composite_problems
from registry.policy.scripts.entry import COMPOSITE, COMPOSITES
from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.naming import CURSOR, OFFSET, PAGE, nouns_of
from registry.policy.tools.tool import Tool

Edits = dict[str, Json]
"""By tool key, the fields to add to its overrides; by a composite's key, the whole composite."""
_MOST_FIELDS = 12
_MOST_FILTERS = 4
_LEAST_PAGE = 20


def propose(snapshot: Snapshot, kind: Kind, keys: Sequence[str], facts: Json) -> Edits:
    """From a finding's facts alone. Empty where the gateway cannot help, or the edit would not work."""
    if not all(key in snapshot.tools for key in keys):
        return {}
    tools = [snapshot.tools[key] for key in keys]
    edits = {key: edit for key, edit in _PROPOSERS[kind](tools, facts).items() if edit}
    return edits if workable(snapshot, edits) else {}


def workable(snapshot: Snapshot, edits: Edits) -> Snapshot | None:
    """The snapshot with the edits, if they would pass the editor's checks."""
    own = [key for key in edits if not is_composite(key)]
    if not all(edits.values()) or not all(key in snapshot.tools for key in own):
        return None
    try:
        after = with_edits(snapshot, edits)
    except Invalid:
        return None
    new = (address_of(key)[1] for key in edits if is_composite(key) and key not in snapshot.tools)
    if any(composite_problems(after, name) for name in new):
        return None
    for key in own:
        if set(override_problems(after, after.tools[key])) - set(override_problems(snapshot, snapshot.tools[key])):
            return None
    return after


def not_free_reads(snapshot: Snapshot, keys: Sequence[str]) -> list[str]:
    return [key for key in dict.fromkeys(keys) if key in snapshot.tools and not is_free_read(snapshot.tools[key])]


def obstacle_to(snapshot: Snapshot, edits: Edits, keys: Sequence[str]) -> str:
    """Why edits that were proven on the log cannot be made as the policy stands; empty if they can."""
    for key in keys if edits else ():
        if (tool := snapshot.tools.get(key)) is None or tool.policy.hidden:
            return f"A fix is ready, but {key} is hidden or gone."
    if edits and (unfit := [snapshot.tools[key].name for key in not_free_reads(snapshot, keys)]):
        return (
            f"A fix is ready, but {' and '.join(unfit)} must first be classed as a read that needs no approval. "
            "Do that only for a tool that can change nothing, whatever its arguments: set its effect to read in the "
            "draft, and the fix appears here."
        )
    for key in (key for key in edits if is_composite(key)):
        if (other := snapshot.body(*address_of(key))) and not set(keys) <= set(other.get("uses", ())):
            return f"A fix is ready, but another composite has its name, {key}. Rename that one."
    return "The tools have changed since a fix was replayed." if edits and not workable(snapshot, edits) else ""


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


def is_composite(key: str) -> bool:
    return upstream_of(key) == COMPOSITE


def address_of(key: str) -> Address:
    return (COMPOSITES, key.partition("/")[2]) if is_composite(key) else ("tools", key)


def _body_with(snapshot: Snapshot, key: str, edit: Json) -> Json:
    """A composite that is already there is left as people have edited it."""
    section, name = address_of(key)
    body = snapshot.body(section, name)
    return edited(body or {}, edit) if section == "tools" else body or clean(section, edit)


def with_edits(snapshot: Snapshot, edits: Edits) -> Snapshot:
    return snapshot.replacing({address_of(key): dumps(_body_with(snapshot, key, it)) for key, it in edits.items()})


def holds_edits(snapshot: Snapshot, edits: Edits) -> bool:
    return bool(edits) and all(
        _body_with(snapshot, key, it) == snapshot.body(*address_of(key)) for key, it in edits.items()
    )


class Join(NamedTuple):
    tool: str
    join: dict[str, str]
    fields: list[Json]
    whole: str | None = None
    """A field for all of the detail, which agents get only when they ask."""


def expanding(listing: Tool, joins: Sequence[Join], facts: Json) -> Json:
    expansions, added = list[Json](), dict[str, Json]()
    for join in joins:
        fields = sorted((it for it in join.fields if it["name"] not in added), key=lambda it: it["holds"] == "other")
        paths = {field["name"]: field["path"] for field in fields[:_MOST_FIELDS]}
        whole = {join.whole: "@"} if join.whole and "@" not in paths.values() else {}
        added |= {field["name"]: field for field in fields[:_MOST_FIELDS] if field["name"] not in whole}
        expansions.append({"tool": join.tool, "join": join.join, "fields": paths | whole})
        expansions[-1] |= {"on_request": list(whole)} if whole else {}
        expansions[-1] |= {"max_rows": min(2 * facts["fetched"], 2000)} if facts["fetched"] > 250 else {}
    people = {name: name for name, field in added.items() if field["holds"] == "person"}
    dates = {name: name for name, field in added.items() if field["holds"] == "date"}
    # Who closed it is only half the question: the rows may already say when.
    dates |= {name: path for name, path in facts["date_fields"].items() if nouns_of(name) in map(nouns_of, people)}
    edit = {"expand": expansions, **_filtering(listing, facts, narrow=True, person=people, date_range=dates)}
    return edit | ({"viewer": True} if people else {})


def _n_plus_one(tools: Sequence[Tool], facts: Json) -> Edits:
    """Only for a finding from before fixes were replayed, until the next analysis replays one for it."""
    if "form" in facts or not facts["detail_fields"] or "rows_at" not in facts or "[]" in facts["join_field"]:
        return {}
    join = Join(tools[1].key, {facts["parameter"]: facts["join_field"]}, facts["detail_fields"])
    return {tools[0].key: expanding(tools[0], [join], facts)}


def _missing_filter(tools: Sequence[Tool], facts: Json) -> Edits:
    tool = tools[0]
    if facts["how"] == "values":
        can_filter = facts["field"] and not facts["is_required"]
        return {
            tool.key: _filtering(tool, facts, one_of={f"{facts['parameter']}_in": facts["field"]} if can_filter else {})
        }
    fields = {"date_range": facts["date_fields"], "person": facts["person_fields"], "one_of": facts["state_fields"]}
    return {tool.key: _filtering(tool, facts, narrow=True, **fields)}


def _filtering(tool: Tool, facts: Json, *, narrow: bool = False, **paths_by_match: Mapping[str, str]) -> Json:
    own, filters = parameters_of(tool.original["inputSchema"]), {}
    for match, paths in paths_by_match.items():
        for label, path in list(paths.items())[:_MOST_FILTERS]:
            name = field_name(
                re.sub(r"_(at|on|date)$|(?<=[a-z])(At|Date)$", "", label) if match == "date_range" else label
            )
            rule = {"field": path, "match": match}
            if own.keys().isdisjoint(Filter.model_validate(rule).parameters(name)):
                filters[name] = rule
    if not (filters or narrow):
        return {}
    edit = {"filters": filters, "pages": _pages(own, facts), "rows": facts["rows_at"], "narrow": narrow}
    return {name: value for name, value in edit.items() if value}


def _pages(parameters: Json, facts: Json) -> Json:
    """A page size is sent only if the upstream was seen to take it."""

    def named(pattern: re.Pattern[str]) -> str | None:
        return next(filter(pattern.fullmatch, parameters), None)

    pages: Json = {}
    next_at, seen = facts.get("next_at"), facts.get("pages", 1)
    if page := named(PAGE):
        starts_at_0 = parameters[page].get("default") == 0 or facts.get("first_page") == 0
        pages = {"page": page, **({"first_page": 0} if starts_at_0 else {})}
    elif offset := named(OFFSET):
        pages = {"offset": offset}
    elif (cursor := named(CURSOR)) and next_at:
        pages = {"cursor": cursor}
    else:
        return {}
    pages |= {"next": next_at} if next_at else {}
    for name, size in facts.get("page_size", {}).items():
        pages |= {"size": name, "per_page": size} if name in parameters and (seen > 1 or size >= _LEAST_PAGE) else {}
    return pages | ({"max_pages": min(2 * seen, 200)} if seen > 10 else {})


def _unknown_caller(tools: Sequence[Tool], facts: Json) -> Edits:
    people = {f"{facts['parameter']}_is": facts["field"]} if facts["field"] else facts.get("person_fields", {})
    return {tools[0].key: {"viewer": True, **_filtering(tools[0], facts, person=people)}}


def _silent_truncation(tools: Sequence[Tool], facts: Json) -> Edits:
    caveat = f"It stops at {facts['count']} rows without saying so. If you get that many, there may be more."
    return {tools[0].key: {"caveats": [caveat]}}


def _confusion(tools: Sequence[Tool], facts: Json) -> Edits:
    return {one.key: {"confused_with": [other.key]} for one, other in (tools, tools[::-1])}


def _oversized(tools: Sequence[Tool], facts: Json) -> Edits:
    tool = tools[0]
    if "rows_at" not in facts or not is_free_read(tool):
        return {tool.key: {"max_result_tokens": ENOUGH_TOKENS}}
    edit = {"narrow": True, **({"rows": facts["rows_at"]} if facts["rows_at"] else {})}
    if not facts.get("short_fields"):
        return {tool.key: edit | {"max_result_tokens": ENOUGH_TOKENS}}
    return {tool.key: edit | {"select": list(dict.fromkeys([*facts["short_fields"], *facts.get("used_fields", ())]))}}


_PROPOSERS: dict[Kind, Callable[[Sequence[Tool], Json], Edits]] = {
    Kind.N_PLUS_ONE: _n_plus_one,
    Kind.MISSING_FILTER: _missing_filter,
    Kind.UNKNOWN_CALLER: _unknown_caller,
    Kind.SILENT_TRUNCATION: _silent_truncation,
    Kind.CONFUSION: _confusion,
    # Only a person can say what the right value looks like.
    Kind.ARGUMENT_ERRORS: lambda tools, facts: {},
    Kind.OVERSIZED_RESULT: _oversized,
    Kind.UNUSED_TOOLS: lambda tools, facts: {
        tool.key: {"hidden": True} for tool in tools if tool.key not in facts.get("unjudged", ())
    },
}
