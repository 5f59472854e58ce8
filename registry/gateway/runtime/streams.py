"""The open notification streams of this process, in both eras. Each hears when its own lists change."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mcp.server.subscriptions import PromptsListChanged, ResourcesListChanged, ServerEvent, ToolsListChanged

from registry.gateway.clients.callers import Caller
from registry.gateway.clients.exchange import Exchange
from registry.gateway.runtime.live import Live, LiveView
from registry.gateway.runtime.targets import owner_of
from registry.policy.resources.access import Grant, Kind, grants
from registry.policy.tools.surface import Surface
from registry.upstreams.protocol import Target

MAX_STREAMS_PER_AGENT = 200
_LIST_CHANGED: dict[Kind, ServerEvent] = {"resources": ResourcesListChanged(), "prompts": PromptsListChanged()}


@dataclass(frozen=True)
class RequestContext:
    """An authenticated request."""

    live: Live
    caller: Caller
    credential: str = field(repr=False)


class Bus:
    """The SDK's subscription bus, for one stream. It can also be told without waiting."""

    def __init__(self, exchange: Exchange | None = None) -> None:
        self.exchange = exchange
        """A legacy stream's, for what the SDK has no event for."""
        self._listeners: list[Callable[[ServerEvent], None]] = []

    def subscribe(self, listener: Callable[[ServerEvent], None]) -> Callable[[], None]:
        self._listeners.append(listener)
        return self._listeners.clear

    def tell(self, event: ServerEvent) -> None:
        for listener in self._listeners:
            listener(event)

    async def publish(self, event: ServerEvent) -> None:
        self.tell(event)


@dataclass(eq=False)
class _Stream:
    caller: Caller
    credential: str
    told: Surface
    bus: Bus
    close: Callable[[], None]
    channel: Hashable
    live: Live
    """As it was last told."""


class Streams:
    def __init__(self, view: LiveView) -> None:
        self._view = view
        self._open: list[_Stream] = []

    @contextmanager
    def holding(
        self, request_context: RequestContext, bus: Bus, close: Callable[[], None], *, channel: Hashable
    ) -> Iterator[None]:
        own = [stream for stream in self._open if stream.caller.agent_id == request_context.caller.agent_id]
        for oldest in own[: 1 - MAX_STREAMS_PER_AGENT]:
            oldest.close()
        stream = _Stream(
            request_context.caller,
            request_context.credential,
            request_context.live.surface(request_context.caller),
            bus,
            close,
            channel,
            request_context.live,
        )
        self._open.append(stream)
        try:
            yield
        finally:
            self._open.remove(stream)

    async def tell(self, live: Live) -> None:
        for stream in list(self._open):
            if await self._view.authenticate(live, stream.credential) is None:
                stream.close()
            elif (now := live.surface(stream.caller)) is not stream.told:
                before, stream.told = stream.told, now
                if before.encoded != now.encoded:
                    stream.bus.tell(ToolsListChanged())
            if stream.live is not live:
                earlier, stream.live = stream.live, live
                for kind, event in _LIST_CHANGED.items():
                    if _sources(earlier, stream.caller, kind) != _sources(live, stream.caller, kind):
                        stream.bus.tell(event)

    def list_changed(self, target: Target, kind: Kind) -> None:
        for stream in self._open:
            is_served = any(grant.upstream == target.name for grant, _ in _sources(stream.live, stream.caller, kind))
            if is_served and target.owner in ("", owner_of(stream.caller)):
                stream.bus.tell(_LIST_CHANGED[kind])

    def newest(self, channel: Hashable) -> Bus | None:
        """A message goes on only one of a channel's streams."""
        return next((stream.bus for stream in reversed(self._open) if stream.channel == channel), None)

    def send(self, channel: Hashable, event: ServerEvent) -> None:
        if bus := self.newest(channel):
            bus.tell(event)

    def channels(self) -> set[Hashable]:
        return {stream.channel for stream in self._open}

    def close_all(self) -> None:
        for stream in self._open:
            stream.close()


def _sources(live: Live, caller: Caller, kind: Kind) -> list[tuple[Grant, str]]:
    held = grants(live.snapshot, caller.role, caller.scenes, kind)
    return [
        (it, live.snapshot.upstreams[it.upstream].address) for it in held if not live.shuts_out(caller, it.upstream)
    ]
