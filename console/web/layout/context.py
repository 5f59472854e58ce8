"""What every page's frame needs. Each value is lazy, so a fragment pays for none of it."""

from functools import cache
from typing import Any
from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from console.web.access import requires
from console.web.layout.navigation import Navigation
from registry.selectors.releases.draft import unpublished_count
from registry.services.access import Ability, Actor


def frame(request: HttpRequest) -> dict[str, Any]:
    actor: Actor | None = getattr(request, "actor", None)
    if actor is None:
        return {}
    return {
        "can": {ability.name.lower(): actor.can(ability) for ability in Ability},
        "navigation": cache(lambda: Navigation(actor, request.path)),
        "unpublished": cache(lambda: unpublished_count()),
    }


@requires(Ability.VIEW)
def refresh(request: HttpRequest, actor: Actor) -> HttpResponse:
    shown = urlsplit(request.headers.get("HX-Current-URL", "")).path
    return render(request, "layout/frame_refresh.html", {"navigation": Navigation(actor, shown)})


urlpatterns = [path("frame/", refresh, name="frame")]
