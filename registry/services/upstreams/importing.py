"""Connecting the servers in a client's settings that someone pasted. A command only picks from the operator's list."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from registry.policy.errors import Invalid, did_you_mean
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.approved.matching import Match, match
from registry.policy.upstreams.importing.servers import Server, read_settings
from registry.policy.upstreams.variables import REFERENCE
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.upstreams.approved import ApprovedList, approved_servers
from registry.services.access import Ability, Actor
from registry.services.releases.state import tools_lock
from registry.services.teams.ownership import team_to_add_to
from registry.services.upstreams.approved import FIRST_START_SECONDS, prepare_approved, record_approved
from registry.services.upstreams.connections import connection_url
from registry.services.upstreams.editing import (
    PreparedUpstream,
    prepare_upstream,
    require_unused,
    save_upstream,
    store_upstream,
)
from registry.services.upstreams.offers import record_listing
from registry.services.upstreams.sign_in import offered_sign_in
from registry.upstreams.pool import fetch_tools
from registry.upstreams.protocol import UpstreamError

MAX_AT_ONCE = 32
_ON_THE_SERVER = "To add it, run this on the server: toolweir import FILE --add"

Status = Literal["ready", "connected", "added", "failed", "skipped"]


@dataclass(frozen=True)
class Candidate:
    name: str
    status: Status
    url: str = ""
    """With `${NAME}` in place of its secrets."""
    reason: str = ""
    needs: list[str] = field(default_factory=list)
    """Variables whose values the settings do not hold."""
    notes: tuple[str, ...] = ()
    tools: int = 0
    approved: str = ""
    """The entry of the operator's list that runs in place of the pasted command."""
    connect_url: str = ""
    """For one that is only `added`, because it lists its tools after a sign-in."""


def import_servers(
    *,
    actor: Actor,
    settings: str,
    values: Mapping[str, str] | None = None,
    only: Collection[str] | None = None,
    check: bool = False,
    earlier: Collection[str] = (),
) -> list[Candidate]:
    """Each server that answers goes into the draft, whatever the others do. With `check`, none is contacted.

    A `${NAME}` is read from `values`, never from our own environment. `earlier` names the servers that a first try
    with these settings connected.
    """
    team_to_add_to(actor, Ability.ADMINISTER)
    try:
        found = read_settings(settings.encode(errors="surrogatepass"))
    except Invalid as error:
        raise Invalid(fields={"settings": f"This cannot be imported. {error}"}) from None
    approved = approved_servers()
    results = {server.name: _candidate(actor, server, found.secrets, approved) for server in found.servers}
    for name in results.keys() & earlier & draft_snapshot().upstreams.keys():
        results[name] = _connected(results[name])
    if unknown := next((name for name in only or () if name not in results), None):
        raise Invalid(fields={"only": f"The settings have no server {unknown[:80]!r}.{did_you_mean(unknown, results)}"})
    chosen = [it for it in found.servers if results[it.name].status == "ready" and (only is None or it.name in only)]
    if check:
        return list(results.values())
    if len(chosen) > MAX_AT_ONCE:
        raise Invalid(fields={"only": f"Choose at most {MAX_AT_ONCE} servers at a time."})

    known = {name: value for name, value in (values or {}).items() if value} | {**found.secrets}
    prepared = []
    for server in chosen:
        try:
            prepared.append(_prepared(actor, server, known, approved))
        except Invalid as error:
            results[server.name] = replace(results[server.name], status="failed", reason=str(error))
    with ThreadPoolExecutor(MAX_AT_ONCE, thread_name_prefix="import") as threads:
        listings = list(threads.map(_listing, prepared))
    for upstream, listing in zip(prepared, listings, strict=True):
        results[upstream.name] = _stored(actor, results[upstream.name], upstream, listing, approved)
    return list(results.values())


def add_server(*, actor: Actor, name: str, body: Json, environment: Mapping[str, str]) -> str:
    """For the command line, which adds a server even while it is down. Gives its page to sign in at, if any."""
    actor.require(Ability.ADMINISTER)
    require_unused(name)
    if body.get("url") and "authorization" not in map(str.lower, body.get("headers", ())):
        prepared = prepare_upstream(actor=actor, name=name, body=body, environment=environment)
        if isinstance(error := _listing(prepared), UpstreamError):
            with suppress(Invalid, UpstreamError):
                body = body | {"credential": _to_sign_in_to(actor, prepared, error).policy.credential}
    saved = save_upstream(actor=actor, name=name, body=body, create=True, environment=environment)
    return connection_url(name, saved) if saved.is_signed_in_to else ""


def _candidate(actor: Actor, server: Server, secrets: Mapping[str, str], approved: ApprovedList) -> Candidate:
    url = server.body.get("url", "")
    try:
        if server.skipped or server.name in draft_snapshot().upstreams:
            raise Invalid(server.skipped or "There is already an upstream of this name.")
        if not (url or actor.can(Ability.ADMINISTER)):
            raise Invalid("It is a local command, which only an admin of the whole installation may connect.")
        found = None if url else _matched(server, secrets, approved)
    except Invalid as error:
        return Candidate(server.name, "skipped", url, str(error))
    needs = [name for name in server.variables if name not in secrets]
    if found is None:
        return Candidate(server.name, "ready", url, needs=needs, notes=server.notes)
    version = found.server.package.version
    other = (
        f" That is version {version}, not {found.version}." if version and found.version not in ("", version) else ""
    )
    note = f"It runs as the approved server {found.server.title}, with these settings.{other}"
    return Candidate(server.name, "ready", needs=needs, notes=(note, *server.notes), approved=found.server.name)


def _matched(server: Server, known: Mapping[str, str], approved: ApprovedList) -> Match:
    def filled(text: str) -> str:
        return REFERENCE.sub(lambda it: known.get(it[1], it[0]), text)

    env = {name: filled(text) for name, text in server.body.get("env", {}).items()}
    try:
        if found := match(approved.servers.values(), list(map(filled, server.body["command"])), env):
            return found
    except Invalid as error:
        raise Invalid(f"{error} {_ON_THE_SERVER}") from None
    raise Invalid(f"It is a local command that the operator has not approved. {_ON_THE_SERVER}")


def _prepared(actor: Actor, server: Server, known: Mapping[str, str], approved: ApprovedList) -> PreparedUpstream:
    if missing := [name for name in server.variables if name not in known]:
        raise Invalid(f"It needs a value for {', '.join(missing)}.")
    if "url" in server.body:
        return prepare_upstream(actor=actor, name=server.name, body=server.body, environment=known)
    found = _matched(server, known, approved)
    return prepare_approved(actor=actor, server=found.server, name=server.name, values=found.values)


def _listing(upstream: PreparedUpstream) -> list[Any] | UpstreamError:
    try:
        return fetch_tools(upstream.patient_target(FIRST_START_SECONDS) if upstream.policy.command else upstream.target)
    except UpstreamError as error:
        return error


def _stored(
    actor: Actor,
    candidate: Candidate,
    upstream: PreparedUpstream,
    listing: list[Any] | UpstreamError,
    approved: ApprovedList,
) -> Candidate:
    try:
        if isinstance(listing, UpstreamError):
            upstream = _to_sign_in_to(actor, upstream, listing)
        with tools_lock():
            require_unused(upstream.name)
            store_upstream(actor=actor, prepared=upstream)
            if candidate.approved:
                record_approved(actor, upstream.name, approved.require(candidate.approved))
            if not isinstance(listing, UpstreamError):
                record_listing(actor=actor, name=upstream.name, listing=listing)
    except (Invalid, UpstreamError) as error:
        return replace(candidate, status="failed", reason=str(error))
    return _connected(candidate)


def _to_sign_in_to(actor: Actor, upstream: PreparedUpstream, error: UpstreamError) -> PreparedUpstream:
    """The client signed its user in, so each person will here. Raises the error if that is not what is wrong."""
    name, policy = upstream.name, upstream.policy
    if not error.challenge or "authorization" in map(str.lower, policy.headers):
        raise error
    filled = {"url": upstream.target.url, "headers": dict(upstream.target.headers), "transport": policy.transport}
    if not offered_sign_in(actor=actor, name=name, body=filled, challenge=error.challenge):
        raise error
    return replace(upstream, policy=policy.model_copy(update={"credential": "personal_oauth"}))


def _connected(candidate: Candidate) -> Candidate:
    draft = draft_snapshot()
    policy, tools = draft.upstreams[candidate.name], sum(it.upstream == candidate.name for it in draft.tools.values())
    if policy.is_signed_in_to and not tools:
        url, reason = connection_url(candidate.name, policy), "Its tools are listed once you have signed in to it."
        return replace(candidate, status="added", reason=reason, needs=[], connect_url=url)
    return replace(candidate, status="connected", reason="", needs=[], tools=tools)
