"""Counters. A limit is held by a conditional UPDATE, never by reading and then saving."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from registry.policy.budgets import COUNTED, Amounts, Meter, Reading, crossings, overrun
from registry.services.sql import Sql

_COLUMNS = ", ".join(COUNTED)


@dataclass(frozen=True)
class Reservation:
    over: Reading | None = None
    """The limit that refused it. Nothing was then taken from any meter."""
    warnings: list[Reading] = field(default_factory=list)


def reserve(sql: Sql, meters: Sequence[Meter], spend: Amounts) -> Reservation:
    warnings = []
    for index, meter in enumerate(meters):
        while (used := _add(sql, meter, spend, meter.room_needed(spend))) is None:
            if over := overrun(meter, _read(sql, meter), spend):
                charge(sql, meters[:index], {name: -amount for name, amount in spend.items()})
                return Reservation(over)
        warnings += crossings(meter, used, spend)
    return Reservation(warnings=warnings)


def charge(sql: Sql, meters: Sequence[Meter], spend: Amounts) -> list[Reading]:
    """Count what has already been spent, past a limit if need be. Returns the warnings."""
    warnings = []
    for meter in meters if any(spend.values()) else ():
        while (used := _add(sql, meter, spend, {})) is None:
            _read(sql, meter)
        warnings += crossings(meter, used, spend)
    return warnings


def exhausted(sql: Sql, meters: Sequence[Meter]) -> Reading | None:
    """The limit, if any, that would now refuse even something free."""
    return next((over for meter in meters if (over := overrun(meter, _read(sql, meter), {}))), None)


def _add(sql: Sql, meter: Meter, spend: Amounts, most: Amounts) -> Amounts | None:
    # Column names come from COUNTED, never from the caller.
    added, held = ([name for name in COUNTED if name in amounts] for amounts in (spend, most))
    row = sql.row(
        f"UPDATE registry_counter SET {', '.join(f'{name} = {name} + %s' for name in added)}"
        f" WHERE key = %s{''.join(f' AND {name} <= %s' for name in held)} RETURNING {_COLUMNS}",
        *(spend[name] for name in added),
        meter.key,
        *(most[name] for name in held),
    )
    return dict(zip(COUNTED, row, strict=True)) if row else None


def _read(sql: Sql, meter: Meter) -> Amounts:
    """Creates the counter on its first use."""
    row = sql.row(f"SELECT {_COLUMNS} FROM registry_counter WHERE key = %s", meter.key)
    if row is None:
        sql.run(
            "INSERT INTO registry_counter (key, resets_at) VALUES (%s, %s) ON CONFLICT DO NOTHING",
            *(meter.key, meter.resets_at),
        )
    return dict(zip(COUNTED, row or [0] * len(COUNTED), strict=True))
