"""The filters that the gateway adds to a list tool: their parameters, and the test of a row."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from registry.policy.errors import Invalid
from registry.policy.results.fixes import Filter, Fixes
from registry.policy.results.paths import first_field, pick
from registry.policy.results.selecting import ROW_INCOMPLETE
from registry.policy.text.jsontext import Json, dumps, storable

ME = "me"
_MOMENT = "An ISO 8601 date or time; UTC unless it has an offset."
_FIRST_MILLISECOND = 10**11
"""As seconds, this would be the year 5138."""


class Unidentified(Exception):
    """A filter asks for "me", and the caller has no identity in that upstream."""


@dataclass(frozen=True)
class RowCondition:
    field: str
    holds: Callable[[Any], bool | None]
    """None for a value that it cannot judge, such as a date in words."""

    @property
    def needs(self) -> str | None:
        return first_field(self.field)

    def admits(self, row: Json) -> bool | None:
        """A field with several values, such as labels, matches when one of them does."""
        value = pick(self.field, row)
        found = {self.holds(one) for one in (value if isinstance(value, list) else [value]) if one is not None}
        if self.needs in row.get(ROW_INCOMPLETE, ()):
            # More of a list can only add a match. A single value, such as its last, may turn out to be another.
            return (True in found and isinstance(value, list)) or None
        return True in found or (None if None in found else False)


def verdict(row: Json, conditions: Sequence[RowCondition], added: Collection[str] = ()) -> bool | None:
    """Whether the row meets them all; None if that cannot be told, as when an `added` field could not be fetched."""
    found = {None if it.needs in added and it.needs not in row else it.admits(row) for it in conditions}
    return False if False in found else None if None in found else True


def parameter_schemas(name: str, rule: Filter) -> Iterator[tuple[str, Json]]:
    subject = f"Only rows whose {rule.field if rule.field.replace('.', '_').isidentifier() else name}"
    forms: list[tuple[Json, str]] = {
        "equals": [({"type": "string"}, f"{subject} is this.")],
        "one_of": [({"type": "array", "items": {"type": "string"}, "minItems": 1}, f"{subject} is one of these.")],
        "person": [({"type": "string"}, f'{subject} is this person. "{ME}" is the user you act for.')],
        "date_range": [
            ({"type": "string"}, f"{subject} is at or after this. {_MOMENT}"),
            ({"type": "string"}, f"{subject} is before this. {_MOMENT}"),
        ],
    }[rule.match]  # type: ignore[assignment]
    for parameter, (schema, text) in zip(rule.parameters(name), forms, strict=True):
        yield parameter, {**schema, "description": " ".join(filter(None, [rule.description, text]))}


def conditions_of(fixes: Fixes, arguments: Json, me: str | None) -> list[RowCondition]:
    """What the agent asked of the added parameters. `me` is the caller, as the upstream's rows name people."""
    return [
        RowCondition(rule.field, _test(parameter, rule, arguments[parameter], me))
        for name, rule in fixes.filters
        for parameter in rule.parameters(name)
        if parameter in arguments
    ]


def _test(parameter: str, rule: Filter, asked: Any, me: str | None) -> Callable[[Any], bool | None]:
    if rule.match == "date_range":
        bound, is_start = moment_of(asked), parameter.endswith("_since")
        if bound is None:
            raise Invalid(f"{parameter}: {storable(asked, 80)!r} is not an ISO 8601 date, such as 2026-03-31.")

        def is_in_range(value: Any) -> bool | None:
            if (moment := moment_of(value)) is None:
                return None if value else False
            return (moment >= bound) == is_start

        return is_in_range
    if rule.match == "person" and _plain(asked) == ME:
        if not me:
            raise Unidentified
        asked = me
    wanted = {_plain(one) for one in (asked if isinstance(asked, list) else [asked])}
    return lambda value: _plain(value) in wanted or (None if isinstance(value, dict) else False)


def _plain(value: Any) -> str:
    """A number equals its digits, and letter case is ignored."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (value.strip() if isinstance(value, str) else dumps(value)).casefold()


def moment_of(value: Any) -> datetime | None:
    """Reads ISO 8601, and seconds or milliseconds since 1970."""
    try:
        if isinstance(value, str):
            moment = datetime.fromisoformat(value.strip().upper())
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        if type(value) in (int, float):
            return datetime.fromtimestamp(value / 1000 if value >= _FIRST_MILLISECOND else value, UTC)
    except (ValueError, OverflowError, OSError):
        return None
    return None
