"""What the policy can say to mend a tool's results, for upstreams that cannot be changed."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from registry.policy.config.fields import AnyCase, Entry, Number, OneOrMany, Text, ToolKey, matching
from registry.policy.config.widening import IN_WHOLE, WORDING, harmless
from registry.policy.results.paths import FieldPath, first_field

FieldName = Annotated[str, matching(r"[A-Za-z][A-Za-z0-9_]{0,49}", "Use up to 50 letters, digits and '_'.")]
_PAGING = harmless("It reads only rows that the agent could ask for itself.")


class CannotApply(Exception):
    """A fix does not fit what the upstream answered. Says why, as a sentence."""


class Expansion(Entry):
    """Adds fields from a read-only detail tool to each row."""

    tool: Annotated[ToolKey, IN_WHOLE]
    join: Annotated[dict[str, FieldPath], IN_WHOLE] = Field(min_length=1, max_length=20)
    """Each parameter of the detail tool, and where a row has its value. Other required ones come from the call."""
    fields: Annotated[dict[FieldName, FieldPath], IN_WHOLE] = Field(min_length=1, max_length=50)
    """Each new field, and where the detail has its value."""
    on_request: Annotated[tuple[FieldName, ...], OneOrMany, harmless("The agent can ask for these all the same.")] = ()
    """Those of the fields that are left out of a result unless the agent names them, which takes `narrow`."""
    max_rows: Annotated[int, Number, Field(ge=1, le=2000), _PAGING] = 500


class Filter(Entry):
    """A parameter that the gateway adds, and answers by reading the rows."""

    field: Annotated[FieldPath, IN_WHOLE]
    match: Annotated[
        Literal["equals", "one_of", "date_range", "person"],
        AnyCase,
        harmless("Any way of matching can tell what the field holds."),
    ] = "equals"
    description: Annotated[Text | None, WORDING] = None

    def parameters(self, name: str) -> tuple[str, ...]:
        return (f"{name}_since", f"{name}_before") if self.match == "date_range" else (name,)


class Pages(Entry):
    """How to ask the upstream for more rows. `page`, `offset`, `cursor` and `size` name its parameters."""

    page: Annotated[str | None, _PAGING] = None
    first_page: Annotated[int, Number, Field(ge=0, le=1), _PAGING] = 1
    offset: Annotated[str | None, _PAGING] = None
    cursor: Annotated[str | None, _PAGING] = None
    next: Annotated[FieldPath | None, _PAGING] = None
    """Where a result has the next cursor; with `page` or `offset`, anything that is empty on the last page."""
    size: Annotated[str | None, _PAGING] = None
    per_page: Annotated[Annotated[int, Number, Field(ge=1, le=10_000)] | None, _PAGING] = None
    max_pages: Annotated[int, Number, Field(ge=1, le=200), _PAGING] = 20

    @model_validator(mode="after")
    def _is_one_way(self) -> Self:
        if sum(map(bool, (self.page, self.offset, self.cursor))) != 1:
            raise ValueError("Give exactly one of page, offset and cursor.")
        if self.cursor and not self.next:
            raise ValueError("With a cursor, give next: where a result has the next cursor.")
        if bool(self.size) != bool(self.per_page):
            raise ValueError("size and per_page go together: the parameter, and the value to send in it.")
        return self

    @property
    def parameter(self) -> str:
        return self.page or self.offset or self.cursor or ""


@dataclass(frozen=True)
class Fixes:
    """A tool's fixes as they apply on one surface: an expansion whose tool is out of sight is left out."""

    rows: str | None = None
    pages: Pages | None = None
    expansions: tuple[Expansion, ...] = ()
    filters: tuple[tuple[str, Filter], ...] = ()
    select: tuple[str, ...] = ()
    selects: bool = False
    """True even when every selected field is out of sight, and `select` is left empty."""
    viewer: bool = False
    narrowing: tuple[tuple[str, str], ...] = ()
    """Each parameter of `narrow`, with the name that it has on this tool."""

    def __bool__(self) -> bool:
        return self.viewer or self.changes_rows

    @property
    def changes_rows(self) -> bool:
        return bool(self.expansions or self.filters or self.selects or self.narrowing)

    @property
    def added_fields(self) -> list[str]:
        return [name for expansion in self.expansions for name in expansion.fields]

    @property
    def on_request(self) -> list[str]:
        return [name for expansion in self.expansions for name in expansion.on_request]

    @property
    def added_parameters(self) -> list[str]:
        filtering = (parameter for name, rule in self.filters for parameter in rule.parameters(name))
        return [*filtering, *(name for _, name in self.narrowing)]

    @property
    def expected_fields(self) -> set[str]:
        """What a row should have, by which rows are told from other lists in a result."""
        joins = (path for expansion in self.expansions for path in expansion.join.values())
        paths = (*self.select, *joins, *(rule.field for _, rule in self.filters))
        return {name for name in map(first_field, paths) if name} - set(self.added_fields)
