"""What every page's frame needs. Each value is lazy, so a fragment pays for none of it."""

from functools import cache
from typing import Any
from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from console.web.access import requires
from console.web.layout.navigation import Navigation
from registry.policy.teams.owners import NO_TEAM
from registry.selectors.releases.review import unpublished_of
from registry.selectors.teams.owners import team_names
from registry.services.access import Ability, Actor, Scope


def frame(request: HttpRequest) -> dict[str, Any]:
    actor: Actor | None = getattr(request, "actor", None)
    if actor is None:
        return {}
    return {
        "can": {ability.name.lower(): _can(request, actor, ability) for ability in Ability},
        "sees_everything": actor.can(Ability.VIEW),
        "administers_everything": actor.can(Ability.ADMINISTER),
        "navigation": cache(lambda: Navigation(actor, request.path)),
        "unpublished": cache(lambda: len(unpublished_of(actor.part))),
        "team_names": cache(team_names),
        "owner_choices": lambda: [*team_names(), NO_TEAM],
        "teams_to_edit": lambda: _teams_to_add_to(actor, Ability.EDIT),
        "teams_to_administer": lambda: _teams_to_add_to(actor, Ability.ADMINISTER),
    }


def _can(request: HttpRequest, actor: Actor, ability: Ability) -> bool:
    """On this page: within the owner of what it is about, or else as far as it is open to teams."""
    if ability == Ability.VIEW:
        return actor.can_somewhere(ability)
    if hasattr(request, "owner"):
        return actor.can(ability, request.owner)
    view = request.resolver_match and request.resolver_match.func
    return actor.reaches(ability, getattr(view, "scope", Scope.INSTALLATION))


def _teams_to_add_to(actor: Actor, ability: Ability) -> list[str]:
    """An empty name is the installation."""
    teams = actor.teams_for(ability)
    return ["", *team_names()] if teams is None else sorted(teams)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def refresh(request: HttpRequest, actor: Actor) -> HttpResponse:
    shown = urlsplit(request.headers.get("HX-Current-URL", "")).path
    return render(request, "layout/frame_refresh.html", {"navigation": Navigation(actor, shown)})


urlpatterns = [path("frame/", refresh, name="frame")]
