"""Who in this process wants to hear when a resource changes."""

import contextlib
import time
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass, field
from typing import Any

from mcp.server.subscriptions import ResourceUpdated

from registry.gateway.clients.callers import Caller
from registry.gateway.runtime.live import Live
from registry.gateway.runtime.streams import Streams
from registry.gateway.runtime.targets import target_for
from registry.policy.resources.access import find, grants
from registry.upstreams.mcp.connection import McpConnection
from registry.upstreams.pool import Pool
from registry.upstreams.protocol import Target, Unavailable, UpstreamError

MAX_PER_AGENT = 100
UNHEARD_SECONDS = 600
"""How long a legacy client's subscriptions are kept while it has no stream open."""


@dataclass(eq=False)
class Subscription:
    channel: Hashable
    """Names the streams that it is told on."""
    caller: Caller
    uri: str
    """As it is served."""
    original: str
    target: Target
    connection: McpConnection | None = None
    """Set once the upstream has agreed."""
    heard_at: float = field(default_factory=time.monotonic)


class Subscriptions:
    def __init__(self, pool: Pool, streams: Streams, spawn: Callable[[Coroutine[Any, Any, None]], object]) -> None:
        self._pool, self._streams, self._spawn = pool, streams, spawn
        self._held: dict[tuple[Hashable, str], Subscription] = {}
        self._live: Live | None = None
        self._has_new = False

    def is_full(self, caller: Caller) -> bool:
        return sum(held.caller.agent_id == caller.agent_id for held in self._held.values()) >= MAX_PER_AGENT

    async def add(self, subscription: Subscription) -> None:
        key = (subscription.channel, subscription.uri)
        if self._held.setdefault(key, subscription) is not subscription:
            return
        self._has_new = True  # It was allowed by a release that may already be gone.
        try:
            connection = self._pool.mcp_connection(subscription.target)
            await connection.subscribe(subscription.original)
        except BaseException:
            if self._held.get(key) is subscription:
                del self._held[key]
            raise
        if self._held.get(key) is subscription:
            subscription.connection = connection
        else:
            connection.unsubscribe(subscription.original)

    def remove(self, channel: Hashable, uri: str) -> None:
        if (held := self._held.pop((channel, uri), None)) and held.connection:
            held.connection.unsubscribe(held.original)

    def remove_all(self, channel: Hashable) -> None:
        for key in [key for key in self._held if key[0] == channel]:
            self.remove(*key)

    def updated(self, target: Target, original: object) -> None:
        for held in self._held.values():
            if held.original == original and held.target == target and not self._is_blocked(held):
                self._streams.send(held.channel, ResourceUpdated(held.uri))

    def review(self, live: Live) -> None:
        """Ends those that nobody hears or that are no longer allowed, and moves those whose upstream has changed."""
        is_new, now = self._has_new or live is not self._live, time.monotonic()
        self._live, self._has_new = live, False
        channels = self._streams.channels() if self._held else ()
        for key, held in list(self._held.items()):
            held.heard_at = now if held.channel in channels else held.heard_at
            target = _target_now(live, held) if is_new else held.target
            if target != held.target or now - held.heard_at > UNHEARD_SECONDS:
                self.remove(*key)
                if target and target != held.target:
                    self._spawn(self._move(Subscription(held.channel, held.caller, held.uri, held.original, target)))

    def _is_blocked(self, held: Subscription) -> bool:
        return self._live is not None and self._live.shuts_out(held.caller, held.target.name)

    async def _move(self, subscription: Subscription) -> None:
        with contextlib.suppress(UpstreamError):
            await self.add(subscription)


def _target_now(live: Live, held: Subscription) -> Target | None:
    found = find(live.snapshot, grants(live.snapshot, held.caller.role, held.caller.scenes, "resources"), held.uri)
    with contextlib.suppress(Unavailable):
        if found and found[0].upstream == held.target.name:
            target = target_for(live, held.caller, held.target.name)
            return target if "subscriptions" in target.relay else None
    return None
