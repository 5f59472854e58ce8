"""What an MCP upstream may do besides tools, and the resources and prompts that a role is served."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from console.web.access import entry_in, requires
from console.web.forms.base import posted, render_form
from console.web.tools.preview import Choice
from console.web.upstreams.forms import PLAIN, UpstreamForm
from registry.gateway.resources.previews import preview_materials
from registry.policy.errors import Refused
from registry.policy.resources.access import KINDS
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor, Scope
from registry.services.upstreams.editing import save_upstream
from registry.services.upstreams.sync import sync_upstream

_SHOWN = 200
_RELAYS = [
    ("logging", "Logging: its log lines during a call"),
    ("subscriptions", "Subscriptions: word that a resource has changed"),
    ("elicitation", "Elicitation: its questions to the user"),
    ("sampling", "Sampling: its prompts to the client's model, at the client's cost"),
    ("roots", "Roots: its request for the client's folders"),
]


def _patterns(label: str, example: str) -> forms.CharField:
    return forms.CharField(
        label=label,
        required=False,
        help_text="Optional. One pattern on a line, where * stands for any text. Blank means all.",
        widget=forms.Textarea({"rows": 2, "placeholder": example, "class": "mono", **PLAIN}),
    )


class FeaturesForm(UpstreamForm):
    serves_resources = forms.BooleanField(label="Serve its resources and resource templates", required=False)
    resources = _patterns("Only these URIs", "file:///docs/*")
    serves_prompts = forms.BooleanField(label="Serve its prompts", required=False)
    prompts = _patterns("Only these prompts", "review_*")
    drops_instructions = forms.BooleanField(label="Give agents no instructions for it", required=False)
    instructions = forms.CharField(
        label="Your own, in place of the upstream's",
        required=False,
        help_text="Blank serves the upstream's, as pinned. Name a tool as [[upstream/name]].",
        widget=forms.Textarea({"rows": 5}),
    )
    relay = forms.MultipleChoiceField(
        label="Pass on to the calling agent's client",
        choices=_RELAYS,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Only where the client supports it. What cannot be traced to one call reaches nobody.",
    )
    isolated = forms.ChoiceField(
        label="Who shares a connection",
        required=False,
        choices=[("", "All agents"), ("on", "Each agent has its own"), ("session", "Each session has its own")],
        help_text="For a server that keeps state, such as a browser. A command is started once for each connection.",
    )
    max_isolated = forms.IntegerField(label="Connections at a time", required=False, help_text="By default 10.")
    idle_timeout = forms.FloatField(label="Close after idle seconds", required=False, help_text="By default 600.")

    def __init__(self, data: Any, *, stored: Json) -> None:
        super().__init__(data, stored=stored)
        for name in ("prefix", "unprefixed", "timeout", "uncaptured"):
            del self.fields[name]
        given = stored.get("instructions", True)
        self.initial.update(drops_instructions=given is False, instructions=given if isinstance(given, str) else "")
        self.initial["isolated"] = "on" if stored.get("isolated") is True else stored.get("isolated")
        for kind in KINDS:
            patterns = stored.get(kind, [])
            self.initial[f"serves_{kind}"] = bool(patterns)
            self.initial[kind] = "" if patterns == ["*"] else "\n".join(patterns)

    def body(self) -> Json:
        data = self.cleaned_data
        body = data["base"] | {name: data[name] for name in ("relay", "isolated", "max_isolated", "idle_timeout")}
        body["isolated"] = {"": False, "on": True}.get(data["isolated"], data["isolated"])
        for kind in KINDS:
            patterns = [line.strip() for line in data[kind].splitlines() if line.strip()]
            body[kind] = (patterns or ["*"]) if data[f"serves_{kind}"] else []
        body["instructions"] = not data["drops_instructions"] and (data["instructions"].replace("\r\n", "\n") or True)
        return dict(body)

    @property
    def field_names(self) -> dict[str, str]:
        return {f"{kind}.{index}": kind for kind in KINDS for index, _ in enumerate(self.body()[kind])}


@requires(Ability.ADMINISTER, scope=Scope.TEAMS, over=entry_in("upstreams"))
def features(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    draft = draft_snapshot()
    stored, was = draft.require("upstreams", name), draft.upstreams[name]
    if not (was.command or was.url):
        raise Refused(f"{name} is not an MCP server, so it has only tools.")
    form = FeaturesForm(posted(request), stored=stored)
    if form.is_valid():
        with form.saving():
            saved = save_upstream(actor=actor, name=name, body=form.body(), base=form.cleaned_data["base"])
            if saved.relay != was.relay:  # Some servers offer more tools to a client that can be asked.
                sync_upstream(actor=actor, name=name)
            messages.success(request, f"{name} is saved in the draft. Agents notice once you publish.")
            return redirect("upstream", name)
    return render_form(request, "upstreams/features.html", form, name=name, pinned=draft.pinned_instructions(name))


@requires(Ability.VIEW, scope=Scope.TEAMS)
def listed(request: HttpRequest, actor: Actor) -> HttpResponse:
    """A part of the preview that is loaded afterwards, since it waits for the upstreams."""
    choice = Choice.of(request)
    actor.require_over(Ability.VIEW, "roles", choice.role)  # These are the upstreams' data, and not the policy.
    shown = preview_materials(choice.role, choice.scene, draft=choice.source == "draft")
    groups = [
        ("Resource", "uri", shown.resources),
        ("Template", "uriTemplate", shown.resource_templates),
        ("Prompt", "name", shown.prompts),
    ]
    rows = [
        (kind, entry[key], entry.get("description") or entry.get("title", ""))
        for kind, key, entries in groups
        for entry in entries[:_SHOWN]
    ]
    left_out = sum(len(entries) for _, _, entries in groups) - len(rows)
    return render(request, "tools/preview/listed.html", {"rows": rows, "left_out": left_out, "missing": shown.missing})


urlpatterns = [
    path("upstreams/<str:name>/features/", features, name="upstream-features"),
    path("preview/materials/", listed, name="preview-materials"),
]
