import json
import sqlite3

import pytest

from registry.models import Call
from registry.services.releases.publishing import roll_back
from tests.support.clients import text_of
from tests.support.pages import signed_in, words
from tests.support.policy import OPERATOR, connect, key_for, person, publish, put
from tests.support.upstreams.fake import tool

NAMES = ["Acorn", "Birch", "Cedar", "Dune", "Elm", "Fjord"]
CUSTOMERS = "SELECT name FROM customers"
TOTAL = "SELECT sum(total) AS total FROM orders WHERE customer = '{}'"


@pytest.fixture
def agent(server, upstream):
    def start(*tools, **handlers):
        upstream.tools = list(tools)
        upstream.handlers |= handlers
        connect("t", upstream)
        put("roles", "reader", allow=["*:read"])
        publish()
        key = key_for("reader", username=person(None, "sample-kim").username)
        return lambda label: server.client(key, headers={"X-Toolweir-Session": label})

    return start


def finding(api, kind="n_plus_one"):
    api.post("findings/analyze/")
    (found,) = api.get(f"findings/?kind={kind}")["results"]
    return found


def adopted(api, kind="n_plus_one"):
    fix = api.post(f"findings/{finding(api, kind)['id']}/fix/")["fix"]
    publish()
    return fix


def answer(client, call, **narrowing):
    result = client.call(call["name"], **call["arguments"] | narrowing)
    assert not result.get("isError"), result
    return json.loads(result["content"][0]["text"])


class Shop:
    """A database that answers in Markdown."""

    def __init__(self):
        self.names, self.statements, self.form = list(NAMES), [], "| {} |"

    def __call__(self, call):
        self.statements.append(call.arguments["sql"])
        database = sqlite3.connect(":memory:")
        database.executescript("CREATE TABLE customers (name); CREATE TABLE orders (customer, total)")
        database.executemany("INSERT INTO customers VALUES (?)", [[name] for name in self.names])
        database.executemany("INSERT INTO orders VALUES (?, ?)", [[it, 100 + n] for n, it in enumerate(self.names)])
        cursor = database.execute(call.arguments["sql"])
        cells = [cursor.description[0][0], "---", *(row[0] for row in cursor)]
        database.close()
        return "\n".join(map(self.form.format, cells))


@pytest.fixture
def shop(agent):
    shop = Shop()
    shop.session = agent(tool("query", sql="string", required=["sql"]), query=shop)

    def the_long_way(label):
        client = shop.session(label)
        client.call("t_query", sql=CUSTOMERS)
        client.call("t_query", sql="SELECT hex(zeroblob(2000)) AS unrelated")
        for name in NAMES:
            client.call("t_query", sql=TOTAL.format(name))

    shop.the_long_way = the_long_way
    the_long_way("before")
    return shop


def test_a_composite_is_proven_with_no_upstream_call_and_places_new_values_safely(shop, api):
    found, made = finding(api), len(shop.statements)
    assert found["fix"]["verified"] and found["fix"]["replay"]["calls"] == 7 and made == 8
    page = words(signed_in("editor").get(f"/findings/{found['id']}/"))
    assert "gave every detail that the agent had fetched in 7 calls" in page and "sql_text(" in page
    assert api.post(f"findings/{found['id']}/try/", {})["outcome"] == "ok"

    call, client = adopted(api)["call"], shop.session("after")
    assert api.post(f"findings/{found['id']}/fix/")["fix"]["drafted"]
    tools = {it["name"]: it for it in client.tools()}
    assert call["name"] in tools["t_query"]["description"]
    assert {"where", "contains", "fields"} == tools[call["name"]]["inputSchema"]["properties"].keys()
    shop.names += ["O'Hara", "x' OR '1'='1", "back\\slash"]
    whole = answer(client, call)
    assert [row.get("detail") for row in whole["rows"]] == [*([{"total": str(100 + n)}] for n in range(8)), None]
    assert whole["complete"] is False and "cannot safely stand" in whole["rows"][-1]["_error"]
    assert answer(client, call, contains="total: 102", fields=["name"])["rows"] == [{"name": "Cedar"}]

    shop.form = "<{}>"
    broken = client.call(call["name"])
    assert broken["isError"] and "format may have changed" in text_of(broken)


def test_a_finding_is_fixed_only_by_calls_that_succeed_and_reopens_on_a_rollback(shop, api):
    call = adopted(api)["call"]
    found = finding(api)
    assert found["status"] == "open" and f"No agent has taken up {call['name']}" in found["fix"]["uptake"]
    shop.the_long_way("stubborn")
    shop.form = "<{}>"
    assert shop.session("unlucky").call(call["name"])["isError"]
    found = finding(api)
    assert (found["status"], found["after"]) == ("open", None)
    assert found["fix"]["uptake"].endswith("1 such call failed. 1 session still took the long way.")

    shop.form, client = "| {} |", shop.session("after")
    client.call("t_query", sql="SELECT hex(zeroblob(2000)) AS unrelated")
    answer(client, call, fields=["detail"])
    found, used = finding(api), Call.objects.filter(parent=None).latest("pk")
    assert (found["status"], found["before"]["calls"], found["after"]["calls"]) == ("fixed", 7, 1)
    assert found["before"]["tokens"] == found["fix"]["replay"]["tokens_before"] < 200
    assert found["after"]["tokens"] == used.result_tokens

    roll_back(actor=OPERATOR, number=1)
    found = finding(api)
    assert (found["status"], found["reopened"], found["after"]) == ("open", True, None)
    assert "no longer live" in words(signed_in("viewer").get(f"/findings/{found['id']}/"))


def test_a_fix_that_is_published_again_is_neither_withdrawn_nor_said_to_have_failed(shop, api):
    call, viewer = adopted(api)["call"], signed_in("viewer")
    answer(shop.session("after"), call)
    address = f"/findings/{finding(api)['id']}/"
    roll_back(actor=OPERATOR, number=1)
    assert finding(api)["reopened"] and "fix withdrawn" in words(viewer.get(address))

    roll_back(actor=OPERATOR, number=2)
    for _ in ("before the next analysis", "after it"):
        page = words(viewer.get(address))
        assert "live now" in page and "withdrawn" not in page and "came back" not in page
        assert not finding(api)["reopened"]
    answer(shop.session("again"), call)
    assert finding(api)["status"] == "fixed"


def test_no_edit_is_offered_until_the_tool_is_a_plain_read(shop, api):
    put("tools", "t/query", confirm=True)
    fix = finding(api)["fix"]
    assert (fix["edits"], fix["call"], fix["verified"]) == ({}, None, False) and "classed as a read" in fix["summary"]
    assert "Edit t_query" in words(signed_in("editor").get(f"/findings/{finding(api)['id']}/"))
    put("tools", "t/query", confirm=None)
    assert finding(api)["fix"]["verified"]


def test_a_list_of_resource_links_is_fixed_and_an_object_key_is_sent_as_the_agent_sent_it(agent, api):
    links = [{"type": "resource_link", "uri": f"doc://kb/{n}", "name": f"{it} plan.txt"} for n, it in enumerate(NAMES)]
    tools = tool("list_plans"), tool("get_object", uri="string")
    session = agent(*tools, list_plans=lambda call: {"content": links}, get_object=lambda call: call.arguments["uri"])
    session("before").call("t_list_plans")
    sent = [f"s3://plans/{it['name']}" for it in links]
    for uri in sent:
        session("before").call("t_get_object", uri=uri)

    assert [row["object"] for row in answer(session("after"), adopted(api)["call"])["rows"]] == sent


@pytest.mark.parametrize("is_in_a_path", [True, False])
def test_the_one_call_leaves_out_the_bulk_of_the_list_and_keeps_what_the_agent_used(agent, api, is_in_a_path):
    repo = {"full_name": "sample/shop", **{f"setting_{n}": f"sample value {n}" for n in range(60)}}
    pulls = [
        {"title": name, "head": {"ref": "main", "sha": f"c0ffee{n}", "repo": repo}} for n, name in enumerate(NAMES)
    ]
    session = agent(
        tool("list_pulls"),
        tool("get_status", sha="string"),
        list_pulls=lambda call: json.dumps(pulls),
        get_status=lambda call: json.dumps({"build": call.arguments["sha"][-1], "passed": True}),
    )
    session("before").call("t_list_pulls")
    for it in pulls:
        session("before").call("t_get_status", sha="commits/" * is_in_a_path + it["head"]["sha"])
    fix, client = adopted(api), session("after")
    first = answer(client, fix["call"])["rows"][0] if is_in_a_path else answer(client, fix["call"])[0]

    assert 4 * fix["replay"]["tokens_after"] < fix["replay"]["tokens_before"]
    assert (first["title"], first["head"]) == ("Acorn", {"ref": "main", "sha": "c0ffee0"})
    assert '"build": "0"' in json.dumps(first) and "sample/shop" in json.dumps(
        answer(client, fix["call"], fields=["*"])
    )
    if is_in_a_path:
        told = next(it["description"] for it in client.tools() if it["name"] == fix["call"]["name"])
        example = json.loads(told.partition("as in ")[2].partition(". To find")[0])
        assert answer(client, fix["call"], **example)["rows"][0] == {
            "head": {"sha": "c0ffee0"},
            "status": {"build": "0"},
        }


def test_the_page_size_is_one_that_the_upstream_took_and_an_organisation_is_no_person(agent, api):
    repos = [{"id": n, "owner": {"login": "sample-org"}, "state": "open" if n % 9 else "closed"} for n in range(260)]

    def page(call):
        size, number = call.arguments.get("per_page", 30), call.arguments.get("page", 1)
        too_many = {"isError": True, "content": [{"type": "text", "text": "per_page must be 50 or less"}]}
        return json.dumps(repos[(number - 1) * size : number * size]) if size <= 50 else too_many

    session = agent(tool("list_repos", org="string", page="integer", per_page="integer"), list_repos=page)
    for number in range(1, 7):
        session("before").call("t_list_repos", org="sample-org", page=number, per_page=50)
    fix = adopted(api, "missing_filter")
    edit = fix["edits"]["t/list_repos"]
    assert fix["verified"] and edit["pages"]["per_page"] == 50 and list(edit["filters"]) == ["state"]
    assert answer(session("after"), fix["call"])["rows"] == repos
    assert answer(session("after"), fix["call"], state=["closed"])["matched"] == 29


def test_a_proposed_select_keeps_what_a_row_says_and_what_agents_used(agent, api):
    repo = {"full_name": "sample/shop", **{f"setting_{n}": f"sample value {n}" for n in range(60)}}
    pulls = [
        {"number": n, "body": "Sample text. " * 12, "html_url": f"https://example.com/{n}", "pin_order": 0}
        | {"labels": [{"name": "bug"}], "head": {"ref": f"change-{n}", "sha": f"c0ffee{n:034}", "repo": repo}}
        for n in range(30)
    ]
    tools = tool("list_pulls"), tool("get_status", ref="string")
    client = agent(*tools, list_pulls=lambda call: json.dumps(pulls), get_status=lambda call: "green")("one")
    client.call("t_list_pulls")
    client.call("t_get_status", ref=pulls[3]["head"]["sha"])
    kept = adopted(api, "oversized_result")["edits"]["t/list_pulls"]["select"]
    assert kept == ["number", "body", "html_url", "labels", "head.ref", "head.sha"]


def test_the_audit_reads_logged_results_where_no_fields_are_declared(agent, api):
    rows = "| id | status | assignee |\n|-|-|-|\n| 1 | open | sample-kim |\n| 2 | open | sample-lee |"
    detail = json.dumps({"id": 1, "status": "open", "assignee": "sample-kim", "closed_by": "sample-lee"})
    tools = tool("list_tasks", status="string"), tool("get_task", id="integer")
    client = agent(*tools, list_tasks=lambda call: rows, get_task=lambda call: detail)("one")

    def reasons():
        (audit,) = api.get("list-audits/")["results"]
        return [(audit[it]["verdict"], audit[it]["reason"]) for it in ("filters", "caller", "rows")]

    assert {verdict for verdict, _ in reasons()} == {"unknown"}
    client.call("t_list_tasks")
    client.call("t_get_task", id=1)
    assert reasons() == [
        ("no", "Nothing filters on assignee."),
        ("no", 'It has assignee, but no way to say "me".'),
        ("no", "Only t_get_task has closed_by."),
    ]
