"""Answers the run tools, with the same services as the REST routes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from registry.encryption import token_hash
from registry.gateway.attempt import Attempt
from registry.gateway.runtime.process import Runtime
from registry.policy.config.fields import Entry
from registry.policy.config.sections import parse
from registry.policy.errors import Forbidden
from registry.policy.runs import tools as tools
from registry.policy.runs.profiles import Finish, Fork, HandOff, ReportUsage, SaveCheckpoint
from registry.policy.text.jsontext import Json
from registry.selectors.identity.credentials import Credential, find_credential
from registry.selectors.runs.states import is_waiting, memory_of
from registry.services.runs import lifecycle, steps
from registry.services.runs.escalations import POLL_SECONDS
from registry.services.runs.replies import Retryable

E = TypeVar("E", bound=Entry)
T = TypeVar("T")


def _read(attempt: Attempt, model: type[E], arguments: Json) -> tuple[E, Retryable]:
    request = parse(model, {name: value for name, value in arguments.items() if name != "idempotency_key"})
    caller, key = attempt.caller, arguments.get("idempotency_key")
    assert caller.agent_id
    return request, Retryable.of(key, agent_id=caller.agent_id, run_id=caller.run_id, request=request)


async def _as_the_run(runtime: Runtime, attempt: Attempt, work: Callable[[Credential, int], T]) -> T:
    def write(_: object) -> T:
        credential = find_credential(token_hash(attempt.credential))
        if credential is None or credential.run is None:
            raise Forbidden("This run's token no longer works. Tell the user.")
        return work(credential, credential.run.pk)

    # The batch takes, in one order, every lock that the services will ask for.
    budgets = attempt.admitted[1].budgets if attempt.admitted else ()
    return await runtime.database.write(write, locks=[attempt.caller.lock, *(it.key for it in budgets if it.shared)])


async def _step(
    model: type[Entry], service: Callable[..., lifecycle.Reply], runtime: Runtime, attempt: Attempt, arguments: Json
) -> Json:
    request, retryable = _read(attempt, model, arguments)

    def work(credential: Credential, run_id: int) -> Json:
        return retryable.once(lambda: service(credential=credential, run_id=run_id, request=request).as_json())

    return await _as_the_run(runtime, attempt, work)


async def _hand_off(runtime: Runtime, attempt: Attempt, arguments: Json) -> Json:
    request, retryable = _read(attempt, HandOff, arguments)
    if reply := await runtime.database.read(retryable.first_reply):
        return reply
    screening = await _as_the_run(
        runtime, attempt, lambda who, run_id: steps.screen_handoff(credential=who, run_id=run_id, request=request)
    )
    service = partial(steps.hand_off, objection=await screening.verdict())
    return await _step(HandOff, service, runtime, attempt, arguments)


async def _status(runtime: Runtime, attempt: Attempt, arguments: Json) -> Json:
    def check(credential: Credential, run_id: int) -> Json:
        lineage, decision = lifecycle.check_run(agent=credential.agent, run_id=run_id)
        return decision.as_json() | memory_of(lineage, exact=True)

    status, end = await _as_the_run(runtime, attempt, check), time.monotonic() + arguments.get("wait", 0)
    if status["decision"] == "escalate" and arguments.get("wait"):
        async with attempt.stoppable():
            while time.monotonic() < end:
                await asyncio.sleep(POLL_SECONDS)
                if not await runtime.database.read(partial(is_waiting, status["escalation"]["id"])):
                    break
        status = await _as_the_run(runtime, attempt, check)
    actions = attempt.live.snapshot.actions.items()
    return status | {"actions": {name: it.model_dump(exclude={"validator"}, exclude_none=True) for name, it in actions}}


RUN_ANSWERS: dict[str, Callable[[Runtime, Attempt, Json], Awaitable[Json]]] = {
    tools.RUN_STATUS.key: _status,
    tools.HAND_OFF.key: _hand_off,
    tools.SAVE_CHECKPOINT.key: partial(_step, SaveCheckpoint, steps.save_checkpoint),
    tools.REPORT_USAGE.key: partial(_step, ReportUsage, steps.report_usage),
    tools.FORK_RUN.key: partial(_step, Fork, lifecycle.fork_run),
    tools.FINISH_RUN.key: partial(_step, Finish, lifecycle.finish_run),
}
