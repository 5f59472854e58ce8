"""A call that an upstream runs as a task: it answers with a handle at once, and is asked until there is a result.

Revision 2025-11-25 has tasks in its core, and gives the result through `tasks/result`. The modern era has them as an
extension, and puts the result and any questions into the task's state.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress

from registry.policy.text.jsontext import Json, storable
from registry.upstreams.faults import Fault, RpcError
from registry.upstreams.mcp.backchannel import Listener
from registry.upstreams.protocol import OnProgress, Rejected, TimedOut, UpstreamError

TASK_SECONDS = 1500
"""On top of the upstream's timeout. Half an hour after that, the log takes a call for lost."""
_POLL_SECONDS = (0.1, 10)
_MAX_FAILED_POLLS = 5
_CANCEL_SECONDS = 2

Request = Callable[[str, Json], Awaitable[Json]]


def task_in(result: Json) -> Json | None:
    task = result if result.get("resultType") == "task" else None if result.get("content") else result.get("task")
    return task if isinstance(task, dict) and isinstance(task.get("taskId"), str) else None


class RunningTask:
    def __init__(
        self, request: Request, state: Json, on_progress: OnProgress | None, listener: Listener | None
    ) -> None:
        self._request, self._state, self._on_progress, self._listener = request, state, on_progress, listener
        self._handle = {"taskId": state["taskId"]}
        self._is_modern = state.get("resultType") == "task"
        self._answered: set[str] = set()

    async def result(self, seconds: float) -> Json:
        """Raises a Fault that counts as sent, or the call's own error. A task that is given up is cancelled."""
        try:
            async with asyncio.timeout(seconds):
                return await self._follow()
        except TimeoutError:
            raise Fault(f"did not finish its task within {seconds:g} s", sent=True) from None
        finally:
            if self._state.get("status") not in ("completed", "failed", "cancelled"):
                with suppress(UpstreamError, TimeoutError):
                    async with asyncio.timeout(_CANCEL_SECONDS):
                        await self._request("tasks/cancel", self._handle)

    async def _follow(self) -> Json:
        polls = itertools.count(1)
        while True:
            await self._poll()
            if self._on_progress:
                said = self._state.get("statusMessage") or self._state.get("status")
                await self._on_progress({"progress": next(polls), "message": storable(str(said), 10_000)})
            if (result := await self._step()) is not None:
                return result
            await self._pause()

    async def _pause(self) -> None:
        asked = self._state.get("pollIntervalMs", self._state.get("pollInterval"))
        seconds = asked / 1000 if isinstance(asked, int | float) else 1
        await asyncio.sleep(min(max(seconds, _POLL_SECONDS[0]), _POLL_SECONDS[1]))

    async def _poll(self) -> None:
        """The task outlives a connection, so a poll that fails is not yet its end."""
        for left in reversed(range(_MAX_FAILED_POLLS)):
            try:
                self._state = await self._request("tasks/get", self._handle)
                return
            except UpstreamError as error:
                if isinstance(error, Rejected) or not left:
                    raise _lost(error) from None
            await self._pause()

    async def _step(self) -> Json | None:
        status = self._state.get("status")
        if status == "working":
            return None
        if status not in ("completed", "failed", "input_required"):
            raise Fault(f"ended its task without a result, as {storable(str(status), 40)}", sent=True)
        if not self._is_modern:
            return await self._collect(is_over=status != "input_required")
        if status == "input_required":
            await self._answer()
            return None
        if isinstance(result := self._state.get("result"), dict):
            return result
        raise RpcError(self._state.get("error") or self._state.get("statusMessage"))

    async def _collect(self, *, is_over: bool) -> Json | None:
        """Until the task is over this waits, and the upstream asks its questions meanwhile."""
        try:
            result = await self._request("tasks/result", self._handle)
        except Rejected:
            raise
        except UpstreamError as error:
            if isinstance(error, TimedOut) and not is_over:
                return None
            raise _lost(error) from None
        self._state = {"status": "completed"}
        return result

    async def _answer(self) -> None:
        requests = self._state.get("inputRequests")
        for key, asked in requests.items() if isinstance(requests, dict) else ():
            if key in self._answered:
                continue
            params = asked.get("params") or {} if isinstance(asked, dict) else None
            reply = (
                await self._listener.ask(asked.get("method"), params)
                if self._listener and isinstance(params, dict)
                else {}
            )
            if "result" not in reply:
                raise Fault("needs input for its task that the client did not give, or may not be asked for", sent=True)
            self._answered.add(key)
            try:
                await self._request("tasks/update", {**self._handle, "inputResponses": {key: reply["result"]}})
            except UpstreamError as error:
                raise _lost(error) from None


def _lost(error: UpstreamError) -> Fault:
    return Fault("began the call as a task, and then gave no word of it", sent=True, detail=str(error))
