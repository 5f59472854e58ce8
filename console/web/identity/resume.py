"""Going on with a form that was sent after the sign-in had lapsed."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import path

from console.web.access import requires
from console.web.forms.lapses import RESUME_FIELD, kept_form, readable
from console.web.forms.repeats import SENT_BEFORE
from registry.services.access import Ability, Actor
from registry.services.identity.submissions import await_answer

_MOST_SHOWN = 100


@requires(Ability.SELF)
def resume(request: HttpRequest, actor: Actor, token: str) -> HttpResponse:
    form = kept_form(request, token)
    if await_answer(form["fingerprint"]):
        messages.info(request, SENT_BEFORE)
        return HttpResponseRedirect(form["page"])
    rows = readable(form["fields"]) + [("File", name) for _, name, *_ in form["files"]]
    context = {"kept": form, "rows": rows[:_MOST_SHOWN], "more": len(rows[_MOST_SHOWN:])}
    return render(request, "identity/accounts/resume.html", {**context, "field": RESUME_FIELD, "token": token})


urlpatterns = [path("account/resume/<str:token>/", resume, name="resume")]
