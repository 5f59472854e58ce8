"""The sidebar."""

from collections.abc import Callable
from dataclasses import dataclass

from django.urls import NoReverseMatch, reverse

from console.web.layout.waiting import waiting_for_review
from registry.selectors.findings.findings import open_finding_count
from registry.selectors.identity.agents import block_count
from registry.selectors.upstreams.inbox import waiting_count
from registry.services.access import Ability, Actor


@dataclass(frozen=True)
class Entry:
    url_name: str
    label: str
    ability: Ability = Ability.VIEW
    badge: Callable[[], int] | None = None


@dataclass(frozen=True)
class Link:
    url: str
    label: str
    icon: str
    count: int
    current: bool


SECTIONS: dict[str, list[Entry]] = {
    "": [
        Entry("overview", "Overview"),
        Entry("me", "My page", Ability.SELF),
        Entry("approvals", "Approvals", badge=waiting_for_review),
    ],
    "Shape": [
        Entry("tools", "Tools"),
        Entry("roles", "Roles"),
        Entry("scenes", "Scenes"),
        Entry("preview", "Preview"),
        Entry("quality", "Quality"),
    ],
    "Connect": [
        Entry("upstreams", "Upstreams"),
        Entry("inbox", "Change inbox", badge=waiting_count),
    ],
    "Release": [
        Entry("publish", "Publish"),
        Entry("releases", "Releases"),
    ],
    "Serve": [
        Entry("agents", "Agents"),
        Entry("sessions", "Sessions"),
        Entry("findings", "Findings", badge=open_finding_count),
        Entry("runs", "Runs"),
        Entry("blocks", "Blocks", badge=block_count),
    ],
    "Limit": [
        Entry("budgets", "Budgets"),
        Entry("usage", "Usage"),
        Entry("incidents", "Incidents"),
    ],
    "Govern": [
        Entry("audit", "Audit trail"),
        Entry("reports", "Reports"),
        Entry("notifications", "Notifications", Ability.ADMINISTER),
        Entry("people", "People", Ability.ADMINISTER),
    ],
}


def sidebar(actor: Actor, path: str) -> dict[str, list[Link]]:
    """The links that `actor` may follow, by section, with the one above `path` marked."""
    sections: dict[str, list[Link]] = {}
    for title, entries in SECTIONS.items():
        for entry in entries:
            try:
                url = reverse(entry.url_name)
            except NoReverseMatch:
                continue
            if actor.can(entry.ability):
                current = path == url or (url != "/" and path.startswith(url))
                count = entry.badge() if entry.badge else 0
                sections.setdefault(title, []).append(Link(url, entry.label, entry.url_name, count, current))
    return sections
