import json

import pytest
from django.utils import timezone

from registry.models import AuditEntry
from registry.policy.audit.wording import summary
from registry.services.access import Actor
from registry.services.audit import audit_entry
from registry.services.limits.editing import save_agent_budget
from registry.services.releases import draft
from tests.audit.test_reports import read_csv
from tests.support import records
from tests.support.pages import elements, words
from tests.support.records import OPERATOR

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


@pytest.mark.both_databases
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


def test_an_agents_budget_is_audited_as_its_budget(ada, api):
    records.agent("bot")
    for budget in ({"calls": 300, "per": "month"}, {"calls": 400, "per": "month"}, None):
        save_agent_budget(actor=OPERATOR, name="bot", body={"budget": budget})
    entries = api.get("audit/?subject_kind=agent&subject=bot")["results"][::-1]
    assert [it["summary"].partition(":")[0] for it in entries] == [
        "Created agent bot. Role",
        "Set a budget for agent bot in the draft",
        "Changed the budget of agent bot in the draft",
        "Removed the budget of agent bot in the draft",
    ]
    assert [it["action"] for it in entries[1:]] == ["agent.budget_set", "agent.budget_changed", "agent.budget_removed"]
    assert "from “300 calls per month" in entries[2]["summary"]


def test_a_budget_that_the_first_release_audited_as_a_new_agent_reads_rightly(ada):
    records.agent("bot")
    audit_entry(OPERATOR, "agent.created", "bot", before={}, after={"budget": {"calls": 3, "per": "day"}}).save()
    client = records.client_of(ada)
    titles = {"agent.budget_set": "Set a budget for agent bot", "agent.created": "Created agent bot"}
    for action, title in titles.items():
        page = client.get("/audit/", {"action": action})
        assert [entry.summary[: len(title)] for entry in page.context["page"].rows] == [title]
        assert action in page.context["actions"]


def test_a_things_history_holds_nothing_else_with_its_number(ada, api):
    for action, subject in (("release.published", 3), ("release.published", 13), ("escalation.answered", 3)):
        audit_entry(OPERATOR, action, subject, run=7).save()
    client = records.client_of(ada)
    (link,) = (it["href"] for it in elements(client.get("/audit/"), "a") if it.get("title") == "Its whole history")
    assert [it.summary for it in client.get(link).context["page"].rows] == ["Answered escalation 3, of run 7."]
    assert api.column("audit/?q=release+3", "subject") == ["3"]


@pytest.mark.parametrize(
    ("action", "subject", "detail", "sentence"),
    [
        ("tool.blocked", "a/b", {"reason": "It leaks."}, "Blocked tool a/b. Reason: It leaks."),
        ("token.created", "ada", {"hint": "tw_1"}, "Made an API token for person ada. Hint: tw_1."),
        ("approval.rejected", "4", {"tool": "a/b", "agent": "{x}"}, "Rejected request 4, by agent {x} to call a/b."),
        ("approval.rejected", "4", {}, "Rejected request 4."),
        ("gadget.label_removed", "g", {}, "Removed label of gadget g."),
        (
            "user.edited",
            "ada",
            {"before": {"groups": ["viewer"], "active": True}, "after": {"groups": ["admin"], "active": False}},
            "Edited person ada: groups gained “admin” and lost “viewer”; active from yes to no.",
        ),
        (
            "tool.edited",
            "a/b",
            {"before": {"description": "Word " * 50 + "old"}, "after": {"description": "Word " * 50 + "new"}},
            "Edited tool a/b in the draft: description from “…old” to “…new”.",
        ),
        (
            "role.edited",
            "r",
            {"before": {"budget": {"gone": 1}}, "after": {}},
            "Edited role r in the draft: budget.gone removed (was 1).",
        ),
    ],
)
def test_an_entry_says_what_changed_of_which_thing(action, subject, detail, sentence):
    assert summary(action, subject, detail) == sentence


def test_the_trail_downloads_whole_and_filtered_by_page_and_rest(ada, api):
    notes = (audit_entry(OPERATOR, "tool.blocked", f"=a/{n}", reason="x" * 40_000 * (n == 0)) for n in range(1100))
    AuditEntry.objects.bulk_create(notes)
    client, ids = records.client_of(ada), list(AuditEntry.objects.order_by("pk").values_list("pk", flat=True))

    def both(query):
        by_page, by_rest = client.get(f"/audit/export/?{query}"), api.send("get", f"audit/export/?{query}")
        assert by_page.streaming and by_rest.streaming
        text = by_page.getvalue().decode()
        assert text == by_rest.getvalue().decode()
        return text

    lines = [json.loads(line) for line in both("as=jsonl").splitlines()]
    assert [it["id"] for it in lines] == [int(it["id"]) for it in read_csv(both("as=csv"))] == ids
    assert len(lines[-1100]["detail"]["reason"]) == 40_000
    first, *rest = read_csv(both("as=csv&action=tool.blocked"))
    assert (len(rest), first["subject"], first["subject_kind"], first["cut"]) == (1099, "'=a/0", "tool", "detail")
    assert [it["summary"][:19] for it in read_csv(both("as=csv&subject_kind=role"))] == ["Created role reader"]
    assert read_csv(client.get("/audit/export/?as=csv&to=2001-01-01").getvalue().decode()) == []
    assert client.get("/audit/export/?as=xml").status_code == 400
    assert "Download every matching entry" in words(client.get("/audit/?q=reader"))

    report = read_csv(client.get(f"/reports/{timezone.now():%Y-%m}/csv/").getvalue().decode())
    assert [int(row["id"]) for row in report if row["table"] == "audit_trail"] == ids


def test_a_release_names_what_it_changed(ada, api):
    edit(ada, title="Read")
    records.publish()
    assert api.column("audit/?subject_kind=release&subject=2", "summary") == [
        "Published release 2. Changes: 1. Entries: tool notes/read."
    ]
