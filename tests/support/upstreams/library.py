"""A fake upstream with the rest of MCP, in either era: resources, prompts, completion, logging and questions.

    with Library(era="legacy") as library:
        library.resources["note://a"] = "text"          # or the fields of its contents
        library.templates["note://{id}"] = ["a", "b"]   # what completion offers
        library.prompts["greet"] = lambda call: [...]   # content blocks
        library.add("rename", lambda call: call.ask(name=form("Name?"))["name"]["content"]["name"], "write")
        library.subscribed, library.touch(uri), library.announce("prompts")

A handler is written once for both eras. In the modern one it runs again from the top for each round.
"""

import contextlib
import itertools
import json
import queue

from tests.support.upstreams.fake import FakeUpstream, RpcError, text, tool, wait_until
from tests.support.upstreams.script import VERSION_KEY, Call

_CAPABILITIES = {
    "tools": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "prompts": {"listChanged": True},
    "completions": {},
    "logging": {},
}
_NEEDS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
ROOTS = {"method": "roots/list", "params": {}}


def form(message, **properties):
    schema = {"type": "object", "properties": properties or {"name": {"type": "string"}}}
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}}


def sample(prompt, **more):
    messages = [{"role": "user", "content": {"type": "text", "text": prompt}}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 100, **more}}


class _Stop(Exception):
    """Ends a handler with this result."""


class Talk(Call):
    def __init__(self, library, params, send, hung_up):
        super().__init__(params, send, hung_up)
        self._library, self.modern = library, VERSION_KEY in self.meta
        self.capabilities = self.meta.get("io.modelcontextprotocol/clientCapabilities", library.declared)
        self._answers = json.loads(params.get("requestState", "{}")) | params.get("inputResponses", {})

    def log(self, data, level="info"):
        if not self.modern or "io.modelcontextprotocol/logLevel" in self.meta:
            self.send({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": level, "data": data}})

    def ask(self, **requests):
        if not self.modern:
            return {key: self._ask_now(request) for key, request in requests.items()}
        if lacking := {_NEEDS[it["method"]] for it in requests.values()} - self.capabilities.keys():
            raise RpcError(-32021, "Missing capability", {"requiredCapabilities": {name: {} for name in lacking}})
        if unanswered := {key: request for key, request in requests.items() if key not in self._answers}:
            state = json.dumps(self._answers)
            raise _Stop({"resultType": "input_required", "inputRequests": unanswered, "requestState": state})
        return {key: self._answers[key] for key in requests}

    def _ask_now(self, request):
        question_id = f"q{next(self._library.numbers)}"
        replies = self._library.asked[question_id] = queue.Queue()
        self.send({"jsonrpc": "2.0", "id": question_id, **request})
        if "error" in (reply := replies.get(timeout=60)):
            raise _Stop({**text(reply["error"]["message"]), "isError": True})
        return reply["result"]


class Library(FakeUpstream):
    def __init__(self, era="modern"):
        super().__init__(era=era)
        self.resources, self.templates, self.prompts = {}, {}, {}
        self.declared, self.asked, self.numbers = {}, {}, itertools.count(1)
        self._talkers, self._subscribed = {}, set()

    def add(self, name, handler, effect="read", **parameters):
        self.tools.append(tool(name, effect, **parameters))
        self._talkers[name] = handler

    def requests(self, method):
        return [message.get("params") for message in self.messages if message.get("method") == method]

    @property
    def subscribed(self):
        filters = (listen["params"]["notifications"] for listen in list(self.listeners.values()) if listen)
        return self._subscribed | {uri for wanted in filters for uri in wanted.get("resourceSubscriptions", ())}

    def touch(self, uri):
        self._tell("resources/updated", {"uri": uri}, lambda wanted: uri in wanted.get("resourceSubscriptions", ()))

    def announce(self, kind):
        self._tell(f"{kind}/list_changed", {}, lambda wanted: wanted.get(f"{kind}ListChanged"))

    def stop(self):
        super().stop()
        self._subscribed.clear()

    def _tell(self, method, params, wants):
        def hearing():
            listeners = list(self.listeners.items())
            return [request for request, listen in listeners if not listen or wants(listen["params"]["notifications"])]

        for request in wait_until(hearing):
            with contextlib.suppress(OSError):
                request.event({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})

    def answer(self, message, send, *, session=None, hung_up=lambda: False):
        method, params = message.get("method"), message.get("params") or {}
        if method is None and message.get("id") in self.asked:
            self.asked[message["id"]].put(message)
        handler = {"tools/call": self._talkers, "prompts/get": self.prompts}.get(method, {}).get(params.get("name"))
        if handler is None:
            return super().answer(message, send, session=session, hung_up=hung_up)
        self.messages.append(message)
        call = Talk(self, params, send, hung_up)
        try:
            result = handler(call)
        except RpcError as error:
            return {"jsonrpc": "2.0", "id": message["id"], "error": error.error}
        except _Stop as stop:
            [result] = stop.args
        if isinstance(result, list) and method == "prompts/get":
            result = {"messages": [{"role": "user", "content": block} for block in result]}
        elif not isinstance(result, dict):
            result = text(result) if isinstance(result, str) else {"content": result}
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    def _other(self, method, params):
        match method:
            case "initialize" | "server/discover":
                self.declared = params.get("capabilities", {})
                return {**super()._other(method, params), "capabilities": _CAPABILITIES}
            case "resources/list":
                return {"resources": [_named(uri, uri=uri) for uri in self.resources]}
            case "resources/templates/list":
                return {"resourceTemplates": [_named(it, uriTemplate=it) for it in self.templates]}
            case "prompts/list":
                return {"prompts": [_named(name) for name in self.prompts]}
            case "resources/read" if (uri := params["uri"]) in self.resources:
                held = self.resources[uri]
                contents = {"uri": uri, **({"text": held} if isinstance(held, str) else held)}
                return {"contents": [contents], "ttlMs": 60_000, "cacheScope": "public"}
            case "resources/read" | "prompts/get":
                raise RpcError(-32602, "The library has no such thing")
            case "completion/complete":
                values = self.templates.get(params["ref"].get("uri"), ["paris", "park"])
                return {"completion": {"values": values, "total": len(values)}}
            case "resources/subscribe":
                self._subscribed.add(params["uri"])
            case "resources/unsubscribe":
                self._subscribed.discard(params["uri"])
            case "logging/setLevel":
                pass
            case _:
                return super()._other(method, params)
        return {}


def _named(name, **fields):
    return {"name": name, "description": f"About {name}.", **fields}
