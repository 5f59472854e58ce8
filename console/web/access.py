"""Who may open a page. Every view declares it with `requires` or `public`; a test walks the routes to check."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, TypeVar, cast

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from console.web.forms.lapses import keep, restore
from console.web.forms.notices import is_htmx
from console.web.forms.repeats import once
from console.web.forms.tickets import FIELD, shown_to
from registry.policy.config.snapshot import Address
from registry.policy.errors import Forbidden, Invalid, NotFound, ToolweirError
from registry.policy.limits.wording import entry_title
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.teams.owners import owner_of
from registry.services.access import Ability, Actor, Scope

PUBLIC = "public"
_READS = {"GET", "HEAD", "OPTIONS"}
_View = TypeVar("_View", bound=Callable[..., HttpResponseBase])
_Page = Callable[Concatenate[HttpRequest, Actor, ...], HttpResponseBase]
_Subject = Callable[[dict[str, Any]], Address]


def entry_in(section: str, part: str = "name") -> _Subject:
    """For `over`: the entry of this section that the address names."""
    return lambda parts: (section, parts[part])


def public(view: _View) -> _View:
    """Declare that a view needs no sign-in."""

    @wraps(view)
    def open_to_all(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        return once(request, lambda: view(request, **kwargs), is_public=True)

    # What is exempt from the CSRF check is sent by programs, not by our forms.
    declared = view if getattr(view, "csrf_exempt", False) else cast(_View, open_to_all)
    declared.permission = PUBLIC  # type: ignore[attr-defined]
    return declared


def requires(
    ability: Ability,
    *,
    post: Ability | None = None,
    scope: Scope = Scope.INSTALLATION,
    over: _Subject | None = None,
    asks_again: bool = False,
) -> Callable[[_Page], Callable[..., HttpResponseBase]]:
    """Open a view to people with `ability` (and `post`, to submit to it), and call it with their Actor.

    `scope` says whether having it within a team will do. The `team` of the query or form is the one that they act for.
    `over` gives the entry that the page is about: all but viewing it then takes the ability within its owner.

    Its form counts once however often it is sent, and is kept through a lapsed sign-in. With `asks_again`, the page
    itself is shown again instead.
    """

    def decorate(view: _Page) -> Callable[..., HttpResponseBase]:
        def answer(request: HttpRequest, actor: Actor, kwargs: dict[str, Any]) -> HttpResponseBase:
            try:
                needed = post if post and request.method not in _READS else ability
                actor.require_reach(ability, scope)
                actor.require_reach(needed, scope)
                if "\x00" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
                    raise Invalid("The address holds a NUL character. Remove it and try again.")
                if over and actor.teams:
                    _require_within_owner(request, actor, needed, over(kwargs))
                if scope == Scope.TEAMS:
                    actor = actor.acting_for(request.POST.get("team") or request.GET.get("team"))
                response = view(request, actor, **kwargs)
            except ToolweirError as error:
                response = _explain(request, error, over(kwargs) if over else None)
            return _for_htmx(request, response) if is_htmx(request) else response

        @wraps(view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return _turn_away(request)
            actor = Actor.of(request.user, via="console")
            request.actor = actor  # type: ignore[attr-defined]
            if request.path_info == "/" and not actor.can_somewhere(ability):
                return HttpResponseRedirect(reverse("me"))
            try:
                restore(request)
            except ToolweirError as error:
                return _explain(request, error)
            response = once(request, lambda: answer(request, actor, kwargs))
            add_never_cache_headers(response)
            return response

        vars(guarded).update(permission=ability, scope=scope, asks_again=asks_again)
        return guarded

    return decorate


def _require_within_owner(request: HttpRequest, actor: Actor, ability: Ability, entry: Address) -> None:
    """Anyone in a team may read the policy. The frame offers only what they may do within this owner."""
    request.owner = owner = owner_of(*entry)  # type: ignore[attr-defined]
    if ability != Ability.VIEW:
        actor.require(ability, owner)


def form_expired(request: HttpRequest, reason: str = "") -> HttpResponseBase:
    """Answers a failed CSRF check. For a form that we really showed, its sign-in has ended or was renewed."""
    is_signed_in, sender = request.user.is_authenticated, shown_to(request)
    if _declared(request, "permission") != PUBLIC:
        if sender or (is_htmx(request) and not is_signed_in):
            return _turn_away(request)
    elif is_signed_in and FIELD in request.POST and not sender:
        # A form for signing in, sent again after it had worked.
        return HttpResponseRedirect(reverse("overview"))
    return render(request, "403_csrf.html", status=403)


def _declared(request: HttpRequest, name: str) -> object:
    return getattr(request.resolver_match and request.resolver_match.func, name, None)


def back(request: HttpRequest, fallback: str = "/") -> HttpResponseRedirect:
    """Redirect to the posted `next`, else to the page that the request came from. Never to another site."""
    for url in (request.POST.get("next"), request.headers.get("Referer")):
        if url and url_has_allowed_host_and_scheme(url, {request.get_host()}):
            return HttpResponseRedirect(url)
    return HttpResponseRedirect(settings.PUBLIC_PATH + fallback)


def _turn_away(request: HttpRequest) -> HttpResponseBase:
    response = once(request, lambda: _ask_to_sign_in(request), acts=False)
    add_never_cache_headers(response)
    return response


def _ask_to_sign_in(request: HttpRequest) -> HttpResponse:
    if is_htmx(request):
        # Leaving the page would lose what was typed, so the script shows a notice with a link instead.
        return HttpResponse("Your sign-in has lapsed.", status=401, content_type="text/plain")
    if request.method in _READS or _declared(request, "asks_again"):
        return redirect_to_login(request.get_full_path())
    return redirect_to_login(keep(request))


def _explain(request: HttpRequest, error: ToolweirError, subject: Address | None = None) -> HttpResponse:
    kinds = {NotFound: (404, "Not found"), Forbidden: (403, "Not allowed"), Invalid: (400, "That cannot be used")}
    status, title = next((answer for kind, answer in kinds.items() if isinstance(error, kind)), (409, "Refused"))
    if is_htmx(request):
        return HttpResponse(str(error), status=status, content_type="text/plain; charset=utf-8")
    if request.method not in _READS and status not in {403, 404}:
        messages.error(request, str(error))
        return back(request)
    context: dict[str, Any] = {"title": title, "explanation": str(error)}
    if status == 404 and subject and live_snapshot().has(*subject) and not draft_snapshot().has(*subject):
        # Editors show the draft, and pages about what is live link to them.
        removed = f"The {entry_title(*subject)} is removed in the draft, and stays live until that is published."
        context = {"title": "Removed in the draft", "explanation": removed, "offers_review": True}
    return render(request, "error.html", context, status=status)


def _for_htmx(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    """A redirect moves the whole page; messages that a fragment cannot show travel in a header."""
    if isinstance(response, HttpResponseRedirect):
        return HttpResponseClientRedirect(response.url)
    if request.method in _READS or "HX-Redirect" in response or "HX-Refresh" in response:
        return response
    notices = [{"level": message.level_tag, "text": str(message)[:500]} for message in messages.get_messages(request)]
    return trigger_client_event(response, "toolweir:notices", {"notices": notices}) if notices else response


def leading_elsewhere(response: HttpResponse) -> HttpResponse:
    """For a page whose form is answered by a redirect to another site, which browsers hold to `form-action` too."""
    response._csp_replace = {"form-action": None}  # type: ignore[attr-defined]
    return response
