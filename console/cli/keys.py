"""Agents' keys."""

import re
from datetime import UTC, datetime, timedelta

import click

from console.cli.database import open_database
from console.cli.terminal import json_option, say, say_rows, warn

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _moment(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if span := re.fullmatch(r"(\d+) ?([smhdw])", text.strip()):
            return datetime.now(UTC) + timedelta(**{_UNITS[span[2]]: int(span[1])})
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter("Give a span such as 12h or 30d, or a date such as 2030-01-31.") from None


@click.group()
def key() -> None:
    """Manage agents' keys."""


@key.command()
@click.argument("name")
@click.option("--role", required=True, help="The role that decides what the agent sees and may call.")
@click.option("--user", "username", help="The person the agent acts for.")
@click.option("--scene", help="Bind the key to one scene.")
@click.option("--orchestrator", is_flag=True, help="Mark the key as an orchestrator's.")
@click.option("--expires", callback=_moment, metavar="WHEN", help="A span (90m, 12h, 30d) or an ISO date, in UTC.")
def create(
    name: str, role: str, username: str | None, scene: str | None, orchestrator: bool, expires: datetime | None
) -> None:
    """Print a new agent key. It is shown only this once."""
    open_database()
    from registry.selectors.releases.draft import live_snapshot
    from registry.services.access import Actor
    from registry.services.identity.agents import create_agent

    _, secret = create_agent(
        actor=Actor.operator(),
        name=name,
        role=role,
        username=username,
        scene=scene,
        orchestrator=orchestrator,
        expires_at=expires,
    )
    say(secret)
    live = live_snapshot()
    if role not in live.roles or (scene and scene not in live.scenes):
        warn("The key gets no tools until its role and scene are published. Run `toolweir publish`.")


@key.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Stop a key for good, from its next call."""
    open_database()
    from registry.services.access import Actor
    from registry.services.identity.agents import revoke_agent

    revoke_agent(actor=Actor.operator(), name=name)
    say(f"Revoked {name}.")


@key.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """List keys, by their first characters."""
    open_database()
    from registry.selectors.identity.agents import agents

    rows = [
        {
            "name": agent.name,
            "role": agent.role,
            "scene": agent.scene or None,
            "user": agent.user and agent.user.username,
            "key": agent.key_hint,
            "status": agent.status,
            "expires": agent.expires_at,
            "signed_in": agent.signed_in,  # type: ignore[attr-defined]
        }
        for agent in agents()
    ]
    say_rows(rows, as_json=as_json, empty="There are no keys. Add one with `toolweir key create`.")
