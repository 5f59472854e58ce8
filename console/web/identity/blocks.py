"""Stopping a tool, an agent or an upstream at once, without a release."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import back, requires
from console.web.forms.base import errors_onto, posted, render_form
from registry.models import Block
from registry.policy.errors import Invalid, NotFound
from registry.selectors.identity.agents import agent_names, blocks
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.teams.owners import owners_of
from registry.services.access import Ability, Actor, Scope
from registry.services.identity.agents import block, unblock


class BlockForm(forms.Form):
    kind = forms.ChoiceField(choices=Block.Kind.choices, widget=forms.HiddenInput)
    target = forms.CharField(strip=False, widget=forms.TextInput({"list": "targets", "autocomplete": "off"}))
    reason = forms.CharField(required=False, max_length=500, help_text="Optional. Kept in the audit trail.")


class LiftForm(forms.Form):
    seen_at = forms.DateTimeField(required=False)


def _targets(actor: Actor, kind: str) -> list[str]:
    live = live_snapshot()
    names = (
        agent_names() if kind == Block.Kind.AGENT else list(live.tools if kind == Block.Kind.TOOL else live.upstreams)
    )
    return [
        name for name, owner in zip(names, owners_of(f"{kind}s", names), strict=True) if actor.can(Ability.VIEW, owner)
    ]


@requires(Ability.VIEW, post=Ability.ADMINISTER, scope=Scope.TEAMS)
def block_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    asked = (posted(request) or request.GET).get("kind", "")
    kind = asked if asked in Block.Kind.values else Block.Kind.TOOL.value
    form = BlockForm(posted(request), initial={"kind": kind, "target": request.GET.get("target")})
    form.fields["target"].label = "Tool, as upstream/original_name" if kind == Block.Kind.TOOL else kind.capitalize()
    if form.is_valid():
        with errors_onto(form):
            try:
                blocked = block(actor=actor, **form.cleaned_data)
            except NotFound as error:
                raise Invalid(fields={"target": str(error)}) from None
            messages.success(request, f"The {blocked} is blocked.")
            return redirect("blocks")
    context = {
        "blocks": blocks(actor.teams_for(Ability.VIEW)),
        "kind": kind,
        "kinds": Block.Kind.choices,
        "targets": _targets(actor, kind),
    }
    return render_form(request, "identity/agents/blocks.html", form, **context)


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
@require_POST
def lift(request: HttpRequest, actor: Actor) -> HttpResponse:
    kind, target = request.POST.get("kind", ""), request.POST.get("target", "")
    form = LiftForm(request.POST)
    if not form.is_valid():
        raise Invalid("This form is damaged. Reload the page and try again.")
    unblock(actor=actor, kind=kind, target=target, **form.cleaned_data)
    messages.success(request, f"The {kind} {target} is no longer blocked.")
    return back(request, "/blocks/")


urlpatterns = [
    path("blocks/", block_list, name="blocks"),
    path("blocks/lift/", lift, name="block-lift"),
]
