"""Pasting a client's settings: first see what they hold, then connect the chosen servers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.cache import never_cache

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from registry.policy.upstreams.openapi.tools import Progress
from registry.services.access import Ability, Actor, Scope
from registry.services.upstreams.importing import Candidate, import_servers

_VALUE_FIELD = "value:"
_EXAMPLE = '{\n  "mcpServers": {\n    "tracker": {"url": "https://example.com/mcp"}\n  }\n}'


class PasteForm(forms.Form):
    settings = forms.CharField(
        label="The client's settings",
        strip=False,
        help_text="JSON, TOML or YAML, whole or in part. The paste is not kept; secrets in it are stored encrypted.",
        widget=forms.Textarea(
            {"rows": 12, "class": "mono", "placeholder": _EXAMPLE, "spellcheck": "false", "autocomplete": "off"}
        ),
    )


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
@never_cache
def import_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    form, connect = PasteForm(posted(request)), request.POST.get("step") == "connect"
    only = request.POST.getlist("only") if connect else None
    values = {
        name.removeprefix(_VALUE_FIELD): request.POST.get(name, "").strip()
        for name in request.POST
        if name.startswith(_VALUE_FIELD)
    }
    servers: list[Candidate] = []
    if form.is_valid():
        with errors_onto(form):
            text, earlier = form.cleaned_data["settings"], request.POST.getlist("connected")
            servers = import_servers(
                actor=actor, settings=text, values=values, only=only, check=not connect, earlier=earlier
            )
    waiting = [server for server in servers if server.status in {"ready", "failed"}]
    connected = [server for server in servers if server.status in {"connected", "added"}]
    context: dict[str, Any] = {
        "servers": servers,
        "waiting": waiting,
        "connected": connected,
        "is_done": connected and not waiting,
        "ticked": [server.name for server in waiting] if only is None else only,
        "needs": {name: values.get(name, "") for server in waiting for name in server.needs}.items(),
    }
    return render_form(request, "upstreams/import.html", form, **context)


urlpatterns = [path("upstreams/-/import/", import_page, name="upstream-import")]


_latest: dict[str, str] = {}


@contextmanager
def watched_by(actor: Actor) -> Iterator[Progress]:
    try:
        yield lambda sentence: _latest.update({actor.name: sentence})
    finally:
        _latest.pop(actor.name, None)


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
def import_progress(request: HttpRequest, actor: Actor) -> HttpResponse:
    return HttpResponse(_latest.get(actor.name, ""), content_type="text/plain; charset=utf-8")
