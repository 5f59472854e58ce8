"""Proves a fix for calls that were never logged, with the real sandbox."""

import asyncio
import json

from registry.policy.config.snapshot import Snapshot
from registry.policy.findings.fixes.proving import prove_n_plus_one
from registry.policy.findings.types import LoggedCall
from registry.services.findings.fixes import run_on_log


def logged(number, name, arguments, answer):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return LoggedCall(
        number, f"s/{name}", True, "ok", arguments, json.dumps({"content": [{"type": "text", "text": text}]})
    )


def proven(calls):
    entries = {("upstreams", "s"): '{"url": "http://127.0.0.1:1"}'}
    for call in calls:
        schema = call.schema or {"type": "object", "properties": {name: {} for name in call.arguments}}
        definition = {"name": call.name, "inputSchema": schema, "annotations": {"readOnlyHint": True}}
        entries["definitions", call.key] = json.dumps(definition)
    return asyncio.run(prove_n_plus_one(calls, Snapshot(entries), (), run_on_log))
