"""Records a release: an installation that its own code made, and its public surface.

    git worktree add ../released TAG && make -C ../released install
    scripts/with-services --no-redis .venv/bin/python -m tests.compatibility.make_sample ../released

It writes tests/compatibility/releases/VERSION/, which the tests find by themselves. For a new release, first add what
is new to policy.yaml and to the steps below. All the data is sample data, and every key in it is for these tests only.
"""

import base64
import gzip
import hashlib
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import yaml

from tests.compatibility import world
from tests.compatibility.world import HERE, ORIGIN, PASSWORD, SECRETS, Browser
from tests.support.clients import LEGACY, RawClient, outcome_of
from tests.support.processes import ROOT, Installation
from tests.support.runs import Caller
from tests.support.upstreams.fake import wait_until
from tests.support.wire import fetch

# A month apart, so that there is a finished monthly report.
BEGUN, RESUMED, OPENED = "2026-10-20T09:00:00+00:00", "2026-11-10T09:00:00+00:00", "2026-11-10T09:10:00+00:00"
PEOPLE = {"sample-ada": ["admin", "finance"], "sample-ben": ["editor"], "sample-cleo": ["reviewer", "finance"]}
AGENTS = {
    "sample-reader": {"role": "reader", "user": "sample-ada"},
    "sample-lead": {"role": "lead", "user": "sample-ben"},
    "sample-searcher": {"role": "searcher"},
    "sample-browser": {"role": "reader", "scene": "browsing", "expires_at": "2027-06-01T00:00:00Z"},
    "sample-orchestrator": {"role": "worker", "orchestrator": True},
    "sample-frugal": {"role": "reader"},
    "sample-revoked": {"role": "reader"},
}
NAMES = {
    "upstreams": "notes",
    "connections": "own",
    "roles": "reader",
    "suggestions": "reader",
    "scenes": "browsing",
    "profiles": "careful",
    "actions": "message",
    "agents": "sample-frugal",
    "glossary": "SLA",
    "users": "sample-ada",
    "reports": "2026-10",
    "changes": "notes/pin_note",
}
"""What stands for a name in an address, by the part before it."""


class Maker:
    def __init__(self, site, upstream):
        self.site, self.upstream = site, upstream
        self.sample = {"opened_at": OPENED, "tokens": {}, "keys": {}}

    def rest(self, method, path, body=None, *, by="sample-ada", **options):
        response = fetch(self.server, f"/api/v1/{path}", self.sample["tokens"][by], method=method, json=body, **options)
        assert response.is_success, (path, response.text)
        return response.json() if response.content else None

    def agent(self, name, **options):
        return RawClient(self.server.mcp_url, self.sample["keys"][name], **options)

    def publish(self, note):
        self.rest("POST", "releases/", {"digest": self.rest("GET", "draft/")["digest"], "note": note})

    def propose(self):
        proposal = self.rest("POST", "proposals/", {"digest": self.rest("GET", "draft/")["digest"], "note": "Sample."})
        return f"proposals/{proposal['id']}/"

    def set_up(self):
        self.site.apply((HERE / "policy.yaml").read_text(), env=SECRETS)
        self.site.run("user", "create", "sample-ada", "--group", "admin", "--password-stdin", input=PASSWORD)
        self.sample["tokens"]["sample-ada"] = self.site.run("token", "create", "sample-ada").stdout.strip()
        self.server = self.site.serve()
        for name, groups in PEOPLE.items():
            body = {"groups": groups, "roles": ["reader"], "email": f"{name}@example.com"}
            if name == "sample-ada":
                self.rest("PATCH", f"users/{name}/", body)
            else:
                self.rest("POST", "users/", body | {"username": name, "password": PASSWORD})
                self.sample["tokens"][name] = self.site.run("token", "create", name, "--label", "CI").stdout.strip()
        self.rest("POST", "users/", {"username": "sample-left", "groups": ["viewer"]})
        self.rest("PATCH", "users/sample-left/", {"active": False})
        self.rest("POST", "users/sample-ada/identities/", {"upstream": "notes", "handle": "ada.s", "name": "Ada"})
        self.rest("POST", "groups/mappings/", {"provider_group": "staff", "groups": ["viewer"], "roles": ["reader"]})
        self.rest("PUT", "me/connections/own/", {"token": world.OWN_TOKEN}, by="sample-ben")
        for name, body in AGENTS.items():
            made = self.rest("POST", "agents/", {"name": name, **body})
            self.sample["keys"][name] = made["key"]
        self.rest("POST", f"agents/{made['id']}/revoke/")
        hook = self.rest("POST", "channels/", {"name": "hook", "kind": "webhook", "url": f"{ORIGIN}/hook"})
        self.sample["webhook_secret"] = hook["secret"]
        self.rest("POST", "channels/", {"name": "chat", "kind": "slack", "url": f"{ORIGIN}/broken-hook"})
        self.agent("sample-reader").call("say_back", text="in the month before")

    def release(self):
        self.rest("PATCH", "tools/notes/fail/", {"description": "Always fails."}, by="sample-ben")
        self.publish("Say what fail does")
        self.rest("POST", "releases/1/rollback/", {"note": "Not yet"})
        self.rest("POST", "draft/discard/", {})
        self.rest("PUT", "upstreams/archive/catalog/", world.ARCHIVE)
        self.rest("PATCH", "tools/archive/find_old/", {"effect": "read"})
        self.rest("POST", f"{self.propose()}approve/", {"reason": "Sample reason."}, by="sample-cleo")

    def call(self):
        reader = self.agent("sample-reader", era=LEGACY)
        reader.initialize()
        reader.call("say_back", text='nul \x00, "quotes", 漢字 and a line\nbreak')
        for name in ("notes_fail", "pets_listOwners", "service_echo", "echo"):
            reader.call(name)
        reader.call("notes_search_notes", owner="me")
        reader.call("notes_get_note", id="not a number")
        reader.rpc("tools/call", {"name": "never_existed"})
        for label in ("Find the owners", "Find them again"):
            walker = self.agent("sample-reader", headers={"X-Toolweir-Session": label})
            walker.call("notes_list_notes")
            for number in range(101, 113):
                walker.call("notes_get_note", id=number)
        for _ in range(4):
            reader.call("say_back", text="again")
        outcomes = [outcome_of(self.agent("sample-frugal").call("say_back", text=text)) for text in "abc"]
        assert outcomes == ["ok", "ok", "budget_exceeded"]
        self.rest("POST", "findings/analyze/")
        self.rest(
            "POST", "selection-cases/", {"role": "reader", "request": "List my notes", "tool": "notes/list_notes"}
        )
        run = self.rest("POST", "selection-runs/", {})
        wait_until(lambda: self.rest("GET", f"selection-runs/{run['id']}/")["status"] == "done", 60)

    def approve(self):
        """Deleting 101 was carried out, 102 rejected, 103 is approved and unused, and 104 waits."""
        lead = self.agent("sample-lead")
        held = [lead.call("notes_delete_note", id=number)["_meta"]["toolweir/approval"] for number in range(101, 105)]
        for request, verdict in zip(held, ("approve", "reject", "approve"), strict=False):
            self.rest("POST", f"approvals/{request}/{verdict}/", {"reason": "Sample reason."}, by="sample-cleo")
        assert outcome_of(lead.call("notes_delete_note", id=101)) == "ok"
        halfway = lead.call("notes_write_note", text="Sample", size=2000)["_meta"]["toolweir/approval"]
        self.rest("POST", f"approvals/{halfway}/approve/", {}, by="sample-cleo")
        self.sample["waiting_approval"] = held[-1]

    def run(self):
        boss = Caller(self.server.url, self.sample["keys"]["sample-orchestrator"])
        done, going, asking = boss.start(), boss.start(name="going"), boss.start(name="asking")
        done.fork().use(model_tokens=1200, cost=0.25)
        done.hand_off("message", {"text": "Sample"}, key="sample-idempotency-key")
        done.checkpoint("halfway", {"seen": [1, 2]})
        done.post(f"{done.path}finish/", {"reason": "Done."})
        going.mcp.call("say_back", text="in a run")
        self.sample["run_token"] = going.mcp.key
        asking.clarify()
        asking.clarify(question="Which one, again?")

    def sign_in(self):
        with Browser(self.server) as cleo:
            cleo.sign_in("sample-cleo")
            key = re.search(r'id="key">(\w+)', cleo.get("/account/second-factor/").text)[1]
            assert cleo.submit("/account/second-factor/", code=world.one_time_code(key)).is_redirect
            # The code's step is by the real clock, and must not stand in the way on a machine that is set earlier.
            self.site.execute("UPDATE registry_secondfactor SET last_step = 1")
            self.sample["second_factor"] = key
        with Browser(self.server) as ada:
            ada.sign_in("sample-ada")
            self.sample["session"] = ada.cookies["toolweir_session"]
            back, verifier = "http://127.0.0.1:1/callback", "sample-verifier-" * 4
            about = {"client_name": "Sample client", "redirect_uris": [back], "token_endpoint_auth_method": "none"}
            client = {"client_id": ada.post("/oauth/register/", json=about).json()["client_id"], "redirect_uri": back}
            challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
            asked = {"response_type": "code", "code_challenge": challenge, "code_challenge_method": "S256"}
            query = urlencode(client | asked | {"resource": f"{world.PUBLIC_URL}/mcp"})
            allowed = ada.submit(f"/oauth/authorize/?{query}", allow="1", role="reader")
            code = dict(parse_qsl(urlsplit(allowed.headers["location"]).query))["code"]
            form = client | {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
            self.sample["oauth"] = client | ada.post("/oauth/token/", data=form).raise_for_status().json()
        self.sample["link"] = urlsplit(self.rest("POST", "users/sample-ben/link/")["url"]).path

    def leave_work_undone(self):
        self.rest("POST", "blocks/", {"kind": "tool", "target": "pets/listPets", "reason": "Sample reason."})
        self.upstream.tools.append(world.OFFERED_LATER)
        self.rest("POST", "upstreams/notes/sync/")
        self.rest("PATCH", "tools/notes/get_note/", {"description": "An edit that is not published."}, by="sample-ben")
        self.rest("PATCH", "roles/worker/", {"allow": ["notes:read", "notes:write"]})
        self.propose()
        wait_until(lambda: self.site.execute("SELECT 1 FROM registry_monthlyreport"))
        wait_until(lambda: not self.site.execute("SELECT 1 FROM registry_delivery WHERE attempted_at IS NULL"), 60)

    def observe(self, pages):
        """What the installation answers, with no job running."""
        keys = self.sample["keys"].keys() - {"sample-revoked"}
        self.sample["tools"] = {name: self.agent(name).tools() for name in sorted(keys)}
        paths = self.rest("GET", "schema/")["paths"]
        reads = [filled(path.removeprefix("/api/v1/")) for path, methods in paths.items() if "get" in methods]
        self.sample["rest"] = {}
        for path in [*reads, "preview/?role=lead&draft=true", "preview/materials/?role=lead", "audit/?limit=200"]:
            response = fetch(self.server, f"/api/v1/{path}", self.sample["tokens"]["sample-ada"])
            if response.is_success and response.headers["content-type"] == "application/json":
                self.sample["rest"][path] = response.json()
        with Browser(self.server, self.sample["session"]) as ada:
            self.sample["pages"] = {path: ada.status_of(path)[0] for path in map(filled, pages)}
        self.agent("sample-reader").call("say_back")
        self.agent("sample-revoked").post("tools/list")
        self.sample["metrics"] = world.metrics(self.server, self.sample["tokens"]["sample-ada"])


def filled(pattern):
    def value(match):
        before, part = match[1], match[2]
        if re.search("int:|{id}|{number}", part):
            return f"{before}/1"
        return f"{before}/{NAMES.get(before, 'notes/echo' if 'key' in part else 'sample')}"

    return re.sub(r"([\w-]+)/(<[^>]+>|{[^}]+})", value, pattern)


def entry_points(checkout):
    services = yaml.safe_load((checkout / "docker-compose.yml").read_text())["services"]
    image = " ".join(json.loads(re.search(r"^CMD (.+)", (checkout / "Dockerfile").read_text(), re.M)[1]))
    example = yaml.safe_load((checkout / "examples/toolweir.yaml").read_text())["upstreams"]["tracker"]["command"]
    return [image, *(it["command"] for it in services.values() if "build" in it), " ".join(example)]


def write(path, text):
    here = (f"{tempfile.gettempdir()}/tmp", f"{Path.home()}/", f"{ROOT.parent}/")
    assert not any(folder in text for folder in here), f"{path.name} would hold a path of this machine"
    path.write_bytes(gzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text.encode())


def main(checkout, scratch):
    python = checkout / ".venv/bin/python"
    released = partial(Installation, command=[python, "-m", "console"], migrated=False)
    with released(scratch / "site", sqlite=True, env=world.environment(scratch, at=BEGUN)) as site:
        folder = HERE / "releases" / site.run("--version").stdout.split()[-1]
        folder.mkdir(exist_ok=True)
        surface = json.loads(subprocess.check_output([python, HERE / "surface.py"], cwd=checkout, env=site.env))
        with world.upstreams() as upstream:
            maker = Maker(site, upstream)
            maker.set_up()
            maker.server.stop()
            site.env |= world.environment(scratch, at=RESUMED)
            maker.server = site.serve()
            for step in (maker.release, maker.call, maker.approve, maker.run, maker.sign_in, maker.leave_work_undone):
                step()
            maker.server.stop()

            (folder / "backup.zip").unlink(missing_ok=True)
            site.run("backup", folder / "backup.zip")
            write(folder / "toolweir.yaml", site.run("export").stdout)
            with closing(sqlite3.connect(site.data_dir / "toolweir.sqlite3")) as database:
                write(folder / "sqlite.sql.gz", "\n".join(database.iterdump()))
            maker.sample["key_files"] = {path.name: path.read_text() for path in site.data_dir.glob("*.key")}
            sessions = site.execute("SELECT * FROM django_session")

            maker.server = site.serve(env=world.environment(scratch, at=OPENED) | world.NO_JOBS)
            maker.observe(surface.pop("pages"))

    with released(scratch / "postgres", env=world.environment(scratch, at=RESUMED)) as site:
        site.run("restore", folder / "backup.zip")
        for key, data, expiry in sessions:
            site.execute(f"INSERT INTO django_session VALUES ('{key}', '{data}', '{expiry}+00')")
        options = ["--no-owner", "--no-privileges", "--rows-per-insert=100", site.env["DATABASE_URL"]]
        dump = subprocess.check_output([shutil.which("pg_dump"), *options], text=True)
        write(folder / "postgresql.sql.gz", re.sub(r"^\\(un)?restrict \w+$", "", dump, flags=re.M))
    write(folder / "sample.json.gz", json.dumps(maker.sample))
    write(folder / "surface.json.gz", json.dumps(surface | {"entry_points": entry_points(checkout)}, indent=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
