"""Checks an installation."""

from dataclasses import asdict

import click

from console.cli.database import open_database
from console.cli.terminal import json_option, say, say_json


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the database, keys, jobs, upstreams and settings. Exits with 1 if something is broken."""
    open_database()
    from registry.services.operations.checkup import check_installation

    checks = check_installation()
    if as_json:
        say_json({"checks": [asdict(check) for check in checks]})
    for check in () if as_json else checks:
        say(f"{check.status:8} {check.name}: {check.message} {check.fix}".rstrip())
    if any(check.status == "failed" for check in checks):
        raise SystemExit(1)
