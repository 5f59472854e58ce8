"""`python -m console.sample.tracker --data FILE` serves the tracker on stdio."""

import sqlite3
from pathlib import Path

import click

from console.sample.tracker.server import build_server
from console.sample.tracker.store import Store


@click.command()
@click.option(
    "--data",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The SQLite file. A new one is filled with sample data.",
)
def main(data: Path) -> None:
    """Serve a sample issue tracker over MCP on stdin and stdout."""
    try:
        store = Store(data)
    except sqlite3.Error as error:
        raise click.BadParameter(f"{data} cannot hold the tracker ({error}).", param_hint="--data") from error
    build_server(store).run()


if __name__ == "__main__":
    main()
