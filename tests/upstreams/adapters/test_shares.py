"""An upstream that talks without end, or answers at great length, holds up only itself."""

import asyncio
import json
import sys

import pytest

from registry.upstreams.mcp import transport
from registry.upstreams.net import shares
from registry.upstreams.net.shares import LARGE_ANSWERS, LargeAnswers, Reservation
from registry.upstreams.protocol import Interrupted
from tests.support.upstreams.kit import StdioLog, call, eventually, say, stdio_target, url_target

pytestmark = pytest.mark.anyio

LOG_LINE = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "sample"}}


async def test_a_call_that_talks_without_end_is_ended_and_the_next_works(pool, upstream, monkeypatch):
    def talk(call):
        while not call.stop.is_set():
            call.send(LOG_LINE)

    monkeypatch.setattr(transport, "MAX_MESSAGES_IN_A_CALL", 200)
    upstream.handlers["slow"] = talk
    connection = pool.connection(url_target(upstream, timeout=600))
    with pytest.raises(Interrupted, match="more than 200 messages during one call"):
        await call(connection, "slow", is_read=True)
    assert await say(connection, "echo", text="next") == "next"
    assert [name for name, _ in upstream.calls] == ["slow", "echo"]


async def test_a_child_that_talks_too_much_is_told_to_cancel(pool, tmp_path, monkeypatch):
    async def ignore(update):
        pass

    monkeypatch.setattr(transport, "MAX_MESSAGES_IN_A_CALL", 200)
    log = StdioLog(tmp_path / "log")
    connection = pool.connection(stdio_target("--log", log.path, timeout=600))
    with pytest.raises(Interrupted, match="more than 200 messages"):
        await call(connection, "progress", steps=500, on_progress=ignore)
    assert await say(connection, "progress", steps=150) == "done"
    await eventually(lambda: log.count("notifications/cancelled") == 1)


async def messages_between_turns(connection, monkeypatch):
    """The most that were taken in before any other task could run."""
    heard, most, receive = 0, 0, transport.cost_of

    def counting(*arguments):
        nonlocal heard
        heard += 1
        return receive(*arguments)

    monkeypatch.setattr(transport, "cost_of", counting)
    talking = asyncio.create_task(say(connection, "slow"))
    while not talking.done():
        before = heard
        await asyncio.sleep(0)
        most = max(most, heard - before)
    assert (talking.result(), heard >= 1000) == ("done", True)
    return most


@pytest.fixture
def stopped_clock(monkeypatch):
    """On a slow machine the work itself would pay for the pace."""

    class Strict(shares.Pace):
        owed = 0

        def spend(self, amount):
            self.owed += amount
            if self.owed <= 50:
                return 0
            self.owed = 0
            return 0.001

    shares.pace_of.cache_clear()
    monkeypatch.setattr(shares, "Pace", Strict)
    yield
    shares.pace_of.cache_clear()


async def test_a_burst_of_events_is_read_a_little_at_a_time(pool, upstream, monkeypatch, stopped_clock):
    def burst(call):
        call.send.__self__.write(f"data: {json.dumps(LOG_LINE)}\n\n" * 1000)
        return "done"

    upstream.handlers["slow"] = burst
    assert await messages_between_turns(pool.connection(url_target(upstream)), monkeypatch) <= 120


async def test_a_burst_of_lines_is_read_a_little_at_a_time(pool, monkeypatch, stopped_clock):
    code = f"""if True:
        import json, sys
        for asked in map(json.loads, sys.stdin):
            hello = {{"protocolVersion": "2025-06-18", "capabilities": {{}}}}
            hello["serverInfo"] = {{"name": "sample", "version": "1"}}
            is_call = asked["method"] == "tools/call"
            result = {{"content": [{{"type": "text", "text": "done"}}]}} if is_call else hello
            if "id" in asked:
                lines = [{LOG_LINE!r}] * 1000 * is_call + [{{"jsonrpc": "2.0", "id": asked["id"], "result": result}}]
                print("\\n".join(map(json.dumps, lines)), flush=True)
    """
    connection = pool.connection(stdio_target(command=(sys.executable, "-I", "-S", "-c", code)))
    assert await messages_between_turns(connection, monkeypatch) <= 120


def test_a_pace_makes_up_for_what_was_spent_ahead():
    assert shares.Pace(1000).spend(5) == 0
    assert shares.Pace(1000).spend(5000) == pytest.approx(5)


async def test_a_large_answer_waits_while_an_older_one_fills_the_upstreams_share(pool, modern, monkeypatch):
    monkeypatch.setattr(shares, "MAX_HELD_BYTES", 400_000)
    modern.handlers["progress"] = lambda call: call.send(LOG_LINE) or "x" * 900_000
    connection, other = (pool.connection(url_target(modern, name=name)) for name in ("notes", "other"))
    token = LARGE_ANSWERS.set(first := LargeAnswers())
    assert len(await say(connection, "big", size=900_000)) == len(await say(connection, "big", size=900_000))
    LARGE_ANSWERS.reset(token)

    waiting = [asyncio.create_task(say(connection, name, size=900_000)) for name in ("big", "progress")]
    await eventually(lambda: len(first.kept["notes"]._room.reservations) == 3)
    assert await say(connection, "echo", text="small") == "small"
    assert len(await say(other, "big", size=900_000)) == 900_000
    assert not any(it.done() for it in waiting)
    first.release()
    assert [len(await it) for it in waiting] == [900_000] * 2


async def test_two_requests_that_fill_each_others_upstream_both_end(monkeypatch):
    monkeypatch.setattr(shares, "MAX_HELD_BYTES", 1)

    async def request(*upstreams):
        LARGE_ANSWERS.set(answers := LargeAnswers())
        for name in upstreams:
            with Reservation(name) as reservation:
                await reservation.grow_to(10**6)
            await asyncio.sleep(0)
        answers.release()
        return upstreams[0]

    assert await asyncio.gather(request("a", "b"), request("b", "a")) == ["a", "b"]


async def test_an_answer_nested_too_deep_is_called_that(pool, upstream):
    upstream.handlers["echo"] = lambda call: {"content": [], "structuredContent": json.loads("[" * 150 + "]" * 150)}
    with pytest.raises(Interrupted, match="nested more than 100 levels deep"):
        await call(pool.connection(url_target(upstream)), "echo")


async def held_back(agent_id, timeout, seconds):
    LARGE_ANSWERS.set(LargeAnswers(agent_id, lambda size: seconds))
    with Reservation("sample", timeout) as reservation:
        await reservation.complete(2 * shares.LARGE_BYTES)


async def test_an_answer_is_paced_for_a_small_part_of_its_timeout_at_most():
    await asyncio.wait_for(held_back(1, timeout=0.1, seconds=3600), 600)


async def test_a_paced_answer_goes_on_once_another_agents_may_need_its_memory():
    paced = [asyncio.create_task(held_back(1, timeout=36_000, seconds=3600)) for _ in range(2)]
    assert not (await asyncio.wait(paced, timeout=0.05))[0]
    await asyncio.wait_for(asyncio.gather(*paced, held_back(2, timeout=36_000, seconds=3600)), 600)
