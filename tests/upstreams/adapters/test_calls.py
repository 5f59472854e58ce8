import asyncio
import json

import pytest

from registry.upstreams.net import wire
from registry.upstreams.protocol import Interrupted, Rejected, TimedOut, Unavailable
from tests.support.upstreams.fake import PNG, Drop, RpcError, tool
from tests.support.upstreams.kit import call, eventually, say, url_target

pytestmark = pytest.mark.anyio


async def test_a_result_arrives_as_it_was_sent(pool, upstream):
    sent = {
        "x-new": None,
        "structuredContent": {"z": 2**80, "a": "\x00\ud800"},
        "content": [],
        "resultType": "complete",
    }
    upstream.handlers["echo"] = lambda call: sent
    assert json.dumps(await call(pool.connection(url_target(upstream)), "echo")) == json.dumps(sent)


async def test_awkward_arguments_arrive_exactly(pool, upstream):
    arguments = {"z": "a\x00b", "surrogate": "\udc00", "number": 2**53 + 1, "emoji": "🦆\u2028"}
    await call(pool.connection(url_target(upstream)), "write_note", **arguments)
    assert json.dumps(upstream.calls) == json.dumps([("write_note", arguments)])


async def test_arguments_that_json_cannot_carry_are_not_sent(pool, modern):
    with pytest.raises(Unavailable, match="not JSON"):
        await call(pool.connection(url_target(modern)), "echo", number=float("nan"))
    assert modern.calls == []


async def test_images_and_results_of_megabytes_arrive_whole(pool, upstream):
    connection = pool.connection(url_target(upstream))
    assert (await call(connection, "image"))["content"][0]["data"] == PNG
    assert len(await say(connection, "big", size=3_000_000)) == 3_000_000


async def test_a_result_past_the_limit_fails_and_the_next_call_works(pool, upstream, monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 50_000)
    connection = pool.connection(url_target(upstream))
    with pytest.raises(Interrupted, match="larger than the limit"):
        await call(connection, "big", size=60_000)
    assert await say(connection, "echo", text="next") == "next"


@pytest.mark.parametrize(
    "result",
    [
        {},
        [],
        {"content": "text"},
        {"content": [{"type": "text"}]},
        {"content": [{"type": ["text"]}]},
        {"content": [], "isError": "yes"},
        {"content": [], "resultType": "input_required"},
    ],
)
async def test_a_result_that_no_client_could_use_is_interrupted(pool, modern, result):
    modern.handlers["echo"] = lambda call: result
    with pytest.raises(Interrupted, match="'notes' sent an answer"):
        await call(pool.connection(url_target(modern)), "echo")


async def test_a_result_holding_nan_fails_without_waiting_for_the_timeout(pool, upstream):
    upstream.handlers["echo"] = lambda call: {"content": [], "structuredContent": {"n": float("nan")}}
    with pytest.raises(Interrupted, match="not valid JSON"):
        await call(pool.connection(url_target(upstream)), "echo")


async def test_a_json_rpc_error_keeps_its_code_and_data_but_no_secret(pool, upstream):
    def refuse(call):
        raise RpcError(-32001, "key s3cr3t/key is wrong", {"got": ["s3cr3t%2Fkey"], "left": 3})

    upstream.handlers["echo"] = refuse
    with pytest.raises(Rejected, match=r"'notes'.*key \[redacted\] is wrong") as caught:
        await call(pool.connection(url_target(upstream, secrets=("s3cr3t/key",))), "echo")
    assert (caught.value.code, caught.value.data) == (-32001, {"got": ["[redacted]"], "left": 3})


async def test_progress_reaches_only_the_call_that_asked_in_order_and_before_the_result(pool, upstream):
    connection = pool.connection(url_target(upstream))

    async def heard(steps):
        updates = []

        async def note(update):
            await asyncio.sleep(0.001)
            updates.append(update)

        await call(connection, "progress", steps=steps, on_progress=note)
        return updates

    two, five, _ = await asyncio.gather(heard(2), heard(5), call(connection, "progress"))
    assert two == [{"progress": n, "total": 2, "message": f"step {n}"} for n in (1, 2)]
    assert [(update["progress"], update["total"]) for update in five] == [(n, 5) for n in range(1, 6)]


async def test_a_broken_progress_listener_does_not_lose_the_result(pool, modern):
    async def broken(update):
        raise ConnectionResetError

    assert await say(pool.connection(url_target(modern)), "progress", on_progress=broken) == "done"


async def test_a_timeout_cancels_upstream_and_names_it_and_the_time(pool, upstream):
    with pytest.raises(TimedOut, match=r"'notes' did not answer within 0\.5 s"):
        await call(pool.connection(url_target(upstream, timeout=0.5)), "slow", is_read=True)
    await eventually(lambda: upstream.cancelled == ["slow"])
    assert len(upstream.calls) == 1


async def test_cancelling_one_call_cancels_it_upstream_and_leaves_the_others(pool, upstream):
    connection = pool.connection(url_target(upstream))
    doomed = asyncio.create_task(call(connection, "slow"))
    other = asyncio.create_task(say(connection, "slow", seconds=0.3))
    await eventually(lambda: len(upstream.calls) == 2)
    doomed.cancel()
    assert await other == "done"
    await eventually(lambda: upstream.cancelled == ["slow"])
    assert doomed.cancelled()


async def test_a_write_whose_connection_drops_is_not_sent_again(pool, upstream):
    connection = pool.connection(url_target(upstream))
    await call(connection, "echo")
    with pytest.raises(Interrupted, match="'notes' closed the connection"):
        await call(connection, "drop")
    await call(connection, "echo")
    assert [name for name, _ in upstream.calls] == ["echo", "drop", "echo"]


async def test_a_read_whose_connection_drops_is_sent_once_more(pool, upstream):
    def drop_first(call):
        if len(upstream.calls) == 1:
            raise Drop
        return "second"

    upstream.handlers["echo"] = drop_first
    connection = pool.connection(url_target(upstream))
    assert await say(connection, "echo", is_read=True) == "second"
    with pytest.raises(Interrupted):
        await call(connection, "drop", is_read=True)
    assert [name for name, _ in upstream.calls] == ["echo", "echo", "drop", "drop"]


@pytest.mark.parametrize(
    ("status", "kind"),
    [(401, Unavailable), (429, Unavailable), (500, Interrupted), (504, Interrupted), (200, Interrupted)],
)
async def test_an_http_error_says_whether_the_call_may_have_run(pool, legacy, status, kind):
    headers = (("Authorization", "Bearer tok-12345678"),)
    connection = pool.connection(url_target(legacy, headers=headers, secrets=("tok-12345678",)))
    await call(connection, "echo")
    before = len(legacy.headers)
    legacy.intercept = lambda request: (status, {"Content-Type": "text/html"}, b"<h1>No tok-12345678</h1>")
    with pytest.raises(kind, match=f"'notes' answered HTTP {status}") as caught:
        await call(connection, "write_note")
    assert "<h1>No [redacted]</h1>" in caught.value.detail
    assert "<h1>" not in str(caught.value)
    assert status == 401 or len(legacy.headers) == before + 1  # A 401 is followed by a check of the session.


async def test_routing_headers_are_ours_and_survive_any_tool_name(pool, modern):
    modern.tools = [tool("größe\r\nX: 1", region={"type": "string", "x-mcp-header": "Region"})]
    connection = pool.connection(url_target(modern, headers=(("Mcp-Method", "other"), ("X-Team", "blue"))))
    mirrored = {("region",): "Region"}
    await connection.call_tool("größe\r\nX: 1", {"region": "eu"}, is_read=True, on_progress=None, mirrored=mirrored)
    headers = modern.headers[-1]
    assert headers.get_all("Mcp-Method") == ["tools/call"]
    assert headers["Mcp-Name"].startswith("=?base64?")
    assert (headers["Mcp-Param-Region"], headers["X-Team"], headers["X"]) == ("eu", "blue", None)


async def test_a_stream_that_the_server_closes_is_resumed_and_the_call_not_repeated(pool, legacy):
    asked, stream = [], {"Content-Type": "text/event-stream"}

    def intercept(request):
        if request.message.get("method") == "tools/call":
            asked.append(request.message["id"])
            return 200, stream, b"id: e1\nretry: 10\ndata:\n\n"
        if request.headers["Last-Event-ID"] == "e1":
            return 200, stream, b'data: {"id": %d, "result": {"content": []}}\n\n' % asked[0]
        return None

    legacy.intercept = intercept
    assert await call(pool.connection(url_target(legacy)), "write_note") == {"content": []}
    assert len(asked) == 1


async def test_a_request_from_the_upstream_is_answered(pool, legacy):
    def ask(call):
        call.send({"jsonrpc": "2.0", "id": "p", "method": "ping"})
        call.send({"jsonrpc": "2.0", "id": "r", "method": "roots/list"})
        return "asked"

    legacy.handlers["echo"] = ask
    await call(pool.connection(url_target(legacy)), "echo")
    await eventually(lambda: sum("method" not in message for message in legacy.messages) == 2)
    answers = {message["id"]: message for message in legacy.messages if "method" not in message}
    assert (answers["p"]["result"], answers["r"]["error"]["code"]) == ({}, -32601)
