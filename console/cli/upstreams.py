"""The draft's upstreams."""

import os
from pathlib import Path
from typing import Any

import click

from console.cli.database import open_database
from console.cli.terminal import json_option, note, say, say_rows


@click.group()
def upstream() -> None:
    """Manage the servers behind the gateway."""


@upstream.command()
@click.argument("name")
@click.argument("command", nargs=-1)
@click.option("--url", help="An MCP server's address, in place of a command.")
@click.option("--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="Sent to the URL. Repeatable.")
@click.option("--openapi", metavar="URL|FILE", help="An HTTP API's OpenAPI or Swagger document.")
@click.option("--base-url", help="Where that API's calls go.  [default: the document's first server]")
@click.option("--auth", multiple=True, metavar="KEY=VALUE", help="That API's credentials, as in 'bearer=${TOKEN}'.")
@click.option("--catalog", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A saved tools/list.")
@click.option("--env", "variables", multiple=True, metavar="NAME[=VALUE]", help="Set for the command. Repeatable.")
@click.option("--token-env", metavar="NAME", help="Gives the command each person's own token in this variable.")
@click.option("--prefix", help="Goes before each tool's name.  [default: NAME_]")
@click.option("--timeout", type=float, help="Seconds that a call may take.  [default: 30]")
def add(
    name: str,
    command: tuple[str, ...],
    url: str | None,
    headers: tuple[str, ...],
    openapi: str | None,
    base_url: str | None,
    auth: tuple[str, ...],
    catalog: Path | None,
    variables: tuple[str, ...],
    token_env: str | None,
    prefix: str | None,
    timeout: float | None,
) -> None:
    """Add an upstream to the draft, and read its tools.

    Put a command after `--`; it runs in the current folder:  toolweir upstream add time -- uvx mcp-server-time
    """
    if sum(map(bool, (command, url, openapi, catalog))) != 1:
        raise click.UsageError("Give exactly one of: a command after `--`, --url, --openapi and --catalog.")
    document = Path(openapi).resolve() if openapi and "://" not in openapi and "${" not in openapi else None
    body: dict[str, Any] = {
        "command": list(command) or None,
        "cwd": str(Path.cwd()) if command else None,
        "env": dict(map(_variable, variables)),
        "token_env": token_env,
        "url": url,
        "headers": dict(map(_header, headers)),
        "openapi": str(document) if document else openapi,
        "base_url": base_url,
        "auth": {key: value for key, _, value in (text.partition("=") for text in auth)} or None,
        "catalog": catalog and str(catalog.resolve()),
        "prefix": prefix,
        "timeout": timeout,
    }
    open_database()
    from registry.services.access import Actor
    from registry.services.releases.apply import read_catalog_file
    from registry.services.upstreams.importing import add_server
    from registry.upstreams.http_api.document import read_document_file

    if catalog:
        read_catalog_file(catalog)
    if document:
        read_document_file(document)
    sign_in = add_server(actor=Actor.operator(), name=name, body=body, environment=os.environ)
    say(f"Added {name} to the draft.")
    report_added({name: sign_in})


@upstream.command()
@click.argument("names", nargs=-1)
@click.option("--accept-changes", is_flag=True, help="Accept what changed into the draft.")
def sync(names: tuple[str, ...], accept_changes: bool) -> None:
    """Read the tools of these upstreams again, or of all. Exits with 1 if one is down."""
    open_database()
    from registry.selectors.releases.draft import draft_snapshot

    if not sync_and_report(list(names or draft_snapshot().upstreams), accept=accept_changes):
        raise click.exceptions.Exit(1)


@upstream.command()
@click.argument("name")
def remove(name: str) -> None:
    """Take an upstream, its tools and their overrides out of the draft."""
    open_database()
    from registry.services.access import Actor
    from registry.services.upstreams.editing import remove_upstream

    remove_upstream(actor=Actor.operator(), name=name)
    say(f"Removed {name} from the draft. Make that live with `toolweir publish`.")


@upstream.command("list")
@json_option
def list_upstreams(as_json: bool) -> None:
    """List the draft's upstreams, with their health."""
    open_database()
    from registry.selectors.releases.draft import draft_snapshot, live_snapshot
    from registry.services.releases.apply import upstream_reports

    draft, live = draft_snapshot(), live_snapshot()
    rows = [
        {
            "name": report.name,
            "kind": draft.upstreams[report.name].kind,
            "health": report.health,
            "tools": report.tools,
            "waiting": report.waiting,
            "live": report.name in live.upstreams,
        }
        for report in upstream_reports(draft.upstreams)
    ]
    say_rows(rows, as_json=as_json, empty="There are no upstreams. Add one with `toolweir upstream add`.")


def report_added(sign_ins: dict[str, str]) -> bool:
    """Takes each new upstream's page to sign in at, if it wants that, and syncs the others. False if one is down."""
    from registry.selectors.releases.draft import draft_snapshot

    names = [name for name, page in sign_ins.items() if not page]
    is_up = not names or sync_and_report(names, accept=False, are_new=True)
    for name, page in sign_ins.items():
        if page:
            say(f"{name}: Each person signs in to it. Its tools are listed once an admin has, at {page}")
    note(f"Make {'it' if len(sign_ins) == 1 else 'them'} live with `toolweir publish`, or use the console.")
    if not draft_snapshot().roles:
        note("There is no role yet, so no agent gets any tool. Add one in the console, under Tools and roles.")
    return is_up


def sync_and_report(names: list[str], *, accept: bool, are_new: bool = False) -> bool:
    from console.cli.reports import say_upstreams
    from registry.services.access import Actor
    from registry.services.releases.apply import accept_waiting, upstream_reports
    from registry.services.upstreams.sync import sync_upstream

    synced = [sync_upstream(actor=Actor.operator(), name=name, progress=note) for name in names]
    if accept:
        accept_waiting(actor=Actor.operator(), names=names)
    reports = upstream_reports(names)
    say_upstreams(reports, are_new=are_new)
    for error in filter(None, (report.live_error for report in synced)):
        note(f"The live server is down. {error}")
    return not any(report.error or report.live_error for report in synced)


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise click.BadParameter("Write it as 'Name: value'.", param_hint="--header")
    return name.strip(), value.strip()


def _variable(text: str) -> tuple[str, str]:
    """A name alone takes its value from our own environment, which keeps it out of the shell's history."""
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise click.BadParameter(f"{name!r} is not set. Set it, or write NAME=VALUE.", param_hint="--env")
    return name, value if equals else os.environ[name]
