"""Connecting the HTTP servers in a client's settings that someone pasted. Commands are never taken from a paste."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from registry.policy.errors import Invalid, did_you_mean
from registry.policy.upstreams.importing.servers import Server, read_settings
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor
from registry.services.releases.state import policy_lock
from registry.services.upstreams.editing import PreparedUpstream, prepare_upstream, require_unused, store_upstream
from registry.services.upstreams.offers import record_listing
from registry.upstreams.pool import fetch_tools
from registry.upstreams.protocol import UpstreamError

MAX_AT_ONCE = 32

Status = Literal["ready", "connected", "failed", "skipped"]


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
    actor.require(Ability.ADMINISTER)
    try:
        found = read_settings(settings.encode(errors="surrogatepass"))
    except Invalid as error:
        raise Invalid(fields={"settings": f"This cannot be imported. {error}"}) from None
    results = {server.name: _candidate(server, found.secrets) for server in found.servers}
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
            prepared.append(_prepared(actor, server, known))
        except Invalid as error:
            results[server.name] = replace(results[server.name], status="failed", reason=str(error))
    with ThreadPoolExecutor(MAX_AT_ONCE, thread_name_prefix="import") as threads:
        listings = list(threads.map(_listing, prepared))
    for upstream, listing in zip(prepared, listings, strict=True):
        results[upstream.name] = _stored(actor, results[upstream.name], upstream, listing)
    return list(results.values())


def _candidate(server: Server, secrets: Mapping[str, str]) -> Candidate:
    url, reason = server.body.get("url", ""), server.skipped
    if server.body and not url:
        reason = "It is a local command. Run toolweir import on the server to add it."
    elif url and server.name in draft_snapshot().upstreams:
        reason = "There is already an upstream of this name."
    if reason:
        return Candidate(server.name, "skipped", url, reason)
    needs = [name for name in server.variables if name not in secrets]
    return Candidate(server.name, "ready", url, needs=needs, notes=server.notes)


def _prepared(actor: Actor, server: Server, known: Mapping[str, str]) -> PreparedUpstream:
    if missing := [name for name in server.variables if name not in known]:
        raise Invalid(f"It needs a value for {', '.join(missing)}.")
    return prepare_upstream(actor=actor, name=server.name, body=server.body, environment=known)


def _listing(upstream: PreparedUpstream) -> list[Any] | UpstreamError:
    try:
        return fetch_tools(upstream.target)
    except UpstreamError as error:
        return error


def _stored(
    actor: Actor, candidate: Candidate, upstream: PreparedUpstream, listing: list[Any] | UpstreamError
) -> Candidate:
    if isinstance(listing, UpstreamError):
        return replace(candidate, status="failed", reason=str(listing))
    try:
        with policy_lock():
            require_unused(upstream.name)
            store_upstream(actor=actor, prepared=upstream)
            record_listing(actor=actor, name=upstream.name, listing=listing)
    except Invalid as error:
        return replace(candidate, status="failed", reason=str(error))
    return _connected(candidate)


def _connected(candidate: Candidate) -> Candidate:
    tools = sum(tool.upstream == candidate.name for tool in draft_snapshot().tools.values())
    return replace(candidate, status="connected", reason="", needs=[], tools=tools)
