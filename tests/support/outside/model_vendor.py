"""OpenAI's Chat Completions or Anthropic's Messages on loopback. It refuses the requests that the vendor does."""

import json
import re

from tests.support.outside.receivers import Receiver

KEY = "sample-model-key-123"
_STOPS = {"done": "end_turn", "tool": "tool_use", "cut": "max_tokens", "declined": "refusal"}
_FINISHES = {"done": "stop", "tool": "tool_calls", "cut": "length", "declined": "stop"}


class ModelVendor(Receiver):
    """After its `answers`, it calls the tool whose description shares most words with the request."""

    def __init__(self, vendor):
        super().__init__()
        self.is_anthropic = vendor == "anthropic"

    def answer(self, request):
        path = "/v1/messages" if self.is_anthropic else "/v1/chat/completions"
        bearer = request.headers.get("authorization", "").partition("Bearer ")[2]
        key = request.headers.get("x-api-key", bearer) if self.is_anthropic else bearer
        if request.path != path:
            return self.error(404, "not_found_error", "Not found")
        if key != KEY:
            return self.error(401, "authentication_error", f"Incorrect API key: {key}")
        if flaw := next(self._flaws(request), None):
            return self.error(400, "invalid_request_error", flaw)
        if self.answers:
            return self.answers.pop(0)
        asked = _words(request.json["messages"][-1]["content"])
        best = max(self.tools_in(request), key=lambda it: len(asked & _words(it["description"])))
        return self.says(calling=best["name"], stop="tool")

    def tools_in(self, request):
        tools = request.json.get("tools", ())
        if self.is_anthropic:
            return [it | {"schema": it["input_schema"]} for it in tools]
        return [it["function"] | {"schema": it["function"]["parameters"]} for it in tools if it["type"] == "function"]

    def _flaws(self, request):
        body = request.json
        if self.is_anthropic and not (request.headers.get("anthropic-version") and body.get("max_tokens")):
            yield "anthropic-version and max_tokens are required"
        if self.is_anthropic and any(it["role"] == "system" for it in body["messages"]):
            yield "messages: Unexpected role system"
        if body.get("tools") == [] or len(body.get("tools", ())) > 128:
            yield "tools: wrong length"
        for tool in self.tools_in(request):
            schema = tool["schema"]
            if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]):
                yield "tools: a name does not match the pattern"
            if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}:
                yield "tools: a schema must be an object, with no oneOf, anyOf or allOf at the top level"
            for name, parameter in schema["properties"].items():
                if self.is_anthropic and not re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name):
                    yield "tools: property keys should match the pattern"
                if not self.is_anthropic and parameter.get("type") == "array" and "items" not in parameter:
                    yield "tools: array schema missing items"

    def says(self, text=None, *, calling=None, stop="done"):
        if self.is_anthropic:
            content = [{"type": "text", "text": text}] if text else []
            content += [{"type": "tool_use", "id": "toolu_1", "name": calling, "input": {}}] if calling else []
            body = {"type": "message", "role": "assistant", "content": content, "stop_reason": _STOPS[stop]}
            body |= {"stop_sequence": None, "usage": {"input_tokens": 1, "output_tokens": 1}}
        else:
            message = {"role": "assistant", "content": text, "refusal": "No." if stop == "declined" else None}
            if calling:
                function = {"name": calling, "arguments": "{}"}
                message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
            choice = {"index": 0, "message": message, "finish_reason": _FINISHES[stop], "logprobs": None}
            body = {"object": "chat.completion", "created": 1, "choices": [choice]}
        return reply(200, {"id": "sample-1", "model": "sample-model", **body})

    def error(self, status, kind, message, **headers):
        if self.is_anthropic:
            return reply(status, {"type": "error", "error": {"type": kind, "message": message}}, **headers)
        return reply(status, {"error": {"message": message, "type": kind, "param": None, "code": kind}}, **headers)


def reply(status, body, **headers):
    return status, {"content-type": "application/json", **headers}, json.dumps(body).encode()


def _words(text):
    return set(re.findall(r"\w+", text.lower()))
