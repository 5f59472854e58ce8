"""The official suite's client scenarios. Each server is connected as an admin would, and called through /mcp."""

import asyncio
import json
import os
import subprocess
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import httpx2
import pytest
import yaml
from mcp_types import ElicitResult

from registry.models import SharedConnection
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.upstreams.editing import remove_upstream
from registry.upstreams.mcp import session
from registry.upstreams.mcp.streamable import StreamableChannel
from tests.conformance.test_official_suite import flaws
from tests.support.clients import LEGACY, MODERN, outcome_of, run, sdk_client
from tests.support.pages import signed_in
from tests.support.policy import OPERATOR, connect, key_for, publish, put
from tests.support.upstreams import real_servers

PUBLIC_URL = "https://conformance-test.local"
"""The suite expects a metadata document there. Nothing connects to it."""
# The suite starts a command for each scenario. This one hands it to the test's own process, and waits for the end.
HAND_OVER = """
mkfifo "$1/$$.ended"
printf '%s\\n' "$MCP_CONFORMANCE_SCENARIO" "$2" "${MCP_CONFORMANCE_CONTEXT:-null}" >"$1/$$.new"
mv "$1/$$.new" "$1/$$.asked"
read -r status <"$1/$$.ended"
exit "$status"
"""


class Admin:
    def __init__(self, server):
        self.server, self.browser, self.count = server, signed_in("admin"), 0
        self.http = httpx2.Client(timeout=60, trust_env=False)
        put("roles", "tester", allow=["*"])
        publish()
        self.key = key_for("tester")

    def play(self, scenario, url, context):
        self.count += 1
        name, body = f"server{self.count}", {"url": url, "prefix": "", "relay": ["elicitation"]}
        if scenario.startswith("auth/"):
            given = {it: context[it] for it in ("client_id", "client_secret") if it in context}
            body |= {"credential": "shared_oauth", "oauth": given or None}
        connect(name, **body, **{"resources": True, "prompts": True} if scenario == "http-standard-headers" else {})
        try:
            if scenario.startswith("auth/"):
                self.sign_in(name)
            if SharedConnection.objects.exclude(refused_at=None).filter(upstream=name).exists():
                self.sign_in(name)  # As its page then advises.
            tools = [it for it in draft_snapshot().tools.values() if it.upstream == name]
            for tool in tools:
                put("tools", tool.key, effect="read")
            if tools:
                publish()
                self.use(scenario, name, context)
        finally:
            remove_upstream(actor=OPERATOR, name=name)
            if name in live_snapshot().upstreams:
                publish()  # A scenario's server does not stop while the gateway is connected to it.

    def sign_in(self, name):
        host = {"secure": True, "headers": {"Host": urlsplit(PUBLIC_URL).netloc}}
        if (sent := self.browser.post(f"/upstreams/{name}/connection/", **host)["Location"]).startswith("http://"):
            self.browser.get(self.http.get(sent).headers["location"], **host)

    def use(self, scenario, name, context):
        if "elicitation" in scenario or "request-state" in scenario:
            return run(self.answer_questions("legacy" if "elicitation" in scenario else "auto"))
        agent = self.server.client(self.key, era=LEGACY)
        usual = [{"name": it["name"], "arguments": arguments_for(it)} for it in agent.tools()]
        for call in context.get("toolCalls", usual):
            outcome = outcome_of(agent.call(call["name"], **call["arguments"]))
            if None in call["arguments"].values():  # The suite gives null for a boolean, which the schema forbids.
                assert outcome == "invalid_arguments"
                agent.call(call["name"], **{name: it for name, it in call["arguments"].items() if it is not None})
            if outcome == "blocked":
                self.sign_in(name)
                assert outcome_of(agent.call(call["name"], **call["arguments"])) == "ok"
        if scenario == "http-standard-headers":
            agent.rpc("resources/read", {"uri": agent.rpc("resources/list")["result"]["resources"][0]["uri"]})
            agent.rpc("prompts/get", {"name": agent.rpc("prompts/list")["result"]["prompts"][0]["name"]})
        return None

    async def answer_questions(self, mode):
        """Filling in a form's defaults falls to the agent's client. Our part is to carry them there and back."""

        async def accept(context, params):
            fields = params.requested_schema["properties"]
            return ElicitResult(action="accept", content={name: it.get("default", True) for name, it in fields.items()})

        async with sdk_client(self.server.mcp_url, self.key, mode=mode, elicitation_callback=accept) as client:
            for tool in (await client.list_tools()).tools:
                await client.call_tool(tool.name, {})


def arguments_for(tool):
    schema, samples = tool["inputSchema"], {"string": "a", "number": 2, "integer": 2}
    return {name: samples.get(schema["properties"][name].get("type"), {}) for name in schema.get("required", ())}


@contextmanager
def slow_to_listen():
    """That server asks on its standing stream, so the first call must wait until the stream is open."""
    listen = StreamableChannel.listen

    async def late(*arguments):
        await asyncio.sleep(1)
        await listen(*arguments)

    with mock.patch.object(StreamableChannel, "listen", late), mock.patch.object(session, "_STREAM_SECONDS", 20):
        yield


def checks_of(admin, folder, wanted, *arguments):
    (script := folder / "hand-over").write_text(HAND_OVER)
    command = [
        *real_servers.on_loopback(real_servers.conformance()[:2]),
        "client",
        "--command",
        f"sh {script} {folder}",
    ]
    command += ["--timeout", "600000", "--output-dir", folder / "results", *arguments]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as suite:
        try:
            while suite.poll() is None:
                for asked in folder.glob("*.asked"):
                    scenario, url, context = asked.read_text().splitlines()
                    asked.unlink()
                    if scenario in wanted:
                        with slow_to_listen() if "elicitation" in scenario else nullcontext():
                            admin.play(scenario, url, json.loads(context) or {})
                    asked.with_suffix(".ended").write_text("0\n")
                time.sleep(0.02)
        finally:
            suite.kill()
            for waiting in folder.glob("*.ended"):
                with waiting.open("r+b", buffering=0) as pipe:
                    pipe.write(b"1\n")
    # A folder is named <scenario>-<time>.
    reports = {str(it.parent.relative_to(folder / "results")): it for it in folder.glob("results/**/checks.json")}
    assert reports, (folder / "log").read_text()
    return {name.rsplit("-", 6)[0]: json.loads(it.read_text()) for name, it in reports.items()}


@pytest.mark.parametrize(("revision", "count"), [(MODERN, 32), (LEGACY, 18)])
def test_every_required_scenario_passes_without_a_warning(server, settings, tmp_path, revision, count):
    package = Path(real_servers.conformance()[1]).parents[1]
    required = yaml.safe_load((package / "requirements" / f"{revision}.yaml").read_text())["client"]
    assert len(required) == count
    if revision == LEGACY and not os.environ.get("EVERY_SCENARIO"):  # The rest differ only in their handshake.
        required = [it for it in required if "/" not in it or it in ("auth/metadata-default", "auth/scope-step-up")]
    settings.PUBLIC_URL, settings.ALLOWED_HOSTS = PUBLIC_URL, [*settings.ALLOWED_HOSTS, urlsplit(PUBLIC_URL).netloc]
    checks = checks_of(Admin(server), tmp_path, required, "--requirements", revision)
    assert {name: flaws(checks[name]) for name in required if flaws(checks[name])} == {}
    assert [name for name in required if not any(it["status"] == "SUCCESS" for it in checks[name])] == []
