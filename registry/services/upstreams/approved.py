"""Connecting a local server from the operator's list."""

from pathlib import Path

from registry.policy.errors import Invalid
from registry.policy.upstreams.approved.commands import ApprovedServer, Values
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.releases.state import tools_lock
from registry.services.upstreams.editing import PreparedUpstream, prepare_upstream, require_unused, store_upstream
from registry.services.upstreams.offers import record_listing
from registry.upstreams.pool import fetch_tools
from registry.upstreams.protocol import UpstreamError

FIRST_START_SECONDS = 120
"""The first start may download the package."""


def connect_approved(
    *,
    actor: Actor,
    server: ApprovedServer,
    name: str,
    values: Values,
    token_env: str | None = None,
    again: bool = False,
) -> None:
    """Add it, or with `again` give it new settings and the list's present version.

    Raises UpstreamError if it does not answer, and stores nothing. One that may only lack a person's token is stored.
    """
    prepared = prepare_approved(actor=actor, server=server, name=name, values=values, token_env=token_env, again=again)
    try:
        listing = fetch_tools(prepared.patient_target(FIRST_START_SECONDS))
    except UpstreamError:
        if not prepared.policy.needs_a_token:
            raise
        listing = None
    with tools_lock():
        _require_place(server, name, again)
        store_upstream(actor=actor, prepared=prepared)
        record_approved(actor, name, server)
        if listing is not None:
            record_listing(actor=actor, name=name, listing=listing)


def prepare_approved(
    *,
    actor: Actor,
    server: ApprovedServer,
    name: str,
    values: Values,
    token_env: str | None = None,
    again: bool = False,
) -> PreparedUpstream:
    actor.require(Ability.ADMINISTER)
    _require_place(server, name, again)
    launch = server.launch(values, token_env=token_env)
    Path(server.folder).mkdir(0o700, parents=True, exist_ok=True)
    kept = draft_snapshot().require("upstreams", name) if again else {}
    body = kept | launch.body | {"credential": None}
    return prepare_upstream(actor=actor, name=name, body=body, environment=launch.secrets, approved=launch.origin)


def record_approved(actor: Actor, name: str, server: ApprovedServer) -> None:
    record(actor, "upstream.approved_connected", name, server=server.name, version=server.package.version)


def _require_place(server: ApprovedServer, name: str, again: bool) -> None:
    if not again:
        return require_unused(name)
    if not ((was := draft_snapshot().upstreams.get(name)) and was.approved_server == server.name):
        raise Invalid(fields={"name": f"The draft has no upstream {name[:80]!r} that was connected from this entry."})
    return None
