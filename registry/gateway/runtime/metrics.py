"""Counts and log lines for each call. Labels hold only names that admins chose, so their number is bounded."""

import logging
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from registry.calllog.calls import CallRecord, Settlement

calls_log = logging.getLogger("toolweir.calls")

REGISTRY = CollectorRegistry()
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_CALLS = Counter("toolweir_calls", "Calls that ended.", ["upstream", "role", "outcome"], registry=REGISTRY)
_TOKENS = Counter("toolweir_result_tokens", "Tokens given to agents.", ["upstream", "role"], registry=REGISTRY)
_TIME = Histogram("toolweir_call_seconds", "How long calls took.", ["upstream"], buckets=_SECONDS, registry=REGISTRY)
_TURNED_AWAY = Counter("toolweir_turned_away", "Requests refused by HTTP status.", ["status"], registry=REGISTRY)
IN_FLIGHT = Gauge("toolweir_calls_in_flight", "Calls under way.", multiprocess_mode="livesum", registry=REGISTRY)


def count_call(record: CallRecord, settlement: Settlement, trace_id: str | None) -> None:
    outcome = settlement.outcome.value
    calls, tokens, time = _series(record.upstream, record.role, outcome)
    calls.inc()
    tokens.inc(settlement.result_tokens)
    time.observe(settlement.duration_ms / 1000)
    if calls_log.isEnabledFor(logging.INFO):
        who = {"agent": record.agent_name, "role": record.role, "run": record.run_id, "trace_id": trace_id}
        what = {"tool": record.tool, "upstream": record.upstream, "outcome": outcome}
        figures = {"duration_ms": settlement.duration_ms, "result_tokens": settlement.result_tokens}
        calls_log.info("call", extra={"fields": {**what, **who, **figures}})


def count_turned_away(status: int) -> None:
    _TURNED_AWAY.labels(status).inc()


@cache
def _series(upstream: str, role: str, outcome: str) -> tuple[Any, Any, Any]:
    return _CALLS.labels(upstream, role, outcome), _TOKENS.labels(upstream, role), _TIME.labels(upstream)
