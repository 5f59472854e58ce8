"""Whether two groups of agents differ in a rate, by an interval that stays valid however often it is looked at.

The agent is the unit: each gives one rate, and the spread among agents gives the error. The interval is the confidence
sequence of the two-sample t-test under a normal mixture. It is
approximate, as a t-test of rates is; `benchmarks/experiments.py` measures how often it errs.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

ALPHA = 0.05
FEWEST_AGENTS = 5
"""In each arm. Fewer say too little about how agents differ."""
_HALF_WEIGHT = 5
"""An agent with this many calls weighs half as much as one with very many, so that no busy agent decides."""
_EXPECTED_EFFECT = 0.7
"""As a share of the common rate. The interval is narrowest for effects of about this size, such as a halving."""
_SMALLEST_EFFECT = 0.01
_GROWTHS = [1.1**step for step in range(1, 73)]


class Observed(NamedTuple):
    """Of one agent: how many of its calls were of the kind, during the experiment and before it."""

    hits: int
    calls: int
    hits_before: int = 0
    calls_before: int = 0


class _Row(NamedTuple):
    weight: float
    """Those of an arm add up to 1."""
    rate: float
    calls: int
    habit: float
    """How far above the others its rate was before."""


@dataclass(frozen=True)
class _Rate:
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
    agent_growth: float | None = None
    """While it is undecided, roughly how many times as many such agents would decide it."""
    call_growth: float | None = None
    """Or how many times as many calls by the same agents, where any number would."""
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


def _rows(agents: Sequence[Observed], usual: float) -> list[_Row]:
    weights = [it.calls / (it.calls + _HALF_WEIGHT) for it in agents]
    habits = [(it.hits_before - usual * it.calls_before) / (it.calls_before + _HALF_WEIGHT) for it in agents]
    total, parts = sum(weights), zip(agents, weights, habits, strict=True)
    return [_Row(weight / total, it.hits / it.calls, it.calls, habit) for it, weight, habit in parts]


def _slope(arms: Sequence[Sequence[_Row]]) -> float:
    """How much of a habit shows in the rate, within the arms."""
    together = apart = 0.0
    for rows in arms:
        mean = sum(it.weight * it.habit for it in rows)
        together += len(rows) * sum(it.weight * (it.habit - mean) * it.rate for it in rows)
        apart += len(rows) * sum(it.weight * (it.habit - mean) ** 2 for it in rows)
    return min(max(together / apart, 0), 1.5) if apart > 1e-9 else 0


def _rate(rows: Sequence[_Row], slope: float = 0, middle: float = 0) -> _Rate:
    """As it would be if the arm's agents had come with the `middle` habit."""
    rates = [(it.weight, it.rate - slope * (it.habit - middle)) for it in rows]
    value = sum(weight * rate for weight, rate in rates)
    return _Rate(
        min(max(value, 0), 1),
        agents=1 / sum(it.weight**2 for it in rows),
        squares=sum((weight * (rate - value)) ** 2 / (1 - weight) for weight, rate in rates) if rows[1:] else 0,
        chance=sum(it.weight**2 / it.calls for it in rows),
    )


def compare(control: Sequence[Observed], variant: Sequence[Observed], alpha: float = ALPHA) -> Comparison:
    control, variant = ([it for it in arm if it.calls > 0] for arm in (control, variant))
    everyone, fewest = [*control, *variant], min(len(control), len(variant))
    usual = sum(it.hits_before for it in everyone) / max(sum(it.calls_before for it in everyone), 1)
    arms = [_rows(arm, usual) for arm in (control, variant)]
    if not fewest:
        return Comparison(_rate(arms[0]).value if control else None, _rate(arms[1]).value if variant else None)
    # Agents differ for reasons of their own. What they did before the start takes much of that out of the error.
    has_history = fewest >= FEWEST_AGENTS and sum(it.calls_before > 0 for it in everyone) >= 2 * FEWEST_AGENTS
    slope = _slope(arms) if has_history else 0
    middle = sum(len(rows) * it.weight * it.habit for rows in arms for it in rows) / len(everyone)
    one, other = (_rate(rows, slope, middle) for rows in arms)
    total = sum(it.calls for it in everyone)
    common = (one.value * one.agents + other.value * other.agents) / (one.agents + other.agents)
    common = (common * total + 0.5) / (total + 1)  # Never 0 or 1, at which no error would be left.

    by_chance = common * (1 - common) * (one.chance + other.chance)
    # An arm of few agents may by luck hold none of the odd ones, so it is taken to spread no less than both together.
    spread = (one.squares * one.agents**2 + other.squares * other.agents**2) / (one.agents + other.agents)
    pooled = spread * (1 / one.agents + 1 / other.agents)
    for_the_slope = (len(everyone) - 2) / (len(everyone) - 4) if has_history else 1
    variance = max(max(one.squares + other.squares, pooled) * for_the_slope, by_chance)
    scale = max(_EXPECTED_EFFECT * min(common, 1 - common), _SMALLEST_EFFECT)

    def radius(agents: float = 1, calls: float = 1) -> float:
        """With that many times as many agents, or calls by each. More calls leave the spread among agents."""
        if fewest * agents < FEWEST_AGENTS:
            return math.inf
        left = (variance - by_chance + by_chance / calls) / agents
        return _radius(left, (one.agents + other.agents) * agents - 2 - has_history, scale, alpha)

    difference, now = other.value - one.value, radius()
    found = Comparison(one.value, other.value)
    if now < math.inf:
        low, high = max(difference - now, -1), min(difference + now, 1)
        found = replace(found, low=low, high=high, is_negligible=max(-low, high) < one.value / 10)
    if found.lower_arm:
        return found
    # A difference that is small so far may be noise, so the estimate is for one of at least a quarter.
    sought = max(abs(difference), common / 4)
    return replace(
        found,
        agent_growth=_least(lambda it: radius(agents=it) < sought),
        call_growth=_least(lambda it: radius(calls=it) < sought),
    )


def _least(is_enough: Callable[[float], bool]) -> float | None:
    return next(iter(_GROWTHS[bisect_left(_GROWTHS, True, key=is_enough) :]), None)


def _radius(variance: float, freedom: float, scale: float, alpha: float) -> float:
    if freedom <= 0:
        return math.inf
    shrink = variance / (variance + scale**2)
    bound: float = (alpha**2 * shrink) ** (1 / (freedom + 1))
    return math.sqrt(variance * freedom * (1 - bound) / (bound - shrink)) if bound > shrink else math.inf
