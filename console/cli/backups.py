"""Backing up, restoring, and so also moving between SQLite and PostgreSQL."""

import os
import tempfile
from pathlib import Path

import click

from console.cli.database import open_database
from console.cli.terminal import Failure, counted, say, warn


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--without-keys", is_flag=True, help="Leave out the encryption key; a restore then needs it from you.")
def backup(file: Path, without_keys: bool) -> None:
    """Write everything to one file, while the server runs."""
    if file.exists():
        raise Failure(f"{file} already exists. Give a new name, so that no backup is lost.")
    open_database()
    from django.conf import settings

    from registry.services.operations.backups import write_backup

    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder) / file.name
            draft.touch(0o600)
            with draft.open("wb") as stream:
                count = write_backup(stream, with_keys=not without_keys)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
    except OSError as error:
        raise Failure(f"{file} cannot be written: {error.strerror}. Give a writable folder with room.", 2) from error
    holds_keys = settings.ENCRYPTION_KEY_FILE and not without_keys
    keys = "It holds the encryption key: guard it." if holds_keys else "Keep the encryption key too: it is not inside."
    say(f"Wrote {counted(count, 'row')} to {file}. {keys}")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Load a backup into a new database of either kind."""
    open_database()
    from registry.services.operations.backups import restore_backup
    from registry.services.operations.key_rotation import count_unreadable

    with file.open("rb") as stream:
        say(f"Restored {counted(restore_backup(stream), 'row')}.")
    if unreadable := count_unreadable():
        warn(f"No key opens {counted(unreadable, 'secret')}. Add the original key to TOOLWEIR_ENCRYPTION_KEYS.")
