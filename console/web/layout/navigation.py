"""The console's places, and the tabs inside each. A new page is one line of PLACES.

The sidebar, the tabs, the breadcrumb and the search box are all drawn from that table.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from django.urls import get_script_prefix, resolve, reverse

from console.web.layout.waiting import waiting_for_review
from registry.selectors.findings.findings import open_finding_count
from registry.selectors.identity.agents import block_count
from registry.selectors.teams.owners import team_names
from registry.selectors.upstreams.inbox import waiting_count
from registry.services.access import Ability, Actor, Scope


@dataclass(frozen=True)
class Tab:
    url_name: str
    label: str
    ability: Ability = Ability.VIEW
    count: Callable[..., int] | None = None
    """What needs a person there. A place shows the sum of its tabs' counts.

    On a page that is open to teams, it is given the `teams` of someone who sees only theirs.
    """
    keywords: str = ""
    """Other words that find it in the search box."""
    also_under: tuple[str, ...] = ()
    """The starts of addresses that belong to it, besides its own."""


@dataclass(frozen=True)
class Place:
    label: str
    icon: str
    tabs: Sequence[Tab]
    at_foot: bool = False
    is_shown: Callable[[], bool] = lambda: True


def _has_teams() -> bool:
    """Until there are, the People page leads to them."""
    return bool(team_names())


# fmt: off
PLACES = [
    Place("Overview", "overview", [
        Tab("overview", "Overview", keywords="home dashboard start"),
    ]),
    Place("Approvals", "approvals", [
        Tab("approvals", "Approvals", count=waiting_for_review, keywords="waiting", also_under=("escalations/",)),
        Tab("approval-history", "History", keywords="decided"),
    ]),
    Place("Tools and roles", "tools", [
        Tab("tools", "Tools", keywords="matrix descriptions", also_under=("tool-",)),
        Tab("composites", "Composites", keywords="scripts composite tools"),
        Tab("roles", "Roles", keywords="permissions"),
        Tab("rules", "Rules", keywords="arguments folders sql masks deny"),
        Tab("scenes", "Scenes"),
        Tab("preview", "Preview", keywords="served surface tokens"),
    ]),
    Place("Quality", "quality", [
        Tab("findings", "Findings", count=open_finding_count, keywords="waste n+1"),
        Tab("tool-health-list", "Health", keywords="errors retried abandoned traffic"),
        Tab("log-suggestions", "Suggestions", keywords="examples cases learn from the log"),
        Tab("experiments", "Experiments", keywords="a/b test variant wording"),
        Tab("list-audit", "List tools"),
        Tab("quality", "Lint", keywords="glossary"),
        Tab("selection", "Selection tests"),
        Tab("slimming", "Smaller surfaces", keywords="unused"),
    ]),
    Place("Upstreams", "upstreams", [
        Tab("upstreams", "Upstreams", keywords="servers apis connect import"),
        Tab("inbox", "Change inbox", count=waiting_count, keywords="suspended drift"),
    ]),
    Place("Releases", "releases", [
        Tab("releases", "Releases", keywords="roll back rollback"),
        Tab("publish", "Publish", keywords="draft unpublished changes review"),
    ]),
    Place("Agents", "agents", [
        Tab("agents", "Agents", keywords="keys clients"),
        Tab("blocks", "Blocks", count=block_count, keywords="kill switch"),
    ]),
    Place("Activity", "sessions", [
        Tab("sessions", "Sessions", keywords="calls log", also_under=("calls/",)),
        Tab("runs", "Runs"),
        Tab("usage", "Usage", keywords="cost anomalies"),
        Tab("incidents", "Incidents"),
    ]),
    Place("Limits", "budgets", [
        Tab("budgets", "Budgets", keywords="quotas"),
        Tab("loop-rules", "Loop rules"),
        Tab("profiles", "Run profiles"),
        Tab("actions", "Hand-off actions"),
    ]),
    Place("Audit", "audit", [
        Tab("audit", "Audit trail", keywords="history"),
        Tab("reports", "Reports", keywords="monthly"),
        Tab("destinations", "Event feed", Ability.ADMINISTER, keywords="siem splunk otlp collector destinations"),
    ]),
    Place("Access", "key", at_foot=True, is_shown=_has_teams, tabs=[
        Tab("catalogue", "Catalogue", Ability.SELF, keywords="ask request access browse catalog"),
        Tab("access-requests", "Requests and grants", Ability.SELF, keywords="access revoke"),
    ]),
    Place("Teams", "people", at_foot=True, is_shown=_has_teams, tabs=[
        Tab("teams", "Teams", keywords="owners ownership sharing members"),
    ]),
    Place("Settings", "settings", at_foot=True, tabs=[
        Tab("people", "People", Ability.ADMINISTER, keywords="users groups invite"),
        Tab("sign-on", "Single sign-on", Ability.ADMINISTER, keywords="sso oidc"),
        Tab("provisioning", "Provisioning", Ability.ADMINISTER, keywords="scim okta entra leavers"),
        Tab("notifications", "Notifications", Ability.ADMINISTER, keywords="webhooks slack email channels"),
    ]),
    Place("My page", "me", at_foot=True, tabs=[
        Tab("me", "My page", Ability.SELF, keywords="connections"),
        Tab("account", "Your account", Ability.SELF, keywords="password api tokens second factor"),
    ]),
]
# fmt: on


@dataclass
class TabLink:
    tab: Tab
    url: str
    teams: frozenset[str] | None = None
    current: bool = False

    @cached_property
    def count(self) -> int:
        if self.tab.count is None:
            return 0
        return self.tab.count() if self.teams is None else self.tab.count(teams=self.teams)


@dataclass
class PlaceLink:
    place: Place
    tabs: list[TabLink]

    @property
    def url(self) -> str:
        return self.tabs[0].url

    @property
    def count(self) -> int:
        return sum(tab.count for tab in self.tabs)

    @property
    def current(self) -> bool:
        return any(tab.current for tab in self.tabs)


class Navigation:
    """The places and tabs that `actor` may open, with those above `path` marked."""

    def __init__(self, actor: Actor, path: str = "") -> None:
        links = (PlaceLink(place, list(_open_to(actor, place.tabs))) for place in PLACES if place.is_shown())
        self.places = [link for link in links if link.tabs]
        self.tab = _nearest_above(path, [tab for place in self.places for tab in place.tabs])
        if self.tab:
            self.tab.current = True
        self.place = next((place for place in self.places if place.current), None)
        self.tabs = self.place.tabs if self.place and self.tab and self.tab.url == path else []
        """Empty on a page below a tab, which shows a breadcrumb instead."""


def _open_to(actor: Actor, tabs: Sequence[Tab]) -> Iterator[TabLink]:
    for tab in tabs:
        url = reverse(tab.url_name)
        if actor.can(tab.ability) or (actor.can_somewhere(tab.ability) and _scope_of(tab.url_name) == Scope.TEAMS):
            yield TabLink(tab, url, actor.teams_for(Ability.VIEW))


@cache
def _scope_of(url_name: str) -> Scope:
    view = resolve("/" + reverse(url_name).removeprefix(get_script_prefix())).func
    return getattr(view, "scope", Scope.INSTALLATION)


def _nearest_above(path: str, links: Sequence[TabLink]) -> TabLink | None:
    root = reverse("overview")
    starts = {start: link for link in links for start in (link.url, *(root + it for it in link.tab.also_under))}
    above = [start for start in starts if path == start or (start != root and path.startswith(start))]
    return starts[max(above, key=len)] if above else None
