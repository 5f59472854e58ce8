"""The recorded sessions of real servers, as the analysis would read them from the log."""

import gzip
import json
import re
from dataclasses import dataclass
from pathlib import Path

from registry.policy.findings.flows.arguments import is_sql_write
from registry.policy.findings.types import LoggedCall
from registry.policy.text.jsontext import dumps

FOLDER = Path(__file__).parent / "recorded"
_WRITES = re.compile(r"(?i)(^|[_-])(write|create|insert|update|delete|add|set|move|edit|append|remove)([_-]|$)")


@dataclass
class Recording:
    name: str
    is_n_plus_one: bool
    list_tool: str | None
    tools: list
    calls: list


def is_read(tool):
    """As an admin would class it: by its hint, or else by its name."""
    hint = (tool.get("annotations") or {}).get("readOnlyHint")
    return not _WRITES.search(tool["name"]) if hint is None else hint


def recordings(folder):
    for path in sorted(Path(folder).glob("*.json.gz")):
        file = json.loads(gzip.decompress(path.read_bytes()))
        tools = {tool["name"]: tool for tool in file["tools"]}
        for session in file["sessions"]:
            calls = [_logged(number, call, tools[call["tool"]]) for number, call in enumerate(session["calls"], 1)]
            name = f"{path.name.partition('.')[0]}/{session['name']}"
            yield Recording(name, session["n_plus_one"], session["list_tool"], file["tools"], calls)


def _logged(number, call, tool):
    arguments, result = call["arguments"], call["result"]
    reads = is_read(tool) and not any(isinstance(it, str) and is_sql_write(it) for it in arguments.values())
    outcome = "error" if result.get("isError") else "ok"
    return LoggedCall(number, f"s/{tool['name']}", reads, outcome, arguments, dumps(result), schema=tool["inputSchema"])
