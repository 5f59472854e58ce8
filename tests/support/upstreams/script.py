"""The behaviour of the fake upstream, whatever the transport: its tools, and its answers to MCP messages."""

import base64
import os
import threading

MODERN = "2026-07-28"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 40).decode()
HINTS = {
    "read": {"readOnlyHint": True},
    "write": {"readOnlyHint": False, "destructiveHint": False},
    "destructive": {"readOnlyHint": False, "destructiveHint": True},
}


class Drop(Exception):
    """Raise in a handler to close the connection (over stdio: to exit) without an answer."""


class RpcError(Exception):
    """Raise in a handler to answer with a JSON-RPC error."""

    def __init__(self, code, message, data=None):
        self.error = {"code": code, "message": message, **({} if data is None else {"data": data})}


def tool(name, effect="read", description=None, *, required=(), **parameters):
    """A definition. Each parameter is a JSON type or a whole schema; `effect=None` leaves out the hints."""
    properties = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in parameters.items()}
    schema = {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}
    definition = {"name": name, "description": description or f"The {name} tool.", "inputSchema": schema}
    return {**definition, "annotations": dict(HINTS[effect])} if effect else definition


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def default_tools():
    return [
        tool("echo", "read", "Returns the text that it is given.", text="string"),
        tool("write_note", "write", "Saves a note.", text="string"),
        tool("delete_note", "destructive", "Deletes a note for good.", id="integer"),
        tool("slow", "read", "Waits, then answers.", seconds="number"),
        tool("progress", "read", "Reports its progress, then answers.", steps="integer"),
        tool("big", "read", "Returns that many characters.", size="integer"),
        tool("image", "read", "Returns a picture."),
        tool("fail", "read", "Returns a tool error."),
        tool("drop", "write", "Closes the connection without an answer."),
    ]


def _slow(call):
    call.wait(call.arguments.get("seconds", 30))
    return "done"


def _progress(call):
    steps = call.arguments.get("steps", 3)
    for step in range(1, steps + 1):
        call.progress(step, steps, f"step {step}")
    return "done"


def _big(call):
    size = call.arguments.get("size", 200_000)
    return ("lorem ipsum " * (size // 12 + 1))[:size]


def _drop(call):
    raise Drop


HANDLERS = {
    "echo": lambda call: str(call.arguments.get("text", "")),
    "write_note": lambda call: "saved",
    "delete_note": lambda call: "deleted",
    "slow": _slow,
    "progress": _progress,
    "big": _big,
    "image": lambda call: {"content": [{"type": "image", "data": PNG, "mimeType": "image/png"}]},
    "fail": lambda call: {**text("It did not work."), "isError": True},
    "drop": _drop,
    "process": lambda call: {
        "content": [],
        "structuredContent": {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)},  # noqa: PTH109
    },
}


class Call:
    """What a handler is given."""

    def __init__(self, params, send, hung_up):
        self.name = params.get("name")
        self.arguments = params.get("arguments") or {}
        self.meta = params.get("_meta") or {}
        self.send = send
        self.stop = threading.Event()
        self._hung_up = hung_up

    def progress(self, progress, total=None, message=None):
        if "progressToken" in self.meta:
            params = {"progressToken": self.meta["progressToken"], "progress": progress}
            params |= {key: value for key, value in [("total", total), ("message", message)] if value is not None}
            self.send({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})

    def wait(self, seconds):
        """Sleep, but no longer than until the call is cancelled."""
        while seconds > 0 and not self.stop.wait(min(seconds, 0.02)):
            seconds -= 0.02
            if self._hung_up():
                self.stop.set()


class Script:
    def __init__(self, tools=None, *, handlers=None, era="both", page_size=None):
        self.tools = default_tools() if tools is None else tools
        self.handlers = {**HANDLERS, **(handlers or {})}
        self.methods = {}
        self.era = era
        self.page_size = page_size
        self.calls = []
        self.cancelled = []
        self.messages = []
        self.handshakes = 0
        self.running = {}

    def answer(self, message, send, *, session=None, hung_up=lambda: False):
        """The reply to a message, or None when there is none. `send` carries what comes before the reply."""
        self.messages.append(message)
        method, params = message.get("method"), message.get("params") or {}
        if method == "notifications/cancelled" and (call := self.running.get((session, params.get("requestId")))):
            call.stop.set()
        if method is None or "id" not in message:
            return None
        modern = VERSION_KEY in (params.get("_meta") or {})
        try:
            if method in self.methods:
                result = self.methods[method](params)
            elif method == "tools/call":
                result = self._call(Call(params, send, hung_up), (session, message["id"]))
            else:
                result = self._other(method, params)
        except RpcError as error:
            return {"jsonrpc": "2.0", "id": message["id"], "error": error.error}
        if modern and isinstance(result, dict):
            result = {**result, "resultType": result.get("resultType", "complete")}
        return None if result is None else {"jsonrpc": "2.0", "id": message["id"], "result": result}

    def _other(self, method, params):
        capabilities = {"tools": {"listChanged": True}}
        if method == "server/discover" and self.era != "legacy":
            self.handshakes += 1
            return {"supportedVersions": [MODERN], "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private"}
        if method == "initialize" and self.era != "modern":
            self.handshakes += 1
            info = {"name": "fake", "version": "1"}
            return {"protocolVersion": params["protocolVersion"], "capabilities": capabilities, "serverInfo": info}
        if method == "tools/list":
            start = int(params.get("cursor", 0))
            end = start + (self.page_size or len(self.tools))
            return {"tools": self.tools[start:end], **({"nextCursor": str(end)} if end < len(self.tools) else {})}
        if method == "ping":
            return {}
        raise RpcError(-32601, "Method not found")

    def _call(self, call, key):
        self.calls.append((call.name, call.arguments))
        handler = self.handlers.get(call.name)
        if handler is None and not any(isinstance(t, dict) and t.get("name") == call.name for t in self.tools):
            raise RpcError(-32602, f"Unknown tool: {call.name}")
        self.running[key] = call
        try:
            result = handler(call) if handler else "ok"
        finally:
            self.running.pop(key, None)
        if call.stop.is_set():
            self.cancelled.append(call.name)
            return None
        return text(result) if isinstance(result, str) else result


def acknowledgement(listen):
    params = {"notifications": listen["params"]["notifications"], **_subscription(listen)}
    return {"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params}


def list_changed(listen=None):
    return {"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": _subscription(listen)}


def _subscription(listen):
    return {"_meta": {"io.modelcontextprotocol/subscriptionId": listen["id"]}} if listen else {}
