"""The five patterns and honest work, through real calls; and the step from an incident to a rule."""

import json

import pytest

from registry.models import Incident
from registry.policy.limits.loops import LoopRules
from registry.selectors.releases.draft import unpublished_count
from tests.support.clients import outcome_of
from tests.support.pages import elements, signed_in, words
from tests.support.policy import connect, key_for, publish, put
from tests.support.runs import Caller
from tests.support.upstreams.fake import text, tool

HANDLERS = {
    "get": lambda call: "the same old answer",
    "open": lambda call: {**text(f"There is no task {call.arguments['id']}."), "isError": True},
    "search": lambda call: f"Nothing found for {call.arguments['query']}",
    "rows": lambda call: json.dumps({"rows": [hash(json.dumps(call.arguments))]}),
    "job": lambda call: json.dumps({"id": 7, "status": "running"}),
    "build_status": lambda call: "2 of 3 ready",
    "mailbox": lambda call: "[]",
}
LOOPS = {
    "the same call": ("repeat", [("get", {})] * 8),
    "the same call, ending as it is noticed": ("repeat", [("get", {})] * 5),
    "the same error": ("error", [("open", {"id": 4})] * 6),
    "the same error for other arguments": ("error", [("open", {"id": n}) for n in range(6)]),
    "a runaway": ("runaway", [("search", {"query": f"word{n}"}) for n in range(14)]),
}
HONEST = [
    *(("rows", {"page": n}) for n in range(25)),
    *(("rows", {"options": {"filter": "open", "cursor": f"c{n}"}}) for n in range(25)),
    *(("rows", {"url": f"https://tracker.example/tasks?state=open&page={n}"}) for n in range(25)),
    *[("job", {"id": 7})] * 6,
    *[("build_status", {})] * 6,
    *[("mailbox", {})] * 6,
]


@pytest.fixture
def key(transactional_db, upstream):
    anything = {"id": "integer", "query": "string", "page": "integer", "options": "object", "url": "string"}
    upstream.tools = [tool(name, **anything) for name in HANDLERS]
    upstream.handlers.update(HANDLERS)
    connect("desk", upstream)
    put("roles", "lead", allow=["*"])
    put("actions", "work")
    publish()
    return key_for("lead", orchestrator=True)


def outcomes(server, key, label, calls):
    client = server.client(key, headers={"X-Toolweir-Session": label})
    return [outcome_of(client.call(f"desk_{name}", **arguments)) for name, arguments in calls]


def test_honest_paging_and_polling_trip_nothing_under_the_strictest_rules(server, key):
    put("roles", "lead", loops={rule: {"mode": "enforce", "after": 2} for rule in LoopRules.model_fields})
    put("tools", "desk/mailbox", polled=True)
    publish()
    assert set(outcomes(server, key, "honest", HONEST)) == {"ok"}
    assert not Incident.objects.exists()


def test_the_rule_drafted_from_an_incident_stops_the_same_traffic(server, key):
    editor = signed_in("editor")
    for name, (rule, calls) in LOOPS.items():
        assert "loop_detected" not in outcomes(server, key, name, calls)
        incident = Incident.objects.get(session__label=name)
        assert (incident.rule, incident.response) == (f"loop.{rule}", "observe")
        page = f"/incidents/{incident.pk}/"
        assert "Add it to the draft" in words(editor.get(page))
        assert f"loops.{rule}" in words(editor.post(page, follow=True))
        assert "Review and publish" in words(editor.get(page))
        publish()
        assert "live now" in words(editor.get(page))
        assert "loop_detected" in outcomes(server, key, f"{name} again", calls), name
        put("roles", "lead", loops=None)
        publish()


def test_an_incident_links_to_the_role_that_set_it_only_while_that_exists(server, key, api):
    outcomes(server, key, "looping", LOOPS["the same call"][1])
    admin, url = signed_in("admin"), f"/incidents/{Incident.objects.get().pk}/"
    assert "/roles/lead/" in [it["href"] for it in elements(admin.get(url), "a")]
    api.delete("roles/lead/")
    page = admin.get(url)
    assert "role lead" in words(page)
    assert "/roles/lead/" not in [it["href"] for it in elements(page, "a")]


HANDOFFS = {
    "ping_pong": lambda run, n: run.hand_off("work", {"task": 1}, *("ab", "ba")[n % 2]),
    "ping_pong in a circle": lambda run, n: run.hand_off("work", {"task": 1}, *("ab", "bc", "ca")[n % 3]),
    "reclarify": lambda run, n: run.clarify("region", f"Which one, try {n}?"),
}


@pytest.mark.parametrize("pattern", HANDOFFS)
def test_the_rule_drafted_from_a_runs_incident_stops_the_same_hand_offs(server, key, api, pattern):
    def decisions():
        run = Caller(server.url, key).start()
        return [HANDOFFS[pattern](run, n)["decision"] for n in range(6)]

    assert set(decisions()) == {"continue"}
    (incident,) = api.get("incidents/")["results"]
    assert incident["rule"] == f"loop.{pattern.split()[0]}"
    assert api.get(f"incidents/{incident['id']}/rule/") == api.post(f"incidents/{incident['id']}/rule/")
    publish()
    assert decisions()[-1] == "stop"


def test_agents_that_pass_new_work_round_trip_nothing(server, key):
    run = Caller(server.url, key).start()
    for n in range(12):
        run.hand_off("work", {"task": n // 3}, *("ab", "bc", "ca")[n % 3])
    assert not Incident.objects.exists()


def test_incidents_show_in_the_list_the_session_and_the_overview(server, key, api, clock):
    put("roles", "lead", budget={"calls": 6, "per": "day"})
    publish()
    outcomes(server, key, "stuck", [("get", {})] * 8)
    loop, limit = Incident.objects.order_by("pk")
    viewer = signed_in("viewer")
    overview = words(viewer.get("/"))
    assert "1 loop was let through" in overview
    assert "1 limit or rule stopped an agent" in overview
    assert all(it.message in words(viewer.get(f"/sessions/{loop.session_id}/")) for it in (loop, limit))
    for query, shown, hidden in [("response=let_through", loop, limit), ("rule=budget", limit, loop)]:
        listed = words(viewer.get(f"/incidents/?{query}"))
        assert (shown.message in listed, hidden.message in listed) == (True, False)
    assert "Per day, for each agent 6 of 6 calls" in words(viewer.get("/budgets/"))
    (standing,) = api.get("budgets/")["results"]
    assert (standing["used"], standing["standing"], standing["agent"]) == (6, "spent", loop.agent.name)
    clock.set(2030, 1, 16, 0, 1)
    assert api.column("budgets/", "used") == [0]

    assert viewer.post(f"/incidents/{loop.pk}/").status_code == 403
    assert "needs no new rule" in api.post(f"incidents/{limit.pk}/rule/", expect=409)["detail"]
    assert unpublished_count() == 0
