"""Tells an unusual hour from a busy one, by the subject's own history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from statistics import median

from registry.policy.limits.budgets import MONEY_UNITS

HISTORY_DAYS = 28
FEWEST_DAYS = 5
FLOORS = {"calls": 50, "result_tokens": 50_000, "model_tokens": 100_000, "cost": MONEY_UNITS}
"""An hour below these is too small to be worth a person's time, however unusual."""
_HABIT = 3
"""A level that was reached on this many days is a habit, such as a weekly batch."""
_MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True)
class Spike:
    hour: datetime
    amount: int
    usual: int
    """In the busiest hour of an ordinary day."""
    threshold: int


def spikes(hours: Sequence[tuple[datetime, int]], *, since: datetime, floor: int) -> Iterator[Spike]:
    """At most one a day. Each hour is held against the busiest hours of the days before it.

    Peaks are compared with peaks, so a nightly job is ordinary; medians, so one bad day does not excuse the next.
    """
    peaks: dict[date, int] = {}
    candidates: dict[date, tuple[int, datetime]] = {}
    for hour, amount in hours:
        day = hour.date()
        if amount > peaks.get(day, 0):
            peaks[day] = amount
        if hour >= since and amount > floor:
            candidates[day] = max(candidates.get(day, (amount, hour)), (amount, hour))
    for day, (amount, hour) in candidates.items():
        history = sorted(peak for earlier, peak in peaks.items() if 0 < (day - earlier).days <= HISTORY_DAYS)
        if len(history) >= FEWEST_DAYS:
            usual = median(history)
            spread = _MAD_TO_DEVIATION * median(abs(peak - usual) for peak in history)
            threshold = int(max(usual + 6 * spread, 3 * usual, 1.5 * history[-_HABIT], floor))
            if amount > threshold:
                yield Spike(hour, amount, int(usual), threshold)
