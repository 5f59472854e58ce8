"""The call log. The gateway runs these inside its own transactions."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from registry.models import Outcome, Session
from registry.services.sql import Sql

IDLE_GAP = timedelta(minutes=10)
"""Calls that nothing else groups belong to one session until this passes without one."""


@dataclass(frozen=True)
class Grouping:
    """Which session a call joins, and what to say of that session if it is the first."""

    key: str
    source: str
    label: str
    client: str
    person: str
    scene: str


@dataclass(frozen=True)
class CallRecord:
    grouping: Grouping
    kind: str
    approval_id: int | None
    agent_id: int | None
    agent_name: str
    role: str
    release: int | None
    tool: str
    tool_key: str
    upstream: str
    effect: str
    arguments: str
    supplied: str
    started_at: datetime
    deadline: datetime


@dataclass(frozen=True)
class Logged:
    call_id: int
    session_id: int


@dataclass(frozen=True)
class Settlement:
    outcome: Outcome
    message: str
    result: str
    result_tokens: int
    truncated: bool
    duration_ms: float


def log_call(sql: Sql, record: CallRecord) -> Logged:
    """Its outcome is unknown until it is settled."""
    session_id = join_session(sql, record)
    call_id = sql.value(
        "INSERT INTO registry_call (session_id, agent_id, role, release, tool, tool_key, upstream, effect, arguments,"
        " kind, approval_id, supplied, started_at, deadline, result, outcome, message, result_tokens, truncated)"
        " VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, '', 'unknown', '', 0, false) RETURNING id",
        *(session_id, record.agent_id, record.role, record.release, record.tool, record.tool_key, record.upstream),
        *(record.effect, record.arguments, record.kind, record.approval_id, record.supplied),
        *(record.started_at, record.deadline),
    )
    return Logged(call_id, session_id)


def settle_call(sql: Sql, record: CallRecord, logged: Logged, ending: Settlement) -> None:
    outcome, tokens = ending.outcome.value, ending.result_tokens
    sql.run(
        "UPDATE registry_call SET outcome = %s, message = %s, result = %s, result_tokens = %s, truncated = %s,"
        " duration_ms = %s WHERE id = %s",
        *(outcome, ending.message, ending.result, tokens, ending.truncated, ending.duration_ms, logged.call_id),
    )
    sql.run(
        "UPDATE registry_session SET error_count = error_count + %s, result_tokens = result_tokens + %s WHERE id = %s",
        *(int(ending.outcome != Outcome.OK), tokens, logged.session_id),
    )
    hour = record.started_at.replace(minute=0, second=0, microsecond=0)
    sql.run(
        "INSERT INTO registry_usage AS usage (hour, agent, role, tool_key, outcome, calls, result_tokens, duration_ms)"
        " VALUES (%s, %s, %s, %s, %s, 1, %s, %s) ON CONFLICT (hour, agent, role, tool_key, outcome) DO UPDATE SET"
        " calls = usage.calls + 1, result_tokens = usage.result_tokens + excluded.result_tokens,"
        " duration_ms = usage.duration_ms + excluded.duration_ms",
        *(hour, record.agent_name, record.role, record.tool_key, outcome, tokens, ending.duration_ms),
    )


def join_session(sql: Sql, record: CallRecord, *, calls: int = 1) -> int:
    """The gateway holds the caller's lock, and a key is one caller's, so nobody else opens the same session."""
    group, now = record.grouping, record.started_at
    ends_when_idle = group.source in {Session.Source.INFERRED, Session.Source.CONSOLE}
    session_id: int | None = sql.value(
        "UPDATE registry_session SET last_at = %s, call_count = call_count + %s"
        " WHERE open_key = %s AND (%s OR last_at > %s) RETURNING id",
        *(now, calls, group.key, not ends_when_idle, now - IDLE_GAP),
    )
    if session_id is not None:
        return session_id
    sql.run("UPDATE registry_session SET open_key = NULL WHERE open_key = %s", group.key)
    return int(
        sql.value(
            "INSERT INTO registry_session (open_key, source, label, agent_id, person, role, scene, client, started_at,"
            " last_at, call_count, error_count, result_tokens)"
            " VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, 0, 0) RETURNING id",
            *(group.key, group.source, group.label, record.agent_id, group.person, record.role, group.scene),
            *(group.client, now, now, calls),
        )
    )
