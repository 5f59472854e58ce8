"""Every page and REST route, tried by members of a team that owns none of the records behind it.

routes.txt classes each route. For a new one, add a line:

    public        takes no sign-in, or only an agent's key
    own           is about the person who asks
    installation  refuses those who are only in teams, which test_scope.py checks
    shared        opens to any team, with the policy or with a list that it keeps to theirs
    record        names one record, and answers outsiders as if there were none
"""

import json
import re
from datetime import timedelta
from difflib import unified_diff
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import pytest
from django.db import connection, transaction
from django.urls import resolve
from django.utils import timezone

from console.api import urls
from console.web.access import PUBLIC
from registry.services.access import GROUPS, Ability, Scope
from tests.support import records
from tests.support.furnished import everything_stored, undone, ways_to_submit
from tests.support.policy import connect, key_for, publish, put
from tests.support.runs import Caller
from tests.web.test_access import BOOKKEEPING, is_html, routes

MARKER = "zqmarker"
API = "/api/v1/"
CLASSES = {
    route: name
    for name, route in (
        line.split(maxsplit=1) for line in Path(__file__).with_name("routes.txt").read_text().splitlines()
    )
}
GUESSES = {
    "/sessions/": f"text={MARKER}",
    "/sessions/export/": f"q={MARKER}",
    "/search/": f"q={MARKER}",
    "/approvals/history/": f"q={MARKER}",
    f"{API}calls/": f"result={MARKER}",
    f"{API}sessions/": "call_count_min=2",
    f"{API}events/": "payloads=true",
}
OF_THEIR_OWN = re.compile(r"/(_new|notifications/add|tokens|discard|rollback|publish|sign-out)/($|\?)")
"""These add to the sender's team, or act on its part of the draft, which test_ownership.py covers."""
_EACH_TIME = re.compile(
    r'(csrfmiddlewaretoken|submission)" value="[^"]*"|X-CSRFToken[^}]*|"cursor":\d+|after=\d+|<p>Scan this .*|'
    + MARKER,
    re.IGNORECASE,
)


def declared():
    """By method and route, how far it says that it is open."""
    found = {f"PAGE {url}": (it.callback.permission, getattr(it.callback, "scope", None)) for url, it in routes()}
    for route in urls.routes:
        for method, served in getattr(getattr(route.callback, "cls", None), "operations", {}).items():
            found[f"{method.upper()} {API}{route.pattern}"] = (served.ability or PUBLIC, served.scope)
    words = {PUBLIC: "public", Ability.SELF: "own", Scope.INSTALLATION: "installation", Scope.TEAMS: "teams"}
    return {route: words.get(ability) or words[scope] for route, (ability, scope) in found.items()}


def test_every_route_is_classed_as_it_is_declared():
    classed = {route: "teams" if name in ("shared", "record") else name for route, name in CLASSES.items()}
    assert classed == declared(), "Class each route in tests/teams/routes.txt."


class Outsider:
    def __init__(self, api):
        self.api, self.browser = api, records.client_of(api.user)

    def send(self, method, address, body=None):
        if address.startswith(API):
            return self.api.send(method, address.removeprefix(API), body)
        return self.browser.post(address, body) if method == "POST" else self.browser.get(address)

    def read(self, address):
        """What a read notes is undone, so that it does not show in the next."""
        with transaction.atomic():
            answer = self.send("GET", address)
            text = answer.getvalue().decode()
            transaction.set_rollback(True)
        assert answer.status_code < 500, address
        return answer.status_code, text


def classed_as(*names, methods=("PAGE", "GET")):
    pairs = (route.split() for route, name in CLASSES.items() if name in names)
    return [(method, pattern) for method, pattern in pairs if method in methods]


def turn_of(group, requests):
    """An admin may do all that the other groups may, and so makes every request. Each of those makes a sample."""
    return requests if group == "admin" else requests[list(GROUPS).index(group) :: 12]


@pytest.fixture
def outsiders(request, published, member):
    """Of the team that owns only `help` and `helper`. All else is the installation's, or the team docs's."""
    connect("help", published)
    put("roles", "helper", allow=["*"])
    put("teams", "support", upstreams=["help"], roles=["helper"], shares=[{"tools": ["help/*"], "teams": ["*"]}])
    put("teams", "docs", upstreams=["notes"], roles=["lead", "reader"])
    publish()
    request.getfixturevalue("furnished")
    put("tools", "notes/echo", hidden=True)
    return {group: Outsider(member(f"support:{group}")) for group in GROUPS}


def plant(server, bot, boss):
    """Logs the marker as an argument, a result, an error, a request, a loop, a hand-off and a checkpoint."""
    bot.call("desk_echo", text=MARKER)
    bot.call("desk_big", size=MARKER)
    bot.rpc("tools/call", {"name": MARKER, "arguments": {}})
    bot.call("desk_delete_note", id=2, why=MARKER)
    for _ in range(6):
        bot.call("notes_echo", text=MARKER)
    run = Caller(server.url, boss).start(name=MARKER, profile="careful")
    run.checkpoint(MARKER, {"text": MARKER})
    run.echo(MARKER)
    for more in ("?", ", again?"):
        run.clarify(question=MARKER + more)


def test_an_outsider_changes_nothing_and_learns_nothing_on_any_route(outsiders, furnished, server):
    wrong = [*writes(furnished, outsiders), *answers(furnished, outsiders), *leaks(furnished, outsiders, server)]
    assert not wrong, "\n".join(map(str, wrong))


def leaks(furnished, outsiders, server):
    """No marker shows, and since every page reads as it did before the marked calls were made, no count does."""
    bot = server.client(key_for("lead"), headers={"X-Toolweir-Session": MARKER})
    boss = key_for("lead", orchestrator=True)
    bot.call("help_echo", text="theirs-to-read")
    furnished.api.post("findings/analyze/")
    addresses = [furnished.address(pattern) for _, pattern in classed_as("shared", "own")]
    addresses += [f"/sessions/{furnished.api.column('sessions/', 'id')[0]}/"]
    addresses += [f"{address}?{query}" for address, query in GUESSES.items()]
    moment = timezone.now() + timedelta(minutes=3)

    def walk(group):
        with mock.patch.object(timezone, "now", lambda: moment):
            return {address: outsiders[group].read(address)[1] for address in turn_of(group, addresses)}

    before = walk("admin")
    plant(server, bot, boss)
    furnished.api.post("findings/analyze/")
    seen = {group: walk(group) for group in GROUPS}

    assert all(MARKER in json.dumps(furnished.api.get(it)) for it in ("calls/", "sessions/", "runs/", "escalations/"))
    assert all("theirs-to-read" in it.read(f"{API}calls/")[1] for it in outsiders.values())
    shown = [(group, it) for group, pages in seen.items() for it in pages if MARKER in pages[it] and MARKER not in it]
    for address, text in before.items():
        sides = (_EACH_TIME.sub("", it).replace("},{", "\n").splitlines() for it in (text, seen["admin"][address]))
        shown += [(address, line[:300]) for line in unified_diff(*sides, n=0) if line[1] not in "+-@"]
    return shown


def answers(furnished, outsiders):
    wrong = []
    for group, outsider in outsiders.items():
        for _, pattern in turn_of(group, classed_as("record")):
            real, absent = (
                outsider.read(it)[0] for it in (furnished.address(pattern), re.sub("<.+?>", "9876", pattern))
            )
            wrong += [(group, pattern, real)] * (real != absent or real < 400)
    return wrong


def writes(furnished, outsiders):
    methods = ("POST", "PUT", "PATCH", "DELETE")
    sendings = {
        (method, pattern): (method, furnished.address(pattern), {"description": "Sample"} if method[1] in "UA" else {})
        for method, pattern in classed_as("shared", "record", methods=methods)
    }
    for _, pattern in classed_as("shared", "record", methods=["PAGE"]):
        page = furnished.browser.get(url := furnished.address(pattern))
        for path, form in ways_to_submit(url, page) if is_html(page) else [(url, {})] * (page.status_code == 405):
            sendings.setdefault((resolve(urlsplit(path).path).route, *sorted(form)), ("POST", path, form))
    assert len(sendings) > 100

    stored, wrong, statements = everything_stored(without=(*BOOKKEEPING, "registry_apitoken")), [], []

    def note(execute, sql, *more):
        statements.append(sql)
        return execute(sql, *more)

    others = [it for it in sendings.values() if not OF_THEIR_OWN.search(it[1])]
    for group, outsider in outsiders.items():
        for method, address, body in turn_of(group, others):
            statements.clear()
            with undone(address), connection.execute_wrapper(note):
                status = outsider.send(method, address, body).status_code
                tables = {
                    it[1]
                    for sql in statements
                    if (it := re.match(r'(?:INSERT.*?INTO|UPDATE|DELETE FROM) "?(\w+)', sql))
                }
                now = everything_stored(without=stored.keys() - tables) if tables & stored.keys() else {}
            if status >= 500 or any(rows != stored.get(table, rows) for table, rows in now.items()):
                wrong.append((group, method, address, status, tables))
    return wrong
