"""What anyone who is signed in may learn of the live release, so that they can ask for it.

It is empty until there are teams. A hidden tool is absent, and so is all that is not a name, an owner or a description.
"""

from dataclasses import dataclass

from registry.policy.config.snapshot import Snapshot
from registry.policy.tools.served import serve
from registry.policy.tools.surface import surface
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.teams.grants import served


@dataclass(frozen=True)
class Item:
    name: str
    """A role's name, or a tool's key."""
    owner: str
    description: str
    effect: str = ""


def catalogue(kind: str) -> dict[str, Item]:
    """The roles or the tools, by name."""
    live = live_snapshot()
    if (kept := live.memo.get(("catalogue", kind))) is None:
        items = (_tools if kind == "tool" else _roles)(live) if live.teams else []
        kept = live.memo["catalogue", kind] = {it.name: it for it in items}
    found: dict[str, Item] = kept
    return found


def _roles(live: Snapshot) -> list[Item]:
    return [Item(name, live.owners.of_role(name) or "", it.description or "") for name, it in live.roles.items()]


def _tools(live: Snapshot) -> list[Item]:
    """Served beside no other tool, a description names none that is hidden."""
    return [
        Item(key, live.owners.of_tool(key) or "", str(serve(it, {}).definition.get("description") or ""), it.effect)
        for key, it in live.tools.items()
        if not (it.policy.hidden or it.lacks_a_tool)
    ]


def browse(kind: str, *, search: str = "", owner: str = "", role: str = "") -> list[Item]:
    """With `role`, the tools that it holds."""
    words, items = search.casefold().split(), catalogue(kind)
    names = surface(served().snapshot, role).by_key if kind == "tool" and role else items
    return [
        it
        for name in names
        if (it := items.get(name))
        and owner in ("", it.owner)
        and all(word in f"{it.name} {it.description}".casefold() for word in words)
    ]
