"""Settings that connect the common MCP clients to an endpoint, ready to paste."""

import json
import shlex
import sys
from dataclasses import dataclass
from urllib.parse import urlsplit

from django.conf import settings

from registry.policy.http import LOOPBACK_NAMES

SERVER_NAME = "toolweir"


@dataclass(frozen=True)
class ClientSetting:
    client: str
    where: str
    text: str


def client_settings(url: str, key: str) -> list[ClientSetting]:
    """One setting for each client, for the MCP endpoint at `url` and the agent key `key`."""
    bearer = f"Bearer {key}"
    remote = {"url": url, "headers": {"Authorization": bearer}}
    command = ["claude", "mcp", "add", "--transport", "http", SERVER_NAME, url, "--header", f"Authorization: {bearer}"]
    codex = (
        f"[mcp_servers.{SERVER_NAME}]\n"
        f"url = {json.dumps(url)}\n"
        f"http_headers = {{ Authorization = {json.dumps(bearer)} }}"
    )
    return [
        ClientSetting("Claude Code", "Run in a terminal", shlex.join(command)),
        ClientSetting("Claude Desktop", "Add to claude_desktop_config.json", _file("mcpServers", _bridge(url, key))),
        ClientSetting("Cursor", "Add to ~/.cursor/mcp.json", _file("mcpServers", remote)),
        ClientSetting("VS Code", "Add to your user mcp.json", _file("servers", {"type": "http", **remote})),
        ClientSetting("Codex", "Add to ~/.codex/config.toml", codex),
        ClientSetting("Gemini CLI", "Add to ~/.gemini/settings.json", _file("mcpServers", {"type": "http", **remote})),
    ]


def _bridge(url: str, key: str) -> object:
    """Claude Desktop's file starts only stdio servers, so a bridge carries the connection."""
    parts = urlsplit(url)
    if settings.LISTENS_ON_LOOPBACK and parts.hostname in LOOPBACK_NAMES:
        # The client is on this machine, so it can run our own. Desktop programs do not get the shell's PATH.
        return {
            "command": sys.executable,
            "args": ["-P", "-m", "console", "connect", url],
            "env": {"TOOLWEIR_KEY": key},
        }
    # On Windows a space splits an argument in two, so the header's value comes from the environment.
    arguments = ["-y", "mcp-remote", url, "--header", "Authorization:${TOOLWEIR_AUTH}"]
    if parts.scheme == "http" and parts.hostname not in {"localhost", "127.0.0.1"}:
        arguments.append("--allow-http")
    return {"command": "npx", "args": arguments, "env": {"TOOLWEIR_AUTH": f"Bearer {key}"}}


def _file(section: str, server: object) -> str:
    return json.dumps({section: {SERVER_NAME: server}}, indent=2)
