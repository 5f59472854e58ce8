"""Which connection to an upstream a caller uses, and with whose credential."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from functools import partial

from django.db import connections
from django.utils import timezone

from registry.gateway.clients.callers import Caller
from registry.gateway.runtime.live import Live
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.upstreams.credentials import CALLER_HEADER
from registry.services.upstreams.connections import UpstreamToken, token_for
from registry.services.upstreams.targets import with_caller_headers
from registry.upstreams.protocol import CallerHeaders, Target, Unavailable

_headers: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
"""By upstream, binding and holder. A connection keeps the one that it was opened with, so it is renewed in place."""


def target_for(live: Live, caller: Caller, upstream: str) -> Target:
    """Every request to an upstream asks here. Equal targets share a connection; an owner or headers set one apart."""
    target, policy = live.targets[upstream], live.snapshot.upstreams[upstream]
    if isinstance(target, Unavailable):
        raise Unavailable(str(target))
    if policy.credential != "shared" or policy.signed_caller:
        holder = _holder(policy, caller)
        target = with_caller_headers(target, policy, CallerHeaders(holder, _headers[upstream, policy.binding, holder]))
    return replace(target, owner=owner_of(caller)) if target.max_isolated else target


def owner_of(caller: Caller) -> str:
    """From the credential, never from anything that a client picks. An agent's runs count as that agent."""
    return f"agent:{caller.agent_id}" if caller.agent_id else f"person:{caller.person and caller.person.id}"


def _holder(policy: UpstreamPolicy, caller: Caller) -> str:
    if policy.signed_caller:
        return f"{owner_of(caller)}:{caller.role}"
    return f"person:{caller.person and caller.person.id}" if policy.is_personal else "everyone"


async def equipped(live: Live, caller: Caller, upstream: str) -> Target:
    """The target, with caller headers that are good for a request now."""
    target, policy = target_for(live, caller, upstream), live.snapshot.upstreams[upstream]
    if target.caller_headers is None:
        return target
    if policy.is_personal and caller.person is None:
        raise Unavailable(f"{upstream} is used with each person's own account, and this key acts for nobody.")
    key = (upstream, target.caller_headers.holder)
    task = live.tokens.get(key)
    if task is None or (task.done() and not _is_good(task)):
        task = live.tokens[key] = asyncio.create_task(asyncio.to_thread(partial(_fetch, target, policy, caller)))
        task.add_done_callback(_is_good)  # Marks a failure as seen, even if every caller has left.
    target.caller_headers.headers.update((await asyncio.shield(task)).headers)
    return target


def _is_good(task: "asyncio.Task[UpstreamToken]") -> bool:
    if task.cancelled() or task.exception():
        return False
    return (until := task.result().until) is None or until > timezone.now()


def _fetch(target: Target, policy: UpstreamPolicy, caller: Caller) -> UpstreamToken:
    user_id = caller.person.id if caller.person else None
    try:
        found = UpstreamToken({}, None) if policy.credential == "shared" else token_for(target, policy, user_id)
        if not policy.signed_caller:
            return found
        from registry.services.upstreams.statements import LIFETIME, sign_statement

        claims = {"sub": caller.identity("id"), "name": caller.identity("name"), "email": caller.identity("email")}
        claims |= {"role": caller.role, "agent": caller.name}
        statement = sign_statement(target.origin, {name: value for name, value in claims.items() if value})
        until: datetime = timezone.now() + LIFETIME / 2
        return UpstreamToken(found.headers | {CALLER_HEADER: statement}, min(until, found.until or until))
    finally:
        connections.close_all()
