from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support.clients import RawClient, at_once, outcome_of, text_of
from tests.support.pages import fields, words
from tests.support.processes import Installation
from tests.support.upstreams.fake import wait_until

pytestmark = pytest.mark.both_databases


@pytest.fixture
def site(tmp_path, upstream):
    with Installation(tmp_path, env={"TOOLWEIR_APPROVAL_WAIT": "0"}) as site:
        site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": {"lead": {"allow": ["*"]}}})
        site.agent_key, site.reviewer = site.key("bot", "lead"), site.token("sample-reviewer", "admin")
        yield site


def api(site, server, method, path):
    headers = {"Authorization": f"Bearer {site.reviewer}"}
    body = {} if method == "POST" else None
    url = f"{server.url}/api/v1/{path}"
    response = httpx2.request(method, url, headers=headers, json=body, trust_env=False, timeout=60)
    return response.raise_for_status().json()


def console_page(site, server, path):
    link = urlsplit(api(site, server, "POST", "users/sample-reviewer/link/")["url"]).path
    with httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as browser:
        browser.post(link, data=fields(browser.get(link)))
        return words(browser.get(path).raise_for_status())


def delete(site, server):
    return RawClient(server.mcp_url, site.agent_key).call("notes_delete_note", id=1)


def approve(site, server):
    [request] = wait_until(lambda: api(site, server, "GET", "approvals/?status=pending")["results"])
    api(site, server, "POST", f"approvals/{request['id']}/approve/")
    return request["id"]


def test_fifty_retries_over_two_processes_reach_the_upstream_once(site, upstream):
    servers = [site.serve(), site.serve()]
    assert outcome_of(delete(site, servers[0])) == "approval_pending"
    approve(site, servers[1])
    results = at_once(50, lambda index: delete(site, servers[index % 2]))
    assert upstream.calls == [("delete_note", {"id": 1})]
    assert [result["content"][0]["text"] for result in results] == ["deleted"] * 50
    assert sum(result["_meta"].get("toolweir/replay", False) for result in results) == 49


def test_a_call_held_by_one_process_is_approved_on_another_and_a_kill_leaves_it_unknown(site, upstream):
    upstream.handlers["delete_note"] = lambda call: call.wait(60)
    holder, other = site.serve(env={"TOOLWEIR_APPROVAL_WAIT": "45"}), site.serve()
    with ThreadPoolExecutor(1) as thread:
        held = thread.submit(delete, site, holder)
        request = approve(site, other)
        wait_until(lambda: upstream.calls)
        holder.kill()
        assert isinstance(held.exception(), httpx2.TransportError)

    assert [call["outcome"] for call in api(site, other, "GET", "calls/")["results"]] == ["unknown"]
    assert api(site, other, "GET", f"approvals/{request}/")["outcome"] == "unknown"
    assert "Outcomeunknown" in console_page(site, other, f"/approvals/{request}/")
    assert "outcome is unknown" in text_of(delete(site, other))
    assert len(upstream.calls) == 1
