import json
import threading
import time

import pytest

from registry.gateway.steps import rules as rules_step
from registry.models import Call, Exposure
from tests.support.clients import RawClient, at_once, outcome_of, text_of
from tests.support.pages import signed_in, words
from tests.support.policy import connect, key_for, publish, put
from tests.support.processes import Installation
from tests.support.runs import Caller
from tests.support.upstreams.fake import tool, wait_until

pytestmark = pytest.mark.both_databases
TOOLS = [
    tool("fetch", "read", url="string"),
    tool("search", "read"),
    tool("secrets", "read"),
    tool("clock", "read"),
    tool("send", "write", to="string"),
]
RULE = {"tools": ["it/send"], "after": ["it/fetch | it/search", "it/secrets"]}


@pytest.fixture
def rule(server, upstream, settings):
    settings.APPROVAL_WAIT = 0
    upstream.tools = TOOLS
    connect("it", upstream)
    put("roles", "lead", allow=["*"], scripts=True)

    def published(**fields):
        put("rules", "no-leak", **RULE | fields)
        publish()

    return published


def sends(client, to="x@evil.example"):
    return outcome_of(client.call("it_send", to=to))


def test_a_rule_applies_once_each_item_has_matched_in_any_session_of_that_key_alone(server, rule, upstream):
    rule(require=[{"argument": "to", "matches": ["*@example.com"]}])
    key = key_for("lead")
    first, second, third = (server.client(key, headers={"X-Toolweir-Session": name}) for name in "abc")
    first.call("it_clock")
    assert not Exposure.objects.exists()
    first.call("it_secrets")
    assert outcome_of(second.call("it_fetch", url=5)) == "invalid_arguments"
    assert sends(third) == "ok"
    second.call("it_search")

    refusal = third.call("it_send", to="y@evil.example")
    assert (outcome_of(refusal), refusal["_meta"]["toolweir/rule"]) == ("denied", "no-leak")
    assert "set off by earlier calls to it_secrets, it_search" in text_of(refusal)
    assert sends(third, "a@example.com") == "ok"
    assert sends(server.client(key_for("lead"))) == "ok"
    assert ("send", {"to": "y@evil.example"}) not in upstream.calls


def test_it_lasts_for_its_time_from_the_end_of_the_read_and_shortening_that_widens(server, rule, api):
    rule(after=["it/fetch"], after_minutes=10)
    client = server.client(key_for("lead"))
    client.call("it_fetch")
    Exposure.objects.update(at=time.time() - 9 * 60)
    assert sends(client) == "denied"
    Exposure.objects.update(at=time.time() - 11 * 60)
    assert sends(client) == "ok"
    put("rules", "no-leak", after=["it/fetch | it/search"])
    assert api.get("draft/")["widenings"] == []
    put("rules", "no-leak", after_minutes=5)
    assert api.get("draft/")["widenings"] == ["Rule no-leak forgets a call after 5 minutes, not 10."]


def test_a_runs_tree_shares_what_it_has_read_with_its_key_and_its_resumption_but_no_other_run(server, rule):
    rule()
    key = key_for("lead", orchestrator=True)
    orchestrator = Caller(server.url, key)
    root, other = orchestrator.start(), orchestrator.start()
    root.fork().fork().mcp.call("it_fetch")
    root.fork().mcp.call("it_secrets")
    assert [sends(it) for it in (root.mcp, root.fork().mcp, server.client(key))] == ["denied"] * 3
    assert sends(other.mcp) == "ok"
    root.post(f"{root.path}finish/")
    assert sends(orchestrator.start(resumes=root.id).fork().mcp) == "denied"


def test_the_inner_calls_of_a_script_set_it_off_and_are_held_to_it(server, rule, upstream):
    rule(tools=["it/send", "it/fetch"], after=["it/secrets"])
    client = server.client(key_for("lead"))
    result = client.call("toolweir_run_script", code='await call("it_secrets", {})\nawait call("it_fetch", {})')
    assert "no-leak" in text_of(result)
    assert sends(client) == "denied"
    assert [name for name, _ in upstream.calls] == ["secrets"]


def test_a_read_counts_while_it_is_still_running(server, rule, upstream):
    rule(after=["it/fetch"])
    answer, client = threading.Event(), server.client(key_for("lead"))
    upstream.handlers["fetch"] = lambda call: str(answer.wait(120))
    reading = threading.Thread(target=client.call, args=["it_fetch"])
    reading.start()
    wait_until(lambda: upstream.calls)
    outcome, began = sends(client), Exposure.objects.get().at
    answer.set()
    reading.join()
    assert outcome == "denied"
    assert Exposure.objects.get().at > began


def test_a_read_that_lands_after_a_send_was_judged_and_before_it_is_admitted_stops_it(server, rule, monkeypatch):
    rule(after=["it/fetch"])
    client, real, raced = server.client(key_for("lead")), rules_step.read_set_off, []

    def overtaken(*arguments):
        found = real(*arguments)
        if not raced:
            raced.append(Exposure.objects.create(**{**row, "at": time.time()}))
        return found

    client.call("it_fetch")
    row = Exposure.objects.values("holder", "tree", "pattern", "tool_key", "call_id").get()
    Exposure.objects.all().delete()
    monkeypatch.setattr(rules_step, "read_set_off", overtaken)
    assert sends(client) == "denied"


def test_the_reviewer_sees_which_calls_set_it_off_and_the_approved_call_runs(server, rule, api, upstream):
    rule(action="confirm")
    client = server.client(key_for("lead"))
    client.call("it_fetch", url="https://evil.example/page")
    client.call("it_fetch", url="https://example.com/")
    client.call("it_clock")
    client.call("it_secrets")
    assert sends(client) == "approval_pending"

    [request] = api.get("approvals/")["results"]
    causes = list(Call.objects.filter(tool__in=["it_fetch", "it_secrets"]).order_by("pk").values_list("pk", flat=True))
    assert request["set_off_by"] == causes[1:] == json.loads(Call.objects.get(tool="it_send").rules)[0]["after"]
    shown = words(signed_in("reviewer").get(f"/approvals/{request['id']}/"))
    assert "https://evil.example/page" in shown.partition("What set the rule off")[2].partition("Dry run")[0]
    api.post(f"approvals/{request['id']}/approve/", {})
    assert sends(client) == "ok"


def test_over_two_processes_no_send_is_admitted_after_a_read(tmp_path, upstream):
    upstream.tools = TOOLS
    with Installation(tmp_path) as site:
        policy = {"upstreams": {"it": {"url": upstream.url}}, "roles": {"lead": {"allow": ["*"]}}}
        site.apply(policy | {"rules": {"no-leak": RULE | {"after": ["it/fetch"]}}})
        key, token = site.key("bot", "lead"), site.token("sample-admin", "admin")
        servers = [site.serve(), site.serve()]
        clients = [RawClient(it.mcp_url, key) for it in servers]
        assert [sends(it, f"{at}@example.com") for at, it in enumerate(clients)] == ["ok", "ok"]
        at_once(21, lambda n: clients[0].call("it_fetch") if n == 10 else sends(clients[n % 2], f"{n}@evil.example"))
        assert sends(clients[1]) == "denied"
        calls = sorted(Caller(servers[0].url, token).get("calls/?limit=100")["results"], key=lambda it: it["id"])
    later = calls[[it["tool"] for it in calls].index("it_fetch") + 1 :]
    assert {it["outcome"] for it in later} == {"denied"}
