import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from registry.gateway.builtins import scripts
from registry.gateway.runtime import script_slots
from registry.models import Approval, Call, Session
from registry.policy.scripts import limits
from registry.services.identity.agents import block
from tests.support.clients import LEGACY, outcome_of, run, sdk_client, text_of
from tests.support.policy import OPERATOR, connect, key_for, publish, put
from tests.support.upstreams.fake import text, wait_until

RUN = "toolweir_run_script"
LOOP = 'import asyncio\nlen(await asyncio.gather(*[call("t_get", {"id": n}) for n in range(%d)]))'
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it finds processes in /proc")


@pytest.fixture
def analyst(server, tracker):
    return server.client(key_for("analyst"))


def workers():
    """This process's sandboxes, those that ended and were not reaped too."""
    found = []
    for children in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):
            found += [it for it in children.read_text().split() if "monty" in Path(f"/proc/{it}/comm").read_text()]
    return found


def niceness_of_threads(pid):
    return [os.getpriority(os.PRIO_PROCESS, int(it.name)) for it in Path(f"/proc/{pid}/task").iterdir()]


def test_only_a_role_with_scripts_has_the_tool(server, analyst):
    reader = server.client(key_for("reader"))
    listed = next(it for it in analyst.tools() if it["name"] == RUN)

    assert (listed["name"], list(listed["inputSchema"]["properties"])) == (RUN, ["code"])
    assert listed["annotations"]["readOnlyHint"]
    assert RUN not in reader.names()
    assert "error" in reader.rpc("tools/call", {"name": RUN, "arguments": {"code": "1"}})


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_script_joins_calls_and_only_its_result_costs_tokens(server, analyst, mode):
    code = '{it["id"]: (await call("t_get", it))["owner"] for it in await call("t_list")}'

    async def ask():
        async with sdk_client(server.mcp_url, analyst.key, mode=mode) as client:
            return await client.call_tool(RUN, {"code": code})

    assert run(ask()).structured_content == {"1": "sample-ana", "2": "sample-bo", "3": "sample-ana"}
    outer, session = Call.objects.get(tool=RUN), Session.objects.get()
    assert Call.objects.filter(parent=outer, session=session, agent=outer.agent, outcome="ok").count() == 4
    assert session.result_tokens == outer.result_tokens


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ({**text("prose"), "structuredContent": {"content": "prose"}}, {"content": "prose"}),
        (text('{"a": 1}'), {"a": 1}),
        (text("42"), 42),
        (text("[FILE] a.md"), "[FILE] a.md"),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "inside"}}]}, "inside"),
    ],
)
def test_call_gives_the_structured_content_else_the_json_else_the_text(analyst, tracker, answer, value):
    tracker.handlers["list"] = lambda call: answer

    assert json.loads(text_of(analyst.call(RUN, code='[await call("t_list")]'))) == [value]


def test_a_hidden_tool_is_one_that_never_existed(analyst, tracker):
    put("tools", "t/get", hidden=True)
    publish()
    hidden, absent = (text_of(analyst.call(RUN, code=f'await call("{it}", {{"id": 1}})')) for it in ("t_get", "t_got"))

    assert hidden.replace("t_get", "t_got") == absent
    assert "Unknown tool: t_got" in absent and "t_get" not in absent
    assert tracker.calls == []
    assert Call.objects.filter(outcome="unknown_tool").exclude(parent=None).count() == 2


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("t_close", {"id": 1}),
        ("t_get", {"id": 1}),
        (RUN, {"code": "1"}),
        ("toolweir_call_write", {"name": "t_close", "arguments": {"id": 1}}),
    ],
)
def test_writes_gated_tools_and_our_own_tools_are_refused_and_logged(analyst, tracker, name, arguments):
    put("tools", "t/get", confirm=True)
    put("roles", "analyst", discovery="search")
    publish()
    result = analyst.call(RUN, code=f"await call({name!r}, {arguments!r})")

    assert outcome_of(result) == "blocked" and "Call it directly" in text_of(result)
    assert (tracker.calls, Approval.objects.count()) == ([], 0)
    assert Call.objects.get(parent__isnull=False).outcome == "blocked"


def test_in_search_mode_it_is_listed_and_calls_tools_and_composites_that_are_not(analyst, composite):
    put("composites", "tasks_of", **composite)
    put("roles", "analyst", discovery="search")
    publish()
    names = ["tasks_of", "composite/tasks_of"] * 3
    code = f'import asyncio\nawait asyncio.gather(*[call(it, {{"project": "p"}}) for it in {names}])'

    assert RUN in analyst.names() and "tasks_of" not in analyst.names()
    assert json.loads(text_of(analyst.call(RUN, code=code))) == [[1, 2, 3]] * 6
    assert text_of(analyst.call("toolweir_call_read", name="tasks_of", arguments={"project": "p"})) == "[1,2,3]"


def test_a_budget_is_exact_under_calls_made_side_by_side(analyst, tracker):
    put("roles", "analyst", budget={"external_calls": 10, "per": "day"})
    publish()
    result = analyst.call(RUN, code=LOOP % 40)

    assert outcome_of(result) == "budget_exceeded" and "Mend" not in text_of(result)
    assert len(tracker.calls) <= 10
    assert not Call.objects.filter(outcome="running").exists()


def test_a_script_may_spend_a_budget_to_its_last_call(analyst, tracker):
    put("roles", "analyst", budget={"calls": 11, "per": "day"})
    publish()

    assert text_of(analyst.call(RUN, code=LOOP % 10)).startswith("10\n[Warning from the gateway")
    assert outcome_of(analyst.call("t_list")) == "budget_exceeded"


def test_a_fixed_value_cannot_be_replaced(analyst, tracker):
    put("tools", "t/list", parameters={"project": {"value": "ours"}})
    publish()
    analyst.call(RUN, code='await call("t_list", {"project": "theirs"})')

    assert tracker.calls == [("list", {"project": "ours"})]


@pytest.mark.parametrize("action", ["deny", "confirm"])
def test_a_rule_on_arguments_holds_for_inner_calls(analyst, tracker, action):
    put("rules", "low", tools=["t/get"], require=[{"argument": "id", "at_most": 1}], action=action)
    publish()
    result = analyst.call(RUN, code='[await call("t_get", {"id": it}) for it in (1, 2)]')

    assert (outcome_of(result), result["_meta"]["toolweir/rule"]) == ("denied", "low")
    assert (tracker.calls, Approval.objects.count()) == ([("get", {"id": 1})], 0)


def test_a_block_takes_effect_in_the_middle_of_a_script(analyst, tracker):
    tracker.handlers["list"] = lambda call: wait_until(lambda: blocked) and "[]"
    blocked = []
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(analyst.call, RUN, code='await call("t_list")\nawait call("t_get", {"id": 1})')
        wait_until(lambda: tracker.calls)
        blocked.append(block(actor=OPERATOR, kind="tool", target="t/get"))

    assert outcome_of(running.result()) == "blocked"
    assert len(tracker.calls) == 1


def test_what_a_script_reads_is_not_logged_where_its_upstream_is_not(analyst, tracker):
    connect("private", tracker, capture=False)
    publish()

    assert "sample-ana" in text_of(analyst.call(RUN, code='await call("private_get", {"id": 1})'))
    assert "sample-ana" in text_of(analyst.call(RUN, code='(await call("private_get", {"id": 1}))["x"]'))
    assert "sample-ana" not in str(list(Call.objects.values()))


def test_errors_say_how_to_mend_the_script(analyst):
    cases = {
        "rows = [\n": ["SyntaxError", "line"],
        'rows = await call("t_list")\nprint("so far")\nrows[0]["name"]': ["line 3", '[{"id":1}', "so far"],
        'call("t_list")[0]': ["Put `await`"],
        '[call("t_list")]': ["Put `await`"],
        'await call("t_gte")': ["Did you mean 't_get'"],
        'await call("t_get", {"id": "x"})': ["`id` must be an integer"],
        'await call("t_get", id=1)': ["a dict of arguments"],
        "import requests": ["You may import"],
        'open("notes.txt").read()': ["only through call"],
        "import os\nos.environ": ["only through call"],
        "total = 1": ["End it with an expression"],
        "{1: 2}.keys()": ["list(...)"],
        'float("nan")': ["JSON cannot carry"],
        'read_rows(5, ["id"])': ["format may have changed"],
    }
    for code, advice in cases.items():
        result = analyst.call(RUN, code=code)
        assert result["isError"] and all(it in text_of(result) for it in advice), text_of(result)


def test_results_are_made_json_and_printing_stands_in_for_one(analyst):
    cases = {
        "import datetime\n({3, 10}, datetime.date(2030, 1, 2))": '[[3,10],"2030-01-02"]',
        "return [1]": "[1]",
        "None": "null",
        'print("a")\n2': "2",
        'print("a")': "a\n",
        'read_rows("id,name\\n1,a\\n2,b")[1]["name"]': "b",
    }

    assert {code: text_of(analyst.call(RUN, code=code)) for code in cases} == cases


def test_a_runaway_is_stopped_at_each_limit(analyst, tracker, monkeypatch):
    monkeypatch.setattr(limits, "MAX_COMPUTE_SECONDS", 0.5)
    monkeypatch.setattr(limits, "MAX_CALLS", 20)
    cases = {
        "while True:\n  try: pass\n  except BaseException: pass": "computed for more than",
        "import time\ntime.sleep(9)\n1": "sleep",
        '"x" * 10**9': "out of memory",
        'while True:\n  try: await call("t_list")\n  except BaseException: pass': "more than 20 calls",
        '"x" * 2_000_000': "longer than 1,000,000",
        "x = [1]\nfor _ in range(60): x = [x, x]\nx": "longer than 1,000,000",
        'while True: print("x" * 9999)': "printed more than",
    }
    for code, said in cases.items():
        result = analyst.call(RUN, code=code)
        assert result["isError"] and said in text_of(result), text_of(result)

    assert len(tracker.calls) == 20
    assert "toolweir/truncated" in analyst.call(RUN, code="[str(n) for n in range(30_000)]")["_meta"]


def test_waiting_counts_against_the_time_and_the_open_call_is_settled(analyst, tracker, monkeypatch):
    monkeypatch.setattr(scripts, "MAX_SECONDS", 1)

    assert "stopped after 1 s" in text_of(analyst.call(RUN, code='await call("t_slow", {"seconds": 30})'))
    assert not Call.objects.filter(outcome="running").exists()


@on_linux
def test_one_agents_scripts_leave_room_for_others_and_cancelling_ends_them(server, analyst, tracker, monkeypatch):
    monkeypatch.setattr(script_slots, "MAX_RUNNING_FOR_ONE_AGENT", 2)
    monkeypatch.setattr(script_slots, "MAX_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(limits, "MAX_COMPUTE_SECONDS", 45)  # Only the cancellation is to end the busy one.
    client = server.client(analyst.key, era=LEGACY)
    client.initialize()
    with ThreadPoolExecutor(2) as threads:
        answers = [
            threads.submit(client.post, "tools/call", {"name": RUN, "arguments": {"code": code}}, request_id=name)
            for name, code in {"busy": "while True: pass", "waiting": 'await call("t_slow", {"seconds": 45})'}.items()
        ]
        wait_until(lambda: len(workers()) == 2 and tracker.calls)
        wait_until(lambda: any(min(niceness_of_threads(it)) > os.getpriority(os.PRIO_PROCESS, 0) for it in workers()))

        assert "already have 2 scripts" in text_of(analyst.call(RUN, code="1"))
        assert text_of(server.client(key_for("analyst")).call(RUN, code="1 + 1")) == "2"
        for name in ("busy", "waiting"):
            client.post("notifications/cancelled", {"requestId": name})

    assert all("cancelled" in answer.result().text for answer in answers)
    wait_until(lambda: not workers() and tracker.cancelled and not Call.objects.filter(outcome="running"))
    assert text_of(analyst.call(RUN, code="1")) == "1"


@on_linux
def test_the_sandbox_is_neither_imported_nor_started_before_a_script_runs(analyst):
    code = "import sys, console.asgi, console.urls; print('pydantic_monty' in sys.modules)"

    wait_until(lambda: not workers())  # An earlier test's may still be ending.
    assert RUN in analyst.names() and not workers()
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@on_linux
def test_a_sandbox_is_reaped_when_something_else_has_taken_the_signal_for_ended_children():
    """In a process of its own, because a native handler cannot be put back."""
    code = """
import asyncio, os, signal, threading
from registry.outside.sandbox import run_script
from tests.support.upstreams.fake import wait_until

for _ in range(4):
    asyncio.run(run_script("1", {}, None))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
wait_until(lambda: threading.active_count() == 1)
try:
    raise SystemExit(f"A child is left: {os.waitpid(-1, os.WNOHANG)}")
except ChildProcessError:
    pass
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
