"""The parts of the frame that are refreshed after an edit made in place."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from console.web.access import requires
from console.web.navigation import sidebar
from registry.services.access import Ability, Actor


@requires(Ability.VIEW)
def refresh(request: HttpRequest, actor: Actor) -> HttpResponse:
    return render(request, "components/frame_refresh.html", {"sidebar": sidebar(actor, "")})


urlpatterns = [path("frame/", refresh, name="frame")]
