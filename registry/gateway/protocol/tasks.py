"""Calls that go on after their request was answered with a task's handle. Each is an ordinary call, made detached.

One that runs lives in the agent's process, and ends with it. Its result is also kept in the database.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.utils import timezone
from mcp_types import CLIENT_CAPABILITIES_META_KEY, INTERNAL_ERROR, INVALID_PARAMS
from starlette.types import Message

from registry.gateway.attempt import CHECK_FIRST
from registry.gateway.clients.exchange import Exchange
from registry.gateway.clients.rpc import Request
from registry.gateway.protocol.resources import Handler
from registry.gateway.runtime.database import DATABASE_ERRORS
from registry.gateway.runtime.process import Runtime
from registry.gateway.runtime.streams import RequestContext
from registry.gateway.steps import rounds
from registry.gateway.steps.dialogue import MAX_ROUNDS
from registry.models import Block
from registry.policy.masks.rules import MaskRule
from registry.policy.results.reading_on import MAX_KEPT_CHARACTERS
from registry.policy.text.jsontext import Json, dumps, loads
from registry.policy.tools.served import ServedTool
from registry.policy.upstreams.relays import TASKS, is_question
from registry.services.sessions.kept_results import Reader, find_result, keep_result, seal, unseal

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 5.0
"""A modern client is given a handle only for a call that takes longer."""
KEPT = timedelta(hours=2)
MAX_RUNNING, MAX_KEPT, MAX_KEPT_BYTES = 50, 200, 32 * 1024 * 1024
_POLL_MS = 1000
_ENDED = ("completed", "failed")
_RELATED = "io.modelcontextprotocol/related-task"


def concerns_a_task(message: Any) -> bool:
    method, params = (message.get("method"), message.get("params")) if isinstance(message, dict) else (None, None)
    return str(method).startswith("tasks/") or (method == "tools/call" and _wants_a_task(params))


def _wants_a_task(params: Any) -> bool:
    try:
        declared = params.get("_meta", {}).get(CLIENT_CAPABILITIES_META_KEY, {}).get("extensions", {}).get(TASKS)
    except AttributeError:  # One of them is no object.
        declared = None
    return declared is not None or (isinstance(params, dict) and isinstance(params.get("task"), dict))


class _Task(Exchange):
    """It stands in for the request's own exchange, and keeps what the call would have sent on that."""

    def __init__(self, context: RequestContext, request: Request) -> None:
        super().__init__(request.exchange.scope, self._until_cancelled, self._discard)
        self.id, self.request, self.agent_id = secrets.token_urlsafe(18), request, context.caller.agent_id
        self.owner = (context.caller.agent_id, context.caller.run_id)
        self.created_at = self.updated_at = timezone.now()
        self.masks = _masks_on(_tool_of(context, request))
        self.has_a_handle = not request.modern
        self.reply = b""
        self.said = ""
        self.questions: dict[str, Json] = {}
        """A legacy client's, by id, until each is answered or withdrawn."""
        self.answers: Json = {}
        self.cancelled, self.stirred = asyncio.Event(), asyncio.Event()

    @property
    def can_notify(self) -> bool:
        return False

    async def _until_cancelled(self) -> Message:
        await self.cancelled.wait()
        return {"type": "http.disconnect"}

    async def _discard(self, message: Message) -> None:
        """Keep-alives have nowhere to go."""

    async def answer(self, body: bytes = b"", **_: Any) -> None:
        self.reply, self.updated_at = body, timezone.now()
        self.stirred.set()

    async def notify(self, message: Json) -> None:
        if "id" in message:
            self.questions[message["id"]] = message | {"params": _related(message["params"], self.id)}
            self.stirred.set()
            return
        if message["method"] == "notifications/progress":
            self.said, self.updated_at = str(message["params"].get("message", "")), timezone.now()
        if message["params"].get("progressToken") != self.id:
            await self.request.exchange.notify(message)

    def settle(self, question_id: str) -> None:
        self.questions.pop(question_id, None)

    def cancel(self) -> None:
        self.cancelled.set()
        self.stirred.set()

    @property
    def is_running(self) -> bool:
        return not (self.reply or self.cancelled.is_set())

    @property
    def result(self) -> Json:
        result: Json = loads(self.reply).get("result", {}) if self.reply else {}
        return result

    def as_text(self) -> str:
        times = [self.created_at.isoformat(), self.updated_at.isoformat()]
        return f"{dumps([self.request.params['name'], self.request.modern, *times])}\n{self.reply.decode()}"

    @classmethod
    def from_text(cls, context: RequestContext, asking: Request, text: str) -> "_Task":
        head, _, reply = text.partition("\n")
        name, modern, *times = loads(head)
        task = cls(context, replace(asking, params={"name": name}, modern=modern))
        task.id, task.reply = asking.params["taskId"], reply.encode()
        task.created_at, task.updated_at = map(datetime.fromisoformat, times)
        return task

    def state(self) -> Json:
        is_modern, reply = self.request.modern, loads(self.reply) if self.reply else {}
        result, outcome = reply.get("result", {}), {}
        if self.cancelled.is_set():
            status = "cancelled"
        elif not reply:
            status = "input_required" if self.questions else "working"
        elif _asks_nothing(result):
            status = "working"
        elif is_question(result):
            status, outcome = "input_required", {"inputRequests": result["inputRequests"]}
        else:
            # Only the legacy era counts a tool's own error as its task's.
            status = "failed" if "error" in reply or (result.get("isError") and not is_modern) else "completed"
            outcome = {name: reply[name] for name in ("result", "error") if name in reply}
        kept = int(KEPT.total_seconds() * 1000)
        return {
            "taskId": self.id,
            "status": status,
            **({"statusMessage": self.said} if self.said and not reply else {}),
            "createdAt": self.created_at.isoformat(),
            "lastUpdatedAt": self.updated_at.isoformat(),
            **({"ttlMs": kept, "pollIntervalMs": _POLL_MS} | outcome if is_modern else {}),
            **({} if is_modern else {"ttl": kept, "pollInterval": _POLL_MS}),
        }


class Tasks:
    def __init__(self, runtime: Runtime, call: Handler) -> None:
        self._runtime, self._call = runtime, call
        self._tasks: dict[str, _Task] = {}
        self.methods: dict[str, Handler] = {
            "tools/call": self._start,
            **{f"tasks/{verb}": self._attend for verb in ("get", "result", "update", "cancel")},
        }
        self.legacy_methods: dict[str, Handler] = {"tasks/list": self._list}

    def _start(self, context: RequestContext, request: Request) -> Awaitable[None]:
        is_wanted = _wants_a_task(request.params) and ("task" in request.params) != request.modern
        is_wanted = is_wanted and _tool_of(context, request) is not None
        return self._detach(context, request) if is_wanted else self._call(context, request)

    async def _detach(self, context: RequestContext, request: Request) -> None:
        if sum(it.is_running for it in self._of(context.caller.agent_id)) >= MAX_RUNNING:
            return await request.fail(INTERNAL_ERROR, f"You have {MAX_RUNNING} running tasks, so this was not run.")
        task = _Task(context, request)
        self._tasks[task.id] = task
        asyncio.get_running_loop().call_later(KEPT.total_seconds(), self._forget, task.id)
        self._runtime.spawn(self._run(context, task, {}))
        if not request.modern:
            return await request.succeed({"task": task.state()})
        with request.exchange.watching(task.cancel), suppress(TimeoutError):
            await asyncio.wait_for(task.stirred.wait(), PATIENCE_SECONDS)
        if task.is_running:
            task.has_a_handle = True
            return await request.succeed({"resultType": "task", **task.state()})
        del self._tasks[task.id]
        return await _relay(task, request)

    async def _run(self, context: RequestContext, task: _Task, more: Json) -> None:
        asked = task.request
        request = replace(
            asked, exchange=task, params=asked.params | more, meta={"progressToken": task.id} | asked.meta
        )
        try:
            await self._until_it_asks(context, task, request)
        finally:
            if not task.reply:
                await request.fail(INTERNAL_ERROR, f"The gateway failed unexpectedly during this task. {CHECK_FIRST}")
            ended = [it for it in self._of(task.agent_id) if not it.is_running and it is not task]
            while ended and (len(ended) >= MAX_KEPT or sum(len(it.reply) for it in ended) > MAX_KEPT_BYTES):
                self._forget(ended.pop(0).id)
        if task.has_a_handle and not task.cancelled.is_set():
            await self._keep(context, task)

    async def _until_it_asks(self, context: RequestContext, task: _Task, request: Request) -> None:
        """Or ends. A round that asks nothing is only to be sent again, which a client with a handle cannot do."""
        for _ in range(MAX_ROUNDS):
            await self._call(context, request)
            if not (task.has_a_handle and task.request.modern and _asks_nothing(result := task.result)):
                return
            task.reply = b""
            request = replace(request, params=task.request.params | {"requestState": result["requestState"]})
            await asyncio.sleep(_POLL_MS / 1000)
            if task.cancelled.is_set():
                return
        await request.fail(INTERNAL_ERROR, f"The upstream had no result after {MAX_ROUNDS} rounds. {CHECK_FIRST}")

    async def _keep(self, context: RequestContext, task: _Task) -> None:
        reader, served, text = _reader(context), _tool_of(context, task.request), task.as_text()
        if reader is None or served is None or len(text) > MAX_KEPT_CHARACTERS or task.state()["status"] not in _ENDED:
            return
        content = await asyncio.to_thread(seal, _kept_id(task.id), text)
        keep = partial(keep_result, tool_key=served.tool.key, call_id=None, snapshot=context.live.snapshot)
        try:
            await self._runtime.database.write(
                lambda _: keep(reader, _kept_id(task.id), content), locks=[context.caller.lock], durable=False
            )
        except DATABASE_ERRORS as error:
            logger.error("A task's result could not be kept: %s", error)

    async def _find(self, context: RequestContext, request: Request) -> _Task | None:
        if not isinstance(task_id := request.params.get("taskId"), str) or not task_id.isascii():
            return None
        if task_id in self._tasks or (reader := _reader(context)) is None:
            return self._tasks.get(task_id)
        kept_id = _kept_id(task_id)
        found = await self._runtime.database.read(partial(find_result, reader, kept_id, context.live.snapshot))
        kept = await asyncio.to_thread(unseal, kept_id, found[1]) if found else None
        return _Task.from_text(context, request, kept.text) if kept else None

    async def _list(self, context: RequestContext, request: Request) -> None:
        if request.params.get("cursor"):
            return await request.fail(INVALID_PARAMS, "This server lists every task at once. Send no cursor.")
        own = [it for it in self._of(context.caller.agent_id) if not it.request.modern and _may_see(context, it)]
        return await request.succeed({"tasks": [it.state() for it in own]})

    def _of(self, agent_id: int | None) -> list[_Task]:
        return [task for task in self._tasks.values() if task.agent_id == agent_id]

    def _forget(self, task_id: str) -> None:
        if task := self._tasks.pop(task_id, None):
            self._cancel(task)

    def _cancel(self, task: _Task) -> None:
        task.cancel()
        self._runtime.pending.abandon(task)

    async def _attend(self, context: RequestContext, request: Request) -> None:
        task = await self._find(context, request)
        if task is None or task.request.modern != request.modern or not _may_see(context, task):
            return await request.fail(INVALID_PARAMS, f"There is no such task, or no longer. {CHECK_FIRST}")
        if request.method == "tasks/result":
            return await self._wait_for(task, request)
        if request.method == "tasks/update":
            answers = request.params.get("inputResponses")
            if not rounds.are_answers(answers):
                return await request.fail(INVALID_PARAMS, rounds.NOT_ANSWERS)
            self._update(context, task, answers)
        elif request.method == "tasks/cancel" and task.state()["status"] in ("working", "input_required"):
            self._cancel(task)
        elif request.method == "tasks/cancel" and not request.modern:
            return await request.fail(INVALID_PARAMS, "This task has already ended.")
        return await request.succeed({} if request.modern and request.method != "tasks/get" else task.state())

    def _update(self, context: RequestContext, task: _Task, answers: Any) -> None:
        """Once every question is answered, the call takes its next round."""
        result = task.result
        asked = result.get("inputRequests") if is_question(result) else None
        if not (asked and isinstance(answers, dict)) or task.cancelled.is_set():
            return
        task.answers |= {key: answer for key, answer in answers.items() if key in asked}
        if task.answers.keys() == asked.keys():
            more = {"inputResponses": task.answers, "requestState": result["requestState"]}
            task.reply, task.answers = b"", {}
            self._runtime.spawn(self._run(context, task, more))

    async def _wait_for(self, task: _Task, request: Request) -> None:
        """A legacy client is asked the call's questions on this request's stream, and again if it had to reconnect."""
        gone, asked = asyncio.Event(), set[str]()

        def leave() -> None:
            gone.set()
            task.stirred.set()

        with request.exchange.watching(leave):
            while task.is_running and not gone.is_set():
                task.stirred.clear()
                if question_id := next((it for it in task.questions if it not in asked), None):
                    asked.add(question_id)
                    await request.exchange.notify(task.questions[question_id])
                else:
                    await task.stirred.wait()
        await _relay(task, request)


def _asks_nothing(result: Json) -> bool:
    return is_question(result) and not result.get("inputRequests")


def _tool_of(context: RequestContext, request: Request) -> ServedTool | None:
    seen, name = context.live.surface(context.caller), str(request.params.get("name"))
    return seen.callable.get(seen.names_in_views.get(name, name))


def _masks_on(served: ServedTool | None) -> set[MaskRule]:
    return {it for it in served.rules.masks if it.is_enforced} if served else set()


def _reader(context: RequestContext) -> Reader | None:
    caller = context.caller
    return Reader(caller.agent_id, caller.run_id, caller.role) if caller.agent_id else None


def _kept_id(task_id: str) -> str:
    """`toolweir_read_result` strips the id that it is given, so it cannot name this one."""
    return f" task {task_id}"


def _may_see(context: RequestContext, task: _Task) -> bool:
    """Only the agent and run that began it, while they still have the tool, under no mask that its result lacks."""
    live, caller, served = context.live, context.caller, _tool_of(context, task.request)
    if served is None or task.owner != (caller.agent_id, caller.run_id) or _masks_on(served) - task.masks:
        return False
    return not live.shuts_out(caller, served.tool.upstream) and (Block.Kind.TOOL, served.tool.key) not in live.blocks


async def _relay(task: _Task, request: Request) -> None:
    if task.cancelled.is_set() or not task.reply:
        return await request.fail(INTERNAL_ERROR, f"The task was cancelled before it ended. {CHECK_FIRST}")
    reply = loads(task.reply)
    if error := reply.get("error"):
        return await request.fail(error["code"], error["message"], data=error.get("data"))
    return await request.succeed(reply["result"] if request.modern else _related(reply["result"], task.id))


def _related(holder: Json, task_id: str) -> Json:
    meta = holder.get("_meta")
    return {**holder, "_meta": {**(meta if isinstance(meta, dict) else {}), _RELATED: {"taskId": task_id}}}
