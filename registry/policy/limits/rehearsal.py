"""Plays logged traffic against rules that were not in force, by the same arithmetic that enforces them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from registry.policy.config.snapshot import Address
from registry.policy.limits import loops
from registry.policy.limits.budgets import Amounts, Budget, Meter, Reading, overrun
from registry.policy.limits.loops import LoopRules, Result, Step
from registry.policy.limits.metering import meters_of


@dataclass(frozen=True, slots=True)
class Spending:
    """A call; or, with no session, what an orchestrator reported, which is counted and never refused."""

    at: datetime
    agent: str
    before: Amounts
    afterwards: Amounts
    session: int | None = None
    call: int | None = None


@dataclass(slots=True)
class Stop:
    """The first call of a session that is refused, and how many are in all."""

    session: int
    call: int | None
    at: datetime
    reading: Reading
    refused: int = 0


@dataclass
class Rehearsal:
    calls: int = 0
    refused: int = 0
    stops: dict[int, Stop] = field(default_factory=dict)
    """By session, in the order in which they were stopped."""
    peaks: dict[tuple[Budget, str], int] = field(default_factory=dict)
    """The most that was asked of each limit in one window."""


def rehearse(address: Address, budgets: Sequence[Budget], traffic: Iterable[Spending], *, since: datetime) -> Rehearsal:
    """`traffic` is in order of time. What came before `since` fills the windows, and is not reported."""
    found, minute = Rehearsal(), None
    meters: dict[str, list[Meter]] = {}
    # By the end of their window, so that those that are over can be dropped: what was admitted, and what was asked.
    counters: dict[tuple[datetime | None, str], tuple[Counter[str], Counter[str]]] = {}
    for spending in traffic:
        if (this_minute := spending.at.replace(second=0, microsecond=0)) != minute:
            minute, meters = this_minute, {}
            counters = {key: pair for key, pair in counters.items() if key[0] and key[0] > this_minute}
        if spending.agent not in meters:
            meters[spending.agent] = meters_of(address, address[1], budgets, holder=spending.agent, now=spending.at)
        held, over = [], None
        for meter in meters[spending.agent]:
            if (key := (meter.resets_at, meter.key)) not in counters:
                counters[key] = Counter(), Counter()
            held.append(counters[key])
            if spending.session and not over:
                over = overrun(meter, counters[key][0], spending.before)
        for budget, (used, asked) in zip(budgets, held, strict=True):
            for name in budget.amounts:
                amount = spending.before.get(name, 0) + spending.afterwards.get(name, 0)
                used[name] += 0 if over else amount
                asked[name] += amount
                if spending.at >= since and asked[name] > found.peaks.get((budget, name), 0):
                    found.peaks[budget, name] = asked[name]
        if spending.session and spending.at >= since:
            found.calls += 1
            if over:
                first = Stop(spending.session, spending.call, spending.at, over)
                found.stops.setdefault(spending.session, first).refused += 1
                found.refused += 1
    return found


def would_refuse(calls: Iterable[tuple[Step, Result]], rules: LoopRules, tool: str) -> bool:
    """Whether these loop rules refuse one of a session's calls to the tool that is served under this name."""
    trail = ""
    for step, result in calls:
        if not loops.refusal(trail, step, rules):
            trail, _ = loops.advance(trail, step, result, rules)
        elif step.name == tool:
            return True
    return False
