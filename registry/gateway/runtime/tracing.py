"""Continues the client's trace to the upstream: through spans of our own if there is a collector, else unchanged.

Names and attributes follow OpenTelemetry's conventions for MCP.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import Token
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from registry.policy.text.jsontext import Json
from registry.upstreams.net.trace import TRACE
from registry.upstreams.protocol import Rejected, Target

_PARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_STATE = re.compile(r"[!-~][ -~]{0,510}[!-~]")
_W3C = TraceContextTextMapPropagator()
_OVER_HTTP = {"network.transport": "tcp", "network.protocol.name": "http"}
_MAX_CHARACTERS = 500
_NO_SPAN = nullcontext()
_tracer: trace.Tracer | None = None


@contextmanager
def exporting() -> Iterator[None]:
    """Set up by OpenTelemetry's own variables. Its SDK is loaded only when they name a collector."""
    global _tracer
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        yield
        return
    import requests
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from registry.outside.libraries import with_our_network

    has_own_session = any(name.endswith("_CREDENTIAL_PROVIDER") for name in os.environ if name.startswith("OTEL_"))
    session = None if has_own_session else with_our_network(requests.Session())
    provider = TracerProvider(resource=Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME") or "toolweir"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(session=session)))
    _tracer = provider.get_tracer("toolweir")
    try:
        yield
    finally:
        _tracer = None
        provider.shutdown()


def has_spans() -> bool:
    return _tracer is not None


def adopt(meta: Mapping[str, Any], headers: Mapping[str, str]) -> Token[Mapping[str, str]]:
    """Makes a request's trace the current one, until `TRACE` is reset."""
    return TRACE.set(_context_in(meta) or _context_in(headers))


def serving(method: str, request_id: str | int, headers: Mapping[str, str]) -> AbstractContextManager[None]:
    if _tracer is None:
        return _NO_SPAN
    attributes = {
        "jsonrpc.request.id": str(request_id),
        "mcp.protocol.version": headers.get("mcp-protocol-version", ""),
        "mcp.session.id": headers.get("mcp-session-id", ""),
    }
    return _span(_tracer, method, trace.SpanKind.SERVER, _operation(method) | _OVER_HTTP | attributes)


def calling(target: Target, method: str, tool: str = "") -> AbstractContextManager[None]:
    return _calling(_tracer, target, method, tool) if _tracer else _NO_SPAN


@contextmanager
def _calling(tracer: trace.Tracer, target: Target, method: str, tool: str) -> Iterator[None]:
    attributes = _operation(method) | {"gen_ai.tool.name": tool, "toolweir.upstream": target.name}
    if target.kind == "stdio":
        attributes["network.transport"] = "pipe"
    elif target.kind == "url":
        address = urlsplit(target.url.strip())
        port = address.port or (443 if address.scheme == "https" else 80)
        attributes |= _OVER_HTTP | {"server.address": address.hostname or "", "server.port": port}
    else:
        method = "execute_tool"  # An HTTP API speaks no MCP.
        del attributes["mcp.method.name"]
    with _span(tracer, f"{method} {tool}".strip(), trace.SpanKind.CLIENT, attributes):
        try:
            yield
        except BaseException as error:
            _note_failure(type(error).__name__, error.code if isinstance(error, Rejected) else None)
            raise


def note_result(result: Json) -> Json:
    if _tracer and result.get("isError"):
        _note_failure("tool_error", None)
    return result


def note_ending(*, tool: str, prompt: str, agent: str, role: str, outcome: str, code: int | None) -> None:
    """Never a payload or a message, which may quote one. `tool` and `prompt` are empty unless they exist."""
    span = trace.get_current_span()
    if target := tool or prompt:
        span.update_name(f"{'tools/call' if tool else getattr(span, 'name', '')} {target}")
        span.set_attribute("gen_ai.tool.name" if tool else "gen_ai.prompt.name", target)
    span.set_attributes({"toolweir.agent": agent, "toolweir.role": role, "toolweir.outcome": outcome})
    if outcome != "ok":
        _note_failure("tool_error", code)


def _note_failure(kind: str, code: int | None) -> None:
    span = trace.get_current_span()
    span.set_status(trace.StatusCode.ERROR)
    span.set_attribute("error.type", kind if code is None else str(code))
    if code is not None:
        span.set_attribute("rpc.response.status_code", str(code))


def _operation(method: str) -> dict[str, str | int]:
    return {"mcp.method.name": method, "gen_ai.operation.name": "execute_tool" if method == "tools/call" else ""}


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
def _span(tracer: trace.Tracer, name: str, kind: trace.SpanKind, known: Mapping[str, str | int]) -> Iterator[None]:
    attributes = {key: it[:_MAX_CHARACTERS] if isinstance(it, str) else it for key, it in known.items() if it != ""}
    with tracer.start_as_current_span(
        name, _W3C.extract(TRACE.get()), kind, attributes, record_exception=False, set_status_on_exception=False
    ):
        _W3C.inject(onward := dict[str, str]())
        token = TRACE.set(onward)
        try:
            yield
        finally:
            TRACE.reset(token)
