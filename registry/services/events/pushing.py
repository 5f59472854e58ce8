"""Pushing the feed to destinations, in order and at least once. A cursor moves only when its receiver has accepted."""

import logging
import sys
import threading
from datetime import timedelta
from urllib.parse import urlsplit

from django.conf import settings
from django.db import connections
from django.db.models import F, QuerySet
from django.utils import timezone

from registry.encryption import decrypt
from registry.models import Destination
from registry.outside import receivers
from registry.outside.receivers import Undelivered
from registry.policy.events.batches import json_line, rejected_in, request_for
from registry.policy.text.jsontext import Json, storable
from registry.selectors.events.events import time_text
from registry.selectors.events.progress import destinations, lag_behind
from registry.services.events.reading import Page, page_after
from registry.services.events.sequencer import has_unnumbered, head

logger = logging.getLogger(__name__)

BATCH = 500
MOST_BYTES = 900_000
"""Under the 1 MB that proxies and older collectors take."""
PAUSES = [timedelta(seconds=seconds) for seconds in (2, 5, 15, 30, 60)]
"""After each failure in a row. The last is repeated for as long as it takes."""
LONGEST_PAUSE = timedelta(minutes=15)
LEASE = timedelta(seconds=30)
LOG_NAME = "(server output)"


def start_event_log() -> None:
    """Call before serving. The first time, the log starts from now; later, from where it stopped."""
    if settings.LOG_EVENTS and not Destination.objects.filter(name=LOG_NAME).exists():
        made = {"kind": Destination.Kind.LOG, "cursor": head(), "created_by": "TOOLWEIR_LOG_EVENTS"}
        Destination.objects.get_or_create(name=LOG_NAME, defaults=made)


def _due() -> QuerySet[Destination]:
    return destinations().filter(enabled=True, due_at__lte=timezone.now())


def has_events_to_push() -> bool:
    cursors = list(_due().values_list("cursor", flat=True))
    return bool(cursors) and (has_unnumbered() or lag_behind(min(cursors)).events > 0)


def push_events() -> None:
    """The sweep. It starts a thread for each destination and returns, so a slow receiver delays only itself."""
    for destination in _due():
        threading.Thread(
            target=_push_on_thread, args=(destination,), name=f"push-{destination.pk}", daemon=True
        ).start()


def _push_on_thread(destination: Destination) -> None:
    try:
        push(destination)
    except Exception:
        logger.exception("Pushing events to %s failed. It is tried again.", destination.name)
        failure = {"last_error": "Toolweir failed. The cause is in the server's log.", "failed_at": timezone.now()}
        _as_read(destination).update(**failure, failures=F("failures") + 1)
    finally:
        connections.close_all()


def _as_read(destination: Destination) -> QuerySet[Destination]:
    """Empty once another sender has taken it, or an admin has changed it."""
    return Destination.objects.filter(pk=destination.pk, due_at=destination.due_at)


def _note(destination: Destination, *, wait: timedelta, **changes: object) -> bool:
    changes["due_at"] = timezone.now() + wait
    is_ours = bool(_as_read(destination).update(**changes))
    vars(destination).update(changes)
    return is_ours


def push(destination: Destination) -> None:
    """Until it has everything or fails. If this process dies, another takes over when the lease ends."""
    size, is_ours = BATCH, _note(destination, wait=LEASE)
    while is_ours:
        page = page_after(destination.cursor, size, payloads=destination.payloads)
        changes: Json = {"cursor": page.cursor}
        try:
            rejected = _send(destination, page) if page.events or page.missed else None
        except Undelivered as error:
            if error.status == 413 and len(page.events) > 1:
                size, is_ours = len(page.events) // 2, _note(destination, wait=LEASE)
                continue
            return _failed(destination, error)
        if rejected is not None:
            changes |= {"sent_at": timezone.now(), "failures": 0, "missed": destination.missed + page.missed + rejected}
        if problem := f"The receiver rejected {rejected:,} of a batch's events." if rejected else page.notice:
            changes |= {"last_error": problem, "failed_at": timezone.now()}
        is_ours = _note(destination, wait=LEASE if page.has_more else timedelta(0), **changes) and page.has_more
    return None


def _failed(destination: Destination, error: Undelivered) -> None:
    asked = min(timedelta(seconds=error.retry_after), LONGEST_PAUSE)
    wait = max(PAUSES[min(destination.failures, len(PAUSES) - 1)], asked)
    failure = {"failures": destination.failures + 1, "last_error": storable(str(error), 500)}
    _note(destination, wait=wait, failed_at=timezone.now(), **failure)


def with_gap(page: Page) -> list[Json]:
    """For a reader who gets only events: what retention has removed is one too."""
    gap = {
        "cursor": page.after,
        "id": f"gap-{page.after}-{page.cursor}",
        "at": time_text(timezone.now()),
        "type": "gap",
    }
    return [gap | {"missed": page.missed, "notice": page.notice}, *page.events] if page.missed else page.events


def _send(destination: Destination, page: Page) -> int:
    """Returns how many events the receiver rejected for good."""
    events = with_gap(page)
    if destination.kind == Destination.Kind.LOG:
        try:
            for event in events:  # One write each, so that another process's output falls between lines.
                sys.stdout.write(json_line(event))
                sys.stdout.flush()
        except OSError as error:
            raise Undelivered(f"Standard output cannot be written: {error.strerror}.") from None
        return 0
    sealed = decrypt(destination.sealed)
    if "url" not in sealed:
        raise Undelivered("The encryption key has changed. Enter the destination's URL and token again.")
    host = urlsplit(settings.PUBLIC_URL).netloc
    headers, body = request_for(destination.kind, events, token=sealed.get("token", ""), host=host)
    if len(body) > MOST_BYTES and len(page.events) > 1:
        raise Undelivered("The batch is too large.", status=413)
    return rejected_in(destination.kind, receivers.exchange(sealed["url"], headers, body)[1])
