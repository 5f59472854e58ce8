"""A form for live state. It carries what it showed, so that saving it undoes nothing that happened meanwhile."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django import forms

from console.web.forms.base import errors_onto
from registry.policy.errors import Conflict
from registry.policy.text import jsontext
from registry.policy.text.jsontext import Json


class LiveForm(forms.Form):
    """`shown` is the state as the page shows it. It comes back as `base`, for the service's `apply_edit`."""

    base = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, *, shown: Json, initial: Json | None = None, **options: Any) -> None:
        super().__init__(data, initial={**(initial or {}), "base": jsontext.dumps(shown)}, **options)
        self.shown = shown

    def clean_base(self) -> Json | None:
        try:
            base = jsontext.loads(self.cleaned_data["base"] or "null")
        except ValueError:
            base = False
        if base is None or isinstance(base, dict):
            return base
        self.add_error(None, "This form is damaged. Reload the page and try again.")
        return None

    def receipt(self, subject: str) -> str:
        was_stale = self.cleaned_data["base"] not in (None, self.shown)
        return f"{subject} is saved." + " What was changed since you opened the page is kept too." * was_stale

    @contextmanager
    def saving(self, names: Mapping[str, str] | None = None) -> Iterator[None]:
        """Shows refusals on the form. Once it has shown a clash, saving again replaces that value and no other."""
        with errors_onto(self, names):
            try:
                yield
            except Conflict as conflict:
                self.data = self.data.copy()  # type: ignore[attr-defined]
                self.data[self.add_prefix("base")] = jsontext.dumps(self.cleaned_data["base"] | conflict.theirs)
                raise
