"""Every budget, and how much of it is used now."""

import json
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from django.db.models import Q
from django.utils import timezone

from registry.models import Counter, Incident, Release
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import NotFound
from registry.policy.limits.budgets import WINDOW_DIMENSIONS, Amounts, Budget, Period, window
from registry.policy.limits.metering import budgets_in, meters_of
from registry.policy.text.jsontext import Json
from registry.selectors.identity.agents import agent_names
from registry.selectors.releases.draft import draft_snapshot, live_snapshot, release_snapshot
from registry.selectors.teams.owners import agent_roles, owners
from registry.selectors.teams.scoped import Teams

BUDGETED = ("teams", "roles", "agents", "tools")
Place = tuple[Address, Period, bool]
"""An entry, a period and whether it is shared: what one counter hangs on."""


@dataclass(frozen=True)
class Use:
    """One limit. Of a budget for each agent, it gives the agent that has used the most."""

    dimension: str
    limit: int
    used: int
    agent: str
    refused: int
    """How many calls this limit has refused in this window."""
    state: str
    """ok, near (its warning level) or spent. One that has refused a call is spent, though a cheaper one may fit."""


@dataclass(frozen=True)
class BudgetUse:
    section: str
    key: str
    budget: Budget
    is_live: bool
    is_drafted: bool
    counts_from: datetime | None
    """The start of the window, or the later release that brought the budget. None until it is published."""
    resets_at: datetime
    uses: list[Use]

    @property
    def began_late(self) -> bool:
        """What was spent earlier in the window is not counted."""
        return bool(self.counts_from and self.counts_from > window(self.budget.per, self.counts_from)[0])


def agent_entry(name: str) -> Json:
    """The draft's, or an empty one for an agent that has none. A misspelt name would leave the real one unlimited."""
    entry = draft_snapshot().body("agents", name)
    if entry is None and name not in (known := [*agent_names(revoked_too=True), *live_snapshot().agents]):
        raise NotFound("agent", name[:80], known)
    return entry or {}


def standings(teams: Teams = None) -> list[BudgetUse]:
    """The live budgets, each followed by the draft's where that differs. With `teams`, of what those own."""
    now, live, draft = timezone.now(), _by_window(live_snapshot(), teams), _by_window(draft_snapshot(), teams)
    fullest, refusals = _fullest(now), _refusals(live, now)
    releases = _releases_since(window("month", now)[0]) if live else []
    found = []
    for place in {**live, **draft}:
        address = place[0]
        for budget in dict.fromkeys(filter(None, (live.get(place), draft.get(place)))):
            (meter,) = meters_of(address, "", [budget], holder="", now=now)
            most = fullest.get((meter.key.rpartition("|")[0], budget.shared), {})
            is_live, (start, end) = budget == live.get(place), window(budget.per, now)
            refused = refusals[place] if is_live else {}
            uses = [_use(budget, name, *most.get(name, (0, "")), refused.get(name, 0)) for name in budget.amounts]
            counts_from = _counts_from(place, start, releases) if place in live else None
            found.append(BudgetUse(*address, budget, is_live, budget == draft.get(place), counts_from, end, uses))
    return sorted(found, key=lambda it: (BUDGETED.index(it.section), it.key))


def _by_window(snapshot: Snapshot, teams: Teams) -> dict[Place, Budget]:
    held = budgets_in(snapshot)
    if teams is not None:
        known, roles = owners(), agent_roles()
        held = {address: it for address, it in held.items() if known.of(*address, agent_roles=roles) in teams}
    return {(address, it.per, it.shared): it for address, budgets in held.items() for it in budgets}


def _fullest(now: datetime) -> dict[tuple[str, bool], dict[str, tuple[int, str]]]:
    """For each open window and dimension, the most that one holder has used, and its name."""
    found: dict[tuple[str, bool], dict[str, tuple[int, str]]] = defaultdict(dict)
    for key, *amounts in Counter.objects.filter(resets_at__gt=now).values_list("key", *WINDOW_DIMENSIONS):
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


def _refusals(live: dict[Place, Budget], now: datetime) -> dict[Place, dict[str, int]]:
    """By dimension, in each open window and under the limit as it now is."""
    budgets: dict[str, list[tuple[Place, Budget]]] = defaultdict(list)
    sources: dict[Period, set[str]] = defaultdict(set)
    for place, budget in live.items():
        budgets["/".join(place[0])].append((place, budget))
        sources[budget.per].add("/".join(place[0]))
    recent = Q(pk__in=[])
    for per, own in sources.items():
        recent |= Q(source__in=own, first_at__gte=window(per, now)[0])
    found: dict[Place, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for it in Incident.objects.filter(recent, response="refuse", rule__startswith="budget.").select_related("agent"):
        name = it.rule.removeprefix("budget.")
        for place, budget in budgets[it.source]:
            (meter,) = meters_of(place[0], "", [budget], holder=it.agent.lock, now=now)
            occasion = meter.occasion(name) if name in meter.limits else ""
            if it.key == Incident.key_of(it.rule, it.source, occasion, it.response, it.agent_id):
                found[place][name] += it.count
    return found


def _releases_since(start: datetime) -> list[tuple[int, datetime]]:
    """Oldest first, from the one that was live then."""
    listed = Release.objects.values_list("number", "created_at")
    return [*listed.filter(created_at__lte=start)[:1], *listed.filter(created_at__gt=start).order_by("number")]


def _counts_from(place: Place, start: datetime, releases: list[tuple[int, datetime]]) -> datetime:
    """A counter is kept only while its budget is live. Snapshots are large, so the first is found by halving."""
    skipped = max(sum(at <= start for _, at in releases) - 1, 0)
    first = bisect_left(releases, True, skipped, len(releases) - 1, key=lambda release: place in _places_in(*release))
    return max(start, releases[first][1])


@lru_cache(maxsize=64)
def _places_in(number: int, created_at: datetime) -> frozenset[Place]:
    texts = release_snapshot(number).entries.items()
    held = {address: json.loads(text).get("budget") for address, text in texts if '"budget"' in text}
    return frozenset(
        (address, it["per"], it.get("shared", False) or address[0] == "teams")
        for address, budgets in held.items()
        for it in ([budgets] if isinstance(budgets, dict) else budgets or ())
    )


def _use(budget: Budget, dimension: str, used: int, agent: str, refused: int) -> Use:
    limit = budget.amounts[dimension]
    state = "spent" if refused or used >= limit else "near" if used >= limit * budget.warn_at else "ok"
    return Use(dimension, limit, used, agent, refused, state)
