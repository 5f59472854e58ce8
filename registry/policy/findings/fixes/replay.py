"""Runs a fix over a session's logged answers, with no upstream, and checks that it gives what the agent had fetched."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from registry.policy.config.snapshot import Snapshot
from registry.policy.findings.flows.arguments import as_text, asked, list_identity, pages_by, position
from registry.policy.findings.flows.proof import Flow
from registry.policy.findings.missing_fields import loosely
from registry.policy.findings.types import LoggedCall
from registry.policy.results.completeness import Gaps
from registry.policy.results.forms.reading import as_data
from registry.policy.results.replies import InnerFailure, Reply
from registry.policy.results.rows import data_of
from registry.policy.results.searching import Request, fixed_data
from registry.policy.schemas.validators import compile_schema
from registry.policy.text.jsontext import Json
from registry.policy.tools.naming import turns_the_page
from registry.policy.tools.served import ServedTool, serve

NOT_LOGGED = "the agent did not make this call."
_NO_MORE_ROWS: Json = {"content": [{"type": "text", "text": ""}]}


def _request(key: str, arguments: Json) -> tuple[object, ...]:
    """A page is the same page only at the same size."""
    sizes = sorted(
        (name, as_text(it)) for name, it in arguments.items() if pages_by(name, it) and not turns_the_page(name)
    )
    return list_identity(key, asked(arguments)), tuple(sizes)


class Log:
    """Answers calls as they were answered then."""

    def __init__(self, calls: Iterable[LoggedCall], snapshot: Snapshot) -> None:
        self.gaps = Gaps()
        self.unlogged = 0
        self._snapshot = snapshot
        self._calls: dict[tuple[object, ...], dict[tuple[str, ...], LoggedCall]] = defaultdict(dict)
        for call in sorted(calls, key=lambda call: call.is_ok):
            self._calls[_request(call.key, call.arguments)][call.page] = call

    def served(self, key: str) -> ServedTool:
        return serve(self._snapshot.tools[key], self._snapshot.tools)

    async def make(self, key: str, arguments: Json) -> Reply:
        pages, page = self._calls.get(_request(key, arguments), {}), position(arguments)
        if (call := pages.get(page)) is None:
            if page and pages and not _is_in_an_address(arguments):
                return Reply(_NO_MORE_ROWS, None, None, None)  # The agent read no further, so nothing more is owed.
            self.unlogged += 1
            raise InnerFailure(NOT_LOGGED)
        if error := next(_wrong_values(call, arguments), None) if self._differs(call, arguments) else None:
            raise InnerFailure(f"the tool would refuse it: {error.message}")
        if not call.is_ok:
            raise InnerFailure(call.message or "it failed.")
        return Reply(call.answer, call.data, None, None)

    make_page = make

    def _differs(self, call: LoggedCall, arguments: Json) -> bool:
        """The look-up takes 7 and "7" for the same, which a tool may not."""
        return bool(call.schema) and any(it != call.arguments.get(name, it) for name, it in arguments.items())

    async def call_fixed(self, key: str, arguments: Json) -> Any:
        """What the gateway would answer for a tool with `expand`, `filters` and the like."""
        served = self.served(key)
        request = Request.of(served.tool, served.fixes, arguments, None)
        read = request.readable((await self.make(key, request.arguments)).result)
        return await fixed_data(request, read, data_of(read.result), self)


def _wrong_values(call: LoggedCall, arguments: Json) -> Iterator[Any]:
    return (error for error in compile_schema(call.schema).iter_errors(arguments) if error.instance_path)


def _is_in_an_address(arguments: Json) -> bool:
    return any(isinstance(value, str) and "://" in value for value in arguments.values())


@dataclass(frozen=True)
class Fetched:
    """One answer that the agent had, and a value by which to know the row that must have it."""

    data: Any
    row: str | None = None


def fetched_in(flow: Flow) -> Iterator[Fetched]:
    for step in flow.all_steps:
        listed: dict[int, list[Json]] = defaultdict(list)
        for row in step.inner[0].listing.rows if step.inner else ():
            listed[row.told_by.id].append(row.data)
        is_paged = step.is_paged
        # Of a call that was repeated, a fix can give only one answer.
        for call, row in {(id(row), call.page): (call, row) for call, row in step.calls if call.is_ok}.values():
            data = (
                listed[call.id] if step.inner else call.table.rows if is_paged and call.table else as_data(call.value)
            )
            yield Fetched(data, row.cells[step.anchor.field])


def _leaves(value: Any, names: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, (*names, name))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, names)
    elif value not in (None, ""):
        yield names, as_text(value)


def missing_from(fetched: Sequence[Fetched], rows: Sequence[Json]) -> int:
    """How many of the fetched answers are not whole within one of these rows: each value, under a name that it had."""
    holders: dict[str, set[int]] = defaultdict(set)
    names: dict[tuple[int, str], set[str]] = defaultdict(set)
    for number, row in enumerate(rows):
        for path, value in _leaves(row):
            holders[value].add(number)
            names[number, value].update(map(loosely, path))

    def is_given(one: Fetched) -> bool:
        leaves = list(_leaves(one.data))
        values = [*(value for _, value in leaves), *filter(None, [one.row])]
        return not leaves or any(
            all(number in holders[value] for value in values)
            and all(not path or not names[number, value].isdisjoint(map(loosely, path)) for path, value in leaves)
            for number in min((holders[value] for value in values), key=len)
        )

    return sum(not is_given(one) for one in fetched)
