"""Starting an experiment, reading its results, and ending it."""

import json
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.layout.paging import paginate
from registry.models import Experiment
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid, Refused
from registry.policy.experiments.variants import ARMS, addresses_of
from registry.policy.quality.health import MEASURES
from registry.policy.releases.merge import changed_fields
from registry.policy.schemas.editing import parameters_of
from registry.policy.tools.served import ServedTool, serve
from registry.policy.tools.surface import surface
from registry.selectors.experiments.experiments import (
    arm_snapshots,
    draft_digest,
    drafted_tools,
    experiments_of,
    find_experiment,
    preview_arm,
)
from registry.selectors.experiments.results import before_and_after
from registry.selectors.releases.draft import draft_snapshot, suspended_keys, unpublished
from registry.services.access import Ability, Actor, Scope
from registry.services.experiments.experiments import look_at, promote_experiment, start_experiment, stop_experiment

_SHARES = (10, 25, 50, 75)


def _wording(served: ServedTool) -> dict[str, Any]:
    """What is served, with each parameter as a field of its own, and the examples, which only search reads."""
    fields = {name: it for name, it in served.listed.items() if name != "inputSchema"}
    for name, schema in parameters_of(served.listed["inputSchema"]).items():
        fields[f"parameter {name}"] = schema.get("description", "")
        fields[f"schema of {name}"] = {part: it for part, it in schema.items() if part != "description"}
    return fields | {"examples": "\n".join(served.tool.policy.examples)}


def _rewording(before: Snapshot, after: Snapshot, key: str) -> dict[str, Any]:
    served = [serve(side.tools[key], side.tools) for side in (before, after)]
    was, now = map(_wording, served)
    fields = [(name, was.get(name, ""), now.get(name, "")) for name in changed_fields(was, now)]
    return {"key": key, "fields": fields, "tokens": served[1].tokens - served[0].tokens}


@requires(Ability.VIEW, post=Ability.PUBLISH, scope=Scope.TEAMS)
def experiments_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    chosen, share, problem = request.POST.getlist("tools"), request.POST.get("share", "50"), ""
    if request.method == "POST":
        try:
            part = int(share) / 100 if share.isascii() and share.isdigit() and len(share) < 3 else 0
            started = start_experiment(actor=actor, tools=chosen, share=part, reviewed=request.POST.get("reviewed"))
        except (Invalid, Refused) as error:
            problem = " ".join(error.fields.values()) if isinstance(error, Invalid) else str(error)
        else:
            messages.success(request, f"It is running. About {part:.0%} of the agents are now served this wording.")
            return redirect("experiment", started.pk)
    diff, drafted = unpublished(), drafted_tools(actor.part)
    context = {
        "page": paginate(request, experiments_of(actor.teams_for(Ability.VIEW))),
        "candidates": [_rewording(diff.before, diff.after, key) for key, cause in drafted.items() if not cause],
        "unfit": [cause for cause in drafted.values() if cause],
        "reviewed": draft_digest(actor.part),
        "chosen": chosen or request.GET.getlist("tool"),
        "shares": [(it, str(it) == share) for it in _SHARES],
        "problem": problem,
    }
    return render(request, "experiments/list.html", context, status=422 if problem else 200)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def experiment_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    results = look_at(pk, actor.teams_for(Ability.VIEW))
    experiment, draft = results.experiment, draft_snapshot()
    control, variant = arm_snapshots(experiment).values()
    tried = [at for key in experiment.tools for at in addresses_of(control.tools[key])]
    context = {
        "experiment": experiment,
        "results": results,
        "may_end": all(actor.can_over(Ability.PUBLISH, "tools", key) for key in experiment.tools),
        "measures": [(it, _in_points(it.comparison.low, it.comparison.high)) for it in results.measures],
        "authors": json.loads(experiment.authors),
        "rewordings": [_rewording(control, variant, key) for key in experiment.tools],
        "editable": [key for key in experiment.tools if key in draft.tools],
        "suspended": sorted(suspended_keys().intersection(experiment.tools)),
        "draft_moved_on": any(draft.entries.get(at) != variant.entries.get(at) for at in tried),
    }
    return render(request, "experiments/detail.html", context)


def _in_points(low: float | None, high: float | None) -> str:
    return (
        "" if low is None or high is None else f"{low * 100:+.1f} to {high * 100:+.1f}".replace("-", "\N{MINUS SIGN}")
    )


@requires(Ability.VIEW, scope=Scope.TEAMS)
def arm_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    experiment, arm = find_experiment(pk, actor.teams_for(Ability.VIEW)), request.GET.get("arm") or "variant"
    base = arm_snapshots(experiment)["control"]
    roles = [it for it in base.roles if not surface(base, it).by_key.keys().isdisjoint(experiment.tools)]
    role = request.GET.get("role") or next(iter(roles), "")
    seen = preview_arm(experiment, arm, role, request.GET.get("scene")) if role else None
    context = {
        "experiment": experiment,
        "arms": ARMS,
        "arm": arm,
        "roles": roles,
        "role": role,
        "scenes": list(base.scenes),
        "seen": seen,
        "tried": [it for it in seen.held if it.tool.key in experiment.tools] if seen else [],
    }
    return render(request, "experiments/arm.html", context)


@requires(Ability.PUBLISH, scope=Scope.TEAMS)
@require_POST
def promote(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    promoted = promote_experiment(actor=actor, number=pk)
    messages.success(request, f"The wording that was tried was published as release {promoted.release}.")
    return redirect("experiment", pk)


@requires(Ability.PUBLISH, scope=Scope.TEAMS)
@require_POST
def stop(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    stop_experiment(actor=actor, number=pk)
    messages.success(request, "It is stopped. Every agent is served the live wording.")
    return redirect("experiment", pk)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def running_notice(request: HttpRequest, actor: Actor) -> HttpResponse:
    running = experiments_of(actor.teams_for(Ability.VIEW)).filter(status=Experiment.Status.RUNNING)
    return render(request, "experiments/running.html", {"experiments": running})


@requires(Ability.VIEW, scope=Scope.TEAMS)
def around_release(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    context = {"found": before_and_after(number, actor.teams_for(Ability.VIEW)), "labels": MEASURES.values()}
    return render(request, "experiments/before_after.html", context)


urlpatterns = [
    path("experiments/", experiments_page, name="experiments"),
    path("experiments/running/", running_notice, name="experiments-running"),
    path("experiments/<int:pk>/", experiment_page, name="experiment"),
    path("experiments/<int:pk>/preview/", arm_page, name="experiment-arm"),
    path("experiments/<int:pk>/promote/", promote, name="experiment-promote"),
    path("experiments/<int:pk>/stop/", stop, name="experiment-stop"),
    path("releases/<int:number>/before-after/", around_release, name="release-before-after"),
]
