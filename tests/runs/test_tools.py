from concurrent.futures import ThreadPoolExecutor

from registry.models import Call, Escalation
from tests.support.clients import outcome_of, run, sdk_client
from tests.support.policy import publish, put
from tests.support.runs import RunClient
from tests.support.upstreams.fake import wait_until


def own(names):
    return [name.removeprefix("toolweir_") for name in names if name.startswith("toolweir_")]


def test_run_tools_are_listed_only_to_a_runs_token_whose_role_has_them(server, boss):
    chain, outside = boss.start(), server.client(boss.token)
    assert own(chain.mcp.names()) == []
    put("roles", "lead", run_tools=True)
    publish()
    assert own(outside.names()) == []
    assert "Unknown tool" in outside.rpc("tools/call", {"name": "toolweir_run_status"})["error"]["message"]

    async def with_the_sdk():
        async with sdk_client(server.mcp_url, chain.token) as client:
            listed = [tool.name for tool in (await client.list_tools()).tools]
            return own(listed), (await client.call_tool("toolweir_run_status", {})).structured_content["decision"]

    names = ["run_status", "hand_off", "save_checkpoint", "report_usage", "fork_run", "finish_run"]
    assert run(with_the_sdk()) == (names, "continue")


def test_an_agent_with_only_mcp_goes_through_a_whole_run(server, under, reviewer):
    put("roles", "lead", run_tools=True)
    put("actions", "review", params={"required": ["draft"]})
    root = under(limits={"clarifications": 1, "cost": 1, "calls": 1}, on_trip="escalate", checkpoint_every=2)

    def use(member, tool, /, **arguments):
        return member.mcp.call(f"toolweir_{tool}", **arguments)["structuredContent"]

    def hand_off(action, **params):
        return use(child, "hand_off", **{"from": "a", "to": "b", "action": action, "params": params})

    child = RunClient(server.url, use(root, "fork_run", name="analyst"))
    assert use(child, "run_status")["actions"] == {"review": {"params": {"required": ["draft"]}}}
    for _ in range(2):
        assert use(child, "report_usage", cost=0.25, idempotency_key="k")["remaining"]["cost"] == "0.75"
    assert outcome_of(child.mcp.call("toolweir_report_usage", cost=1e30)) == "invalid_arguments"
    assert "draft" in hand_off("review")["reason"]
    assert hand_off("clarify", parameter="region")["decision"] == "continue"
    assert outcome_of(child.echo()) == "blocked"
    use(child, "save_checkpoint", name="plan", state={"step": 2})
    assert hand_off("clarify", parameter="region")["decision"] == "escalate"
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(use, child, "run_status", wait=30)
        wait_until(Call.objects.filter(tool="toolweir_run_status", outcome="unknown").exists)
        reviewer.post(f"escalations/{Escalation.objects.get().pk}/answer/", {"answer": "eu"})
        status = waiting.result()
    assert (status["answers"], status["checkpoints"][0]["state"]) == ({"region": "eu"}, {"step": 2})
    assert outcome_of(child.echo()) == "ok"
    assert use(child, "finish_run")["decision"] == "stop"
    assert (child.now()["status"], root.now()["status"]) == ("finished", "running")
    assert not Call.objects.filter(result__contains=child.token).exists()
