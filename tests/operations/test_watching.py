"""Metrics, traces, logs and the doctor."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.clients import RawClient, at_once
from tests.support.outside.receivers import Receiver
from tests.support.wire import fetch

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE}-{SPAN}-01"


def sent_traces(upstream):
    calls = [message for message in upstream.messages if message.get("method") == "tools/call"]
    return [call["params"].get("_meta", {}).get("traceparent") for call in calls]


def test_any_worker_reports_every_workers_calls_to_a_viewer(site):
    token, server = site.token("sample-viewer", "viewer"), site.serve("--workers", 2)
    client = RawClient(server.mcp_url, site.agent_key)
    at_once(40, lambda number: client.call("notes_echo", text=str(number)))
    client.call("notes_delete_note", id=1)
    client.rpc("tools/call", {"name": "made-up-by-the-agent"})
    RawClient(server.mcp_url, "wrong").post("tools/list")

    assert [fetch(server, "/metrics", it).status_code for it in ("", site.agent_key)] == [401, 401]
    for _ in range(4):
        text = fetch(server, "/metrics", token, headers={"Host": "scraper.example"}).text
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        values = {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}
        assert values["toolweir_calls_total", "lead", "notes", "ok"] == 40
        assert values["toolweir_call_seconds_count", "notes"] == 41
        assert values["toolweir_turned_away_total", "401"] == values["toolweir_approvals_pending",] == 1
        assert (values["toolweir_upstream_up", "notes"], values["toolweir_calls_in_flight",]) == (1, 0)
        assert "made-up" not in text


def test_with_no_collector_a_well_formed_trace_passes_through_unchanged(site, upstream):
    url = site.serve().mcp_url
    RawClient(url, site.agent_key, headers={"traceparent": PARENT}).call("notes_echo", text="hi")
    for meta in ({"traceparent": PARENT, "tracestate": "a=1\r\nX: y"}, {"traceparent": f"{PARENT}\r\nX: y"}, {}):
        RawClient(url, site.agent_key).rpc(
            "tools/call", {"name": "notes_echo", "arguments": {"text": ""}, "_meta": meta}
        )

    assert sent_traces(upstream) == [PARENT, PARENT, None, None]
    assert [headers["traceparent"] for headers in upstream.headers if "traceparent" in headers] == [PARENT] * 2
    assert not any("X" in headers or "tracestate" in headers for headers in upstream.headers)


def test_spans_join_the_client_to_the_upstream_and_the_log_names_the_trace(site, upstream):
    with Receiver() as collector:
        server = site.serve(env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.origin, "TOOLWEIR_LOG_FORMAT": "JSON"})
        client = RawClient(server.mcp_url, site.agent_key, headers={"traceparent": PARENT})
        client.call("notes_echo", text="a private payload")
        client.rpc("tools/call", {"name": "no_such_tool", "arguments": {}})
        server.stop()

    exports = [ExportTraceServiceRequest.FromString(request.body) for request in collector.requests]
    spans = {it.name: it for export in exports for it in export.resource_spans[0].scope_spans[0].spans}
    ours, onward = spans["tools/call notes_echo"], spans["tools/call echo"]
    assert (ours.trace_id.hex(), ours.parent_span_id.hex(), onward.parent_span_id) == (TRACE, SPAN, ours.span_id)
    assert sent_traces(upstream) == [f"00-{TRACE}-{onward.span_id.hex()}-01"]
    said = {name: {it.key: it.value.string_value for it in span.attributes} for name, span in spans.items()}
    common = {"mcp.method.name": "tools/call", "gen_ai.operation.name": "execute_tool", "network.transport": "tcp"}
    assert said[ours.name].items() >= (common | {"gen_ai.tool.name": "notes_echo"}).items()
    assert said[onward.name].items() >= (common | {"gen_ai.tool.name": "echo", "server.address": "127.0.0.1"}).items()
    assert {name: it["error.type"] for name, it in said.items() if "error.type" in it} == {"tools/call": "-32602"}
    line, _ = [json.loads(line) for line in server.output.splitlines() if line.startswith("{")]
    assert (line["tool"], line["agent"], line["outcome"], line["trace_id"]) == ("notes_echo", "bot", "ok", TRACE)
    assert "private" not in server.output + str(exports)


@pytest.mark.sqlite
def test_the_doctor_names_what_is_broken(site, upstream):
    def verdicts(**env):
        done = site.run("doctor", "--json", env=env, check=False)
        return done.returncode, {it["name"]: it["status"] for it in json.loads(done.stdout)["checks"]}

    notes = {"url": upstream.url, "headers": {"Authorization": "Bearer ${SAMPLE}"}}
    site.apply({"upstreams": {"notes": notes}, "roles": {"lead": {"allow": ["*"]}}}, env={"SAMPLE": "sample-secret"})
    code, found = verdicts(TOOLWEIR_PUBLIC_URL="https://tools.example.com")
    assert (code, found["address"], found["upstream notes"], "settings" in found) == (0, "ok", "ok", False)
    assert (found["admin"], found["jobs"]) == ("warning", "warning")
    upstream.stop()
    code, found = verdicts(TOOLWEIR_ENCRYPTION_KEYS="another key")
    assert (code, found["encryption"], found["upstream notes"]) == (1, "failed", "failed")
