"""Whose credential an upstream is called with."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.upstreams.forms import PLAIN, UpstreamForm
from registry.policy.errors import Conflict, Refused
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor
from registry.services.upstreams.editing import save_upstream

_KINDS = {
    "shared": "One shared credential: the upstream's headers",
    "client_credentials": "One token from an OAuth client credentials grant",
    "personal_token": "Each person's own token",
    "personal_oauth": "Each person's own OAuth connection",
}
_OAUTH = ("token_url", "authorize_url", "client_id", "scope", "resource")


def _text(label: str, help_text: str = "") -> forms.CharField:
    return forms.CharField(label=label, required=False, help_text=help_text, widget=forms.TextInput(PLAIN))


class CredentialForm(UpstreamForm):
    credential = forms.ChoiceField(label="Call it with", choices=list(_KINDS.items()), widget=forms.RadioSelect)
    token_header = _text("Header for the token", "By default Authorization, as a bearer token.")
    token_url = _text("Token URL")
    authorize_url = _text("Authorisation URL", "For personal connections.")
    client_id = _text("Client ID")
    client_secret = forms.CharField(
        required=False,
        help_text="Stored encrypted. Leave it blank to keep the present one.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )
    scope = _text("Scope")
    resource = _text("Resource", "If its server wants one (RFC 8707).")
    signed_caller = forms.BooleanField(label="Also send a signed statement of who calls", required=False)

    def __init__(self, data: Any, *, stored: Json) -> None:
        super().__init__(data, stored=stored)
        for name in ("prefix", "unprefixed", "timeout", "uncaptured"):
            del self.fields[name]
        oauth = {name: stored.get("oauth", {}).get(name) for name in _OAUTH}
        self.initial = {"credential": "shared", **self.initial, **oauth}

    def body(self) -> Json:
        data = self.cleaned_data
        secret = data["client_secret"] or (data["base"].get("oauth") or {}).get("client_secret")
        oauth = {name: value for name in _OAUTH if (value := data[name])} | {"client_secret": secret}
        body = {name: data[name] or None for name in ("credential", "token_header", "signed_caller")}
        return {
            **data["base"],
            **body,
            "oauth": oauth if data["credential"] in ("client_credentials", "personal_oauth") else None,
        }


@requires(Ability.ADMINISTER)
def credential(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    stored = draft_snapshot().require("upstreams", name)
    if not (stored.get("url") or stored.get("openapi")):
        raise Refused(f"{name} is not reached over HTTP, so it has no credential to choose.")
    form = CredentialForm(posted(request), stored=stored)
    if form.is_valid():
        with errors_onto(form, {f"oauth.{field}": field for field in (*_OAUTH, "client_secret")}):
            try:
                save_upstream(actor=actor, name=name, body=form.body(), base=form.cleaned_data["base"])
            except Conflict as conflict:
                form.catch_up(conflict)
                raise
            messages.success(request, f"{name} is saved in the draft.")
            return redirect("upstream", name)
    callback = settings.PUBLIC_URL + reverse("connection-callback")
    return render_form(
        request, "upstreams/credential.html", form, name=name, callback=callback, public_url=settings.PUBLIC_URL
    )


urlpatterns = [path("upstreams/<str:name>/credential/", credential, name="upstream-credential")]
