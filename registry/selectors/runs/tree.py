"""A run's tree, and how much of each limit it has burnt."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Max, Q
from django.utils import timezone

from registry.models import Call, Run, RunEvent
from registry.policy.limits.budgets import COUNTED, shown
from registry.selectors.runs.states import RunState, events_of, states_of

MOST_MEMBERS = 200
_REPORTED = {"model_tokens": "reported", "cost": "tool prices and reported"}


@dataclass(frozen=True)
class Member:
    run: Run
    depth: int
    state: RunState
    session_id: int | None


@dataclass(frozen=True)
class Burn:
    dimension: str
    used: int | str
    limit: int | str | None
    share: float
    """In percent."""
    note: str = ""


def tree_of(run: Run) -> tuple[list[Member], int]:
    """Its first members, each after its parent, and how many there are in all."""
    everyone = Run.objects.filter(Q(pk=run.tree_id) | Q(root_id=run.tree_id))
    members = list(everyone.order_by("pk")[:MOST_MEMBERS])
    states = states_of(members)
    calls = Call.objects.filter(run__in=members).order_by().values("run")
    sessions = dict(calls.annotate(last=Max("session")).values_list("run", "last"))
    members.sort(key=lambda member: [*member.ancestor_ids, member.pk])
    return [Member(it, len(it.ancestor_ids), states[it.pk], sessions.get(it.pk)) for it in members], everyone.count()


def burn_of(state: RunState) -> list[Burn]:
    """What the run has spent, with its descendants, beside the limits that are its own."""
    return list(_burns(state.lineage[-1], state))


def _burns(run: Run, state: RunState) -> Iterator[Burn]:
    limits = run.amounts
    for name in COUNTED:
        if name in limits or state.spent[name] or name == "calls":
            yield _burn(name, state.spent[name], limits.get(name), _REPORTED.get(name, ""))
    if run.deadline:
        clock: datetime = min(filter(None, [run.ended_at, timezone.now(), *(it.paused_at for it in state.lineage)]))
        left = max(round((run.deadline - clock).total_seconds()), 0)
        yield _burn("seconds", max(limits["seconds"] - left, 0), limits["seconds"], "without waits for a person")
    if "clarifications" in limits:
        asked = events_of(run).filter(kind=RunEvent.Kind.HANDOFF, decision="continue").exclude(parameter="")
        most = asked.values("digest").annotate(times=Count("pk"), about=Max("parameter")).order_by("-times").first()
        note = f"of {most['about']}" if most else "of any one parameter"
        yield _burn("clarifications", most["times"] if most else 0, limits["clarifications"], note)


def _burn(name: str, used: int, limit: int | None, note: str) -> Burn:
    share = 0 if limit is None else 100 if used >= limit else 100 * used / limit
    return Burn(name, shown(name, used), None if limit is None else shown(name, limit), round(share, 1), note)
