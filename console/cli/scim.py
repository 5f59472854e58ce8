"""Provisioning from an identity provider."""

import click

from console.cli.database import open_database
from console.cli.terminal import note, say


@click.group()
def scim() -> None:
    """Let an identity provider add and remove people."""


@scim.command()
@click.option("--label", default="", help="What the token is for.")
def token(label: str) -> None:
    """Print a new token for /scim/v2/. It is shown only this once."""
    open_database()
    from registry.selectors.identity.provisioning import scim_url
    from registry.services.access import Actor
    from registry.services.identity.provisioning import create_scim_token

    say(create_scim_token(actor=Actor.operator(), label=label)[1])
    note(f"Give it to the provider with the base URL {scim_url()}. Revoke it under Provisioning.")
