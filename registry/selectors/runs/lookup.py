import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.db.models import Max, Q
from django.utils import timezone

from registry.encryption import decrypt
from registry.models import Counter, Escalation, Run, RunEvent
from registry.policy.limits.budgets import COUNTED, Amounts, shown
from registry.policy.text.jsontext import Json

MAX_RESUMED = 100
MAX_CHECKPOINTS_READ = 100
"""Of the names last saved."""


def lineage_of(run_id: int) -> list[Run]:
    """From the root down to the run itself."""
    run = Run.objects.get(pk=run_id)
    return [*Run.objects.filter(pk__in=run.ancestor_ids).order_by("pk"), run]


def used_by(runs: Iterable[Run]) -> dict[int, Amounts]:
    """By run id: what each has spent, with its descendants."""
    ids = {f"run/{run.pk}": run.pk for run in runs}
    rows = {row.pop("key"): row for row in Counter.objects.filter(key__in=ids).values("key", *COUNTED)}
    return {pk: rows.get(key, dict.fromkeys(COUNTED, 0)) for key, pk in ids.items()}


def limits_of(lineage: Sequence[Run]) -> Amounts:
    """The tightest of each limit along the line. Depth is how many levels may still follow."""
    tightest: dict[str, int] = {}
    for below, run in enumerate(reversed(lineage)):
        for name, limit in run.amounts.items():
            limit -= below if name == "depth" else 0
            tightest[name] = min(limit, tightest.get(name, limit))
    return tightest


def remaining_of(lineage: Sequence[Run], used: Mapping[int, Amounts] | None = None) -> Json:
    """For each limited dimension, what the last run may still spend. Clarifications are for each parameter."""
    used, left, now = used or used_by(lineage), dict(limits_of(lineage)), lineage[-1].ended_at or timezone.now()
    for run in lineage:
        now = min(now, run.paused_at or now)
        for name, limit in run.meter.limits.items():
            left[name] = min(left[name], limit - used[run.pk][name])
        if run.deadline:
            left["seconds"] = min(left["seconds"], math.ceil((run.deadline - now).total_seconds()))
    return {name: shown(name, max(amount, 0)) for name, amount in left.items()}


def in_subtree(run: Run, field: str = "run") -> Q:
    return Q(**{field: run}) | Q(**{f"{field}__ancestors__contains": f"/{run.pk}/"})


def answers_for(lineage: Sequence[Run]) -> Json:
    """What people, or a default after their silence, have settled for unclear parameters."""
    settled = Escalation.objects.filter(run__in=lineage).exclude(answer="").exclude(parameter="").order_by("pk")
    return {escalation.parameter: json.loads(escalation.answer) for escalation in settled}


def trees_of(run: Run) -> tuple[int, ...]:
    """The root of the run's tree, and of each tree that it resumes."""
    trees: list[int] = []
    root: Run | None = run.root or run
    while root and len(trees) < MAX_RESUMED:
        trees.append(root.pk)
        root = root.resumes and (root.resumes.root or root.resumes)
    return tuple(trees)


def checkpoints_of(run: Run) -> dict[str, RunEvent]:
    """The latest of each name in those trees."""
    events = RunEvent.objects.filter(tree_id__in=trees_of(run), kind=RunEvent.Kind.CHECKPOINT)
    latest = events.order_by().values("name").annotate(last=Max("pk")).order_by("-last").values("last")
    return {event.name: event for event in events.filter(pk__in=latest[:MAX_CHECKPOINTS_READ])}


def exact_state(checkpoint: RunEvent) -> Any:
    """For the run itself. People read the redacted `details`."""
    return json.loads(decrypt(checkpoint.sealed_state).get("json", checkpoint.data))
