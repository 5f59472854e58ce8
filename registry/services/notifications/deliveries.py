"""Sending what is in the outbox, at least once, and logging what came of it."""

import json
import logging
import threading
import time
from datetime import timedelta

from django.db import connections
from django.utils import timezone

from registry.encryption import decrypt
from registry.models import Channel, Delivery
from registry.outside import receivers
from registry.outside.receivers import Undelivered
from registry.policy.notifications.messages import Message, signed_headers
from registry.policy.text.jsontext import storable
from registry.selectors.notifications.channels import deliveries, due_deliveries

logger = logging.getLogger(__name__)

PAUSES = [timedelta(seconds=seconds) for seconds in (5, 15, 60, 600, 3600, 6 * 3600)]
"""After each failed attempt. The first two fall within the time for which a call is held."""
LEASE = timedelta(minutes=2)
KEPT_FOR = timedelta(days=30)
TEST_EVENT = "channel.test"

_senders: dict[int, threading.Thread] = {}
_starting = threading.Lock()


def has_due_deliveries() -> bool:
    return due_deliveries().exists()


def send_due_deliveries() -> None:
    """The periodic sweep. It starts a thread for each channel and returns, so a slow receiver delays only itself."""
    due = set(due_deliveries().values_list("channel", flat=True).distinct())
    with _starting:
        for pk in [pk for pk, thread in _senders.items() if not thread.is_alive()]:
            del _senders[pk]
        for pk in due - _senders.keys():
            _senders[pk] = threading.Thread(target=_drain, args=(pk,), name=f"channel-{pk}", daemon=True)
            _senders[pk].start()


def _drain(channel_id: int) -> None:
    try:
        queue = deliveries().filter(channel=channel_id).order_by("attempts", "pk")
        while delivery := queue.filter(due_at__lte=timezone.now()).first():
            if claim(delivery):
                attempt(delivery)
    except Exception:
        logger.exception("Sending to channel %s failed. It is tried again.", channel_id)
    finally:
        connections.close_all()


def claim(delivery: Delivery) -> bool:
    """True for exactly one of those who read this row. If that one dies, the row is due again after the lease."""
    now = timezone.now()
    as_read = Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts, due_at=delivery.due_at)
    delivery.attempts += 1
    return bool(
        as_read.update(status=Delivery.Status.SENDING, attempts=delivery.attempts, attempted_at=now, due_at=now + LEASE)
    )


def attempt(delivery: Delivery) -> None:
    """Call after `claim`, outside any transaction."""
    status, due_at = Delivery.Status.SENT, None
    try:
        detail = _send(delivery)
    except Undelivered as error:
        status, detail = Delivery.Status.FAILED, str(error)
        if not error.final and delivery.event != TEST_EVENT and delivery.attempts <= len(PAUSES):
            asked = min(timedelta(seconds=error.retry_after), PAUSES[-1])
            status, due_at = Delivery.Status.WAITING, timezone.now() + max(PAUSES[delivery.attempts - 1], asked)
    still_ours = Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts)
    still_ours.update(status=status, due_at=due_at, detail=storable(detail, 500))


def _send(delivery: Delivery) -> str:
    channel = delivery.channel
    if not channel.enabled and delivery.event != TEST_EVENT:
        raise Undelivered("The channel was switched off.", final=True)
    message = Message(
        delivery.event, delivery.title, delivery.text, delivery.link, json.loads(delivery.data), delivery.created_at
    )
    if channel.kind == Channel.Kind.EMAIL:
        return receivers.mail(
            to=delivery.recipient, subject=message.subject, body=message.mail_body, message_id=delivery.message_id
        )
    sealed = decrypt(channel.sealed)
    if "url" not in sealed:
        raise Undelivered("The encryption key has changed. Enter the channel's URL again.", final=True)
    if channel.kind == Channel.Kind.SLACK:
        return receivers.post(sealed["url"], {}, message.slack_body)
    if "secret" not in sealed:
        raise Undelivered("The encryption key has changed. Replace the channel's signing secret.", final=True)
    body = message.webhook_body
    headers = signed_headers(
        secret=sealed["secret"], message_id=delivery.message_id, timestamp=int(time.time()), body=body
    )
    return receivers.post(sealed["url"], headers, body)


def prune_deliveries() -> None:
    Delivery.objects.filter(created_at__lt=timezone.now() - KEPT_FOR, due_at=None).delete()
