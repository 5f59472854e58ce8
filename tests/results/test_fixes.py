import json
import threading

import pytest

from registry.models import Call, Session
from registry.policy.errors import Invalid
from registry.policy.upstreams.openapi.response import result_of
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.tools.matrix import inventory, preview_tool
from registry.services.identity.identities import set_identity
from tests.support.clients import outcome_of, run, sdk_client, text_of
from tests.support.policy import OPERATOR, connect, key_for, person, publish, put
from tests.support.upstreams.fake import RpcError, text, tool

PEOPLE = ["sam.a", "sam.b", "kim"]
TASKS = [
    {
        "id": n,
        "title": f"Task {n}",
        "closed": f"2030-01-{n % 28 + 1:02}T12:00:00+02:00",
        "labels": [{"name": f"l{n % 2}"}],
    }
    for n in range(1, 61)
]
PAGES = {"page": "page", "size": "limit", "per_page": 100}
CLOSER = {"tool": "t/history", "join": {"id": "id"}, "fields": {"closed_by": "[?type=='close'] | [-1].user.login"}}
FILTERS = {
    "closed_by": {"field": "closed_by", "match": "person"},
    "closed": {"field": "closed", "match": "date_range"},
    "label": {"field": "labels[].name", "match": "one_of"},
    "number": {"field": "id"},
}


def page_of(call):
    """Sends 25 at most, whatever is asked."""
    size = min(call.arguments.get("limit", 10), 25)
    start = call.arguments.get("offset", (call.arguments.get("page", 1) - 1) * size)
    start = int(call.arguments.get("cursor", start))
    return TASKS[start : start + size], (str(start + size) if TASKS[start + size :] else None)


def history(call):
    closer = PEOPLE[int(call.arguments["id"]) % 3]
    return json.dumps([{"type": "close", "user": {"login": login}} for login in ("kim", closer)] + [{"type": "note"}])


@pytest.fixture
def tracker(transactional_db, upstream):
    paging = {"page": "integer", "limit": "integer", "offset": "integer", "cursor": "string"}
    upstream.tools = [
        tool("list", project="string", **paging),
        tool("history", id="string", project="string", required=["id", "project"]),
        tool("close", "write", id="string"),
        tool("files", id="integer", page="integer", required=["id"]),
    ]
    upstream.handlers |= {"list": lambda call: json.dumps(page_of(call)[0]), "history": history}
    connect("t", upstream)
    put("roles", "reader", allow=["*:read"])
    return upstream


@pytest.fixture
def ask(server, tracker):
    user = person(None, "sample-sam")
    set_identity(actor=OPERATOR, user=user, upstream="t", handle="sam.b", name="Sam B")

    def fixed(**fixes):
        put("tools", "t/list", **fixes)
        publish()
        return server.client(key_for("reader", username=user.username))

    return fixed


def listed(client, **arguments):
    result = client.call("t_list", project="web", **arguments)
    assert outcome_of(result) == "ok", result
    return json.loads(result["content"][0]["text"])


def ids(answer, part="rows"):
    return [row["id"] for row in answer[part]]


def test_one_call_answers_what_i_closed_and_expands_only_rows_that_may_match(ask, tracker):
    client = ask(pages=PAGES, expand=[CLOSER], filters=FILTERS, select=["id"], viewer=True)
    answer = listed(client, closed_by="me", closed_since="2030-01-02T10:00Z", closed_before="2030-01-05T10:00Z")
    assert answer == {
        "viewer": {"id": "sam.b", "name": "Sam B", "role": "reader"},
        "complete": True,
        "searched": 60,
        "matched": 3,
        "rows": [{"id": n, "closed_by": "sam.b"} for n in (1, 31, 58)],
    }
    assert tracker.calls[:3] == [("list", {"page": n, "project": "web", "limit": 100}) for n in (1, 2, 3)]
    assert sorted(int(it["id"]) for _, it in tracker.calls[3:]) == [1, 2, 3, 29, 30, 31, 57, 58, 59]
    outer, session = Call.objects.get(kind="call"), Session.objects.get()
    assert Call.objects.filter(kind="inner", parent=outer, outcome="ok", session=session).count() == 11
    assert (session.call_count, session.result_tokens) == (1, outer.result_tokens)


@pytest.mark.parametrize(
    ("pages", "wrap"),
    [
        ({"offset": "offset"}, lambda rows, _: text(json.dumps({"data": {"warnings": [], "items": rows or None}}))),
        (
            {"cursor": "cursor", "next": "more.after"},
            lambda rows, after: {"content": [], "structuredContent": {"tasks": rows, "more": {"after": after}}},
        ),
        ({"page": "page"}, lambda rows, _: {"content": [text(json.dumps(row))["content"][0] for row in rows]}),
        (
            {"page": "page"},
            lambda rows, _: {
                **text(json.dumps(rows or None)),
                "structuredContent": {"result": json.dumps(rows or None)},
            },
        ),
    ],
)
def test_rows_are_found_and_pages_walked_in_each_usual_form(ask, tracker, pages, wrap):
    tracker.handlers["list"] = lambda call: wrap(*page_of(call))
    answer = listed(ask(pages=pages, filters={"label": FILTERS["label"]}), label=["L0", "other"])
    assert (answer["complete"], ids(answer)) == (True, list(range(2, 61, 2)))


@pytest.mark.parametrize(
    "fixes", [{"pages": {**PAGES, "max_pages": 1}}, {"pages": PAGES, "expand": [{**CLOSER, "max_rows": 20}]}]
)
def test_an_incomplete_answer_says_so_and_how_to_go_on_without_loss(ask, fixes):
    client, found, arguments = ask(filters={"label": FILTERS["label"]}, **fixes), [], {}
    while not (answer := listed(client, label=["l1"], **arguments))["complete"]:
        found += ids(answer)
        arguments = {"page": int(answer["note"].removesuffix(".").rpartition("call again with page: ")[2])}
    assert arguments
    assert found + ids(answer) == list(range(1, 61, 2))


def test_an_answer_is_not_complete_when_pages_are_unmapped_repeated_or_lost(ask, tracker):
    filters = {"number": FILTERS["number"]}
    assert "Only this page" in listed(ask(filters=filters), number="3")["note"]
    client = ask(pages=PAGES)
    tracker.handlers["list"] = lambda call: json.dumps(TASKS[:5])
    answer = listed(client, number="3")
    assert (answer["complete"], ids(answer), "same page twice" in answer["note"]) == (False, [3], True)
    tracker.handlers["list"] = lambda call: json.dumps(TASKS[:5]) if call.arguments["page"] == 1 else "Oops"
    assert listed(client, number="3")["note"].startswith("Page 2 could not be read")
    tracker.handlers["list"] = lambda call: "3 tasks, in prose"
    assert outcome_of(client.call("t_list", number="3")) == "error"


def test_the_editor_previews_an_expanded_tool_as_it_is_served(ask):
    client = ask(expand=[CLOSER], filters=FILTERS)
    previewed = preview_tool(inventory(), draft_snapshot(), "t/list", "reader").served.definition
    assert "closed_by" in previewed["inputSchema"]["properties"]
    assert previewed in client.tools()


def test_a_failed_row_is_marked_and_is_neither_a_match_nor_dropped(ask, tracker):
    def flaky(call):
        if call.arguments["id"] == "2":
            raise RpcError(-32000, "history is down")
        return history(call)

    tracker.handlers["history"] = flaky
    client = ask(pages=PAGES, expand=[CLOSER], filters=FILTERS, select=["id"])
    first, second = listed(client, limit=2)
    assert first == {"id": 1, "closed_by": "sam.b"}
    assert list(second) == ["id", "_error"] and "history is down" in second["_error"]
    answer = listed(client, closed_by="kim")
    assert (answer["complete"], ids(answer, "undecided"), ids(answer)) == (False, [2], list(range(5, 61, 3)))


def test_details_are_fetched_eight_at_a_time(ask, tracker):
    together, running, most = threading.Barrier(8, timeout=120), [], []

    def counted(call):
        running.append(1)
        most.append(len(running))
        together.wait()
        running.pop()
        return history(call)

    tracker.handlers["history"] = counted
    assert all("closed_by" in row for row in listed(ask(expand=[CLOSER]), limit=24))
    assert max(most) == 8


def test_inner_calls_spend_the_budget_and_stop_when_it_is_gone(ask, tracker):
    put("roles", "reader", budget={"calls": 6, "per": "month"})
    result = ask(expand=[CLOSER]).call("t_list", project="web", limit=25)
    rows = json.loads(result["content"][0]["text"])
    assert (len(tracker.calls), sum("closed_by" in row for row in rows)) == (6, 5)
    assert sum("has used 6 of 6 calls" in row.get("_error", "") for row in rows) == 20
    assert "has used 5 of 6 calls" in result["_meta"]["toolweir/warnings"][0]
    assert Call.objects.count() < 20


def test_a_role_without_the_detail_tool_gets_no_trace_of_the_expansion(ask, tracker):
    put("tools", "t/history", permission="history:view")
    client = ask(pages=PAGES, expand=[CLOSER], filters=FILTERS, select=["id", "closed_by"])
    assert "closed_by" not in json.dumps(client.tools())
    assert listed(client, number="7")["rows"] == [{"id": 7}]
    assert {name for name, _ in tracker.calls} == {"list"}


def test_what_is_expanded_from_an_upstream_that_is_not_logged_stays_out_of_the_log(ask, tracker):
    connect("private", tracker, capture=False)
    put("composites", "all", uses=["t/list"], script='await call("t/list", {"project": "p"})')
    client = ask(expand=[CLOSER | {"tool": "private/history"}])
    assert "sam.a" in text_of(client.call("t_list", project="p"))
    assert "sam.a" in text_of(client.call("all"))
    assert "sam.a" not in str(list(Call.objects.values()))


def test_me_is_never_guessed_and_a_bad_date_is_named(server, ask, tracker):
    client = ask(pages=PAGES, expand=[CLOSER], filters=FILTERS, viewer=True)
    assert "closed_since: 'last week' is not an ISO 8601 date" in text_of(
        client.call("t_list", closed_since="last week")
    )
    other = person(None, "sam.a")
    namesake = server.client(key_for("reader", username="sam.a"))
    assert "is not on record" in text_of(namesake.call("t_list", closed_by="me"))
    assert not tracker.calls
    assert listed(namesake, limit=1)["viewer"]["id"] is None
    set_identity(actor=OPERATOR, user=other, upstream="t", handle="kim")
    assert ids(listed(namesake, closed_by="me", closed_before="2030-01-04")) == [2, 29, 56]


def test_the_sdk_client_accepts_a_fixed_result_of_a_tool_with_an_output_schema(server, upstream, transactional_db):
    strict = {"type": "object", "properties": {"id": {}, "title": {}}, "required": ["id", "title"]}
    upstream.tools = [{**tool("get"), "outputSchema": {**strict, "additionalProperties": False}}]
    upstream.handlers["get"] = lambda call: {**text("Task 1, at length"), "structuredContent": TASKS[0]}
    connect("t", upstream)
    put("roles", "reader", allow=["*:read"])
    put("tools", "t/get", select=["id", "labels[].name"])
    publish()
    key = key_for("reader")

    async def call():
        async with sdk_client(server.mcp_url, key) as client:
            await client.list_tools()
            return await client.call_tool("t_get", {})

    result = run(call())
    assert result.structured_content == {"id": 1, "labels[].name": ["l1"]}
    assert [json.loads(block.text) for block in result.content] == [result.structured_content]


@pytest.mark.parametrize(
    ("fixes", "says"),
    [
        ({"expand": [{**CLOSER, "tool": "t/close"}]}, "must be a read that needs no approval"),
        ({"expand": [{**CLOSER, "join": {"idd": "id"}}]}, "no parameter 'idd'"),
        ({"filters": {"project": {"field": "project"}}}, "already has a parameter 'project'"),
        ({"pages": {"page": "pgae"}}, "no parameter 'pgae'"),
        ({"pages": {"cursor": "cursor"}}, "give next"),
        ({"select": ["closed-at"]}, "is not a path"),
        ({"select": ["[@, @] | [@, @]"]}, "picks one value"),
        ({"select": ["to_string(@)"]}, "cannot use to_string"),
    ],
)
def test_a_fix_that_cannot_work_is_refused_when_saved(tracker, fixes, says):
    with pytest.raises(Invalid, match=says):
        put("tools", "t/list", **fixes)


FILES = [{"name": f"file-{n}.py"} for n in range(1, 41)]
TOUCHED = {"tool": "t/files", "join": {"id": "id"}, "fields": {"files": "[].name"}}


def over_http(rows, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return result_of("GET", 200, named, json.dumps(rows).encode(), is_read=True)


@pytest.fixture
def files(tracker):
    tracker.handlers["list"] = lambda call: json.dumps(TASKS[:2] if call.arguments.get("page", 1) == 1 else [])
    return tracker


def test_a_detail_that_is_one_page_of_several_makes_the_answer_incomplete(ask, files):
    client = ask(pages=PAGES, expand=[TOUCHED], filters={"file": {"field": "files"}}, select=["id"])
    for first_page in [
        over_http(FILES[:7], link='<http://tracker.example/files?page=2>; rel="next"'),
        over_http(FILES[:7], x_total_count="40"),
        {"content": [*text(json.dumps(FILES[:7]))["content"], *text("Showing 7 of 40 files.")["content"]]},
        text(json.dumps(FILES[:30])),
    ]:
        files.handlers["files"] = lambda call, page=first_page: page if call.arguments["id"] == 1 else "[]"
        missed = listed(client, file="file-40.py")
        assert (missed["complete"], missed["matched"], ids(missed, "undecided")) == (False, 0, [1])
        assert "t_files is partial" in missed["note"]
        assert ids(listed(client, file="file-3.py")) == [1]
    unfiltered = client.call("t_list")
    assert "[Incomplete: An answer of t_files is partial" in text_of(unfiltered)
    assert "toolweir/incomplete" in unfiltered["_meta"]
    files.handlers["files"] = lambda call: over_http(FILES[:30], x_total_count="30")
    assert listed(client, file="file-40.py") == {"complete": True, "searched": 2, "matched": 0, "rows": []}


def test_a_detail_whose_pages_are_mapped_is_read_to_its_end(ask, files):
    def page(call):
        start = 30 * (call.arguments["page"] - 1)
        return over_http(FILES[start : start + 30], x_total_count="40", x_hasmore=str(not start).lower())

    files.handlers["files"] = page
    put("tools", "t/files", pages={"page": "page"})
    client = ask(pages=PAGES, expand=[TOUCHED], filters={"file": {"field": "files"}})
    answer = listed(client, file="file-40.py")
    assert (answer["complete"], ids(answer), len(answer["rows"][0]["files"])) == (True, [1, 2], 40)
    assert sum(name == "files" for name, _ in files.calls) == 4


def test_an_answer_is_not_complete_if_it_is_cut_a_value_is_unreadable_or_the_upstream_has_more(ask, tracker):
    client = ask(pages=PAGES, filters={"closed": FILTERS["closed"]}, max_result_tokens=400)
    assert listed(client, closed_since="2030-01-01")["complete"] is False
    tracker.handlers["list"] = lambda call: json.dumps([{"id": 1, "closed": "5 Jan"}][call.arguments["page"] - 1 :])
    assert ids(listed(client, closed_since="2030-01-01"), "undecided") == [1]
    client = ask(pages={"cursor": "cursor", "next": "renamed"})
    tracker.handlers["list"] = lambda call: json.dumps({"tasks": TASKS[:2], "next_cursor": "2"})
    assert listed(client, closed_since="2030-01-01")["note"] == "The upstream has more rows than it sent."


STAFF = [{"id": 1, "name": "Kim", "ssn": "078-05-1120"}]


def test_select_passes_on_no_other_field_however_the_upstream_answers(ask, tracker):
    client = ask(select=["id", "name"])
    table = text("| Kim | 078-05-1120 |")["content"]
    for sent, outcome in [
        (text("Kim has the number 078-05-1120."), "error"),
        (text(json.dumps({"staff": [{"ssn": "078-05-1120"}], "warnings": []})), "error"),
        (text(json.dumps({"ssn": "078-05-1120", "tags": []})), "ok"),
        (text(json.dumps({"active": STAFF, "former": STAFF, "boss": STAFF[0]})), "ok"),
        (text(json.dumps({"name": "Kim", "ssn": "078-05-1120", "teams": [{"id": 1, "name": "Web"}]})), "ok"),
        ({"content": [*text(json.dumps(STAFF))["content"], *table]}, "ok"),
        (text("[]"), "ok"),
    ]:
        tracker.handlers["list"] = lambda call, sent=sent: sent
        result = client.call("t_list")
        assert (outcome_of(result), "078" in json.dumps(result)) == (outcome, False), sent
        assert ("withheld" in text_of(result)) == (outcome == "error")
    tracker.handlers["list"] = lambda call: over_http(STAFF, link='</staff?after=078-05>; rel="next"')
    assert "more follow" in text_of(client.call("t_list"))


def test_select_holds_when_all_that_it_names_is_out_of_sight(ask):
    put("tools", "t/history", permission="history:view")
    assert listed(ask(expand=[CLOSER], select=["closed_by"]), limit=1) == [{}]


def test_select_holds_for_the_dry_run_that_its_tool_answers(server, ask, tracker):
    put("roles", "lead", allow=["*"])
    put("tools", "t/close", dry_run={"tool": "t/list"})
    ask(select=["id"])
    result = server.client(key_for("lead")).call("t_close", id="1", dryRun=True)
    assert json.loads(text_of(result))[0] == {"id": 1}


def test_an_expansion_or_filter_that_does_not_fit_the_answer_refuses_and_says_why(ask, tracker):
    client = ask(expand=[{**CLOSER, "fields": {"closed_by": "closer"}}], filters={"state": {"field": "state"}})
    assert "None of its 10 rows has the field state" in text_of(client.call("t_list", project="web", state="open"))
    tracker.handlers["history"] = lambda call: json.dumps({"closed_by": "kim"})
    assert "closed_by could not be added: no detail has closer" in text_of(client.call("t_list", project="web"))
    tracker.handlers["history"] = lambda call: "Kim closed it."
    assert "closed_by could not be added" in text_of(client.call("t_list", project="web"))
    tracker.handlers["list"] = lambda call: "There are some tasks."
    assert outcome_of(client.call("t_list", project="web")) == "error"
