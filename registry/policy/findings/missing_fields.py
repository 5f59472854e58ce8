"""What details say that their list's rows do not, and where in a detail each such thing is."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from registry.policy.findings.values import field_name, is_date, joined, person_path, step, typical
from registry.policy.results.rows import Table, tables_in
from registry.policy.text.jsontext import Json
from registry.policy.tools.naming import IDENTIFIER

_WHAT_HAPPENED = ("action", "event", "type", "kind", "to", "status")
_MOST_EVENTS = 4


@dataclass(frozen=True)
class Field:
    name: str
    path: str
    holds: Literal["person", "date", "other"] = "other"


def unwrapped(data: Any) -> tuple[str, Any]:
    """The record inside wrappers such as {"data": {...}}, and its path."""
    path = ""
    while isinstance(data, dict) and len(data) <= 3 and not any(map(IDENTIFIER.search, data)):
        inner = [name for name, value in data.items() if isinstance(value, dict | list) and name != "meta"]
        if len(inner) != 1 or not isinstance(data[inner[0]], dict):
            break
        path, data = joined(path, step(inner[0])), data[inner[0]]
    return path, data


def lacking_fields(details: Sequence[Any], known: Collection[str], *, whole: str) -> list[Field]:
    """`known` are the rows' fields. A detail that is a bare list of no known shape becomes the field `whole`."""
    records = [unwrapped(detail) for detail in details if isinstance(detail, dict)]
    histories = [table for detail in details if (table := next(filter(_is_history, tables_in(detail)), None))]
    fields = list(_of_histories(histories)) if histories else []
    if records:
        told = histories[0].path[-1:] if fields else ()
        record = typical(record for _, record in records)
        fields += [_field(records[0][0], name, value) for name, value in record.items() if name not in told]
    elif not fields and any(isinstance(detail, list) for detail in details):
        fields.append(Field(field_name(whole), "@"))
    taken = set(map(loosely, known))
    return list({field.name: field for field in fields if loosely(field.name) not in taken}.values())


@lru_cache(maxsize=4096)
def loosely(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _field(prefix: str, name: str, value: Any) -> Field:
    if person := person_path(name, value):
        return Field(field_name(name), joined(prefix, person), "person")
    return Field(field_name(name), joined(prefix, step(name)), "date" if is_date(value) else "other")


def _verb_field(event: Json) -> str | None:
    return next((name for name in _WHAT_HAPPENED if isinstance(event.get(name), str)), None)


def _is_history(table: Table) -> bool:
    """Tasks have a status and a date too, but events have no title."""
    event = typical(table.rows[:20])
    return (
        event.keys().isdisjoint(("title", "subject", "summary"))
        and bool(_verb_field(event))
        and any(map(is_date, event.values()))
    )


def _of_histories(tables: Sequence[Table]) -> Iterator[Field]:
    """Who last did each common thing, and when: `closed_by` and `closed_at` from the events that say "close"."""
    event = typical(row for table in tables for row in table.rows[:50])
    verb_field = _verb_field(event) or ""
    who = next(filter(None, (person_path(name, value) for name, value in event.items())), None)
    when = next((step(name) for name, value in event.items() if is_date(value)), None)
    verbs = Counter(verb for table in tables for verb in sorted({str(row.get(verb_field)) for row in table.rows}))
    for verb, _ in verbs.most_common(_MOST_EVENTS):
        if verb != "None" and re.fullmatch(r"[A-Za-z][\w -]{0,30}", verb, re.ASCII):
            last = f"{joined(*map(step, tables[0].path))}[?{verb_field}=='{verb}'] | [-1]"
            name = field_name(f"{verb}d" if verb.lower() in {"close", "create", "merge", "resolve"} else verb).lower()
            yield from [Field(f"{name}_by", f"{last}.{who}", "person")] if who else []
            yield from [Field(f"{name}_at", f"{last}.{when}", "date")] if when else []
