"""What an upstream's change would mean, for the person who decides on it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from registry.models import Offer
from registry.policy.config.sections import DEFINITIONS
from registry.policy.teams.sharing import held_by
from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.tool import Tool, resolve_tool
from registry.policy.upstreams.hints import outdated, understated
from registry.policy.upstreams.instructions import is_instructions
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.teams.scoped import Teams, of_upstreams
from registry.selectors.upstreams.status import inbox


@dataclass(frozen=True)
class ProposedChange:
    offer: Offer
    pinned: Json | None
    offered: Json | None
    """None when the tool is gone, or cannot be served."""
    before: Tool | None
    after: Tool | None
    roles_before: list[str]
    roles_after: list[str]
    is_live: bool
    cleared: dict[str, str]
    """The overrides that accepting clears, each with what the upstream now declares against it."""

    @property
    def label(self) -> str:
        if is_instructions(self.offer.key):
            return {"new": "New instructions", "wording": "Instructions changed"}.get(
                self.offer.change, self.offer.get_change_display()
            )
        return self.offer.get_change_display()

    @property
    def understated(self) -> str:
        """What the upstream declares, where our own class of the tool stays milder."""
        return understated(self.after).get("effect", "") if self.after else ""

    @property
    def roles_gaining(self) -> list[str]:
        return [role for role in self.roles_after if role not in self.roles_before]

    @property
    def roles_losing(self) -> list[str]:
        return [role for role in self.roles_before if role not in self.roles_after]


def waiting_count(teams: Teams = None) -> int:
    return inbox().filter(of_upstreams(teams, "upstream")).count()


def proposals(offers: Iterable[Offer]) -> list[ProposedChange]:
    draft, live = draft_snapshot(), live_snapshot()
    grants = {name: held_by(draft, name) for name in draft.roles}

    def holders(tool: Tool | None) -> list[str]:
        return [name for name, holds in grants.items() if holds(tool)] if tool and not tool.policy.hidden else []

    def of_instructions(offer: Offer) -> ProposedChange:
        tools = [tool for tool in draft.tools.values() if tool.upstream == offer.upstream_id]
        upstream = draft.upstreams.get(offer.upstream_id)
        readers = (
            sorted({role for tool in tools for role in holders(tool)})
            if upstream and upstream.instructions is True
            else []
        )
        pinned = draft.body(DEFINITIONS, offer.key)
        offered = json.loads(offer.definition) if offer.definition and not offer.problem else None
        before, after = (readers if text else [] for text in (pinned, offered))
        is_live = (DEFINITIONS, offer.key) in live.entries
        return ProposedChange(offer, pinned, offered, None, None, before, after, is_live, {})

    def proposal(offer: Offer) -> ProposedChange:
        before, after, upstream = draft.tools.get(offer.key), None, draft.upstreams.get(offer.upstream_id)
        cleared: dict[str, str] = {}
        if upstream and offer.definition and not offer.problem:
            overrides = draft.body("tools", offer.key) or {}
            after = resolve_tool(offer.key, offer.definition, dumps(overrides), upstream.prefix)
            if cleared := outdated(before or live.tools.get(offer.key) or after, after):
                kept = {name: value for name, value in overrides.items() if name not in cleared}
                after = resolve_tool(offer.key, offer.definition, dumps(kept), upstream.prefix)
        return ProposedChange(
            offer=offer,
            pinned=draft.body(DEFINITIONS, offer.key),
            offered=json.loads(offer.definition) if after else None,
            before=before,
            after=after,
            roles_before=holders(before),
            roles_after=holders(after),
            is_live=offer.key in live.tools,
            cleared=cleared,
        )

    return [of_instructions(offer) if is_instructions(offer.key) else proposal(offer) for offer in offers]
