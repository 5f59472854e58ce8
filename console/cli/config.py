"""The config file: applying one, and printing the live policy as one."""

import os
from collections.abc import Collection
from pathlib import Path

import click

from console.cli.database import open_database
from console.cli.releases import signing_option, yes_option
from console.cli.terminal import Failure, note, say, warn


def read_file(file: Path) -> bytes:
    from registry.policy.config.file import MAX_BYTES

    try:
        with click.open_file(file, "rb") as stream:
            return bytes(stream.read(MAX_BYTES + 1))
    except OSError as error:
        raise Failure(f"{file} cannot be read: {error.strerror}.", 2) from error


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "--check", is_flag=True, help="Only print the diff, and what it would have done to the last week's calls."
)
@click.option("--accept-changes", is_flag=True, help="Accept what upstreams changed, in place of leaving it waiting.")
@click.option("--force", is_flag=True, help="Overwrite edits made elsewhere since the last apply.")
@click.option("--full", is_flag=True, help="Print every change of a first release, in place of a summary.")
@yes_option
@signing_option
def apply(file: Path, check: bool, accept_changes: bool, force: bool, full: bool, yes: bool, signed_as: str) -> None:
    """Sync the upstreams, make the draft equal FILE, and publish."""
    from registry.policy.config.file import read_config

    config = read_config(read_file(file), name=str(file), environment=os.environ)

    open_database()
    from console.cli.reports import say_first_review, say_impact, say_review, say_upstreams, waiting_for_second_person
    from registry.services.access import Actor
    from registry.services.releases.apply import apply_config

    actor = Actor.operator(signed_as=signed_as)
    if not (check or yes or accept_changes):
        _ask_about_accepted_changes(config.sections["upstreams"], actor.name)
    result = apply_config(
        actor=actor,
        config=config,
        folder=file.parent.resolve(),
        environment=os.environ,
        check=check,
        accept=accept_changes,
        force=force,
        progress=note,
    )
    if result.review.diff.changes:
        is_listed_whole = full or check or result.review.diff.before.entries
        (say_review if is_listed_whole else say_first_review)(result.review, actor.name)
        if check:
            say_impact(result.review)
    else:
        for warning in result.review.diff.warnings:
            warn(warning)
    say_upstreams(result.upstreams)
    if result.refusal:
        raise Failure(result.refusal)
    for name in result.new_secrets:
        say(f"The secrets of {name} {'would be' if check else 'were'} updated.")
    if result.proposal_url:
        raise waiting_for_second_person(result.proposal_url)
    if result.release:
        say(f"Published release {result.release}.")
    else:
        say("Nothing was changed (--check)." if result.review.diff.changes else "No changes: this is what is live.")


def _ask_about_accepted_changes(upstreams: Collection[str], viewer: str) -> None:
    """A file holds no definitions, so those that a colleague has accepted in the inbox go live with it."""
    from console.cli.reports import ask_about_colleagues, say_review, would_ask
    from registry.policy.config.sections import DEFINITIONS, upstream_of
    from registry.policy.releases.parts import Selection
    from registry.selectors.releases.review import credits_of, review_draft

    if accepted := frozenset(it for it in credits_of() if it[0] == DEFINITIONS and upstream_of(it[1]) in upstreams):
        review = review_draft(Selection(accepted))
        if would_ask(review, viewer):
            say_review(review, viewer)
            ask_about_colleagues(review, viewer, "Publish or discard them on the console's Publish page first.")


@click.command()
def export() -> None:
    """Print the live policy as a config file, without secrets."""
    open_database()
    from registry.policy.config.export import write_config
    from registry.selectors.releases.draft import live_snapshot, unpublished_count

    click.echo(write_config(live_snapshot()).encode(), nl=False)
    if unpublished_count():
        warn("The draft has unpublished changes, which are not in this file.")
