"""The search box that jumps to anything. A further kind of thing is one line of KINDS."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from heapq import nsmallest

from django.db.models import Max, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path, reverse

from console.web.access import requires
from console.web.forms.notices import is_htmx
from console.web.layout.filters import search_text
from console.web.layout.navigation import Navigation
from registry.models import Release, Run, Session
from registry.policy.config.snapshot import Snapshot
from registry.selectors.identity.agents import agents
from registry.selectors.identity.people import people
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.sessions.sessions import sessions
from registry.selectors.teams.scoped import of_roles
from registry.selectors.tools.matrix import description_of
from registry.services.access import Ability, Actor, Scope

SHOWN = 5
LATEST = 10_000
"""Names have no index, so only this many of the latest sessions and runs are searched, unless by number."""
_MOST_WORDS = 8
_BETWEEN_WORDS = re.compile(r"[\s_/.:#-]+")
_EXACT, _START, _WORD_STARTS, _INSIDE, _ELSEWHERE, _NOWHERE = range(6)


def _plain(text: str) -> str:
    """So that `list tasks`, `list_tasks` and `List-Tasks` are the same."""
    return _BETWEEN_WORDS.sub(" ", text.casefold()).strip()


@dataclass(frozen=True)
class Thing:
    label: str
    detail: str
    url_name: str
    args: tuple[str | int, ...]
    names: tuple[str, ...]
    text: str
    """All that it is found by. Like `names`, it is plain."""

    @classmethod
    def of(cls, label: str, detail: str, url_name: str, *args: str | int, alias: str = "", more: str = "") -> "Thing":
        names = (_plain(label), _plain(alias))
        return cls(label, detail, url_name, args, names, " ".join([*names, _plain(f"{detail} {more}")]))

    @property
    def url(self) -> str:
        return reverse(self.url_name, args=self.args)


class Query:
    def __init__(self, text: str) -> None:
        self.text = _plain(text)
        self.words = self.text.split()[:_MOST_WORDS]

    def number(self, noun: str) -> int:
        """From `12`, `#12` or `session 12`. Else 0, which nothing has."""
        found = re.fullmatch(rf"(?:{noun} ?)?([0-9]{{1,18}})", self.text)
        return int(found[1]) if found else 0

    def within(self, *columns: str) -> Q:
        return Q(*(Q(*((f"{it}__icontains", word) for it in columns), _connector=Q.OR) for word in self.words))

    def rank(self, thing: Thing) -> int:
        for word in self.words:
            if word not in thing.text:
                return _NOWHERE
        if self.text in thing.names:
            return _EXACT
        if any(name.startswith(self.text) for name in thing.names):
            return _START
        names = " ".join(("", *thing.names))
        if all(f" {word}" in names for word in self.words):
            return _WORD_STARTS
        return _INSIDE if all(word in names for word in self.words) else _ELSEWHERE


def _pages(actor: Actor, query: Query) -> Iterator[Thing]:
    for link in Navigation(actor).places:
        for tab in (it.tab for it in link.tabs):
            place = "" if link.place.label == tab.label else link.place.label
            yield Thing.of(tab.label, place, tab.url_name, more=tab.keywords)


@lru_cache(maxsize=1)
def _tools_of(draft: Snapshot) -> list[Thing]:
    things = []
    for tool in draft.tools.values():
        opening = description_of(tool)[:200]
        page = ("composite", tool.original_name) if tool.composite else ("tool", tool.key)
        thing = Thing.of(tool.name, opening, *page, alias=tool.key, more=tool.policy.title or "")
        things.append(replace(thing, names=(*thing.names, _plain(tool.original_name))))
    return things


def _entries(section: str, url_name: str, actor: Actor, query: Query) -> Iterator[Thing]:
    draft = draft_snapshot()
    for name in draft.texts(section):
        if all(word in name.casefold() for word in query.words):
            yield Thing.of(name, (draft.body(section, name) or {}).get("description", ""), url_name, name)


def _agents(actor: Actor, query: Query) -> Iterator[Thing]:
    found = agents().filter(
        of_roles(actor.reader.teams, "role"), query.within("name", "role", "user__username", "key_hint")
    )
    for pk, name, role, person, hint, revoked_at in found.values_list(
        "pk", "name", "role", "user__username", "key_hint", "revoked_at"
    )[:LATEST]:
        detail = ", ".join(filter(None, [role, person and f"for {person}", "revoked" if revoked_at else ""]))
        yield Thing.of(name, detail, "agent", pk, more=hint)


def _people(actor: Actor, query: Query) -> Iterator[Thing]:
    found = people().filter(query.within("username", "email")).values_list("pk", "username", "email")
    return (Thing.of(name, email, "person", pk) for pk, name, email in found[:LATEST])


def _newest(model: type[Session] | type[Run]) -> Q:
    return Q(pk__gt=model.objects.aggregate(last=Max("pk", default=0))["last"] - LATEST)


def _sessions(actor: Actor, query: Query) -> Iterator[Thing]:
    """Someone with no group finds only those of their own agents."""
    has_a_group, known = actor.can_somewhere(Ability.VIEW), sessions(actor.reader)
    named = known.filter(_newest(Session), query.within("seen_label", "agent__name", "person")).order_by("-pk")
    for session in actor.reader.narrowed(
        dict.fromkeys([*known.filter(pk=query.number("session")), *named[: 10 * SHOWN]])
    ):
        detail = f"{session.agent or session.person}, {session.started_at:%d %b}"
        url_name, alias = "session" if has_a_group else "my-session", f"session {session.pk}"
        thing = Thing.of(str(session), detail, url_name, session.pk, alias=alias, more=session.person)
        yield replace(thing, names=(*thing.names, str(session.pk)))


def _runs(actor: Actor, query: Query) -> Iterator[Thing]:
    known = Run.objects.filter(of_roles(actor.reader.teams, "agent__role"))
    named = known.filter(_newest(Run), query.within("name"), parent=None).order_by("-pk")
    for run in dict.fromkeys([*known.filter(pk=query.number("run")), *named[: 10 * SHOWN]]):
        yield Thing.of(run.name, f"Run {run.pk}", "run", run.pk, alias=f"run {run.pk}")


def _releases(actor: Actor, query: Query) -> Iterator[Thing]:
    for number, note in Release.objects.filter(number=query.number("release")).values_list("number", "note"):
        yield Thing.of(f"Release {number}", note, "release", number)


@dataclass(frozen=True)
class Kind:
    title: str
    icon: str
    find: Callable[[Actor, Query], Iterable[Thing]]
    """May give more than matches. Of equal matches, the earlier is shown first."""
    list_name: str = ""
    """The page that searches all of them, by `q`."""
    ability: Ability = Ability.VIEW
    scope: Scope = Scope.INSTALLATION


KINDS = [
    Kind("Pages", "arrow", _pages, ability=Ability.SELF),
    Kind("Roles", "roles", partial(_entries, "roles", "role"), "roles", scope=Scope.TEAMS),
    Kind("Rules", "lock", partial(_entries, "rules", "rule"), "rules", scope=Scope.TEAMS),
    Kind("Scenes", "scenes", partial(_entries, "scenes", "scene"), "scenes", scope=Scope.TEAMS),
    Kind("Upstreams", "upstreams", partial(_entries, "upstreams", "upstream"), "upstreams", scope=Scope.TEAMS),
    Kind("Tools", "tools", lambda actor, query: _tools_of(draft_snapshot()), "tools", scope=Scope.TEAMS),
    Kind("Teams", "people", partial(_entries, "teams", "team"), scope=Scope.TEAMS),
    Kind("Agents", "agents", _agents, "agents", scope=Scope.TEAMS),
    Kind("People", "people", _people, "people", Ability.ADMINISTER),
    Kind("Run profiles", "budgets", partial(_entries, "profiles", "profile"), "profiles"),
    Kind("Sessions", "sessions", _sessions, "sessions", Ability.SELF),
    Kind("Runs", "runs", _runs, "runs", scope=Scope.TEAMS),
    Kind("Releases", "releases", _releases, scope=Scope.TEAMS),
]


@dataclass(frozen=True)
class Found:
    kind: Kind
    things: Sequence[Thing]
    has_more: bool = False
    rank: int = _EXACT


def search(actor: Actor, query: Query) -> list[Found]:
    """The kind with the best match comes first. With nothing typed, the pages are listed."""
    if not query.words:
        return [Found(KINDS[0], list(_pages(actor, query)))]
    found = []
    for kind in (kind for kind in KINDS if actor.reaches(kind.ability, kind.scope)):
        ranked = ((query.rank(thing), thing) for thing in kind.find(actor, query))
        if best := nsmallest(SHOWN + 1, (it for it in ranked if it[0] != _NOWHERE), key=lambda it: it[0]):
            found.append(Found(kind, [thing for _, thing in best[:SHOWN]], len(best) > SHOWN, best[0][0]))
    return sorted(found, key=lambda it: it.rank)


@requires(Ability.SELF)
def search_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    text = search_text(request)
    query = Query(text)
    context = {"found": search(actor, query), "text": text, "words": " ".join(query.words)}
    return render(request, "layout/jump.html" if is_htmx(request) else "layout/search.html", context)


urlpatterns = [path("search/", search_page, name="search")]
