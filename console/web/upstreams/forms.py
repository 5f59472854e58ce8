"""The forms that connect and edit upstreams. None takes a command: that comes only from the server's operator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from console.web.forms.base import errors_onto
from registry.policy.errors import Conflict, Invalid
from registry.policy.text import jsontext
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.credentials import SIGNED_IN
from registry.upstreams.catalog import MAX_CATALOG_BYTES, read_catalog

_SPARE_HEADERS = 3
_WHO_SIGNS_IN = {
    "personal_oauth": "Each person, with their own account. Yours lists the tools.",
    "shared_oauth": "You, once. Every agent then acts there as that account.",
    "shared": "Nobody. Send a key in the headers below.",
}
PLAIN = {"autocomplete": "off", "spellcheck": "false"}


class UpstreamForm(forms.Form):
    """`stored` is the entry being edited, which holds references to secrets and never their values."""

    name = forms.CharField(
        max_length=64,
        help_text="Short and lasting: it starts each tool's key and permission.",
        widget=forms.TextInput({"autofocus": True, "placeholder": "tracker", **PLAIN}),
    )
    prefix = forms.CharField(  # type: ignore[assignment]  # The metaclass moves it to `fields`.
        required=False,
        help_text="Starts each served tool name. By default, the name and an underscore.",
        widget=forms.TextInput(PLAIN),
    )
    unprefixed = forms.BooleanField(label="Serve the original names, with no prefix", required=False)
    timeout = forms.FloatField(label="Timeout in seconds", required=False, help_text="For each call. By default 30.")
    uncaptured = forms.BooleanField(label="Do not log its arguments and results", required=False)
    base = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any = None, files: Any = None, *, stored: Json | None = None) -> None:
        self.stored = stored or {}
        initial = {**self.stored, "unprefixed": self.stored.get("prefix") == "", "base": jsontext.dumps(self.stored)}
        super().__init__(data, files, initial=initial | {"uncaptured": self.stored.get("capture") is False})
        del self.fields["name" if stored else "base"]

    def clean_base(self) -> Json:
        try:
            base = jsontext.loads(self.cleaned_data["base"])
        except ValueError:
            base = None
        if not isinstance(base, dict) or not isinstance(base.get("headers", {}), dict):
            self.add_error(None, "This form is damaged. Reload the page and try again.")
            return {}
        return base

    @property
    def field_names(self) -> dict[str, str]:
        """Where the service's complaints belong."""
        return {}

    def body(self) -> Json:
        data = self.cleaned_data
        prefix = "" if data["unprefixed"] else data["prefix"] or None
        return {**data.get("base", {}), "prefix": prefix, "timeout": data["timeout"], "capture": not data["uncaptured"]}

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Shows on the form what the block's service refuses."""
        with errors_onto(self, self.field_names):
            try:
                yield
            except Conflict as conflict:
                self._catch_up(conflict)
                raise

    def _catch_up(self, conflict: Conflict) -> None:
        """The person has now been shown the other's values, so saving again replaces those and no others."""
        base = self.cleaned_data["base"]
        for dotted, value in conflict.theirs.items():
            field, _, inner = dotted.partition(".")
            within = base.setdefault(field, {}) if inner else base
            within.pop(inner or field, None)
            if value is not None:
                within[inner or field] = value
        self.data = {**{name: self.data.get(name) for name in self.data}, "base": jsontext.dumps(base)}


class HeadersForm(UpstreamForm):
    def __init__(self, *args: Any, stored: Json | None = None) -> None:
        super().__init__(*args, stored=stored)
        names = [*self.stored.get("headers", ()), *[""] * _SPARE_HEADERS]
        while f"header_{len(names)}" in self.data and len(names) < 200:
            names.append("")
        self.rows = range(len(names))
        for row, name in enumerate(names):
            example = not row and not name
            name_attrs = {"aria-label": f"Name of header {row + 1}", "placeholder": "Authorization" if example else ""}
            value_attrs = {
                "aria-label": f"Value of header {row + 1}",
                "placeholder": "Stored. Leave blank to keep it" if name else "Bearer …" if example else "",
                "autocomplete": "new-password",
            }
            self.fields[f"header_{row}"] = forms.CharField(
                required=False, initial=name, widget=forms.TextInput(name_attrs | PLAIN)
            )
            # Only what was typed into this very submission comes back, when it fails.
            self.fields[f"secret_{row}"] = forms.CharField(
                required=False, widget=forms.PasswordInput(value_attrs, render_value=True)
            )

    def header_rows(self) -> list[tuple[forms.BoundField, forms.BoundField]]:
        return [(self[f"header_{row}"], self[f"secret_{row}"]) for row in self.rows]

    def clean(self) -> Json:
        data = self.cleaned_data
        kept = {name.lower(): value for name, value in data.get("base", {}).get("headers", {}).items()}
        headers: dict[str, str] = {}
        for row in self.rows:
            name, value = data.get(f"header_{row}", "").removesuffix(":"), data.get(f"secret_{row}", "")
            if value and not name:
                self.add_error(f"header_{row}", "Name the header that this value belongs to.")
            elif name.lower() in map(str.lower, headers):
                self.add_error(f"header_{row}", "This header is given twice. Keep one.")
            elif name and not value and name.lower() not in kept:
                self.add_error(f"secret_{row}", "Give a value, or clear the header's name.")
            elif name:
                headers[name] = value or kept[name.lower()]
        return {**data, "headers": headers}

    @property
    def field_names(self) -> dict[str, str]:
        return {f"headers.{self.cleaned_data.get(f'header_{row}')}": f"secret_{row}" for row in self.rows}

    def body(self) -> Json:
        return {**super().body(), "headers": self.cleaned_data["headers"]}


class ServerForm(HeadersForm):
    url = forms.CharField(
        label="URL",
        help_text="A login or a query string in it is stored encrypted, and shown as ${NAME} from then on.",
        widget=forms.TextInput({"placeholder": "https://example.com/mcp", "inputmode": "url", **PLAIN}),
    )
    transport = forms.ChoiceField(
        required=False, choices=[("auto", "Detect"), ("http", "Streamable HTTP"), ("sse", "Legacy SSE")]
    )
    credential = forms.ChoiceField(
        label="Who signs in", required=False, choices=list(_WHO_SIGNS_IN.items()), widget=forms.RadioSelect
    )
    client_id = forms.CharField(label="Client ID", required=False, widget=forms.TextInput(PLAIN))
    client_secret = forms.CharField(
        required=False, widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True)
    )

    def __init__(self, *args: Any, stored: Json | None = None) -> None:
        super().__init__(*args, stored=stored)
        if stored:  # From then on they have a page of their own.
            for name in ("credential", "client_id", "client_secret"):
                del self.fields[name]

    @property
    def field_names(self) -> dict[str, str]:
        return super().field_names | {"oauth": "client_id"}

    @property
    def signs_in(self) -> bool:
        return self.cleaned_data.get("credential") in SIGNED_IN

    def ask_who_signs_in(self) -> None:
        self.data = {**{name: self.data.get(name) for name in self.data}, "credential": "personal_oauth"}

    def body(self) -> Json:
        data = self.cleaned_data
        client = {name: value for name in ("client_id", "client_secret") if (value := data.get(name))}
        return {
            **super().body(),
            **({"credential": data["credential"], "oauth": client or None} if self.signs_in else {}),
            "url": data["url"],
            "transport": data["transport"] or None,
        }


class CatalogForm(UpstreamForm):
    catalog = forms.FileField(
        label="Catalog file",
        help_text=f"A saved answer to tools/list, as JSON, of up to {MAX_CATALOG_BYTES >> 20} MiB.",
        widget=forms.FileInput({"accept": ".json,application/json"}),
    )

    def __init__(self, *args: Any, stored: Json | None = None) -> None:
        super().__init__(*args, stored=stored)
        del self.fields["timeout"]
        self.initial.pop("catalog", None)
        if stored:
            self.fields["catalog"].required = False
            self.fields["catalog"].help_text = "Optional. What differs in a newer file will wait in the inbox."
        self.content = b""

    def clean_catalog(self) -> str | None:
        upload: UploadedFile[bytes] | None = self.cleaned_data["catalog"]
        if not upload:
            return None
        self.content = upload.read(MAX_CATALOG_BYTES + 1)
        try:
            read_catalog(self.content)
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None
        return jsontext.storable(upload.name or "catalog.json")

    def body(self) -> Json:
        self.cleaned_data["timeout"] = self.stored.get("timeout")
        body = super().body()
        # A newer upload keeps the first one's label: another would count as another server.
        if self.content and (not self.stored or self.stored.get("from_operator")):
            body["catalog"] = self.cleaned_data["catalog"]
        return body
