"""People who use the console, and their REST API tokens."""

import sys

import click

from console.cli.database import open_database
from console.cli.terminal import json_option, note, say, say_rows, warn


@click.group()
def user() -> None:
    """Manage the people who use the console."""


@user.command("create")
@click.argument("name")
@click.option("--group", "groups", multiple=True, help="admin, editor, reviewer or viewer. Repeatable.")
@click.option("--role", "roles", multiple=True, help="An agent role that they may give to their clients. Repeatable.")
@click.option("--team", "teams", multiple=True, metavar="TEAM:GROUP", help="A group within one team. Repeatable.")
@click.option("--email", default="", help="Given to tools that take `from_caller: email`.")
@click.option("--password-stdin", is_flag=True, help="Read the password from the first line of standard input.")
def create_user(
    name: str, groups: tuple[str, ...], roles: tuple[str, ...], teams: tuple[str, ...], email: str, password_stdin: bool
) -> None:
    """Add a person. The password is asked for on a terminal; otherwise there is none."""
    open_database()
    from registry.services.access import Actor
    from registry.services.identity import accounts

    password = None
    if password_stdin:
        password = sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    elif sys.stdin.isatty():
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    wanted = sorted({group.strip().lower() for group in groups})
    created = accounts.create_user(
        actor=Actor.operator(), username=name, groups=wanted, roles=roles, teams=teams, password=password, email=email
    )
    held = [*wanted, *map(str, created.memberships.all())]
    say(f"Created {created.username} ({', '.join(held) or 'no console group'}).")
    if password is None:
        note(f"There is no password. `toolweir user link {created.username}` prints a link that signs them in.")
    for warning in accounts.warnings_about(created):
        warn(warning)


@user.command()
@click.argument("name")
@click.option("--add", "added", multiple=True, metavar="TEAM:GROUP", help="Such as payments:editor. Repeatable.")
@click.option("--remove", "removed", multiple=True, metavar="TEAM[:GROUP]", help="A team alone is every group in it.")
def teams(name: str, added: tuple[str, ...], removed: tuple[str, ...]) -> None:
    """Change a person's groups within teams, and print those that they then have."""
    open_database()
    from registry.policy.errors import NotFound
    from registry.selectors.identity.people import memberships_of
    from registry.services.access import Actor
    from registry.services.identity import accounts

    held = memberships_of(accounts.find_user(name))
    for text in removed:
        if not any(text in (it, it.partition(":")[0]) for it in held):
            raise NotFound(f"membership of {name} named", text, held)
    kept = [it for it in held if it not in removed and it.partition(":")[0] not in removed]
    person = accounts.update_user(actor=Actor.operator(), username=name, teams=[*kept, *added], base={"teams": held})
    say(", ".join(memberships_of(person)) or f"{person.username} is in no team.")


@user.command("list")
@json_option
def list_users(as_json: bool) -> None:
    """List people and their groups."""
    open_database()
    from registry.selectors.identity.people import people

    rows = [
        {
            "name": person.username,
            "groups": sorted(group.name for group in person.groups.all()),
            "roles": [grant.role for grant in person.role_grants.all()],
            "teams": [str(it) for it in person.memberships.all()],
            "email": person.email,
            "active": person.is_active,
        }
        for person in people()
    ]
    say_rows(rows, as_json=as_json, empty="There are no users. Add one with `toolweir user create`.")


@user.command()
@click.argument("name")
def deactivate(name: str) -> None:
    """End a person's sign-in, keys, tokens, connections, runs and requests at once."""
    open_database()
    from registry.services.access import Actor
    from registry.services.identity import accounts

    person = accounts.update_user(actor=Actor.operator(), username=name, active=False)
    say(f"{person.username} is deactivated.")
    for warning in accounts.warnings_about(person):
        warn(warning)


@user.command()
@click.argument("name")
@click.option("--reset-second-factor", is_flag=True, help="Also remove their second factor.")
def link(name: str, reset_second_factor: bool) -> None:
    """Print a link that signs a person in once, so that they can set a password. Their earlier links end."""
    open_database()
    from registry.services.access import Actor
    from registry.services.identity import accounts, links
    from registry.services.identity.second_factors import disable_second_factor

    person = accounts.find_user(name)
    secret = links.create_sign_in_link(actor=Actor.operator(), user=person)
    if reset_second_factor:
        disable_second_factor(actor=Actor.operator(), user=person)
    say(links.link_for(secret))
    note("It works once, within a day. If the console is at another address, use that, or set TOOLWEIR_PUBLIC_URL.")


@user.command("links")
@click.argument("name")
@click.option("--cancel", is_flag=True, help="Cancel them all.")
@json_option
def list_links(name: str, cancel: bool, as_json: bool) -> None:
    """List a person's sign-in links that still work."""
    open_database()
    from registry.selectors.identity.people import open_links
    from registry.services.access import Actor
    from registry.services.identity import accounts, links

    person = accounts.find_user(name)
    if cancel:
        note(f"Cancelled {links.cancel_links(actor=Actor.operator(), user=person)}.")
    rows = [
        {"id": it.pk, "by": it.created_by, "mailed_to": it.mailed_to, "expires": it.expires_at}
        for it in open_links().filter(user=person)
    ]
    say_rows(rows, as_json=as_json, empty=f"{person.username} has no open link.")


@click.group()
def token() -> None:
    """Manage REST API tokens."""


@token.command("create")
@click.argument("username", metavar="USER")
@click.option("--label", default="", help="What the token is for.")
def create_token(username: str, label: str) -> None:
    """Print a new token that acts as USER. It is shown only this once."""
    open_database()
    from registry.services.access import Actor
    from registry.services.identity import accounts

    say(accounts.create_api_token(actor=Actor.operator(), user=accounts.find_user(username), label=label))
