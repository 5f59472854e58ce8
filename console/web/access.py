"""Who may open a page. Every view declares it with `requires` or `public`; a test walks the routes to check."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, TypeVar
from urllib.parse import urlsplit

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from registry.policy.errors import Forbidden, Invalid, NotFound, ToolweirError
from registry.services.access import Ability, Actor

PUBLIC = "public"
_READS = {"GET", "HEAD", "OPTIONS"}
_View = TypeVar("_View", bound=Callable[..., HttpResponseBase])
_Page = Callable[Concatenate[HttpRequest, Actor, ...], HttpResponseBase]


def public(view: _View) -> _View:
    """Declare that a view needs no sign-in."""
    view.permission = PUBLIC  # type: ignore[attr-defined]
    return view


def requires(ability: Ability, *, post: Ability | None = None) -> Callable[[_Page], Callable[..., HttpResponseBase]]:
    """Open a view to people with `ability` (and `post`, to submit to it), and call it with their Actor."""

    def decorate(view: _Page) -> Callable[..., HttpResponseBase]:
        @wraps(view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return _ask_to_sign_in(request)
            actor = Actor.of(request.user, via="console")
            request.actor = actor  # type: ignore[attr-defined]
            if request.path == "/" and not actor.can(ability):
                return HttpResponseRedirect(reverse("me"))
            try:
                actor.require(ability)
                if post and request.method not in _READS:
                    actor.require(post)
                if "\x00" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
                    raise Invalid("The address holds a NUL character. Remove it and try again.")
                response = view(request, actor, **kwargs)
            except ToolweirError as error:
                response = _explain(request, error)
            if is_htmx(request):
                response = _for_htmx(request, response)
            add_never_cache_headers(response)
            return response

        guarded.permission = ability  # type: ignore[attr-defined]
        return guarded

    return decorate


def is_htmx(request: HttpRequest) -> bool:
    return request.headers.get("HX-Request") == "true"


def back(request: HttpRequest, fallback: str = "/") -> HttpResponseRedirect:
    """Redirect to the posted `next`, else to the page that the request came from. Never to another site."""
    for url in (request.POST.get("next"), request.headers.get("Referer")):
        if url and url_has_allowed_host_and_scheme(url, {request.get_host()}):
            return HttpResponseRedirect(url)
    return HttpResponseRedirect(fallback)


def _ask_to_sign_in(request: HttpRequest) -> HttpResponse:
    if is_htmx(request):
        # Leaving the page would lose what was typed, so the script shows a notice with a link instead.
        return HttpResponse("Your sign-in has lapsed.", status=401, content_type="text/plain")
    if request.method in _READS:
        return redirect_to_login(request.get_full_path())
    return redirect_to_login(urlsplit(back(request).url).path)


def _explain(request: HttpRequest, error: ToolweirError) -> HttpResponse:
    kinds = {NotFound: (404, "Not found"), Forbidden: (403, "Not allowed"), Invalid: (400, "That cannot be used")}
    status, title = next((answer for kind, answer in kinds.items() if isinstance(error, kind)), (409, "Refused"))
    if is_htmx(request):
        return HttpResponse(str(error), status=status, content_type="text/plain; charset=utf-8")
    if request.method not in _READS and status not in {403, 404}:
        messages.error(request, str(error))
        return back(request)
    return render(request, "error.html", {"title": title, "explanation": str(error)}, status=status)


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
