"""What a logged list shows about its tool, kept with a sign so that a fix can be proposed later."""

import re

from registry.policy.findings.missing_fields import unwrapped
from registry.policy.findings.types import LoggedCall
from registry.policy.findings.values import is_date, leaves, person_path, step, typical
from registry.policy.results.forms.reading import readings, text_in
from registry.policy.results.paths import pick
from registry.policy.results.rows import Table
from registry.policy.text.jsontext import Json
from registry.policy.tools.naming import PAGE, SIZE, STATE

_NEXT = re.compile(r"next|end_?cursor|continuation|^cursor$", re.IGNORECASE)


def list_facts(table: Table | None, arguments: Json) -> Json:
    """Where its rows and its next cursor are, and the paths of the fields that are worth filtering on."""
    if table is None:
        return {}
    row = typical(table.rows[:50])
    around = table.with_rows([]) if table.path else {}
    people = {name: path for name, value in row.items() if (path := person_path(name, value))}
    sent = {value.casefold() for _, value in leaves(arguments)}
    return {
        "page_size": {
            name: it for name, it in arguments.items() if SIZE.fullmatch(name) and type(it) is int and it > 0
        },
        **({"first_page": 0} if any(PAGE.fullmatch(name) and it == 0 for name, it in arguments.items()) else {}),
        "rows_at": ".".join(table.path),
        "next_at": next((path for path, value in leaves(around) if _NEXT.search(path) and "://" not in value), None),
        "date_fields": {name: step(name) for name, value in row.items() if is_date(value)},
        "person_fields": {name: path for name, path in people.items() if not _is_the_lists_own(table, path, sent)},
        "state_fields": {name: step(name) for name, it in row.items() if STATE.fullmatch(name) and isinstance(it, str)},
    }


def _is_the_lists_own(table: Table, path: str, sent: set[str]) -> bool:
    """The owner of each of an organisation's repositories is the organisation, which no filter can tell apart."""
    return {str(pick(path, row)).casefold() for row in table.rows[:50]} <= sent


def fields_in(call: LoggedCall) -> list[str]:
    """Of its rows, in any form, or else of its one record."""
    if isinstance(record := unwrapped(call.data)[1], dict) and call.table is None and text_in(record) is None:
        return list(record)
    rows = call.table.rows if call.table else next((it.rows for it in readings(call.value) if it.rows), [])
    return list(typical(rows[:50]))


def field_holding(table: Table | None, value: str) -> str | None:
    """The field in which every row has this value."""
    if table is None or not table.rows:
        return None
    shared = set.intersection(*({path for path, it in leaves(row) if it == value} for row in table.rows[:20]))
    return min(shared, key=lambda path: (len(path), path), default=None)
