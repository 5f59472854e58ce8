"""What people stored with a release opens whole. `make_sample.py` says how the samples were made.

If a difference is meant, name it in `samples.EXCUSED`. Never make a released sample again with later code.
"""

import base64
import hmac
import json
import re
import shutil
import sqlite3
from contextlib import closing, contextmanager

import psycopg
import pytest
import yaml

from tests.compatibility import world
from tests.compatibility.samples import RELEASES, assert_none, losses, lost_rows, lost_tools, recorded
from tests.compatibility.world import HERE, HOST, SECRETS, Browser
from tests.support.clients import RawClient, outcome_of, text_of
from tests.support.command import as_json, toolweir
from tests.support.processes import Installation
from tests.support.wire import fetch

pytestmark = [pytest.mark.parametrize("release", RELEASES), pytest.mark.both_databases]
STORED = re.compile(
    r"(actions|agents|approvals|audit|blocks|calls|channels|deliveries|escalations|glossary|groups/mappings|incidents"
    r"|me/connections|profiles|proposals|releases|roles|runs|safeguards|scenes|selection-cases|sessions|tokens"
    r"|upstreams|usage|users)/([^/]+/)?(events/|identities/)?(?<!totals/)(?<!anomalies/)(?<!export/)"
)
"""The REST answers that give back what was stored. The others are worked out, and only their fields are held."""
SQLITE_SCHEMA = (
    "SELECT type, name FROM sqlite_master WHERE type != 'index'",
    'SELECT t.name, c.name, c.type, c."notnull", c.dflt_value, c.pk FROM sqlite_master t, pragma_table_info(t.name) c',
    'SELECT t.name, k."from", k."table" FROM sqlite_master t, pragma_foreign_key_list(t.name) k',
    'SELECT t.name, i."unique", i.partial, (SELECT group_concat(name) FROM pragma_index_info(i.name))'
    " FROM sqlite_master t, pragma_index_list(t.name) i",
)
POSTGRESQL_SCHEMA = (
    "SELECT table_name, column_name, data_type, character_maximum_length, is_nullable, column_default"
    " FROM information_schema.columns WHERE table_schema = 'public'",
    "SELECT tablename, indexdef LIKE 'CREATE UNIQUE%', split_part(indexdef, ' USING ', 2) FROM pg_indexes",
    "SELECT conrelid::regclass::text, pg_get_constraintdef(oid) FROM pg_constraint",
    "SELECT relname, relkind::text FROM pg_class WHERE relkind IN ('r', 'p', 'v')",
    "SELECT tgname FROM pg_trigger WHERE NOT tgisinternal",
)


@contextmanager
def empty_site(release, folder, *, migrated=False):
    sample = json.loads(recorded(release, "sample.json"))
    env = world.environment(folder, at=sample["opened_at"]) | world.NO_JOBS
    with Installation(folder, env=env, migrated=migrated) as site:
        yield site, sample


@contextmanager
def serving(site):
    with world.upstreams() as upstream:
        upstream.tools.append(world.OFFERED_LATER)
        server = site.serve()
        yield server, upstream
        server.stop()
    assert "Traceback" not in server.output, server.output


def test_a_database_is_upgraded_in_place(release, tmp_path):
    with empty_site(release, tmp_path) as (site, sample):
        for name, key in sample["key_files"].items():
            (site.data_dir / name).write_text(key)
        if url := site.env.get("DATABASE_URL"):
            with psycopg.connect(url) as database:
                database.execute(recorded(release, "postgresql.sql"))
        else:
            with closing(sqlite3.connect(site.data_dir / "toolweir.sqlite3")) as database:
                database.executescript(recorded(release, "sqlite.sql"))
        assert_none(lost_since(release, site))
        with Installation(tmp_path / "new") as new:  # Its tables are made in one step, and must be the same.
            assert schema_of(new) ^ schema_of(site) == set()

        with serving(site) as (server, upstream), Browser(server, sample["session"]) as still_signed_in:
            assert_none(lost_answers(server, sample) + lost_pages(still_signed_in, sample))
            carry_on(server, sample, upstream)
            assert_none(losses(sample["metrics"], world.metrics(server, sample["tokens"]["sample-ada"]), "metrics"))


def test_a_backup_is_restored(release, tmp_path):
    with empty_site(release, tmp_path, migrated=True) as (site, sample):
        assert site.run("restore", HERE / "releases" / release / "backup.zip").stderr == ""
        assert_none(lost_since(release, site))
        with serving(site) as (server, upstream):
            carry_on(server, sample, upstream)


def test_an_exported_file_is_applied_and_exported_again(release, tmp_path, transactional_db):
    file = shutil.copy(HERE / "releases" / release / "toolweir.yaml", tmp_path)
    old = yaml.safe_load((tmp_path / "toolweir.yaml").read_text())
    (tmp_path / old["upstreams"]["archive"].pop("catalog")).write_text(json.dumps(world.ARCHIVE))
    sample = json.loads(recorded(release, "sample.json"))
    with world.upstreams():
        toolweir("apply", file, env=SECRETS | {"PATH": world.environment(tmp_path, at=sample["opened_at"])["PATH"]})
    assert_none(losses(old, yaml.safe_load(toolweir("export").stdout), "config"))
    served = as_json("preview", "--role", "lead")["tools"]
    assert_none(lost_tools(sample["tools"]["sample-lead"], served, "sample-lead"))


def schema_of(site):
    """Without the names of indexes and constraints, which tell how each came about."""
    queries = POSTGRESQL_SCHEMA if "DATABASE_URL" in site.env else SQLITE_SCHEMA
    rows = {row for sql in queries for row in site.execute(sql)}
    assert len(rows) > 500
    return rows


def lost_since(release, site):
    site.run("backup", site.folder / "now.zip")
    return lost_rows(HERE / "releases" / release / "backup.zip", site.folder / "now.zip")


def lost_answers(server, sample):
    lost = []
    for path, old in sample["rest"].items():
        if path == "audit/":  # The whole of it is compared below.
            continue
        response = fetch(server, f"/api/v1/{path}", sample["tokens"]["sample-ada"])
        assert response.status_code == 200, (path, response.text)
        new, is_stored = response.json(), bool(STORED.fullmatch(path.partition("?")[0]))
        if path == "audit/?limit=200":  # An upgrade may add entries of its own.
            old, new = ({row["id"]: row for row in it["results"]} for it in (old, new))
        lost += losses(old, new, f"rest/{path}", values=is_stored)
    return lost


def lost_pages(browser, sample):
    """An address that took only a POST, or needed more than its path, must still lead somewhere."""
    now = {path: browser.status_of(path) for path in sample["pages"]}
    return [
        f"{path} gave {was} and gives {'the sign-in page' if now[path][1] else now[path][0]}"
        for path, was in sample["pages"].items()
        if now[path][1] or now[path][0] not in (was, 200)
    ]


def carry_on(server, sample, upstream):
    """Everybody comes back with what they hold, and finishes what they had begun."""
    agents = {name: RawClient(server.mcp_url, key) for name, key in sample["keys"].items()}
    reader, lead, tokens = agents["sample-reader"], agents["sample-lead"], sample["tokens"]
    assert_none([it for name, old in sample["tools"].items() for it in lost_tools(old, agents[name].tools(), name)])
    unpublished = fetch(server, "/api/v1/draft/", tokens["sample-ada"]).json()["changes"]
    assert [change["authors"] for change in unpublished] == [["sample-ada"], ["sample-ben"]]
    assert agents["sample-revoked"].post("tools/list").status_code == 401
    assert outcome_of(agents["sample-frugal"].call("say_back")) == "budget_exceeded"
    assert outcome_of(reader.call("pets_listPets")) == "blocked"

    for agent, tool in ((reader, "say_back"), (reader, "echo"), (reader, "service_echo"), (lead, "own_echo")):
        assert text_of(agent.call(tool, text="still here")) == "still here", tool
    assert outcome_of(reader.call("pets_listOwners")) == "ok"
    assert json.loads(text_of(reader.call("notes_search_notes", owner="me")))["matched"] == 2
    assert outcome_of(RawClient(server.mcp_url, sample["run_token"]).call("say_back")) == "ok"

    approve = f"/api/v1/approvals/{sample['waiting_approval']}/approve/"
    fetch(server, approve, tokens["sample-cleo"], method="POST", json={}).raise_for_status()
    outcomes = [outcome_of(lead.call("notes_delete_note", id=number)) for number in (102, 103, 104)]
    assert outcomes == ["approval_rejected", "ok", "ok"]
    fetch(server, "/api/v1/channels/1/test/", tokens["sample-ada"], method="POST").raise_for_status()

    sent = {path: request.headers for path, request in upstream.requests.items()}
    assert sent["/mcp"]["Authorization"] == f"Bearer {SECRETS['NOTES_TOKEN']}"
    assert sent["/own"]["X-Own-Token"] == world.OWN_TOKEN
    assert sent["/v1/owners"]["X-Key"] == SECRETS["PETS_KEY"]
    assert SECRETS["SERVICE_SECRET"] in base64.b64decode(sent["/token"]["Authorization"].split()[1]).decode()
    assert sent["/hook"]["webhook-signature"] == signature(sample["webhook_secret"], upstream.requests["/hook"])

    oauth = sample["oauth"]
    assert RawClient(server.mcp_url, oauth["access_token"], headers=HOST).names() == reader.names()
    form = {"grant_type": "refresh_token", "client_id": oauth["client_id"], "refresh_token": oauth["refresh_token"]}
    renewed = fetch(server, "/oauth/token/", method="POST", headers=HOST, data=form).raise_for_status().json()
    assert RawClient(server.mcp_url, renewed["access_token"], headers=HOST).names() == reader.names()

    with Browser(server) as cleo, Browser(server) as ben:
        assert cleo.sign_in("sample-cleo").headers["location"] == "/code/"
        cleo.submit("/code/", code=world.one_time_code(sample["second_factor"]))
        ben.submit(sample["link"])
        assert [person.status_of("/approvals/") for person in (cleo, ben)] == [(200, False)] * 2


def signature(secret, request):
    signed = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
    key = base64.b64decode(secret.removeprefix("whsec_"))
    return f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"
