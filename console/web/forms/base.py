"""How forms look, and how a service's refusal gets back onto the form that caused it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.forms import BaseForm
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from registry.policy.errors import Conflict, Invalid, Refused
from registry.policy.text import jsontext


class Renderer(TemplatesSetting):
    form_template_name = "components/form.html"
    field_template_name = "components/field.html"


@contextmanager
def errors_onto(form: BaseForm, names: Mapping[str, str] | None = None) -> Iterator[None]:
    """Show an Invalid or Refused raised in the block on `form`. `names` maps a service's fields to the form's."""
    try:
        yield
    except Invalid as error:
        for name, text in error.fields.items():
            field = _field_for(form, name, names or {})
            form.add_error(field, text if field or not name else f"{name}: {text}")
        if not error.fields:
            form.add_error(None, str(error))
    except Refused as error:
        form.add_error(None, str(error))
        for name, value in (error.theirs if isinstance(error, Conflict) else {}).items():
            field = _field_for(form, name, names or {})
            shown = "empty" if value in (None, "") else value if isinstance(value, str) else jsontext.dumps(value)
            form.add_error(field, f"Someone else changed {'this' if field else name}. It is now: {shown}")


def _field_for(form: BaseForm, dotted: str, names: Mapping[str, str]) -> str | None:
    parts = dotted.split(".")
    candidates = (names.get(dotted), dotted, "_".join(parts), parts[0], parts[-1])
    return next((name for name in candidates if name in form.fields), None)


def render_form(request: HttpRequest, template: str, form: BaseForm, /, **context: Any) -> HttpResponse:
    """Render a page with `form`, as 422 when the form has errors."""
    return render(request, template, {"form": form, **context}, status=422 if form.errors else 200)


def posted(request: HttpRequest) -> QueryDict | None:
    """The data to bind a form to: None unless this is a submission."""
    return request.POST if request.method == "POST" else None
