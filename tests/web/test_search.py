import pytest

from tests.support import records
from tests.support.editing import HTMX, save
from tests.support.pages import MARKUP, elements, query_count, signed_in

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def notes():
    records.publish_notes()


def found(client, text):
    page = client.get("/search/", {"q": text}, headers=HTMX)
    return [it["href"] for it in elements(page, "a") if "class" not in it]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("notes_read", "/tools/notes/read"),
        ("NOTES/READ", "/tools/notes/read"),
        ("read", "/tools/notes/read"),
        ("write notes", "/tools/notes/write"),
        ("reader", "/roles/reader/"),
        ("notes", "/upstreams/notes/"),
        ("inbox", "/inbox/"),
        ("webhooks", "/notifications/"),
        ("release 1", "/releases/1/"),
    ],
)
def test_the_best_match_comes_first_and_opens(text, first):
    admin = signed_in("admin")
    assert found(admin, text)[0] == first
    assert admin.get(first).status_code == 200


def test_agents_sessions_and_fresh_edits_are_found():
    admin, agent = signed_in("admin"), records.agent("night-shift")
    session = records.session("Tidy the board", agent=agent)
    assert found(admin, "night shift") == [f"/agents/{agent.pk}/", f"/sessions/{session.pk}/"]
    for text in ("tidy board", f"#{session.pk}", f"session {session.pk}"):
        assert found(admin, text)[0] == f"/sessions/{session.pk}/"
    save(admin, "/tools/notes/read", name="fetch_memo")
    assert found(admin, "memo") == ["/tools/notes/read"]


def test_one_finds_only_what_one_may_open():
    member, viewer = records.person("mia"), signed_in("viewer")
    member.groups.clear()
    own = records.session("Sample work", agent=records.agent("hers", username="mia"))
    records.session("Sample work", agent=records.agent("theirs"))
    assert found(records.client_of(member), "sample work") == [f"/me/sessions/{own.pk}/"]
    assert found(records.client_of(member), "notes") == []
    assert found(records.client_of(member), "") == ["/me/", "/account/"]
    assert not [url for text in ("mia", "people") for url in found(viewer, text) if url.startswith("/people/")]


def test_names_stay_text_and_more_matches_cost_no_more_queries():
    admin, agent = signed_in("admin"), records.agent()
    records.session(MARKUP, agent=agent)
    before = query_count(admin, "/search/?q=img")
    for _ in range(7):
        records.session(MARKUP, agent=agent)
    assert query_count(admin, "/search/?q=img") == before
    page = admin.get("/search/?q=img")
    assert (elements(page, "img"), "More sessions" in page.text) == ([], True)
