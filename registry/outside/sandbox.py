"""Runs one script in a process of its own, which has no files, network or environment, and ends with the script."""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

from registry.policy.results.script_helpers import HELPERS
from registry.policy.scripts import limits
from registry.policy.scripts.values import as_json
from registry.policy.text.jsontext import Json, storable

Call = Callable[[str, Json], Awaitable[Any]]
"""Answers the script's `call`. What it raises is raised in the script."""

_KEPT_OF_PRINTED = 4000
_MAX_HELPER_INPUT = 8_000_000
_MAX_HELPER_CALLS = 20_000
_FULL_PRIORITY_SECONDS = 0.05
_LOWER_PRIORITY = 10
_REAP_SECONDS = 10


class ScriptFailed(Exception):
    def __init__(self, cause: str, *, line: int | None = None, code: str = "") -> None:
        where = f"line {line} (`{storable(code.strip(), 120)}`): " if line else ""
        super().__init__(where + cause)
        self.cause = cause
        self.printed = ""


@dataclass(frozen=True)
class Output:
    value: Any
    """Of the last expression, as JSON."""
    printed: str
    """The end of it, if it is long."""


async def run_script(code: str, inputs: Json, call: Call) -> Output:
    """Raises ScriptFailed. The caller bounds the time spent waiting for `call`; cancelling kills the process.

    The process is served by a thread and an event loop of its own, so that its helpers, its printing and the copying
    of its values hold up nothing else. Only `call` comes back to the caller's loop.
    """
    loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "script")

    async def answer(name: str, arguments: Json) -> Any:
        return await call(name, arguments)

    run = _Run(
        lambda name, arguments: asyncio.wrap_future(asyncio.run_coroutine_threadsafe(answer(name, arguments), loop))
    )
    try:
        return await asyncio.wrap_future(thread.submit(copy_context().run, run.to_its_end, code, inputs))
    except ScriptFailed as failure:
        failure.printed = run.printed
        raise
    finally:
        run.stop("It was cancelled.")
        with suppress(RuntimeError):  # The interpreter is ending.
            thread.submit(run.reap)
        thread.shutdown(wait=False)


class _Run:
    def __init__(self, call: Call) -> None:
        self.printed = ""
        self._answer = call
        self._printed_in_all = self._calls = 0
        self._helper_seconds = 0.0
        self._stopped: Future[str] = Future()
        self._pid: int | None = None

    def stop(self, cause: str) -> None:
        """From any thread. The script cannot catch this."""
        with suppress(InvalidStateError):
            self._stopped.set_result(cause)

    def reap(self) -> None:
        """Monty leaves this to a SIGCHLD handler, which anything else in this process may have replaced."""
        deadline = time.monotonic() + _REAP_SECONDS
        with suppress(ChildProcessError):
            while sys.platform != "win32" and self._pid and time.monotonic() < deadline:
                if os.waitpid(self._pid, os.WNOHANG)[0]:
                    return
                time.sleep(0.01)

    def to_its_end(self, code: str, inputs: Json) -> Output:
        async def unless_stopped() -> Any:
            evaluating = asyncio.create_task(self._evaluate(code, inputs))
            stopped = asyncio.wrap_future(self._stopped)
            await asyncio.wait([evaluating, stopped], return_when=asyncio.FIRST_COMPLETED)
            if not self._stopped.done():
                return evaluating.result()
            evaluating.cancel()
            await asyncio.gather(evaluating, return_exceptions=True)
            raise ScriptFailed(self._stopped.result())

        value = asyncio.run(unless_stopped())
        try:
            return Output(as_json(value, limits.MAX_RESULT), self.printed)
        except ValueError as error:
            raise ScriptFailed(f"Its result cannot be returned: {error}.") from None

    async def _evaluate(self, code: str, inputs: Json) -> Any:
        import pydantic_monty as monty

        workers = monty.AsyncMonty(
            min_processes=0,
            max_processes=1,
            max_checkouts_per_worker=1,
            execution_clock="cpu" if sys.platform == "linux" else "wall",
            request_timeout=2 * limits.MAX_COMPUTE_SECONDS,
            stream_async_calls=True,
        )
        allowed = monty.ResourceLimits(
            max_feed_duration_secs=limits.MAX_COMPUTE_SECONDS,
            max_memory=limits.MAX_MEMORY,
            max_suspensions=2 * limits.MAX_CALLS + _MAX_HELPER_CALLS,
            max_total_sleep_secs=limits.MAX_COMPUTE_SECONDS,
        )
        functions = {name: self._timed(helper) for name, helper in HELPERS.items()} | {"call": self.call}
        try:
            async with workers, workers.checkout(limits=allowed) as session:
                self._pid = session.worker_pid
                giving_way = asyncio.create_task(_give_way(self._pid))
                try:
                    return await session.feed_run(
                        storable(code), inputs=inputs, external_lookup=functions, print_callback=self._print
                    )
                finally:
                    giving_way.cancel()
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            frames = error.traceback()
            line, text = (frames[-1].line, frames[-1].source_line or "") if frames else (None, "")
            raise ScriptFailed(_in_plain_words(error.display("type-msg")), line=line, code=text) from None
        except monty.MontyCrashedError as error:
            raise ScriptFailed(_TOO_LONG if error.timed_out else f"Its process ended. {_TOO_LARGE}") from None

    def _abort(self, cause: str) -> NoReturn:
        self.stop(cause)
        raise RuntimeError(cause)

    async def call(self, name: Any = None, arguments: Any = None, *surplus: Any, **named: Any) -> Any:
        self._calls += 1
        if self._calls > limits.MAX_CALLS or self._stopped.done():
            self._abort(f"It made more than {limits.MAX_CALLS:,} calls. Narrow the list before the loop.")
        if surplus or named or not isinstance(name, str) or not isinstance(arguments, dict | None):
            raise TypeError('call takes a tool\'s name and a dict of arguments, as in call("name", {"id": 1})')
        try:
            arguments = as_json(arguments or {}, limits.MAX_ARGUMENTS)
        except ValueError as error:
            raise ValueError(f"That dict of arguments cannot be sent: {error}.") from None
        return await self._answer(storable(name, 200), arguments)

    def _timed(self, helper: Callable[..., Any]) -> Callable[..., Any]:
        """Helpers run here and not in the sandbox, so their time is counted here."""

        @wraps(helper)
        def timed(*positional: Any, **named: Any) -> Any:
            if self._helper_seconds > limits.MAX_COMPUTE_SECONDS or self._stopped.done():
                self._abort(_TOO_LONG)
            started = time.thread_time()
            try:
                positional, named = as_json([positional, named], _MAX_HELPER_INPUT)
                return helper(*positional, **named)
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                raise ValueError(str(error)) from None
            finally:
                self._helper_seconds += time.thread_time() - started

        return timed

    def _print(self, stream: str, text: str) -> None:
        self._printed_in_all += len(text)
        if self._printed_in_all > limits.MAX_PRINTED:
            self._abort(f"It printed more than {limits.MAX_PRINTED:,} characters. Return what is needed.")
        printed = self.printed + text
        self.printed = printed if len(printed) <= _KEPT_OF_PRINTED else "…" + printed[-_KEPT_OF_PRINTED:]


_TOO_LONG = f"It computed for more than {limits.MAX_COMPUTE_SECONDS} s. Look for a loop that never ends, or do less."
_TOO_LARGE = f"It may use {limits.MAX_MEMORY >> 20} MB of memory: keep only the fields that are needed of each answer."


def _in_plain_words(cause: str) -> str:
    if cause.startswith("TimeoutError") and "sleep" in cause:
        return f"It would sleep for more than {limits.MAX_COMPUTE_SECONDS} s. Do not wait inside a script."
    if cause.startswith("TimeoutError") and "time limit" in cause:
        return _TOO_LONG
    return f"It ran out of memory. {_TOO_LARGE}" if cause.startswith("MemoryError") else storable(cause, 2000)


async def _give_way(pid: int | None) -> None:
    """On Linux, a script that computes at length gets the processor time that the gateway leaves."""
    process, ticks = Path(f"/proc/{pid}"), 0
    with suppress(OSError):
        while sys.platform == "linux" and ticks < _FULL_PRIORITY_SECONDS * os.sysconf("SC_CLK_TCK"):
            await asyncio.sleep(_FULL_PRIORITY_SECONDS)
            ticks = sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
        # A priority is a thread's, and the interpreter is not on the first.
        for thread in (process / "task").iterdir():
            os.setpriority(os.PRIO_PROCESS, int(thread.name), os.getpriority(os.PRIO_PROCESS, 0) + _LOWER_PRIORITY)
