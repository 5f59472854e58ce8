"""Upstream changes that wait for a decision."""

from collections import Counter
from urllib.parse import unquote

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import back, requires
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from console.web.releases.changes import field_changes
from registry.models import Offer
from registry.policy.errors import Conflict, Invalid, NotFound
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.teams.owners import owners
from registry.selectors.teams.scoped import of_upstreams
from registry.selectors.upstreams.inbox import proposals
from registry.selectors.upstreams.status import inbox, suspensions
from registry.services.access import Ability, Actor, Scope
from registry.services.upstreams.offers import accept_changes, dismiss_changes

_KINDS = {value: label for value, label in Offer.Change.choices if value}


@requires(Ability.VIEW, scope=Scope.TEAMS)
def inbox_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    dismissed, search = request.GET.get("show") == "dismissed", search_text(request)
    exact = {name: value for name in ("upstream", "change") if (value := request.GET.get(name))}
    own, owner = of_upstreams(actor.teams_for(Ability.VIEW), "upstream"), owners().of_upstream
    offers = inbox(dismissed=dismissed).filter(own, key__icontains=search.strip(), **exact)
    page = paginate(request, offers.order_by("upstream", "-suspended", "key"), size=100)
    rows = [
        {
            "upstream": it.offer.upstream_id,
            "proposal": it,
            "fields": it.offered and field_changes(it.pinned, it.offered),
        }
        for it in proposals(page.rows)
    ]
    context = {
        "page": page,
        "rows": rows,
        "dismissed": dismissed,
        "filtered": bool(exact or search),
        "waiting_count": inbox().filter(own).count(),
        "dismissed_count": inbox(dismissed=True).filter(own).count(),
        "upstreams": [name for name in draft_snapshot().upstreams if actor.can(Ability.VIEW, owner(name))],
        "kinds": _KINDS,
        "suspended": dict(
            Counter(it.waits_in for it in suspensions() if actor.can(Ability.VIEW, owner(it.offer.upstream_id)))
        ),
    }
    return render(request, "upstreams/inbox/list.html", context)


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def decide(request: HttpRequest, actor: Actor, accept: bool) -> HttpResponse:
    """Each value is `digest:key`. A row's own button sends `one`, which leaves the ticked rows alone."""
    chosen = [value.partition(":") for value in request.POST.getlist("one") or request.POST.getlist("selected")]
    if not chosen:
        raise Invalid("Select at least one change.")
    try:
        (accept_changes if accept else dismiss_changes)(actor=actor, seen={unquote(key): it for it, _, key in chosen})
    except NotFound:
        raise Conflict("One of these changes no longer waits, so nothing was done. Look at the list again.") from None
    counted = f"{len(chosen):,} change{pluralize(chosen)}"
    done = f"Accepted {counted} into the draft. Publish to serve the result." if accept else f"Dismissed {counted}."
    messages.success(request, done)
    return back(request, "/inbox/")


urlpatterns = [
    path("inbox/", inbox_page, name="inbox"),
    path("inbox/accept/", decide, {"accept": True}, name="inbox-accept"),
    path("inbox/dismiss/", decide, {"accept": False}, name="inbox-dismiss"),
]
