"""Three questions for each list tool, answered from its definition and its logged results."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from registry.policy.schemas.editing import as_object, parameters_of
from registry.policy.schemas.samples import plain_schema
from registry.policy.text.jsontext import Json
from registry.policy.tools.naming import FREE_TEXT, MOMENT, PERSON, STATE, is_listing, is_paging, nouns_of
from registry.policy.tools.served import ServedTool

_SAYS_ME = re.compile(
    r"""["'`@]me\b|currentUser|\b(current|authenticated|signed.in) user|\bmine\b|\byou\b""", re.IGNORECASE
)


@dataclass(frozen=True)
class Answer:
    verdict: Literal["yes", "no", "unknown"]
    reason: str


@dataclass(frozen=True)
class ListAudit:
    key: str
    name: str
    filters: Answer
    caller: Answer
    rows: Answer

    @property
    def answers(self) -> tuple[Answer, ...]:
        return self.filters, self.caller, self.rows


def audit_lists(
    tools: Iterable[ServedTool], logged: Mapping[str, list[str]], per_row: Mapping[str, str]
) -> list[ListAudit]:
    """By tool key, `logged` has the fields in its results, and `per_row` a tool that agents called for each row."""
    reads = [served for served in tools if served.tool.effect == "read" and not served.tool.composite]
    details = defaultdict(list)
    for served in reads:
        if not is_listing(served.tool.original_name):
            details[served.tool.upstream, nouns_of(served.tool.original_name)].append(served)
    found, by_key = [], {served.tool.key: served for served in reads}
    for served in reads:
        if is_listing((tool := served.tool).original_name):
            fields = [*_row_fields(tool.original.get("outputSchema", {}))] or [*logged.get(tool.key, ())]
            fields += served.fixes.added_fields if fields else []
            detail = next(iter(details[tool.upstream, nouns_of(tool.original_name)]), None)
            rows = _rows(served, fields, detail, logged)
            if called := by_key.get(per_row.get(tool.key, "")):
                rows = Answer("no", f"Agents call {called.tool.name} for each row.")
            elif rows.verdict == "unknown" and tool.key in logged:
                rows = Answer("yes", "Agents have used it, and were not seen to fetch a detail for each row.")
            answers = _filters(served, fields), _caller(served, fields), rows
            found.append(ListAudit(tool.key, tool.name, *answers))
    return found


def _row_fields(schema: Json) -> Json:
    for holder in parameters_of(schema).values():
        items = plain_schema(schema, as_object(plain_schema(schema, holder).get("items", {})))
        if isinstance(fields := items.get("properties"), dict):
            return fields
    return {}


def _filters(served: ServedTool, fields: list[str]) -> Answer:
    schema = served.definition["inputSchema"]
    names = [name for name in parameters_of(schema) if not is_paging(name)]
    if query := next(filter(FREE_TEXT.fullmatch, names), None) if not fields else None:
        return Answer("unknown", f"It depends on what {query} can express.")
    if not fields:
        if optional := [name for name in names if name not in schema.get("required", ())]:
            return Answer("unknown", f"It has {', '.join(optional[:8])}, but does not declare its rows' fields.")
        return Answer("no", "It has no optional parameter to filter by.")
    if "where" in dict(served.fixes.narrowing):
        return Answer("yes", "The gateway lets agents filter on any field.")
    covered = {noun for name in names for noun in nouns_of(name)}
    matter = (name for name in fields if MOMENT.search(name) or PERSON.search(name) or STATE.fullmatch(name))
    if missing := [name for name in matter if not nouns_of(name) & covered]:
        return Answer("no", f"Nothing filters on {', '.join(missing[:8])}.")
    return Answer("yes", "Each date, person and state in its rows has a parameter.")


def _caller(served: ServedTool, fields: list[str]) -> Answer:
    if served.fixes.viewer or any(rule.from_caller for rule in served.tool.supplied.values()):
        return Answer("yes", "The gateway supplies the caller.")
    schema = served.definition["inputSchema"]
    parameters = parameters_of(schema)
    if any(_SAYS_ME.search(str(it.get("description", ""))) for it in (served.definition, *parameters.values())):
        return Answer("yes", "Its description speaks of the caller.")
    optional = (name for name in parameters if name not in schema.get("required", ()))
    if people := list(dict.fromkeys(filter(PERSON.search, (*optional, *fields)))):
        return Answer("no", f'It has {", ".join(people[:8])}, but no way to say "me".')
    return (
        Answer("yes", "Its rows name nobody.")
        if fields
        else Answer("unknown", "It does not say whether its rows name people.")
    )


def _rows(served: ServedTool, fields: list[str], detail: ServedTool | None, logged: Mapping[str, list[str]]) -> Answer:
    if detail is None:
        return Answer("unknown", "No detail tool has a matching name.")
    if any(expansion.tool == detail.tool.key for expansion in served.fixes.expansions):
        return Answer("yes", f"The gateway adds fields from {detail.tool.name}.")
    whole = [name for name in parameters_of(detail.tool.original.get("outputSchema", {})) if name != "result"]
    whole = whole or logged.get(detail.tool.key, [])
    if not (fields and whole):
        return Answer("unknown", f"It or {detail.tool.name} declares no fields. Only traffic can tell.")
    if missing := [name for name in whole if name not in fields]:
        return Answer("no", f"Only {detail.tool.name} has {', '.join(missing[:8])}.")
    return Answer("yes", f"Its rows have all that {detail.tool.name} has.")
