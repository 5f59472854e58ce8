import asyncio
import json

import pytest
from mcp.shared.exceptions import MCPError

from registry.models import Call
from registry.selectors.tools.preview import preview_surface
from registry.services.identity.agents import block
from registry.services.releases.publishing import roll_back
from tests.support.clients import LEGACY, MODERN, run, sdk_client
from tests.support.policy import OPERATOR, add_shared_catalogs, key_for, publish, put

ERAS = pytest.mark.parametrize("era", [MODERN, LEGACY])
MODES = pytest.mark.parametrize("mode", ["auto", "legacy"])


@MODES
def test_the_sdk_client_lists_and_calls(server, published, mode):
    async def use():
        async with sdk_client(server.mcp_url, key_for("reader"), mode=mode) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            with pytest.raises(MCPError, match="Unknown tool: notes_write_note"):
                await client.call_tool("notes_write_note", {"text": "x"})
            return client.protocol_version, names, await client.call_tool("notes_echo", {"text": "hello"})

    version, names, result = run(use())
    assert version == (LEGACY if mode == "legacy" else MODERN)
    assert "notes_echo" in names
    assert "notes_write_note" not in names
    assert result.content[0].text == "hello"
    assert published.calls == [("echo", {"text": "hello"})]


@ERAS
def test_the_served_list_is_the_preview_byte_for_byte(server, era):
    add_shared_catalogs()
    put("roles", "reader", allow=["*:read"])
    put("roles", "lead", allow=["*"], deny=["github:destructive"])
    put("scenes", "jira", tools=["atlassian/jira_*"])
    publish()
    for role, scene in [("reader", None), ("lead", None), ("reader", "jira")]:
        response = server.client(key_for(role), scene=scene, era=era).post("tools/list")
        preview = preview_surface(role, scene)
        assert len(preview.listed) > 20
        assert b'"tools":' + preview.encoded in response.content


@MODES
def test_the_sdk_client_accepts_every_shared_catalog_at_once(server, mode):
    add_shared_catalogs()
    put("roles", "lead", allow=["*"])
    publish()

    async def count():
        async with sdk_client(server.mcp_url, key_for("lead"), mode=mode) as client:
            return len((await client.list_tools()).tools)

    assert run(count()) == 314


def test_a_draft_edit_is_served_only_once_published_and_a_rollback_restores_the_old_text(server, published):
    client = server.client(key_for("reader"))
    before = client.tools()
    put("tools", "notes/echo", description="A <b>|</b> && `{{ x }}` 🙂")
    assert client.tools() == before
    publish()
    assert next(t for t in client.tools() if t["name"] == "notes_echo")["description"] == "A <b>|</b> && `{{ x }}` 🙂"
    roll_back(actor=OPERATOR, number=1)
    assert client.tools() == before


def test_scenes_only_narrow(server, published):
    put("scenes", "writing", tools=["notes/write_*", "notes/echo"])
    put("scenes", "waiting", tools=["notes/slow", "notes/echo"])
    publish()
    assert server.client(key_for("lead"), scene="writing").names() == ["notes_echo", "notes_write_note"]
    assert server.client(key_for("reader"), scene="writing").names() == ["notes_echo"]
    bound = key_for("lead", scene="writing")
    assert server.client(bound).names() == ["notes_echo", "notes_write_note"]
    assert server.client(bound, scene="waiting").names() == ["notes_echo"]
    assert server.client(bound, scene="missing").post("tools/list").status_code == 404


@ERAS
@pytest.mark.parametrize("name", ["notes_write_note", "write_note", "Notes_Write_Note", "notes/write_note"])
def test_a_hidden_tool_is_one_that_never_existed(server, published, era, name):
    block(actor=OPERATOR, kind="tool", target="notes/write_note")
    client = server.client(key_for("reader"), era=era)
    hidden = client.rpc("tools/call", {"name": name, "arguments": {"text": "x"}})["error"]
    absent = client.rpc("tools/call", {"name": "nothing", "arguments": {"text": "x"}})["error"]
    assert json.dumps(hidden) == json.dumps(absent).replace("nothing", name)
    assert published.calls == []
    assert list(Call.objects.values_list("outcome", "tool_key")) == [("unknown_tool", "")] * 2


@ERAS
def test_a_header_that_names_an_allowed_tool_does_not_carry_a_hidden_one(server, published, era):
    params = {"name": "notes_write_note", "arguments": {"text": "x"}}
    reply = server.client(key_for("reader"), era=era).rpc("tools/call", params, headers={"Mcp-Name": "notes_echo"})
    assert "error" in reply
    assert published.calls == []


def test_a_legacy_client_hears_of_a_publish(server, published):
    async def listen():
        heard = asyncio.Queue()
        async with sdk_client(server.mcp_url, key_for("reader"), mode="legacy", message_handler=heard.put):
            streams = server.application.endpoint.runtime.streams
            while not streams._open:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            put("tools", "notes/echo", description="New words.")
            publish()
            return (await asyncio.wait_for(heard.get(), 120)).method

    assert run(listen()) == "notifications/tools/list_changed"


def test_a_modern_client_hears_of_a_publish(server, published):
    async def listen():
        async with (
            sdk_client(server.mcp_url, key_for("reader")) as client,
            client.listen(tools_list_changed=True) as events,
        ):
            put("tools", "notes/echo", name="repeat")
            publish()
            await asyncio.wait_for(anext(aiter(events)), 120)
            return [tool.name for tool in (await client.list_tools()).tools]

    assert "repeat" in run(listen())
