"""What a tool's fixes mean for its served definition, and when they cannot work."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from registry.policy.config.sections import Path
from registry.policy.errors import did_you_mean
from registry.policy.results.fixes import Expansion, Fixes
from registry.policy.results.narrowing import PARAMETERS as NARROWING
from registry.policy.results.paths import first_field
from registry.policy.results.row_filters import parameter_schemas
from registry.policy.schemas.editing import add_parameter, parameters_of
from registry.policy.text.jsontext import Json
from registry.policy.tools.tool import Tool

NO_FIXES = Fixes()
_ALL_PAGES = {"type": "boolean", "description": "True reads every page in this one call."}


def is_free_read(tool: Tool) -> bool:
    """Only such a tool may be called many times with nobody asked."""
    return tool.effect == "read" and tool.gate is None


def fixes_of(tool: Tool, visible: Mapping[str, Tool]) -> Fixes:
    policy = tool.policy
    if not (policy.expand or policy.filters or policy.select or policy.narrow):
        return Fixes(viewer=True) if policy.viewer else NO_FIXES
    if not is_free_read(tool):
        return replace(selection_of(tool), viewer=policy.viewer)
    expansions: list[Expansion] = []
    lost: set[str] = set()
    for it in policy.expand:
        if (
            it.tool in visible
            and is_free_read(visible[it.tool])
            and lost.isdisjoint(map(first_field, it.join.values()))
        ):
            expansions.append(it)
        else:
            lost.update(it.fields)
    own = parameters_of(tool.original["inputSchema"])
    return Fixes(
        rows=policy.rows,
        pages=policy.pages,
        expansions=tuple(expansions),
        filters=tuple(
            (name, rule)
            for name, rule in policy.filters.items()
            if first_field(rule.field) not in lost and own.keys().isdisjoint(rule.parameters(name))
        ),
        select=tuple(path for path in policy.select if first_field(path) not in lost),
        selects=bool(policy.select),
        viewer=policy.viewer,
        narrowing=_narrowing(tool),
    )


def _narrowing(tool: Tool) -> tuple[tuple[str, str], ...]:
    """A tool may have a `fields` or a `where` of its own."""
    policy = tool.policy
    taken = {*parameters_of(tool.original["inputSchema"]), *policy.filters}
    roles = [*NARROWING, *(["all_pages"] if policy.pages else [])] if policy.narrow else []
    names = ((role, next((it for it in (role, f"row_{role}") if it not in taken), None)) for role in roles)
    return tuple((role, name) for role, name in names if name)


def selection_of(tool: Tool) -> Fixes:
    """Its `select` alone, which hides fields and so holds even where nothing can be added."""
    policy = tool.policy
    added = {name for expansion in policy.expand for name in expansion.fields}
    own = tuple(path for path in policy.select if first_field(path) not in added)
    return Fixes(rows=policy.rows, select=own, selects=bool(policy.select))


def with_fixes(definition: Json, fixes: Fixes) -> Json:
    if not fixes:
        return definition
    definition = {**definition, "description": "\n".join(filter(None, [definition.get("description"), _notes(fixes)]))}
    for name, rule in fixes.filters:
        for parameter, schema in parameter_schemas(name, rule):
            definition["inputSchema"] = add_parameter(definition["inputSchema"], parameter, schema)
    for role, name in fixes.narrowing:
        definition["inputSchema"] = add_parameter(definition["inputSchema"], name, NARROWING.get(role, _ALL_PAGES))
    definition.pop("outputSchema", None)  # The upstream's no longer describes the result, which a client would reject.
    return definition


def _notes(fixes: Fixes) -> str:
    notes = []
    added, names = [name for name in fixes.added_fields if name not in fixes.on_request], dict(fixes.narrowing)
    if fixes.selects:
        fields = ", ".join(dict.fromkeys([*fixes.select, *added]))
        notes.append(f"Rows have only {fields}." if fields else "Rows have no fields that you may see.")
    elif added:
        notes.append(f"Rows also have {', '.join(added)}.")
    if fixes.on_request and "fields" in names:
        asked = ", ".join(fixes.on_request)
        notes.append(f'For {asked} too, name that in {names["fields"]}, where "*" stands for the usual ones.')
    if fixes.pages and (asking := ", ".join(it for it in fixes.added_parameters if it != names.get("fields"))):
        notes.append(f"With any of {asking}, one call searches all pages and says whether the answer is complete.")
    if fixes.viewer:
        notes.append("In the result, viewer is the user you act for.")
    return " ".join(notes)


def fix_problems(tools: Mapping[str, Tool], tool: Tool) -> Iterator[tuple[Path, str]]:
    policy, own = tool.policy, parameters_of(tool.original["inputSchema"])
    for field in ("expand", "filters", "select", "narrow"):
        if getattr(policy, field) and not is_free_read(tool):
            yield (field,), "This works only on a read that needs no approval."
    added = Counter(parameter for name, rule in policy.filters.items() for parameter in rule.parameters(name))
    for name, rule in policy.filters.items():
        if taken := next((it for it in rule.parameters(name) if it in own or added[it] > 1), None):
            yield ("filters", name), f"The tool already has a parameter {taken!r}. Give the filter another name."
    for field in ("page", "offset", "cursor", "size") if policy.pages else ():
        parameter = getattr(policy.pages, field)
        if parameter and parameter not in own:
            yield ("pages", field), f"The tool has no parameter {parameter!r}.{did_you_mean(parameter, own)}"
        elif parameter in tool.supplied:
            yield ("pages", field), f"{parameter} cannot both turn the pages and have a fixed value."
    for index, expansion in enumerate(policy.expand):
        yield from ((("expand", index, *path), text) for path, text in _expansion_problems(tools, own, expansion))


def _expansion_problems(tools: Mapping[str, Tool], own: Json, expansion: Expansion) -> Iterator[tuple[Path, str]]:
    detail = tools.get(expansion.tool)
    if detail is None:
        yield ("tool",), f"There is no tool {expansion.tool!r}.{did_you_mean(expansion.tool, tools)}"
        return
    if not is_free_read(detail):
        yield ("tool",), f"{expansion.tool} cannot be called for each row: it must be a read that needs no approval."
    for name in expansion.on_request:
        if name not in expansion.fields:
            yield ("on_request",), f"{name!r} is not one of its fields.{did_you_mean(name, expansion.fields)}"
    schema = detail.original["inputSchema"]
    known = parameters_of(schema)
    for name in expansion.join:
        if name not in known:
            yield ("join", name), f"{expansion.tool} has no parameter {name!r}.{did_you_mean(name, known)}"
    for name in schema.get("required", ()):
        if not (name in expansion.join or name in own or name in detail.supplied):
            yield ("join",), f"{expansion.tool} needs {name}. Say which field of a row has it."
