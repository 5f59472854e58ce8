"""Converts an MCP client's settings. It needs no database, and starts none of the servers."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

import click

from console.cli.terminal import Failure, counted, note, warn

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
def import_(file: Path, project: str | None, env_file: Path | None) -> None:
    """Print the config for the servers in an MCP client's settings.

    Reads the files of Claude Desktop, Claude Code, Cursor, VS Code and Codex. Secrets become ${NAME} references.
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
    servers = [server for server in found.servers if server.body]
    if not servers:
        raise Failure(f"None of the servers in {file} can be imported.", 2)
    if env_file:
        _write_secrets(env_file, found.secrets)
    config = write_config(Snapshot({("upstreams", server.name): dumps(server.body) for server in servers}))
    click.echo((config + _ROLES).encode(), nl=False)

    note(f"Found {counted(len(servers), 'server')}. Save this as a file, and give that to `toolweir apply`.")
    variables = dict.fromkeys(variable for server in servers for variable in server.variables)
    taken = [name for name in variables if name in found.secrets]
    if taken and env_file:
        note(f"First load the secrets:  . {shlex.quote(str(env_file.resolve()))}")
    elif taken:
        note(f"First set these to their values in {file}, or have --env-file write them out: {', '.join(taken)}")
    if asked := [name for name in variables if name not in found.secrets and name not in os.environ]:
        note(f"The client read or asked for these, so set them too: {', '.join(asked)}")


def _workspace_of(file: Path) -> str:
    """The project that the file belongs to, where its servers run. A user's own settings belong to none."""
    path = file.absolute()
    if path.parent.name in {".vscode", ".cursor", ".codex", ".devcontainer"}:
        return "" if path.parent.parent == Path.home() else str(path.parent.parent.resolve())
    return str(path.parent.resolve()) if path.name == ".mcp.json" or path.suffix == ".code-workspace" else ""


def _write_secrets(path: Path, secrets: Mapping[str, str]) -> None:
    try:
        with open(path, "x", encoding="utf-8", newline="\n", opener=lambda at, flags: os.open(at, flags, 0o600)) as out:
            out.writelines(f"export {name}={shlex.quote(value)}\n" for name, value in secrets.items())
    except OSError as error:
        raise Failure(f"{path} cannot be written: {error.strerror}. Give --env-file a new file.", 2) from error
