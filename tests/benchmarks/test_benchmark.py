"""The benchmark's own guards. Nothing here judges speed."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from benchmarks.rig import cases, load, payloads, processes, report, servers


@pytest.fixture(scope="module")
def upstream():
    with servers.upstream() as server:
        yield server


def figures(name, *rates, list_ms=1, call_ms=1):
    rounds = [report.Round(rate, call_ms, cpu_ms=1, memory_mb=100) for rate in rates]
    return report.Figures(name, {cases.ECHO: rounds}, list_ms, start_seconds=1)


def test_a_wrong_reply_stops_the_run(upstream, monkeypatch):
    monkeypatch.setattr(load, "answer", lambda tool, query: "something else")

    with pytest.raises(load.BenchmarkError, match="wrong result"):
        asyncio.run(load.calls_per_second(upstream.endpoint, 1, connections=1))


def test_a_call_missing_from_the_log_stops_the_run(upstream):
    with pytest.raises(load.BenchmarkError) as failure, servers.toolweir("Toolweir", upstream.url) as server:
        asyncio.run(load.median_list_ms(server.endpoint, times=1))
        asyncio.run(load.calls_per_second(server.endpoint, 0.2, connections=16))
        server.finish()
        answered = server.endpoint.calls
        server.endpoint.calls += 1

    assert str(failure.value) == f"Toolweir answered {answered + 1} calls, but its log holds {answered}."


def test_the_verdict_compares_round_by_round():
    rival = figures("FastMCP", 100, 200, 50, list_ms=20, call_ms=2)
    ours = [figures("enough", 500, 1000, 60), figures("short", 490, 990, 500), figures("PostgreSQL", 300, 600, 75)]

    assert report.shortfalls(rival, ours) == [
        "short: echo: calls per second, as a multiple of FastMCP's: 4.95; the target is 5."
    ]


@pytest.mark.parametrize("case", cases.chosen(("20kb",)), ids=lambda case: case.name)
def test_a_result_has_its_stated_size_and_is_checked_to_the_end(upstream, case):
    asyncio.run(load.median_call_ms(upstream.endpoint, 0, case))

    result = json.loads(payloads.template(case.result))
    assert 20_000 <= len(payloads.template(case.result)) < 25_000
    assert payloads.is_whole(result, case.result, payloads.STAMP)
    result["content"][0]["text"] = result["content"][0]["text"][:-1]
    assert not payloads.is_whole(result, case.result, payloads.STAMP)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_the_memory_of_a_child_process_counts():
    alone = processes.memory_mb(os.getpid())
    code = "held = b'x' * 100_000_000; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        together = processes.memory_mb(os.getpid())
        child.communicate(b"\n")

    assert together > alone + 50
