"""Past a limit, the answer is a refusal and not a wait."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from console import request_limits
from registry.gateway.clients import exchange
from registry.gateway.protocol import concurrency
from registry.services.identity.agents import create_agent
from tests.support.clients import LEGACY, RawClient, outcome_of
from tests.support.policy import connect, publish, put
from tests.support.records import OPERATOR
from tests.support.upstreams.fake import wait_until
from tests.support.wire import fetch, post_without_reading, status_of


def agent(server, name):
    return RawClient(f"{server.url}/mcp", create_agent(actor=OPERATOR, name=name, role="lead")[1])


def test_a_busy_agent_gets_429_and_a_full_process_503(server, published, monkeypatch):
    monkeypatch.setattr(concurrency, "MAX_OPEN_FOR_ONE_AGENT", 3)
    monkeypatch.setattr(concurrency, "MAX_OPEN", 5)
    release = threading.Event()
    published.handlers["echo"] = lambda call: release.wait(60) and "at last"
    busy, other = agent(server, "busy"), agent(server, "other")
    with ThreadPoolExecutor(5) as threads:
        calls = [threads.submit(busy.call, "notes_echo", text="hi") for _ in range(3)]
        wait_until(lambda: len(published.calls) == 3)
        answers = [busy.post("tools/list"), other.post("tools/list")]
        legacy = RawClient(busy.url, busy.key, era=LEGACY)
        assert legacy.post("notifications/cancelled", {"requestId": 0}).status_code == 202
        calls += [threads.submit(other.call, "notes_echo", text="hi") for _ in range(2)]
        wait_until(lambda: len(published.calls) == 5)
        answers.append(other.post("tools/list"))
        release.set()

    assert [(it.status_code, it.headers.get("retry-after")) for it in answers] == [(429, "1"), (200, None), (503, "1")]
    assert {outcome_of(call.result()) for call in calls} == {"ok"}
    assert busy.post("tools/list").status_code == 200


def test_a_body_that_stalls_or_is_too_large_is_refused_unread(server, published, monkeypatch):
    monkeypatch.setattr(exchange, "BODY_SECONDS", 0.2)
    monkeypatch.setattr(request_limits, "SILENCE_SECONDS", 0.2)
    request = agent(server, "bot").envelope("tools/list")
    for path in ("/mcp", "/api/v1/roles/", "/sign-in/"):
        assert status_of(post_without_reading(server.url + path, **request, length=5000)) == 408
        assert status_of(post_without_reading(server.url + path, **request, length=10**10)) == 413


def test_pages_are_refused_when_too_many_are_at_work_but_slow_senders_do_not_count(server, monkeypatch):
    monkeypatch.setattr(request_limits, "MAX_AT_WORK", 2)
    slow = [post_without_reading(f"{server.url}/sign-in/", "a", {}, length=9) for _ in range(3)]
    assert [fetch(server, "/api/v1/roles/").status_code for _ in range(4)] == [401] * 4
    for connection in slow:
        connection.close()
    monkeypatch.setattr(request_limits, "MAX_AT_WORK", 0)
    assert [fetch(server, path).status_code for path in ("/api/v1/roles/", "/readyz")] == [503, 200]


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("^(a+)+$", "a" * 1_000_000 + "!"),
        ("^(?=a)(a+)+\\1$", "a" * 1500 + "!"),
        ("(?=.*x)(?=.*y)z", "a" * 1_000_000),
        ("(a|b)*a(a|b){900}c", "abbab" * 600_000),
    ],
    ids=["nested", "refers back", "looks ahead", "very large"],
)
def test_a_hostile_pattern_is_answered(server, upstream, pattern, text):
    """Matched naively, each of these outlasts the test's time limit many times over."""
    schema = {
        "type": "object",
        "properties": {"text": {"type": "string", "pattern": pattern}, "n": {"type": "integer"}},
    }
    upstream.tools = [{"name": "check", "inputSchema": schema, "annotations": {"readOnlyHint": True}}]
    connect("notes", upstream)
    put("roles", "lead", allow=["*"])
    publish()
    client = agent(server, "bot")

    assert outcome_of(client.call("notes_check", text="!")) == "invalid_arguments"
    assert outcome_of(client.call("notes_check", text=text, n="one")) == "invalid_arguments"
    assert upstream.calls == []
