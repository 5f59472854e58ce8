"""A client's entries as upstreams, with `${NAME}` in place of each secret."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath, PureWindowsPath
from typing import Any

from registry.policy.config.entries import MAX_TIMEOUT
from registry.policy.config.sections import clean
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json, storable
from registry.policy.upstreams.importing.concealing import Secrets, variable_name
from registry.policy.upstreams.importing.files import Listed, listed_servers
from registry.policy.upstreams.variables import REFERENCE, expand, origin_of

_CLIENT_VARIABLE = re.compile(r"\$\{([^{}]{1,300})\}")
_OTHER_SPELLINGS = re.compile(r"\$\{\{ *(?:secrets|inputs|env)\.([\w./-]+) *\}\}|(?<!\$)\{env:(\w+)\}")
_FROM_A_FILE = re.compile(r"(?<!\$)\{file:([^{}]{1,300})\}")
_BARE_VARIABLE = re.compile(r"\A((?:Bearer )?)\$([A-Z]+(?:_[A-Z0-9]+)+)\Z")
"""Gemini CLI's spelling. It needs an underscore, so that a password that starts with $ stays a secret."""
_TRANSPORTS = {"", "stdio", "local", "remote", "http", "streamablehttp", "sse"}
_BRIDGE = re.compile(r"(?i)(?:.*[/\\])?mcp-remote(?:@[\w.^~-]+|\.cmd)?")
_LAUNCHER = re.compile(r"(?i)(?:.*[/\\])?(?:npx|bunx|pnpm|pnpx|yarn|npm|cmd|node)(?:\.cmd|\.exe)?|dlx|exec|/c|-.*")
_BRIDGE_OWN = {"--allow-http", "--debug", "--silent", "--enable-proxy", "--host", "--auth-timeout", "-y"}
_TOOL_LISTS = "The client was limited to some of its tools. Limit them with a role."
_ADVICE = {
    **dict.fromkeys(("enabled_tools", "disabled_tools", "disabledTools", "includeTools", "excludeTools"), _TOOL_LISTS),
    **dict.fromkeys(("oauth", "auth"), "The client's OAuth settings are left out. Toolweir signs in by itself."),
    "envFile": "Its envFile is not read. Add those variables to `env`.",
    "headersHelper": "Its headersHelper is not run. Add those headers to `headers`.",
}
_MAX_WORDS = 500


@dataclass(frozen=True)
class Server:
    name: str
    body: Json = field(default_factory=dict)
    """An upstream's entry; empty when the server is skipped."""
    skipped: str = ""
    notes: tuple[str, ...] = ()

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(REFERENCE.findall(str(self.body))))


@dataclass(frozen=True)
class Import:
    servers: list[Server]
    secrets: Mapping[str, str] = field(repr=False)
    """The values that the file held. Any other variable is one that the client read or asked for."""


def read_settings(
    data: bytes, *, workspace: str = "", project: str = "", environment: Mapping[str, str] | None = None
) -> Import:
    """`workspace` is the folder that the file belongs to. `project` keeps one of Claude Code's projects."""
    listed, secrets = listed_servers(data), Secrets()
    if project and project not in (projects := {it.project for it in listed if it.project}):
        raise Invalid(f"It has no servers for the project {project}. It has: {', '.join(sorted(projects)) or 'none'}.")
    listed = [it for it in listed if not project or it.project in {"", project}]

    servers = [_server(it, _Reader(it.project or workspace, environment or {})) for it in listed]
    secrets.reserved |= {variable for server in servers for variable in server.variables}
    unique: dict[str, Server] = {}
    seen: list[Server] = []
    for server in servers:
        if server not in seen:
            seen.append(server)
            name, number = server.name, 1
            while name in unique:
                name = f"{server.name}-{(number := number + 1)}"
            unique[name] = Server(name, _concealed(name, server.body, secrets), server.skipped, server.notes)
    return Import(list(unique.values()), secrets.values)


def _server(listed: Listed, reader: "_Reader") -> Server:
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", listed.name).strip("-_")[-56:].lstrip("-_") or "server"
    try:
        if name.lower() == "toolweir":
            raise Invalid("This is Toolweir itself.")
        body = reader.body(listed.entry)
    except Invalid as error:
        return Server(name, skipped=storable(" ".join(str(error).split()), 300))
    advice = [_ADVICE[key] for key, value in listed.entry.items() if key in _ADVICE and value]
    return Server(name, body, notes=tuple(dict.fromkeys([*reader.notes, *advice])))


def _concealed(name: str, body: Json, secrets: Secrets) -> Json:
    body = dict(body)
    if "url" in body:
        body["url"] = secrets.url(body["url"], name)
    if "command" in body:
        body["command"] = list(secrets.command(body["command"], name))
    for key, text in (body.get("env") or {}).items():
        body["env"] = body["env"] | {key: secrets.named(key, text, [key, f"{name}_{key}"])}
    for key, text in (body.get("headers") or {}).items():
        label = "token" if key.lower() == "authorization" else re.sub(r"(?i)^x-", "", key)
        body["headers"] = body["headers"] | {key: secrets.named(key, text, [f"{name}_{label}"])}
    return body


def _in_common_form(entry: Json) -> Json:
    """Zed may nest the command, opencode lists it with its arguments, and Continue nests the headers.

    Codex may give a variable to pass on as a table, with its source.
    """
    if isinstance(names := entry.get("env_vars"), list):
        entry = entry | {"env_vars": [it.get("name") if isinstance(it, dict) else it for it in names]}
    command, options = entry.get("command"), entry.get("requestOptions")
    if isinstance(command, dict):
        entry = entry | command | {"command": command.get("path")}
    elif isinstance(command, list) and command and not entry.get("args"):
        entry = entry | {"command": command[0], "args": command[1:], "is_split": True}
    nested = options.get("headers") if isinstance(options, dict) else None
    return {"env": entry.get("environment"), "headers": nested, "bearer_token": entry.get("apiKey")} | entry


class _Reader:
    def __init__(self, workspace: str, environment: Mapping[str, str]) -> None:
        self._workspace, self._environment = workspace, environment
        self.notes: list[str] = []

    def body(self, entry: Any) -> Json:
        if not isinstance(entry, dict):
            raise Invalid("Its entry is not an object.")
        entry = _in_common_form(entry)
        if str(entry.get("disabled")).lower() == "true" or str(entry.get("enabled")).lower() == "false":
            raise Invalid("It is switched off in the client.")
        transport = re.sub(r"[^a-z]", "", str(entry.get("type") or entry.get("transport") or "").lower())
        if transport not in _TRANSPORTS:
            raise Invalid(f"Toolweir speaks stdio, HTTP and SSE, and this uses {transport[:20]!r}.")
        url = entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl")
        if entry.get("command") and not (url and transport not in {"", "stdio", "local"}):
            body = self._stdio(entry)
            body = self._bridged(body["command"], body["env"]) or body
        elif url:
            body = self._http(entry, url) | {"transport": "sse" if transport == "sse" else None}
        elif entry.get("uses") or "settings" in entry:
            raise Invalid("It comes from one of the client's extensions, and has neither a command nor a url here.")
        else:
            raise Invalid("It has neither a command nor a url.")
        if isinstance(timeout := entry.get("tool_timeout_sec"), int | float) and timeout > MAX_TIMEOUT:
            self.notes.append(f"Its timeout is cut to {MAX_TIMEOUT:,} seconds, the longest that a call may take.")
            timeout = MAX_TIMEOUT
        return clean("upstreams", body | {"timeout": timeout})

    def _stdio(self, entry: Json) -> Json:
        command, arguments = self._text(entry["command"], "command").strip(), self._texts(entry, "args")
        words = [command]
        # Cursor takes a whole command line here. A space in a path is no separator.
        if not arguments and not entry.get("is_split") and re.match(r"[\w.-]+\s", command):
            try:
                words = shlex.split(command.replace("\\", "\\\\"))
            except ValueError:
                raise Invalid("Its command has a quote that is not closed.") from None
        passed_on = {name: f"${{{name}}}" for name in self._texts(entry, "env_vars")}
        folder = re.sub(r"^~(?=/|$)", "${HOME}", self._text(entry.get("cwd") or self._workspace, "cwd"))
        folder = folder.replace("${HOME}", self._environment.get("HOME", "${HOME}"))
        if self._workspace and not (folder.startswith(("${", "/")) or PureWindowsPath(folder).drive):
            folder = posixpath.normpath(posixpath.join(self._workspace, folder))
        return {"command": words + arguments, "env": passed_on | self._table(entry, "env"), "cwd": folder or None}

    def _bridged(self, words: list[str], env: Mapping[str, str]) -> Json | None:
        """`mcp-remote` only carries a hosted server to a client that lacks HTTP, so we go to that server ourselves."""
        at = next((at for at, word in enumerate(words) if not _LAUNCHER.fullmatch(word)), 0)
        if not _BRIDGE.fullmatch(words[at]):
            return None
        # It fills in ${NAME} from the entry's own environment.
        words = [REFERENCE.sub(lambda match: env.get(match[1], match[0]), word) for word in words[at + 1 :]]
        words = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
        pairs = list(zip(["", *words], words, strict=False))
        urls = [it for flag, it in pairs if re.match(r"https?://|\$\{", it) and flag not in ("--header", "--resource")]
        if not urls:
            raise Invalid("It runs mcp-remote with no URL.")
        lines = [word.partition(":") for flag, word in pairs if flag == "--header"]
        if unread := sorted({it for it in words if it.startswith("-")} - {"--header", "--transport", *_BRIDGE_OWN}):
            self.notes.append(f"These options of mcp-remote are left out: {storable(', '.join(unread), 200)}.")
        transport = {"sse-only": "sse", "http-only": "http"}.get(dict(pairs).get("--transport", ""))
        return self._http({"headers": {name.strip(): text for name, _, text in lines}}, urls[0]) | {
            "transport": transport
        }

    def _http(self, entry: Json, url: Any) -> Json:
        url = self._text(url, "url").strip()
        if not url.startswith("${"):
            origin_of(expand(url, dict.fromkeys(REFERENCE.findall(url), "1")))
        headers = self._table(entry, "headers") | self._table(entry, "http_headers")
        headers |= {header: f"${{{name}}}" for header, name in self._table(entry, "env_http_headers").items()}
        if token := entry.get("bearer_token"):
            headers["Authorization"] = f"Bearer {self._text(token, 'bearer_token')}"
        if name := entry.get("bearer_token_env_var"):
            headers["Authorization"] = f"Bearer ${{{self._text(name, 'bearer_token_env_var')}}}"
        return {"url": url, "headers": {header: text.replace("\xa0", " ").strip() for header, text in headers.items()}}

    def _texts(self, entry: Json, key: str) -> list[str]:
        values = entry.get(key) or []
        if not isinstance(values, list) or len(values) > _MAX_WORDS:
            raise Invalid(f"Its {key} is not a list of up to {_MAX_WORDS} words.")
        return [self._text(value, key) for value in values]

    def _table(self, entry: Json, key: str) -> dict[str, str]:
        values = entry.get(key) or {}
        if not isinstance(values, dict) or len(values) > _MAX_WORDS:
            raise Invalid(f"Its {key} is not an object of up to {_MAX_WORDS} names and values.")
        return {name: self._text(value, key) for name, value in values.items() if value is not None}

    def _text(self, value: Any, key: str) -> str:
        if isinstance(value, dict | list | None) or storable(str(value)) != str(value):
            raise Invalid(f"Its {key} holds something that is not text.")
        if isinstance(value, str):
            value = _OTHER_SPELLINGS.sub(lambda match: f"${{{match[1] or match[2]}}}", value)
            value = _BARE_VARIABLE.sub(r"\1${\2}", value)
            value = _FROM_A_FILE.sub(lambda match: f"${{{variable_name(PurePath(match[1]).name)}}}", value)
        text = str(value).lower() if isinstance(value, bool) else _CLIENT_VARIABLE.sub(self._variable, str(value))
        if "$${" in text:
            raise Invalid(f"Its {key} holds '$${{', which a config file cannot express there.")
        return text

    def _variable(self, match: re.Match[str]) -> str:
        name, has_default, default = match[1].removeprefix("env:").partition(":-")
        if has_default and name not in self._environment:
            self.notes.append(f"{variable_name(name)} is not set, so its default is used.")
            return default
        known = {
            "workspaceFolder": self._workspace or "${WORKSPACE_FOLDER}",
            "workspaceFolderBasename": PurePath(self._workspace).name or "${WORKSPACE_NAME}",
            "userHome": "${HOME}",
            "pathSeparator": "/",
            "/": "/",
        }
        if name in known:
            return known[name]
        is_usable = REFERENCE.fullmatch(f"${{{name}}}")
        return f"${{{name if is_usable else variable_name(name.removeprefix('input:'))}}}"
