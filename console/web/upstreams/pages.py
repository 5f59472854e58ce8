"""Connecting upstreams, and looking after them."""

import shlex
from collections import Counter
from urllib.parse import unquote

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import back, entry_in, leading_elsewhere, requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.layout.paging import paginate
from console.web.upstreams.forms import CatalogForm, ServerForm, UpstreamForm
from console.web.upstreams.importing import import_progress, watched_by
from console.web.upstreams.openapi_form import OpenApiForm
from console.web.upstreams.sign_in import callback_url, send_to_sign_in
from registry.outside.oauth.discovery import Provider
from registry.policy.errors import Refused
from registry.policy.teams.owners import NO_TEAM
from registry.policy.tools.definitions import suggest_effect
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.teams.owners import owner_of, owners
from registry.selectors.upstreams.approved import approved_servers
from registry.selectors.upstreams.removal import consequences_of_removing
from registry.selectors.upstreams.status import upstream_status, upstream_statuses
from registry.services.access import Ability, Actor, Scope
from registry.services.upstreams.connections import working_connection
from registry.services.upstreams.editing import classify_tools, remove_upstream, save_upstream
from registry.services.upstreams.sign_in import offered_sign_in
from registry.services.upstreams.sync import (
    SyncReport,
    connect_upstream,
    sync_upstream,
    upload_catalog,
    upload_document,
)
from registry.upstreams.protocol import UpstreamError

_STDIO_EXAMPLE = "toolweir upstream add files -- npx -y @modelcontextprotocol/server-filesystem ./docs"
_EFFECT_FIELD = "effect:"
FORMS: dict[str, type[UpstreamForm]] = {
    "url": ServerForm,
    "openapi": OpenApiForm,
    "catalog": CatalogForm,
    "stdio": UpstreamForm,
}


@requires(Ability.VIEW, scope=Scope.TEAMS)
def upstream_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    owner, asked = owners().of_upstream, request.GET.get("owner")
    upstreams = [it for it in upstream_statuses().values() if not asked or (owner(it.name) or NO_TEAM) == asked]
    scale = max((upstream.tokens for upstream in upstreams), default=0)
    return render(
        request, "upstreams/list.html", {"upstreams": [(it, owner(it.name)) for it in upstreams], "scale": scale}
    )


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
def add_upstream(request: HttpRequest, actor: Actor) -> HttpResponse:
    kind = asked if (asked := request.GET.get("kind", "")) in FORMS else "url"
    form = FORMS["url" if kind == "stdio" else kind](posted(request), request.FILES or None)
    detail, provider = "", None
    if form.is_valid():
        with errors_onto(form, form.field_names), watched_by(actor) as progress:
            name = form.cleaned_data["name"]
            try:
                if isinstance(form, CatalogForm):
                    upload_catalog(actor=actor, name=name, data=form.content, body=form.body(), create=True)
                elif isinstance(form, OpenApiForm) and form.content:
                    upload_document(
                        actor=actor, name=name, data=form.content, body=form.body(), create=True, progress=progress
                    )
                elif isinstance(form, ServerForm) and form.signs_in:
                    return _add_and_sign_in(request, actor, name, form)
                else:
                    report = connect_upstream(actor=actor, name=name, body=form.body(), progress=progress)
                    if report.error:
                        messages.warning(request, f"Its tools are in the draft, but calls would fail. {report.error}")
            except UpstreamError as error:
                provider, detail = _after_failure(actor, name, form, error)
            else:
                return redirect("upstream-effects", name)
    context: dict[str, object] = {"kind": kind, "detail": detail, "provider": provider, "callback": callback_url()}
    context["approved"] = approved_servers() if kind == "stdio" else None
    return leading_elsewhere(render_form(request, "upstreams/add.html", form, command=_STDIO_EXAMPLE, **context))


def _after_failure(actor: Actor, name: str, form: UpstreamForm, error: UpstreamError) -> tuple[Provider | None, str]:
    """Where the server wants a sign-in, if that is all that is wrong; else the failure's detail."""
    body = form.body()
    has_a_token = "authorization" in map(str.lower, body.get("headers", ()))
    if isinstance(form, ServerForm) and error.challenge and not (has_a_token or form.cleaned_data["credential"]):
        try:
            if provider := offered_sign_in(actor=actor, name=name, body=body, challenge=error.challenge):
                form.ask_who_signs_in()
                return provider, ""
        except UpstreamError as obstacle:
            error = obstacle
    form.add_error(None, f"{error} Nothing was saved.")
    return None, error.detail


def _add_and_sign_in(request: HttpRequest, actor: Actor, name: str, form: ServerForm) -> HttpResponse:
    saved = save_upstream(actor=actor, name=name, body=form.body(), create=True)
    try:
        return send_to_sign_in(request, actor, name, saved.binding)
    except Refused as refusal:
        messages.error(request, f"{name} is saved in the draft. {refusal}")
        return redirect("upstream-credential", name)


@requires(Ability.VIEW, scope=Scope.TEAMS, over=entry_in("upstreams"))
def upstream_page(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    upstream = upstream_status(name)
    context = {
        "upstream": upstream,
        "owner": owner_of("upstreams", name),
        "command": shlex.join(upstream.policy.command or ()),
        "page": paginate(request, upstream.tools, size=100),
        "scale": max((served.tokens for served in upstream.tools), default=0),
        "reach": list(upstream.reach().items()),
        "mended": upstream.mended(),
        "set_aside": upstream.set_aside(),
        "suspended": {it.offer.key for it in upstream.suspended},
        "suspended_by_place": Counter(it.waits_in for it in upstream.suspended).most_common(),
        "made": working_connection(name, upstream.policy, actor.person.pk) if upstream.policy.is_connected else None,
        "consequences": consequences_of_removing(upstream)
        if actor.can_over(Ability.ADMINISTER, "upstreams", name)
        else [],
    }
    return render(request, "upstreams/detail.html", context)


@requires(Ability.ADMINISTER, scope=Scope.TEAMS, over=entry_in("upstreams"))
def edit_upstream(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    draft = draft_snapshot()
    stored, policy = draft.require("upstreams", name), draft.upstreams[name]
    form = FORMS[policy.kind](posted(request), request.FILES or None, stored=stored)
    if form.is_valid():
        with form.saving():
            _save(request, actor, name, form)
            return redirect("upstream", name)
    return render_form(request, "upstreams/edit.html", form, name=name, kind=policy.kind, policy=policy)


def _save(request: HttpRequest, actor: Actor, name: str, form: UpstreamForm) -> None:
    body, base = form.body(), form.cleaned_data["base"]
    if isinstance(form, CatalogForm) and form.content:
        _tell(request, upload_catalog(actor=actor, name=name, data=form.content, body=body, base=base, create=False))
        return
    if isinstance(form, OpenApiForm) and form.content:
        with watched_by(actor) as progress:
            _tell(
                request,
                upload_document(
                    actor=actor, name=name, data=form.content, body=body, base=base, create=False, progress=progress
                ),
            )
        return
    saved = save_upstream(actor=actor, name=name, body=body, base=base)
    messages.success(request, f"{name} is saved in the draft.")
    if cleared := [header for header in body.get("headers", ()) if header not in saved.headers]:
        messages.warning(request, f"These headers were cleared: {', '.join(cleared)}. Enter them again if needed.")
    if saved.url or saved.document_url:
        _tell(request, sync_upstream(actor=actor, name=name))


def _tell(request: HttpRequest, report: SyncReport) -> None:
    if report.live_error:
        messages.error(request, f"The live server is down. {report.live_error}")
    if report.error:
        messages.error(request, f"{report.error} Its pinned tools are as they were.")
    else:
        waiting = f"{report.waiting:,} change{pluralize(report.waiting, ' waits,s wait')} in the inbox."
        messages.success(request, f"{report.upstream} is synced. {waiting if report.waiting else 'Nothing waits.'}")


@requires(Ability.EDIT, scope=Scope.TEAMS, over=entry_in("upstreams"))
@require_POST
def sync(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    _tell(request, sync_upstream(actor=actor, name=name))
    return back(request, "/upstreams/")


@requires(Ability.ADMINISTER, scope=Scope.TEAMS, over=entry_in("upstreams"))
@require_POST
def remove(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    is_live = upstream_status(name).is_live
    remove_upstream(actor=actor, name=name, reviewed=request.POST.get("reviewed", ""))
    after = " from the draft. Agents keep its tools until you publish" if is_live else ""
    messages.success(request, f"{name} is removed{after}.")
    return redirect("upstreams")


@requires(Ability.VIEW, post=Ability.EDIT, scope=Scope.TEAMS, over=entry_in("upstreams"))
def effects(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """The last step of connecting: an effect for each tool that declares none, and then what to do next."""
    draft_snapshot().require("upstreams", name)
    if request.method == "POST":
        fields = {field: request.POST.get(field) for field in request.POST if field.startswith(_EFFECT_FIELD)}
        chosen = {f"{name}/{unquote(field.removeprefix(_EFFECT_FIELD))}": it for field, it in fields.items() if it}
        count = classify_tools(actor=actor, effects=chosen)
        messages.success(request, f"{count:,} tool{pluralize(count, ' is,s are')} classified in the draft.")
        if left := len(chosen) - count:
            messages.warning(request, f"{left:,} got an effect or went away while this page was open, and stayed so.")
        return redirect("upstream-effects", name)
    upstream = upstream_status(name)
    page = paginate(request, upstream.unclassified, size=500)
    rows = [(tool, *suggest_effect(tool.original)) for tool in page.rows]
    context = {"upstream": upstream, "page": page, "rows": rows, "choices": ("read", "write", "destructive")}
    context |= {"reach": list(upstream.reach().items()), "set_aside": len(upstream.set_aside())}
    return render(request, "upstreams/effects.html", context)


urlpatterns = [
    path("upstreams/", upstream_list, name="upstreams"),
    # No name starts with a hyphen, so an upstream may be called "add".
    path("upstreams/-/add/", add_upstream, name="upstream-add"),
    path("upstreams/-/progress/", import_progress, name="upstream-progress"),
    path("upstreams/<str:name>/", upstream_page, name="upstream"),
    path("upstreams/<str:name>/edit/", edit_upstream, name="upstream-edit"),
    path("upstreams/<str:name>/effects/", effects, name="upstream-effects"),
    path("upstreams/<str:name>/sync/", sync, name="upstream-sync"),
    path("upstreams/<str:name>/remove/", remove, name="upstream-remove"),
]
