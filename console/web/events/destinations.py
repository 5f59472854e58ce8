"""Where the event feed is pushed, and how each destination is doing."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.forms.live_form import LiveForm
from registry.models import Destination
from registry.selectors.events.progress import destinations, editable_fields, find_destination, lag_behind
from registry.services.access import Ability, Actor
from registry.services.events import destinations as services
from registry.services.events.reading import NOW

_PASTED = {"autocomplete": "off", "spellcheck": "false"}


class DestinationForm(forms.Form):
    name = forms.CharField(max_length=64, widget=forms.TextInput({"placeholder": "siem", "autocomplete": "off"}))
    url = forms.CharField(
        label="URL",
        help_text="For Splunk and OTLP, the usual path is added to a bare host. Only the host is shown again.",
        widget=forms.TextInput({**_PASTED, "inputmode": "url"}),
    )
    token = forms.CharField(
        required=False,
        help_text="Sent as a bearer or Splunk token, unless it names its scheme, as in “Basic …”. Stored encrypted.",
        widget=forms.PasswordInput(_PASTED),
    )
    payloads = forms.BooleanField(
        label="Send arguments and results too",
        required=False,
        help_text="Whoever can read the collector can then read them.",
    )


class NewDestinationForm(DestinationForm):
    kind = forms.ChoiceField(label="Format", choices=[(kind.value, kind.label) for kind in services.KINDS])
    after = forms.ChoiceField(
        label="Start with", required=False, choices=[("", "The oldest event that is kept"), (NOW, "What happens next")]
    )
    field_order = ["name", "kind", "url", "token", "after"]


class DestinationEditForm(DestinationForm, LiveForm):
    enabled = forms.BooleanField(label="Switched on", required=False, help_text="While it is off, its events wait.")
    after = forms.CharField(
        label="Move the cursor to",
        required=False,
        help_text="0 sends everything again, and “now” skips what is waiting. Leave it empty to go on.",
    )

    def __init__(self, data: Any, destination: Destination) -> None:
        super().__init__(data, shown=editable_fields(destination), initial=editable_fields(destination))
        self.fields["url"].required = False
        self.fields["url"].help_text = f"Leave it empty to keep the stored one, at {destination.origin}."
        self.fields["token"].help_text = "Leave it empty to keep the stored one."

    def clean_token(self) -> str | None:
        return self.cleaned_data["token"] or None

    def clean_after(self) -> str | None:
        return self.cleaned_data["after"] or None


@requires(Ability.ADMINISTER)
def destination_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    rows = [(it, lag_behind(it.cursor)) for it in destinations()]
    return render(request, "events/list.html", {"rows": rows, "address": f"{settings.PUBLIC_URL}/api/v1/events/"})


@requires(Ability.ADMINISTER)
def add_destination(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = NewDestinationForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            made = services.create_destination(actor=actor, **form.cleaned_data)
            messages.success(request, f"The destination {made.name} is added. Sending starts in a few seconds.")
            return redirect("destinations")
    return render_form(request, "events/add.html", form)


@requires(Ability.ADMINISTER)
def destination_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    destination = find_destination(pk)
    form = DestinationEditForm(posted(request), destination)
    if form.is_valid():
        with form.saving():
            services.update_destination(actor=actor, destination_id=pk, **form.cleaned_data)
            messages.success(request, form.receipt("The destination"))
            return redirect("destinations")
    rows = [(destination, lag_behind(destination.cursor))]
    return render_form(request, "events/detail.html", form, destination=destination, rows=rows)


@requires(Ability.ADMINISTER)
@require_POST
def delete(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    services.delete_destination(actor=actor, destination_id=pk)
    messages.success(request, "The destination is deleted.")
    return redirect("destinations")


urlpatterns = [
    path("destinations/", destination_list, name="destinations"),
    path("destinations/add/", add_destination, name="destination-add"),
    path("destinations/<int:pk>/", destination_page, name="destination"),
    path("destinations/<int:pk>/delete/", delete, name="destination-delete"),
]
