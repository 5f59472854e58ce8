"""The lock that orders writes to the policy, and the versions that tell other processes about them."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from registry.models import State
from registry.selectors.releases.draft import draft_snapshot, live_snapshot


@contextmanager
def policy_lock() -> Iterator[None]:
    """A transaction in which nobody else changes the draft, the releases or what the gateway caches."""
    with transaction.atomic():
        State.objects.select_for_update().only("pk").get_or_create(pk=1)
        yield


@contextmanager
def tools_lock() -> Iterator[None]:
    """`policy_lock`, for work that reads the draft or the release.

    They are compiled first. In a new process that takes seconds, and on SQLite the lock stops every call.
    """
    if not connection.in_atomic_block:
        _ = draft_snapshot().tools, live_snapshot().tools
    with policy_lock():
        yield


def bump(*versions: str) -> None:
    State.objects.update(**{name: secrets.token_hex(16) for name in versions})


def announce_live_change() -> None:
    """Makes every process reload the release, keys, blocks, secrets and suspensions before its next request."""
    bump("live_version")
