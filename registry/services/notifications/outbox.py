"""The events that people can be told about, and the outbox that they are written to."""

from collections.abc import Collection
from dataclasses import dataclass

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Q
from django.utils import timezone

from registry.models import Channel, Delivery
from registry.policy.text.jsontext import Json, dumps, storable
from registry.services.access import GROUPS, Ability

MAX_TITLE = 200
MAX_TEXT = 2500


@dataclass(frozen=True)
class Event:
    label: str
    deciders: Ability
    """Who is emailed by a channel that lists no addresses."""


EVENTS: dict[str, Event] = {
    "approval.requested": Event("A call waits for approval", Ability.REVIEW),
    "approval.approved": Event("A request is approved", Ability.REVIEW),
    "approval.rejected": Event("A request is rejected", Ability.REVIEW),
    "release.proposed": Event("A release waits for a second person", Ability.REVIEW),
    "release.decided": Event("A proposed release is approved or rejected", Ability.PUBLISH),
    "access.requested": Event("Someone asks for a role or a tool", Ability.REVIEW),
    "access.decided": Event("Access is granted, refused or revoked", Ability.REVIEW),
    "run.escalated": Event("A run waits for a person", Ability.REVIEW),
    "budget.warning": Event("A budget is nearly used", Ability.ADMINISTER),
}


def announce(
    *, event: str, title: str, text: str, link: str, data: Json, group: str = "", teams: Collection[str | None] = ()
) -> None:
    """Call inside the transaction that makes the event true. It only writes rows: a sweep sends them.

    `link` is a console URL or path. `group` narrows the people who may decide to that group's members.
    `teams` own what it is about: their channels get it, as well as the installation's.
    """
    deciders, owning = EVENTS[event].deciders, [team for team in teams if team]
    for channel in Channel.objects.filter(enabled=True, team__in=["", *owning]):
        if event in channel.event_names:
            recipients = recipients_of(channel, deciders, group, owning)
            enqueue(channel, recipients, event=event, title=title, text=text, link=link, data=data)


def recipients_of(channel: Channel, deciders: Ability, group: str = "", teams: Collection[str] = ()) -> list[str]:
    """An email channel's addresses. A webhook has one receiver, with no address."""
    if channel.kind != Channel.Kind.EMAIL:
        return [""]
    if listed := channel.address_list:
        return listed
    able = [name for name, abilities in GROUPS.items() if deciders in abilities]
    within = Q(memberships__team__in=[channel.team] if channel.team else teams, memberships__group__in=able)
    people = User.objects.filter(within if channel.team else within | Q(groups__name__in=able), is_active=True).exclude(
        email=""
    )
    if group:
        people = people.filter(groups__name=group)
    return sorted(set(people.values_list("email", flat=True)))


def enqueue(
    channel: Channel, recipients: list[str], *, event: str, title: str, text: str, link: str, data: Json
) -> list[Delivery]:
    """A row for each recipient, so that one bad address neither stops nor repeats the others' mail."""
    notice = {
        "channel": channel,
        "event": event,
        "title": storable(" ".join(title.split()), MAX_TITLE),
        "text": storable(text, MAX_TEXT),
        "link": settings.PUBLIC_URL + link if link.startswith("/") else link,
        "data": dumps(data),
    }
    rows = [Delivery(recipient=recipient, due_at=timezone.now(), **notice) for recipient in recipients]
    nobody = "Nobody who may decide has an email address. Add one under People, or list addresses in the channel."
    return Delivery.objects.bulk_create(rows or [Delivery(status=Delivery.Status.SKIPPED, detail=nobody, **notice)])
