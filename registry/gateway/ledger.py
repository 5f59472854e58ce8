"""The steps that write: admit before the upstream is called, and settle after."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from django.utils import timezone

from registry.gateway.attempt import Attempt, Refusal, StartOver
from registry.gateway.database import DATABASE_ERRORS, Database
from registry.gateway.forwarding import Ending, for_log, is_truncated
from registry.models import Outcome
from registry.policy.jsontext import storable
from registry.policy.redaction import redact
from registry.services.calls import CallRecord, Logged, Settlement, log_call, settle_call
from registry.services.holds import claim_approval, link_call, record_result, return_approval
from registry.services.sql import Sql

logger = logging.getLogger(__name__)

T = TypeVar("T")
_SLACK = timedelta(seconds=30)
"""Beyond the upstream's timeout: time to connect, to shape and to settle."""


async def admit(database: Database, attempt: Attempt) -> None:
    """One transaction claims the approval and logs the call.

    It commits before the upstream is called, so a crash leaves an unknown outcome and never an unlogged action.
    """
    record = call_record(attempt)
    claimed = attempt.approval_id if attempt.claims_approval else None

    def write(sql: Sql) -> Logged | None:
        if claimed and not claim_approval(claimed, record, attempt.live.version):
            return None
        logged = log_call(sql, record)
        if claimed:
            link_call(claimed, logged.call_id)
        return logged

    logged = await write_or_refuse(database, attempt, write)
    if logged is None:
        attempt.claims_approval = False
        raise StartOver
    attempt.admitted = (record, logged)


async def write_or_refuse(database: Database, attempt: Attempt, write: Callable[[Sql], T]) -> T:
    try:
        return await database.write(write, locks=[attempt.caller.lock])
    except DATABASE_ERRORS as error:
        logger.error("A call was refused because it could not be logged: %s", error)
        raise Refusal(
            Outcome.BLOCKED, "The gateway cannot write its log just now, so the call was not run. Try again shortly."
        ) from None


async def settle(database: Database, attempt: Attempt, ending: Ending) -> int | None:
    """Returns the call's id. The agent gets its answer even when this cannot be written."""
    record, admitted = attempt.admitted or (call_record(attempt), None)
    settlement = Settlement(
        outcome=ending.outcome,
        message=ending.message,
        result=ending.logged,
        result_tokens=ending.tokens,
        truncated=is_truncated(ending.result),
        duration_ms=round((time.perf_counter() - attempt.started) * 1000, 2),
    )

    def write(sql: Sql) -> Logged:
        logged = admitted or log_call(sql, record)
        settle_call(sql, record, logged, settlement)
        if admitted and attempt.claims_approval and attempt.approval_id:
            if attempt.may_have_run:
                record_result(attempt.approval_id, ending.result)
            else:
                return_approval(attempt.approval_id)
        return logged

    try:
        return (await database.write(write, locks=[attempt.caller.lock])).call_id
    except DATABASE_ERRORS as error:
        logger.error("The outcome of a call to %s could not be logged: %s", record.tool, error)
        return None


def call_record(attempt: Attempt) -> CallRecord:
    caller, tool = attempt.caller, attempt.served and attempt.served.tool
    timeout = attempt.live.snapshot.upstreams[tool.upstream].timeout if tool else 0
    return CallRecord(
        grouping=attempt.grouping,
        kind=attempt.kind.value,
        approval_id=attempt.approval_id,
        agent_id=caller.agent_id,
        agent_name=caller.name,
        role=caller.role,
        release=attempt.live.release,
        tool=storable(attempt.name, 200),
        tool_key=tool.key if tool else "",
        upstream=tool.upstream if tool else "",
        effect=tool.effect if tool else "",
        arguments=for_log(redact(attempt.arguments, attempt.secrets)),
        supplied=for_log(redact(attempt.supplied, attempt.secrets)) if attempt.supplied else "",
        started_at=attempt.started_at,
        deadline=timezone.now() + timedelta(seconds=timeout) + _SLACK,
    )
