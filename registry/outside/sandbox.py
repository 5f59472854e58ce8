"""Runs one script in a process of its own, which has no files, network or environment, and ends with the script."""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from registry.policy.results.script_helpers import HELPERS
from registry.policy.scripts import limits
from registry.policy.scripts.values import as_json
from registry.policy.text.jsontext import Json, storable

Call = Callable[[str, Json], Awaitable[Any]]
"""Answers the script's `call`. What it raises is raised in the script."""

_KEPT_OF_PRINTED = 4000
_MAX_HELPER_INPUT = 8_000_000
_MAX_HELPER_CALLS = 20_000
_FULL_PRIORITY_SECONDS = 1
_LOWER_PRIORITY = 10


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
    """Raises ScriptFailed. The caller bounds the time spent waiting for `call`; cancelling kills the process."""
    run = _Run(call)
    try:
        return Output(await run.evaluate(code, inputs), run.printed)
    except ScriptFailed as failure:
        failure.printed = run.printed
        raise
    finally:
        run.close()


class _Run:
    def __init__(self, call: Call) -> None:
        self.printed = ""
        self._answer = call
        self._printed_in_all = self._calls = 0
        self._helper_seconds = 0.0
        # Its own, and started only on use, so that one script's helpers never stand in line before other work.
        self._thread = ThreadPoolExecutor(1, "script")

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def evaluate(self, code: str, inputs: Json) -> Any:
        import pydantic_monty as monty

        workers = monty.AsyncMonty(
            min_processes=0,
            max_processes=1,
            max_checkouts_per_worker=1,
            execution_clock="cpu" if sys.platform == "linux" else "wall",
            request_timeout=2 * limits.MAX_COMPUTE_SECONDS,
        )
        allowed = monty.ResourceLimits(
            max_feed_duration_secs=limits.MAX_COMPUTE_SECONDS,
            max_memory=limits.MAX_MEMORY,
            max_suspensions=2 * limits.MAX_CALLS + _MAX_HELPER_CALLS,
            max_total_sleep_secs=limits.MAX_COMPUTE_SECONDS,
        )
        functions = {**HELPERS, "call": self.call}
        try:
            async with workers, workers.checkout(limits=allowed) as session:
                with _giving_way(session.worker_pid):
                    step = await session.feed_start(
                        storable(code), inputs=inputs, external_lookup=functions, print_callback=self._print
                    )
                    while not isinstance(step, monty.MontyComplete):
                        is_a_call = isinstance(step, monty.AsyncFunctionSnapshot)
                        step = await (self._answer_to(step) if is_a_call else step.resume_auto())
                    return await self._off_the_loop(lambda: as_json(step.output, limits.MAX_RESULT))
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            frames = error.traceback()
            line, text = (frames[-1].line, frames[-1].source_line or "") if frames else (None, "")
            raise ScriptFailed(_in_plain_words(error.display("type-msg")), line=line, code=text) from None
        except monty.MontyCrashedError as error:
            raise ScriptFailed(_TOO_LONG if error.timed_out else f"Its process ended. {_TOO_LARGE}") from None
        except ValueError as error:
            raise ScriptFailed(f"Its result cannot be returned: {error}.") from None

    def _answer_to(self, step: Any) -> Awaitable[Any]:
        if step.function_name in HELPERS:
            return self._help(step)
        self._calls += step.function_name == "call"
        if self._calls > limits.MAX_CALLS:
            raise ScriptFailed(f"It made more than {limits.MAX_CALLS:,} calls. Narrow the list before the loop.")
        answering: Awaitable[Any] = step.resume_auto()
        return answering

    async def call(self, name: Any = None, arguments: Any = None, *surplus: Any, **named: Any) -> Any:
        if surplus or named or not isinstance(name, str) or not isinstance(arguments, dict | None):
            raise TypeError('call takes a tool\'s name and a dict of arguments, as in call("name", {"id": 1})')
        try:
            arguments = as_json(arguments or {}, limits.MAX_ARGUMENTS)
        except ValueError as error:
            raise ValueError(f"That dict of arguments cannot be sent: {error}.") from None
        return await self._answer(storable(name, 200), arguments)

    async def _help(self, step: Any) -> Any:
        """Helpers run here and not in the sandbox, so their time is counted here."""

        def work() -> Json:
            started = time.thread_time()
            try:
                positional, named = as_json([step.args, step.kwargs], _MAX_HELPER_INPUT)
                return {"return_value": HELPERS[step.function_name](*positional, **named)}
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                return {"exception": ValueError(str(error))}
            finally:
                self._helper_seconds += time.thread_time() - started

        answer = await self._off_the_loop(work)
        if self._helper_seconds > limits.MAX_COMPUTE_SECONDS:
            raise ScriptFailed(_TOO_LONG)
        return await step.resume(answer)

    def _off_the_loop(self, work: Callable[[], Any]) -> Awaitable[Any]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _print(self, stream: str, text: str) -> None:
        self._printed_in_all += len(text)
        if self._printed_in_all > limits.MAX_PRINTED:
            raise RuntimeError(f"It printed more than {limits.MAX_PRINTED:,} characters. Return what is needed.")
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


@contextmanager
def _giving_way(pid: int | None) -> Iterator[None]:
    """A script that is not done at once gets only the processor time that the gateway leaves."""

    def lower() -> None:
        if pid and sys.platform != "win32":
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0) + _LOWER_PRIORITY)

    timer = asyncio.get_running_loop().call_later(_FULL_PRIORITY_SECONDS, lower)
    try:
        yield
    finally:
        timer.cancel()
