import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp_types import CreateMessageResult, ElicitResult, TextContent

from registry.models import Approval, Call
from registry.services.access import Actor
from registry.services.approvals.decisions import approve_request
from tests.support.clients import LEGACY, at_once, outcome_of, run, sdk_client, text_of
from tests.support.policy import key_for, person, publish, put
from tests.support.upstreams import real_servers
from tests.support.upstreams.fake import wait_until
from tests.support.upstreams.library import Library, form, sample
from tests.support.upstreams.talking import serve, streaming

BOTH = pytest.mark.parametrize("library", ["modern", "legacy"], indirect=True)
CAN_ANSWER = {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}}
YES = {"action": "accept", "content": {"name": "yes"}}


@pytest.fixture
def library(request):
    def interview(call):
        call.log("noise", "debug")
        call.log(f"for {call.arguments['who']}")
        name = call.ask(name=form(f"Are you {call.arguments['who']}?"))["name"]["content"]["name"]
        return call.ask(poem=sample(name, includeContext="allServers"))["poem"]["content"]["text"]

    def wipe(call):
        call.ask(sure=form("Sure?"))
        call.ask(really=form("Really?"))
        library.wiped.append(call.arguments)
        return "wiped"

    with Library(getattr(request, "param", "modern")) as library:
        library.wiped = []
        library.add("interview", interview, who="string")
        library.add("wipe", wipe, "destructive", id="integer")
        yield library


def wipe(client, earlier=None, **params):
    sent = {"name": "docs_wipe", "arguments": {"id": 1}, "_meta": CAN_ANSWER}
    if earlier:
        sent |= {
            "requestState": earlier["requestState"],
            "inputResponses": dict.fromkeys(earlier["inputRequests"], YES),
        }
    reply = client.rpc("tools/call", sent | params)
    return reply.get("result") or reply["error"]


def approve(result):
    approve_request(actor=Actor.of(person("reviewer")), approval_id=result["_meta"]["toolweir/approval"])


@BOTH
def test_agents_of_both_eras_at_once_each_get_only_their_own_questions_and_logs(server, library):
    serve(library, relay=["logging", "elicitation", "sampling"])
    agents = {"ada": "auto", "ben": "auto", "cleo": "legacy", "dev": "legacy"}
    keys = {who: key_for("reader") for who in agents}

    async def talk(who, all_asked):
        logs = set()

        async def elicit(context, params):
            assert params.message == f"Are you {who}?"
            await all_asked.wait()
            return ElicitResult(action="accept", content={"name": who})

        async def write(context, params):
            assert params.include_context is None
            poem = TextContent(text=f"Ode to {params.messages[0].content.text}")
            return CreateMessageResult(role="assistant", content=poem, model="sample")

        async def log(params):
            logs.add(params.data)

        options = {"elicitation_callback": elicit, "sampling_callback": write, "logging_callback": log}
        async with sdk_client(server.mcp_url, keys[who], mode=agents[who], log_level="info", **options) as client:
            return (await client.call_tool("docs_interview", {"who": who})).content[0].text, logs

    async def together():
        all_asked = asyncio.Barrier(len(agents))
        return await asyncio.gather(*(talk(who, all_asked) for who in agents))

    assert run(together()) == [(f"Ode to {who}", {f"for {who}"}) for who in agents]


@BOTH
def test_nothing_is_relayed_that_the_admin_has_not_allowed_or_the_client_cannot_do(server, library):
    serve(library, relay=["sampling"])
    client = server.client(key_for("reader"))
    meta = {**CAN_ANSWER, "io.modelcontextprotocol/logLevel": "debug"}
    result = client.rpc("tools/call", {"name": "docs_interview", "arguments": {"who": "x"}, "_meta": meta})["result"]
    assert (outcome_of(result), client.notifications) == ("error", [])

    library.handlers["echo"] = lambda call: {"resultType": "input_required", "inputRequests": {"it": sample("Hi")}}
    assert "cannot give" in text_of(client.call("docs_echo"))


@BOTH
def test_one_approval_covers_every_round_of_one_call_and_no_second_call(server, library):
    serve(library, relay=["elicitation"])
    client, other = server.client(key_for("lead")), server.client(key_for("lead"))
    unapproved = wipe(client, inputResponses={"sure": YES, "really": YES})
    assert outcome_of(unapproved) == "approval_pending"
    approve(unapproved)

    first = wipe(client)
    assert wipe(client)["requestState"] == first["requestState"]
    for refused in (
        wipe(other, first),
        wipe(client, first, arguments={"id": 2}),
        wipe(client, first, requestState=first["requestState"] + "=!"),
        wipe(client, first, inputResponses=[1]),
    ):
        assert refused["code"] == -32602

    second = wipe(client, first)
    assert next(iter(second["inputRequests"].values()))["params"]["message"] == "Really?"
    assert wipe(client, first)["requestState"] == second["requestState"]
    endings = at_once(4, lambda _: wipe(client, second))
    assert any(it.get("content", [{}])[0].get("text") == "wiped" for it in endings)
    assert wipe(client)["_meta"]["toolweir/replay"]
    assert library.wiped == [{"id": 1}]
    assert Approval.objects.get().call.outcome == "ok"


@BOTH
def test_a_round_that_is_refused_keeps_the_approval_only_for_going_on(server, library):
    serve(library, relay=["elicitation"])
    put("roles", "lead", budget={"writes": 1, "per": "day"})
    publish()
    client = server.client(key_for("lead"))
    approve(wipe(client))
    first = wipe(client)
    assert outcome_of(wipe(client, first)) == "budget_exceeded"
    assert Approval.objects.get().status == "used"

    put("roles", "lead", budget=None)
    publish()
    assert text_of(wipe(client, wipe(client, first))) == "wiped"
    assert Approval.objects.count() == len(library.wiped) == 1


def test_a_client_that_lacks_a_capability_is_told_which_and_keeps_its_approval(server, library):
    serve(library, relay=["elicitation"])
    client = server.client(key_for("lead"))
    approve(wipe(client))
    assert wipe(client, _meta={})["data"] == {"requiredCapabilities": {"elicitation": {}}}
    assert Approval.objects.get().status == "approved"


@pytest.mark.parametrize("library", ["legacy"], indirect=True)
def test_only_the_client_that_was_asked_can_answer_and_its_time_is_not_the_upstreams(server, library):
    library.add("once", lambda call: call.ask(it=form("Name?"))["it"]["content"]["name"])
    serve(library, relay=["elicitation"], timeout=2)
    asked, other = (server.client(key_for("reader"), era=LEGACY) for _ in range(2))
    hello = {
        "protocolVersion": LEGACY,
        "capabilities": {"elicitation": {}},
        "clientInfo": {"name": "t", "version": "1"},
    }
    session = asked.post("initialize", hello).headers["mcp-session-id"]
    asked.headers["Mcp-Session-Id"] = other.headers["Mcp-Session-Id"] = session

    with streaming("POST", asked.url, **asked.envelope("tools/call", {"name": "docs_once"})) as hear:
        question = hear()
        assert outcome_of(other.call("docs_slow")) == "upstream_timeout"  # So the timeout has passed for ours too.
        for client, name in ((other, "forged"), (asked, "true")):
            answer = {"jsonrpc": "2.0", "id": question["id"], "result": {**YES, "content": {"name": name}}}
            assert (
                httpx2.post(
                    client.url, json=answer, headers=client.envelope("ping")["headers"], timeout=60, trust_env=False
                ).status_code
                == 202
            )
        assert text_of(hear()["result"]) == "true"


@pytest.mark.parametrize("library", ["sse"], indirect=True)
def test_on_one_shared_pipe_a_question_is_refused_once_it_could_be_another_agents(server, library):
    entered, released = threading.Event(), threading.Event()
    library.add("hold", lambda call: entered.set() or (released.wait(60) and "held"))
    serve(library, relay=["elicitation"])
    put("tools", "docs/wipe", confirm=False)
    publish()
    client, other = server.client(key_for("lead")), server.client(key_for("lead"))
    assert text_of(wipe(client, wipe(client, wipe(client)))) == "wiped"

    with ThreadPoolExecutor(1) as thread:
        held = thread.submit(other.call, "docs_hold")
        entered.wait(60)
        assert "cannot tell which call" in text_of(wipe(client))
        released.set()
        assert text_of(held.result()) == "held"
    assert "cannot tell which call" in text_of(wipe(client))


def test_a_real_stdio_server_serves_resources_and_samples_from_a_modern_client(server):
    serve(command=real_servers.everything(), resources=True, prompts=True, relay=["sampling"], isolated=True)
    put("tools", "docs/trigger-sampling-request", effect="read")
    publish()
    key = key_for("reader")

    async def write(context, params):
        return CreateMessageResult(role="assistant", content=TextContent(text="A sample poem."), model="sample")

    async def use():
        async with sdk_client(server.mcp_url, key, sampling_callback=write) as client:
            result = await client.call_tool("docs_trigger-sampling-request", {"prompt": "Write."})
            assert "A sample poem." in result.content[0].text
            assert (await client.get_prompt("docs_simple-prompt")).messages

    run(use())
    client = server.client(key)
    uri = wait_until(lambda: client.rpc("resources/list")["result"]["resources"])[0]["uri"]
    assert client.rpc("resources/read", {"uri": uri})["result"]["contents"][0]["uri"] == uri
    assert {call.outcome for call in Call.objects.all()} == {"ok"}
