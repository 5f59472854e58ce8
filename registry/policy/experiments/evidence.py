"""Whether two groups of agents differ in a rate, by an interval that stays valid however often it is looked at.

The agent is the unit: each gives one rate, and the spread among agents gives the error. The interval is the confidence
sequence of the two-sample t-test under a normal mixture (Lindon et al., "Anytime-valid linear models"). It is
approximate, as a t-test of rates is; `benchmarks/experiments.py` measures how often it errs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

ALPHA = 0.05
FEWEST_AGENTS = 5
"""In each arm. Fewer say too little about how agents differ."""
_HALF_WEIGHT = 5
"""An agent with this many calls weighs half as much as one with very many, so that no busy agent decides."""
_EXPECTED_EFFECT = 0.7
"""As a share of the common rate. The interval is narrowest for effects of about this size, such as a halving."""
_MOST_GROWTH = 1000

Observed = tuple[int, int]
"""Of one agent: how many calls were of the kind, and how many it made."""


@dataclass(frozen=True)
class Rate:
    value: float
    agents: float
    """How many agents of equal weight would tell as much."""
    squares: float
    """The variance of `value`, from the spread among agents."""
    chance: float
    """What that variance would be, for each p(1 - p), if all agents were alike."""


@dataclass(frozen=True)
class Comparison:
    control: float | None
    variant: float | None
    low: float | None = None
    """Of the variant's rate less the control's. None while there are too few agents to bound it."""
    high: float | None = None
    growth: float | None = None
    """While it is undecided, roughly how many times as many such agents would decide it."""
    is_negligible: bool = False
    """Any difference is less than a tenth of the control's rate."""

    @property
    def difference(self) -> float | None:
        return None if self.control is None or self.variant is None else self.variant - self.control

    @property
    def lower_arm(self) -> Literal["control", "variant"] | None:
        if self.low is None or self.high is None:
            return None
        return "variant" if self.high < 0 else "control" if self.low > 0 else None


def rate_of(agents: Sequence[Observed]) -> Rate | None:
    rows = [(calls / (calls + _HALF_WEIGHT), hits / calls, calls) for hits, calls in agents if calls > 0]
    if not rows:
        return None
    total = sum(weight for weight, _, _ in rows)
    rows = [(weight / total, rate, calls) for weight, rate, calls in rows]
    value = sum(weight * rate for weight, rate, _ in rows)
    return Rate(
        value,
        agents=1 / sum(weight**2 for weight, _, _ in rows),
        squares=sum((weight * (rate - value)) ** 2 / (1 - weight) for weight, rate, _ in rows) if rows[1:] else 0,
        chance=sum(weight**2 / calls for weight, _, calls in rows),
    )


def compare(control: Sequence[Observed], variant: Sequence[Observed], alpha: float = ALPHA) -> Comparison:
    one, other = rate_of(control), rate_of(variant)
    if one is None or other is None:
        return Comparison(one and one.value, other and other.value)
    fewest = min(sum(calls > 0 for _, calls in arm) for arm in (control, variant))
    calls = sum(calls for _, calls in (*control, *variant))
    common = (one.value * one.agents + other.value * other.agents) / (one.agents + other.agents)
    common = (common * calls + 0.5) / (calls + 1)  # Never 0 or 1, at which no error would be left.

    by_chance = common * (1 - common) * (one.chance + other.chance)
    # An arm of few agents may by luck hold none of the odd ones, so it is taken to spread no less than both together.
    spread = (one.squares * one.agents**2 + other.squares * other.agents**2) / (one.agents + other.agents)
    pooled = spread * (1 / one.agents + 1 / other.agents)
    variance = max(one.squares + other.squares, pooled, by_chance)
    scale = _EXPECTED_EFFECT * min(common, 1 - common)

    def radius(growth: float) -> float:
        if fewest * growth < FEWEST_AGENTS:
            return math.inf
        return _radius(variance / growth, (one.agents + other.agents) * growth - 2, scale, alpha)

    difference, now = other.value - one.value, radius(1)
    # A difference that is small so far may be noise, so the estimate is for one of at least a quarter.
    sought, growth = max(abs(difference), common / 4), 1.1
    while growth < _MOST_GROWTH and radius(growth) >= sought:
        growth *= 1.1
    needed = None if now < abs(difference) or growth >= _MOST_GROWTH else growth
    if now == math.inf:
        return Comparison(one.value, other.value, growth=needed)
    low, high = max(difference - now, -1), min(difference + now, 1)
    return Comparison(one.value, other.value, low, high, needed, max(-low, high) < one.value / 10)


def _radius(variance: float, freedom: float, scale: float, alpha: float) -> float:
    shrink = variance / (variance + scale**2)
    bound: float = (alpha**2 * shrink) ** (1 / (freedom + 1))
    return math.sqrt(variance * freedom * (1 - bound) / (bound - shrink)) if bound > shrink else math.inf
