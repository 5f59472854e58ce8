"""The rows in any answer: JSON of any layout, or text in any form that a reader knows."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from registry.policy.results.completeness import is_about_paging
from registry.policy.results.forms import lines, literals, markup, tables
from registry.policy.results.forms.found import LINE, VALUE, Found, named, without_elisions
from registry.policy.text.jsontext import Json, loads, storable

_READERS: tuple[Callable[[str], Iterator[Found]], ...] = (
    markup.elements,
    tables.barred,
    literals.literals,
    literals.yaml_document,
    tables.separated,
    lines.pairs_in_lines,
    tables.aligned,
    lines.blocks,
)
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_COLUMNS = re.compile(r"(?i)columns?(_?names)?|headers?|fields|keys|meta|schema")
_OF_PAGING = re.compile(
    r"(?i)next|\bmore\b|has_?more|total|cursor|\bpages?\b|truncat|remaining|incomplete|continu|\d+ of \d+|omitted"
)
_OF_ROWS = re.compile(r"^\s*+[|│┃║].*[|│┃║].*[|│┃║]|\[\s*+[{(]")
_A_FIELD = re.compile(r"[\w-]+|[@$].*")
_MAX_NESTING = 4
_MOST_TEXT = 4_000_000


@dataclass(frozen=True)
class Rows:
    """One way to read an answer as a list."""

    form: str
    rows: list[Json]
    at: str = ""
    """Where they are: a dotted path in data, or an element in markup."""
    around: Any = None
    """The data that holds them."""
    rest: str = ""
    """The text beside them."""
    strays: Sequence[str] = ()
    """See `Found`."""

    def has(self, fields: Collection[str]) -> bool:
        some = self.rows[:50]
        return all(2 * sum(name in row for row in some) >= len(some) for name in fields)

    @property
    def paging(self) -> Json:
        """What the answer says, outside its rows, of there being more."""
        said = dict(_scalars(self.around))
        # A row that was not read may well hold the word "more", beside the fields that `select` leaves out.
        strays = set(self.strays)
        short = (line for line in self.rest.splitlines() if len(line) < 200 and line not in strays)
        notes = [line.strip() for line in short if _OF_PAGING.search(line) and not _OF_ROWS.search(line)]
        return said | ({"note": storable("\n".join(notes), 400)} if notes else {})


def _scalars(data: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for name, value in data.items() if isinstance(data, dict) and depth < _MAX_NESTING else ():
        if isinstance(value, dict):
            yield from _scalars(value, f"{path}{name}.", depth + 1)
        elif not isinstance(value, list) and _OF_PAGING.search(name):
            yield path + name, value


def text_of_result(result: Json) -> str:
    texts = (block.get("text") for block in result.get("content") or () if isinstance(block, dict))
    return "\n".join(text for text in texts if isinstance(text, str))


def text_in(answer: Any) -> str | None:
    """SDKs wrap a tool's text as {"result": text} or {"content": text}."""
    if isinstance(answer, dict) and len(answer) == 1:
        (answer,) = answer.values()
    return _COLOURS.sub("", answer.lstrip("\ufeff")).replace("\r\n", "\n") if isinstance(answer, str) else None


def found_in(text: str) -> Iterator[Found]:
    """The likeliest form first. Plain lines are what is left when no other form takes most of the text."""
    if len(text) > _MOST_TEXT:
        return
    if text.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError):
            yield Found("objects", loads(text))
            return
    is_explained = False
    for reader in _READERS:
        for found in reader(text):
            is_guess = found.form in ("CSV", "pairs", "blocks") and (found.form == "pairs" or len(found.data) < 2)
            is_explained |= found.takes_most_of(text) and not is_guess
            yield without_elisions(found) if found.form in ("table", "CSV") else found
    if not is_explained and not lines.says_nothing(text):
        yield from lines.plain_lines(text)


def readings(answer: Any) -> Iterator[Rows]:
    if (text := text_in(answer)) is None:
        yield from _in_data(answer, "JSON")
        # An answer may be an envelope for text, such as a command's output.
        for name, value in answer.items() if isinstance(answer, dict) else ():
            if isinstance(value, str) and ("\n" in value or value[:1] in ("[", "{")):
                yield from (replace(it, at=f"{name} {it.at}".strip(), around=answer) for it in readings(value))
        return
    for found in found_in(text):
        for rows in _in_data(found.data, found.form):
            yield replace(rows, at=found.place or rows.at, rest=found.rest, strays=found.strays)


def _in_data(data: Any, form: str) -> Iterator[Rows]:
    level: list[tuple[tuple[str, ...], Any, Json]] = [((), data, {})]
    found: list[Rows] = []
    for _ in range(_MAX_NESTING + 1):
        for path, value, holder in level:
            if (rows := _as_rows(value, holder)) is not None:
                found.append(Rows(form, rows, ".".join(path), data))
                yield found[-1]
        level = [((*path, name), inner, it) for path, it, _ in level for name, inner in _members(it)]
    for groups in found[:3]:
        for name in dict.fromkeys(name for row in groups.rows[:20] for name, it in row.items() if type(it) is list):
            if len(groups.rows) > 1 and (rows := _ungrouped(groups.rows, name)):
                yield Rows(form, rows, f"{groups.at}[].{name}", data)


def _ungrouped(groups: list[Json], name: str) -> list[Json]:
    """The lists that the rows hold, as one, such as the tables of each schema."""
    rows = []
    for group in groups:
        own = {f"parent_{key}": it for key, it in group.items() if not isinstance(it, dict | list)}
        rows += [own | row for row in _as_rows(group[name], group) or ()] if type(group.get(name)) is list else []
    return rows


def _members(value: Any) -> list[tuple[str, Any]]:
    """A list of one object, such as one result set, may be a mere wrapper."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]
    members = value.items() if isinstance(value, dict) and len(value) <= 200 else ()
    return [(name, inner) for name, inner in members if isinstance(inner, dict | list)]


def _as_rows(value: Any, holder: Json) -> list[Json] | None:
    if isinstance(value, dict):
        kinds = {frozenset(it) if isinstance(it, dict) and it else None for it in value.values()}
        is_by_key = len(value) > 2 and None not in kinds and frozenset.intersection(*filter(None, kinds))
        if len(value) > 3 and len(set(map(type, value.values()))) == 1 and None in kinds:
            return [{"key": key, VALUE: it} for key, it in value.items()]
        return [{"key": key, **row} for key, row in value.items()] if is_by_key else None
    if not isinstance(value, list):
        return None
    if all(isinstance(item, dict) for item in value):
        return value
    if all(isinstance(item, list) for item in value):
        return named(_header(holder, value), value)
    return [{VALUE: item} for item in value] if not any(isinstance(it, dict | list) for it in value) else None


def _header(holder: Json, rows: list[Any]) -> list[str]:
    for name, columns in holder.items():
        if _COLUMNS.fullmatch(name) and isinstance(columns, list) and columns is not rows:
            return [str(it.get("name", "") if isinstance(it, dict) else it) for it in columns]
    return []


def rows_with(answer: Any, fields: Collection[str], at: str | None = None) -> Rows | None:
    """The first reading whose rows have these fields. An empty one counts only if it is where they should be."""
    empty = None
    is_all_empty = True
    for found in readings(answer):
        if at is not None and found.at != at:
            continue
        if found.rows and found.has(fields):
            return found
        if not found.rows:
            empty = empty or found
        is_all_empty &= not found.rows or _COLUMNS.fullmatch(found.at) is not None
    text = text_in(answer)
    if empty and is_all_empty and (text is None or empty.form != "CSV" or all(name in text for name in fields)):
        return empty
    if answer in (None, [], {}) or (text is not None and lines.says_nothing(text)):
        return Rows("lines", [])
    if at and isinstance(answer, dict) and answer.get(at, 0) is None:
        return Rows("JSON", [], at, answer)
    return _short_map(as_data(answer), fields, at or "") if "key" in fields else None


def _short_map(data: Any, fields: Collection[str], at: str) -> Rows | None:
    """A map of few names looks like a record, such as an error, unless it only counts or no field has such names."""
    value = data
    for name in filter(None, at.split(".")):
        value = value.get(name) if isinstance(value, dict) else None
    if not isinstance(value, dict) or all(map(is_about_paging, value)):
        return None
    if not all(type(it) in (int, float) or not _A_FIELD.fullmatch(key) for key, it in value.items()):
        return None
    rows = [{"key": key, **(it if isinstance(it, dict) else {VALUE: it})} for key, it in value.items()]
    return found if (found := Rows("JSON", rows, at, data)).has(fields) else None


def as_data(answer: Any) -> Any:
    """The data that a text spells, where reading it so loses nothing; otherwise the text."""
    if (text := text_in(answer)) is None:
        return answer
    if isinstance(answer, dict) and not answer.keys() & {"result", "content", "text", "output"}:
        return answer  # One field of its own, such as a total.
    exact = (found for reader in (literals.literals, tables.barred) for found in reader(text) if not found.rest)
    whole = (found for found in exact if found.form != "table" or not without_elisions(found).strays)
    return next((found.data for found in whole if "<table" not in text), text)


def as_record(text: str) -> Any:
    return record_in(text).data


def record_in(text: str) -> Found:
    """A detail in which to look up fields: its data, its rows, or the `key: value` lines that it has."""
    for found in found_in(text):
        if found.form == "blocks" and len(found.data) == 1:
            break
        if found.takes_most_of(text) and found.form not in ("markup", "pairs", "lines"):
            return found
    return Found("record", lines.record(text) or {LINE: text})
