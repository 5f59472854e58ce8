"""Whose credential an upstream is called with."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import include, path

from console.web.access import entry_in, requires
from console.web.forms.base import posted, render_form
from console.web.upstreams.forms import PLAIN, UpstreamForm
from console.web.upstreams.sign_in import callback_url
from registry.policy.errors import Refused
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.credentials import SIGNED_IN
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor, Scope
from registry.services.upstreams.editing import save_upstream

_KINDS = {
    "shared": "One shared credential: the upstream's headers",
    "shared_oauth": "One OAuth sign-in, made by an admin and shared by every caller",
    "client_credentials": "One token from an OAuth client credentials grant",
    "personal_token": "Each person's own token",
    "personal_oauth": "Each person's own OAuth connection",
}
_OAUTH = ("token_url", "authorize_url", "client_id", "scope", "resource", "issuer")


def _text(label: str, help_text: str = "") -> forms.CharField:
    return forms.CharField(label=label, required=False, help_text=help_text, widget=forms.TextInput(PLAIN))


class CredentialForm(UpstreamForm):
    credential = forms.ChoiceField(label="Call it with", choices=list(_KINDS.items()), widget=forms.RadioSelect)
    token_header = _text("Header for the token", "By default Authorization, as a bearer token.")
    token_url = _text("Token URL", "Blank to discover it.")
    authorize_url = _text("Authorisation URL", "Blank to discover it.")
    client_id = _text("Client ID", "Blank to let Toolweir register itself.")
    client_secret = forms.CharField(
        required=False,
        help_text="Stored encrypted. Leave it blank to keep the present one.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )
    scope = _text("Scope", "The most to ask for. Blank for what the server says that it needs.")
    issuer = _text("Issuer", "Sign-ins must come from this authorisation server.")
    resource = _text("Resource", "Blank to discover it, or for none with URLs given by hand.")
    signed_caller = forms.BooleanField(label="Also send a signed statement of who calls", required=False)
    private_payloads = forms.BooleanField(label="Keep arguments and results to each person", required=False)

    def __init__(self, data: Any, *, stored: Json) -> None:
        super().__init__(data, stored=stored)
        for name in ("prefix", "unprefixed", "timeout", "uncaptured"):
            del self.fields[name]
        oauth = {name: stored.get("oauth", {}).get(name) for name in _OAUTH}
        self.initial = {"credential": "shared", **self.initial, **oauth}

    @property
    def field_names(self) -> dict[str, str]:
        return {f"oauth.{field}": field for field in (*_OAUTH, "client_secret")}

    def body(self) -> Json:
        data = self.cleaned_data
        oauth = {name: value for name in _OAUTH if (value := data[name])}
        kept = data["client_id"] and (data["base"].get("oauth") or {}).get("client_secret")
        if secret := data["client_secret"] or kept:
            oauth["client_secret"] = secret
        body = {
            name: data[name] or None for name in ("credential", "token_header", "signed_caller", "private_payloads")
        }
        return {
            **data["base"],
            **body,
            "oauth": oauth if oauth and data["credential"] in ("client_credentials", *SIGNED_IN) else None,
        }


@requires(Ability.ADMINISTER, scope=Scope.TEAMS, over=entry_in("upstreams"))
def credential(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    stored = draft_snapshot().require("upstreams", name)
    if not (stored.get("url") or stored.get("openapi")):
        raise Refused(f"{name} is not reached over HTTP, so it has no credential to choose.")
    form = CredentialForm(posted(request), stored=stored)
    if form.is_valid():
        with form.saving():
            save_upstream(actor=actor, name=name, body=form.body(), base=form.cleaned_data["base"])
            messages.success(request, f"{name} is saved in the draft.")
            is_shared_sign_in = form.cleaned_data["credential"] == "shared_oauth"
            return redirect("upstream-connection" if is_shared_sign_in else "upstream", name)
    return render_form(
        request, "upstreams/credential.html", form, name=name, callback=callback_url(), public_url=settings.PUBLIC_URL
    )


urlpatterns = [
    path("upstreams/<str:name>/credential/", credential, name="upstream-credential"),
    path("", include("console.web.upstreams.sign_in")),
]
