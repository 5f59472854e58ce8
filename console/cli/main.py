"""The `toolweir` command. Commands import Django inside their functions, so that `--help` answers at once."""

from importlib import import_module
from typing import Any

import click

from console.cli.terminal import Failure
from registry.policy.errors import Invalid, NotFound, ToolweirError, did_you_mean

COMMANDS = {
    "demo": "demo",
    "serve": "serve",
    "apply": "config",
    "test": "testing",
    "export": "config",
    "import": "importing",
    "upstream": "upstreams",
    "preview": "releases",
    "publish": "releases",
    "lint": "quality",
    "eval": "quality",
    "embeddings": "embeddings",
    "user": "people",
    "token": "people",
    "scim": "scim",
    "key": "keys",
    "events": "events",
    "chargeback": "chargeback",
    "doctor": "doctor",
    "backup": "backups",
    "restore": "backups",
    "encryption": "encryption",
    "connect": "connect",
}
"""Each command, in the order of `--help`, and the module of this package that defines it."""


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        function = f"{cmd_name}_" if cmd_name in ("import", "eval") else cmd_name
        command: click.Command = getattr(import_module(f"console.cli.{COMMANDS[cmd_name]}"), function)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}.{did_you_mean(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ToolweirError as error:
            raise Failure(str(error), 2 if isinstance(error, Invalid | NotFound) else 1) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="toolweir", prog_name="toolweir", message="%(prog)s %(version)s")
def main() -> None:
    """Govern what AI agents see and may do through MCP.

    Exit codes: 0 for success, 1 for a refusal, 2 for bad input.
    """
