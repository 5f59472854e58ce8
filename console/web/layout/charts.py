"""Where the marks of a chart go, in percent, so that one SVG fits any width without stretching its text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median


@dataclass(frozen=True)
class Column:
    x: float
    width: float
    y: float
    height: float


@dataclass(frozen=True)
class Span:
    x: float
    width: float


def round_ceiling(value: int) -> int:
    """A round top for an axis that reaches `value`. Its half is a whole number too."""
    magnitude: int = 10 ** (len(str(value)) - 1)
    tops = (magnitude * tenths // 10 for tenths in (10, 12, 16, 20, 30, 40, 50, 60, 80, 100))
    return next(top for top in tops if top >= value and top % 2 == 0)


def columns(values: Sequence[int], top: int, *, places: int = 0) -> list[Column]:
    """Columns standing on the base line, from the left in so many `places`. Anything above zero can be seen."""
    pitch = 100 / max(places, len(values), 1)
    heights = (round(max(100 * value / top, 1.5), 2) if value else 0 for value in values)
    return [
        Column(round((index + 0.12) * pitch, 2), round(0.76 * pitch, 2), round(100 - height, 2), height)
        for index, height in enumerate(heights)
    ]


def midnights(since: datetime, until: datetime, step: timedelta) -> list[tuple[datetime, float]]:
    """Up to seven, each with its place among columns of one `step`. The period can start at any whole hour."""
    first, width = since + timedelta(hours=-since.hour % 24), math.ceil((until - since) / step) * step
    count = math.ceil((until - first) / timedelta(days=1))
    days = [first + timedelta(days=index) for index in range(0, count, math.ceil(count / 7) or 1)]
    return [(day, round(100 * (day - since) / width, 2)) for day in days]


def waterfall(intervals: Sequence[tuple[float, float]]) -> list[Span]:
    """A span for each (start, length). Agents think far longer than tools run, so idle time is shortened."""
    if not intervals:
        return []
    longest_gap = median(length for _, length in intervals) / 2
    skipped = busy_until = min(start for start, _ in intervals)
    starts = {}
    for start, length in sorted(intervals):
        skipped += max(start - busy_until - longest_gap, 0)
        starts[start] = start - skipped
        busy_until = max(busy_until, start + length)
    scale = 99 / ((busy_until - skipped) or 1)
    return [Span(round(starts[start] * scale, 2), round(max(length * scale, 1), 2)) for start, length in intervals]
