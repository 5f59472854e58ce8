"""Toolweir as it is installed, away from the checkout and without the development tools."""

import re
import shutil
import subprocess
import sys

import httpx2
import pytest

from tests.support.processes import ROOT, Installation, Server, free_port
from tests.support.wire import on_sqlite


def uv(*arguments):
    done = subprocess.run([ROOT / "scripts/uv", *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    return f"toolweir @ git+{ROOT.as_uri()}"


@on_sqlite
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_demo_has_its_styles_and_scripts(source, tmp_path):
    locked, python = tmp_path / "locked.txt", tmp_path / "venv/bin/python"
    locked.write_text(uv("export", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes"))
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--no-config", "--python", python, "--constraint", locked, source(tmp_path))

    with Installation(tmp_path / "elsewhere", migrated=False) as site:
        env = {name: value for name, value in site.env.items() if not name.startswith("PYTHON")}
        arguments = ["demo", "--port", str(free_port())]
        demo = Server(arguments, env=env, folder=site.folder, command=[python.with_name("toolweir")])
        site.servers.append(demo)
        link = demo.wait_for(r"http://\S+/sign-in/\S+")[0]
        with httpx2.Client(base_url=demo.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
            browser.get(link)
            page = browser.get("/tools/").raise_for_status().text
            assets = {path: browser.get(path) for path in re.findall(r'(?:href|src)="(/static/[^"]+)"', page)}
        assert "tracker_" in page
        assert {answer.status_code for answer in assets.values()} == {200}
        assert {"text/css", "text/javascript"} <= {it.headers["content-type"].split(";")[0] for it in assets.values()}
        assert "Traceback" not in demo.output and "Warning" not in demo.output, demo.output
