"""Each upstream as the console shows it: its entry, its health, and what it brings."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from django.db.models import Count, QuerySet

from registry.encryption import decrypt
from registry.models import Block, Health, Listing, Offer, Upstream, UpstreamSecret
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.config.sections import DEFINITIONS
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import NotFound
from registry.policy.tools.definitions import mendings
from registry.policy.tools.served import ServedTool, serve
from registry.policy.tools.surface import surface
from registry.policy.tools.tool import Tool
from registry.policy.upstreams.offers import UNFIT
from registry.policy.upstreams.secrecy import Value, values_of
from registry.policy.upstreams.variables import referenced
from registry.selectors.releases.draft import draft_snapshot, live_snapshot

Secrets = dict[tuple[str, str], dict[str, str]]


def upstream_secrets() -> Secrets:
    """The values of every upstream's references, by its name and origin."""
    rows = UpstreamSecret.objects.values_list("upstream_id", "origin", "ciphertext")
    return {(name, origin): decrypt(ciphertext) for name, origin, ciphertext in rows}


def classable_values(name: str, policy: UpstreamPolicy) -> list[Value]:
    """Empty while any of its values is missing."""
    stored = upstream_secrets().get((name, policy.origin), {})
    is_whole = all(variable in stored for _, variable in referenced(policy))
    return list(values_of(name, policy, stored)) if is_whole else []


def inbox(*, dismissed: bool = False) -> QuerySet[Offer]:
    """Upstream changes that wait for a decision, or those that were dismissed."""
    return Offer.objects.exclude(change="").filter(dismissed=dismissed).order_by("key")


def draft_health() -> dict[str, Health]:
    """Each upstream's health as the draft reaches it: an Upstream, or a Listing if the live release does otherwise."""
    apart = Listing.objects.filter(is_served=False).defer("offers")
    return {**Upstream.objects.in_bulk(), **{it.upstream_id: it for it in apart}}


@dataclass(frozen=True)
class Suspension:
    offer: Offer
    waits_in: Literal["inbox", "dismissed", "draft"]
    """Where the decision that would end it is: in the inbox, among its dismissed changes, or in what is unpublished."""


def suspensions() -> list[Suspension]:
    return [
        Suspension(offer, "draft" if offer.change not in UNFIT else "dismissed" if offer.dismissed else "inbox")
        for offer in Offer.objects.filter(suspended=True).defer("definition").order_by("key")
    ]


@dataclass(frozen=True)
class UpstreamStatus:
    name: str
    policy: UpstreamPolicy
    seen: Upstream
    drafted: Health | None
    """The health of the draft's connection, where that is not the live one."""
    suspended: list[Suspension]
    tools: list[ServedTool]
    waiting: int
    blocked: bool
    in_draft: bool
    is_live: bool
    snapshot: Snapshot
    """The draft; or the live release, for an upstream that the draft has dropped."""

    @property
    def is_only_imported(self) -> bool:
        """An API that nothing has reached. The first release counted reading its document as a check."""
        is_a_file = bool(self.policy.openapi) and not self.policy.document_url
        return is_a_file and self.seen.checked_at in (None, self.seen.synced_at)

    @property
    def tokens(self) -> int:
        return sum(served.tokens for served in self.tools if not served.tool.policy.hidden)

    @property
    def unclassified(self) -> list[Tool]:
        return [served.tool for served in self.tools if served.tool.is_unclassified]

    def mended(self) -> list[tuple[Tool, list[str]]]:
        pins = self.snapshot.texts(DEFINITIONS)
        return [
            (it.tool, found) for it in self.tools if (found := mendings(json.loads(pins[it.tool.key])) + it.repairs)
        ]

    def set_aside(self) -> list[Offer]:
        return list(Offer.objects.filter(upstream=self.name).exclude(problem="").defer("definition").order_by("key"))

    def reach(self) -> dict[str, int]:
        """How many of its tools each role holds, for the roles that hold any."""
        keys = {served.tool.key for served in self.tools}
        held = {role: len(keys & surface(self.snapshot, role).by_key.keys()) for role in self.snapshot.roles}
        return {role: count for role, count in held.items() if count}


def upstream_statuses() -> dict[str, UpstreamStatus]:
    draft, live = draft_snapshot(), live_snapshot()
    seen = Upstream.objects.in_bulk()
    waiting = dict(inbox().order_by().values_list("upstream").annotate(Count("pk")))
    drafted, suspended = draft_health(), suspensions()
    blocked = set(Block.objects.filter(kind=Block.Kind.UPSTREAM).values_list("target", flat=True))
    sources = dict.fromkeys(live.upstreams, live) | dict.fromkeys(draft.upstreams, draft)
    tools = defaultdict(list)
    for snapshot in set(sources.values()):
        for tool in snapshot.tools.values():
            if not tool.composite and sources[tool.upstream] is snapshot:
                tools[tool.upstream].append(serve(tool, snapshot.tools))
    return {
        name: UpstreamStatus(
            name=name,
            policy=snapshot.upstreams[name],
            seen=seen.get(name) or Upstream(name=name),
            drafted=apart if isinstance(apart := drafted.get(name), Listing) else None,
            suspended=[it for it in suspended if it.offer.upstream_id == name],
            tools=tools[name],
            waiting=waiting.get(name, 0),
            blocked=name in blocked,
            in_draft=name in draft.upstreams,
            is_live=name in live.upstreams,
            snapshot=snapshot,
        )
        for name, snapshot in sorted(sources.items())
    }


def upstream_status(name: str) -> UpstreamStatus:
    statuses = upstream_statuses()
    if name not in statuses:
        raise NotFound("upstream", name, statuses)
    return statuses[name]
