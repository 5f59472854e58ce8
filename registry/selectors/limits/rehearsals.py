"""What a budget would have done to last week's calls."""

import heapq
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache
from itertools import islice

from django.db.models import Q, QuerySet
from django.utils import timezone

from registry.models import Call, Outcome, RunEvent, Session
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.limits.budgets import Amounts, Budget, to_units, window
from registry.policy.limits.metering import budgets_in, spend_of
from registry.policy.limits.rehearsal import Rehearsal, Spending, Stop, rehearse
from registry.policy.text.jsontext import dumps

MOST_CALLS = 200_000
SESSIONS_NAMED = 20
ADMITTED = (Outcome.OK, Outcome.ERROR, Outcome.UNKNOWN, Outcome.UPSTREAM_UNAVAILABLE, Outcome.UPSTREAM_TIMEOUT)
_WEEK = timedelta(days=7)


@dataclass(frozen=True)
class Impact:
    rehearsal: Rehearsal
    since: datetime
    is_cut: bool
    """There were more than MOST_CALLS, so `since` may be later than a week ago and a window may start part full."""
    latest: list[tuple[Session, Stop]]


def rehearse_entry(snapshot: Snapshot, address: Address) -> Impact:
    """The entry's budgets in `snapshot`, as if they had been in force all week. Other rules act as they really did."""
    budgets, since = budgets_in(snapshot).get(address, ()), timezone.now() - _WEEK
    if not budgets:
        return Impact(Rehearsal(), since, False, [])
    start = min(window(budget.per, since)[0] for budget in budgets)
    calls = _calls_under(snapshot, address).filter(started_at__gte=start)
    cut = calls.order_by("-started_at").values_list("started_at", flat=True)[MOST_CALLS:].first()
    if cut:
        start, since, calls = cut, max(since, cut), calls.filter(started_at__gt=cut)
    traffic = heapq.merge(
        _spending(snapshot, calls), _reported(snapshot, address, budgets, start), key=lambda it: it.at
    )
    rehearsal = rehearse(address, budgets, traffic, since=since)
    latest = list(islice(reversed(rehearsal.stops.values()), SESSIONS_NAMED))
    sessions = Session.objects.select_related("agent").in_bulk([stop.session for stop in latest])
    return Impact(rehearsal, since, bool(cut), [(sessions[it.session], it) for it in latest if it.session in sessions])


def _roles_under(snapshot: Snapshot, address: Address) -> tuple[str, ...]:
    return snapshot.teams[address[1]].roles if address[0] == "teams" else (address[1],)


def _calls_under(snapshot: Snapshot, address: Address) -> QuerySet[Call]:
    """Those that reached this entry's budgets: the admitted, and those that its own earlier limits refused."""
    section, key = address
    refused_here = Q(outcome=Outcome.BUDGET_EXCEEDED, result__contains=f'"budget":{dumps(f"{section}/{key}")}')
    whose = {"agents": Q(agent__name=key), "tools": Q(tool_key=key)}.get(
        section, Q(role__in=_roles_under(snapshot, address))
    )
    calls = Call.objects.filter(Q(outcome__in=ADMITTED) | refused_here, whose, agent__isnull=False)
    return calls.exclude(kind=Call.Kind.REPLAY).exclude(tool_key="")


def _spending(snapshot: Snapshot, calls: QuerySet[Call]) -> Iterator[Spending]:
    @cache
    def known_before(key: str, is_dry_run: bool) -> Amounts | None:
        return spend_of(snapshot.tools[key], is_dry_run=is_dry_run) if key in snapshot.tools else None

    columns = ("pk", "session_id", "started_at", "agent__name", "tool_key", "kind", "effect", "outcome")
    rows = calls.order_by("started_at", "pk").values_list(*columns, "result_tokens", "cost")
    for pk, session, at, agent, key, kind, effect, outcome, tokens, cost in rows.iterator(chunk_size=2000):
        as_logged = {"calls": 1, "reads" if effect == "read" else "writes": 1, "external_calls": 1, "cost": cost}
        before = known_before(key, kind == Call.Kind.DRY_RUN) or as_logged
        refund = before["cost"] if outcome == Outcome.UPSTREAM_UNAVAILABLE and not cost else 0
        yield Spending(at, agent, before, {"result_tokens": tokens, "cost": -refund}, session, pk)


def _reported(snapshot: Snapshot, address: Address, budgets: tuple[Budget, ...], start: datetime) -> Iterator[Spending]:
    section, key = address
    if section == "tools" or not any(budget.amounts.keys() & {"model_tokens", "cost"} for budget in budgets):
        return
    whose = Q(run__agent__name=key) if section == "agents" else Q(run__agent__role__in=_roles_under(snapshot, address))
    events = RunEvent.objects.filter(whose, kind=RunEvent.Kind.USAGE, at__gte=start).order_by("at")
    for at, agent, data in events.values_list("at", "run__agent__name", "data").iterator(chunk_size=2000):
        spent = json.loads(data)
        amounts = {"model_tokens": spent.get("model_tokens", 0), "cost": to_units(Decimal(spent.get("cost", 0)))}
        yield Spending(at, agent, {}, amounts)
