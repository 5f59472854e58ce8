"""Toolweir and its demo as they are installed, away from the checkout and without the development tools."""

import re
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import httpx2
import pytest

from console.sample.stories.playing import STORIES
from tests.support.clients import RawClient, outcome_of, text_of
from tests.support.pages import elements, fields, words
from tests.support.processes import ROOT, Installation, Server
from tests.support.upstreams.fake import wait_until


def uv(*arguments):
    done = subprocess.run([ROOT / "scripts/uv", *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    uv("build", "--wheel", "--out-dir", folder)
    return next(folder.glob("*.whl"))


def test_an_install_from_git_has_every_file_of_the_wheel(wheel, tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    source = f"toolweir @ git+{ROOT.as_uri()}"
    uv("pip", "install", "--no-config", "--no-deps", "--python", sys.executable, "--target", tmp_path, source)
    status = subprocess.check_output(["git", "status", "--porcelain", "-z", "-uall"], cwd=ROOT, text=True)
    uncommitted = {f"{folder}{entry[3:]}" for entry in status.split("\0") for folder in ("", "console/")}
    with zipfile.ZipFile(wheel) as archive:
        assert [name for name in set(archive.namelist()) - uncommitted if not (tmp_path / name).exists()] == []
    assert (tmp_path / "bin/toolweir").exists()


@pytest.fixture
def installed(wheel, tmp_path):
    locked, python = tmp_path / "locked.txt", tmp_path / "venv/bin/python"
    locked.write_text(uv("export", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes"))
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--no-config", "--python", python, "--constraint", locked, wheel)
    return python.with_name("toolweir")


def assert_has_styles_and_scripts(browser, home):
    page = browser.get(home.join("/tools/")).raise_for_status().text
    assets = [browser.get(home.join(path)) for path in re.findall(r'(?:href|src)="(/static/[^"]+)"', page)]
    assert "tracker_" in page
    assert {answer.status_code for answer in assets} == {200}
    assert {"text/css", "text/javascript"} <= {it.headers["content-type"].split(";")[0] for it in assets}


def start_demo(command, site, stories=()):
    env = {name: value for name, value in site.env.items() if not name.startswith("PYTHON")}
    demo = Server(["demo", "--port", "0"], env=env, folder=site.folder, command=[command])
    site.servers.append(demo)
    for story in stories:
        demo.wait_for(f"playing: {story}")
    demo.wait_for(r"Stop with Ctrl\+C")
    *_, url, _, header = shlex.split(re.search("claude mcp add .*", demo.output)[0])
    return demo, RawClient(url, header.removeprefix("Authorization: Bearer "))


def approve_the_waiting_deletion(demo):
    """The sample agent comes back by itself, and the task that the dry run named is deleted."""
    with httpx2.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        home = browser.get(re.search(r"http://\S+/sign-in/\S+", demo.output)[0]).url
        links = elements(browser.get(home.join("/approvals/")), "a")
        pages = (browser.get(home.join(link["href"])) for link in links if link.get("id", "").startswith("request-"))
        page = next(page for page in pages if "filed twice" in page.text)
        assert '"deleted": false' in words(page)
        browser.post(page.url, data=fields(page) | {"decision": "approve"})
        wait_until(lambda: '"deleted": true' in words(browser.get(page.url)))


def test_the_installed_demo_signs_the_visitor_in_serves_their_client_and_survives_a_restart(installed, tmp_path):
    with Installation(tmp_path / "elsewhere", migrated=False) as site:

        def rows(sql):
            with closing(sqlite3.connect(site.data_dir / "demo/toolweir.sqlite3")) as database:
                return [row[0] for row in database.execute(sql)]

        demo, client = start_demo(installed, site, STORIES)
        assert "cut short" not in demo.output and "Traceback" not in demo.output, demo.output
        assert [path.name for path in site.data_dir.iterdir()] == ["demo"]
        outcomes = rows("SELECT outcome FROM registry_call")
        assert {"ok", "error", "invalid_arguments", "approval_pending", "blocked"} <= set(outcomes)
        assert len(rows("SELECT DISTINCT date(hour) FROM registry_usage")) >= 7
        assert (
            rows("SELECT sum(calls) FROM registry_usage")
            == rows("SELECT sum(call_count) FROM registry_session")
            == rows("SELECT count(*) FROM registry_call WHERE origin = 'agent'")
        )
        earlier = rows("SELECT label FROM registry_session WHERE started_at < datetime('now', '-1 hour')")
        assert earlier and all(label.endswith("(sample)") for label in earlier)
        with httpx2.Client(follow_redirects=True, timeout=60, trust_env=False) as browser:
            overview = browser.get(re.search(r"http://\S+/sign-in/\S+", demo.output)[0])
            assert (overview.url.path, "sample-ada" in overview.text) == ("/", True)
            assert "What did I finish last week?" in browser.get(overview.url.join("/sessions/")).text
            assert_has_styles_and_scripts(browser, overview.url)
        assert outcome_of(client.call("tracker_create_task", project="WEB", title="Mine to keep")) == "ok"
        assert "Traceback" not in demo.output and "Warning" not in demo.output, demo.output
        assert demo.stop(signal.SIGINT) == 0

        demo, again = start_demo(installed, site)
        assert again.key == client.key
        assert len(rows("SELECT id FROM registry_call")) == len(outcomes) + 1
        assert "Mine to keep" in text_of(again.call("tracker_search_tasks", query="mine to keep"))
        approve_the_waiting_deletion(demo)
