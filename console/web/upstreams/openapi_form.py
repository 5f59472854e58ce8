"""The form that connects an HTTP API by its OpenAPI document."""

from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from console.web.upstreams.forms import PLAIN, HeadersForm
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.openapi.auth import KEY_LOCATIONS
from registry.policy.upstreams.openapi.document import MAX_DOCUMENT_BYTES

_SECRET_OF = {"bearer": "bearer", "basic": "password", **dict.fromkeys(("api_key", *KEY_LOCATIONS), "api_key")}
_WAYS = [
    ("", "None, or only the headers below"),
    ("bearer", "Bearer token"),
    ("basic", "User name and password"),
    ("api_key", "API key, where the document says"),
    ("header", "API key in a header"),
    ("query", "API key in the query"),
    ("cookie", "API key in a cookie"),
]


class OpenApiForm(HeadersForm):
    openapi = forms.CharField(
        label="Document URL",
        required=False,
        help_text="OpenAPI 3.0 or 3.1, or Swagger 2.0. It is read again every few minutes.",
        widget=forms.TextInput({"placeholder": "https://example.com/openapi.json", "inputmode": "url", **PLAIN}),
    )
    document = forms.FileField(
        label="Or upload the document",
        required=False,
        help_text=f"JSON or YAML, of up to {MAX_DOCUMENT_BYTES >> 20} MiB.",
        widget=forms.FileInput({"accept": ".json,.yaml,.yml"}),
    )
    base_url = forms.CharField(
        label="Base URL",
        required=False,
        help_text="Where calls go. By default, the first server that the document names.",
        widget=forms.TextInput({"placeholder": "https://example.com/api/v1", "inputmode": "url", **PLAIN}),
    )
    way = forms.ChoiceField(label="Credentials", required=False, choices=_WAYS)
    credential_name = forms.CharField(label="User or key name", required=False, widget=forms.TextInput(PLAIN))
    credential = forms.CharField(
        label="Token, password or key",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )

    def __init__(self, *args: Any, stored: Json | None = None) -> None:
        super().__init__(*args, stored=stored)
        self.content = b""
        auth = self.stored.get("auth", {})
        named = next((it for it in ("username", *KEY_LOCATIONS) if it in auth), "")
        unnamed = next((way for way, secret in _SECRET_OF.items() if secret in auth), "")
        self.initial = {
            **self.initial,
            "way": "basic" if named == "username" else named or unnamed,
            "credential_name": auth.get(named),
        }
        if auth:
            self.fields["credential"].widget.attrs["placeholder"] = "Stored. Leave blank to keep it"
        if stored and "://" not in stored["openapi"] and "${" not in stored["openapi"]:
            self.initial["openapi"] = ""
            self.fields["openapi"].help_text = "Leave this and the upload empty to keep the present document."

    def clean(self) -> Json:
        data = super().clean()
        upload: UploadedFile[bytes] | None = data.get("document")
        self.content = upload.read(MAX_DOCUMENT_BYTES + 1) if upload else b""
        if upload and data.get("openapi", "") not in ("", self.stored.get("openapi")):
            self.add_error("openapi", "Give a URL or a file, not both.")
        elif not (upload or data.get("openapi") or self.stored or self.errors):
            self.add_error("openapi", "Give the document's URL, or upload it.")
        try:
            return {**data, "auth": _auth(data)}
        except Invalid as error:
            for field, text in error.fields.items():
                self.add_error(field, text)
            return data

    @property
    def field_names(self) -> dict[str, str]:
        names = {f"auth.{it}": "credential_name" for it in ("username", *KEY_LOCATIONS)}
        return super().field_names | names | {f"auth.{it}": "credential" for it in _SECRET_OF.values()}

    def body(self) -> Json:
        data, body = self.cleaned_data, super().body()
        document = data["openapi"] or body.get("openapi")
        return {**body, "openapi": document, "base_url": data["base_url"] or None, "auth": data["auth"]}


def _auth(data: Json) -> Json | None:
    way, name, secret = (data.get(field, "") for field in ("way", "credential_name", "credential"))
    if not way:
        if secret:
            raise Invalid(fields={"way": "Say what kind of credential this is."})
        return None
    stored = data.get("base", {}).get("auth")
    secret = secret or (stored.get(_SECRET_OF[way]) if isinstance(stored, dict) else None)
    if not (secret or (way == "basic" and name)):
        raise Invalid(fields={"credential": "Give the token, password or key."})
    if way in KEY_LOCATIONS and not name:
        raise Invalid(fields={"credential_name": "Give the name that the key is sent under."})
    named = {"username" if way == "basic" else way: name} if name and way in ("basic", *KEY_LOCATIONS) else {}
    return named | ({_SECRET_OF[way]: secret} if secret else {})
