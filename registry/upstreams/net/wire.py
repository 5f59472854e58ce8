"""JSON-RPC messages as bytes, and how much of them we accept."""

import json
import re
from typing import Any

from registry.policy.results.repairs import is_past_repair, repaired
from registry.policy.text.jsontext import MAX_DEPTH, Json, TooDeep, encoded, loads
from registry.upstreams.faults import Fault

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
MAX_LIST_BYTES = 32 * 1024 * 1024
MAX_LIST_PAGES = 1000
MAX_TOOLS = 10_000
TOO_LARGE = f"sent an answer larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB"

# Serialisers put the id before or after the result, so it can be found without reading what lies between.
_ID = rb'"id"\s*:\s*(\d{1,18})'
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID_FIRST = re.compile(
    rb"\s*\{\s*(?:%b\s*,\s*)?%b\s*,\s*(?:%b\s*,\s*)?\"(?:result|error)\"" % (_VERSION, _ID, _VERSION)
)
_ID_LAST = re.compile(rb"%b\s*(?:,\s*%b\s*)?\}\s*$" % (_ID, _VERSION))


def encode(message: Json) -> bytes:
    try:
        return encoded(message)
    except (ValueError, TypeError, RecursionError) as error:
        raise Fault(f"was not called, because the arguments are not JSON ({error})") from None


def decode(data: bytes) -> list[Json]:
    """The messages in a body, line or event. Raises ValueError if it is not JSON that we can pass on."""
    try:
        value = loads(data)
    except ValueError:
        if (value := _mended_list(data)) is None:
            raise
    if isinstance(value, dict):
        return [value]
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _mended_list(data: bytes) -> Json | None:
    """A tool list in which the entries that strict JSON refuses are replaced, so that the others survive."""
    try:
        message: Json = json.loads(data.decode(errors="replace"))
        tools = message["result"]["tools"]
        message["result"]["tools"] = []
        loads(json.dumps(message))
    except (ValueError, RecursionError, LookupError, TypeError):
        return None
    if not isinstance(tools, list) or "content" in message["result"]:
        return None
    message["result"]["tools"] = [readable_tool(tool) for tool in tools]
    return message


def readable_tool(tool: Any) -> Any:
    """The entry itself or, if it holds NaN, infinity or too much nesting, a sentence that says so."""
    try:
        loads(json.dumps([tool]))
    except (ValueError, RecursionError) as error:
        name = tool.get("name") if isinstance(tool, dict) else None
        return f"The definition of {name if isinstance(name, str) else 'a tool'} cannot be read: {error}."
    return tool


def reply_id(message: Json) -> int | None:
    """Which of our requests a message answers. Some servers echo a number as a string."""
    if "method" in message:
        return None
    value = message.get("id")
    if isinstance(value, str) and value.isdecimal() and len(value) < 19:
        return int(value)
    return value if type(value) is int else None


def guess_reply_id(data: bytes) -> int | None:
    """The id of a reply that could not be parsed."""
    match = _ID_FIRST.match(data[:200]) or (b'"result"' in data[:200] and _ID_LAST.search(data[-200:]))
    return int(match[1]) if match else None


def unreadable(error: ValueError) -> Fault:
    if isinstance(error, TooDeep):
        return Fault(f"sent an answer that is nested more than {MAX_DEPTH} levels deep", sent=True)
    return Fault("sent an answer that is not valid JSON", sent=True, detail=str(error))


def tool_result(result: Json) -> Json:
    """The result in a form that clients take, if it is one at all."""
    if result.get("content") is None and "structuredContent" in result:
        result = {**result, "content": []}
    if flaw := _flaw(result):
        raise Fault(f"sent an answer that is not a tool result: {flaw}", sent=True)
    return repaired(result)


def _flaw(result: Json) -> str:
    if result.get("resultType") not in (None, "complete"):
        return "it asks for a further exchange"
    if not isinstance(result.get("content"), list):
        return "it has no list of content"
    if not isinstance(result.get("isError"), bool | None) or not isinstance(result.get("_meta"), dict | None):
        return "its isError or _meta has the wrong type"
    return "none of its content can be read" if is_past_repair(result) else ""
