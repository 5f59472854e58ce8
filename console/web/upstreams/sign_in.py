"""Signing in to an upstream in the browser, for oneself or for every caller."""

from urllib.parse import urljoin

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse

from console.web.access import entry_in, leading_elsewhere, public, requires
from registry.outside.oauth.discovery import client_metadata
from registry.policy.errors import Refused
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.upstreams.status import upstream_status
from registry.services.access import Ability, Actor, Scope
from registry.services.upstreams.connections import disconnect_shared, shared_policies, working_connection
from registry.services.upstreams.sign_in import SignIn, finish_sign_in, start_sign_in
from registry.services.upstreams.sync import sync_upstream

_STARTED = "sign_ins"
_MAX_STARTED = 5


def _public(page: str) -> str:
    return urljoin(settings.PUBLIC_URL, reverse(page))


def callback_url() -> str:
    return _public("connection-callback")


@public
def client_document(request: HttpRequest) -> HttpResponse:
    """An authorisation server that is given this address as our client id reads here who we are."""
    own = {"client_id": _public("client-metadata"), "client_uri": settings.PUBLIC_URL}
    return JsonResponse(own | client_metadata(callback_url()), headers={"Cache-Control": "max-age=300"})


def _started(request: HttpRequest) -> list[SignIn]:
    return [it for it in map(SignIn.unseal, request.session.get(_STARTED, ())) if it]


def send_to_sign_in(request: HttpRequest, actor: Actor, name: str, binding: str) -> HttpResponse:
    # The person must come back to the host at which they have their session.
    redirect_uri, earlier = request.build_absolute_uri(reverse("connection-callback")), _started(request)
    can_be_fetched = redirect_uri == callback_url() and redirect_uri.startswith("https://")
    started = start_sign_in(
        actor=actor,
        name=name,
        binding=binding,
        redirect_uri=redirect_uri,
        document_url=_public("client-metadata") if can_be_fetched else None,
        is_retry=any(it.name == name for it in earlier),
    )
    request.session[_STARTED] = [it.seal() for it in (*earlier, started)[-_MAX_STARTED:]]
    return redirect(started.url)


@requires(Ability.SELF)
def callback(request: HttpRequest, actor: Actor) -> HttpResponse:
    waiting = _started(request)
    if (started := next((it for it in waiting if it.state == request.GET.get("state")), None)) is None:
        raise Refused("This sign-in was not started in this browser, or is already over. Start again from your page.")
    name = started.name
    request.session[_STARTED] = [it.seal() for it in waiting if it.name != name]
    policy = finish_sign_in(actor=actor, started=started, answer=request.GET.dict())
    if policy.is_personal:
        return connected(request, actor, name)
    messages.success(request, f"{name} is connected. Every agent that has its tools uses this sign-in.")
    return _list_tools(request, actor, name) or redirect("upstream-connection", name)


def connected(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    messages.success(request, f"{name} is connected. Your agents now use it as you.")
    status = upstream_status(name)
    awaits_an_admin = actor.can(Ability.ADMINISTER) and bool(not status.tools or (status.drafted or status.seen).error)
    return (_list_tools(request, actor, name) if awaits_an_admin else None) or redirect("me")


def _list_tools(request: HttpRequest, actor: Actor, name: str) -> HttpResponse | None:
    """The next step of connecting, if these are its first tools."""
    had_tools = bool(upstream_status(name).tools)
    report = sync_upstream(actor=actor, name=name)
    if report.error:
        messages.error(request, f"Its tools could not be listed. {report.error}")
    return redirect("upstream-effects", name) if report.tools and not had_tools else None


@requires(Ability.ADMINISTER, scope=Scope.TEAMS, over=entry_in("upstreams"))
def shared_connection(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    upstream_status(name)
    if not (policies := shared_policies(name)):
        raise Refused(f"{name} is not used through a shared sign-in. Choose that under its credential.")
    if request.method == "POST":
        binding = request.POST.get("binding") or [*policies][-1]
        if "disconnect" not in request.POST:
            return send_to_sign_in(request, actor, name, binding)
        disconnect_shared(actor=actor, name=name, binding=binding)
        messages.success(request, f"Toolweir has forgotten its sign-in to {name}. You can also revoke it there.")
        return redirect("upstream-connection", name)
    sides = {"live": live_snapshot().upstreams.get(name), "drafted": draft_snapshot().upstreams.get(name)}
    rows = [
        {"policy": policy, "made": working_connection(name, policy, None)}
        | {f"is_{side}": bool(it and it.binding == binding) for side, it in sides.items()}
        for binding, policy in policies.items()
    ]
    return leading_elsewhere(render(request, "upstreams/connection.html", {"name": name, "rows": rows}))


urlpatterns = [
    path("client-metadata.json", client_document, name="client-metadata"),
    path("me/connected/", callback, name="connection-callback"),
    path("upstreams/<str:name>/connection/", shared_connection, name="upstream-connection"),
]
