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
from registry.services.access import Ability, Actor, Scope
from registry.services.releases.impact import find_replay, replay_for
from registry.services.sessions.reads import note_calls

_PERIODS = (1, DEFAULT_DAYS, 30)
_MOST_GROUPS = 30


def impact_context(request: HttpRequest, review: Review) -> dict[str, Any]:
    """What releases/impact.html shows."""
    actor: Actor = request.actor  # type: ignore[attr-defined]
    if review.is_past or not (review.diff.changes and review.diff.before.entries):
        return {}
    days = min(max(whole_number(request, "days", DEFAULT_DAYS), 1), MOST_DAYS)
    return {"replay_periods": _PERIODS, **_shown(actor, replay_for(review.diff, days, actor.reader.teams))}


def _shown(actor: Actor, job: ImpactJob) -> dict[str, Any]:
    if job.status != ImpactJob.Status.DONE:
        return {"replay": job}
    impact = Impact.from_json(json.loads(job.report))
    groups = [*impact.changed, *impact.observed][:_MOST_GROUPS]
    examples = examples_of(groups, actor.reader)
    note_calls(actor, "a replay", [call for calls in examples for call in calls])
    return {
        "replay": job,
        "impact": impact,
        "impact_rows": [(it, examples[at], at >= len(impact.changed)) for at, it in enumerate(groups)],
        "impact_more": len(impact.changed) + len(impact.observed) - len(groups),
    }


@requires(Ability.VIEW, scope=Scope.TEAMS)
def impact_progress(request: HttpRequest, actor: Actor) -> HttpResponse:
    job = find_replay(whole_number(request, "job", 0), actor.reader.teams)
    return render(request, "releases/impact_result.html", _shown(actor, job) if job else {})
