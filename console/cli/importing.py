"""Converts an MCP client's settings to a config, or adds their servers to the draft."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from console.cli.terminal import Failure, counted, note, say, warn

if TYPE_CHECKING:
    from registry.policy.upstreams.importing.servers import Server

_CLIENT_FOLDERS = {
    *(".vscode", ".cursor", ".codex", ".devcontainer", ".zed", ".continue", ".opencode", ".gemini", ".claude"),
    *(".roo", ".kiro", ".amazonq", ".windsurf", ".kilocode", ".junie", ".trae"),
}
_PROJECT_FILES = re.compile(r"\.mcp\.json|\.?opencode\.jsonc?|.*\.code-workspace")
_ROLES = """
# Agents get tools through roles. To start with:
# roles:
#   reader: {allow: ["*:read"]}
#   lead: {allow: ["*"]}
"""


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@click.option("--project", metavar="FOLDER", help="Of the projects in ~/.claude.json, take only this one.")
@click.option("--env-file", type=click.Path(path_type=Path), help="Write the secrets to this new file, for a shell.")
@click.option("--add", is_flag=True, help="Start the servers, and put them into the draft beside those that are there.")
def import_(file: Path, project: str | None, env_file: Path | None, add: bool) -> None:
    """Print the config for the servers in an MCP client's settings, or add them to the draft.

    Reads the files of Claude Desktop, Claude Code, Cursor, VS Code, Codex, Zed, opencode and Continue. Secrets become
    ${NAME} references.
    """
    from registry.policy.config.export import write_config
    from registry.policy.config.snapshot import Snapshot
    from registry.policy.errors import Invalid
    from registry.policy.text.jsontext import dumps
    from registry.policy.upstreams.importing.files import MAX_BYTES
    from registry.policy.upstreams.importing.servers import read_settings

    try:
        with click.open_file(file, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        folder = str(Path(project).resolve()) if project and Path(project).is_dir() else project or ""
        found = read_settings(data, workspace=_workspace_of(file), project=folder, environment=os.environ)
    except OSError as error:
        raise Failure(f"{file} cannot be read: {error.strerror}.", 2) from error
    except Invalid as error:
        raise Failure(f"{file} cannot be imported. {error}", 2) from error

    for server in found.servers:
        for remark in [f"Skipped. {server.skipped}"] if server.skipped else server.notes:
            warn(f"{server.name}: {remark}")
    servers = [_beside(file, server) for server in found.servers if server.body]
    if not servers:
        raise Failure(f"None of the servers in {file} can be imported.", 2)
    if env_file:
        _write_secrets(env_file, found.secrets)
    if add:
        _add(servers, {**os.environ, **found.secrets})
        return
    config = write_config(Snapshot({("upstreams", server.name): dumps(server.body) for server in servers}))
    click.echo((config + _ROLES).encode(), nl=False)

    note(f"Found {counted(len(servers), 'server')}. Save this as a file, and give that to `toolweir apply`.")
    note("That file is the whole policy. To keep what an installation already has, run this again with --add.")
    variables = dict.fromkeys(variable for server in servers for variable in server.variables)
    taken = [name for name in variables if name in found.secrets]
    if taken and env_file:
        note(f"First load the secrets:  . {shlex.quote(str(env_file.resolve()))}")
    elif taken:
        note(f"First set these to their values in {file}, or have --env-file write them out: {', '.join(taken)}")
    if asked := [name for name in variables if name not in found.secrets and name not in os.environ]:
        note(f"The client read or asked for these, so set them too: {', '.join(asked)}")


def _add(servers: list["Server"], environment: Mapping[str, str]) -> None:
    """Whatever one server does, the others are added. Exits with 1 if one could not be, or is down."""
    from console.cli.database import open_database
    from console.cli.upstreams import report_added

    open_database()
    from registry.policy.errors import Invalid
    from registry.selectors.releases.draft import draft_snapshot
    from registry.services.access import Actor
    from registry.services.upstreams.importing import add_server

    added: dict[str, str] = {}
    is_whole = True
    for server in servers:
        if server.name in draft_snapshot().upstreams:
            warn(f"{server.name}: Skipped. There is already an upstream of this name, and it stays as it is.")
            continue
        try:
            added[server.name] = add_server(
                actor=Actor.operator(), name=server.name, body=server.body, environment=environment
            )
        except Invalid as error:
            warn(f"{server.name}: Not added. {error}")
            is_whole = False
    say(f"Added {counted(len(added), 'server')} to the draft.")
    if added:
        is_whole &= report_added(added)
    if not is_whole:
        raise click.exceptions.Exit(1)


def _is_a_users_own(path: Path) -> bool:
    first = path.relative_to(Path.home()).parts[0] if path.is_relative_to(Path.home()) else ""
    return path.name != ".mcp.json" and (first.startswith(".") or first in ("Library", "AppData"))


def _workspace_of(file: Path) -> str:
    """The project that the file belongs to, where its servers run. A user's own settings belong to none."""
    path = file.parent.resolve() / file.name
    if folder := next((it for it in path.parents[:2] if it.name in _CLIENT_FOLDERS), None):
        return "" if folder.parent == Path.home() else str(folder.parent.resolve())
    return str(path.parent.resolve()) if _PROJECT_FILES.fullmatch(path.name) and not _is_a_users_own(path) else ""


def _beside(file: Path, server: "Server") -> "Server":
    """A file that is in no known place may be a project's all the same, if its paths are relative."""
    body, path = server.body, file.parent.resolve() / file.name
    folder = path.parent.parent if path.parent.name.startswith(".") else path.parent
    if "command" not in body or Path(body.get("cwd", "")).is_absolute() or _is_a_users_own(path):
        return server
    words = [word.rpartition("=")[2] for word in (*body["command"], *body.get("env", {}).values())]
    relative = [word for word in words if word and not Path(word).is_absolute()]
    if re.match(r"[A-Za-z]:|\$\{", body.get("cwd", "")) or not (
        "cwd" in body or any(re.match(r"\.\.?(/|$)", it) or os.access(folder / it, os.F_OK) for it in relative)
    ):
        return server
    return replace(server, body=body | {"cwd": str((folder / body.get("cwd", "")).resolve())})


def _write_secrets(path: Path, secrets: Mapping[str, str]) -> None:
    try:
        with open(path, "x", encoding="utf-8", newline="\n", opener=lambda at, flags: os.open(at, flags, 0o600)) as out:
            out.writelines(f"export {name}={shlex.quote(value)}\n" for name, value in secrets.items())
    except OSError as error:
        raise Failure(f"{path} cannot be written: {error.strerror}. Give --env-file a new file.", 2) from error
