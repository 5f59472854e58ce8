"""PostgreSQL behind PgBouncer in transaction mode."""

from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support.clients import RawClient, at_once, outcome_of
from tests.support.pages import fields
from tests.support.processes import Installation, free_port
from tests.support.wire import fetch

pytestmark = pytest.mark.postgres

# DISCARD ALL after each transaction makes certain what a busy pool makes likely: nothing is kept for the next one.
SETTINGS = """
[databases]
* = host={it.hostname} port={it.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = transaction
default_pool_size = 2
server_reset_query_always = {resets}
"""


def test_commands_calls_pages_and_backups_work_through_a_pool_of_two(programs, tmp_path, upstream):
    with Installation(tmp_path, migrated=False) as site:
        direct, users = urlsplit(site.env["DATABASE_URL"]), programs.folder / "users"
        users.write_text(f'"{direct.username}" "{direct.password}"')

        def pooled(resets):
            settings = SETTINGS.format(it=direct, port=(port := free_port()), users=users, resets=resets)
            programs.start(port, ["pgbouncer"], settings, refuses_root=True)
            netloc = f"{direct.username}:{direct.password}@127.0.0.1:{port}"
            return {"DATABASE_URL": direct._replace(netloc=netloc).geturl()}

        keeping, resetting = pooled(0), pooled(1)
        at_once(3, lambda *_: site.run("user", "list", env=keeping))
        here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        assert site.execute(f"SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND {here}") == [(0,)]

        site.env |= resetting
        site._may_fork = True
        role = {"allow": ["*"], "budget": {"calls": 12, "per": "day"}}
        site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": {"lead": role}})
        key, token, server = site.key("bot", "lead"), site.token("sample-admin"), site.serve()
        calls = at_once(16, lambda number: RawClient(server.mcp_url, key).call("notes_echo", text=str(number)))
        assert sorted(map(outcome_of, calls)) == ["budget_exceeded"] * 4 + ["ok"] * 12
        assert fetch(server, "/api/v1/usage/", token).status_code == 200

        link = site.run("user", "link", "sample-admin").stdout.strip()
        with httpx2.Client(base_url=server.url, trust_env=False, follow_redirects=True, timeout=60) as browser:
            invitation = urlsplit(link).path
            browser.post(invitation, data=fields(browser.get(invitation)))
            pages = [browser.get(it) for it in ("/", "/usage/", "/budgets/", "/sessions/", "/findings/")]
        assert [(it.status_code, it.history) for it in pages] == [(200, [])] * 5
        site.run("backup", tmp_path / "backup.zip")
        assert "Traceback" not in server.output
