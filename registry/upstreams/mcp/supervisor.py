"""Keeping one session with an upstream: opened when first needed, shared by all calls, replaced when it ends."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from registry.upstreams.faults import Fault, RpcError, SessionLost, explain
from registry.upstreams.net.background import Tasks
from registry.upstreams.protocol import OnNotice, Target, UpstreamError

if TYPE_CHECKING:
    from registry.upstreams.mcp.session import UpstreamSession

# A handshake gets the upstream's timeout, but at least this long: an interpreter needs time to start.
MIN_HANDSHAKE_SECONDS = {"stdio": 10.0, "url": 2.0}
MIN_SECONDS_BETWEEN_ATTEMPTS = 0.1
SECONDS_FOR_A_HUNG_UPSTREAM = 2.0
FIRST_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 30.0


class Supervisor:
    def __init__(
        self,
        target: Target,
        on_tools_changed: Callable[[], None],
        on_health: Callable[[UpstreamError | None], None],
        on_notice: OnNotice,
    ) -> None:
        self._on_notice = on_notice
        self._target = target
        self._on_tools_changed = on_tools_changed
        self._on_health = on_health
        self._session: UpstreamSession | None = None
        self._attempt: asyncio.Task[UpstreamSession | Fault] | None = None
        self._last_attempt: float | None = None
        self._hung = False
        self._healthy: bool | None = None
        self._error: UpstreamError | None = None
        self._connected = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._closed = False
        self._tasks = Tasks()
        self._closing = Tasks()

    def live(self) -> "UpstreamSession | None":
        return self._session if self._session and not self._session.ended.done() else None

    async def session(self, *, patient: bool = False, again: bool = True) -> "UpstreamSession":
        """The live session. There is no period of refusal after a failure: the first call after a recovery works."""
        if session := self.live():
            return session
        if self._closed:
            raise Fault("is not connected, because Toolweir is shutting down")
        joined = self._attempt is not None and not self._attempt.done() and self._healthy is False
        if self._attempt is None or self._attempt.done():
            self._attempt = self._tasks.start(self._connect())
        attempt = self._attempt
        await asyncio.wait([attempt], timeout=SECONDS_FOR_A_HUNG_UPSTREAM if self._hung and not patient else None)
        if not attempt.done() or attempt.cancelled():
            raise Fault("was disconnected" if attempt.done() else "is not answering")
        if not isinstance(outcome := attempt.result(), Fault):
            return outcome
        if again and joined and not self._hung:
            # That attempt began before this call, perhaps before the upstream came back.
            return await self.session(patient=patient, again=False)
        raise Fault(outcome.cause, detail=outcome.detail, challenge=outcome.challenge)

    async def _connect(self) -> "UpstreamSession | Fault":
        # The SDK and aiohttp take about a second to import, which commands that call nothing should not pay.
        from registry.upstreams.mcp.session import UpstreamSession

        loop = asyncio.get_running_loop()
        is_first = self._last_attempt is None
        if self._last_attempt is not None:
            await asyncio.sleep(self._last_attempt + MIN_SECONDS_BETWEEN_ATTEMPTS - loop.time())
        self._last_attempt = loop.time()
        session = UpstreamSession(self._target, self._on_tools_changed, self._on_notice)
        try:
            fault = await self._handshake(session)
        except BaseException:
            self._closing.start(session.aclose())
            raise
        if fault:
            self._closing.start(session.aclose())
            self.report(fault)
            return fault
        if self.watching:
            session.expect_stream()
        self._session = session
        self._closing.start(self._close_when_ended(session))
        self._connected.set()
        self.report(None)
        if not is_first:
            self._on_tools_changed()
        return session

    async def _handshake(self, session: "UpstreamSession") -> Fault | None:
        seconds = max(self._target.timeout, MIN_HANDSHAKE_SECONDS[self._target.kind])
        started = asyncio.get_running_loop().time()
        fault = None
        try:
            async with asyncio.timeout(seconds) as deadline:
                await session.open()
        except TimeoutError:
            fault = Fault(f"did not finish connecting within {seconds:g} s", detail=session.last_words())
        except RpcError as error:
            fault = Fault("refused the handshake", detail=f"It {error.cause}")
        except Fault as error:
            fault = Fault(error.cause, detail=error.detail, challenge=error.challenge)
        except Exception as error:
            fault = Fault("could not be connected", detail=f"{type(error).__name__}: {error}")
        slow = asyncio.get_running_loop().time() - started > SECONDS_FOR_A_HUNG_UPSTREAM
        self._hung = fault is not None and (deadline.expired() or (slow and self._target.kind == "url"))
        return fault

    async def _close_when_ended(self, session: "UpstreamSession") -> None:
        try:
            fault = await asyncio.shield(session.ended)
            if session is self._session and not isinstance(fault, SessionLost):
                self.report(fault)
            while session.busy and not self._closed:  # noqa: ASYNC110 - rare, and it keeps an event off every call
                # Each request in flight must learn its own fate, which closing its connection would hide.
                await asyncio.sleep(0.02)
        finally:
            await session.aclose()

    def report(self, fault: Fault | None) -> None:
        if self._healthy is not (fault is None):
            self._healthy = fault is None
            self._error = explain(Fault(fault.cause, detail=fault.detail), self._target) if fault else None
            self._on_health(self._error)

    @property
    def watching(self) -> bool:
        return self._watcher is not None

    def watch(self) -> None:
        """Stay connected, and listen for changes, whether or not calls come."""
        if self._watcher is None and not self._closed:
            self._watcher = self._tasks.start(self._watch())
            if self._healthy is not None:
                self._on_health(self._error)  # Nobody may have been listening when this was learnt.

    def unwatch(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            self._watcher = None

    async def _watch(self) -> None:
        loop = asyncio.get_running_loop()
        delay = FIRST_RETRY_SECONDS
        while True:
            with contextlib.suppress(Fault):
                session = await self.session(patient=True)
                started = loop.time()
                listener = self._tasks.start(session.listen())
                try:
                    await asyncio.shield(session.ended)
                finally:
                    listener.cancel()
                if loop.time() - started > MAX_RETRY_SECONDS:
                    delay = FIRST_RETRY_SECONDS
            if not self.live():
                self._connected.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(delay):
                        await self._connected.wait()
            delay = min(delay * 2, MAX_RETRY_SECONDS)

    def disconnect(self) -> None:
        """End the session, if there is one. A later call opens another."""
        session, self._session = self._session, None
        if self._attempt:
            self._attempt.cancel()
            self._attempt = None
        if session:
            session.end(Fault("was disconnected"))
        self._last_attempt = None

    async def aclose(self) -> None:
        self._closed = True
        self.unwatch()
        self.disconnect()
        await self._tasks.finish(0)
        await self._closing.finish(None)
