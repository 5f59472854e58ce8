"""Continues the client's trace to the upstream: through spans of our own if there is a collector, else unchanged."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from registry.upstreams.net.trace import TRACE

_PARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_STATE = re.compile(r"[!-~][ -~]{0,510}[!-~]")
_W3C = TraceContextTextMapPropagator()
_tracer: trace.Tracer | None = None


@contextmanager
def exporting() -> Iterator[None]:
    """Set up by OpenTelemetry's own variables. Its SDK is loaded only when they name a collector."""
    global _tracer
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        yield
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME") or "toolweir"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _tracer = provider.get_tracer("toolweir")
    try:
        yield
    finally:
        _tracer = None
        provider.shutdown()


@contextmanager
def serving(method: str, meta: Mapping[str, Any], headers: Mapping[str, str]) -> Iterator[None]:
    token = TRACE.set(_context_in(meta) or _context_in(headers))
    try:
        with _span(method, trace.SpanKind.SERVER, {"mcp.method.name": method}):
            yield
    finally:
        TRACE.reset(token)


@contextmanager
def calling(upstream: str) -> Iterator[None]:
    with _span(f"upstream {upstream}".strip(), trace.SpanKind.CLIENT, {"toolweir.upstream": upstream}):
        yield


def note_ending(tool: str, agent: str, role: str, outcome: str) -> None:
    """Never a payload or a message, which may quote one."""
    if _tracer:
        span = trace.get_current_span()
        ours = {"toolweir.agent": agent, "toolweir.role": role, "toolweir.outcome": outcome}
        span.set_attributes({"gen_ai.tool.name": tool, **ours})
        span.set_status(trace.StatusCode.UNSET if outcome == "ok" else trace.StatusCode.ERROR)


def trace_id() -> str | None:
    return TRACE.get().get("traceparent", "")[3:35] or None


def _context_in(carrier: Mapping[str, Any]) -> dict[str, str]:
    parent, state = carrier.get("traceparent"), carrier.get("tracestate")
    if not (isinstance(parent, str) and _PARENT.fullmatch(parent)):
        return {}
    return {"traceparent": parent} | (
        {"tracestate": state} if isinstance(state, str) and _STATE.fullmatch(state) else {}
    )


@contextmanager
def _span(name: str, kind: trace.SpanKind, attributes: dict[str, str]) -> Iterator[None]:
    if _tracer is None:
        yield
        return
    with _tracer.start_as_current_span(
        name, _W3C.extract(TRACE.get()), kind, attributes, record_exception=False, set_status_on_exception=False
    ):
        _W3C.inject(onward := dict[str, str]())
        token = TRACE.set(onward)
        try:
            yield
        finally:
            TRACE.reset(token)
