"""Notification channels. They are live state: no release carries one, and `export` leaves them out."""

import base64
import re
import secrets
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import connections, transaction
from django.utils import timezone

from registry.encryption import decrypt, encrypt
from registry.models import Channel, Delivery
from registry.outside.receivers import NO_MAIL
from registry.policy.config.fields import AGENT_NAME_PATTERN, AGENT_NAME_RULE
from registry.policy.errors import Invalid, Refused, did_you_mean
from registry.policy.notifications.messages import SECRET_PREFIX
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.upstreams.variables import origin_of
from registry.selectors.notifications.channels import deliveries, editable_fields, find_channel, find_delivery
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.edits import apply_edit
from registry.services.notifications.deliveries import TEST_EVENT, attempt, claim
from registry.services.notifications.outbox import EVENTS, enqueue
from registry.services.releases.state import policy_lock
from registry.services.teams.ownership import team_to_add_to
from registry.upstreams.net.egress import check_url

MAX_ADDRESSES = 20
MAX_URL = 2000


def create_channel(
    *, actor: Actor, name: str, kind: str, events: Collection[str], url: str = "", addresses: Collection[str] = ()
) -> tuple[Channel, str | None]:
    """Returns the channel and, for a signed webhook, its secret, which is never shown again."""
    team = team_to_add_to(actor, Ability.ADMINISTER) or ""
    if kind == Channel.Kind.EMAIL and not settings.SENDS_EMAIL:
        raise Invalid(fields={"kind": NO_MAIL})
    if kind != Channel.Kind.EMAIL and not url.strip():
        raise Invalid(fields={"url": "Give the webhook's URL."})
    channel = Channel(kind=kind, team=team, created_by=actor.name)
    secret = _new_secret() if kind == Channel.Kind.WEBHOOK else None
    if secret:
        channel.sealed = encrypt({"secret": secret})
    with policy_lock():
        _save(channel, name=name, events=events, url=url, addresses=addresses)
        record(actor, "channel.created", channel.name, kind=channel.kind, after=_described(channel))
    return find_channel(channel.pk), secret


def update_channel(
    *,
    actor: Actor,
    channel_id: int,
    name: str | None = None,
    events: Collection[str] | None = None,
    url: str | None = None,
    addresses: Collection[str] | None = None,
    enabled: bool | None = None,
    base: Json | None = None,
) -> Channel:
    """Whatever is None or the same as in `base` stays, and so does the URL if it is empty."""
    actor.require_somewhere(Ability.ADMINISTER)
    with policy_lock():
        channel = find_channel(channel_id, actor.teams_for(Ability.ADMINISTER))
        before = _described(channel)
        mine = {"name": name, "events": events, "addresses": addresses, "enabled": enabled}
        wanted = apply_edit(f"the channel {channel.name}", now=editable_fields(channel), mine=mine, base=base)
        channel.enabled = wanted.pop("enabled")
        _save(channel, url=url or "", **wanted)
        record(actor, "channel.edited", channel.name, before=before, after=_described(channel), new_url=bool(url))
    return channel


def replace_secret(*, actor: Actor, channel_id: int) -> str:
    actor.require_somewhere(Ability.ADMINISTER)
    with policy_lock():
        channel, secret = find_channel(channel_id, actor.teams_for(Ability.ADMINISTER)), _new_secret()
        if channel.kind != Channel.Kind.WEBHOOK:
            raise Refused(f"{channel.name} is not a signed webhook, so it has no secret.")
        channel.sealed = encrypt(decrypt(channel.sealed) | {"secret": secret})
        channel.save(update_fields=["sealed"])
        record(actor, "channel.secret_replaced", channel.name)
    return secret


def delete_channel(*, actor: Actor, channel_id: int) -> None:
    """Its delivery log goes too."""
    actor.require_somewhere(Ability.ADMINISTER)
    with policy_lock():
        channel = find_channel(channel_id, actor.teams_for(Ability.ADMINISTER))
        record(actor, "channel.deleted", channel.name, before=_described(channel))
        channel.delete()


def send_test(*, actor: Actor, channel_id: int) -> list[Delivery]:
    """One attempt, made now. An email channel with no addresses mails the person who asks."""
    actor.require_somewhere(Ability.ADMINISTER)
    with transaction.atomic():
        channel = find_channel(channel_id, actor.teams_for(Ability.ADMINISTER))
        own = [actor.user.email] if actor.user and actor.user.email else []
        recipients = (channel.address_list or own) if channel.kind == Channel.Kind.EMAIL else [""]
        if not recipients:
            raise Refused("The test would go to you, and you have no email address. Add one under People.")
        text = f"{actor.name} sent this test of the channel {channel.name}."
        link = f"/notifications/{channel.pk}/"
        rows = enqueue(
            channel, recipients, event=TEST_EVENT, title="A test from Toolweir", text=text, link=link, data={}
        )
        claimed = [row for row in rows if claim(row)]
        record(actor, "channel.tested", channel.name)
    with ThreadPoolExecutor(len(claimed)) as threads:
        list(threads.map(_attempt_on_thread, claimed))
    return list(deliveries().filter(pk__in=[row.pk for row in rows]))


@transaction.atomic
def retry_delivery(*, actor: Actor, delivery_id: int) -> Delivery:
    actor.require_somewhere(Ability.ADMINISTER)
    delivery = find_delivery(delivery_id, actor.teams_for(Ability.ADMINISTER))
    as_read = Delivery.objects.filter(pk=delivery.pk, status=delivery.status, attempts=delivery.attempts)
    if not (delivery.can_retry and as_read.update(status=Delivery.Status.WAITING, due_at=timezone.now())):
        raise Refused("Only a delivery whose last attempt failed can be tried again.")
    record(actor, "delivery.retried", delivery.channel.name, delivery=delivery.pk)
    return find_delivery(delivery_id)


def _attempt_on_thread(delivery: Delivery) -> None:
    try:
        attempt(delivery)
    finally:
        connections.close_all()


def _save(channel: Channel, *, name: str, events: Collection[str], url: str, addresses: Collection[str]) -> None:
    name, url, is_email = name.strip(), url.strip(), channel.kind == Channel.Kind.EMAIL
    addresses = list({address.strip().lower(): address.strip() for address in addresses}.values())
    problems = {
        "name": _name_problem(channel, name),
        "events": _events_problem(events),
        "url": url and ("An email channel has addresses, not a URL." if is_email else url_problem(url)),
        "addresses": addresses and (_addresses_problem(addresses) if is_email else "A webhook has only a URL."),
    }
    if any(problems.values()):
        raise Invalid(fields={field: str(problem) for field, problem in problems.items() if problem})
    channel.name, channel.addresses = name, dumps(addresses)
    channel.events = dumps([event for event in EVENTS if event in events])
    if url:
        channel.origin = origin_of(url)
        channel.sealed = encrypt(decrypt(channel.sealed) | {"url": url})
    channel.save()


def _name_problem(channel: Channel, name: str) -> str | None:
    if not re.fullmatch(AGENT_NAME_PATTERN, name):
        return AGENT_NAME_RULE
    if Channel.objects.filter(name=name).exclude(pk=channel.pk).exists():
        return f"There is already a channel {name!r}. Pick another name."
    return None


def _events_problem(events: Collection[str]) -> str | None:
    for event in events:
        if event not in EVENTS:
            hint = did_you_mean(event, EVENTS) or f" The events are {', '.join(EVENTS)}."
            return f"There is no event {storable(event, 80)!r}.{hint}"
    return None if events else "Choose at least one event."


def url_problem(url: str) -> str | None:
    if url != storable(url, MAX_URL):
        return f"A URL is plain text of up to {MAX_URL:,} characters. Check what was pasted."
    try:
        check_url(url, from_operator=False)
    except Invalid as error:
        return str(error)
    return None


def _addresses_problem(addresses: Collection[str]) -> str | None:
    if len(addresses) > MAX_ADDRESSES:
        return f"A channel takes up to {MAX_ADDRESSES} addresses. Use a mailing list."
    for address in addresses:
        try:
            validate_email(storable(address))
        except ValidationError:
            return f"{storable(address, 80)!r} is not an email address. Write each as name@example.com."
    return None


def _new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def _described(channel: Channel) -> Json:
    to = channel.origin or channel.address_list
    return {"name": channel.name, "enabled": channel.enabled, "events": channel.event_names, "to": to} | (
        {"team": channel.team} if channel.team else {}
    )
