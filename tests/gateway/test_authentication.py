from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest
from django.utils import timezone

from registry.services.identity.accounts import update_user
from registry.services.identity.agents import block, revoke_agent, set_agent_expiry, unblock
from tests.support.clients import LEGACY, outcome_of, text_of
from tests.support.policy import OPERATOR, key_for, person
from tests.support.upstreams.fake import wait_until


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer twk_wrong", "Basic abc"])
def test_a_request_without_a_good_key_gets_401(server, published, authorization):
    response = server.client("").post("tools/list", headers={"Authorization": authorization})
    assert response.status_code == 401
    assert response.headers["www-authenticate"].startswith("Bearer")


@pytest.mark.parametrize(
    "end",
    [
        lambda: revoke_agent(actor=OPERATOR, name="bot"),
        lambda: set_agent_expiry(actor=OPERATOR, name="bot", expires_at=timezone.now() - timedelta(seconds=1)),
        lambda: update_user(actor=OPERATOR, username="sample-ada", active=False),
    ],
    ids=["revoked", "expired", "deactivated"],
)
@pytest.mark.both_databases
def test_a_key_stops_on_the_very_next_request_and_its_stream_ends(server, published, end):
    person(None, "sample-ada")
    client = server.client(key_for("reader", "bot", username="sample-ada"), era=LEGACY)
    assert client.names()
    with ThreadPoolExecutor(1) as thread:
        headers = client.envelope("ping")["headers"]
        stream = thread.submit(httpx2.get, server.mcp_url, headers=headers, timeout=120, trust_env=False)
        wait_until(lambda: server.application.endpoint.runtime.streams._open)
        end()
        assert client.post("tools/list").status_code == 401
        assert stream.result().status_code == 200


@pytest.mark.parametrize(("kind", "target"), [("agent", "bot"), ("tool", "notes/echo"), ("upstream", "notes")])
@pytest.mark.both_databases
def test_a_block_holds_at_once_and_lifts_at_once(server, published, kind, target):
    client = server.client(key_for("reader", "bot"))
    assert outcome_of(client.call("notes_echo", text="before")) == "ok"
    block(actor=OPERATOR, kind=kind, target=target, reason="It loops.")
    refused = client.call("notes_echo", text="during")
    assert outcome_of(refused) == "blocked"
    assert "It loops." in text_of(refused)
    unblock(actor=OPERATOR, kind=kind, target=target)
    assert outcome_of(client.call("notes_echo", text="after")) == "ok"
    assert [arguments["text"] for _, arguments in published.calls] == ["before", "after"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 421),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:6274"}, 200),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_host_origin_and_content_type_are_checked(server, published, headers, status):
    assert server.client(key_for("reader")).post("tools/list", headers=headers).status_code == status


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        (b"{", 400, "Parse error"),
        (b"\xff", 400, "Parse error"),
        (b'{"id": NaN}', 400, "NaN"),
        (b"[" * 100_000, 400, "nested"),
        (b" " * (4 * 1024 * 1024 + 1), 413, "4 MiB"),
        (b"[]", 400, "error"),
        (b'{"jsonrpc": "2.0", "id": true, "method": "tools/call"}', 400, "error"),
    ],
    ids=["cut short", "not UTF-8", "NaN", "deep", "large", "batch", "bad id"],
)
def test_a_malformed_body_is_refused_with_its_cause(server, published, body, status, says):
    request = server.client(key_for("reader")).envelope("tools/call") | {"content": body}
    response = httpx2.post(server.mcp_url, **request, timeout=60, trust_env=False)
    assert (response.status_code, says in response.text) == (status, True)
