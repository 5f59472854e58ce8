"""What the detectors read, and what they report."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Protocol

from registry.policy.findings.flows.arguments import Path, asked, position, words_asked
from registry.policy.findings.values import leaves
from registry.policy.results.rows import Table, data_of, find_table
from registry.policy.scripts.values import value_of
from registry.policy.text.jsontext import Json, digest, loads
from registry.policy.tools.naming import is_paging

LOOK_BACK = 50
"""Calls further apart than this, with nothing of the pattern between them, are unrelated."""


class Kind(StrEnum):
    N_PLUS_ONE = "n_plus_one"
    MISSING_FILTER = "missing_filter"
    UNKNOWN_CALLER = "unknown_caller"
    SILENT_TRUNCATION = "silent_truncation"
    CONFUSION = "confusion"
    ARGUMENT_ERRORS = "argument_errors"
    OVERSIZED_RESULT = "oversized_result"
    UNUSED_TOOLS = "unused_tools"


SIGNS_NEEDED = {Kind.SILENT_TRUNCATION: 3, Kind.ARGUMENT_ERRORS: 3}
"""Once is chance for these. They take this many signs with different marks, in any sessions."""


@dataclass(eq=False)
class LoggedCall:
    """One of the agent's own calls."""

    id: int
    key: str
    is_read: bool
    outcome: str
    arguments: Json
    result: str = ""
    """As logged. Empty where payloads are not kept."""
    message: str = ""
    tokens: int = 0
    schema: Json = field(default_factory=dict)
    served_name: str = ""

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def upstream(self) -> str:
        return self.key.partition("/")[0]

    @property
    def is_ok(self) -> bool:
        return self.outcome == "ok"

    @cached_property
    def answer(self) -> Json:
        try:
            answer = loads(self.result) if self.is_ok and self.is_read else {}
        except ValueError:
            return {}
        return answer if isinstance(answer, dict) else {}

    @cached_property
    def data(self) -> Any:
        return data_of(self.answer)

    @cached_property
    def value(self) -> Any:
        """As a script would get it."""
        return value_of(self.answer)

    @cached_property
    def asked(self) -> dict[Path, str]:
        return asked(self.arguments)

    @cached_property
    def words(self) -> set[str]:
        return words_asked(self.asked)

    @cached_property
    def page(self) -> tuple[str, ...]:
        return position(self.arguments)

    @cached_property
    def table(self) -> Table | None:
        """Its rows, if the result is a list and not one record."""
        is_record = isinstance(self.data, dict) and any(name.lower() == "id" for name in self.data)
        return None if is_record else find_table(self.data)

    @cached_property
    def given(self) -> dict[str, str]:
        """The plain values among its arguments, paging aside, by path."""
        return dict(leaves(self.question))

    @cached_property
    def question(self) -> Json:
        return {name: value for name, value in self.arguments.items() if not is_paging(name)}

    @cached_property
    def query(self) -> str:
        """The same for every page of one list."""
        return digest([self.key, self.question])


@dataclass(frozen=True)
class Sign:
    """One occurrence of a pattern. Those with the same kind, tools and subject make one finding."""

    kind: Kind
    tools: tuple[str, ...]
    """Keys. The first is the tool to mend."""
    calls: tuple[int, ...]
    """In order. The first is the one on which to try a fix."""
    facts: Json
    wasted_calls: int = 0
    wasted_tokens: int = 0
    subject: str = ""
    mark: str = ""
    repeats_from: int | None = None
    """The first of the calls that a timeline can fold together."""

    @property
    def finding_key(self) -> str:
        return digest([self.kind, self.tools, self.subject])


class Detector(Protocol):
    def see(self, call: LoggedCall) -> None: ...

    def open_from(self) -> int | None:
        """The earliest call that later ones may still make part of a sign."""

    def signs(self) -> list[Sign]:
        """Ends the reading."""
