"""Which connection to an upstream a caller uses, and with whose credential."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

from django.utils import timezone

from registry.gateway.clients.callers import Caller
from registry.gateway.runtime.live import Live
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.upstreams.credentials import CALLER_HEADER
from registry.services.upstreams.targets import with_caller_headers
from registry.services.upstreams.tokens import UpstreamToken, note_refusal, off_the_request, token_for
from registry.upstreams.protocol import CallerHeaders, Target, Unavailable, UpstreamError

T = TypeVar("T")
THREADS_FOR_AN_UPSTREAM = 8


@cache
def _threads(upstream: str) -> ThreadPoolExecutor:
    """Each upstream has its own, so that a token endpoint that stalls delays nobody else."""
    return ThreadPoolExecutor(THREADS_FOR_AN_UPSTREAM, thread_name_prefix=f"tokens-{upstream}")


async def _result(future: "Future[T]") -> T:
    """A refresh that has begun must be stored, whoever stops waiting for it."""
    if future.done():
        return future.result()
    waiting = asyncio.wrap_future(future)
    waiting.add_done_callback(lambda it: it.cancelled() or it.exception())  # Seen, even if every caller has left.
    return await asyncio.shield(waiting)


class _Cached:
    """One token, fetched once for all who want it, and kept while it is good and its `basis` stays the same."""

    def __init__(self, upstream: str) -> None:
        self._upstream = upstream
        self._future: Future[UpstreamToken] | None = None
        self._basis: object = None

    async def get(self, basis: object, fetch: Callable[[], UpstreamToken], refused: Mapping[str, str]) -> UpstreamToken:
        if self._future and self._basis == basis:
            if not self._future.done():
                token = await _result(self._future)
                return await self.get(basis, fetch, refused) if token.is_in(refused) else token
            if not self._future.exception() and _is_good(token := self._future.result()) and not token.is_in(refused):
                return token
        self._future, self._basis = _threads(self._upstream).submit(off_the_request, fetch), basis
        return await _result(self._future)


def _is_good(token: UpstreamToken) -> bool:
    return token.until is None or token.until > timezone.now()


class _Holder:
    """The headers of one connection. It keeps those that it was opened with, so they are renewed in place."""

    def __init__(self, name: str, token: _Cached, statement: _Cached) -> None:
        self.caller_headers = CallerHeaders(name, {}, self._renew)
        self._token, self._statement = token, statement
        self._source: tuple[object, Callable[[Mapping[str, str]], UpstreamToken]] | None = None

    async def equip(self, version: str, target: Target, policy: UpstreamPolicy, caller: Caller) -> None:
        if policy.credential != "shared":
            # Any change may be somebody's disconnection, so a stored token is read again. That asks no server.
            basis = version if policy.is_connected else target.client_secret
            self._source = (basis, partial(token_for, target, policy, _user_id(caller)))
            await self._renew({})
        if policy.signed_caller:
            statement = await self._statement.get(version, partial(_statement, target, caller), {})
            self.caller_headers.headers.update(statement.headers)

    async def _renew(self, refused: Mapping[str, str]) -> None:
        if self._source:
            basis, fetch = self._source
            token = await self._token.get(basis, partial(fetch, refused), refused)
            self.caller_headers.headers.update(token.headers)


_holders: dict[tuple[str, str], _Holder] = {}
_tokens: dict[tuple[str, str], _Cached] = {}


def _holder(upstream: str, policy: UpstreamPolicy, caller: Caller) -> _Holder:
    whose = f"person:{_user_id(caller)}" if policy.is_personal else "everyone"
    whose += f" {policy.binding} {policy.oauth_client.scope} {policy.oauth_client.resource} {policy.token_header}"
    name = f"{owner_of(caller)}:{caller.role} {whose}" if policy.signed_caller else whose
    if (upstream, name) not in _holders:
        token = _tokens.setdefault((upstream, whose), _Cached(upstream))
        _holders[upstream, name] = _Holder(name, token, _Cached(upstream))
    return _holders[upstream, name]


def target_for(live: Live, caller: Caller, upstream: str) -> Target:
    """Every request to an upstream asks here. Equal targets share a connection; an owner or headers set one apart."""
    target, policy = live.targets[upstream], live.snapshot.upstreams[upstream]
    if isinstance(target, Unavailable):
        raise Unavailable(str(target))
    if policy.credential != "shared" or policy.signed_caller:
        target = with_caller_headers(target, policy, _holder(upstream, policy, caller).caller_headers)
    if not policy.isolated:
        return target
    conversation = caller.conversation if policy.isolated == "session" else ""
    return replace(target, owner=owner_of(caller), conversation=conversation)


def owner_of(caller: Caller) -> str:
    """From the credential, never from anything that a client picks. An agent's runs count as that agent."""
    return f"agent:{caller.agent_id}" if caller.agent_id else f"person:{_user_id(caller)}"


def _user_id(caller: Caller) -> int | None:
    return caller.person.id if caller.person else None


async def equipped(live: Live, caller: Caller, upstream: str) -> Target:
    """The target, with caller headers that are good for a request now."""
    target, policy = target_for(live, caller, upstream), live.snapshot.upstreams[upstream]
    if target.caller_headers is None:
        return target
    if policy.is_personal and caller.person is None:
        raise Unavailable(f"{upstream} is used with each person's own account, and this key acts for nobody.")
    await _holders[upstream, target.caller_headers.holder].equip(live.version, target, policy, caller)
    return target_for(live, caller, upstream) if policy.token_env else target


async def with_advice(live: Live, caller: Caller, upstream: str, error: UpstreamError) -> UpstreamError:
    """For a 401 or a 403 that signing in again can cure, the error that says so."""
    policy = live.snapshot.upstreams[upstream]
    if not (error.challenge and policy.is_connected):
        return error
    noting = partial(note_refusal, upstream, policy, _user_id(caller), error.challenge)
    return await _result(_threads(upstream).submit(off_the_request, noting)) or error


def _statement(target: Target, caller: Caller) -> UpstreamToken:
    from registry.services.upstreams.statements import LIFETIME, sign_statement

    claims = {"sub": caller.identity("id"), "name": caller.identity("name"), "email": caller.identity("email")}
    claims |= {"role": caller.role, "agent": caller.name}
    statement = sign_statement(target.origin, {name: value for name, value in claims.items() if value})
    return UpstreamToken({CALLER_HEADER: statement}, timezone.now() + LIFETIME / 2)
