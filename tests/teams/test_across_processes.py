import httpx2
import pytest

from tests.support.clients import RawClient, at_once, outcome_of
from tests.support.processes import Installation
from tests.support.upstreams.fake import wait_until

pytestmark = pytest.mark.both_databases


def test_two_processes_share_a_teams_budget_and_both_see_a_grant_end(tmp_path, upstream):
    roles = {"one": {"allow": ["*"]}, "two": {"allow": ["*"]}, "guest": {}}
    team = {"upstreams": ["notes"], "roles": ["one", "two"], "budget": {"calls": 15, "per": "month"}}
    with Installation(tmp_path) as site:
        site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": roles, "teams": {"payments": team}})
        keys = {role: site.key(role, role) for role in roles}
        asker, owner = site.token("sample-asker", "editor"), site.token("sample-owner", "reviewer")
        servers = [site.serve(), site.serve()]
        clients = [RawClient(it.mcp_url, keys[role]) for it in servers for role in ("one", "two")]
        results = at_once(48, lambda index: outcome_of(clients[index % 4].call("notes_echo", text=str(index))))
        assert (len(upstream.calls), results.count("ok"), results.count("budget_exceeded")) == (15, 15, 33)

        def post(token, address, **body):
            url, headers = f"{servers[0].url}/api/v1/access-requests/{address}", {"Authorization": f"Bearer {token}"}
            return httpx2.post(url, headers=headers, json=body, trust_env=False, timeout=None).raise_for_status().json()

        def grant(tool, **more):
            post(owner, f"{post(asker, '', role='guest', tool=tool, reason='Sample', **more)['id']}/approve/")

        grant("notes/big")
        grant("notes/echo", seconds=2)
        guests = [RawClient(it.mcp_url, keys["guest"]) for it in servers]
        wait_until(lambda: [it.names() for it in guests] == [["notes_big"]] * 2)
