"""Runs as people and orchestrators read them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Case, Exists, ExpressionWrapper, F, OuterRef, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Cast, Concat
from django.utils import timezone

from registry.models import Escalation, Run, RunEvent
from registry.policy.errors import NotFound
from registry.policy.limits.budgets import Amounts, shown
from registry.policy.text.jsontext import Json
from registry.selectors.runs.lookup import (
    answers_for,
    checkpoints_of,
    exact_state,
    in_subtree,
    limits_of,
    remaining_of,
    used_by,
)
from registry.selectors.teams.scoped import Teams, of_roles


@dataclass(frozen=True)
class RunState:
    lineage: list[Run]
    spent: Amounts
    """By the run and its descendants."""
    remaining: Json
    children: list[int]

    @property
    def standing(self) -> str:
        """The run's status, but that it waits with any run above it."""
        is_held = any(run.status == Run.Status.PAUSED for run in self.lineage)
        return Run.Status.PAUSED.value if is_held and not self.lineage[-1].ended_at else self.lineage[-1].status

    @property
    def limits(self) -> Json:
        return _shown(limits_of(self.lineage))

    @property
    def used(self) -> Json:
        return _shown(self.spent)


def _shown(amounts: Amounts) -> Json:
    return {name: shown(name, amount) for name, amount in amounts.items()}


def runs(
    *, teams: Teams = None, search: str = "", agent: str = "", status: str = "", since: datetime | None = None
) -> QuerySet[Run]:
    """`standing` is as in `RunState`, and `status` filters by it. A run is for the team that owns its agent's role."""
    paused = Run.objects.filter(status=Run.Status.PAUSED)
    above = paused.alias(line=ExpressionWrapper(OuterRef("ancestors"), TextField())).filter(
        line__contains=Concat(Value("/"), Cast("pk", TextField()), Value("/"), output_field=TextField())
    )
    held = When(Exists(above), status=Run.Status.RUNNING, then=Value(Run.Status.PAUSED.value))
    found = Run.objects.select_related("agent").annotate(standing=Case(held, default=F("status"))).order_by("-pk")
    found = found.filter(of_roles(teams, "agent__role"))
    for word in search.split():
        found = found.filter(Q(name__icontains=word) | Q(agent__name__icontains=word) | Q(profile_name__icontains=word))
    wanted = {"agent__name": agent, "standing": status, "started_at__gte": since}
    return found.filter(**{name: value for name, value in wanted.items() if value})


def find_run(pk: int, teams: Teams = None) -> Run:
    run = runs(teams=teams).filter(pk=pk).first()
    if run is None:
        raise NotFound("run", pk)
    return run


def states_of(members: Sequence[Run]) -> dict[int, RunState]:
    """By run id, in three queries however many there are."""
    known = {run.pk: run for run in members}
    known |= Run.objects.in_bulk({pk for run in members for pk in run.ancestor_ids} - set(known))
    used = used_by(known.values())
    children: dict[int | None, list[int]] = {}
    for parent, child in Run.objects.filter(parent__in=members).order_by("pk").values_list("parent", "pk"):
        children.setdefault(parent, []).append(child)
    lineages = {run.pk: [*(known[pk] for pk in run.ancestor_ids), run] for run in members}
    return {
        pk: RunState(lineage, used[pk], remaining_of(lineage, used), children.get(pk, []))
        for pk, lineage in lineages.items()
    }


def events_of(run: Run) -> QuerySet[RunEvent]:
    """Its own and its descendants'."""
    return RunEvent.objects.filter(in_subtree(run), tree_id=run.tree_id).defer("sealed_state")


def escalations(teams: Teams = None) -> QuerySet[Escalation]:
    """`standing` is the status as of now, whether or not anything has yet noticed that the time ran out."""
    lapsed = When(status=Escalation.Status.PENDING, expires_at__lte=timezone.now(), then=Value("unanswered"))
    found = Escalation.objects.filter(of_roles(teams, "run__agent__role"))
    return found.select_related("run__agent__user").annotate(standing=Case(lapsed, default=F("status")))


def waiting_escalations() -> QuerySet[Escalation]:
    """Oldest first."""
    return escalations().filter(status=Escalation.Status.PENDING, expires_at__gt=timezone.now()).order_by("pk")


def is_waiting(escalation_id: int) -> bool:
    return waiting_escalations().filter(pk=escalation_id).exists()


def memory_of(lineage: Sequence[Run], *, exact: bool) -> Json:
    """What a run needs to go on: what people said, and what it saved. Only the run itself reads the `exact` state."""
    asked = Escalation.objects.filter(run__in=lineage)
    latest = asked.filter(status=Escalation.Status.PENDING).order_by("run_id").first() or asked.first()
    checkpoints = [
        {"name": name, "run": event.run_id, "at": event.at.isoformat()}
        | {"state": exact_state(event) if exact else event.details}
        for name, event in checkpoints_of(lineage[-1]).items()
    ]
    return {"answers": answers_for(lineage), "escalation": latest and _outline(latest), "checkpoints": checkpoints}


def _outline(escalation: Escalation) -> Json:
    return {
        "id": escalation.pk,
        "status": escalation.status,
        "url": escalation.url,
        "parameter": escalation.parameter,
        "answer": json.loads(escalation.answer or "null"),
        "granted": json.loads(escalation.granted),
        "expires_at": escalation.expires_at.isoformat(),
    }
