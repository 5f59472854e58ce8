"""Reviewing and publishing the draft, the history of releases, and rolling back."""

from typing import Any
from urllib.parse import unquote, urlencode

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate, whole_number
from console.web.releases.changes import review_context
from console.web.releases.impact import impact_context, impact_progress
from registry.models import Proposal
from registry.policy.config.sections import DEFINITIONS
from registry.policy.config.snapshot import Address
from registry.policy.errors import Invalid
from registry.policy.releases.diff import changed_addresses
from registry.policy.releases.parts import Selection
from registry.policy.teams.entry import TEAMS
from registry.selectors.releases.draft import (
    current_state,
    draft_snapshot,
    live_snapshot,
    unpublished,
    unpublished_count,
)
from registry.selectors.releases.history import find_release, releases
from registry.selectors.releases.proposals import proposal_for, proposals
from registry.selectors.releases.review import (
    Review,
    review_draft,
    review_release,
    review_rollback,
    selected,
    unpublished_of,
)
from registry.selectors.teams.owners import owners
from registry.services.access import Ability, Actor, Scope
from registry.services.releases.draft import discard_changes
from registry.services.releases.proposals import publish_or_propose

_READING = "review_in_progress"


class ReleaseForm(forms.Form):
    # The page writes the digest of what it shows, never the one that was posted.
    reviewed = forms.CharField(required=False)
    note = forms.CharField(
        required=False,
        max_length=2000,
        widget=forms.TextInput({"placeholder": "Why this change? (optional)", "autocomplete": "off"}),
    )


def _address(text: str) -> Address:
    section, _, key = unquote(text).partition(":")
    return section, key


def _selection(request: HttpRequest, actor: Actor) -> Selection:
    entries = frozenset(map(_address, request.GET.getlist("only")))
    return Selection(entries or None, actor.name if request.GET.get("mine") else "", actor.part)


def _review_url(request: HttpRequest) -> str:
    """The first page of this review, as it is now."""
    chosen = urlencode({name: request.GET.getlist(name) for name in ("mine", "only", "team")}, doseq=True)
    return f"{request.path}?{chosen}" if chosen else request.path


def _reading(request: HttpRequest, review: Review) -> dict[str, Any]:
    """One digest for all pages of a review: that of the first, so that no edit slips onto a page already read.

    Links carry it, which keeps two windows apart. The session has it for a page that is opened in any other way.
    """
    start, digest = _review_url(request), review.digest
    begun = request.session.get(_READING) or ["", ""]
    if "reviewed" in request.GET:
        digest = request.GET["reviewed"]
    elif whole_number(request, "page", 1) > 1 or search_text(request):
        digest = begun[1] if begun[0] == start else digest
    elif begun != [start, digest]:
        request.session[_READING] = [start, digest]
    query = request.GET.copy()
    query["reviewed"] = digest
    request.GET = query  # type: ignore[assignment]
    return {"reviewed": digest, "is_outdated": digest != review.digest, "review_url": start}


@requires(Ability.VIEW, post=Ability.PUBLISH, scope=Scope.TEAMS)
def publish(request: HttpRequest, actor: Actor) -> HttpResponse:
    form, selection = ReleaseForm(posted(request)), _selection(request, actor)
    if form.is_valid():
        with errors_onto(form):
            release = publish_or_propose(actor=actor, selection=selection, **form.cleaned_data)
            if isinstance(release, Proposal):
                return _proposed(request, release)
            messages.success(request, f"Release {release.number} is live. Agents get it with their next request.")
            return redirect("release", release.number)
    review, whole, number = review_draft(selection), unpublished(), current_state().release_id or 0
    live, draft, mine = whole.before, whole.after, Selection(author=actor.name, teams=actor.part)
    addresses = unpublished_of(actor.part)
    authors = {name for it in addresses for people in review.credits.get(it, {}).values() for name in people}
    discardable = _discardable(actor)
    context = {
        "live": number,
        "next": number + 1,
        "selection": selection,
        "is_whole": not (selection.entries or selection.author),
        "team_query": urlencode({"team": actor.team}) if actor.team else "",
        "team_parts": _parts(actor, addresses),
        "total": len(addresses),
        "left": len(changed_addresses(review.diff.after, draft)),
        "own_count": len(selected(live, draft, mine, review.credits)),
        "has_edited": actor.name in authors,
        "colleagues": sorted(authors - {actor.name}),
        "discardable": len(discardable),
        "proposal": proposal_for(review),
        **_reading(request, review),
        **review_context(request, review, own=selected(draft, live, mine, review.credits), discardable=discardable),
        **impact_context(request, review),
    }
    return render_form(request, "releases/publish.html", form, **context)


def _parts(actor: Actor, addresses: list[Address]) -> list[str]:
    """The teams with changes, for someone whose review can hold more than one's."""
    if actor.part is not None and len(actor.part) == 1:
        return []
    known = owners()
    return sorted({team for it in addresses if it[0] != TEAMS and (team := known.of(*it))})


def _proposed(request: HttpRequest, proposal: Proposal) -> HttpResponse:
    messages.success(request, "Proposed. It goes live once a second person approves it.")
    return redirect("proposal", proposal.pk)


def _discardable(actor: Actor) -> frozenset[Address]:
    """Only an admin may undo a change to an upstream, or what came or went with it."""
    diff = unpublished()
    changed = unpublished_of(actor.part)
    if actor.can(Ability.ADMINISTER):
        return frozenset(changed)
    # The place of a role in its team's list goes with the role.
    changed = [it for it in changed if it[0] != TEAMS or actor.can(Ability.ADMINISTER, it[1])]
    names = {it[1] for it in changed if it[0] == "upstreams" and not actor.can_over(Ability.ADMINISTER, *it)}
    added, removed = names - diff.before.upstreams.keys(), names - diff.after.upstreams.keys()
    kept = {("upstreams", name) for name in names}.union(
        diff.before.belonging_to(removed), (it for it in diff.after.belonging_to(added) if it[0] == DEFINITIONS)
    )
    return frozenset(changed) - kept


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def discard(request: HttpRequest, actor: Actor) -> HttpResponse:
    """`change` names an entry or is "all"; `mine` does so for the person's own edits only."""
    own = "mine" in request.POST
    section, key = _address(request.POST.get("mine" if own else "change", ""))
    if not key and section != "all":
        raise Invalid("Choose a change to discard.")
    selection = Selection(frozenset([(section, key)]) if key else _discardable(actor), actor.name if own else "")
    count = discard_changes(actor=actor, selection=selection, reviewed=request.POST.get("reviewed", ""))
    if not count:
        messages.warning(request, "Nothing was discarded: there is no such change.")
    elif key:
        messages.success(request, f"{'Your' if own else 'The'} change to {key} is discarded.")
    elif left := unpublished_count():
        messages.success(request, f"{count:,} change{pluralize(count)} discarded, and {left:,} left in the draft.")
    else:
        messages.success(request, "The draft now equals what is live.")
    return redirect("publish")


@requires(Ability.VIEW, scope=Scope.TEAMS)
def release_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    context = {
        "page": paginate(request, releases()),
        "live": current_state().release_id,
        "proposals": proposals(actor.teams_for(Ability.VIEW))[:5],
    }
    context |= {"second_person": live_snapshot().second_person, "second_person_drafted": draft_snapshot().second_person}
    return render(request, "releases/list.html", context)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def release_page(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    release = find_release(number)
    review = review_context(request, review_release(number))
    return render(request, "releases/detail.html", {"release": release, "live": current_state().release_id, **review})


@requires(Ability.VIEW, post=Ability.PUBLISH, scope=Scope.TEAMS)
def rollback(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    release, form = find_release(number), ReleaseForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            made = publish_or_propose(actor=actor, restores=number, **form.cleaned_data)
            if isinstance(made, Proposal):
                return _proposed(request, made)
            if made.teams:
                done = f"What belongs to {' and '.join(made.teams.split())} is rolled back to release {number}"
            else:
                done = f"Release {number} is live again"
            messages.success(request, f"{done}, as release {made.number}.")
            return redirect("release", made.number)
    review = review_rollback(number, actor.part)
    context = {"release": release, "live": current_state().release_id, "proposal": proposal_for(review)}
    context |= _reading(request, review) | review_context(request, review) | impact_context(request, review)
    return render_form(request, "releases/rollback.html", form, **context)


urlpatterns = [
    path("publish/", publish, name="publish"),
    path("publish/impact/", impact_progress, name="impact-progress"),
    path("publish/discard/", discard, name="discard"),
    path("releases/", release_list, name="releases"),
    path("releases/<int:number>/", release_page, name="release"),
    path("releases/<int:number>/rollback/", rollback, name="rollback"),
]
