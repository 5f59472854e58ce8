"""The call log. The gateway runs these inside its own transactions."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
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
    parent_id: int | None
    agent_id: int | None
    agent_name: str
    run_id: int | None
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
    trail: str
    """The session's, before this call."""


@dataclass(frozen=True)
class Settlement:
    outcome: Outcome
    message: str
    result: str
    result_tokens: int
    truncated: bool
    duration_ms: float
    cost: int


_LOGGED = [field.name for field in fields(CallRecord) if field.name not in ("grouping", "agent_name")]
_INSERT_CALL = (
    f"INSERT INTO registry_call (session_id, {', '.join(_LOGGED)}, result, outcome, message, result_tokens, truncated)"
    f" VALUES (%s{', %s' * len(_LOGGED)}, '', 'unknown', '', 0, false) RETURNING id"
)
_TOTALS = ("calls", "result_tokens", "duration_ms", "cost", "model_tokens", "reported_cost")
_ADD_USAGE = (
    f"INSERT INTO registry_usage AS usage (hour, agent, role, tool_key, outcome, {', '.join(_TOTALS)})"
    f" VALUES (%s, %s, %s, %s, %s{', %s' * len(_TOTALS)}) ON CONFLICT (hour, agent, role, tool_key, outcome)"
    f" DO UPDATE SET {', '.join(f'{name} = usage.{name} + excluded.{name}' for name in _TOTALS)}"
)


def log_call(sql: Sql, record: CallRecord) -> Logged:
    """Its outcome is unknown until it is settled."""
    session_id, trail = join_session(sql, record, calls=0 if record.parent_id else 1)
    return Logged(sql.value(_INSERT_CALL, session_id, *(getattr(record, name) for name in _LOGGED)), session_id, trail)


def read_trail(sql: Sql, session_id: int) -> str:
    return sql.value("SELECT trail FROM registry_session WHERE id = %s", session_id) or ""


def settle_call(sql: Sql, record: CallRecord, logged: Logged, ending: Settlement, *, trail: str | None = None) -> None:
    outcome, tokens = ending.outcome, ending.result_tokens
    sql.run(
        "UPDATE registry_call SET outcome = %s, message = %s, result = %s, result_tokens = %s, truncated = %s,"
        " duration_ms = %s, cost = %s WHERE id = %s",
        *(outcome.value, ending.message, ending.result, tokens, ending.truncated),
        *(ending.duration_ms, ending.cost, logged.call_id),
    )
    sql.run(
        "UPDATE registry_session SET error_count = error_count + %s, result_tokens = result_tokens + %s,"
        " trail = coalesce(%s, trail) WHERE id = %s",
        *(int(outcome != Outcome.OK and not record.parent_id), tokens, trail, logged.session_id),
    )
    totals = {"calls": 1, "result_tokens": tokens, "duration_ms": ending.duration_ms, "cost": ending.cost}
    add_usage(sql, record.started_at, record.agent_name, record.role, record.tool_key, outcome, totals)


def add_usage(
    sql: Sql, at: datetime, agent: str, role: str, tool_key: str, outcome: Outcome, totals: Mapping[str, float]
) -> None:
    hour = at.replace(minute=0, second=0, microsecond=0)
    sql.run(_ADD_USAGE, hour, agent, role, tool_key, outcome.value, *(totals.get(name, 0) for name in _TOTALS))


def join_session(sql: Sql, record: CallRecord, *, calls: int = 1) -> tuple[int, str]:
    """Its id and trail. A key is one caller's, whose lock the gateway holds, so nobody else opens the same session."""
    group, now = record.grouping, record.started_at
    ends_when_idle = group.source in {Session.Source.INFERRED, Session.Source.CONSOLE}
    joined = sql.row(
        "UPDATE registry_session SET last_at = %s, call_count = call_count + %s"
        " WHERE open_key = %s AND (%s OR last_at > %s) RETURNING id, trail",
        *(now, calls, group.key, not ends_when_idle, now - IDLE_GAP),
    )
    if joined:
        return joined[0], joined[1]
    sql.run("UPDATE registry_session SET open_key = NULL WHERE open_key = %s", group.key)
    session_id = sql.value(
        "INSERT INTO registry_session (open_key, source, label, agent_id, person, role, scene, client, started_at,"
        " last_at, call_count, error_count, result_tokens)"
        " VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, 0, 0) RETURNING id",
        *(group.key, group.source, group.label, record.agent_id, group.person, record.role, group.scene),
        *(group.client, now, now, calls),
    )
    return session_id, ""
