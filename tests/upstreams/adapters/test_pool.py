import asyncio
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from registry.upstreams.mcp import supervisor
from registry.upstreams.pool import Pool, fetch_tools
from registry.upstreams.protocol import Unavailable
from tests.support.upstreams.fake import FakeUpstream
from tests.support.upstreams.kit import call, eventually, say, url_target

pytestmark = pytest.mark.anyio


async def test_a_hundred_calls_make_one_handshake(pool, upstream):
    target = url_target(upstream)
    answers = await asyncio.gather(*(say(pool.connection(replace(target)), "echo", text=str(n)) for n in range(100)))
    assert answers == [str(n) for n in range(100)]
    assert upstream.handshakes == 1


async def test_after_a_restart_every_write_runs_exactly_once(pool, upstream):
    connection = pool.connection(url_target(upstream))
    await call(connection, "echo")
    await asyncio.to_thread(upstream.restart)
    await asyncio.sleep(0.05)
    await asyncio.gather(*(call(connection, "write_note", n=n) for n in range(20)))
    assert sorted(arguments["n"] for _, arguments in upstream.calls[1:]) == list(range(20))
    assert upstream.handshakes <= 2


async def test_a_forgotten_session_answered_with_400_is_replaced(pool, legacy):
    connection = pool.connection(url_target(legacy))
    await call(connection, "echo")
    (old,) = legacy.sessions
    body = b'{"jsonrpc": "2.0", "error": {"code": -32000, "message": "Bad Request: No valid session ID provided"}}'
    legacy.intercept = lambda request: (400, {}, body) if request.session == old else None
    assert await say(connection, "write_note") == "saved"
    assert (legacy.handshakes, pool.changes, pool.health) == (2, ["notes"], [("notes", True)])


@pytest.mark.parametrize(("before", "after"), [("modern", "legacy"), ("legacy", "modern")])
async def test_an_upstream_may_come_back_in_another_era(pool, before, after):
    with FakeUpstream(era=before) as upstream:
        connection = pool.connection(url_target(upstream))
        await call(connection, "echo")
        upstream.era = after
        upstream.sessions.clear()
        assert await say(connection, "write_note") == "saved"


async def test_a_dead_upstream_is_unavailable_and_the_first_call_after_it_returns_works(pool, upstream):
    connection = pool.connection(url_target(upstream))
    await call(connection, "echo")
    await asyncio.to_thread(upstream.stop)
    await asyncio.sleep(0.05)
    for _ in range(3):
        with pytest.raises(Unavailable, match="'notes' could not be reached") as caught:
            await call(connection, "write_note")
    assert "127.0.0.1" in caught.value.detail
    assert "127.0.0.1" not in str(caught.value)
    upstream.start()
    assert await say(connection, "write_note") == "saved"
    assert pool.health == [("notes", True), ("notes", False), ("notes", True)]
    assert pool.changes == ["notes"]


async def test_an_upstream_that_hangs_at_start_holds_up_nobody_else(pool, modern, legacy, monkeypatch):
    monkeypatch.setitem(supervisor.MIN_HANDSHAKE_SECONDS, "url", 0)
    release = threading.Event()
    modern.intercept = lambda request: release.wait(120) and None
    hung, well = url_target(modern, name="hung", timeout=1), url_target(legacy)
    pool.retain([hung, well])
    waiting = asyncio.create_task(call(pool.connection(hung), "write_note"))
    assert await say(pool.connection(well), "echo", text="fine") == "fine"
    with pytest.raises(Unavailable, match="'hung' did not finish connecting within 1 s"):
        await waiting
    release.set()
    assert await say(pool.connection(hung), "write_note") == "saved"


async def test_an_announced_change_is_heard_without_any_call(pool, upstream):
    pool.retain([url_target(upstream)])
    await asyncio.to_thread(upstream.announce_change)
    await eventually(lambda: pool.changes == ["notes"])


async def test_a_restart_is_noticed_and_changes_are_heard_again(pool, upstream):
    pool.retain([url_target(upstream)])
    await eventually(lambda: upstream.listeners and pool.health)
    await asyncio.sleep(0.1)
    await asyncio.to_thread(upstream.restart)
    await eventually(lambda: pool.changes and upstream.listeners)
    heard = len(pool.changes)
    await asyncio.to_thread(upstream.announce_change)
    await eventually(lambda: len(pool.changes) > heard)


async def test_an_upstream_that_is_down_at_start_is_connected_when_it_comes_up(pool, modern):
    modern.stop()
    pool.retain([url_target(modern)])
    await eventually(lambda: pool.health)
    modern.start()
    await eventually(lambda: pool.changes)
    assert pool.health == [("notes", False), ("notes", True)]


@pytest.mark.parametrize("status", [404, 405])
async def test_a_server_with_no_notification_stream_keeps_its_session(pool, legacy, status):
    refused = []
    legacy.intercept = lambda request: refused.append(1) or (status,) if request.command == "GET" else None
    pool.retain([url_target(legacy)])
    await eventually(lambda: refused)
    await asyncio.sleep(0.3)
    await call(pool.connection(url_target(legacy)), "echo")
    assert (legacy.handshakes, refused, pool.changes) == (1, [1], [])


async def test_a_removed_upstream_finishes_its_calls_and_then_ends_its_session(pool, legacy):
    running = asyncio.create_task(say(pool.connection(url_target(legacy)), "slow", seconds=0.3))
    await eventually(lambda: legacy.calls)
    pool.retain([])
    assert await running == "done"
    await eventually(lambda: not legacy.sessions)


async def test_a_draft_target_says_nothing_of_the_live_ones_health_until_it_is_retained(pool, modern, legacy):
    live, draft = url_target(modern), url_target(legacy)
    legacy.stop()
    pool.retain([live])
    await call(pool.connection(live), "echo")
    with pytest.raises(Unavailable):
        await call(pool.connection(draft), "echo")
    assert pool.health == [("notes", True)]
    pool.retain([draft])
    assert pool.health == [("notes", True), ("notes", False)]


async def test_a_listener_that_raises_does_not_break_calls(modern):
    async with Pool(lambda name: 1 / 0, lambda name, error: 1 / 0) as pool:
        assert await say(pool.connection(url_target(modern)), "write_note") == "saved"


async def test_shutdown_leaves_no_task_and_later_calls_are_unavailable(upstream):
    before = asyncio.all_tasks()
    async with Pool(print, lambda name, error: None) as pool:
        pool.retain([url_target(upstream)])
        connection = pool.connection(url_target(upstream))
        await call(connection, "progress")
    assert asyncio.all_tasks() <= before
    with pytest.raises(Unavailable, match="shutting down"):
        await call(connection, "echo")


async def test_fetch_tools_shares_the_pools_connection_from_another_thread(pool, legacy):
    await call(pool.connection(url_target(legacy)), "echo")
    assert await asyncio.to_thread(fetch_tools, url_target(legacy)) == legacy.tools
    assert legacy.handshakes == 1
    assert fetch_tools(url_target(legacy)) == legacy.tools
    assert legacy.handshakes == 2


async def test_a_wrong_path_names_the_status_and_the_fix(pool, modern):
    modern.intercept = lambda request: (404,)
    with pytest.raises(Unavailable, match="HTTP 404") as caught:
        await pool.connection(url_target(modern)).list_tools()
    assert "Check the path" in caught.value.detail


async def test_a_named_transport_is_the_only_one_tried(pool):
    with FakeUpstream(era="sse") as upstream:
        with pytest.raises(Unavailable, match="HTTP 405"):
            await pool.connection(url_target(upstream, transport="http")).list_tools()
        assert await pool.connection(url_target(upstream, transport="sse")).list_tools()


async def test_a_header_with_a_line_break_is_refused_without_being_shown(pool, modern):
    with pytest.raises(Unavailable, match="header that cannot be sent") as caught:
        await pool.connection(url_target(modern, headers=(("X-Key", "abc\r\nX-Other: 1"),))).list_tools()
    assert "abc" not in caught.value.detail
    assert modern.headers == []


def test_importing_the_pool_loads_neither_the_sdk_nor_aiohttp():
    code = (
        "import sys, registry.upstreams.pool, registry.upstreams.net.egress;"
        "print({'mcp', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
