import json
from datetime import timedelta

import pytest
from django.utils import timezone

from registry.models import Sighting
from registry.selectors.sessions.sessions import Folded, folded_repeats
from tests.support import records
from tests.support.pages import elements

pytestmark = pytest.mark.django_db


@pytest.fixture
def viewer():
    records.publish_notes()
    return records.client_of(records.person("pat", "viewer"))


@pytest.mark.parametrize(
    ("query", "labels"),
    [
        ({}, ["triage", "report"]),
        ({"q": "REP"}, ["report"]),
        ({"q": "%"}, []),
        ({"agent": "bot"}, ["triage"]),
        ({"role": "lead"}, ["report"]),
        ({"tool": "notes/write"}, ["triage"]),
        ({"upstream": "wiki"}, ["report"]),
        ({"outcome": "not_ok"}, ["triage"]),
        ({"outcome": "blocked"}, ["triage"]),
        ({"outcome": "blocked", "tool": "notes/read"}, []),
        ({"period": "24h"}, ["triage"]),
    ],
)
@pytest.mark.both_databases
def test_sessions_are_filtered(viewer, query, labels):
    triage = records.session("triage", agent=records.agent())
    records.call(triage)
    records.call(triage, "write", outcome="blocked")
    records.call(records.session("report", role="lead", last_at=timezone.now() - timedelta(days=2)), upstream="wiki")
    assert [session.label for session in viewer.get("/sessions/", query).context["page"].rows] == labels


def test_the_next_page_keeps_the_filters(viewer):
    for _ in range(51):
        records.session()
    page = viewer.get("/sessions/", {"role": "reader"})
    assert 'href="?role=reader&amp;page=2"' in page.text
    assert ">inferred<" in page.text
    assert len(viewer.get("/sessions/", {"role": "reader", "page": 2}).context["page"].rows) == 1


@pytest.mark.both_databases
def test_what_an_agent_or_upstream_sent_stays_text_and_hides_nothing(viewer):
    sly = "<img src=x>{{ 7|add:7 }}\u202e"
    session = records.session(sly, client=sly)
    result = json.dumps({"content": [{"type": "text", "text": sly}]})
    records.call(session, sly, arguments=json.dumps({sly: "\ud800"}), result=result, message=sly, outcome="error")
    for url in ("/sessions/", f"/sessions/{session.pk}/"):
        body = viewer.get(url).text.split("</head>")[1]
        assert "<img" not in body
        assert "\u202e" not in body
        assert "{{ 7|add:7 }}<span" in body


@pytest.mark.parametrize("result", ["", "[1]", "null", '{"content": [1]}', '{"content": [{"type": "text"}]}', '{"cut'])
def test_a_result_of_any_shape_is_shown(viewer, result):
    call = records.call(records.session(), result=result)
    assert viewer.get(f"/calls/{call.pk}/", follow=True).status_code == 200


@pytest.mark.both_databases
def test_a_call_in_flight_is_running_and_one_lost_with_its_process_is_unknown(viewer):
    session = records.session()
    running = records.call(session, outcome="unknown", duration_ms=None)
    lost = records.call(session, outcome="unknown", duration_ms=None, deadline=timezone.now())
    panes = [
        viewer.get(f"/sessions/{session.pk}/", {"call": call.pk}, headers={"HX-Target": "call"}).text
        for call in (running, lost)
    ]
    assert ">running<" in panes[0]
    assert "may or may not have acted" in panes[1]


def test_a_poll_gets_a_page_only_when_something_changed(viewer):
    session = records.session()
    records.call(session)
    url = f"/sessions/{session.pk}/"
    seen = {"X-Seen": viewer.get(url).context["version"]}
    assert viewer.get(url, headers=seen).status_code == 204
    records.call(session, "write")
    assert "notes_write" in viewer.get(url, headers=seen).text


def test_a_link_to_a_call_opens_its_page_of_a_long_session_and_queries_do_not_grow(viewer):
    session = records.session(agent=records.agent())
    records.call(session)
    urls = ("/sessions/", f"/sessions/{session.pk}/")
    few = [records.query_count(viewer, url) for url in urls]
    last = [records.call(session) for _ in range(100)][-1]
    for number in range(5):
        records.session(agent=records.agent(f"bot{number}"))
    assert [records.query_count(viewer, url) for url in urls] == few
    page = viewer.get(f"/calls/{last.pk}/", follow=True)
    assert (page.context["page"].rows, page.context["call"]) == ([last], last)


def test_a_search_opens_a_session_at_its_match_and_marks_it(viewer):
    session = records.session()
    result = json.dumps({"content": [{"type": "text", "text": json.dumps({"said": 'a <b> "Needle" here'})}]})
    made = [records.call(session, result=result if number == 110 else "") for number in range(120)]
    (link,) = (it["href"] for it in elements(viewer.get("/sessions/", {"text": '"needle'}), "a") if "data-open" in it)
    page = viewer.get(link)
    assert (page.context["page"].rows, page.context["call"]) == ([made[110]], made[110])
    assert "a &lt;b&gt; <mark>\\\\\\&quot;Needle</mark>" in page.text


def test_a_folded_run_shows_that_one_of_its_calls_failed(viewer):
    session = records.session(agent=records.agent())
    made = [records.call(session, outcome="error" if number == 7 else "ok") for number in range(12)]
    fold = Sighting(repeats_from=made[0].pk, last_call=made[-1].pk, repeated_tool="notes/read")
    assert folded_repeats(session, made[:1], [fold]) == {made[0].pk: Folded(calls=11, not_ok=1)}
