"""`python -m benchmarks` measures every server in turn, round after round, and prints the medians."""

import os
import platform
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import click
import psycopg
import uvloop

from benchmarks import load, report, servers
from benchmarks.report import CONNECTIONS, Figures, Round
from benchmarks.upstream import PROTOCOL, TOOL_COUNT


@click.command()
@click.option("--rounds", type=click.IntRange(1, 50), default=5, show_default=True)
@click.option(
    "--seconds",
    type=click.FloatRange(0.1, 60),
    default=4,
    show_default=True,
    help="How long each server is under load in a round.",
)
@click.option("--quick", is_flag=True, help="One round of one second: shows that it works, not how fast.")
@click.option("--postgres/--no-postgres", default=True, help="Also measure Toolweir on PostgreSQL, if there is one.")
def main(rounds: int, seconds: float, quick: bool, postgres: bool) -> None:
    """Compare Toolweir with FastMCP's proxy. Exits 1 if a target is missed, 2 on a failed run.

    PostgreSQL is a scratch database on DATABASE_URL's server, or else a throwaway server with fsync on.
    """
    database_url = os.environ.get("DATABASE_URL", "") if postgres else ""
    if postgres and not database_url:
        if shutil.which("initdb") or any(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
            script = str(servers.ROOT / "scripts" / "with-services")
            os.execv(script, [script, "--durable", "--no-redis", sys.executable, "-m", "benchmarks", *sys.argv[1:]])
        click.echo("PostgreSQL is left out: install it, or set DATABASE_URL.", err=True)
    if quick:
        rounds, seconds = 1, 1

    try:
        direct, rival, *ours = measure(rounds, seconds, database_url)
    except (load.BenchmarkError, psycopg.Error, OSError) as error:
        click.echo(f"The run failed. {str(error) or 'A server stopped answering.'}", err=True)
        sys.exit(2)

    click.echo(
        f"\nMedians of {rounds} × {seconds:g} s; {TOOL_COUNT} tools; MCP {PROTOCOL}; one process each; "
        f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores.\n"
        "Toolweir authenticates each call and logs it durably; FastMCP does neither. "
        "Every reply was checked, and Toolweir's log holds every call.\n"
    )
    click.echo(report.table([direct, rival, *ours], rival))
    if shortfalls := report.shortfalls(ours, rival):
        click.echo("\n" + "\n".join(shortfalls), err=True)
        sys.exit(1)


def measure(rounds: int, seconds: float, database_url: str) -> list[Figures]:
    with ExitStack() as stack:
        click.echo("Starting the servers", err=True)
        scratch_url = database_url and stack.enter_context(servers.scratch_database(database_url))
        direct = stack.enter_context(servers.upstream())
        everyone = [
            direct,
            stack.enter_context(servers.fastmcp(direct.url)),
            stack.enter_context(servers.toolweir("Toolweir on SQLite", direct.url)),
        ]
        if scratch_url:
            everyone.append(stack.enter_context(servers.toolweir("Toolweir on PostgreSQL", direct.url, scratch_url)))

        for server in everyone:
            uvloop.run(one_round(server.endpoint, seconds / 2))  # warms caches and pools; not counted
        results: dict[str, list[Round]] = {server.name: [] for server in everyone}
        for number in range(rounds):
            click.echo(f"Round {number + 1} of {rounds}", err=True)
            # Each round starts with another server, so that none always runs in the wake of the same one.
            first = number % len(everyone)
            for server in everyone[first:] + everyone[:first]:
                results[server.name].append(uvloop.run(one_round(server.endpoint, seconds)))
        return [Figures(each.name, results[each.name], each.memory_mb(), each.start_seconds) for each in everyone]


async def one_round(endpoint: load.Endpoint, seconds: float) -> Round:
    return Round(
        list_ms=await load.median_list_ms(endpoint, times=9),
        calls_per_second=await load.calls_per_second(endpoint, seconds, CONNECTIONS),
        call_ms=await load.median_call_ms(endpoint, seconds / 4),
    )


if __name__ == "__main__":
    main()
