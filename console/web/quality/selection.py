"""Selection tests: the cases, and how the draft does on them."""

import base64
from itertools import islice
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import path
from django.views.decorators.http import require_POST

from console.downloads import csv_download
from console.web.access import back, requires
from console.web.forms.base import errors_onto, render_form
from console.web.forms.notices import is_htmx
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate, whole_number
from registry.outside.language_model import ModelEndpoint
from registry.policy.errors import Invalid
from registry.policy.quality.case_files import MAX_BYTES, MAX_REQUEST, Case, read_cases, require_csv, resolved
from registry.policy.text.encodings import ENCODINGS, detect
from registry.policy.text.spreadsheets import csv_lines
from registry.selectors.quality.selection import cases, names_by_key, present_run
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor
from registry.services.quality.selection import add_cases, checked_cases, delete_cases, start_run

_ROWS_SHOWN = 10


def _roles() -> list[tuple[str, str]]:
    return [(name, name) for name in draft_snapshot().roles]


class CaseForm(forms.Form):
    role = forms.ChoiceField(choices=_roles)
    request = forms.CharField(label="When asked", max_length=MAX_REQUEST)
    tool = forms.CharField(
        label="It should pick",
        widget=forms.TextInput({"class": "mono", "placeholder": "tool_name", "list": "tool-names"}),
    )

    def clean_tool(self) -> str:
        try:
            return resolved([Case("", self.cleaned_data["tool"])], names_by_key(draft_snapshot()))[0].tool
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None

    def cases(self) -> list[Case]:
        return [Case(**self.cleaned_data)]


class ImportForm(forms.Form):
    role = forms.ChoiceField(choices=_roles, label="Role, where a row names none")
    file = forms.FileField(
        label="CSV with the columns request and tool", widget=forms.FileInput({"accept": ".csv,.tsv,.txt"})
    )

    def clean_file(self) -> bytes:
        data: bytes = self.cleaned_data["file"].read(MAX_BYTES + 1)
        try:
            require_csv(data)
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None
        return data

    def cases(self) -> list[Case]:
        return read_cases(self.cleaned_data["file"])


class PreviewForm(forms.Form):
    """It carries the file's bytes, so that they can be read again in another encoding and nothing is stored."""

    content = forms.CharField(widget=forms.HiddenInput)
    encoding = forms.ChoiceField(choices=ENCODINGS.items())
    role = forms.ChoiceField(choices=_roles, label="Role, where a row names none")

    def clean_content(self) -> bytes:
        try:
            return base64.urlsafe_b64decode(self.cleaned_data["content"])
        except ValueError:
            raise forms.ValidationError("This form is damaged. Choose the file again.") from None

    def cases(self) -> list[Case]:
        return read_cases(self.cleaned_data["content"], self.cleaned_data["encoding"])


def _preview(request: HttpRequest, actor: Actor, form: PreviewForm, rival: str = "") -> HttpResponse:
    found: list[Case] = []
    if form.is_valid():
        with errors_onto(form):
            found = form.cases()
            if "import" in request.POST:
                return _save(request, actor, found, form.cleaned_data["role"])
            checked_cases(found, form.cleaned_data["role"])
    affected = (case for case in found[_ROWS_SHOWN:] if not case.request.isascii())
    shown = [*found[:_ROWS_SHOWN], *islice(affected, _ROWS_SHOWN // 2)]
    return render_form(request, "quality/import.html", form, cases=found, shown=shown, rival=ENCODINGS.get(rival))


def _save(request: HttpRequest, actor: Actor, found: list[Case], role: str) -> HttpResponse:
    count = add_cases(actor=actor, cases=found, role=role)
    messages.success(request, f"{count:,} case{pluralize(count)} saved.")
    return redirect("selection")


@requires(Ability.VIEW, post=Ability.EDIT)
def selection_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    if "content" in request.POST:
        return _preview(request, actor, PreviewForm(request.POST))
    typed = CaseForm(request.POST if "request" in request.POST else None)
    is_a_file = "import" in request.POST or "preview" in request.POST
    imported = ImportForm(request.POST if is_a_file else None, request.FILES or None, "import-%s")
    if "preview" in request.POST and imported.is_valid():
        data, role = imported.cleaned_data["file"], imported.cleaned_data["role"]
        detected = detect(data)
        fields = {"content": base64.urlsafe_b64encode(data).decode(), "encoding": detected.encoding, "role": role}
        return _preview(request, actor, PreviewForm(fields), detected.rival)
    for form in (typed, imported):
        if form.is_valid():
            with errors_onto(form):
                return _save(request, actor, form.cases(), form.cleaned_data["role"])
    found = cases(role=request.GET.get("role", ""), search=search_text(request))
    context = {"typed": typed, "imported": imported, "page": paginate(request, found), **_card_context()}
    context["newest"] = found.order_by("-pk").values_list("pk", flat=True).first()
    draft = draft_snapshot()
    context |= {"roles": list(draft.roles), "tool_names": [tool.name for tool in draft.tools.values()], "in_full": True}
    return render(request, "quality/selection.html", context, status=422 if typed.errors or imported.errors else 200)


def _card_context() -> dict[str, Any]:
    return {"run": present_run(), "has_cases": cases().exists(), "model": ModelEndpoint.label()}


@requires(Ability.VIEW, post=Ability.EDIT)
def card(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "POST":
        start_run(actor=actor, judged_by=request.POST.get("judge", "ranker"))
        if not is_htmx(request):
            return back(request, "/quality/tests/")
    return render(request, "quality/score.html", {**_card_context(), "in_full": "in_full" in request.GET})


@requires(Ability.EDIT)
@require_POST
def delete(request: HttpRequest, actor: Actor, pk: int | None = None) -> HttpResponse:
    chosen = cases(role=request.GET.get("role", ""), search=search_text(request))
    if newest := whole_number(request, "up_to"):  # What a colleague added after the page was drawn stays.
        chosen = chosen.filter(pk__lte=newest)
    count = delete_cases(actor=actor, cases=chosen if pk is None else chosen.filter(pk=pk))
    messages.success(request, f"{count:,} case{pluralize(count)} deleted.")
    return back(request, "/quality/tests/")


@requires(Ability.VIEW)
def export(request: HttpRequest, actor: Actor) -> HttpResponse:
    rows = ({"request": it.request, "tool": it.tool_key, "role": it.role} for it in cases().order_by("pk"))
    return csv_download("toolweir-selection-cases", csv_lines(["request", "tool", "role"], rows))


urlpatterns = [
    path("quality/tests/", selection_page, name="selection"),
    path("quality/tests/score/", card, name="selection-card"),
    path("quality/tests/export/", export, name="selection-export"),
    path("quality/tests/delete/", delete, name="selection-delete-all"),
    path("quality/tests/<int:pk>/delete/", delete, name="selection-delete"),
]
