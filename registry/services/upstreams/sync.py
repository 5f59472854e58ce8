"""Asking upstreams what they offer, and keeping their health."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.db import connections
from django.utils import timezone

from registry.models import Upstream
from registry.policy.config.entries import UPLOADED, UpstreamPolicy
from registry.policy.errors import Invalid, NotFound
from registry.policy.text.jsontext import Json, storable
from registry.policy.upstreams.openapi.document import is_whole, read_document
from registry.policy.upstreams.openapi.tools import Progress, tools_of
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.upstreams.status import inbox, upstream_secrets
from registry.services.access import Ability, Actor
from registry.services.releases.state import policy_lock
from registry.services.upstreams.connections import for_listing
from registry.services.upstreams.editing import prepare_upstream, require_unused, save_upstream, store_upstream
from registry.services.upstreams.offers import record_listing
from registry.services.upstreams.targets import target_of
from registry.upstreams.catalog import MAX_CATALOG_BYTES, read_catalog
from registry.upstreams.pool import fetch_tools
from registry.upstreams.protocol import Unavailable, UpstreamError

logger = logging.getLogger(__name__)

SYNC_INTERVAL = timedelta(minutes=5)
SYNCS_AT_ONCE = 4


@dataclass(frozen=True)
class SyncReport:
    upstream: str
    tools: int
    """How many are accepted in the draft."""
    waiting: int
    """How many changes wait in the inbox."""
    error: str = ""
    error_detail: str = ""


def sync_upstream(*, actor: Actor, name: str, progress: Progress | None = None) -> SyncReport:
    """A failure is reported and recorded, not raised; the earlier tools stay."""
    actor.require(Ability.EDIT)
    policy, started = _policy(name), timezone.now()
    if policy.is_uploaded:
        return _report(name)
    try:
        listing = _listing(name, policy, progress)
    except UpstreamError as error:
        record_health(name=name, error=error)
    else:
        with policy_lock():
            overtaken = Upstream.objects.filter(name=name, synced_at__gt=started).exists()
            if _policy(name).address == policy.address and not overtaken:
                record_listing(actor=actor, name=name, listing=listing)
    return _report(name)


def connect_upstream(*, actor: Actor, name: str, body: Json, progress: Progress | None = None) -> SyncReport:
    """Add a server, if it answers. Raises UpstreamError otherwise, and stores nothing."""
    actor.require(Ability.ADMINISTER)
    require_unused(name)
    prepared = prepare_upstream(actor=actor, name=name, body=body)
    listing = fetch_tools(for_listing(prepared.target, prepared.policy), progress)
    with policy_lock():
        require_unused(name)
        store_upstream(actor=actor, prepared=prepared)
        record_listing(actor=actor, name=name, listing=listing)
    return _report(name)


def upload_catalog(
    *, actor: Actor, name: str, data: bytes, body: Json, create: bool, base: Json | None = None
) -> SyncReport:
    """Add or replace a saved catalog from an upload. `body["catalog"]` is only a label: the file's name."""
    actor.require(Ability.ADMINISTER)
    listing = read_catalog(data)
    with policy_lock():
        save_upstream(actor=actor, name=name, body=body, base=base, create=create, uploaded=True)
        record_listing(actor=actor, name=name, listing=listing)
    return _report(name)


def upload_document(
    *,
    actor: Actor,
    name: str,
    data: bytes,
    body: Json,
    create: bool,
    base: Json | None = None,
    progress: Progress | None = None,
) -> SyncReport:
    """Add or replace an HTTP API from its uploaded document. A later upload never moves the API's address."""
    actor.require(Ability.ADMINISTER)
    if create:
        require_unused(name)
    document = read_document(data)
    listing = tools_of(document, progress)
    body = body | {"openapi": UPLOADED}
    if not body.get("base_url") and is_whole(document.server()):
        body["base_url"] = document.server()
    with policy_lock():
        save_upstream(actor=actor, name=name, body=body, base=base, create=create, uploaded=True)
        record_listing(actor=actor, name=name, listing=listing)
    return _report(name)


def sync_stale_upstreams() -> None:
    """The periodic sweep."""
    recent = Upstream.objects.filter(synced_at__gt=timezone.now() - SYNC_INTERVAL, error="")
    names = {*draft_snapshot().upstreams, *live_snapshot().upstreams} - set(recent.values_list("name", flat=True))
    with ThreadPoolExecutor(SYNCS_AT_ONCE, thread_name_prefix="sync") as threads:
        threads.map(sync_in_background, sorted(names))


def sync_in_background(name: str) -> None:
    """For a thread of its own: nobody is there to be told of a failure."""
    try:
        sync_upstream(actor=Actor.system(), name=name)
    except NotFound:
        logger.info("The upstream %s was removed before it was synced.", name)
    except Exception:
        logger.exception("Syncing the upstream %s failed.", name)
    finally:
        connections.close_all()


def record_health(*, name: str, error: UpstreamError | None) -> None:
    Upstream.objects.filter(name=name).update(
        checked_at=timezone.now(),
        error=storable(str(error), 1000) if error else "",
        error_detail=storable(error.detail, 5000) if error else "",
    )


def _listing(name: str, policy: UpstreamPolicy, progress: Progress | None) -> list[Any]:
    if not policy.catalog:
        return fetch_tools(for_listing(target_of(name, policy, upstream_secrets()), policy), progress)
    try:
        with Path(policy.catalog).open("rb") as file:
            return read_catalog(file.read(MAX_CATALOG_BYTES + 1))
    except (OSError, Invalid) as error:
        raise Unavailable(f"The catalog file of upstream {name!r} cannot be read.", detail=str(error)) from None


def _policy(name: str) -> UpstreamPolicy:
    known = {**live_snapshot().upstreams, **draft_snapshot().upstreams}
    if name not in known:
        raise NotFound("upstream", name, known)
    return known[name]


def _report(name: str) -> SyncReport:
    upstream = Upstream.objects.filter(name=name).first() or Upstream(name=name)
    tools = sum(tool.upstream == name for tool in draft_snapshot().tools.values())
    return SyncReport(name, tools, inbox().filter(upstream=name).count(), upstream.error, upstream.error_detail)
