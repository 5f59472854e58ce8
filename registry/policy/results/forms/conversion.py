"""A result whose rows are in text, or in JSON that is no list of objects, rewritten so that every fix can read it."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any

from registry.policy.results.completeness import OF_THE_LIST
from registry.policy.results.forms.lines import says_nothing
from registry.policy.results.forms.reading import Rows, as_record, readings, text_in, text_of_result
from registry.policy.results.rows import data_of, find_table, is_empty
from registry.policy.text.jsontext import Json, dumps

_MOST_READINGS = 16


@dataclass(frozen=True)
class Readable:
    result: Json
    around: Any = None
    """The data from which the rows were taken, which may hold the next cursor. It is never passed on."""
    gap: str | None = None
    """Why the answer may hold more rows than were read in it."""


def as_json(result: Json, *, at: str | None = None, expecting: Collection[str] = ()) -> Readable:
    """Of the text around the rows, only what it says of paging is kept. Unchanged where no rows can be read."""
    data = data_of(result)
    answer = text_of_result(result) if data is None else data
    text = text_in(answer)
    if is_empty(result) or (text is None and find_table(data, at=at, expecting=expecting)):
        return Readable(result)
    if text and isinstance(data, dict) and not data.keys().isdisjoint(expecting):
        return Readable(result)  # A record with one field.

    def fit(found: Rows) -> int:
        return sum(any(name in row for row in found.rows[:20]) for name in expecting)

    found = [it for it in islice(readings(answer), _MOST_READINGS) if at in (None, "@") or it.at == at]
    best = max(found, key=lambda it: (fit(it), bool(it.rows)), default=None)
    if best and (fit(best) or not expecting or not best.rows):
        return Readable(_holding(result, _placed(best.rows, at), best.paging), best.around, _gap(best, found, at))
    if text is None:
        return Readable(result)
    if says_nothing(text):
        return Readable(_holding(result, _placed([], at), {}))
    record = as_record(text)
    return Readable(_holding(result, record, {}) if isinstance(record, dict) and record.keys() & expecting else result)


def _gap(best: Rows, found: list[Rows], at: str | None) -> str | None:
    """Unless the policy says where the rows are, a second list with the same fields may be rows too."""
    if best.strays:
        return "Parts of the upstream's list are elided or could not be read as rows, and are left out."
    own = best.rows[0].keys() if best.rows and not at else None
    others = (it.rows for it in found if it.form == best.form != "markup" and it.rows and it.rows[0] not in best.rows)
    if own and any(rows[0].keys() <= own or rows[0].keys() >= own for rows in others if len(rows[0]) > 1):
        return "The upstream's answer has a second list with these fields, which is left out."
    return None


def _placed(rows: object, at: str | None) -> object:
    for name in reversed(at.split(".")) if at and at != "@" else ():
        rows = {name: rows}
    return rows


def _holding(result: Json, data: object, paging: Json) -> Json:
    notes = [paging["note"]] if list(paging) == ["note"] else [OF_THE_LIST + dumps(paging)] if paging else []
    media = [it for it in result.get("content", ()) if isinstance(it, dict) and it.get("type") != "text"]
    texts = [{"type": "text", "text": text} for text in (dumps(data), *notes)]
    return {name: value for name, value in result.items() if name != "structuredContent"} | {"content": texts + media}
