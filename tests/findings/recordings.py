"""The recorded sessions of real servers, as the analysis would read them from the log."""

import gzip
import json
import re
from dataclasses import dataclass
from pathlib import Path

from registry.policy.findings.flows.arguments import only_reads
from registry.policy.findings.types import LoggedCall
from registry.policy.text.jsontext import dumps
from registry.policy.tools.definitions import seems_to_read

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
    """As the analysis takes it. A tool with no hint is classed as an admin would, by its name."""
    is_unhinted = (tool.get("annotations") or {}).get("readOnlyHint") is None
    return not _WRITES.search(tool["name"]) if is_unhinted else seems_to_read(tool)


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
    reads = only_reads(arguments, is_a_read=is_read(tool))
    outcome = "error" if result.get("isError") else "ok"
    return LoggedCall(number, f"s/{tool['name']}", reads, outcome, arguments, dumps(result), schema=tool["inputSchema"])
