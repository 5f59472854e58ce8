"""Answers composite tools and agents' own scripts. A script has no authority: each of its calls is the agent's."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from registry.gateway.attempt import Attempt, Refusal
from registry.gateway.outbound import sized
from registry.gateway.runtime.process import Runtime
from registry.gateway.runtime.script_slots import NoSlot
from registry.gateway.steps.ending import Ending, Run
from registry.gateway.steps.inner_calls import FINAL, InnerCalls
from registry.gateway.steps.screening import reauthenticate
from registry.models import Outcome
from registry.outside.sandbox import Output, ScriptFailed, run_script
from registry.policy.errors import did_you_mean
from registry.policy.results.narrowing import no_row_has
from registry.policy.results.replies import InnerFailure
from registry.policy.results.script_helpers import text_of
from registry.policy.scripts import emptiness
from registry.policy.scripts.agent_tool import advice_for, may_be_about_shape
from registry.policy.scripts.limits import MAX_CALLS, MAX_SECONDS
from registry.policy.scripts.source import read_source
from registry.policy.scripts.values import is_only_media, result_of, value_of
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.tools.orders import Order
from registry.policy.tools.tool import Tool

_NESTED_AT_ONCE = 2
_ANSWERS_SHOWN = 3
_running: dict[Attempt, "_Script"] = {}


async def call_script(runtime: Runtime, attempt: Attempt, order: Order, run: Run) -> Json:
    tool, arguments = order.tool, order.arguments
    code, inputs = (
        (tool.composite.script, tool.composite.inputs(arguments)) if tool.composite else (arguments["code"], {})
    )
    script = _Script(runtime, attempt, tool, run)
    try:
        async with script.running():
            output = await run_script(code, inputs, script.call)
            if tool.composite and emptiness.is_empty(output.value):
                await script.vouch_for_nothing(code)
    except ScriptFailed as failure:
        raise script.refusal(failure) from None
    return await asyncio.to_thread(script.result, code, output)


class _Script:
    def __init__(self, runtime: Runtime, attempt: Attempt, tool: Tool, run: Run) -> None:
        self._runtime, self._attempt, self._tool, self._run = runtime, attempt, tool, run
        self._around = next((_running[it] for it in attempt.ancestors if it in _running), None)
        self._nested = asyncio.Semaphore(_NESTED_AT_ONCE)
        self._calls = InnerCalls(attempt, self._run_as_things_stand, concurrency=16, longest_cause=1000)
        self._count = 0
        self._pending: set[asyncio.Task[Any]] = set()
        self._failures: list[str] = []
        self._final: Ending | None = None
        self._answers: dict[str, Any] = {}
        self._read: list[Any] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """However it ends, no call of the script outlives it unsettled."""
        attempt, around = self._attempt, self._around
        if around and around._tool.composite:
            raise Refusal(Outcome.BLOCKED, f"{self._tool.name} cannot run inside another composite tool.")
        # A composite inside a script must not wait for a slot that this very script holds.
        slot = around._nested if around else self._runtime.script_slots.taken(f"agent {attempt.caller.name}")
        late = Refusal(Outcome.ERROR, f"{self._tool.name} was stopped after {MAX_SECONDS} s. Ask for less at a time.")
        left = MAX_SECONDS - (time.perf_counter() - attempt.started)
        timer = self._runtime.loop.call_later(left, attempt.stop, late)
        _running[attempt] = self
        try:
            async with attempt.stoppable(), slot:
                attempt.may_have_run = True
                yield
        except NoSlot as error:
            raise Refusal(Outcome.BLOCKED, f"{self._tool.name} was not run. {error}") from None
        finally:
            timer.cancel()
            self._calls.close(Refusal(Outcome.UNKNOWN, "The script ended without waiting for this call."))
            try:
                await asyncio.gather(*self._pending, return_exceptions=True)
            finally:
                del _running[attempt]

    async def call(self, name: str, arguments: Json) -> Any:
        """The sandbox cancels what it no longer waits for, which must not cut a write to the log short."""
        task = asyncio.create_task(self._make(name, arguments))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        value, failure = await asyncio.shield(task)
        if failure:
            raise RuntimeError(failure)
        return value

    async def _make(self, name: str, arguments: Json) -> tuple[Any, str]:
        counted = self._around or self
        counted._count += 1
        if counted._count > MAX_CALLS:
            counted._attempt.stop(Refusal(Outcome.ERROR, f"The script was stopped after {MAX_CALLS:,} calls."))
        try:
            served_name, key = self._resolve(name)
            reply = await (self._calls.make(key, arguments) if key else self._calls.make_named(served_name, arguments))
            if is_only_media(reply.result):
                raise self._failure(f"{served_name} answered with an image or a file, which a script cannot read.")
        except InnerFailure as failure:
            self._failures.append(f"{name}: {failure}{self._hint(name)}")
            return None, self._failures[-1]
        value = await sized(reply.result, lambda: value_of(reply.result))
        self._answers.pop(name, None)
        self._answers[name] = value
        if self._tool.composite and len(self._read) < emptiness.MOST_ANSWERS:
            self._read.append(value)
        return value, ""

    def _resolve(self, name: str) -> tuple[str, str | None]:
        """The served name and the key. What has no key goes to the pipeline all the same, which refuses and logs it."""
        seen = self._attempt.live.surface(self._attempt.caller)
        if composite := self._tool.composite:
            if name not in composite.uses or name not in seen.by_key:
                raise self._failure(f"{name} is not among the tools that {self._tool.name} uses.")
            return seen.by_key[name].tool.name, name
        served = seen.by_key.get(name)
        served = served if served and served.tool.composite else seen.callable.get(name)
        return (served.tool.name, served.tool.key) if served and not served.tool.is_built_in else (name, None)

    def _failure(self, cause: str) -> InnerFailure:
        self._attempt.gaps.add(cause)
        return InnerFailure(cause)

    def _hint(self, name: str) -> str:
        seen = self._attempt.live.surface(self._attempt.caller)
        if self._tool.composite or name in seen.callable or name in seen.by_key or len(self._failures) > 3:
            return ""
        return "." + did_you_mean(name, (tool.name for tool in self._tool.uses), cutoff=0.6)

    async def _run_as_things_stand(self, inner: Attempt) -> Ending:
        """A script runs for long enough to meet a block, a revoked key or a new release."""
        if inner.credential:
            try:
                await reauthenticate(self._runtime.view, inner)
            except Refusal as refusal:
                self._attempt.stop(refusal)
                raise InnerFailure(str(refusal)) from None
        ending = await self._run(inner)
        if ending.outcome in FINAL or ending.outcome == Outcome.DENIED:
            self._final = ending
        return ending

    async def vouch_for_nothing(self, code: str) -> None:
        """Raises ScriptFailed if a composite's empty result may not mean that there is nothing."""
        if self._failures and self._attempt.gaps:
            raise ScriptFailed(f"It found nothing, but a call failed. {self._failures[0]}")
        if not (doubt := await asyncio.to_thread(emptiness.doubt_about, code, self._read)):
            return
        absent = doubt.absent
        if doubt.patterns and not absent:
            with suppress(ScriptFailed):  # A pattern with flags of its own may not take ours.
                absent = (await run_script(emptiness.SEARCH, doubt.inputs, self.call)).value
        if absent:
            start = storable(text_of(self._read[-1]) or dumps(self._read[-1]), 200)
            raise ScriptFailed(
                f"It found nothing, and no answer has the `{storable(absent[0], 100)}` that it looks for. "
                f"The last one begins: {start}"
            )

    def result(self, code: str, output: Output) -> Json:
        value = output.value
        if value is None and not self._tool.composite and not read_source(code).has_result:
            if not output.printed:
                raise self.refusal(ScriptFailed("It has no result. End it with an expression, such as a variable."))
            if output.printed.startswith("…"):
                self._attempt.gaps.add("This is only the end of what was printed. End the script with a value.")
            value = output.printed
        return result_of(value)

    def refusal(self, failure: ScriptFailed) -> Refusal:
        tool, final = self._tool, self._final
        if final and final.message[:200] in failure.cause:  # No change to the script would help.
            meta = final.refusal.meta if final.refusal else {}
            return Refusal(
                final.outcome, f"{tool.name} could not finish, so there is no result. {final.message}", **meta
            )
        if tool.composite:
            misspelt = (no_row_has(name) for name in self._attempt.arguments)
            advice = (
                "Check the arguments that you gave."
                if any(it[:200] in failure.cause for it in (*self._failures, *misspelt))
                else "An upstream's format may have changed: tell the user that an editor should check this tool."
            )
            instead = ", ".join(it.name for it in tool.uses)
            message = f"{tool.name} failed, so there is no result: {failure}\n{advice} You can also call {instead}."
            return Refusal(Outcome.ERROR, message)
        lines = [f"The script failed: {failure}", advice_for(failure.cause)]
        if may_be_about_shape(failure.cause):
            shown = list(self._answers.items())[-_ANSWERS_SHOWN:]
            lines += [f"{name} gave {type(it).__name__}: {storable(dumps(it), 400)}" for name, it in shown]
        lines.append(f"It printed: {failure.printed[-1000:]}" if failure.printed else "")
        lines.append("Nothing was changed. Mend the script, and send it again.")
        return Refusal(Outcome.ERROR, "\n".join(filter(None, lines)))
