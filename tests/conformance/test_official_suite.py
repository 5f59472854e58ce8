"""The official conformance suite, through the gateway. No failure is expected."""

import itertools
import json
import subprocess
from pathlib import Path

import pytest
import yaml
from django.db import connection

from tests.conformance.fixture import conformance_upstream
from tests.conformance.proxy import adding_key
from tests.support.clients import LEGACY, MODERN
from tests.support.policy import connect, key_for, publish, put
from tests.support.upstreams import real_servers

RELAYS = ["logging", "subscriptions", "elicitation", "sampling", "roots"]
HURRIED = "server-stateless"
"""It gives some answers half a second, which a busy machine may miss. It alone may be run again."""
_editions = itertools.count()


def change_tools():
    put("tools", "fixture/echo", description=f"Edition {next(_editions)}.")
    publish()
    connection.close()


def checks_of(folder, url, *arguments):
    command = [*real_servers.conformance(), "--url", url, "--output-dir", folder, *arguments]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    reports = sorted(folder.glob("*/checks.json"))
    assert reports, run.stdout + run.stderr
    # A folder is named server-<scenario>-<time>.
    return {it.parent.name[7:].rsplit("-", 6)[0]: json.loads(it.read_text()) for it in reports}


def flaws(checks):
    return [(it["id"], it.get("errorMessage")) for it in checks if it["status"] in ("FAILURE", "WARNING")]


@pytest.mark.parametrize(
    ("revision", "upstream_era", "count"), [(MODERN, "modern", 37), (LEGACY, "legacy", 30), (LEGACY, "modern", 30)]
)
def test_every_required_scenario_passes_without_a_warning(server, tmp_path, revision, upstream_era, count):
    package = Path(real_servers.conformance()[1]).parents[1]
    required = yaml.safe_load((package / "requirements" / f"{revision}.yaml").read_text())["server"]
    assert len(required) == count

    with conformance_upstream(upstream_era, change_tools) as fixture:
        connect("fixture", fixture, prefix="", resources=True, prompts=True, relay=RELAYS)
        put("roles", "tester", allow=["*"])
        publish()
        with adding_key(server.mcp_url, key_for("tester")) as url:
            checks = checks_of(tmp_path / "all", url, "--requirements", revision)
            for again in range(3):
                if HURRIED in required and flaws(checks[HURRIED]):
                    checks |= checks_of(tmp_path / str(again), url, "--scenario", HURRIED, "--spec-version", revision)

    assert {name: flaws(checks[name]) for name in required if flaws(checks[name])} == {}
    assert [name for name in required if not any(it["status"] == "SUCCESS" for it in checks[name])] == []
