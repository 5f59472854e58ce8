"""A list, then a call for each row. The proof is that the later arguments came from one field of the rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from registry.policy.findings.listed import list_facts
from registry.policy.findings.missing_fields import lacking_fields, unwrapped
from registry.policy.findings.types import LOOK_BACK, Kind, LoggedCall, Sign
from registry.policy.findings.values import last_name, leaves, typical
from registry.policy.results.paths import pick
from registry.policy.results.rows import Table, tables_in
from registry.policy.text.jsontext import Json
from registry.policy.text.words import words_of
from registry.policy.tools.naming import nouns_of

FEWEST_ROWS = 5
"""Opening a few of the rows is reading, not a pattern. One less will do when they are all the rows."""
_MOST_LISTS = 12
_MOST_ROWS = 20_000
_SAMPLES = 30
_TITLES = ("title", "name", "subject", "summary")
_OWN_IDS = {"id", "number", "index", "key", "iid"}


class _Column(NamedTuple):
    table: tuple[str, ...]
    field: str


@dataclass
class _Flow:
    """The calls of one tool whose one parameter had a value from one column."""

    first_turn: int
    last_turn: int = 0
    calls: list[int] = field(default_factory=list)
    values: set[str] = field(default_factory=set)
    tokens: int = 0
    samples: list[tuple[Any, Any]] = field(default_factory=list)
    """Rows, each with its detail."""


@dataclass
class _List:
    """The pages of one list, and what followed them."""

    call: LoggedCall
    used: int
    positions: set[str] = field(default_factory=set)
    tables: dict[tuple[str, ...], Table] = field(default_factory=dict)
    sizes: Counter[tuple[str, ...]] = field(default_factory=Counter)
    index: dict[str, dict[_Column, Any]] = field(default_factory=dict)
    turns: Counter[str] = field(default_factory=Counter)
    flows: dict[tuple[str, str, _Column], _Flow] = field(default_factory=dict)

    def add_page(self, call: LoggedCall, tables: list[Table]) -> None:
        self.positions.add(call.position)
        for table in tables:
            self.tables.setdefault(table.path, table)
            for row in table.rows[: max(_MOST_ROWS - self.sizes[table.path], 0)]:
                for path, value in leaves(row):
                    self.index.setdefault(value, {}).setdefault(_Column(table.path, path), row)
            self.sizes[table.path] += len(table.rows)

    def explains(self, call: LoggedCall) -> bool:
        self.turns[call.key] += 1
        turn, found = self.turns[call.key], False
        for parameter, value in call.given.items():
            # What the list was asked for too, such as a project, did not come from its rows.
            for column, row in self.index.get(value, {}).items() if self.call.given.get(parameter) != value else ():
                flow = self.flows.setdefault((call.key, parameter, column), _Flow(turn))
                if value not in flow.values and len(flow.samples) < _SAMPLES and call.data is not None:
                    flow.samples.append((row, call.data))
                flow.calls.append(call.id)
                flow.values.add(value)
                flow.last_turn, flow.tokens, found = turn, flow.tokens + call.tokens, True
        return found


class NPlusOne:
    def __init__(self) -> None:
        self._lists: dict[str, _List] = {}
        self._found: list[Sign] = []
        self._count = 0

    def see(self, call: LoggedCall) -> None:
        self._count += 1
        for query, source in list(self._lists.items()):
            if self._count - source.used > LOOK_BACK:
                self._close(query)
            elif call.is_read and call.key != source.call.key and source.explains(call):
                source.used = self._count
        if tables := list(_tables(call.data)):
            if call.query in self._lists and call.position in self._lists[call.query].positions:
                self._close(call.query)  # The same page again starts the question over.
            source = self._lists.setdefault(call.query, _List(call, self._count))
            source.used = self._count
            source.add_page(call, tables)
            if len(self._lists) > _MOST_LISTS:
                self._close(min(self._lists, key=lambda query: self._lists[query].used))

    def open_from(self) -> int | None:
        return min((source.call.id for source in self._lists.values()), default=None)

    def signs(self) -> list[Sign]:
        """Where two lists explain the same calls, the one that explains more wins, and then the later one."""
        for query in list(self._lists):
            self._close(query)
        kept: list[Sign] = []
        claimed: set[int] = set()
        for sign in sorted(self._found, key=lambda sign: (-len(sign.calls), -sign.calls[0])):
            if 2 * len(claimed.intersection(sign.calls[1:])) < len(sign.calls):
                claimed.update(sign.calls[1:])
                kept.append(sign)
        return kept

    def _close(self, query: str) -> None:
        source = self._lists.pop(query)
        proofs = [
            _Proof(source, *key, flow) for key, flow in source.flows.items() if len(flow.values) >= FEWEST_ROWS - 1
        ]
        best = {proof.detail: proof for proof in sorted(filter(_Proof.holds, proofs), key=_Proof.strength)}
        self._found += [proof.sign() for proof in best.values()]


def _tables(data: Any) -> Iterator[Table]:
    """Lists of objects, and lists of bare ids at the top of the result."""
    yield from (table for table in tables_in(data) if table.rows)
    places = {(name,): value for name, value in data.items()} if isinstance(data, dict) else {(): data}
    for path, value in places.items():
        if isinstance(value, list) and value and all(type(item) in (str, int) for item in value):
            yield Table(data, path, value)


@dataclass(frozen=True)
class _Proof:
    source: _List
    detail: str
    parameter: str
    column: _Column
    flow: _Flow

    @property
    def _share_of_rows(self) -> float:
        return len(self.flow.values) / self.source.sizes[self.column.table]

    def holds(self) -> bool:
        flow = self.flow
        is_polling = len(flow.calls) >= 3 * len(flow.values)
        if is_polling or (len(flow.values) < FEWEST_ROWS and self._share_of_rows < 1):
            return False
        if any(len(value) > 3 for value in flow.values):
            return True
        # Small numbers are in many lists by chance, so they need more than a match.
        if len(flow.calls) < 0.7 * (flow.last_turn - flow.first_turn + 1):
            return False
        same = [
            row[name] == detail[name]
            for row, detail in self._pairs()
            for name in _TITLES
            if name in row and name in detail
        ]
        if same and last_name(self.column.field).lower() in _OWN_IDS:
            return 2 * sum(same) >= len(same)
        listed = nouns_of(" ".join([self.source.call.name, *self.column.table, self.column.field]))
        asked = nouns_of(f"{self.detail.partition('/')[2]} {self.parameter}")
        return bool(listed & asked) or self._share_of_rows >= 0.8

    def _pairs(self) -> Iterator[tuple[Json, Json]]:
        for row, data in self.flow.samples:
            if isinstance(own := self._holder(row), dict) and isinstance(detail := unwrapped(data)[1], dict):
                yield own, detail

    def _holder(self, row: Any) -> Any:
        """The object that has the joining field: the row, or something in it such as GraphQL's `node`."""
        holder = pick(within, row) if (within := self.column.field.rpartition(".")[0]) else row
        return holder[0] if isinstance(holder, list) and holder else holder

    def strength(self) -> tuple[int, bool, bool, int]:
        """Young records often have an id that equals their number, so the names decide between equal columns."""
        wanted, offered = words_of(self.parameter)[-1:], words_of(last_name(self.column.field))[-1:]
        is_kin = wanted == offered or {*wanted, *offered} == {"index", "number"}
        return len(self.flow.values), self.parameter == self.column.field, is_kin, -len(self.column.field)

    def sign(self) -> Sign:
        flow, table = self.flow, self.source.tables[self.column.table]
        rows = [row for row, _ in flow.samples]
        known = typical(it for it in (*rows, *map(self._holder, rows)) if isinstance(it, dict))
        whole = words_of(self.detail.partition("/")[2])[-1:] or ["detail"]
        fields = lacking_fields([data for _, data in flow.samples], known, whole=whole[0])
        facts = {
            "parameter": self.parameter,
            "join_field": self.column.field,
            "rows": self.source.sizes[self.column.table],
            "fetched": len(flow.values),
            "missing_fields": [field.name for field in fields[:100]],
            "detail_fields": [asdict(field) for field in fields[:100]],
            **list_facts(table if isinstance(table.rows[0], dict) else None),
        }
        calls = (self.source.call.id, *flow.calls)
        tools = (self.source.call.key, self.detail)
        return Sign(Kind.N_PLUS_ONE, tools, calls, facts, len(flow.calls), flow.tokens, repeats_from=flow.calls[0])
