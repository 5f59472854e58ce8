"""The benchmark's own guards. Nothing here judges speed."""

import asyncio

import pytest

from benchmarks import load, report, servers

pytestmark = pytest.mark.any_database


@pytest.fixture(scope="module")
def upstream():
    with servers.upstream() as server:
        yield server


def figures(name, *rates, list_ms=1):
    return report.Figures(name, [report.Round(rate, 1, list_ms) for rate in rates], memory_mb=100, start_seconds=1)


def test_a_wrong_reply_stops_the_run(upstream, monkeypatch):
    monkeypatch.setattr(load, "answer", lambda tool, query: "something else")

    with pytest.raises(load.BenchmarkError, match="wrong result"):
        asyncio.run(load.calls_per_second(upstream.endpoint, 1, connections=1))


def test_a_call_missing_from_the_log_stops_the_run(upstream):
    with pytest.raises(load.BenchmarkError) as failure, servers.toolweir("Toolweir", upstream.url) as server:
        asyncio.run(load.median_list_ms(server.endpoint, times=1))
        asyncio.run(load.calls_per_second(server.endpoint, 0.2, connections=16))
        answered = server.endpoint.calls
        server.endpoint.calls += 1

    assert str(failure.value) == f"Toolweir answered {answered + 1} calls, but its log holds {answered}."


def test_the_verdict_compares_round_by_round():
    rival = figures("FastMCP", 100, 200, 50, list_ms=20)
    ours = [figures("enough", 200, 400, 60), figures("short", 190, 390, 500), figures("PostgreSQL", 150, 300, 75)]

    assert report.shortfalls(ours, rival) == [
        "short: calls per second, as a multiple of FastMCP's: 1.95; the target is 2."
    ]
