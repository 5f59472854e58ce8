"""Upstreams behind a load balancer, and ones that forget their sessions."""

import pytest

from registry.upstreams.protocol import Unavailable
from tests.support.processes import free_port
from tests.support.upstreams.fake import FakeUpstream
from tests.support.upstreams.kit import RecordingPool, eventually, say, url_target

pytestmark = pytest.mark.anyio

# Requests with no cookie go round the replicas, and each answer names the one that gave it.
BALANCER = """
upstream any {{ server 127.0.0.1:{one}; server 127.0.0.1:{two}; }}
map $cookie_route $replica {{ default any; ~^(?<named>127\\.0\\.0\\.1:(?:{one}|{two}))$ $named; }}
server {{
  listen 127.0.0.1:{port};
  location / {{ proxy_pass http://$replica; proxy_buffering off; add_header Set-Cookie "route=$upstream_addr"; }}
}}
"""


@pytest.mark.parametrize("era", ["legacy", "sse", "modern"])
async def test_a_session_stays_with_its_replica_and_calls_without_one_are_spread(nginx, era):
    with FakeUpstream(era=era) as one, FakeUpstream(era=era) as two:
        port, replicas = free_port(), (one, two)
        nginx(port, BALANCER.format(one=one.port, two=two.port, port=port))
        target = url_target(one, url=f"http://127.0.0.1:{port}/mcp", headers=(("Cookie", "given=1"),))
        async with RecordingPool() as pool:
            assert [await say(pool.connection(target), "echo", text=it) for it in "abcdef"] == [*"abcdef"]
            assert sum(len(it.sessions) for it in replicas) == (era != "modern")
    assert sorted(len(it.calls) for it in replicas) == ([3, 3] if era == "modern" else [0, 6])
    assert all(headers["Cookie"].startswith("given=1") for it in replicas for headers in it.headers)


@pytest.mark.parametrize("status", [401, 403])
async def test_a_lost_session_that_is_called_unauthorised_is_replaced_and_the_write_runs_once(status):
    with FakeUpstream(era="legacy") as upstream:
        upstream.intercept = lambda it: it.session and it.session not in upstream.sessions and (status, {}, b"")
        async with RecordingPool() as pool:
            connection = pool.connection(url_target(upstream))
            await say(connection, "echo", text="before")
            upstream.sessions.clear()
            assert await say(connection, "echo", text="after") == "after"
            assert (len(upstream.calls), pool.health) == (2, [("notes", True)])

            upstream.intercept = lambda it: (status, {}, b"")
            with pytest.raises(Unavailable, match=str(status)):
                await say(connection, "echo", text="revoked")
            await eventually(lambda: pool.health[-1] == ("notes", False))


async def test_the_refusal_of_one_call_does_not_cost_the_session():
    with FakeUpstream(era="legacy") as upstream:
        upstream.intercept = lambda it: b"forbidden" in it.body and (401, {}, b"")
        async with RecordingPool() as pool:
            connection = pool.connection(url_target(upstream))
            await say(connection, "echo", text="before")
            sessions = set(upstream.sessions)
            with pytest.raises(Unavailable, match="401"):
                await say(connection, "echo", text="forbidden")
            assert await say(connection, "echo", text="after") == "after" and set(upstream.sessions) == sessions
