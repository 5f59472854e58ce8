"""What a request needs to know, compiled once in each process and checked with one cheap read."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from django.utils import timezone

from registry.encryption import token_hash
from registry.gateway.clients.callers import Caller, find_caller
from registry.gateway.runtime.database import Database
from registry.models import Block
from registry.policy.config.snapshot import Snapshot
from registry.policy.experiments.variants import Variant, with_variants
from registry.policy.teams.owners import Owners
from registry.policy.tools.surface import Surface, surface
from registry.selectors.experiments.experiments import running_variants
from registry.selectors.releases.draft import current_state, live_snapshot, suspended_keys
from registry.selectors.teams.grants import served
from registry.selectors.upstreams.status import upstream_secrets
from registry.services.upstreams.targets import target_of
from registry.upstreams.protocol import Target, Unavailable

MAX_KEPT_CALLERS = 10_000


@dataclass(frozen=True, eq=False)
class Live:
    version: str
    release: int | None
    snapshot: Snapshot
    owners: Owners
    """Who pays. A trial of the draft spends from the team budget that is in force."""
    suspended: frozenset[str]
    blocks: Mapping[tuple[str, str], str]
    """The reason, by kind and target."""
    targets: Mapping[str, Target | Unavailable]
    callers: dict[str, Caller] = field(default_factory=dict)
    """By the hash of their credential. Revoking one changes the version, and so drops them all."""
    variants: tuple[Variant, ...] = ()
    """Of the running experiments."""
    expires_at: datetime | None = None
    """When the first of its grants ends. Nothing announces that, so each request looks."""
    _worded: dict[str, Snapshot] = field(default_factory=dict)
    """By a caller's lock, the release with the wording of its arms."""

    @cached_property
    def keeps_state(self) -> bool:
        return any(it.keeps_state for it in self.snapshot.upstreams.values())

    @cached_property
    def isolates_sessions(self) -> bool:
        return any(it.isolated == "session" for it in self.snapshot.upstreams.values())

    def stands(self, version: str) -> bool:
        return self.version == version and (self.expires_at is None or timezone.now() < self.expires_at)

    def shuts_out(self, caller: Caller, upstream: str) -> bool:
        return (Block.Kind.AGENT, caller.name) in self.blocks or (Block.Kind.UPSTREAM, upstream) in self.blocks

    def surface(self, caller: Caller) -> Surface:
        snapshot = self._as_worded_for(caller) if self.variants and caller.agent_id else self.snapshot
        return surface(snapshot, caller.role, caller.scenes, self.suspended, in_run=caller.run_id is not None)

    def _as_worded_for(self, caller: Caller) -> Snapshot:
        if (kept := self._worded.get(caller.lock)) is None:
            drawn = [it for it in self.variants if it.arm_of(caller.lock) == "variant"]
            kept = self._worded[caller.lock] = with_variants(self.snapshot, drawn)
        return kept


def load_live(draft: Snapshot | None = None) -> Live:
    """With `draft`, that policy in place of the live release."""
    state = current_state()  # First: what is read after the version is never older than it.
    granted, secrets = served(draft or live_snapshot(state)), upstream_secrets()
    snapshot = granted.snapshot
    targets: dict[str, Target | Unavailable] = {}
    for name, upstream in snapshot.upstreams.items():
        try:
            targets[name] = target_of(name, upstream, secrets)
        except Unavailable as error:
            targets[name] = error
    variants = () if draft else running_variants(state.release_id)
    _ = snapshot.tools, [with_variants(snapshot, [it]).tools for it in variants]  # Compiled here, off the event loop.
    return Live(
        version=state.live_version,
        release=None if draft else state.release_id,
        snapshot=snapshot,
        owners=Owners.in_force(live_snapshot(state), draft) if draft else snapshot.owners,
        suspended=suspended_keys(),
        blocks={(block.kind, block.target): block.reason for block in Block.objects.all()},
        targets=targets,
        variants=variants,
        expires_at=granted.until,
    )


@dataclass(frozen=True)
class _CallerOf:
    """A read that equals its like, so that an agent's many requests after a change share one."""

    key_hash: str

    def __call__(self) -> Caller | None:
        return find_caller(self.key_hash)


class LiveView:
    def __init__(self, database: Database, on_change: Callable[[Live], None]) -> None:
        self._database = database
        self._on_change = on_change
        self._live: Live | None = None
        self._loading = asyncio.Lock()

    async def current(self) -> Live:
        """Never older than the moment at which it was asked for, whichever process made the last change."""
        version = await self._database.live_version()
        if self._live and self._live.stands(version):
            return self._live
        async with self._loading:
            if self._live is None or not self._live.stands(version):
                self._live = await self._database.read(load_live)
                self._on_change(self._live)
            return self._live

    async def authenticate(self, live: Live, credential: str) -> Caller | None:
        key_hash = token_hash(credential)
        caller = live.callers.get(key_hash) or await self._database.read(_CallerOf(key_hash))
        if caller is None or (caller.expires_at and caller.expires_at <= timezone.now()):
            return None
        if len(live.callers) >= MAX_KEPT_CALLERS:
            live.callers.clear()
        live.callers[key_hash] = caller
        return caller
