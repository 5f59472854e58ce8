"""Counters. A limit is held by a conditional UPDATE, or by a check while the row is locked."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from registry.calllog.drivers import Rows
from registry.calllog.sql import Sql, marks_for
from registry.policy.limits.budgets import COUNTED, Amounts, Meter, Reading, crossings, overrun

_COLUMNS = ", ".join(COUNTED)


@dataclass(slots=True)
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


class _Held:
    """The counters whose rows this transaction has locked, so that further spends can be checked here."""

    def __init__(self) -> None:
        self.used: dict[str, dict[str, int]] = {}
        self._written: dict[str, Amounts] = {}

    def hold(self, key: str, row: Sequence[int]) -> None:
        self._written[key] = dict(zip(COUNTED, row, strict=True))
        self.used[key] = dict(self._written[key])

    def write(self, sql: Sql) -> None:
        changed = [(key, used, self._written[key]) for key, used in self.used.items() if used != self._written[key]]
        if changed:
            names = [name for name in COUNTED if any(used[name] != was[name] for _, used, was in changed)]
            rows = [(*(used[name] - was[name] for name in names), key) for key, used, was in changed]
            sql.queue_updates("registry_counter", "key", _additions(names), rows)


def preload_counters(sql: Sql, keys: Collection[str]) -> None:
    def hold(rows: Rows) -> None:
        for key, *row in rows:
            sql.shared(_Held).hold(key, row)

    if keys:
        select = f"SELECT key, {_COLUMNS} FROM registry_counter WHERE key IN ({marks_for(keys)})"
        sql.queue_locking(select, *keys, then=hold)


def _additions(names: Iterable[str]) -> list[str]:
    return [f"{name} = {name} + %s" for name in names]


def _add(sql: Sql, meter: Meter, spend: Amounts, most: Amounts) -> Amounts | None:
    if used := sql.shared(_Held).used.get(meter.key):
        for name, limit in most.items():
            if name in used and used[name] > limit:
                return None
        for name, amount in spend.items():
            if name in used:
                used[name] += amount
        return used
    # Column names come from COUNTED, never from the caller.
    added, held = ([name for name in COUNTED if name in amounts] for amounts in (spend, most))
    row = sql.row(
        f"UPDATE registry_counter SET {', '.join(_additions(added))}"
        f" WHERE key = %s{''.join(f' AND {name} <= %s' for name in held)} RETURNING {_COLUMNS}",
        *(spend[name] for name in added),
        meter.key,
        *(most[name] for name in held),
    )
    if row and sql.combines:
        sql.shared(_Held).hold(meter.key, row)
    return dict(zip(COUNTED, row, strict=True)) if row else None


def _read(sql: Sql, meter: Meter) -> Amounts:
    """Creates the counter on its first use."""
    if used := sql.shared(_Held).used.get(meter.key):
        return dict(used)
    row = sql.row(f"SELECT {_COLUMNS} FROM registry_counter WHERE key = %s", meter.key)
    if row is None:
        sql.run(
            "INSERT INTO registry_counter (key, resets_at) VALUES (%s, %s) ON CONFLICT DO NOTHING",
            *(meter.key, meter.resets_at),
        )
    return dict(zip(COUNTED, row or [0] * len(COUNTED), strict=True))
