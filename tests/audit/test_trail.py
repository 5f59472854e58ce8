import pytest

from registry.services.access import Actor
from registry.services.releases import draft
from tests.support import records

pytestmark = pytest.mark.django_db


@pytest.fixture
def ada():
    records.publish_notes()
    return records.person("ada")


def edit(user, **fields):
    draft.change_entries(actor=Actor.of(user), section="tools", keys=["notes/read"], change=lambda *_: fields)


def test_an_edit_shows_the_words_that_changed_and_no_other_field(ada):
    edit(ada, title="Read", description="Reads one note.")
    edit(ada, description="Reads <every> note.")
    page = records.client_of(ada).get("/audit/")
    assert "<del>one</del><ins>&lt;every&gt;</ins>" in page.text
    assert [name for name, _, _ in page.context["changes"]] == ["description"]


def test_the_trail_is_filtered(ada):
    edit(ada, title="Read")
    client = records.client_of(ada)

    def subjects(**query):
        return [entry.subject for entry in client.get("/audit/", query).context["page"].rows]

    assert subjects(actor="ada") == subjects(via="console") == ["notes/read"]
    assert subjects(action="user.created") == ["ada"]
    assert subjects(q="READER") == ["reader"]
    assert "Nothing matches" in client.get("/audit/", {"q": "no such thing"}).text
    assert "Shorten it" in client.get("/audit/", {"q": "a " * 2000}).text


def test_every_entry_opens_and_queries_do_not_grow(ada):
    client = records.client_of(ada)
    few = records.query_count(client, "/audit/")
    for number in range(5):
        records.agent(f"bot{number}")
    assert records.query_count(client, "/audit/") == few
    for entry in client.get("/audit/").context["page"].rows:
        assert entry.subject in client.get("/audit/", {"entry": entry.pk}, headers={"HX-Target": "entry"}).text
