"""What a role is served, and publishing the draft."""

import click

from console.cli.database import open_database
from console.cli.terminal import counted, json_option, say, say_json, say_rows

signing_option = click.option(
    "--as", "signed_as", default="", metavar="USER", help="Your user name, which the edits and the release then carry."
)
yes_option = click.option("--yes", is_flag=True, help="At a terminal, publish other people's edits without asking.")


@click.command()
@click.option("--role", required=True)
@click.option("--scene", help="Narrow the role to this scene.")
@click.option("--draft", is_flag=True, help="Show what publishing the draft would serve.")
@json_option
def preview(role: str, scene: str | None, draft: bool, as_json: bool) -> None:
    """Show the tools that a role is served, and their tokens."""
    open_database()
    from registry.policy.errors import Invalid, NotFound
    from registry.policy.resources.access import all_grants
    from registry.selectors.releases.draft import draft_snapshot, live_snapshot
    from registry.selectors.tools.preview import preview_surface
    from registry.selectors.tools.token_costs import saved_by_compacting

    try:
        seen = preview_surface(role, scene, draft=draft)
    except NotFound as error:
        drafted = draft_snapshot()
        if role in drafted.roles and (not scene or scene in drafted.scenes):
            raise Invalid(f"{error} It is in the draft: add --draft, or run `toolweir publish`.") from error
        raise
    if as_json:
        say_json({"tools": seen.definitions, "tokens": seen.tokens, "core_tokens": seen.core_tokens})
        return
    rows = [
        {"name": served.tool.name, "effect": served.tool.effect, "tokens": served.tokens, "key": served.tool.key}
        for served in seen.listed
    ]
    say_rows(rows, empty="No tool matches this role.")
    say(f"{counted(len(rows), 'tool')}, about {seen.tokens:,} tokens ({seen.core_tokens:,} in the core).")
    if (saving := saved_by_compacting(seen)) and not any(served.in_full for served in seen.listed):
        say(f"With `compact: true` it would be {saving:,} fewer.")
    for grant in all_grants(draft_snapshot() if draft else live_snapshot(), role, scene):
        say(f"{grant.kind.capitalize()} of {grant.upstream}: {grant.scope}.")


@click.command()
@click.option("--note", default="", help="Why, for the release history.")
@click.option("--check", is_flag=True, help="Only print the diff.")
@click.option("--mine", is_flag=True, help="Only the edits made from the command line, or with --as only yours.")
@yes_option
@signing_option
def publish(note: str, check: bool, mine: bool, yes: bool, signed_as: str) -> None:
    """Make the draft live, and print what that changes for each role."""
    open_database()
    from console.cli.reports import ask_about_colleagues, say_review, waiting_for_second_person, would_ask
    from registry.models import Proposal
    from registry.policy.errors import Refused
    from registry.policy.releases.parts import Selection
    from registry.selectors.releases.review import review_draft
    from registry.services.access import Actor
    from registry.services.releases.proposals import publish_or_propose

    actor = Actor.operator(signed_as=signed_as)
    selection = Selection(author=actor.name if mine else "")
    review = review_draft(selection)
    diff = review.diff
    if not diff.changes:
        say(
            "No edit of yours can be published by itself." if mine else "Nothing to publish: the draft is what is live."
        )
        return
    say_review(review, actor.name)
    if diff.blockers:
        raise Refused("\n".join(["This cannot be published.", *diff.blockers]))
    if check:
        say("Nothing was changed (--check).")
        return
    if not yes and would_ask(review, actor.name):
        ask_about_colleagues(review, actor.name, "Use --mine to publish only your own edits.")
    made = publish_or_propose(actor=actor, reviewed=diff.digest, note=note, selection=selection)
    if isinstance(made, Proposal):
        raise waiting_for_second_person(made.url)
    say(f"Published release {made.number}.")
