"""The call log. The gateway runs these inside its own transactions, in which concurrent calls share statements."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from itertools import repeat
from operator import add, attrgetter
from typing import Any, NamedTuple

from django.utils import timezone

from registry.calllog.drivers import Rows
from registry.calllog.first_calls import note_first_calls, note_trail, separate
from registry.calllog.sql import Sql, marks_for, values_of
from registry.models import Call, Outcome, Session
from registry.models.calls import Origin

IDLE_GAP = timedelta(minutes=10)
"""Calls that nothing else groups belong to one session until this passes without one."""
_AGENT, _INNER, _DRY_RUN, _TRIAL = (it.value for it in (Origin.AGENT, Origin.INNER, Origin.DRY_RUN, Origin.TRIAL))


class Grouping(NamedTuple):
    """Which session a call joins, and what to say of that session if it is the first."""

    key: str
    source: str
    label: str
    client: str
    person: str
    scene: str
    fallbacks: tuple[tuple[str, str], ...] = ()
    """Keys and sources, for the first call of a connection or a trace. It joins the last, if no other has two calls."""


class Spender(NamedTuple):
    """Whose usage it is, and of what. The teams are those that own the role and the tool at that moment."""

    agent: str
    role: str
    tool_key: str
    person: str
    team: str
    upstream_team: str


@dataclass(slots=True)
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
    arguments: str | bytes
    supplied: str
    started_at: datetime
    deadline: datetime
    rules: str = ""
    sources: str = ""
    teams: tuple[str, str] = ("", "")
    """The owners of its role and of its tool."""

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
    table: str = "registry_call"
    """On PostgreSQL its partition, so that settling need not plan for the others."""


@dataclass(slots=True)
class Settlement:
    outcome: Outcome
    message: str
    result: str | bytes
    result_tokens: int
    truncated: bool
    duration_ms: float
    cost: int


_UNLOGGED = ("grouping", "agent_name", "teams")
_LOGGED = ["origin", *(field.name for field in fields(CallRecord) if field.name not in _UNLOGGED)]
_logged_values = attrgetter(*_LOGGED)
_INSERT_CALLS = (
    f"INSERT INTO registry_call (session_id, {', '.join(_LOGGED)}, result, outcome, message, result_tokens, truncated)"
)
_SETTLE_CALL = [f"{field.name} = %s" for field in fields(Settlement)]
_TOTALS = ("calls", "gateway_calls", "result_tokens", "duration_ms", "cost", "model_tokens", "reported_cost")
_USAGE_KEY = ", ".join(("hour", "outcome", *Spender._fields))
_INSERT_USAGE = f"INSERT INTO registry_usage AS usage ({_USAGE_KEY}, upstream, {', '.join(_TOTALS)})"
_OR_ADD_USAGE = f"ON CONFLICT ({_USAGE_KEY}) DO UPDATE SET " + ", ".join(
    f"{name} = usage.{name} + excluded.{name}" for name in _TOTALS
)
_COUNT_CALLS = ("last_at = %s", "call_count = call_count + %s", "gateway_call_count = gateway_call_count + %s")
_JOIN = (
    f"UPDATE registry_session SET {', '.join(_COUNT_CALLS)}"
    " WHERE open_key = %s AND (%s OR last_at > %s) RETURNING id, trail"
)
_COUNT_ENDINGS = (
    *(f"{name} = {name} + %s" for name in ("error_count", "gateway_error_count", "result_tokens", "cost")),
    "trail = coalesce(%s, trail)",
)
_END_WHEN_IDLE = (Session.Source.INFERRED.value, Session.Source.CONSOLE.value)


class _NewCalls(list[tuple[Logged, CallRecord]]):
    def write(self, sql: Sql) -> None:
        rows = ((logged.session_id, *_logged_values(record)) for logged, record in self)
        text, values = values_of(rows, ", '', 'unknown', '', 0, false")
        table = "'registry_call'" if sql.is_sqlite else "tableoid::regclass::text"
        sql.queue(f"{_INSERT_CALLS} {text} RETURNING id, {table}", *values, then=self._number)
        if firsts := [(key, logged) for logged, _ in self for key in logged.first_of]:
            sql.send()
            note_first_calls(sql, ((key, logged.call_id) for key, logged in firsts))

    def _number(self, ids: Rows) -> None:
        # Ids rise in the order of the rows, in whatever order they are returned.
        for (logged, _), place in zip(self, sorted(ids), strict=True):
            logged.call_id, logged.table = place


class _Endings(dict[str, list[tuple[Any, ...]]]):
    def write(self, sql: Sql) -> None:
        for table, rows in self.items():
            sql.queue_updates(table, "id", _SETTLE_CALL, rows)


class _Usage(dict[tuple[datetime, str, Spender], list[float]]):
    def write(self, sql: Sql) -> None:
        text, values = values_of(
            (hour, outcome, *who, who.tool_key.partition("/")[0], *totals)
            for (hour, outcome, who), totals in self.items()
        )
        sql.queue(f"{_INSERT_USAGE} {text} {_OR_ADD_USAGE}", *values)


@dataclass(slots=True)
class _OpenSession:
    """One whose row this transaction holds, and the calls that have joined it since."""

    id: int
    last_at: datetime | None = None
    calls: int = 0
    gateway_calls: int = 0


@dataclass(slots=True)
class _Settled:
    errors: int = 0
    gateway_errors: int = 0
    tokens: int = 0
    cost: int = 0
    trail: str | None = None


class _Sessions:
    """What this transaction knows of sessions, and has still to write to them."""

    def __init__(self) -> None:
        self.open: dict[str, _OpenSession] = {}
        self.trails: dict[int, str] = {}
        self.settled: dict[int, _Settled] = {}

    def hold(self, key: str, session_id: int, trail: str) -> None:
        self.open[key] = _OpenSession(session_id)
        self.trails.setdefault(session_id, trail)

    def write(self, sql: Sql) -> None:
        joined = [(it.last_at, it.calls, it.gateway_calls, it.id) for it in self.open.values() if it.last_at]
        sql.queue_updates("registry_session", "id", _COUNT_CALLS, joined)
        settled = [(it.errors, it.gateway_errors, it.tokens, it.cost, it.trail, pk) for pk, it in self.settled.items()]
        sql.queue_updates("registry_session", "id", _COUNT_ENDINGS, settled)


def preload_sessions(sql: Sql, keys: Collection[str]) -> None:
    """Calls then join these, and read their trails, with no statement of their own."""

    def hold(rows: Rows) -> None:
        for key, session_id, trail, is_fresh in rows:
            if is_fresh:
                sql.shared(_Sessions).hold(key, session_id, trail)

    select = f"SELECT open_key, id, trail, last_at > %s FROM registry_session WHERE open_key IN ({marks_for(keys)})"
    sql.queue_locking(select, timezone.now() - IDLE_GAP, *keys, then=hold)


def log_call(sql: Sql, record: CallRecord) -> Logged:
    """Its outcome is unknown until it is settled."""
    logged = Logged(0, *join_session(sql, record))
    sql.shared(_NewCalls).append((logged, record))
    sql.flush_unless_combining()
    return logged


def read_trail(sql: Sql, session_id: int) -> str:
    if (trail := sql.shared(_Sessions).trails.get(session_id)) is not None:
        return trail
    return sql.value("SELECT trail FROM registry_session WHERE id = %s", session_id) or ""


def write_trail(sql: Sql, session_id: int, trail: str) -> None:
    _settled(sql, session_id).trail = sql.shared(_Sessions).trails[session_id] = trail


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
        found = sql.value(f"SELECT session_id FROM {logged.table} WHERE id = %s", logged.call_id)
        return int(found or logged.session_id)
    return logged.session_id


def settle_call(sql: Sql, record: CallRecord, logged: Logged, ending: Settlement, *, trail: str | None = None) -> None:
    outcome, tokens = ending.outcome, ending.result_tokens
    row = (outcome.value, ending.message, ending.result, tokens, ending.truncated, ending.duration_ms, ending.cost)
    sql.shared(_Endings).setdefault(logged.table, []).append((*row, logged.call_id))
    session_id = session_of(sql, logged)
    if trail is not None:
        write_trail(sql, session_id, trail)
        if logged.first_of:
            note_trail(sql, logged.call_id, trail)
    spender = Spender(record.agent_name, record.role, record.tool_key, record.grouping.person, *record.teams)
    count_ending(sql, session_id, record.origin, record.started_at, spender, ending)


def keep_private(sql: Sql, record: CallRecord, logged: Logged, user_id: int, content: str) -> None:
    if not logged.call_id:
        sql.flush()
    insert = "INSERT INTO registry_privatepayload (call_id, user_id, at, content) VALUES (%s, %s, %s, %s)"
    sql.queue(f"{insert} ON CONFLICT DO NOTHING", logged.call_id, user_id, record.started_at, content)
    sql.flush_unless_combining()


def count_ending(
    sql: Sql, session_id: int, origin: str, started_at: datetime, spender: Spender, ending: Settlement
) -> None:
    """Adds a call to its session's totals and to the hourly ones by the same rule, so that the two agree."""
    session, is_error = _settled(sql, session_id), ending.outcome != Outcome.OK
    session.cost += ending.cost
    if origin == _AGENT:
        session.errors += is_error
        session.tokens += ending.result_tokens
        totals = {"calls": 1, "result_tokens": ending.result_tokens, "duration_ms": ending.duration_ms}
    else:
        session.gateway_errors += is_error
        totals = {"gateway_calls": 1}
    add_usage(sql, started_at, spender, ending.outcome, {**totals, "cost": ending.cost})


def _settled(sql: Sql, session_id: int) -> _Settled:
    settled = sql.shared(_Sessions).settled
    return settled.get(session_id) or settled.setdefault(session_id, _Settled())


def add_usage(sql: Sql, at: datetime, spender: Spender, outcome: Outcome, totals: Mapping[str, float]) -> None:
    usage, more = sql.shared(_Usage), list(map(totals.get, _TOTALS, repeat(0)))
    key = (at.replace(minute=0, second=0, microsecond=0), outcome.value, spender)
    usage[key] = list(map(add, usage[key], more)) if key in usage else more
    sql.flush_unless_combining()


def join_session(sql: Sql, record: CallRecord, *, calls: int = 1) -> tuple[int, str, tuple[str, ...]]:
    """Its id and trail, and the keys that were passed over.

    A key is one caller's, whose lock the gateway holds, so nobody else opens the same session.
    """
    group, is_own = record.grouping, record.origin == _AGENT
    counts = (calls, 0) if is_own else (0, calls)
    if not group.fallbacks:
        return *(
            _join(sql, group.key, group.source, record.started_at, counts) or _open(sql, group.key, record, counts)
        ), ()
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
    sessions = sql.shared(_Sessions)
    if joined := sessions.open.get(key):
        joined.calls += counts[0]
        joined.gateway_calls += counts[1]
        joined.last_at = now
        return joined.id, sessions.trails[joined.id]
    row = sql.row(_JOIN, now, *counts, key, source not in _END_WHEN_IDLE, now - IDLE_GAP)
    return _remembered(sql, key, *row) if row else None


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
    return _remembered(sql, key, session_id, "")


def _remembered(sql: Sql, key: str, session_id: int, trail: str) -> tuple[int, str]:
    if sql.combines:
        sql.shared(_Sessions).hold(key, session_id, trail)
    return session_id, trail
