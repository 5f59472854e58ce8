import csv
import io
import json
from datetime import timedelta

import httpx2
import pytest
from django.utils import timezone

from registry.models import Call, Release, Session, Sighting
from registry.selectors.releases.draft import draft_snapshot
from registry.services.findings.analysis import analyze_quiet_sessions
from registry.services.upstreams.editing import save_upstream
from tests.support import records
from tests.support.clients import at_once, text_of
from tests.support.pages import MARKUP, fields, signed_in, words
from tests.support.policy import OPERATOR, add_catalog, connect, key_for, person, publish, put
from tests.support.upstreams.fake import tool

TASKS = [{"id": 100 + n, "title": f"Task {n}"} for n in range(12)]


def detail(call):
    number = int(call.arguments["task_id"])
    closer = {"login": f"sample-{'kim' if number % 3 else 'lee'}"}
    return json.dumps({"id": number, "title": f"Task {number - 100}", "closedBy": closer, "closedAt": "2030-01-02"})


@pytest.fixture
def agent(server, upstream):
    upstream.tools = [tool("list_tasks", note="string"), tool("get_task", task_id="string", required=["task_id"])]
    upstream.handlers |= {"list_tasks": lambda call: json.dumps({"data": {"items": TASKS}}), "get_task": detail}
    connect("t", upstream)
    put("roles", "reader", allow=["*:read"])
    publish()
    key = key_for("reader", username=person(None, "sample-kim").username)
    return lambda label: server.client(key, headers={"X-Toolweir-Session": label})


def the_long_way(client, tasks=TASKS):
    client.call("t_list_tasks")
    at_once(len(tasks), lambda index: client.call("t_get_task", task_id=str(tasks[index]["id"])))


def analysed(api, query="kind=n_plus_one"):
    api.post("findings/analyze/")
    return api.get(f"findings/?{query}")["results"]


@pytest.mark.both_databases
def test_a_finding_names_the_cause_is_fixed_and_reopens(agent, api):
    the_long_way(agent("one"))
    the_long_way(agent("two"))
    (found,) = analysed(api)
    address, evidence = f"findings/{found['id']}/", found["evidence"]
    assert (found["tools"], found["sessions"], found["wasted_calls"]) == (["t_list_tasks", "t_get_task"], 2, 24)
    assert (evidence["join_field"], evidence["parameter"]) == ("id", "task_id")
    assert evidence["missing_fields"] == ["closedBy", "closedAt"]
    assert "Add closedBy, closedAt to the rows of t_list_tasks" in api.send("get", f"{address}report/").text
    assert analysed(api) == [found] == [api.get(address)]

    tried = api.post(f"{address}try/", {})
    assert '"closedBy":"sample-kim"' in tried["result"]["content"][0]["text"]
    assert draft_snapshot().body("tools", "t/list_tasks") is None
    put("tools", "t/list_tasks", caveats=["Ours."])
    assert api.post(f"{address}fix/")["fix"]["drafted"] and api.post(f"{address}fix/")["fix"]["drafted"]
    assert draft_snapshot().body("tools", "t/list_tasks")["caveats"] == ["Ours."]
    assert analysed(api)[0]["status"] == "open"

    release = publish()
    api.post("users/sample-kim/identities/", {"upstream": "t", "handle": "sample-kim"})
    assert json.loads(text_of(agent("three").call("t_list_tasks", closedBy="me")))["matched"] == 8
    (found,) = analysed(api)
    assert (found["status"], found["fixed_release"]) == ("fixed", release.number)
    assert (found["before"]["calls"], found["after"]["calls"]) == (13, 1)
    assert found["after"]["tokens"] < found["before"]["tokens"] and found["after"]["milliseconds"] > 0

    the_long_way(agent("four"))
    for _ in range(2):
        assert [(it["status"], it["reopened"]) for it in analysed(api)] == [("open", True)]


def test_an_unrelated_release_fixes_nothing_and_a_dismissal_lasts(agent, api):
    the_long_way(agent("one"))
    put("tools", "t/list_tasks", title="Tasks")
    publish()
    (found,) = analysed(api, "status=open")
    api.post(f"findings/{found['id']}/reopen/", expect=409)
    api.post(f"findings/{found['id']}/dismiss/", {"reason": "It is cheap."})
    the_long_way(agent("two"))
    assert analysed(api, "status=open") == []
    assert api.post(f"findings/{found['id']}/reopen/")["sessions"] == 2


@pytest.mark.both_databases
def test_a_growing_session_is_counted_once_and_the_job_waits_until_it_is_quiet(agent, api):
    client = agent("one")
    the_long_way(client, TASKS[:6])
    analyze_quiet_sessions()
    assert not Sighting.objects.exists()
    Session.objects.update(last_at=timezone.now() - timedelta(minutes=1))
    analyze_quiet_sessions()
    assert api.column("findings/", "wasted_calls") == [6]
    for task in TASKS[6:]:
        client.call("t_get_task", task_id=str(task["id"]))
    assert sum(at_once(4, lambda _: api.post("findings/analyze/")["sessions"])) >= 1
    assert api.column("findings/", "wasted_calls") == [12]
    assert api.post("findings/analyze/")["sessions"] == 0


def test_the_pages_show_the_evidence_folded_and_draft_the_fix(agent):
    the_long_way(agent(MARKUP))
    editor, viewer, session = signed_in("editor"), signed_in("viewer"), Session.objects.get()
    assert "t_get_task is called for each row" in words(editor.post("/findings/analyze/", follow=True))
    url = f"/findings/{Sighting.objects.get().finding_id}/"
    assert "<img" not in viewer.get(url).text and "Add it to the draft" not in viewer.get(url).text
    assert viewer.post(f"{url}fix/").status_code == 403
    timeline = viewer.get(f"/sessions/{session.pk}/")
    assert "and 11 more" in words(timeline) and timeline.text.count("<tr data-row") == 2
    assert viewer.get(f"/calls/{session.calls.latest('pk').pk}/", follow=True).text.count("<tr data-row") == 13

    assert "closedBy" in words(editor.post(f"{url}try/", {"arguments": "{}"}))
    assert editor.post(f"{url}try/", {"arguments": "{"}).status_code == 422
    tried = viewer.get(f"/sessions/{Session.objects.latest('pk').pk}/")
    assert "12 inner calls" in words(tried) and tried.text.count("<tr data-row") == 1
    editor.post(f"{url}fix/")
    assert "in the draft" in words(editor.get(url))


def test_fixes_are_edited_with_their_tool(agent):
    editor, url = signed_in("editor"), "/tools/t/list_tasks"
    form = fields(editor.get(url))
    expand = "- {tool: t/get_task, join: {task_id: id}, fields: {by: closedBy.login}}"
    for wrong, said in ((expand.replace("get_task", "get_tsk"), "Did you mean"), ("- {a", "Line 1")):
        refused = editor.post(url, form | {"expand": wrong})
        assert refused.status_code == 422 and said in words(refused) and wrong in words(refused)
    editor.post(url, form | {"expand": expand, "select": "id\r\nby", "viewer": "true"})
    policy = draft_snapshot().tool("t/list_tasks").policy
    assert (policy.expand[0].fields, policy.select, policy.viewer) == ({"by": "closedBy.login"}, ("id", "by"), True)


@pytest.mark.both_databases
def test_sessions_are_searched_by_content_and_exported(agent, api, server):
    agent("=1+1").call("t_list_tasks", note='say "héllo"')
    the_long_way(agent("other"))
    assert api.column('sessions/?text=say "héllo', "label") == ["=1+1"]
    assert api.column("sessions/?text=CLOSEDBY", "label") == ["other"]
    headers = {"Authorization": f"Bearer {api.token}"}
    lines = httpx2.get(
        f"{server.url}/api/v1/sessions/export/", headers=headers, timeout=60, trust_env=False
    ).text.splitlines()
    assert len(lines) == 14 and json.loads(lines[0])["arguments"] == {"note": 'say "héllo"'}
    download = signed_in("viewer").get("/sessions/export/?as=csv&text=llo")
    (row,) = csv.DictReader(io.StringIO(b"".join(download.streaming_content).decode("utf-8-sig")))
    assert (row["label"], row["tool"]) == ("'=1+1", "t_list_tasks")
    assert signed_in("viewer").get("/sessions/export/?as=xml").status_code == 400


def test_without_capture_no_payload_is_kept_and_the_console_says_what_is_lost(agent, api, upstream):
    save_upstream(actor=OPERATOR, name="t", body={"url": upstream.url, "capture": False})
    publish()
    client = agent("private")
    assert "Task 1" in text_of(client.call("t_list_tasks", note="confidential"))
    client.call("t_list_tasks", note=["confidential"])
    the_long_way(client)
    logged = str(list(Call.objects.values()))
    assert "confidential" not in logged and "Task 1" not in logged
    assert Call.objects.earliest("pk").result_tokens > 0
    assert analysed(api, "") == []
    for url in ("/findings/", "/upstreams/t/"):
        assert "only oversized results and unused tools" in words(signed_in("viewer").get(url))


def test_tools_that_many_sessions_never_call_are_offered_for_hiding(api):
    records.publish_notes([tool("read"), tool("idle")])
    records.usage(5)
    for _ in range(20):
        records.session()
    assert analysed(api, "") == [], "ten minutes of log say nothing of what is never called"
    Release.objects.update(created_at=timezone.now() - timedelta(days=10))
    Session.objects.update(started_at=timezone.now() - timedelta(days=9))
    Session.objects.first().delete()
    assert analysed(api, "") == []
    records.session()
    put("roles", "newcomer", allow=["*:read"])
    publish()
    (found,) = analysed(api, "kind=unused_tools")
    assert "none was called in 9 days" in found["evidence"]["summary"] and not found["fix"]["edits"]
    put("roles", "newcomer", allow=["notes/read"])
    publish()
    (found,) = analysed(api, "kind=unused_tools")
    assert found["tools"] == ["notes_idle"] and found["wasted_tokens"] == 20 * found["evidence"]["tokens"]
    api.post(f"findings/{found['id']}/fix/")
    publish()
    assert analysed(api, "")[0]["status"] == "fixed"


def test_list_tools_are_audited_without_traffic(api):
    row = {"properties": {"id": {}, "status": {}, "assignee": {}, "resolvedAt": {}}}
    rows = {"type": "object", "properties": {"tasks": {"type": "array", "items": row}}}
    whole = {"type": "object", "properties": row["properties"] | {"closedBy": {}}}
    listing = tool("list_tasks", status="string", assignee="string") | {"outputSchema": rows}
    add_catalog("t", [listing, tool("get_task", id="integer") | {"outputSchema": whole}])
    (audit,) = api.get("list-audits/")["results"]
    assert audit["filters"] == {"verdict": "no", "reason": "Nothing filters on resolvedAt."}
    assert (audit["caller"]["verdict"], audit["rows"]["reason"]) == ("no", "Only t_get_task has closedBy.")
    expand = [{"tool": "t/get_task", "join": {"id": "id"}, "fields": {"closedBy": "closedBy"}}]
    filters = {"resolved": {"field": "resolvedAt", "match": "date_range"}, "closedBy": {"field": "closedBy"}}
    put("tools", "t/list_tasks", viewer=True, expand=expand, filters=filters)
    (audit,) = api.get("list-audits/")["results"]
    assert {audit[question]["verdict"] for question in ("filters", "caller", "rows")} == {"yes"}
    assert "The gateway supplies the caller" in words(signed_in("viewer").get("/findings/lists/"))
