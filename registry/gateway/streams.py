"""The open notification streams of this process, in both eras. Each hears when its own list of tools changes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mcp.server.subscriptions import InMemorySubscriptionBus, ToolsListChanged

from registry.gateway.callers import Caller
from registry.gateway.live import Live, LiveView
from registry.policy.surface import Surface

MAX_STREAMS_PER_AGENT = 200


@dataclass(frozen=True)
class Visit:
    """An authenticated request."""

    live: Live
    caller: Caller
    credential: str = field(repr=False)


@dataclass(eq=False)
class _Stream:
    caller: Caller
    credential: str
    told: Surface
    bus: InMemorySubscriptionBus
    close: Callable[[], None]


class Streams:
    def __init__(self, view: LiveView) -> None:
        self._view = view
        self._open: list[_Stream] = []

    @contextmanager
    def holding(self, visit: Visit, bus: InMemorySubscriptionBus, close: Callable[[], None]) -> Iterator[None]:
        own = [stream for stream in self._open if stream.caller.agent_id == visit.caller.agent_id]
        for oldest in own[: 1 - MAX_STREAMS_PER_AGENT]:
            oldest.close()
        stream = _Stream(visit.caller, visit.credential, visit.live.surface(visit.caller), bus, close)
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
                    await stream.bus.publish(ToolsListChanged())

    def close_all(self) -> None:
        for stream in self._open:
            stream.close()
