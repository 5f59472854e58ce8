"""Controls that write their own HTML. An editor can hold hundreds, and Django's render several templates for each."""

from typing import Any

from django import forms
from django.forms.utils import flatatt
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString


def _attributes(widget: forms.Widget, name: str, attrs: dict[str, Any] | None) -> SafeString:
    return format_html(' name="{}"{}', name, flatatt(widget.build_attrs(widget.attrs, attrs)))


class Line(forms.TextInput):
    def render(self, name: str, value: Any, attrs: dict[str, Any] | None = None, renderer: Any = None) -> SafeString:
        return format_html('<input type="text" value="{}"{}>', value or "", _attributes(self, name, attrs))


class Area(forms.Textarea):
    def render(self, name: str, value: Any, attrs: dict[str, Any] | None = None, renderer: Any = None) -> SafeString:
        # A browser drops the first line end, so text that starts with one keeps it.
        return format_html("<textarea{}>\n{}</textarea>", _attributes(self, name, attrs), value or "")


class Choice(forms.Select):
    def render(self, name: str, value: Any, attrs: dict[str, Any] | None = None, renderer: Any = None) -> SafeString:
        rows = ((option, " selected" if option == (value or "") else "", label) for option, label in self.choices)
        options = format_html_join("", '<option value="{}"{}>{}</option>', rows)
        return format_html("<select{}>{}</select>", _attributes(self, name, attrs), options)
