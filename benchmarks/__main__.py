"""`python -m benchmarks` measures every server in turn, round after round, and prints the medians."""

import os
import platform
import shutil
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import click
import psycopg
import uvloop

from benchmarks.rig import cases, load, report, servers
from benchmarks.rig.cases import Case
from benchmarks.rig.report import Figures, Round
from benchmarks.rig.upstream import PROTOCOL, TOOL_COUNT


@click.command()
@click.option("--rounds", type=click.IntRange(1, 50), default=3, show_default=True)
@click.option(
    "--seconds",
    type=click.FloatRange(0.1, 60),
    default=1,
    show_default=True,
    help="How long each server is under load for a case in a round.",
)
@click.option("--quick", is_flag=True, help="One short round: shows that it works, not how fast.")
@click.option(
    "--case", "names", multiple=True, help="Only this case (echo, rows-2kb), or these (rows, 2mb). Repeatable."
)
@click.option("--sqlite/--no-sqlite", default=True, help="Measure Toolweir on SQLite.")
@click.option("--postgres/--no-postgres", default=True, help="Measure Toolweir on PostgreSQL, if there is one.")
def main(rounds: int, seconds: float, quick: bool, names: tuple[str, ...], sqlite: bool, postgres: bool) -> None:
    """Compare Toolweir with FastMCP's proxy. Exits 1 if a target is missed, 2 on a failed run.

    PostgreSQL is a scratch database on DATABASE_URL's server, or else a throwaway server with fsync on.
    """
    try:
        chosen = cases.chosen(names)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--case") from None
    database_url = os.environ.get("DATABASE_URL", "") if postgres else ""
    if postgres and not database_url:
        if shutil.which("initdb") or any(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
            script = str(servers.ROOT / "scripts" / "with-services")
            os.execv(script, [script, "--durable", "--no-redis", sys.executable, "-m", "benchmarks", *sys.argv[1:]])
        click.echo("PostgreSQL is left out: install it, or set DATABASE_URL.", err=True)
    if not (sqlite or database_url):
        raise click.UsageError("There is no database left to measure. Leave out --no-sqlite.")
    if quick:
        rounds, seconds = 1, 0.3

    try:
        rival, *ours = measure(chosen, rounds, seconds, sqlite, database_url)
    except (load.BenchmarkError, psycopg.Error, OSError) as error:
        click.echo(f"The run failed. {str(error) or 'A server stopped answering.'}", err=True)
        sys.exit(2)

    click.echo(
        f"\nMedians of {rounds} × {seconds:g} s; {TOOL_COUNT} tools; MCP {PROTOCOL}; "
        f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores.\n"
        "Toolweir authenticates each call and logs it durably; FastMCP does neither. "
        "Every reply was checked, and Toolweir's log holds every call. "
        "CPU and memory (PSS) are those of a server's whole process tree, without PostgreSQL's own.\n"
    )
    click.echo(report.tables(rival, ours))
    if shortfalls := report.shortfalls(rival, ours):
        click.echo("\n" + "\n".join(shortfalls), err=True)
        sys.exit(1)


def measure(chosen: list[Case], rounds: int, seconds: float, sqlite: bool, database_url: str) -> list[Figures]:
    with ExitStack() as stack:
        click.echo("Starting the servers", err=True)
        databases = {"SQLite": ""} if sqlite else {}
        if database_url:
            databases["PostgreSQL"] = stack.enter_context(servers.scratch_database(database_url))
        upstream, agents = stack.enter_context(servers.upstream()).url, max(case.agents for case in chosen)
        everyone = [stack.enter_context(servers.fastmcp(upstream))]
        for name, url in databases.items():
            everyone.append(stack.enter_context(servers.toolweir(f"Toolweir on {name}", upstream, url, agents)))

        figures = {
            it.name: Figures(it.name, {}, uvloop.run(load.median_list_ms(it.endpoint, times=9)), it.start_seconds)
            for it in everyone
        }
        for case in chosen:
            click.echo(case.name, err=True)
            for server in everyone:  # Warms caches and pools, and is not counted.
                uvloop.run(load.calls_per_second(server.endpoint, seconds / 2, case.connections, case))
                server.finish()
            for number in range(rounds):
                # Each round starts with another server, so that none always runs in the wake of the same one.
                first = number % len(everyone)
                for server in everyone[first:] + everyone[:first]:
                    figures[server.name].rounds.setdefault(case, []).append(one_round(server, case, seconds))
        return list(figures.values())


def one_round(server: servers.Server, case: Case, seconds: float) -> Round:
    """The clock and the CPU time both run until the log is whole."""
    before, spent, start = server.endpoint.calls, server.cpu_seconds(), time.perf_counter()
    uvloop.run(load.calls_per_second(server.endpoint, seconds, case.connections, case))
    server.finish()
    calls, took = server.endpoint.calls - before, time.perf_counter() - start
    cpu_ms, memory_mb = 1000 * (server.cpu_seconds() - spent) / calls, server.memory_mb()
    call_ms = uvloop.run(load.median_call_ms(server.endpoint, seconds / 4, case))
    server.finish()
    return Round(calls / took, call_ms, cpu_ms, memory_mb)


if __name__ == "__main__":
    main()
