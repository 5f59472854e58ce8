"""Functions that every script has beside `call`. They are pure, and keep a proposed composite to a few lines."""

from collections.abc import Callable, Sequence
from typing import Any

from registry.policy.results.forms.found import LINE
from registry.policy.results.forms.lines import matches, says_nothing, unmatched
from registry.policy.results.forms.reading import Rows, as_data, readings, rows_with, text_in
from registry.policy.results.narrowing import containing, has_failed, only, require_known, with_fields
from registry.policy.results.placing import GUARDS
from registry.policy.results.selecting import ROW_ERROR
from registry.policy.text.jsontext import Json, dumps, storable


def read_rows(answer: Any, need: Sequence[str] = (), at: str | None = None) -> list[Json]:
    """The rows of an answer in any form. Raises unless they have the needed fields or the answer says it is empty."""
    found = rows_with(answer, [need] if isinstance(need, str) else need, at)
    if found is None:
        raise ValueError(_changed(answer, f"rows with {', '.join(need)}" if need else "rows"))
    if found.strays:
        raise ValueError(f"A line of the upstream's list could not be read as a row: {storable(found.strays[0], 200)}")
    return found.rows


def _changed(answer: Any, expected: str) -> str:
    start = storable(text_in(answer) or dumps(answer), 200)
    return f"The upstream's answer has no {expected}, so its format may have changed. It begins: {start}"


def match_rows(answer: Any, found: Sequence[str]) -> list[Json]:
    """Rows from the values that a script's own pattern found in a text, each with the line that holds it."""
    text = text_in(answer) or ""
    if not found and not (text_in(answer) is not None and says_nothing(text)):
        raise ValueError(_changed(answer, "text that fits the script's pattern"))
    rows: list[Json] = matches(text, found).data
    return rows + [{LINE: line, ROW_ERROR: "It does not fit the script's pattern."} for line in unmatched(text, rows)]


def given(arguments: Json) -> Json:
    """Without the parameters that the agent left out."""
    return {name: value for name, value in arguments.items() if value is not None}


def narrow(
    rows: list[Json],
    contains: str | None = None,
    fields: list[str] | None = None,
    listing: Any = None,
    usual: list[str] | None = None,
) -> Json:
    """The answer for the agent. With `listing`, it carries what that answer said of further pages.

    `usual` are the fields for an agent that names none.
    """
    failed = [row for row in rows if has_failed(row)]
    if rows and all(ROW_ERROR in row for row in rows):
        raise ValueError(f"No row's detail could be fetched. The first failure: {rows[0][ROW_ERROR]}")
    matched, undecided = containing(rows, contains)
    answer: Json = {}
    if failed:
        answer = {"complete": False, "note": f"The details of {len(failed):,} rows are missing: see {ROW_ERROR}."}
    if listing is not None and (paging := next(readings(listing), Rows("", [])).paging):
        answer["list"] = paging
    require_known(rows, "fields", [it for it in fields or () if it != "*"])
    fields = None if "*" in (fields or ()) else fields or usual
    answer |= {"searched": len(rows), "matched": len(matched), "rows": with_fields(matched, fields)}
    return answer | ({"undecided": with_fields(undecided, fields)} if undecided else {})


def text_of(answer: Any) -> str:
    return text_in(answer) or ""


HELPERS: dict[str, Callable[..., Any]] = {
    **{helper.__name__: helper for helper in (read_rows, match_rows, text_of, as_data, given, only, narrow)},
    **GUARDS,
}
