"""Asking upstreams what they offer, and keeping their health."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.db import connections
from django.utils import timezone

from registry.calllog.patience import BACKGROUND_SECONDS, Patience
from registry.models import Listing, Offer, Upstream
from registry.policy.config.entries import UPLOADED, UpstreamPolicy
from registry.policy.errors import Invalid, NotFound
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.offers import connection_of
from registry.policy.upstreams.openapi.auth import NO_PLACE, lacks_a_place
from registry.policy.upstreams.openapi.document import is_whole, read_document
from registry.policy.upstreams.openapi.route import ROUTE
from registry.policy.upstreams.openapi.tools import Progress, tools_of
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.upstreams.status import draft_health, inbox, upstream_secrets
from registry.services.access import Ability, Actor
from registry.services.releases.state import tools_lock
from registry.services.teams.ownership import require_upstream_admin
from registry.services.upstreams.approved import FIRST_START_SECONDS
from registry.services.upstreams.editing import prepare_upstream, require_unused, save_upstream, store_upstream
from registry.services.upstreams.offers import offers_listed, read_offers, record_offers, record_outcome
from registry.services.upstreams.targets import target_of
from registry.services.upstreams.tokens import list_tools
from registry.upstreams.catalog import MAX_CATALOG_BYTES, read_catalog
from registry.upstreams.pool import reach_api
from registry.upstreams.protocol import Target, Unavailable, UpstreamError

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
    live_error: str = ""
    """Why the live server is down, while the draft reaches another."""


def sync_upstream(*, actor: Actor, name: str, progress: Progress | None = None) -> SyncReport:
    """A failure is reported and recorded, not raised; the earlier tools stay."""
    actor.require_over(Ability.EDIT, "upstreams", name)
    for policy in _connections(name).values():
        if not policy.is_uploaded:
            _sync(actor, name, policy, progress)
    return _report(name)


def _sync(actor: Actor, name: str, policy: UpstreamPolicy, progress: Progress | None) -> None:
    started = timezone.now()
    later = Listing.objects.filter(upstream=name, connection=connection_of(policy), synced_at__gt=started)
    listing, error, is_reached = None, None, False
    try:
        listing = _listing(name, policy, progress)
        is_reached = reach_api(target_of(name, policy, upstream_secrets()), listing)
    except UpstreamError as failure:
        error = failure
    offered = None if listing is None else read_offers(name, policy, listing)
    with tools_lock():
        if later.exists():
            return
        if offered is not None:
            record_offers(actor=actor, name=name, policy=policy, offered=offered)
        if error or is_reached:
            record_outcome(name=name, policy=policy, error=error)


def connect_upstream(*, actor: Actor, name: str, body: Json, progress: Progress | None = None) -> SyncReport:
    """Add a server, if it answers. Raises UpstreamError otherwise, and stores nothing."""
    require_upstream_admin(actor, name)
    require_unused(name)
    prepared = prepare_upstream(actor=actor, name=name, body=body)
    listing = list_tools(prepared.target, prepared.policy, progress)
    offered = read_offers(name, prepared.policy, listing)
    with tools_lock():
        require_unused(name)
        store_upstream(actor=actor, prepared=prepared)
        record_offers(actor=actor, name=name, policy=draft_snapshot().upstreams[name], offered=offered)
    try:
        if reach_api(prepared.target, listing):
            record_outcome(name=name, policy=prepared.policy, error=None)
    except UpstreamError as error:
        record_outcome(name=name, policy=prepared.policy, error=error)
    return _report(name)


def upload_catalog(
    *, actor: Actor, name: str, data: bytes, body: Json, create: bool, base: Json | None = None
) -> SyncReport:
    """Add or replace a saved catalog from an upload. `body["catalog"]` is only a label: the file's name."""
    require_upstream_admin(actor, name)
    offered = offers_listed(name, read_catalog(data), is_api=False)
    with tools_lock():
        save_upstream(actor=actor, name=name, body=body, base=base, create=create, uploaded=True)
        record_offers(actor=actor, name=name, policy=draft_snapshot().upstreams[name], offered=offered)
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
    require_upstream_admin(actor, name)
    if create:
        require_unused(name)
    document = read_document(data)
    listing = tools_of(document, progress)
    offered = offers_listed(name, listing, is_api=True)
    body = body | {"openapi": UPLOADED}
    if not body.get("base_url") and is_whole(document.server()):
        body["base_url"] = document.server()
    with tools_lock():
        saved = save_upstream(actor=actor, name=name, body=body, base=base, create=create, uploaded=True)
        if saved.auth and lacks_a_place(saved.auth.given, (tool[ROUTE] for tool in listing)):
            raise Invalid(NO_PLACE)
        record_offers(actor=actor, name=name, policy=draft_snapshot().upstreams[name], offered=offered)
    return _report(name)


def sync_stale_upstreams() -> None:
    """The periodic sweep."""
    recent = Listing.objects.filter(checked_at__gt=timezone.now() - SYNC_INTERVAL, error="", upstream__error="")
    sides = (*draft_snapshot().upstreams.items(), *live_snapshot().upstreams.items())
    wanted = {(name, connection_of(policy)) for name, policy in sides if not policy.is_uploaded}
    names = {name for name, _ in wanted - set(recent.values_list("upstream", "connection"))}
    with ThreadPoolExecutor(SYNCS_AT_ONCE, thread_name_prefix="sync") as threads:
        threads.map(sync_in_background, sorted(names))


def sync_in_background(name: str) -> None:
    """For a thread of its own: nobody is there to be told of a failure."""
    try:
        with Patience(BACKGROUND_SECONDS):
            sync_upstream(actor=Actor.system(), name=name)
    except NotFound:
        logger.info("The upstream %s was removed before it was synced.", name)
    except Exception:
        logger.exception("Syncing the upstream %s failed.", name)
    finally:
        connections.close_all()


def for_listing(target: Target, policy: UpstreamPolicy) -> Target:
    """A command that has never listed its tools may be downloading, and `npx` stays broken if that is cut short."""
    if (
        not policy.command
        or "timeout" in policy.model_fields_set
        or Offer.objects.filter(upstream=target.name).exists()
    ):
        return target
    return replace(target, timeout=FIRST_START_SECONDS)


def _listing(name: str, policy: UpstreamPolicy, progress: Progress | None) -> list[Any]:
    if not policy.catalog:
        return list_tools(for_listing(target_of(name, policy, upstream_secrets()), policy), policy, progress)
    try:
        with Path(policy.catalog).open("rb") as file:
            return read_catalog(file.read(MAX_CATALOG_BYTES + 1))
    except (OSError, Invalid) as error:
        raise Unavailable(f"The catalog file of upstream {name!r} cannot be read.", detail=str(error)) from None


def _connections(name: str) -> dict[str, UpstreamPolicy]:
    """The live one comes first, so that a draft that hangs does not delay a suspension."""
    sides = (live_snapshot().upstreams, draft_snapshot().upstreams)
    if not (policies := [side[name] for side in sides if name in side]):
        raise NotFound("upstream", name, {**sides[0], **sides[1]})
    return {connection_of(policy): policy for policy in policies}


def _report(name: str) -> SyncReport:
    live = Upstream.objects.filter(name=name).first() or Upstream(name=name)
    drafted = draft_health().get(name, live)
    tools = sum(tool.upstream == name for tool in draft_snapshot().tools.values())
    waiting, live_error = inbox().filter(upstream=name).count(), "" if drafted == live else live.error
    return SyncReport(name, tools, waiting, drafted.error, drafted.error_detail, live_error)
