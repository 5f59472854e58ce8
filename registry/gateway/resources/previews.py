"""The resources and prompts that a role is served, asked of the upstreams just as a client's request would ask."""

import asyncio
from dataclasses import dataclass

from registry.gateway.clients.callers import Caller
from registry.gateway.runtime.list_cache import LISTINGS
from registry.gateway.runtime.live import Live, load_live
from registry.gateway.runtime.process import Runtime
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot

_PATIENCE_SECONDS = 15
"""A person waits longer than a client, since a draft's upstream may have to start first."""


@dataclass(frozen=True)
class Shown:
    resources: list[Json]
    resource_templates: list[Json]
    prompts: list[Json]
    missing: list[str]
    """The upstreams that are blocked, or did not answer."""


def preview_materials(role: str, scene: str | None = None, *, draft: bool = False) -> Shown:
    live = load_live(draft_snapshot() if draft else None)
    live.snapshot.require("roles", role)
    if scene:
        live.snapshot.require("scenes", scene)
    caller = Caller(role=role, scenes=(scene,) if scene else ())
    return Runtime.run_blocking(lambda runtime: _listed(runtime, live, caller))


async def _listed(runtime: Runtime, live: Live, caller: Caller) -> Shown:
    lists = await asyncio.gather(*(runtime.list_cache.listed(live, caller, it, _PATIENCE_SECONDS) for it in LISTINGS))
    resources, templates, prompts = (entries for entries, _ in lists)
    return Shown(resources, templates, prompts, sorted({name for _, missing in lists for name in missing}))
