"""State follows its owner when several processes serve one installation."""

import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from registry.upstreams.net.workers import Workers
from tests.support.clients import LEGACY, RawClient, at_once, outcome_of, run, text_of
from tests.support.policy import key_for
from tests.support.processes import Installation
from tests.support.server import Server
from tests.support.upstreams.fake import wait_until
from tests.support.upstreams.talking import ERAS, serve
from tests.upstreams.test_isolation import has_ended, note, notebook  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def pair(server):
    with Server() as second:
        yield server, second


@pytest.mark.parametrize("era", ERAS)
def test_an_agents_calls_reach_one_child_whichever_process_takes_them(pair, notebook, era):
    serve(command=notebook, isolated=True)
    key = key_for("reader")
    answers = at_once(12, lambda index: note(pair[index % 2].client(key, era=era), str(index)))
    assert (len({it["pid"] for it in answers}), max(len(it["notes"]) for it in answers)) == (1, 12)


def test_the_cap_holds_over_all_processes(pair, notebook):
    serve(command=notebook, isolated=True, max_isolated=1)
    note(pair[0].client(key_for("reader")), "first")
    assert outcome_of(pair[1].client(key_for("reader")).call("docs_note", text="x")) == "upstream_unavailable"


@pytest.mark.parametrize("isolated", [False, True])
def test_a_cancellation_finds_its_call_in_another_process(pair, notebook, tmp_path, isolated):
    serve(command=notebook, isolated=isolated)
    one, other = (it.client(key, era=LEGACY) for key in [key_for("reader")] for it in pair)
    one.initialize()
    other.headers = one.headers
    note(other, "first")
    with ThreadPoolExecutor(1) as thread:
        held = {"name": "docs_note", "arguments": {"hang": str(tmp_path / "heard")}}
        call = thread.submit(one.rpc, "tools/call", held, request_id="slow")
        wait_until((tmp_path / "heard").exists)
        assert (
            pair[isolated ^ 1]
            .client(one.key, era=LEGACY, headers=one.headers)
            .post("notifications/cancelled", {"requestId": "slow"})
            .status_code
            == 202
        )
        assert "cancelled" in text_of(call.result(120)["result"])


def test_a_client_that_leaves_cancels_a_call_that_was_handed_over(pair, notebook, tmp_path):
    serve(command=notebook, isolated=True)
    key, heard = key_for("reader"), tmp_path / "heard"
    note(pair[0].client(key), "first")
    with pair[1].client(key).leaving("tools/call", {"name": "docs_note", "arguments": {"hang": str(heard)}}):
        wait_until(heard.exists)
    wait_until(lambda: heard.exists() and heard.read_text() == "cancelled")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_an_answer_to_a_question_finds_its_call_in_another_process(pair, notebook, mode):
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client
    from mcp_types import ListRootsResult, Root

    serve(command=[*notebook, "--roots"], isolated="session", relay=["roots"])
    key, turn = key_for("reader"), iter(range(1000))

    async def balance(request):
        request.url = httpx2.URL(pair[next(turn) % 2].mcp_url)

    async def roots(context):
        return ListRootsResult(roots=[Root(uri="file:///sample")])

    async def talk():
        headers = {"Authorization": f"Bearer {key}"}
        async with (
            httpx2.AsyncClient(
                headers=headers, event_hooks={"request": [balance]}, trust_env=False, timeout=60
            ) as http,
            Client(
                streamable_http_client(pair[0].mcp_url, http_client=http), mode=mode, list_roots_callback=roots
            ) as it,
        ):
            return [(await it.call_tool("docs_note", {"text": text})).structured_content for text in "abc"]

    first, _, last = run(talk())
    assert (first["roots"], last["notes"]) == (["file:///sample"], ["a", "b", "c"])


def test_a_folder_that_others_can_enter_is_not_used(tmp_path):
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    with pytest.raises(PermissionError, match="not this user's alone"):
        Workers(tmp_path / "open")


def test_an_agent_is_told_when_its_process_dies_and_workers_end_with_their_parent(tmp_path, notebook):
    with Installation(tmp_path) as site:
        site.apply({"upstreams": {"docs": {"command": notebook, "isolated": True}}, "roles": {"all": {"allow": ["*"]}}})
        key, doomed, workers = site.key("bot", "all"), site.serve(), site.serve("--workers", 2)
        client = RawClient(workers.mcp_url, key, headers={"Connection": "close"})
        note(RawClient(doomed.mcp_url, key), "before")
        with ThreadPoolExecutor(1) as thread:
            held = {"name": "docs_note", "arguments": {"hang": str(tmp_path / "heard")}}
            call = thread.submit(client.rpc, "tools/call", held)
            wait_until((tmp_path / "heard").exists)
            doomed.kill()
            assert "may or may not have taken effect" in call.result(120)["error"]["message"]

        after = client.call("docs_note", text="after")
        assert ("has been lost" in text_of(after), after["structuredContent"]["notes"]) == (True, ["after"])
        later = at_once(20, lambda index: client.call("docs_note", text=str(index)))
        assert {(it["structuredContent"]["pid"], text_of(it)) for it in later} == {
            (after["structuredContent"]["pid"], "")
        }

        os.kill(workers.process.pid, signal.SIGKILL)
        wait_until(lambda: is_free(workers.port))


def is_free(port):
    time.sleep(0.1)
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0
