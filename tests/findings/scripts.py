"""Scripted sessions, each with the kinds of finding that it should give. A test plays them through the gateway."""

import json
from dataclasses import dataclass, field

SCRIPTS = []


@dataclass
class Script:
    name: str
    labels: frozenset
    tools: dict = field(default_factory=dict)
    calls: list = field(default_factory=list)

    def tool(self, name, /, *, writes=False, required=(), **parameters):
        """Each parameter is a JSON Schema type, or a list of the values that it takes."""
        properties = {key: {"enum": it} if isinstance(it, list) else {"type": it} for key, it in parameters.items()}
        self.tools[name] = {
            "name": name,
            "inputSchema": {"type": "object", "properties": properties, "required": list(required)},
            "annotations": {"readOnlyHint": not writes, "destructiveHint": False},
        }

    def call(self, name, arguments, answer, *, structured=False, error=False):
        """`answer` is prose, or data that is sent as JSON text, and with `structured` as structured content too."""
        assert name in self.tools, name
        result = {"content": [{"type": "text", "text": answer if isinstance(answer, str) else json.dumps(answer)}]}
        if structured:
            result["structuredContent"] = answer if isinstance(answer, dict) else {"result": answer}
        self.calls.append((name, arguments, result | {"isError": error}))


def script(*labels):
    def register(write):
        SCRIPTS.append(made := Script(write.__name__, frozenset(labels)))
        write(made)
        return write

    return register
