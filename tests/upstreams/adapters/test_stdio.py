import asyncio
import os
import signal
import sys

import pytest

from registry.upstreams.mcp import stdio, supervisor
from registry.upstreams.net import wire
from registry.upstreams.pool import open_connection
from registry.upstreams.protocol import Interrupted, TimedOut, Unavailable
from tests.support.upstreams.fake import stdio_command
from tests.support.upstreams.kit import RecordingPool, StdioLog, call, eventually, say, stdio_target

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["asyncio", "uvloop"])
def anyio_backend(request):
    """The server runs on uvloop and commands on asyncio's own loop, and each starts processes in its own way."""
    return "asyncio", {"use_uvloop": request.param == "uvloop"}


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(stdio, "GRACE_SECONDS", 0.2)
    return StdioLog(tmp_path / "log")


async def test_a_hundred_calls_make_one_child_and_one_handshake(pool, log):
    connection = pool.connection(stdio_target("--log", log.path))
    answers = await asyncio.gather(*(say(connection, "echo", text=str(n)) for n in range(100)))
    assert answers == [str(n) for n in range(100)]
    assert (len(log.starts()), log.count("initialize")) == (1, 1)


async def test_a_banner_and_megabytes_of_stderr_do_no_harm(pool):
    connection = pool.connection(stdio_target("--banner"))
    assert await say(connection, "stderr", text="noise ", times=1_000_000) == "written"
    assert len(await say(connection, "big", size=2_000_000)) == 2_000_000


@pytest.mark.parametrize("habit", ["exit", "ignore"])
async def test_an_old_server_that_cannot_bear_the_modern_probe_works(pool, habit):
    assert await say(pool.connection(stdio_target("--on-discover", habit)), "write_note") == "saved"


async def test_the_child_gets_a_minimal_environment_and_its_folder(pool, monkeypatch, tmp_path):
    monkeypatch.setenv("DATABASE_PASSWORD", "ours")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "sample.pem")
    target = stdio_target(env=(("TOKEN", "theirs"),), cwd=str(tmp_path))
    seen = (await call(pool.connection(target), "process"))["structuredContent"]
    assert (seen["env"]["TOKEN"], seen["env"]["PATH"], seen["cwd"]) == ("theirs", os.environ["PATH"], str(tmp_path))
    assert seen["env"]["NODE_EXTRA_CA_CERTS"] == "sample.pem"
    assert not {"DATABASE_PASSWORD", "TOOLWEIR_DATA_DIR"} & seen["env"].keys()


async def test_a_crash_shows_redacted_stderr_ends_grandchildren_and_is_recovered_from(pool, log):
    connection = pool.connection(stdio_target("--log", log.path, "--grandchild", secrets=("hunter22",)))
    await call(connection, "stderr", text="bad password hunter22\n", times=10_000)
    with pytest.raises(Interrupted, match="'notes' exited with status 3") as caught:
        await call(connection, "drop")
    assert caught.value.detail.endswith("bad password [redacted]")
    assert "hunter" not in caught.value.detail
    await eventually(lambda: not log.alive())
    assert await say(connection, "write_note") == "saved"
    assert (len(log.starts()), log.count("tools/call")) == (2, 3)
    assert pool.health == [("notes", True), ("notes", False), ("notes", True)]


async def test_a_retained_child_that_is_killed_is_started_again(pool, log):
    pool.retain([stdio_target("--log", log.path)])
    await eventually(lambda: pool.health)
    os.kill(log.starts()[0][0], signal.SIGKILL)
    await eventually(lambda: pool.changes == ["notes"])
    assert (len(log.starts()), log.alive()) == (2, 1)


async def test_removal_ends_even_a_stubborn_child_and_its_children(pool, log):
    target = stdio_target("--log", log.path, "--grandchild", "--stubborn")
    pool.retain([target])
    connection = pool.connection(target)
    await call(connection, "echo")
    assert log.alive() == 2
    pool.retain([])
    await eventually(lambda: not log.alive())
    assert await say(connection, "write_note") == "saved", "a call that was admitted just before still runs"
    await eventually(lambda: not log.alive())


@pytest.mark.parametrize("flag", ["--stubborn", "--hang"])
async def test_shutdown_leaves_no_child(log, flag):
    target = stdio_target("--log", log.path, "--grandchild", flag)
    async with RecordingPool() as pool:
        pool.retain([target])
        running = asyncio.create_task(call(pool.connection(target), "slow"))
        await eventually(lambda: log.count("initialize" if flag == "--hang" else "tools/call"))
    with pytest.raises(Unavailable if flag == "--hang" else Interrupted):
        await running
    await eventually(lambda: not log.alive(), seconds=2)


async def test_no_child_outlives_us_even_if_we_are_killed(log, anyio_backend):
    command = tuple(stdio_command("--log", log.path, "--grandchild", "--stubborn"))
    code = f"""
import asyncio, uvloop
from registry.upstreams.pool import Target, open_connection
async def main():
    async with open_connection(Target("notes", "stdio", command={command!r})) as connection:
        await connection.call_tool("slow", {{}}, is_read=False, on_progress=None)
{"uvloop" if anyio_backend[1]["use_uvloop"] else "asyncio"}.run(main())
"""
    parent = await asyncio.create_subprocess_exec(sys.executable, "-c", code)
    try:
        await eventually(lambda: log.count("tools/call"), seconds=60)
        assert log.alive() == 2
    finally:
        parent.kill()
        await parent.wait()
    await eventually(lambda: not log.alive())


async def test_a_child_that_never_answers_is_unavailable_and_ended(pool, log, monkeypatch):
    monkeypatch.setitem(supervisor.MIN_HANDSHAKE_SECONDS, "stdio", 0)
    with pytest.raises(Unavailable, match=r"did not finish connecting within 0\.5 s"):
        await call(pool.connection(stdio_target("--log", log.path, "--hang", timeout=0.5)), "echo")
    await eventually(lambda: log.starts() and not log.alive())


@pytest.mark.parametrize(
    ("fields", "message", "detail"),
    [
        ({"command": ("no-such-program",)}, "could not be started", "no-such-program"),
        ({"cwd": "/no/such/folder"}, "could not be started", "/no/such/folder"),
        ({"command": ("sh", "-c", "echo Set API_KEY >&2; exit 2")}, "exited with status 2", "Set API_KEY"),
    ],
)
async def test_a_command_that_cannot_run_is_explained_to_admins_only(fields, message, detail):
    async with open_connection(stdio_target(**fields)) as connection:
        with pytest.raises(Unavailable, match=message) as caught:
            await connection.list_tools()
    assert detail in caught.value.detail
    assert detail not in str(caught.value)


async def test_a_timeout_is_passed_on_as_a_cancellation(log):
    async with open_connection(stdio_target("--log", log.path, timeout=0.3)) as connection:
        with pytest.raises(TimedOut):
            await call(connection, "slow")
    sent, cancellation = log.entries()[-2:]
    assert cancellation == {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": sent["id"]}}


async def test_a_line_past_the_limit_fails_only_its_own_call(pool, log, monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 50_000)
    connection = pool.connection(stdio_target("--log", log.path))
    other = asyncio.create_task(say(connection, "slow", seconds=0.3))
    with pytest.raises(Interrupted, match="larger than the limit"):
        await call(connection, "big", size=500_000)
    assert (await other, len(log.starts())) == ("done", 1)


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_an_announced_change_is_heard(pool, log, era):
    target = stdio_target("--era", era, "--log", log.path)
    pool.retain([target])
    await eventually(lambda: log.count("subscriptions/listen") == (era == "modern"))
    await call(pool.connection(target), "announce")
    assert pool.changes == ["notes"]
