"""Given a list and the calls after it, finds how those calls were made from its rows.

Each guess at a template is drawn from a few calls, and then tested by filling it from every row.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice

from registry.policy.findings.flows.arguments import Path, is_sql_read, words_in
from registry.policy.findings.flows.patterns import learn_pattern, varying_parts
from registry.policy.findings.flows.templates import (
    OF_THE_LIST_CALL,
    Cells,
    Field,
    Hole,
    Template,
    cells_of,
    cut_text,
    cuts_of,
)
from registry.policy.findings.types import LoggedCall
from registry.policy.results.forms.lines import matches
from registry.policy.results.forms.reading import readings, text_in
from registry.policy.text.jsontext import Json
from registry.policy.text.words import words_of
from registry.policy.tools.naming import nouns_of

_MOST_ROWS = 20_000
_MOST_READINGS = 16
_MOST_GUESSES = 16
_MOST_CELLS_A_WORD = 100
_SAMPLE = 8


@dataclass(eq=False)
class Row:
    data: Json
    told_by: LoggedCall
    parent: "Row | None" = None

    @cached_property
    def cells(self) -> Cells:
        return {**(self.parent.cells if self.parent else {}), **dict(cells_of(self.data, int(bool(self.parent))))}


@dataclass(eq=False)
class Listing:
    """The rows of some answers, all read in one way."""

    form: str
    at: str = ""
    pattern: str | None = None
    rows: list[Row] = field(default_factory=list)

    @property
    def level(self) -> int:
        return int(bool(self.rows[0].parent))

    @cached_property
    def cells_by_word(self) -> dict[str, list[tuple[Row, Field]]]:
        """Ask only once it has all its rows."""
        index: dict[str, list[tuple[Row, Field]]] = defaultdict(list)
        level, words_of_text = self.level, cache(words_in)
        for row in self.rows:
            for place, text in row.cells.items():
                for word in words_of_text(text) if place.level == level else ():
                    index[word].append((row, place))
        return index


@dataclass(eq=False)
class Step:
    """One call for each row."""

    listing: Listing
    anchor: Hole
    """The value that tells the rows apart."""
    templates: tuple[Template, ...]
    calls: list[tuple[LoggedCall, Row]]
    possible: int
    """How many different calls the rows give."""
    is_exact: bool = True
    """False where other arguments vary too, in a way that the rows do not explain."""
    inner: list["Step"] = field(default_factory=list)

    @property
    def first(self) -> LoggedCall:
        return self.calls[0][0]

    @cached_property
    def fetched(self) -> int:
        return len({tuple(call.asked[it.path] for it in self.templates) for call, _ in self.calls})

    @property
    def is_paged(self) -> bool:
        """The agent read on in some row's detail."""
        return len({(id(row), call.page) for call, row in self.calls}) > len({id(row) for _, row in self.calls})

    @property
    def anchored(self) -> Template:
        return next(template for template in self.templates if self.anchor in template.holes)

    def values(self, hole: Hole) -> list[str]:
        return list(dict.fromkeys(cut_text(row.cells[hole.field], hole.cut) for _, row in self.calls))


def listings_of(answers: Iterable[tuple[LoggedCall, Row | None]]) -> list[Listing]:
    found: dict[tuple[str, str, str], Listing] = {}
    for call, parent in answers:
        seen = set()
        for rows in islice(readings(call.value), _MOST_READINGS) if call.is_ok else ():
            # Two tables in one text are told apart by their first column.
            key = (rows.form, rows.at, next(iter(rows.rows[0]), "") if rows.rows and rows.form == "table" else "")
            if rows.rows and key not in seen:
                seen.add(key)
                listing = found.setdefault(key, Listing(rows.form, rows.at))
                listing.rows += [Row(row, call, parent) for row in rows.rows[: max(_MOST_ROWS - len(listing.rows), 0)]]
    return list(found.values())[:_MOST_READINGS]


def patterned(answers: Sequence[tuple[LoggedCall, Row | None]], hits: Sequence[LoggedCall]) -> Iterator[Listing]:
    """Rows picked out of any text by a pattern, which is learned from the parts of the calls that vary."""
    texts = [(call, parent, text) for call, parent in answers if (text := text_in(call.value))]
    source = "\n".join(text for _, _, text in texts)
    sent: dict[tuple[str, Path], list[str]] = defaultdict(list)
    for call in hits if source else ():
        for path, text in call.asked.items():
            sent[call.key, path].append(text[:2000])
    for arguments in islice((it for it in sent.values() if len(set(it)) > 3), 6):
        if len(values := varying_parts(arguments, source)) > 3 and (pattern := learn_pattern(values, source)):
            found = ((call, parent, matches(text, re.findall(pattern, text))) for call, parent, text in texts)
            rows = [Row(row, call, parent) for call, parent, it in found for row in it.data]
            yield Listing("pattern", pattern=pattern, rows=rows[:_MOST_ROWS])


def steps_from(listing: Listing, hits: Sequence[LoggedCall], later: Sequence[LoggedCall]) -> Iterator[Step]:
    """Every account of some of the `later` calls. `hits` are those that share new words with the answers."""
    by_tool: dict[str, list[LoggedCall]] = defaultdict(list)
    for call in hits:
        by_tool[call.key].append(call)
    for key, calls in by_tool.items():
        if len(calls) < 2:
            continue
        spread = calls[_SAMPLE :: max(len(calls) // _SAMPLE, 1) | 1]
        votes = Counter(_guesses(listing, [*calls[:_SAMPLE], *spread]))
        own = [call for call in later if call.key == key]
        ranked = sorted(votes, key=lambda guess: (votes[guess], _merit(*guess)), reverse=True)
        for anchor, templates in (guess for guess in ranked[:_MOST_GUESSES] if votes[guess] > 1):
            yield from _tested(listing, anchor, templates, own)


def strength(step: Step) -> tuple[object, ...]:
    """Of equal accounts the best is a column, then a part of one, then a learned pattern, then a part of a line."""
    is_plain = not any(hole.cut for template in step.templates for hole in template.holes)
    rank = 1 if step.listing.pattern else 3 if is_plain else 0 if step.listing.form == "lines" else 2
    return step.is_exact, step.fetched, -step.first.id, rank, _merit(step.anchor, step.templates), -step.possible


def _merit(anchor: Hole, templates: Sequence[Template]) -> tuple[int, ...]:
    """Young records often have an id that equals their number, so the names decide between equal columns."""
    holes = [(template, hole) for template in templates for hole in template.holes]
    covered = -sum(len(part) for template in templates for part in template.parts if isinstance(part, str))
    kin = sum(_kinship(template, hole) for template, hole in holes)
    return -sum(bool(hole.cut) for _, hole in holes), covered, -len(holes), kin, -sum(len(it.name) for _, it in holes)


def _kinship(template: Template, hole: Hole) -> int:
    name = template.parameter if template.is_whole else template.before(template.parts.index(hole))[-30:]
    wanted, offered = words_of(name)[-1:], words_of(hole.field.path[-1])[-1:]
    is_kin = wanted == offered or {*wanted, *offered} == {"index", "number"}
    return 2 * (name == hole.name) + 2 * is_kin + bool(nouns_of(name) & nouns_of(hole.name))


def _guesses(listing: Listing, sample: Sequence[LoggedCall]) -> Iterator[tuple[Hole, tuple[Template, ...]]]:
    constant = set.intersection(*(call.words for call in sample))
    index = listing.cells_by_word
    for call in sample:
        cells = (cell for word in sorted(call.words - constant) for cell in index.get(word, [])[:_MOST_CELLS_A_WORD])
        guesses: dict[tuple[Hole, tuple[Template, ...]], None] = {}
        for row, place in dict.fromkeys(cell for cell in cells if cell[0].told_by.id < call.id):
            for cut, value in cuts_of(row.cells[place]):
                if _is_sent(value, call, constant):
                    anchor = Hole(place, cut)
                    if templates := _templates(call, [(anchor, value)]):
                        guesses[anchor, templates] = None
                        guesses[anchor, _templates(call, [(anchor, value), *_others(row, anchor, call, constant)])] = (
                            None
                        )
        yield from guesses


def _is_sent(value: str, call: LoggedCall, constant: set[str]) -> bool:
    return any(value in text for text in call.asked.values()) and not words_in(value) <= constant


def _others(row: Row, anchor: Hole, call: LoggedCall, constant: set[str]) -> list[tuple[Hole, str]]:
    """The row's other values that the call has too, the likeliest first."""
    is_small = len(row.cells) <= 12
    found = [
        (Hole(place, cut), value)
        for place, text in row.cells.items()
        for cut, value in (cuts_of(text) if is_small or place == anchor.field else [("", text)])
        if _is_sent(value, call, constant)
    ]

    def rank(hole: Hole, value: str) -> tuple[int, ...]:
        kin = (_kinship(Template(path, (hole,)), hole) for path, text in call.asked.items() if text == value)
        return -len(value), bool(hole.cut), -max(kin, default=0), len(hole.name)

    return sorted(found, key=lambda pair: rank(*pair))


def _templates(call: LoggedCall, values: Sequence[tuple[Hole, str]]) -> tuple[Template, ...]:
    templates = (Template(path, holed([text], values)) for path, text in call.asked.items() if path)
    return tuple(template for template in templates if template.holes)


def holed(parts: Sequence[str | Hole], values: Sequence[tuple[Hole, str]]) -> tuple[str | Hole, ...]:
    """With a hole wherever a value stands as whole words."""
    for hole, value in values:
        parts = [piece for part in parts for piece in (_split(part, hole, value) if isinstance(part, str) else [part])]
    return tuple(parts)


def with_list_arguments(template: Template, listed: LoggedCall) -> Template:
    """With holes for what the list was asked too, such as the folder before a file's name."""
    sent = [(name, it.rstrip("/")) for name, it in listed.arguments.items() if isinstance(it, str)]
    values = [(Hole(Field(OF_THE_LIST_CALL, (name,))), it) for name, it in sent if len(it) > 2 and not is_sql_read(it)]
    return Template(template.path, holed(template.parts, sorted(values, key=lambda pair: -len(pair[1]))))


def _with_own_fields(step: Step) -> Step:
    """A required argument that never varied is still the row's, where the row has it under that name, as an owner."""
    call, row = step.calls[0]
    listed = (row.parent or row).told_by.asked.values()
    for name in call.schema.get("required", ()):
        if (sent := call.asked.get((name,))) in listed or any(it.path == (name,) for it in step.templates):
            continue
        fields = [it for it, text in row.cells.items() if text == sent and nouns_of(name) & nouns_of(" ".join(it.path))]
        if steady := [it for it in fields if all(other.cells.get(it) == sent for _, other in step.calls)]:
            step.templates += (Template((name,), (Hole(min(steady, key=lambda it: len(".".join(it.path)))),)),)
    return step


def _split(text: str, hole: Hole, value: str) -> Iterator[str | Hole]:
    done, at = 0, text.find(value)
    while at >= 0:
        end = at + len(value)
        if _is_edge(text, at) and (end == len(text) or not (text[end - 1].isalnum() and text[end].isalnum())):
            yield from filter(None, [text[done:at], hole])
            done = end
        at = text.find(value, max(done, at + 1))
    yield from filter(None, [text[done:]])


def _is_edge(text: str, at: int) -> bool:
    """A number may follow letters, as in INC4100."""
    return (
        at == 0
        or text[:at].endswith("\\b")
        or not (text[at - 1].isalnum() and text[at].isalnum())
        or (text[at - 1].isalpha() and text[at].isdigit())
    )


def _tested(listing: Listing, anchor: Hole, templates: tuple[Template, ...], calls: list[LoggedCall]) -> Iterator[Step]:
    rows: dict[tuple[str | None, ...], Row] = {}
    for row in listing.rows:
        if None not in (filled := tuple(template.filled(row.cells) for template in templates)):
            rows.setdefault(filled, row)
    paths = [template.path for template in templates]
    alike: dict[frozenset[tuple[Path, str]], list[tuple[LoggedCall, Row]]] = defaultdict(list)
    for call in calls:
        source = rows.get(tuple(map(call.asked.get, paths)))
        if source and source.told_by.id < call.id:
            alike[frozenset(item for item in call.asked.items() if item[0] not in paths)].append((call, source))
    for pairs in alike.values():
        if len(pairs) > 1:
            yield _with_own_fields(Step(listing, anchor, templates, pairs, len(rows)))
    if len(alike) > 1:
        pairs = sorted((pair for pairs in alike.values() for pair in pairs), key=lambda pair: pair[0].id)
        yield Step(listing, anchor, templates, pairs, len(rows), is_exact=False)
