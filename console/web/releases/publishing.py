"""Reviewing and publishing the draft, the history of releases, and rolling back."""

from urllib.parse import unquote

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import back, requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.layout.paging import paginate
from console.web.releases.changes import review_context
from registry.models import Proposal
from registry.policy.errors import Invalid
from registry.selectors.releases.draft import (
    current_state,
    draft_snapshot,
    live_snapshot,
    release_diff,
    rollback_diff,
    unpublished,
)
from registry.selectors.releases.history import find_release, lacking_secrets, releases
from registry.selectors.releases.proposals import proposal_for, proposals
from registry.services.access import Ability, Actor
from registry.services.releases.draft import discard_changes
from registry.services.releases.proposals import publish_or_propose


class ReleaseForm(forms.Form):
    # The page always writes the digest of what it shows, never the one that was posted.
    reviewed = forms.CharField(required=False)
    note = forms.CharField(
        required=False,
        max_length=2000,
        widget=forms.TextInput({"placeholder": "Why this change? (optional)", "autocomplete": "off"}),
    )


@requires(Ability.VIEW, post=Ability.PUBLISH)
def publish(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = ReleaseForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            release = publish_or_propose(actor=actor, **form.cleaned_data)
            if isinstance(release, Proposal):
                return _proposed(request, release)
            messages.success(request, f"Release {release.number} is live. Agents get it with their next request.")
            return redirect("release", release.number)
    diff, live = unpublished(), current_state().release_id or 0
    context = {"live": live, "next": live + 1, "lacking": lacking_secrets(diff.after), **review_context(request, diff)}
    return render_form(request, "releases/publish.html", form, proposal=proposal_for(diff, None), **context)


def _proposed(request: HttpRequest, proposal: Proposal) -> HttpResponse:
    messages.success(request, "Proposed. It goes live once a second person approves it.")
    return redirect("proposal", proposal.pk)


@requires(Ability.EDIT)
@require_POST
def discard(request: HttpRequest, actor: Actor) -> HttpResponse:
    section, _, key = unquote(request.POST.get("change", "")).partition(":")
    if not key and section != "all":
        raise Invalid("Choose a change to discard.")
    discard_changes(actor=actor, only=[(section, key)] if key else None, reviewed=request.POST.get("reviewed", ""))
    messages.success(request, f"The change to {key} is discarded." if key else "The draft now equals what is live.")
    return back(request, "/publish/")


@requires(Ability.VIEW)
def release_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    context = {"page": paginate(request, releases()), "live": current_state().release_id, "proposals": proposals()[:5]}
    context |= {"second_person": live_snapshot().second_person, "second_person_drafted": draft_snapshot().second_person}
    return render(request, "releases/list.html", context)


@requires(Ability.VIEW)
def release_page(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    release = find_release(number)
    review = review_context(request, release_diff(number), credited=not release.restores, until=release.created_at)
    return render(request, "releases/detail.html", {"release": release, "live": current_state().release_id, **review})


@requires(Ability.VIEW, post=Ability.PUBLISH)
def rollback(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    release, form = find_release(number), ReleaseForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            made = publish_or_propose(actor=actor, restores=number, **form.cleaned_data)
            if isinstance(made, Proposal):
                return _proposed(request, made)
            messages.success(request, f"Release {number} is live again, as release {made.number}.")
            return redirect("release", made.number)
    diff = rollback_diff(number)
    context = {"release": release, "live": current_state().release_id, "lacking": lacking_secrets(diff.after)}
    review = review_context(request, diff, credited=False) | {"proposal": proposal_for(diff, number)}
    return render_form(request, "releases/rollback.html", form, **context, **review)


urlpatterns = [
    path("publish/", publish, name="publish"),
    path("publish/discard/", discard, name="discard"),
    path("releases/", release_list, name="releases"),
    path("releases/<int:number>/", release_page, name="release"),
    path("releases/<int:number>/rollback/", rollback, name="rollback"),
]
