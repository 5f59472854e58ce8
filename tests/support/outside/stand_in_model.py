"""A model on loopback, with the APIs of Anthropic, OpenAI and Google. It calls one tool, then says DONE.

It is also a proxy that refuses everything, so a client that is pointed at it reaches no other host.
"""

import json
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import LoopbackServer

DONE = "The stand-in has finished."


class StandInModel(LoopbackServer):
    """`offered` is the tool names that it was shown, and `results` what it was given back."""

    def __init__(self, tool, arguments):
        super().__init__(_Handler)
        self.url = self.origin
        self.tool, self.arguments = tool, arguments
        self.offered, self.results, self.requests = set(), [], []

    def choose(self, names, results):
        """The client's name for the tool, until it has been called."""
        self.offered |= set(names)
        self.results += results
        return None if results else next((name for name in names if name.endswith(self.tool)), None)

    def anthropic(self, request):
        blocks = [block for it in request["messages"] if isinstance(it["content"], list) for block in it["content"]]
        results = [block["content"] for block in blocks if block["type"] == "tool_result"]
        if name := self.choose([tool["name"] for tool in request.get("tools", ())], results):
            block = {"type": "tool_use", "id": "toolu_1", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(self.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(self.requests)}", "type": "message", "role": "assistant", "content": []}
        return [
            {"type": "message_start", "message": message | {"model": request["model"], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if name else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]

    def openai(self, request):
        groups = {
            tool.get("name", ""): group["name"] if "tools" in group else None
            for group in request.get("tools", ())
            for tool in group.get("tools", [group])
        }
        results = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
        if name := self.choose(groups, results):
            item = {"type": "function_call", "call_id": "call_1", "name": name, "namespace": groups[name]}
            item["arguments"] = json.dumps(self.arguments)
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]}
        return [
            {"type": "response.created", "response": {"id": "resp_1"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "resp_1"}},
        ]

    def google(self, request):
        names = [tool["name"] for group in request.get("tools", ()) for tool in group.get("functionDeclarations", ())]
        parts = [part for content in request["contents"] for part in content["parts"]]
        name = self.choose(names, [part["functionResponse"] for part in parts if "functionResponse" in part])
        part = {"functionCall": {"name": name, "args": self.arguments}} if name else {"text": DONE}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model, path = self.server, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        apis = {"/messages": model.anthropic, "/responses": model.openai, ":streamGenerateContent": model.google}
        api = next((api for ending, api in apis.items() if path.startswith("/") and path.endswith(ending)), None)
        if not api:
            return self.send_error(404)
        model.requests.append(json.loads(body))
        events = api(model.requests[-1])
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            kind = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{kind}data: {json.dumps(event)}\n\n".encode())
        return None

    def log_message(self, *_):
        pass
