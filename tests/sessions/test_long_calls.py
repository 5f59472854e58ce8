import json
import threading

import pytest

from registry.gateway.steps import capping, ending, ledger
from registry.models import Call
from registry.policy.results.shaping import result_tokens
from tests.support import records
from tests.support.clients import text_of
from tests.support.policy import connect, key_for, publish, put

SECRET = "ghp_" + "a1B2" * 9


@pytest.fixture
def agent(server, upstream):
    connect("t", upstream)
    put("roles", "lead", allow=["*"])
    publish()
    return server.client(key_for("lead", "bot"))


def test_a_call_past_the_logs_limit_is_answered_whole_and_its_page_says_what_is_kept(agent):
    text = f"{SECRET} " + "Sample prose, é. " * 70_000
    answer = agent.call("t_echo", text=text)
    agent.call("t_echo", text="short")
    assert text_of(answer) == text

    long, short = Call.objects.order_by("pk")
    assert long.result_tokens == result_tokens(answer)
    for logged in (long.arguments, long.result):
        assert list(json.loads(logged)) == ["toolweir/notLogged"] and SECRET not in logged
    viewer = records.client_of(records.person("pat", "viewer"))
    pages = [viewer.get(f"/sessions/{it.session_id}/?call={it.pk}").content.decode() for it in (long, short)]
    assert "The arguments are too long to keep" in pages[0] and "The result is too long to keep" in pages[0]
    assert "too long to keep:" not in pages[1]


@pytest.mark.parametrize("tool", ["t_echo", "t_absent"])
def test_large_arguments_are_redacted_off_the_event_loop(agent, monkeypatch, tool):
    threads, redacted = [], ledger.logged_arguments
    monkeypatch.setattr(
        ledger, "logged_arguments", lambda *it: threads.append(threading.current_thread().name) or redacted(*it)
    )
    agent.rpc("tools/call", {"name": tool, "arguments": {"text": "word " * 20_000}})
    assert [name.partition("_")[0] for name in threads] == ["gateway-work"]


def test_a_result_that_fits_its_cap_is_counted_once(agent, monkeypatch):
    put("tools", "t/echo", max_result_tokens=1000)
    publish()
    counted = []
    for step in (capping, ending):
        monkeypatch.setattr(step, "result_tokens", lambda it: counted.append(it) or result_tokens(it))
    answer = agent.call("t_echo", text="A few sample words.")
    assert (len(counted), Call.objects.get().result_tokens) == (1, result_tokens(answer))
