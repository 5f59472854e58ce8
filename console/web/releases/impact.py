"""The card that says what a change would have done to the last days' calls."""

import json
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from console.web.access import requires
from console.web.layout.paging import whole_number
from registry.models import ImpactJob
from registry.policy.impact.report import Impact
from registry.selectors.releases.impact import DEFAULT_DAYS, MOST_DAYS, examples_of
from registry.selectors.releases.review import Review
from registry.services.access import Ability, Actor
from registry.services.releases.impact import replay_for

_PERIODS = (1, DEFAULT_DAYS, 30)
_MOST_GROUPS = 30


def impact_context(request: HttpRequest, review: Review) -> dict[str, Any]:
    """What releases/impact.html shows."""
    # The replay is of every team's calls.
    if not request.actor.can(Ability.VIEW):  # type: ignore[attr-defined]
        return {}
    if review.is_past or not (review.diff.changes and review.diff.before.entries):
        return {}
    days = min(max(whole_number(request, "days", DEFAULT_DAYS), 1), MOST_DAYS)
    return {"replay_periods": _PERIODS, **_shown(replay_for(review.diff, days))}


def _shown(job: ImpactJob) -> dict[str, Any]:
    if job.status != ImpactJob.Status.DONE:
        return {"replay": job}
    impact = Impact.from_json(json.loads(job.report))
    groups = [*impact.changed, *impact.observed][:_MOST_GROUPS]
    examples = examples_of(groups)
    return {
        "replay": job,
        "impact": impact,
        "impact_rows": [(it, examples[at], at >= len(impact.changed)) for at, it in enumerate(groups)],
        "impact_more": len(impact.changed) + len(impact.observed) - len(groups),
    }


@requires(Ability.VIEW)
def impact_progress(request: HttpRequest, actor: Actor) -> HttpResponse:
    job = ImpactJob.objects.defer("comparison").filter(pk=whole_number(request, "job", 0)).first()
    return render(request, "releases/impact_result.html", _shown(job) if job else {})
