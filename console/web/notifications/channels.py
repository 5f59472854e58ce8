"""Notification channels and the delivery log."""

import re
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import back, requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.forms.live_form import LiveForm
from console.web.layout.filters import is_filtered
from console.web.layout.paging import paginate
from registry.models import Channel, Delivery
from registry.selectors.notifications.channels import channels, deliveries, editable_fields, find_channel
from registry.services.access import Ability, Actor, Scope
from registry.services.notifications import channels as services
from registry.services.notifications.outbox import EVENTS

_FILTERS = {"channel": "channel__name", "status": "status", "event": "event"}
_WAITS_FOR_SOMEONE = ["approval.requested", "release.proposed", "run.escalated"]


class ChannelForm(forms.Form):
    name = forms.CharField(max_length=64, widget=forms.TextInput({"placeholder": "on-call", "autocomplete": "off"}))
    url = forms.CharField(
        label="URL",
        help_text="Stored encrypted. Only its host is shown again.",
        widget=forms.TextInput({"autocomplete": "off", "inputmode": "url", "spellcheck": "false"}),
    )
    addresses = forms.CharField(
        required=False,
        help_text="Separated by commas or lines. Leave it empty to mail whoever may decide.",
        widget=forms.Textarea({"rows": 2}),
    )
    events = forms.MultipleChoiceField(
        label="Send when",
        choices=lambda: [(name, event.label) for name, event in EVENTS.items()],
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one event."},
    )

    def __init__(self, data: Any, *, kind: str, **options: Any) -> None:
        super().__init__(data, **options)
        del self.fields["url" if kind == Channel.Kind.EMAIL else "addresses"]

    def clean_addresses(self) -> list[str]:
        return re.findall(r"[^\s,;]+", self.cleaned_data["addresses"])


class ChannelEditForm(ChannelForm, LiveForm):
    enabled = forms.BooleanField(label="Switched on", required=False)

    def __init__(self, data: Any, channel: Channel) -> None:
        shown = editable_fields(channel)
        initial = shown | {"addresses": ", ".join(channel.address_list)}
        super().__init__(data, kind=channel.kind, shown=shown, initial=initial)
        if url := self.fields.get("url"):
            url.required, url.help_text = False, f"Leave it empty to keep the stored one, at {channel.origin}."


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
def channel_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    wanted = {column: value for name, column in _FILTERS.items() if (value := request.GET.get(name))}
    found = list(channels(teams := actor.teams_for(Ability.ADMINISTER)))
    context = {
        "channels": found,
        "names": [channel.name for channel in found],
        "page": paginate(request, deliveries(teams).filter(**wanted)),
        "filtered": is_filtered(request),
        "statuses": dict(Delivery.Status.choices),
        "events": list(EVENTS),
    }
    return render(request, "notifications/list.html", context)


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
def add_channel(request: HttpRequest, actor: Actor) -> HttpResponse:
    kind = asked if (asked := request.GET.get("kind", "")) in Channel.Kind.values else Channel.Kind.SLACK.value
    form = ChannelForm(posted(request), kind=kind, initial={"events": _WAITS_FOR_SOMEONE})
    if form.is_valid():
        with errors_onto(form):
            channel, secret = services.create_channel(actor=actor, kind=kind, **form.cleaned_data)
            if secret:
                return render(request, "notifications/secret.html", {"channel": channel, "secret": secret})
            messages.success(request, f"The channel {channel.name} is added. Send a test to check it.")
            return redirect("channel", channel.pk)
    context = {"kind": kind, "kinds": Channel.Kind.choices, "sends_email": settings.SENDS_EMAIL}
    return render_form(request, "notifications/add.html", form, **context)


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
def channel_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    channel = find_channel(pk, actor.teams_for(Ability.ADMINISTER))
    form = ChannelEditForm(posted(request), channel)
    if form.is_valid():
        with form.saving():
            services.update_channel(actor=actor, channel_id=pk, **form.cleaned_data)
            messages.success(request, form.receipt("The channel"))
            return redirect("channel", pk)
    recent = deliveries().filter(channel=channel)[:10]
    return render_form(request, "notifications/detail.html", form, channel=channel, recent=recent)


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
@require_POST
def try_channel(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    for sent in services.send_test(actor=actor, channel_id=pk):
        test = f"The test to {sent.recipient or sent.channel.name}"
        if sent.status == Delivery.Status.SENT:
            messages.success(request, f"{test} was sent. {sent.detail}")
        else:
            messages.error(request, f"{test} failed. {sent.detail}")
    return redirect("channel", pk)


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
@require_POST
def replace_secret(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    secret = services.replace_secret(actor=actor, channel_id=pk)
    return render(request, "notifications/secret.html", {"channel": find_channel(pk), "secret": secret})


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
@require_POST
def delete(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    services.delete_channel(actor=actor, channel_id=pk)
    messages.success(request, "The channel is deleted.")
    return redirect("notifications")


@requires(Ability.ADMINISTER, scope=Scope.TEAMS)
@require_POST
def retry(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    services.retry_delivery(actor=actor, delivery_id=pk)
    messages.success(request, "It will be tried again in a moment.")
    return back(request, "/notifications/")


urlpatterns = [
    path("notifications/", channel_list, name="notifications"),
    path("notifications/add/", add_channel, name="channel-add"),
    path("notifications/<int:pk>/", channel_page, name="channel"),
    path("notifications/<int:pk>/test/", try_channel, name="channel-test"),
    path("notifications/<int:pk>/secret/", replace_secret, name="channel-secret"),
    path("notifications/<int:pk>/delete/", delete, name="channel-delete"),
    path("notifications/deliveries/<int:pk>/retry/", retry, name="delivery-retry"),
]
