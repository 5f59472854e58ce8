import json
import stat
import zipfile

import pytest

from tests.support.clients import RawClient, outcome_of, text_of
from tests.support.processes import Installation
from tests.support.wire import fetch

ODD = 'nul \x00, "quotes", 漢字 and a line\nbreak'


def tables(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name != "manifest.json"]
        return {name: sorted(archive.read(name).splitlines()) for name in names}


@pytest.mark.both_databases
def test_an_installation_on_sqlite_moves_whole_into_a_new_database(tmp_path, upstream):
    """With the tests on PostgreSQL, that is the new database."""
    notes = {"url": upstream.url, "headers": {"Authorization": "Bearer ${SAMPLE}"}}
    roles = {"lead": {"allow": ["*"], "budget": {"calls": 3, "per": "month"}}}
    env, file, again = {"TOOLWEIR_APPROVAL_WAIT": "0"}, tmp_path / "first.zip", tmp_path / "second.zip"
    with Installation(tmp_path / "old", env=env, sqlite=True) as old:
        old.apply({"upstreams": {"notes": notes}, "roles": roles}, env={"SAMPLE": "sample-secret"})
        key, token = old.key("bot", "lead"), old.token("sample-admin")
        client = RawClient(old.serve().mcp_url, key)
        client.call("notes_echo", text=ODD)
        held = client.call("notes_delete_note", id=1)["_meta"]["toolweir/approval"]
        old.run("backup", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    with Installation(tmp_path / "new", env=env, migrated=False) as new:
        assert new.run("restore", file).stderr == ""
        new.run("backup", again)
        before, after = tables(file), tables(again)
        changed = {name for name in before if before[name] != after[name]}
        assert changed == {"tables/registry.auditentry.jsonl", "tables/registry.state.jsonl"}
        assert set(before["tables/registry.auditentry.jsonl"]) < set(after["tables/registry.auditentry.jsonl"])

        server = new.serve()
        client = RawClient(server.mcp_url, key)
        assert fetch(server, "/api/v1/calls/?tool=notes_echo", token).json()["results"][0]["arguments"] == {"text": ODD}
        fetch(server, f"/api/v1/approvals/{held}/approve/", token, method="POST", json={}).raise_for_status()
        assert text_of(client.call("notes_delete_note", id=1)) == "deleted"
        assert [outcome_of(client.call("notes_echo", text="hi")) for _ in range(2)] == ["ok", "budget_exceeded"]
        assert upstream.headers[-1]["Authorization"] == "Bearer sample-secret"


@pytest.mark.sqlite
def test_nothing_is_overwritten_and_a_damaged_or_newer_backup_restores_nothing(site, tmp_path):
    file, cut, partial, newer = (tmp_path / name for name in ("whole", "cut", "partial", "newer"))
    site.execute("INSERT INTO django_session VALUES ('sample-cookie', '', '2999-01-01')")
    site.run("backup", file, "--without-keys")
    assert "sample-cookie" not in str(tables(file))
    assert "already exists" in site.run("backup", file, check=False).stderr
    assert "in use" in site.run("restore", file, check=False).stderr

    cut.write_bytes(file.read_bytes()[:-100])
    with zipfile.ZipFile(file) as whole, zipfile.ZipFile(partial, "w") as some, zipfile.ZipFile(newer, "w") as later:
        manifest = json.loads(whole.read("manifest.json"))
        later.writestr("manifest.json", json.dumps(manifest | {"migrations": [["registry", "9999_later"]]}))
        for name in set(whole.namelist()) - {"tables/registry.usage.jsonl"}:
            some.writestr(name, whole.read(name))
    assert manifest["encryption_keys"] == []
    with Installation(tmp_path / "new") as new:
        assert "is empty" in new.run("backup", tmp_path / "nothing", check=False).stderr
        assert not (tmp_path / "nothing").exists()
        for bad, code, says in ((cut, 2, "not a whole file"), (partial, 2, "not a whole file"), (newer, 1, "newer")):
            done = new.run("restore", bad, check=False)
            assert (done.returncode, says in done.stderr) == (code, True), done.stderr
        assert new.execute("SELECT * FROM registry_agent") == []
        new.run("restore", file)
        assert new.execute("SELECT name FROM registry_agent") == [("bot",)]
