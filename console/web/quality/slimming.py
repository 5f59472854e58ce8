"""Scenes and removals that a role's past sessions suggest."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from console.web.access import requires
from registry.policy.quality.slimming import FEWEST_SESSIONS
from registry.selectors.quality.slimming import suggestions_for
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor
from registry.services.quality.editing import accept_suggestion


@requires(Ability.VIEW, post=Ability.EDIT)
def slimming(request: HttpRequest, actor: Actor) -> HttpResponse:
    roles = list(draft_snapshot().roles)
    role = request.GET.get("role") or next(iter(roles), "")
    if request.method == "POST":
        chosen = request.POST.get("suggestion", "")
        accept_suggestion(actor=actor, role=role, suggestion_id=chosen, name=request.POST.get("name", ""))
        messages.success(request, "It is in the draft. It takes effect once it is published.")
        return redirect("publish")
    context = {
        "role": role,
        "roles": roles,
        "suggestions": suggestions_for(role) if role else [],
        "fewest": FEWEST_SESSIONS,
    }
    return render(request, "quality/slimming.html", context)


urlpatterns = [path("quality/surfaces/", slimming, name="slimming")]
