"""Counters. A limit is held by a conditional UPDATE, never by reading and then saving."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from registry.calllog.sql import Sql
from registry.policy.limits.budgets import COUNTED, Amounts, Meter, Reading, crossings, overrun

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


@dataclass
class _Held:
    """A counter that this transaction has updated. The row is locked, so further spends can be checked here."""

    key: str
    written: Amounts
    used: Amounts

    def add(self, spend: Amounts, most: Amounts) -> Amounts | None:
        if any(self.used[name] > limit for name, limit in most.items() if name in self.used):
            return None
        self.used = {name: amount + spend.get(name, 0) for name, amount in self.used.items()}
        return self.used

    def write(self, sql: Sql) -> None:
        if more := {
            name: amount - self.written[name] for name, amount in self.used.items() if amount != self.written[name]
        }:
            sql.queue(f"UPDATE registry_counter SET {_additions(more)} WHERE key = %s", *more.values(), self.key)


def _additions(names: Iterable[str]) -> str:
    return ", ".join(f"{name} = {name} + %s" for name in names)


def _add(sql: Sql, meter: Meter, spend: Amounts, most: Amounts) -> Amounts | None:
    locked: _Held | None = sql.pending.get((_Held, meter.key))
    if locked:
        return locked.add(spend, most)
    # Column names come from COUNTED, never from the caller.
    added, held = ([name for name in COUNTED if name in amounts] for amounts in (spend, most))
    row = sql.row(
        f"UPDATE registry_counter SET {_additions(added)}"
        f" WHERE key = %s{''.join(f' AND {name} <= %s' for name in held)} RETURNING {_COLUMNS}",
        *(spend[name] for name in added),
        meter.key,
        *(most[name] for name in held),
    )
    used = dict(zip(COUNTED, row, strict=True)) if row else None
    if used and sql.combines:
        sql.pending[_Held, meter.key] = _Held(meter.key, used, used)
    return used


def _read(sql: Sql, meter: Meter) -> Amounts:
    """Creates the counter on its first use."""
    if locked := sql.pending.get((_Held, meter.key)):
        return dict(locked.used)
    row = sql.row(f"SELECT {_COLUMNS} FROM registry_counter WHERE key = %s", meter.key)
    if row is None:
        sql.run(
            "INSERT INTO registry_counter (key, resets_at) VALUES (%s, %s) ON CONFLICT DO NOTHING",
            *(meter.key, meter.resets_at),
        )
    return dict(zip(COUNTED, row or [0] * len(COUNTED), strict=True))
