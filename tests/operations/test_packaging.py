"""Toolweir as it is installed, away from the checkout and without the development tools."""

import re
import shutil
import subprocess
import sys
import zipfile

import httpx2
import pytest

from tests.support.processes import ROOT, Installation, Server, free_port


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


@pytest.mark.timeout(600)
def test_the_installed_demo_has_its_styles_and_scripts(wheel, tmp_path):
    locked, python = tmp_path / "locked.txt", tmp_path / "venv/bin/python"
    locked.write_text(uv("export", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes"))
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--no-config", "--python", python, "--constraint", locked, wheel)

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
