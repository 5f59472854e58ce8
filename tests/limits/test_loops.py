import pytest

from registry.models import Incident
from tests.support.clients import outcome_of, text_of
from tests.support.policy import key_for, publish, put


@pytest.fixture
def client(server, published):
    return server.client(key_for("lead"))


def rules(**loops):
    put("roles", "lead", loops=loops)
    publish()


def test_rules_only_observe_until_an_admin_says_more(client):
    assert {text_of(client.call("notes_echo", text="same")) for _ in range(8)} == {"same"}
    assert Incident.objects.values_list("rule", "response", "count").get() == ("loop.repeat", "observe", 4)


def test_a_warning_is_added_to_the_real_result(client):
    rules(repeat={"mode": "warn", "after": 2})
    texts = [text_of(client.call("notes_echo", text="same")) for _ in range(2)]
    assert texts[0] == "same"
    assert texts[1].startswith("same\n[Warning from the gateway: notes_echo was called 2 times")


def test_an_enforced_rule_refuses_the_loop_and_lets_other_calls_through(client, published):
    rules(repeat={"mode": "enforce", "after": 3})
    assert [outcome_of(client.call("notes_echo", text="same")) for _ in range(5)] == ["ok"] * 3 + ["loop_detected"] * 2
    assert outcome_of(client.call("notes_echo", text="other")) == "ok"
    assert len(published.calls) == 4


def test_the_same_argument_error_is_a_loop_but_the_corrected_call_runs(client):
    rules(error={"mode": "enforce", "after": 2})
    outcomes = [outcome_of(client.call("notes_echo", text=text)) for text in (1, 1, 1, "one")]
    assert outcomes == ["invalid_arguments", "invalid_arguments", "loop_detected", "ok"]
