"""Every budget, and how much of it is used now."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from registry.models import Counter
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import NotFound
from registry.policy.limits.budgets import WINDOW_DIMENSIONS, Amounts, Budget, Period, window
from registry.policy.limits.metering import budgets_in, meters_of
from registry.policy.text.jsontext import Json
from registry.selectors.identity.agents import agent_names
from registry.selectors.releases.draft import draft_snapshot, live_snapshot


@dataclass(frozen=True)
class Use:
    """One limit. Of a budget for each agent, it gives the agent that has used the most."""

    dimension: str
    limit: int
    used: int
    agent: str
    state: str
    """ok, near (its warning level) or spent."""


@dataclass(frozen=True)
class BudgetUse:
    section: str
    key: str
    budget: Budget
    is_live: bool
    is_drafted: bool
    resets_at: datetime
    uses: list[Use]


def agent_entry(name: str) -> Json:
    """The draft's, or an empty one for an agent that has none. A misspelt name would leave the real one unlimited."""
    entry = draft_snapshot().body("agents", name)
    if entry is None and name not in (known := [*agent_names(revoked_too=True), *live_snapshot().agents]):
        raise NotFound("agent", name[:80], known)
    return entry or {}


def standings() -> list[BudgetUse]:
    """The live budgets, each followed by the draft's where that differs."""
    now, live, draft = timezone.now(), _by_window(live_snapshot()), _by_window(draft_snapshot())
    fullest = _fullest(now)
    found = []
    for place in {**live, **draft}:
        address = place[0]
        for budget in dict.fromkeys(filter(None, (live.get(place), draft.get(place)))):
            (meter,) = meters_of(address, "", [budget], holder="", now=now)
            most = fullest.get((meter.key.rpartition("|")[0], budget.shared), {})
            uses = [_use(budget, name, *most.get(name, (0, ""))) for name in budget.amounts]
            states = (budget == live.get(place), budget == draft.get(place))
            found.append(BudgetUse(*address, budget, *states, window(budget.per, now)[1], uses))
    return sorted(found, key=lambda it: (("roles", "agents", "tools").index(it.section), it.key))


def _by_window(snapshot: Snapshot) -> dict[tuple[Address, Period, bool], Budget]:
    return {(address, it.per, it.shared): it for address, budgets in budgets_in(snapshot).items() for it in budgets}


def _fullest(now: datetime) -> dict[tuple[str, bool], dict[str, tuple[int, str]]]:
    """For each open window and dimension, the most that one holder has used, and its name."""
    found: dict[tuple[str, bool], dict[str, tuple[int, str]]] = defaultdict(dict)
    for key, *amounts in Counter.objects.filter(resets_at__gt=now).values_list("key", *WINDOW_DIMENSIONS).iterator():
        place, _, holder = key.rpartition("|")
        used: Amounts = dict(zip(WINDOW_DIMENSIONS, amounts, strict=True))
        most = found[place, holder == "*"]
        for name, amount in used.items():
            if amount > most.get(name, (0, ""))[0]:
                most[name] = (
                    amount,
                    holder.removeprefix("agent:").replace("person:", "the clients of person ").strip("*"),
                )
    return found


def _use(budget: Budget, dimension: str, used: int, agent: str) -> Use:
    limit = budget.amounts[dimension]
    state = "spent" if used >= limit else "near" if used >= limit * budget.warn_at else "ok"
    return Use(dimension, limit, used, agent, state)
