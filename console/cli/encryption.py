"""The key that encrypts stored secrets."""

import click

from console.cli.database import open_database
from console.cli.terminal import counted, say, warn


@click.group()
def encryption() -> None:
    """Manage the key that encrypts stored secrets."""


@encryption.command()
@click.option(
    "--forget-old", is_flag=True, help="Keep no earlier key. A call that is waiting for input must start again."
)
def rotate(forget_old: bool) -> None:
    """Encrypt every stored secret under a new key, while the server runs.

    With TOOLWEIR_ENCRYPTION_KEYS set, that is its first key; otherwise one is made.
    """
    open_database()
    from registry.services.access import Actor
    from registry.services.operations.key_rotation import rotate_encryption_key

    done = rotate_encryption_key(actor=Actor.operator(), forget_old=forget_old)
    key = "a new key" if done.made_a_key else "the first of TOOLWEIR_ENCRYPTION_KEYS. The others can now be removed"
    say(f"Rewrote {counted(done.rewritten, 'value')} under {key}.")
    if done.unreadable:
        warn(f"No key opens {counted(done.unreadable, 'value')}. Add the key that was used, or enter them again.")
