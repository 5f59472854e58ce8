"""Finds the servers in a client's settings: JSON with comments and trailing commas, TOML or YAML."""

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from registry.policy.errors import Invalid
from registry.policy.text.encodings import unicode_text
from registry.policy.text.jsontext import Json
from registry.policy.text.yaml_text import InvalidYaml, Node, load_yaml, unfenced

MAX_BYTES = 32 * 1024 * 1024
"""Generous, because Claude Code keeps its history in the same file."""
MAX_SERVERS = 500

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+(?:[\]}}]|\Z))")
_NO_BREAK_SPACE = re.compile(rf"({_STRING})|\xa0")
_PLACES = (("mcpServers",), ("servers",), ("mcp_servers",), ("mcp", "servers"), ("mcp.servers",), ("context_servers",))
_YAML = re.compile(r"(?m)^[ -]*(?:mcpServers|servers|mcp_servers|name|command|url) *:(?: |\r?$)")
_MAX_YAML_VALUES = 200_000
_EDITOR_SETTINGS = (("settings",), ("customizations", "vscode"))
_NOTHING = (
    "There are no MCP servers in it. They are listed under mcpServers, servers, mcp, mcp_servers or context_servers."
)


@dataclass(frozen=True)
class Listed:
    name: str
    entry: Any
    project: str = ""
    """The folder of the Claude Code project that it belongs to."""


def listed_servers(data: bytes) -> list[Listed]:
    """An error never quotes the file, which holds secrets."""
    document = _parsed(_decoded(data))
    found = [
        Listed(name, entry)
        for scope in (document, *(_at(document, path) for path in _EDITOR_SETTINGS))
        for place in _PLACES
        for name, entry in _named(_at(scope, place[:-1]).get(place[-1]))
    ]
    found += [
        Listed(name, it) for name, it in _at(document, ("mcp",)).items() if name != "servers" and _is_opencodes(it)
    ]
    found += _of_projects(document)
    # Instructions for a server often show only its own entry.
    found = found or [Listed(name, it) for name, it in document.items() if {"command", "url"} & {*_at(it, ())}]
    if not found:
        raise Invalid(_NOTHING)
    if len(found) > MAX_SERVERS:
        raise Invalid(f"It lists more than the limit of {MAX_SERVERS} servers. Import a part at a time.")
    return found


def _named(servers: Any) -> Iterator[tuple[str, Any]]:
    """Continue lists them, each with its name inside."""
    if isinstance(servers, dict):
        yield from servers.items()
    elif isinstance(servers, list):
        yield from ((str(_at(it, ()).get("name") or _at(it, ()).get("uses") or "server"), it) for it in servers)


def _is_opencodes(entry: Any) -> bool:
    return bool({"command", "url", "enabled"} & {*_at(entry, ())})


def _of_projects(document: Json) -> Iterator[Listed]:
    for folder, project in _at(document, ("projects",)).items():
        for name, entry in _at(project, ("mcpServers",)).items():
            off = project.get("disabledMcpServers")
            is_off = isinstance(off, list) and name in off and isinstance(entry, dict)
            yield Listed(name, entry | {"disabled": True} if is_off else entry, folder)


def _at(value: Any, path: tuple[str, ...]) -> Json:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _decoded(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise Invalid(f"It is larger than the limit of {MAX_BYTES >> 20} MiB. Copy the servers into a smaller file.")
    text = unfenced(unicode_text(data))
    return _NO_BREAK_SPACE.sub(lambda match: match[1] or " ", text) if "\xa0" in text else text


def _parsed(text: str) -> Json:
    try:
        if re.match(r'\s*(?:[{/]|"[^"\n]*"\s*:)', text):
            return _at(_json(text), ())
        return tomllib.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        hint = " A backslash in a path is written twice." if "escape" in error.msg else ""
        raise Invalid(f"It is not valid JSON at {place}: {error.msg.removesuffix(' at')}.{hint}") from None
    except tomllib.TOMLDecodeError as error:
        if _YAML.search(text):
            return _yaml(text)
        raise Invalid(f"It is neither a JSON object nor valid TOML: {error}.") from None
    except (ValueError, RecursionError):
        raise Invalid("It is nested too deeply, or holds a number that is too long.") from None


def _yaml(text: str) -> Json:
    try:
        document = _spelled(load_yaml(text.encode(), max_bytes=MAX_BYTES, max_values=_MAX_YAML_VALUES).root)
    except InvalidYaml as error:
        raise Invalid(f"It is not valid YAML at line {error.line}. Check its indentation and quotes.") from None
    return {"mcpServers": document} if isinstance(document, list) else _at(document, ())


def _spelled(node: Node) -> Any:
    """As in JSON, a number that stands for a word keeps its spelling."""
    if isinstance(node.content, dict):
        return {key: _spelled(it) for key, it in node.content.items()}
    if isinstance(node.content, list):
        return [_spelled(it) for it in node.content]
    return node.spelling if type(node.content) in (int, float) else node.content


def _json(text: str) -> Any:
    def blanked(match: re.Match[str]) -> str:
        """Lines and columns stay where they were."""
        return match[1] or re.sub(r"[^\n]", " ", match[0])

    text = _TRAILING_COMMA.sub(blanked, _COMMENT.sub(blanked, text))
    # A number that stands for a word, as in "args": [1.10], keeps its spelling.
    return json.loads(f"{{{text}}}" if text.lstrip().startswith('"') else text, parse_float=str)
