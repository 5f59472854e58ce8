"""Limits on what may be spent, and the arithmetic of holding them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import ROUND_CEILING, Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, PlainSerializer, Tag, model_validator

from registry.policy.config.fields import AnyCase, Entry, Number
from registry.policy.config.widening import IN_WHOLE, harmless

WINDOW_DIMENSIONS = ("calls", "reads", "writes", "external_calls", "result_tokens", "model_tokens", "cost")
COUNTED = (*WINDOW_DIMENSIONS, "forks", "handoffs")
KNOWN_AFTERWARDS = ("result_tokens", "model_tokens")
MONEY_UNITS = 10**9
"""Money is counted in whole billionths, so that sums are exact in any database."""

Amounts = Mapping[str, int]
"""By dimension; `cost` is in MONEY_UNITS."""
Period = Literal["minute", "hour", "day", "month"]


def to_units(money: Decimal) -> int:
    return int((money * MONEY_UNITS).to_integral_value(ROUND_CEILING))


def money_text(units: int) -> str:
    return f"{(Decimal(units) / MONEY_UNITS).normalize():f}"


def shown(dimension: str, amount: int) -> int | str:
    """As it appears in JSON: money is a decimal string."""
    return money_text(amount) if dimension == "cost" else amount


def _to_billionths(money: Decimal) -> Decimal:
    # An exponent such as 1e-999999 would otherwise cost far more than it is worth.
    return Decimal(money_text(to_units(max(money, Decimal("1e-9")) if money else Decimal(0))))


Amount = Annotated[int, Field(strict=True, ge=0, le=10**12)]
Money = Annotated[
    Decimal, Number, Field(ge=0, le=10**8), AfterValidator(_to_billionths), PlainSerializer(lambda it: f"{it:f}", str)
]


class Limits(Entry):
    """A limit that is left out is unlimited."""

    calls: Annotated[Amount | None, IN_WHOLE] = None
    reads: Annotated[Amount | None, IN_WHOLE] = None
    writes: Annotated[Amount | None, IN_WHOLE] = None
    external_calls: Annotated[Amount | None, IN_WHOLE] = None
    result_tokens: Annotated[Amount | None, IN_WHOLE] = None
    model_tokens: Annotated[Amount | None, IN_WHOLE] = None
    cost: Annotated[Money | None, IN_WHOLE] = None

    @cached_property
    def amounts(self) -> Amounts:
        given = ((name, getattr(self, name, None)) for name in (*COUNTED, "seconds", "depth", "clarifications"))
        return {name: to_units(value) if name == "cost" else value for name, value in given if value is not None}


class RunLimits(Limits):
    seconds: Annotated[Annotated[int, Field(strict=True, ge=1, le=366 * 86_400)] | None, IN_WHOLE] = None
    depth: Annotated[Amount | None, IN_WHOLE] = None
    forks: Annotated[Amount | None, IN_WHOLE] = None
    handoffs: Annotated[Amount | None, IN_WHOLE] = None
    clarifications: Annotated[Amount | None, IN_WHOLE] = None
    """How often any one parameter may be asked about."""


class Budget(Limits):
    """For each agent in each calendar period (UTC), or with `shared` for all of them together."""

    per: Annotated[Period, AnyCase, IN_WHOLE]
    shared: Annotated[bool, IN_WHOLE] = False
    warn_at: Annotated[float, Number, Field(gt=0, le=1), harmless("It only warns.")] = 0.8

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not self.amounts:
            raise ValueError(f"Give at least one limit: {', '.join(WINDOW_DIMENSIONS)}.")
        return self


def _one_per_period(budgets: tuple[Budget, ...]) -> tuple[Budget, ...]:
    if len({(budget.per, budget.shared) for budget in budgets}) < len(budgets):
        raise ValueError("Two budgets have the same period. Put their limits together in one.")
    return budgets


Budgets = Annotated[
    Annotated[Budget, Tag("[one]")] | Annotated[tuple[Budget, ...], AfterValidator(_one_per_period), Tag("[many]")],
    Discriminator(lambda value: "[many]" if isinstance(value, list | tuple) else "[one]"),
]


def each(budgets: Budget | tuple[Budget, ...] | None) -> tuple[Budget, ...]:
    return (budgets,) if isinstance(budgets, Budget) else budgets or ()


def as_shared(budgets: Budget | tuple[Budget, ...] | None) -> tuple[Budget, ...]:
    """A team's budgets hold for all of its agents together, whatever they say."""
    return _one_per_period(tuple(it.model_copy(update={"shared": True}) for it in each(budgets)))


def window(per: Period, now: datetime) -> tuple[datetime, datetime]:
    start = now.replace(second=0, microsecond=0)
    if per == "minute":
        return start, start + timedelta(minutes=1)
    start = start.replace(minute=0)
    if per == "hour":
        return start, start + timedelta(hours=1)
    start = start.replace(hour=0)
    if per == "day":
        return start, start + timedelta(days=1)
    start = start.replace(day=1)
    return start, (start + timedelta(days=32)).replace(day=1)


@dataclass(frozen=True)
class Meter:
    """One counter and the limits on it."""

    key: str
    label: str
    """For a sentence, such as "the hourly budget of role reader"."""
    source: str
    """The entry that sets it, as section/key; or run/id."""
    limits: Amounts
    resets_at: datetime | None = None
    warn_at: float = 0.8
    shared: bool = False

    def occasion(self, dimension: str) -> str:
        """Refusals on one occasion are one incident. A new window or a new limit starts another."""
        return f"{self.key}|{self.limits[dimension]}"

    def room_needed(self, spend: Amounts) -> dict[str, int]:
        """For each limit that bears on this spend, the most that may already be used."""
        most = {}
        for name, limit in self.limits.items():
            if spend.get(name):
                most[name] = limit - spend[name]
            elif name in KNOWN_AFTERWARDS:
                most[name] = limit - 1
            elif name == "cost":
                # A run whose money is gone does nothing more. In a window, free calls go on until it is overspent.
                most[name] = limit if self.resets_at else max(limit - 1, 0)
        return most


@dataclass(frozen=True)
class Reading:
    """Where one dimension of a meter stands."""

    meter: Meter
    dimension: str
    used: int
    price: int = 0
    """Of the call that a limit on cost refused."""
    needed: int = 0
    """Of a limit that refused: by how much it would have to rise."""

    def __str__(self) -> str:
        used, limit = (shown(self.dimension, amount) for amount in (self.used, self.meter.limits[self.dimension]))
        resets = f" It resets at {self.meter.resets_at:%Y-%m-%d %H:%M} UTC." if self.meter.resets_at else ""
        unit = "in cost" if self.dimension == "cost" else self.dimension.replace("_", " ")
        price = f" This call costs {money_text(self.price)}, which is more than is left." if self.price else ""
        return f"{self.meter.label} has used {used} of {limit} {unit}.{price}{resets}"

    @property
    def figures(self) -> dict[str, Any]:
        return {
            "budget": self.meter.source,
            "dimension": self.dimension,
            "used": shown(self.dimension, self.used),
            "limit": shown(self.dimension, self.meter.limits[self.dimension]),
            "resets_at": self.meter.resets_at and self.meter.resets_at.isoformat(),
            **({"price": money_text(self.price)} if self.price else {}),
        }


def overrun(meter: Meter, used: Amounts, spend: Amounts) -> Reading | None:
    for name, most in meter.room_needed(spend).items():
        if (amount := used.get(name, 0)) > most:
            return Reading(meter, name, amount, spend.get(name, 0) if name == "cost" else 0, amount - most)
    return None


def crossings(meter: Meter, used: Amounts, spend: Amounts) -> list[Reading]:
    """The limits whose warning level this spend, already in `used`, has just reached."""
    return [
        Reading(meter, name, used[name])
        for name, limit in meter.limits.items()
        if spend.get(name) and used[name] - spend[name] < limit * meter.warn_at <= used[name]
    ]
