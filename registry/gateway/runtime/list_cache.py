"""The lists of resources, templates and prompts: fetched when asked for, kept briefly, and never waited for long."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from mcp_types import METHOD_NOT_FOUND, Prompt, Resource, ResourceTemplate
from pydantic import BaseModel, ValidationError

from registry.gateway.clients.callers import Caller
from registry.gateway.outbound import Outbound
from registry.gateway.runtime.live import Live
from registry.gateway.runtime.targets import equipped
from registry.policy.masks.rules import masks_of
from registry.policy.resources.access import Grant, Kind, find, grants, standing_for
from registry.policy.text.jsontext import Json, dumps
from registry.upstreams.mcp.connection import McpConnection
from registry.upstreams.pool import Pool
from registry.upstreams.protocol import Rejected, Target, Unavailable, UpstreamError

logger = logging.getLogger(__name__)

FRESH_SECONDS = 30
PATIENCE_SECONDS = 2
"""From the start of a fetch. After that a list goes out with what is known, and clients are told when more arrives."""
_RETRY_SECONDS = 1
_INLINE_ENTRIES = 100


@dataclass(frozen=True)
class Listing:
    method: str
    key: str
    kind: Kind
    names_by: str
    model: type[BaseModel]


RESOURCES = Listing("resources/list", "resources", "resources", "uri", Resource)
TEMPLATES = Listing("resources/templates/list", "resourceTemplates", "resources", "uriTemplate", ResourceTemplate)
PROMPTS = Listing("prompts/list", "prompts", "prompts", "name", Prompt)
LISTINGS = (RESOURCES, TEMPLATES, PROMPTS)


@dataclass(eq=False)
class _CachedList:
    entries: list[Json] | None = None
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Those that the entries were fetched with."""
    fresh_until: float = 0
    changes: int = 0
    fetch: asyncio.Task[None] | None = None
    began: float = 0
    was_passed_over: bool = False
    served: dict[tuple[str, str, Grant], list[Json]] = field(default_factory=dict)


class ListCache:
    def __init__(
        self,
        pool: Pool,
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
        on_late: Callable[[Target, Kind], None],
    ) -> None:
        self._pool, self._spawn, self._on_late = pool, spawn, on_late
        self._list_cache: WeakKeyDictionary[McpConnection, dict[Listing, _CachedList]] = WeakKeyDictionary()

    async def listed(
        self, live: Live, caller: Caller, listing: Listing, patience: float = 0
    ) -> tuple[list[Json], list[str]]:
        """What the caller is served, and the upstreams whose part is missing."""
        held = grants(live.snapshot, caller.role, caller.scenes, listing.kind)
        parts = await asyncio.gather(*(self.part(live, caller, listing, grant, patience) for grant in held))
        missing = [grant.upstream for grant, part in zip(held, parts, strict=True) if part is None]
        return [entry for part in parts for entry in part or ()], missing

    async def part(
        self, live: Live, caller: Caller, listing: Listing, grant: Grant, patience: float = 0
    ) -> list[Json] | None:
        if live.shuts_out(caller, grant.upstream):
            return None
        try:
            target, connection = self._pool.for_listing(await equipped(live, caller, grant.upstream))
        except Unavailable:
            return None
        cached = self._list_cache.setdefault(connection, {}).setdefault(listing, _CachedList())
        if cached.fresh_until < time.monotonic():
            if cached.fetch is None:
                cached.began = time.monotonic()
                cached.fetch = self._spawn(self._fetch(cached, target, connection, listing))
            left = cached.began + max(patience, PATIENCE_SECONDS) - time.monotonic()
            done, _ = await asyncio.wait([cached.fetch], timeout=max(left, 0))
            cached.was_passed_over |= not done
        entries, served, key = cached.entries, cached.served, (live.snapshot.digest, caller.role, grant)
        if entries is None:
            return None
        rules = standing_for(live.snapshot, caller.role, grant, "", "").rules
        outbound = Outbound(cached.secrets, masks_of(rules.masks))
        if key not in served and len(entries) <= _INLINE_ENTRIES:
            served[key] = _as_served(live, listing, grant, outbound, entries)
        elif key not in served:
            served[key] = await asyncio.to_thread(_as_served, live, listing, grant, outbound, entries)
        if listing is not RESOURCES or not rules:
            return served[key]
        # A condition may ask who calls, so this is not kept with the role's list.
        return await asyncio.to_thread(rules.readable, served[key], caller)

    def changed(self, target: Target, kind: Kind) -> None:
        for listing, cached in self._list_cache.get(self._pool.for_listing(target)[1], {}).items():
            if listing.kind == kind:
                cached.fresh_until, cached.changes = 0, cached.changes + 1

    async def _fetch(self, cached: _CachedList, target: Target, connection: McpConnection, listing: Listing) -> None:
        changes, before, seconds = cached.changes, cached.entries, FRESH_SECONDS
        try:
            secrets = target.all_secrets
            sent = await connection.list_all(listing.method, listing.key)
            cached.entries, cached.served = await asyncio.to_thread(_usable, listing, sent), {}
            cached.secrets = (*secrets, *target.all_secrets)
        except UpstreamError as error:
            if isinstance(error, Rejected) and error.code == METHOD_NOT_FOUND:
                cached.entries, cached.served = [], {}
            else:
                seconds = _RETRY_SECONDS
                logger.info("%s failed: %s", listing.method, error)
        finally:
            cached.fetch = None
        is_current = changes == cached.changes
        cached.fresh_until = time.monotonic() + seconds if is_current else 0
        cached.was_passed_over |= cached.entries is None
        if cached.was_passed_over and cached.entries != before:
            cached.was_passed_over = False
            self._on_late(target, listing.kind)


def _usable(listing: Listing, sent: list[Any]) -> list[Json]:
    """One malformed entry would make a client reject the whole list, other upstreams' entries too."""
    usable: dict[str, Json] = {}
    for entry in sent:
        try:
            listing.model.model_validate_json(dumps(entry), strict=True, by_name=False)
        except ValidationError:
            continue
        usable.setdefault(entry[listing.names_by], _without_nulls(entry))
    return list(usable.values())


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: it if name == "_meta" else _without_nulls(it) for name, it in value.items() if it is not None}
    return [_without_nulls(it) for it in value] if isinstance(value, list) else value


def _as_served(live: Live, listing: Listing, grant: Grant, outbound: Outbound, entries: list[Json]) -> list[Json]:
    """Listed only if asking for it by that name would lead back to it."""
    named = ((grant.served(entry[listing.names_by]), entry) for entry in outbound.entries(entries))
    return [
        {**entry, listing.names_by: name}
        for name, entry in named
        if find(live.snapshot, [grant], name, template=listing is TEMPLATES)
    ]
