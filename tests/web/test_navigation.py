import re

import pytest
from django.urls import resolve, reverse

from console.web.layout.navigation import PLACES, Navigation
from registry.services.access import Actor
from registry.services.identity.agents import block
from tests.support import records
from tests.support.pages import signed_in
from tests.support.policy import publish, put

pytestmark = pytest.mark.django_db


def links(page, label):
    nav = re.search(rf'<nav[^>]* aria-label="{label}">.*?</nav>', page.text, re.S)[0]
    return [re.sub(r"<[^>]+>", " ", it).split() for it in re.findall(r"<a .*?</a>", nav, re.S)]


def test_each_tab_asks_for_what_its_page_does_and_is_marked_there():
    put("teams", "payments")
    publish()
    client = signed_in("admin")
    for place in PLACES:
        for tab in place.tabs:
            url = reverse(tab.url_name)
            assert resolve(url).func.permission == tab.ability, url
            assert f'<a href="{url}" aria-current="page">{tab.label}<' in client.get(url).text


def test_a_place_sums_the_counts_of_its_tabs():
    records.publish_notes()
    records.agent()
    block(actor=Actor.operator(), kind="agent", target="bot", reason="")
    page = signed_in("viewer").get("/agents/")
    assert ["Agents", "1"] in links(page, "Main")
    assert ["Blocks", "1"] in links(page, "Agents")


def test_the_sidebar_is_short_and_holds_only_what_one_may_open():
    assert len(links(signed_in("admin").get("/"), "Main")) <= 12
    assert ["Settings"] not in links(signed_in("viewer").get("/"), "Main")
    assert links(signed_in(None).get("/me/"), "Main") == [["My", "page"]]


@pytest.mark.parametrize(
    ("path", "tab"),
    [
        ("/", "Overview"),
        ("/roles/reader/", "Roles"),
        ("/budgets/profiles/_new/", "Run profiles"),
        ("/budgets/agents/bot/", "Budgets"),
        ("/escalations/3/", "Approvals"),
        ("/nowhere/", None),
    ],
)
def test_a_page_belongs_to_the_nearest_tab_above_it(path, tab):
    found = Navigation(Actor.operator(), path).tab
    assert (found and found.tab.label) == tab
