"""Two signs of a missing filter: reading every page of a list, and asking for it once for each value of a parameter."""

from collections import Counter
from dataclasses import dataclass, field

from registry.policy.findings.listed import field_holding, list_facts
from registry.policy.findings.types import LOOK_BACK, Kind, LoggedCall, Sign
from registry.policy.schemas.editing import parameters_of
from registry.policy.schemas.samples import choices_of
from registry.policy.text.jsontext import Json, digest
from registry.policy.tools.naming import FREE_TEXT, IDENTIFIER

PAGES_TO_THE_END = 5
"""Fewer pages, or stopping before the end, is honest paging."""
PAGES_ANYWAY = 20
FEWEST_VALUES = 4


@dataclass
class _Streak:
    key: str
    facts: Json
    used: int = 0
    calls: list[int] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    tokens: int = 0
    """Of the calls after the first."""
    lengths: list[int] = field(default_factory=list)
    fields: Counter[str | None] = field(default_factory=Counter)
    has_next: bool = False

    def add(self, call: LoggedCall, mark: str, count: int) -> None:
        self.tokens += call.tokens if self.calls else 0
        self.calls.append(call.id)
        self.marks.add(mark)
        self.used = count

    def sign(self, subject: str, **facts: object) -> Sign:
        calls, wasted = tuple(self.calls), len(self.calls) - 1
        facts |= self.facts
        return Sign(Kind.MISSING_FILTER, (self.key,), calls, facts, wasted, self.tokens, subject, repeats_from=calls[0])


class PageWalks:
    def __init__(self) -> None:
        self._walks: dict[str, _Streak] = {}
        self._found: list[Sign] = []
        self._count = 0

    def see(self, call: LoggedCall) -> None:
        self._count += 1
        # A call for each row may come between two pages.
        for query in [query for query, walk in self._walks.items() if self._count - walk.used > 4 * LOOK_BACK]:
            self._close(query)
        if call.table is None:
            return
        if call.query in self._walks and str(call.page) in self._walks[call.query].marks:
            self._close(call.query)
        facts = list_facts(call.table, call.arguments)
        walk = self._walks.setdefault(call.query, _Streak(call.key, facts))
        walk.add(call, str(call.page), self._count)
        walk.lengths.append(len(call.table.rows))
        walk.has_next = bool(facts["next_at"])

    def open_from(self) -> int | None:
        return min((walk.calls[0] for walk in self._walks.values()), default=None)

    def signs(self) -> list[Sign]:
        for query in list(self._walks):
            self._close(query)
        return self._found

    def _close(self, query: str) -> None:
        walk = self._walks.pop(query)
        pages = sum(map(bool, walk.lengths))
        has_ended = walk.lengths[-1] < max(walk.lengths) or (walk.facts["next_at"] and not walk.has_next)
        # Following a log also moves a cursor, but its pages are seldom full.
        is_steady = len(set(walk.lengths[: pages - 1])) == 1
        if is_steady and pages >= (PAGES_TO_THE_END if has_ended else PAGES_ANYWAY):
            self._found.append(walk.sign("pages", how="pages", pages=pages, rows=sum(walk.lengths)))


class FanOuts:
    def __init__(self) -> None:
        self._fans: dict[tuple[str, str], _Streak] = {}
        self._found: list[Sign] = []
        self._count = 0

    def see(self, call: LoggedCall) -> None:
        self._count += 1
        for key in [key for key, fan in self._fans.items() if self._count - fan.used > LOOK_BACK]:
            self._close(key)
        if call.table is None:
            return
        for name, value in call.question.items():
            if name in call.given and not FREE_TEXT.fullmatch(name):
                key = (name, digest([call.key, {**call.question, name: None}]))
                echo = field_holding(call.table, str(value))
                if key not in self._fans:
                    facts = _parameter_facts(call, name)
                    if call.table.rows and not (echo or facts["choices"]):
                        continue
                    self._fans[key] = _Streak(call.key, facts | list_facts(call.table, call.arguments))
                if str(value) not in (fan := self._fans[key]).marks:
                    fan.add(call, str(value), self._count)
                    fan.fields[echo] += bool(call.table.rows)

    def open_from(self) -> int | None:
        return min((fan.calls[0] for fan in self._fans.values()), default=None)

    def signs(self) -> list[Sign]:
        for key in list(self._fans):
            self._close(key)
        return self._found

    def _close(self, key: tuple[str, str]) -> None:
        fan, name = self._fans.pop(key), key[0]
        echoed, choices = fan.fields.most_common(1)[0][0], fan.facts["choices"]
        # A parameter that says which thing is meant, such as a city or an id, makes separate questions.
        is_a_filter = choices or (echoed and not (fan.facts["is_required"] and IDENTIFIER.search(name)))
        if is_a_filter and len(fan.marks) >= (3 if choices == 3 else FEWEST_VALUES):
            self._found.append(fan.sign(name, how="values", parameter=name, values=len(fan.marks), field=echoed))


def _parameter_facts(call: LoggedCall, name: str) -> Json:
    choices = choices_of(call.schema, parameters_of(call.schema).get(name, {}))
    return {"choices": len(choices), "is_required": name in call.schema.get("required", ())}
