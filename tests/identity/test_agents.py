import json
import shlex
import tomllib
from datetime import timedelta

import pytest
from django.utils import timezone

from console.client_settings import client_settings
from registry.encryption import token_hash
from registry.models import Agent, Block
from tests.support import records

pytestmark = pytest.mark.django_db


@pytest.fixture
def admin():
    records.publish_notes()
    return records.client_of(records.person("ada"))


def listed(client, **query):
    return [agent.name for agent in client.get("/agents/", query).context["page"].rows]


def test_a_key_is_shown_once_with_a_setting_for_each_client(admin):
    page = admin.post("/agents/add/", {"name": "bot", "role": "reader", "username": "ada", "expires": "7"})
    key, agent = page.context["key"], Agent.objects.get()
    assert (agent.key_hash, agent.user.username) == (token_hash(key), "ada")
    assert timedelta(days=6) < agent.expires_at - timezone.now() <= timedelta(days=7)
    assert page.text.count(key) == 7
    assert "sees 1 tool," in page.text
    assert key not in admin.get(f"/agents/{agent.pk}/").text


def test_each_clients_setting_parses_in_its_own_format():
    url, bearer = "http://[2001:db8::1]:8000/mcp", "Bearer twk_a-b"
    texts = {setting.client: setting.text for setting in client_settings(url, "twk_a-b")}
    remote = {"url": url, "headers": {"Authorization": bearer}}
    assert shlex.split(texts["Claude Code"])[-3:] == [url, "--header", f"Authorization: {bearer}"]
    assert json.loads(texts["Cursor"])["mcpServers"]["toolweir"] == remote
    assert json.loads(texts["VS Code"])["servers"]["toolweir"] == {"type": "http", **remote}
    assert tomllib.loads(texts["Codex"])["mcp_servers"]["toolweir"] == {"url": url, "http_headers": remote["headers"]}
    assert json.loads(texts["Gemini CLI"])["mcpServers"]["toolweir"] == {"type": "http", **remote}
    desktop = json.loads(texts["Claude Desktop"])["mcpServers"]["toolweir"]
    assert {url, "--allow-http"} <= set(desktop["args"])
    assert desktop["env"] == {"TOOLWEIR_AUTH": bearer}


@pytest.mark.parametrize("name", ["bot", "<b>", "a\x00"])
@pytest.mark.both_databases
def test_a_name_that_cannot_be_used_is_marked(admin, name):
    records.agent("bot")
    page = admin.post("/agents/add/", {"name": name, "role": "reader"})
    assert (page.status_code, list(page.context["form"].errors)) == (422, ["name"])


def test_a_key_for_an_unpublished_role_says_that_it_sees_nothing(admin):
    records.add_role("later", "*")
    assert "sees no tools" in admin.post("/agents/add/", {"name": "bot", "role": "later"}).text


def test_a_key_is_expired_extended_and_revoked(admin):
    url = f"/agents/{records.agent().pk}/"
    admin.post(url, {"expires": "0"})
    assert (listed(admin, status="active"), listed(admin, status="expired")) == ([], ["bot"])
    admin.post(url, {"expires": "never"})
    assert listed(admin, status="active") == ["bot"]
    admin.post(f"{url}revoke/")
    assert (listed(admin), listed(admin, status="revoked")) == ([], ["bot"])


def test_the_page_of_a_revoked_key_cannot_touch_a_new_key_of_the_same_name(admin):
    url = f"/agents/{records.agent().pk}/"
    admin.post(f"{url}revoke/")
    successor = records.agent()
    admin.post(f"{url}revoke/")
    assert "already revoked" in admin.post(url, {"expires": "0"}).text
    successor.refresh_from_db()
    assert successor.status == "active"


@pytest.mark.parametrize(("kind", "target"), [("tool", "notes/read"), ("upstream", "notes"), ("agent", "bot")])
def test_a_block_is_placed_and_lifted(admin, kind, target):
    records.agent()
    assert f'value="{target}"' in admin.get("/blocks/", {"kind": kind}).text
    page = admin.post("/blocks/", {"kind": kind, "target": target, "reason": "<i>leaks</i>"}, follow=True)
    assert list(Block.objects.values_list("kind", "target")) == [(kind, target)]
    assert "&lt;i&gt;leaks" in page.text
    admin.post("/blocks/lift/", {"kind": kind, "target": target})
    assert not Block.objects.exists()


def test_a_misspelt_target_gets_the_nearest_name(admin):
    page = admin.post("/blocks/", {"kind": "tool", "target": "notes/raed"})
    assert "Did you mean 'notes/read'?" in page.context["form"].errors["target"][0]


def test_an_editor_reads_agents_and_blocks_but_changes_neither(admin):
    url, editor = f"/agents/{records.agent().pk}/", records.client_of(records.person("ben", "editor"))
    assert "Revoke the key" not in editor.get(url).text
    assert editor.post(url, {"expires": "0"}).status_code == 403
    assert editor.post("/blocks/", {"kind": "agent", "target": "bot"}).status_code == 403


def test_queries_do_not_grow_with_agents(admin):
    records.agent()
    few = records.query_count(admin, "/agents/")
    for number in range(8):
        records.session(agent=records.agent(f"bot{number}", username="ada"))
    assert records.query_count(admin, "/agents/") == few
    assert listed(admin, q="BOT3 ada") == ["bot3"]
