import asyncio
import sys

import pytest

from registry.upstreams.protocol import Target, UpstreamError
from tests.support.upstreams import sdk as upstream_sdk
from tests.support.upstreams.kit import call, eventually, say

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def origin():
    with upstream_sdk.serving() as url:
        yield url


@pytest.fixture(params=["stdio", "/mcp", "/legacy", "/sse"])
def target(request, origin):
    if request.param == "stdio":
        return Target("sdk", "stdio", command=(sys.executable, "-P", upstream_sdk.__file__))
    return Target("sdk", "url", url=origin + request.param)


async def until(condition):
    async with asyncio.timeout(20):
        while not await condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def test_a_server_built_on_the_sdk_lists_answers_reports_cancels_and_announces(pool, target):
    pool.retain([target])
    connection = pool.connection(target)
    mirrored = {("region",): "Region"}
    located = await connection.call_tool(
        "locate", {"region": "Zürich"}, is_read=True, on_progress=None, mirrored=mirrored
    )
    assert located["content"][0]["text"] == "Zürich"
    assert "echo" in [tool["name"] for tool in await connection.list_tools()]
    assert (await call(connection, "double", number=2**70))["structuredContent"] == {"result": 2**71}
    assert await say(connection, "echo", text="a\x00🦆") == "a\x00🦆"

    updates = []

    async def note(update):
        updates.append(update["progress"])

    assert await say(connection, "count", on_progress=note) == "counted"
    assert updates == [1, 2]

    before = await say(connection, "cancellations")
    waiting = asyncio.create_task(call(connection, "wait", on_progress=note))
    await eventually(lambda: updates[-1] == 0)
    waiting.cancel()

    async def cancelled():
        return await say(connection, "cancellations") != before

    async def heard():
        return await call(connection, "announce") and pool.changes

    await until(cancelled)
    await until(heard)
    assert pool.health == [("sdk", True)]


async def test_a_lone_surrogate_is_passed_or_refused_but_never_left_to_time_out(pool, target):
    connection = pool.connection(target)
    try:
        await call(connection, "double", number=1, extra="\ud800")
    except UpstreamError as error:
        assert "did not answer within" not in str(error)
    assert await say(connection, "echo", text="next") == "next"
