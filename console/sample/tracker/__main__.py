"""`python -m console.sample.tracker --data FILE` serves the tracker on stdio."""

import sqlite3
from pathlib import Path

import click

from console.sample.tracker.server import LATEST_EDITION, build_server
from console.sample.tracker.store import Store


@click.command()
@click.option(
    "--data",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The SQLite file. A new one is filled with sample data.",
)
@click.option(
    "--edition",
    type=click.IntRange(1, LATEST_EDITION),
    default=LATEST_EDITION,
    help="Serve the tools as an earlier edition of the tracker did.",
)
def main(data: Path, edition: int) -> None:
    """Serve a sample issue tracker over MCP on stdin and stdout."""
    try:
        store = Store(data)
    except sqlite3.Error as error:
        raise click.BadParameter(f"{data} cannot hold the tracker ({error}).", param_hint="--data") from error
    build_server(store, edition).run()


if __name__ == "__main__":
    main()
