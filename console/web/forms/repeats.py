"""A form that is sent twice is carried out once, and both get the first one's answer.

That covers a double click, a reload and a retry, at the same moment or later, in one process or several.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from django.contrib import messages
from django.contrib.sessions.backends.base import UpdateError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.middleware.csrf import rotate_token

from console.web.forms.notices import is_htmx
from console.web.forms.tickets import FIELD, fingerprint, sent_from
from registry.policy.text.jsontext import Json
from registry.services.identity import submissions
from registry.services.identity.submissions import Earlier

ANSWER_KEPT = timedelta(minutes=1)
"""An answer may show a secret, and goes stale. Later, a repeat is only told that it is one."""
SENT_TWICE = "This form was sent twice. It counted once."
SENT_BEFORE = (
    "This form was sent before, so it was not carried out again. "
    "If it made a key, a secret or a link, that one still holds, and is not shown a second time."
)
UNFINISHED = (
    "This form was sent before, and that has not finished or was cut short. "
    "Check whether it took effect before you fill it in again."
)


def once(
    request: HttpRequest, view: Callable[[], HttpResponseBase], *, is_public: bool = False, acts: bool = True
) -> HttpResponseBase:
    """A view that only turns the sender away is not one that `acts`."""
    if request.method != "POST" or FIELD not in request.POST:
        return view()
    secret, browser = fingerprint(request), request.META.get("CSRF_COOKIE")
    # Even with no sign-in it may be a repeat: changing a password replaces the sign-in.
    if earlier := submissions.claim(secret) if acts else submissions.await_answer(secret):
        if earlier.content and earlier.content["browser"] == browser and _rejoin(request, earlier.content["session"]):
            return _replay(request, earlier.content)
        # Whoever signs in again means to, and a link that works once sees to that itself.
        return view() if is_public else _decline(request, earlier)
    if not acts:
        return view()
    try:
        response = view()
    except BaseException:
        submissions.abandon(secret)
        raise
    if isinstance(response, HttpResponse) and response.status_code < 400 and (answer := _answer(request, response)):
        submissions.settle(secret, answer | {"browser": browser}, kept_for=ANSWER_KEPT)
    else:
        submissions.release(secret)
    return response


def _leads_on(response: HttpResponse) -> bool:
    return any(header in response for header in ("Location", "HX-Redirect", "HX-Refresh"))


def _answer(request: HttpRequest, response: HttpResponse) -> Json | None:
    """None if the sender is nobody, and was told nothing."""
    notices = _take_notices(request) if _leads_on(response) else []
    for level, text in notices:
        messages.add_message(request, level, text)
    if request.session.is_empty() and not notices:
        return None
    if request.session.modified or request.session.session_key is None:
        with suppress(UpdateError):
            request.session.save()
    return {
        "status": response.status_code,
        "headers": dict(response.items()),
        "body": response.content.decode("latin-1"),
        "notices": notices,
        "session": request.session.session_key,
    }


def _take_notices(request: HttpRequest) -> list[tuple[int, str]]:
    return [(notice.level, str(notice)) for notice in messages.get_messages(request)]


def _rejoin(request: HttpRequest, key: str) -> bool:
    """A browser throws away the answer to a first click, and with it the cookie of a new sign-in."""
    if not request.session.exists(key):
        return False
    is_new = key != request.session.session_key
    request.session = type(request.session)(key)
    if is_new:
        request.session.modified = True
        rotate_token(request)
    return True


def _replay(request: HttpRequest, answer: Json) -> HttpResponse:
    if answer["notices"]:
        first = [(level, text) for level, text in answer["notices"]]
        for level, text in dict.fromkeys([*_take_notices(request), *first, (messages.INFO, SENT_TWICE)]):
            messages.add_message(request, level, text)
    if (place := answer["headers"].get("Location", "")).startswith("/"):
        return HttpResponseRedirect(place, status=answer["status"])
    return HttpResponse(answer["body"].encode("latin-1"), status=answer["status"], headers=answer["headers"])


def _decline(request: HttpRequest, earlier: Earlier) -> HttpResponse:
    level, text = (messages.INFO, SENT_BEFORE) if earlier.is_settled else (messages.WARNING, UNFINISHED)
    if is_htmx(request):
        return HttpResponse(text, status=409, content_type="text/plain; charset=utf-8")
    messages.add_message(request, level, text)
    return HttpResponseRedirect(sent_from(request))
