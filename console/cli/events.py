"""The event feed as JSON lines."""

import time
from pathlib import Path

import click

from console.cli.database import open_database
from console.cli.terminal import Failure, warn

_POLL_SECONDS = 0.5


@click.command()
@click.option("--after", default="", metavar="CURSOR", help="Start after this cursor, or `now`. Default: the start.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing events as they happen.")
@click.option("--payloads", is_flag=True, help="Add arguments and results. It is audited.")
@click.option(
    "--cursor-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the cursor in this file, and go on from it if it is there.",
)
def events(after: str, follow: bool, payloads: bool, cursor_file: Path | None) -> None:
    """Print calls and audit entries in order, one JSON object on each line."""
    open_database()
    from registry.policy.events.batches import json_line
    from registry.services.access import Actor
    from registry.services.events.pushing import with_gap
    from registry.services.events.reading import read_events

    after = (_kept_in(cursor_file) if cursor_file else "") or after
    while True:
        page = read_events(actor=Actor.operator(), after=after, payloads=payloads)
        if page.notice:
            warn(page.notice)
        click.echo("".join(map(json_line, with_gap(page))), nl=False)
        if cursor_file and after != str(page.cursor):
            _keep(cursor_file, page.cursor)
        after = str(page.cursor)
        if not page.has_more:
            if not follow:
                return
            time.sleep(_POLL_SECONDS)


def _kept_in(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace").strip() if file.exists() else ""
    except OSError as error:
        raise Failure(f"{file} cannot be read: {error.strerror}.", 2) from error


def _keep(file: Path, cursor: int) -> None:
    """After the events are printed, so that a crash repeats some and skips none."""
    try:
        draft = file.with_name(f"{file.name}.new")
        draft.write_text(f"{cursor}\n")
        draft.replace(file)
    except OSError as error:
        raise Failure(f"{file} cannot be written: {error.strerror}. Give a file in a writable folder.", 2) from error
