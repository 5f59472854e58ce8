"""Which of the values that an upstream is given are secrets, and which are settings."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path

from console.web.access import entry_in, requires
from console.web.forms.base import posted, render_form
from console.web.upstreams.forms import UpstreamForm
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.secrecy import Value
from registry.policy.upstreams.variables import is_among
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.upstreams.status import classable_values
from registry.services.access import Ability, Actor, Scope
from registry.services.upstreams.editing import save_upstream

_CLASSES = {"secret_names": "A secret: cut it out", "setting_names": "A setting: leave it in"}


class SecretsForm(UpstreamForm):
    def __init__(self, data: Any, *, stored: Json, values: list[Value]) -> None:
        super().__init__(data, stored=stored)
        self.fields = {"base": self.fields["base"]}
        self.names = {f"value:{value.name}": value.name for value in values}
        for value in values:
            guess = "a setting" if not value.guess else "a secret" if value.whole[0] in value.guess else "partly secret"
            self.fields[f"value:{value.name}"] = forms.ChoiceField(
                label=value.name,
                help_text=value.place,
                required=False,
                choices=[("", f"As detected: {guess}"), *_CLASSES.items()],
                initial=next((it for it in _CLASSES if is_among(value.name, tuple(stored.get(it, ())))), ""),
            )

    def rows(self) -> list[forms.BoundField]:
        return [self[field] for field in self.names]

    def body(self) -> Json:
        data = self.cleaned_data
        chosen = {kind: [name for field, name in self.names.items() if data[field] == kind] for kind in _CLASSES}
        return {**data["base"], **chosen}


@requires(Ability.ADMINISTER, scope=Scope.TEAMS, over=entry_in("upstreams"))
def secrets(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    draft = draft_snapshot()
    stored = draft.require("upstreams", name)
    form = SecretsForm(posted(request), stored=stored, values=classable_values(name, draft.upstreams[name]))
    if form.is_valid():
        with form.saving():
            save_upstream(actor=actor, name=name, body=form.body(), base=form.cleaned_data["base"])
            messages.success(request, f"{name} is saved in the draft. It takes effect when you publish.")
            return redirect("upstream", name)
    return render_form(request, "upstreams/secrets.html", form, name=name)


urlpatterns = [path("upstreams/<str:name>/secrets/", secrets, name="upstream-secrets")]
