import secrets

import pytest

from registry.models import Experiment
from registry.services.experiments import experiments
from tests.support.policy import key_for, publish, put
from tests.support.upstreams.talking import streaming

NEW = "Returns the text. Give it as a string."


@pytest.fixture(autouse=True)
def _same_draw(monkeypatch):
    monkeypatch.setattr(experiments, "secrets", type("Seeded", (), {"token_hex": lambda size: "0" * size}))


def client_in(server, arm, role):
    variant = Experiment.objects.get().variant
    name = next(it for it in iter(lambda: secrets.token_hex(4), None) if variant.arm_of(f"agent:{it}") == arm)
    return server.client(key_for(role, name))


def test_agents_that_read_the_better_wording_err_less_and_it_is_promoted(server, published, api):
    put("tools", "notes/echo", description=NEW)
    number = api.post("experiments/", {"tools": ["notes/echo"], "share": 0.5})["id"]
    previews = [
        api.get(f"experiments/{number}/preview/?arm={it}&role=reader")["tools"] for it in ("control", "variant")
    ]
    clients = [server.client(key_for("reader", f"bot-{it}")) for it in range(16)]
    for at, client in enumerate(clients):
        tools = client.tools()
        assert tools in previews
        for turn in range(8):
            errs = turn < at % 2 + (0 if NEW in str(tools) else 5)
            client.call("notes_echo", text=turn if errs else f"note {turn}")

    found = api.get(f"experiments/{number}/")
    assert (found["winner"], found["verdict"][:21]) == ("variant", "The variant is better")
    assert [sum(arm[name] for arm in found["arms"]) for name in ("agents", "sessions", "calls")] == [16, 16, 128]
    api.post(f"experiments/{number}/promote/")
    assert all(client.tools() == previews[1] for client in clients)


def test_search_mode_finds_and_calls_by_each_arms_own_words_and_name(server, published, api):
    put("roles", "lead", discovery="search")
    publish()
    put("tools", "notes/echo", name="parrot", description="Repeats it.", examples=["squawk"])
    number = api.post("experiments/", {"tools": ["notes/echo"]})["id"]
    control, variant = (client_in(server, arm, "lead") for arm in ("control", "variant"))

    def found(client):
        return [it["name"] for it in client.call("toolweir_search_tools", query="squawk")["structuredContent"]["tools"]]

    assert found(variant)[0] == "parrot"
    assert "parrot" not in found(control)
    for name in ("notes_echo", "parrot"):
        variant.call("toolweir_call_read", name=name, arguments={"text": "hello"})
    assert published.calls == [("echo", {"text": "hello"})]
    assert [(it["calls"], it["wrong"]) for it in api.get(f"experiments/{number}/")["arms"]] == [(0, 0), (2, 1)]


def test_an_agent_of_the_variant_is_told_when_its_list_changes(server, published, api):
    put("tools", "notes/echo", description=NEW)
    client = server.client(key_for("reader"))
    listen = client.envelope("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    with streaming("POST", client.url, **listen) as hear:
        hear()
        number = api.post("experiments/", {"tools": ["notes/echo"], "share": 0.999999})["id"]
        assert (hear()["method"], NEW in str(client.tools())) == ("notifications/tools/list_changed", True)
        api.post(f"experiments/{number}/stop/")
        assert (hear()["method"], NEW in str(client.tools())) == ("notifications/tools/list_changed", False)


@pytest.mark.parametrize("wording", [{"description": NEW}, {"name": "jot"}])
def test_a_call_that_a_block_or_a_role_refused_says_nothing_of_the_wording(server, published, api, wording):
    put("tools", "notes/write_note", **wording)
    number = api.post("experiments/", {"tools": ["notes/write_note"]})["id"]
    clients = server.client(key_for("reader")), server.client(key_for("lead", "bot"))
    api.post("blocks/", {"kind": "agent", "target": "bot", "reason": "Looping."})
    for client in clients:
        for name in ("notes_write_note", "jot"):
            client.rpc("tools/call", {"name": name, "arguments": {"text": "hello"}})
    assert [it["calls"] for it in api.get(f"experiments/{number}/")["arms"]] == [0, 0]
    for arm, other in (("control", "jot"), ("variant", "notes_write_note")) if "name" in wording else ():
        client_in(server, arm, "lead").rpc("tools/call", {"name": other, "arguments": {"text": "hello"}})
    assert [it["wrong"] for it in api.get(f"experiments/{number}/")["arms"]] == [int("name" in wording)] * 2
