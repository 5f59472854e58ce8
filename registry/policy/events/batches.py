"""A batch of events as each kind of collector takes it."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from registry.policy.text.jsontext import Json, dumps, storable

USUAL_PATHS = {"splunk": "/services/collector/event", "otlp": "/v1/logs"}
_ATTRIBUTES = ("type", "cursor", "person", "team", "session", "agent", "role", "tool_key", "rule", "outcome", "action")


def json_line(event: Json) -> str:
    """In ASCII, since some readers break lines at U+2028, and text from an agent must not steer a terminal."""
    return json.dumps(event, separators=(",", ":")) + "\n"


def request_for(kind: str, events: Sequence[Json], *, token: str, host: str) -> tuple[dict[str, str], bytes]:
    """Headers and body. A token that names its scheme, as in `Basic ...`, is sent as it is."""
    scheme = "Splunk" if kind == "splunk" else "Bearer"
    headers = {"authorization": token if " " in token else f"{scheme} {token}"} if token else {}
    if kind == "otlp":
        return headers | {"content-type": "application/x-protobuf"}, _otlp(events, host)
    if kind == "splunk":
        fixed = {"host": host, "source": "toolweir", "sourcetype": "_json"}
        lines = (json_line({"time": round(_seconds(it), 3), **fixed, "event": it}) for it in events)
        return headers | {"content-type": "application/json"}, "".join(lines).encode()
    return headers | {"content-type": "application/x-ndjson"}, "".join(map(json_line, events)).encode()


def rejected_in(kind: str, answer: bytes) -> int:
    """An OTLP collector may accept a batch but for some records, which the protocol forbids sending again."""
    if kind != "otlp":
        return 0
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse

    try:
        return max(0, int(ExportLogsServiceResponse.FromString(answer).partial_success.rejected_log_records))
    except DecodeError:
        return 0


def _seconds(event: Json) -> float:
    return datetime.fromisoformat(event["at"]).timestamp()


def _otlp(events: Sequence[Json], host: str) -> bytes:
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN

    request = ExportLogsServiceRequest()
    resource = request.resource_logs.add()
    _describe(resource.resource, {"service.name": "toolweir", "server.address": host})
    scope = resource.scope_logs.add(scope={"name": "toolweir.events"})
    for event in events:
        is_fine = event["type"] == "audit" or event.get("outcome") == "ok"
        record = scope.log_records.add(
            time_unix_nano=round(_seconds(event) * 10**6) * 1000,
            severity_number=SEVERITY_NUMBER_INFO if is_fine else SEVERITY_NUMBER_WARN,
            severity_text="INFO" if is_fine else "WARN",
            event_name=f"toolweir.{event['type']}",
            body={"string_value": dumps(event)},
        )
        _describe(record, {"log.record.uid": event["id"], **{f"toolweir.{it}": event.get(it) for it in _ATTRIBUTES}})
    return bytes(request.SerializeToString())


def _describe(message: Any, attributes: Json) -> None:
    for key, value in attributes.items():
        if value not in (None, ""):
            held = {"int_value": value} if isinstance(value, int) else {"string_value": storable(value)}
            message.attributes.add(key=key, value=held)
