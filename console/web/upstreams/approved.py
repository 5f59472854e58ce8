"""Connecting a local server that the operator has approved."""

import shlex
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.cache import never_cache

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.upstreams.forms import PLAIN
from registry.policy.upstreams.approved.commands import ApprovedServer, Setting, Values
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.upstreams.approved import approved_servers
from registry.selectors.upstreams.status import upstream_status
from registry.services.access import Ability, Actor
from registry.services.upstreams.approved import connect_approved
from registry.upstreams.protocol import UpstreamError


def _field(setting: Setting) -> forms.Field:
    it = setting.input
    is_needed = it.is_required and it.default is None
    notes = ["" if is_needed else "Optional.", it.description and f"{it.description.rstrip('.')}."]
    how_many = "Tick any number." if setting.choices else "One on a line."
    notes += [how_many * it.is_repeated, "Stored encrypted." * it.is_secret]
    common: dict[str, Any] = {"label": setting.key, "required": False, "help_text": " ".join(filter(None, notes))}
    if setting.choices and it.is_repeated:
        choices, ticked = [(one, one) for one in setting.choices], [it.default] if it.default else []
        return forms.MultipleChoiceField(choices=choices, initial=ticked, widget=forms.CheckboxSelectMultiple, **common)
    if setting.choices:
        can_be_blank = it.default is None and not (is_needed and len(setting.choices) == 1)
        blank = [("", "Choose one" if is_needed else "Not set")] if can_be_blank else []
        choices = [*blank, *((one, one) for one in setting.choices)]
        return forms.ChoiceField(choices=choices, initial=it.default, **common)
    if it.is_secret:
        return forms.CharField(
            widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True), **common
        )
    attrs = {"placeholder": it.placeholder, "class": "mono", **PLAIN}
    widget = forms.Textarea({"rows": 2, **attrs}) if it.is_repeated else forms.TextInput(attrs)
    return forms.CharField(widget=widget, initial=it.default, **common)


class ApprovedForm(forms.Form):
    name = forms.CharField(
        max_length=64,
        help_text="Short and lasting: it starts each tool's key and permission.",
        widget=forms.TextInput(PLAIN),
    )

    def __init__(self, data: Any, *, server: ApprovedServer, upstream: str) -> None:
        was = draft_snapshot().upstreams.get(upstream)
        super().__init__(data, initial={"name": upstream or server.suggested_name, "token_env": was and was.token_env})
        self.fields["name"].disabled = bool(upstream)
        self.fields |= {f"values.{key}": _field(setting) for key, setting in server.settings.items()}
        if variables := server.token_variables:
            self.fields["token_env"] = forms.ChoiceField(
                label="Whose credential it uses",
                required=False,
                choices=[("", "One for every agent"), *((it, f"Each person's own, as {it}") for it in variables)],
                help_text="With each person's own, a value above is optional, and is used only to list the tools.",
            )

    def values(self) -> Values:
        return {
            name.removeprefix("values."): it for name, it in self.cleaned_data.items() if name.startswith("values.")
        }


@requires(Ability.ADMINISTER)
@never_cache
def connect(request: HttpRequest, actor: Actor) -> HttpResponse:
    if not (asked := request.GET.get("server")):
        return redirect(reverse("upstream-add", query={"kind": "stdio"}))
    server, upstream = approved_servers().require(asked), request.GET.get("upstream", "")
    form, detail = ApprovedForm(posted(request), server=server, upstream=upstream), ""
    if form.is_valid():
        with errors_onto(form):
            name, token_env = form.cleaned_data["name"], form.cleaned_data.get("token_env") or None
            try:
                connect_approved(
                    actor=actor,
                    server=server,
                    name=name,
                    values=form.values(),
                    token_env=token_env,
                    again=bool(upstream),
                )
            except UpstreamError as error:
                form.add_error(None, f"{error} Nothing was saved.")
                detail = error.detail
            else:
                if token_env and not upstream_status(name).tools:
                    messages.warning(request, f"{name} listed no tools without a token. Connect yours, and then sync.")
                    return redirect("connection", name)
                if upstream:
                    messages.success(request, f"{name} is saved in the draft.")
                return redirect("upstream" if upstream else "upstream-effects", name)
    command = " ".join(word if word.startswith("<") else shlex.quote(word) for word in server.outline())
    context = {"server": server, "command": command, "detail": detail, "upstream": upstream}
    return render_form(request, "upstreams/approved.html", form, **context)


urlpatterns = [path("upstreams/-/approved/", connect, name="upstream-approved")]
