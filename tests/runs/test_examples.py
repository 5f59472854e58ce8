"""The examples, under examples/toolweir.yaml and against the sample tracker."""

import json
import os
import re
import subprocess
import sys
from collections import Counter

import httpx2
import pytest
import yaml

from registry.models import Call, Escalation, Run, RunEvent
from tests.support.policy import connect, key_for, publish, put
from tests.support.processes import ROOT
from tests.support.upstreams import real_servers
from tests.support.upstreams.fake import wait_until

EXAMPLES = ROOT / "examples"


@pytest.fixture
def key(server, tmp_path):
    config = yaml.safe_load((EXAMPLES / "toolweir.yaml").read_text())
    _, *arguments, data = config.pop("upstreams")["tracker"]["command"]
    connect("tracker", command=[sys.executable, *arguments, str(tmp_path / data)], cwd=str(ROOT))
    for section in config.keys() - {"version"}:
        for name, body in config[section].items():
            put(section, name, **body)
    publish()
    return key_for("reporter", orchestrator=True)


def answer(reviewer, value):
    [question] = wait_until(lambda: reviewer.get("escalations/?status=pending")["results"])
    reviewer.post(f"escalations/{question['id']}/answer/", {"answer": value})


def test_the_clarification_loop_runs_to_its_cap_alone_and_ends_with_an_answer_in_a_run(server, key, reviewer):
    command = [sys.executable, EXAMPLES / "clarification_loop.py", "--url", server.url]
    options = {"env": os.environ | {"TOOLWEIR_KEY": key, "PYTHONPATH": str(ROOT / "client")}, "text": True}
    alone = subprocess.run([*command, "--no-run"], capture_output=True, timeout=240, **options)
    assert (alone.returncode, alone.stdout.count("analyst:"), Call.objects.count()) == (1, 12, 24), alone.stderr
    assert "own cap" in alone.stderr

    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as watched:
        try:
            answer(reviewer, "OPS")
            output, _ = watched.communicate(timeout=240)
        finally:
            watched.kill()
    assert (watched.returncode, output.count("analyst:")) == (0, 4)
    assert re.search(r"Finished: OPS has [1-9]\d* open tasks", output)
    assert set(Run.objects.values_list("status", flat=True)) == {"finished"}


@pytest.mark.parametrize(
    ("example", "agents", "handoffs"),
    [
        ("langgraph_chain.py", ["planner", "researcher", "writer"], 2),
        ("openai_agents_chain.py", ["planner", "writer"], 1),
    ],
)
def test_a_frameworks_agents_share_a_budget_and_wait_for_more(server, key, reviewer, example, agents, handoffs):
    put("profiles", "ask-a-person", limits={"calls": len(agents) - 1}, on_trip="escalate")
    publish()
    env = {"TOOLWEIR_URL": server.url, "TOOLWEIR_KEY": key, "PYTHONPATH": str(ROOT / "client")}
    command = [*real_servers.frameworks(), EXAMPLES / example]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as chain:
        try:
            [question] = wait_until(lambda: reviewer.get("escalations/?status=pending")["results"])
            reviewer.post(f"escalations/{question['id']}/answer/", {"grant": {"calls": 5}})
            output, _ = chain.communicate(timeout=240)
        finally:
            chain.kill()
    assert chain.returncode == 0
    assert all(text in output for text in ("Sample website", "The pause is over", "The report is written."))
    outcomes = ["ok"] * (len(agents) - 1) + ["budget_exceeded"]
    assert list(Call.objects.order_by("pk").values_list("run__name", "outcome")) == [
        *zip(agents, outcomes, strict=True)
    ]
    used = reviewer.get(f"runs/{question['run']}/")["used"]
    assert (used["model_tokens"], used["handoffs"]) == (2000 * len(agents), handoffs)
    assert set(Run.objects.values_list("status", flat=True)) == {"finished"}


class Workflow:
    """Follows an n8n workflow's connections and sends its requests. An expression that it does not know fails."""

    def __init__(self, path, *, settings, credential):
        exported = json.loads(path.read_text())
        self.nodes, self.connections = {node["name"]: node for node in exported["nodes"]}, exported["connections"]
        self.settings, self.credential = settings, credential
        self.outputs, self.runs = {}, Counter()

    def steps(self):
        name, item = "Start", {}
        while True:
            node, branch = self.nodes[name], 0
            parameters = self._filled(node["parameters"], item, self.runs[name])
            match node["type"].removeprefix("n8n-nodes-base."):
                case "set":
                    assert json.loads(parameters["jsonOutput"]).keys() == self.settings.keys()
                    item = self.settings
                case "httpRequest":
                    item = self._request(parameters, times=2 if node.get("retryOnFail") else 1)
                case "switch":
                    rules = [rule["conditions"]["conditions"][0] for rule in parameters["rules"]["values"]]
                    branch = [*(rule["leftValue"] == rule["rightValue"] for rule in rules), True].index(True)
                case kind:
                    assert kind == "manualTrigger"
            self.outputs[name] = item
            self.runs[name] += 1
            yield name, item
            if name not in self.connections:
                return
            [following] = self.connections[name]["main"][branch]
            name = following["node"]

    def _request(self, parameters, times):
        """A node that n8n may retry is sent twice."""
        headers = {header["name"]: header["value"] for header in parameters["headerParameters"]["parameters"]}
        headers |= self.credential if parameters.get("genericAuthType") == "httpHeaderAuth" else {}
        body = json.loads(parameters["jsonBody"]) if parameters.get("sendBody") else None
        with httpx2.Client(headers=headers, timeout=60, trust_env=False) as http:
            replies = [http.request(parameters["method"], parameters["url"], json=body) for _ in range(times)]
        return replies[-1].raise_for_status().json()

    def _filled(self, value, item, run_index):
        if isinstance(value, dict):
            return {name: self._filled(child, item, run_index) for name, child in value.items()}
        if isinstance(value, list):
            return [self._filled(child, item, run_index) for child in value]
        if not (isinstance(value, str) and value.startswith("=")):
            return value
        return re.sub(r"\{\{ (.+?) \}\}", lambda found: str(self._evaluate(found[1], item, run_index)), value[1:])

    def _evaluate(self, expression, item, run_index):
        if found := re.fullmatch(r"JSON\.stringify\((.+)\)", expression):
            return json.dumps(self._evaluate(found[1], item, run_index))
        if found := re.fullmatch(r"\$(?:\('(.+)'\)\.first\(\)\.)?json\.(\w+)", expression):
            return (self.outputs[found[1]] if found[1] else item)[found[2]]
        return {"$runIndex": run_index, "$workflow.id": "w", "$execution.id": 1}[expression]


def test_the_n8n_workflows_requests_count_once_escalate_and_finish(server, key, reviewer):
    credential = {"Authorization": f"Bearer {key}"}
    workflow = Workflow(EXAMPLES / "n8n" / "workflow.json", settings={"url": server.url}, credential=credential)
    decisions = []
    for name, item in workflow.steps():
        if name == "Decision":
            decisions.append(item["decision"])
            if item["decision"] == "escalate":
                answer(reviewer, "APP")
    assert decisions == ["continue"] * 3 + ["escalate", "fallback"]
    assert workflow.runs.keys() == workflow.nodes.keys()
    assert list(Run.objects.values_list("status", flat=True)) == ["finished"] * 2
    assert (RunEvent.objects.filter(kind="usage").count(), Escalation.objects.count()) == (4, 1)
    tasks = RunEvent.objects.get(kind="checkpoint").details["structuredContent"]["tasks"]
    assert {task["project"] for task in tasks} == {"APP"}
