"""The call log. The gateway runs these inside its own transactions, in which concurrent calls share statements."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from itertools import repeat
from operator import attrgetter
from typing import Any

from registry.calllog.first_calls import note_first_calls, note_trail, separate
from registry.calllog.sql import Sql, values_of
from registry.models import Call, Outcome, Session
from registry.models.calls import Origin

IDLE_GAP = timedelta(minutes=10)
"""Calls that nothing else groups belong to one session until this passes without one."""
_AGENT, _INNER, _DRY_RUN, _TRIAL = (it.value for it in (Origin.AGENT, Origin.INNER, Origin.DRY_RUN, Origin.TRIAL))


@dataclass(frozen=True)
class Grouping:
    """Which session a call joins, and what to say of that session if it is the first."""

    key: str
    source: str
    label: str
    client: str
    person: str
    scene: str
    fallbacks: tuple[tuple[str, str], ...] = ()
    """Keys and sources, for the first call of a connection or a trace. It joins the last, if no other has two calls."""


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
    rules: str = ""

    @property
    def origin(self) -> str:
        if self.parent_id:
            return _INNER
        if self.agent_id is None:
            return _TRIAL
        # A dry run that the agent asks for passes the gate, and so has no request.
        return _DRY_RUN if self.approval_id and self.kind == Call.Kind.DRY_RUN else _AGENT


@dataclass
class Logged:
    call_id: int
    """Where calls are combined, it is known once they are written."""
    session_id: int
    trail: str
    """The session's, before this call."""
    first_of: tuple[str, ...] = ()
    """The keys under which it is the first call. A second may move it to another session, even while it runs."""


@dataclass(frozen=True)
class Settlement:
    outcome: Outcome
    message: str
    result: str
    result_tokens: int
    truncated: bool
    duration_ms: float
    cost: int


_LOGGED = ["origin", *(field.name for field in fields(CallRecord) if field.name not in ("grouping", "agent_name"))]
_logged_values = attrgetter(*_LOGGED)
_SETTLED = [field.name for field in fields(Settlement)]
_TOTALS = ("calls", "gateway_calls", "result_tokens", "duration_ms", "cost", "model_tokens", "reported_cost")
_COUNT_CALLS = (
    "UPDATE registry_session SET last_at = %s, call_count = call_count + %s,"
    " gateway_call_count = gateway_call_count + %s"
)


class _NewCalls(list[tuple[Logged, CallRecord]]):
    def write(self, sql: Sql) -> None:
        rows = ((logged.session_id, *_logged_values(record)) for logged, record in self)
        text, values = values_of(rows, ", '', 'unknown', '', 0, false")
        columns = f"session_id, {', '.join(_LOGGED)}, result, outcome, message, result_tokens, truncated"
        # Ids rise in the order of the rows, in whatever order they are returned.
        ids = sorted(sql.rows(f"INSERT INTO registry_call ({columns}) {text} RETURNING id", *values))
        for (logged, _), (call_id,) in zip(self, ids, strict=True):
            logged.call_id = call_id
        note_first_calls(sql, ((key, logged.call_id) for logged, _ in self for key in logged.first_of))


class _Endings(list[tuple[Any, ...]]):
    def write(self, sql: Sql) -> None:
        text, values = values_of(self)
        changes = ", ".join(f"{name} = ended.column{number}" for number, name in enumerate(_SETTLED, start=2))
        sql.queue(f"UPDATE registry_call SET {changes} FROM ({text}) AS ended WHERE id = ended.column1", *values)


class _Usage(dict[tuple[Any, ...], list[float]]):
    def write(self, sql: Sql) -> None:
        text, values = values_of((*key, *totals) for key, totals in self.items())
        sql.queue(
            f"INSERT INTO registry_usage AS usage (hour, agent, role, tool_key, outcome, {', '.join(_TOTALS)}) {text}"
            " ON CONFLICT (hour, agent, role, tool_key, outcome)"
            f" DO UPDATE SET {', '.join(f'{name} = usage.{name} + excluded.{name}' for name in _TOTALS)}",
            *values,
        )


@dataclass
class _Joined:
    """A session that this transaction has joined, and the calls that have come since."""

    id: int
    trail: str
    last_at: datetime
    calls: int = 0
    gateway_calls: int = 0

    def write(self, sql: Sql) -> None:
        if self.calls or self.gateway_calls:
            sql.queue(f"{_COUNT_CALLS} WHERE id = %s", self.last_at, self.calls, self.gateway_calls, self.id)


@dataclass
class _Settled:
    id: int
    errors: int = 0
    gateway_errors: int = 0
    tokens: int = 0
    cost: int = 0
    trail: str | None = None

    def write(self, sql: Sql) -> None:
        sql.queue(
            "UPDATE registry_session SET error_count = error_count + %s,"
            " gateway_error_count = gateway_error_count + %s, result_tokens = result_tokens + %s, cost = cost + %s,"
            " trail = coalesce(%s, trail) WHERE id = %s",
            *(self.errors, self.gateway_errors, self.tokens, self.cost, self.trail, self.id),
        )


def log_call(sql: Sql, record: CallRecord) -> Logged:
    """Its outcome is unknown until it is settled."""
    logged = Logged(0, *join_session(sql, record))
    sql.pending.setdefault(_NewCalls, _NewCalls()).append((logged, record))
    sql.flush_unless_combining()
    return logged


def read_trail(sql: Sql, session_id: int) -> str:
    if (settled := sql.pending.get((_Settled, session_id))) and settled.trail is not None:
        return str(settled.trail)
    return sql.value("SELECT trail FROM registry_session WHERE id = %s", session_id) or ""


def write_trail(sql: Sql, session_id: int, trail: str) -> None:
    _settled(sql, session_id).trail = trail


def latest_trails(sql: Sql, agent_id: int, since: datetime) -> list[str]:
    """Of the agent's sessions outside runs, the last active first."""
    # The addition keeps the planner on the index of times: an agent may have any number of older sessions.
    rows = sql.rows(
        "SELECT trail FROM registry_session WHERE last_at > %s AND agent_id + 0 = %s AND source <> %s AND trail <> ''"
        " ORDER BY last_at DESC LIMIT 16",
        *(since, agent_id, Session.Source.RUN.value),
    )
    return [trail for (trail,) in rows]


def session_of(sql: Sql, logged: Logged) -> int:
    """Where the call is by now."""
    if logged.first_of and logged.call_id:
        return int(sql.value("SELECT session_id FROM registry_call WHERE id = %s", logged.call_id) or logged.session_id)
    return logged.session_id


def settle_call(sql: Sql, record: CallRecord, logged: Logged, ending: Settlement, *, trail: str | None = None) -> None:
    outcome, tokens = ending.outcome, ending.result_tokens
    row = (logged.call_id, outcome.value, ending.message, ending.result, tokens, ending.truncated)
    sql.pending.setdefault(_Endings, _Endings()).append((*row, ending.duration_ms, ending.cost))
    session_id = session_of(sql, logged)
    if trail is not None:
        write_trail(sql, session_id, trail)
        if logged.first_of:
            note_trail(sql, logged.call_id, trail)
    row_key = (record.started_at, record.agent_name, record.role, record.tool_key)
    count_ending(sql, session_id, record.origin, row_key, ending)


def count_ending(
    sql: Sql, session_id: int, origin: str, row_key: tuple[datetime, str, str, str], ending: Settlement
) -> None:
    """Adds a call to its session's totals and to the hourly ones by the same rule, so that the two agree.

    `row_key` is its start, agent, role and tool.
    """
    session, is_error = _settled(sql, session_id), ending.outcome != Outcome.OK
    session.cost += ending.cost
    if origin == _AGENT:
        session.errors += is_error
        session.tokens += ending.result_tokens
        totals = {"calls": 1, "result_tokens": ending.result_tokens, "duration_ms": ending.duration_ms}
    else:
        session.gateway_errors += is_error
        totals = {"gateway_calls": 1}
    add_usage(sql, *row_key, ending.outcome, {**totals, "cost": ending.cost})


def _settled(sql: Sql, session_id: int) -> _Settled:
    settled: _Settled = sql.pending.setdefault((_Settled, session_id), _Settled(session_id))
    return settled


def add_usage(
    sql: Sql, at: datetime, agent: str, role: str, tool_key: str, outcome: Outcome, totals: Mapping[str, float]
) -> None:
    usage = sql.pending.setdefault(_Usage, _Usage())
    key = (at.replace(minute=0, second=0, microsecond=0), agent, role, tool_key, outcome.value)
    usage[key] = [was + totals.get(name, 0) for name, was in zip(_TOTALS, usage.get(key) or repeat(0), strict=False)]
    sql.flush_unless_combining()


def join_session(sql: Sql, record: CallRecord, *, calls: int = 1) -> tuple[int, str, tuple[str, ...]]:
    """Its id and trail, and the keys that were passed over.

    A key is one caller's, whose lock the gateway holds, so nobody else opens the same session.
    """
    group, is_own = record.grouping, record.origin == _AGENT
    counts = (calls, 0) if is_own else (0, calls)
    *unproven, (last_key, last_source) = (group.key, group.source), *group.fallbacks
    keys = tuple(key for key, _ in unproven)
    for index, (key, source) in enumerate(unproven):
        joined = _join(sql, key, source, record.started_at, counts)
        if not joined and is_own and separate(sql, key, source, keys[index + 1 :]):
            joined = _join(sql, key, source, record.started_at, counts)
        if joined:
            return *joined, keys[:index]
    joined = _join(sql, last_key, last_source, record.started_at, counts)
    if joined and unproven and is_own:
        sql.queue("UPDATE registry_session SET source = %s WHERE id = %s AND call_count > 1", last_source, joined[0])
    return *(joined or _open(sql, last_key, record, counts)), keys


def _join(sql: Sql, key: str, source: str, now: datetime, counts: tuple[int, int]) -> tuple[int, str] | None:
    if joined := sql.pending.get((_Joined, key)):
        joined.calls += counts[0]
        joined.gateway_calls += counts[1]
        joined.last_at = now
        return joined.id, joined.trail
    ends_when_idle = source in {Session.Source.INFERRED, Session.Source.CONSOLE}
    row = sql.row(
        f"{_COUNT_CALLS} WHERE open_key = %s AND (%s OR last_at > %s) RETURNING id, trail",
        *(now, *counts, key, not ends_when_idle, now - IDLE_GAP),
    )
    return _remembered(sql, key, _Joined(row[0], row[1], now)) if row else None


def _open(sql: Sql, key: str, record: CallRecord, counts: tuple[int, int]) -> tuple[int, str]:
    group, now = record.grouping, record.started_at
    sql.run("UPDATE registry_session SET open_key = NULL WHERE open_key = %s", key)
    session_id = sql.value(
        "INSERT INTO registry_session (open_key, source, label, agent_id, person, role, scene, client, started_at,"
        " last_at, call_count, gateway_call_count, error_count, result_tokens)"
        " VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, 0, 0) RETURNING id",
        *(key, group.source, group.label, record.agent_id, group.person, record.role, group.scene),
        *(group.client, now, now, *counts),
    )
    return _remembered(sql, key, _Joined(session_id, "", now))


def _remembered(sql: Sql, key: str, joined: _Joined) -> tuple[int, str]:
    if sql.combines:
        sql.pending[_Joined, key] = joined
    return joined.id, joined.trail
