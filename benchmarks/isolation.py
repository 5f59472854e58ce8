"""A bystander's p99 beside each disturbance, against its quiet p99: python -m benchmarks.isolation"""

import asyncio
import math
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack
from multiprocessing.synchronize import Event
from pathlib import Path

import click
import psycopg
import uvloop

from benchmarks.rig import load, servers
from benchmarks.rig.disturbances import DISTURBANCES, Site
from benchmarks.rig.load import BenchmarkError, Connection, Endpoint

TARGET = 3
_MAX_OPEN = 200
_MAKE_CREDENTIALS = """
from console.cli.main import main
for line in ("key create bystander --role reader", "key create noisy --role noisy",
             "user create sample-admin --group admin", "token create sample-admin"):
    main(line.split(), standalone_mode=False)
"""


@click.command()
@click.option("--only", multiple=True, type=click.Choice(list(DISTURBANCES)), help="Just this one. Repeatable.")
@click.option("--seconds", type=click.FloatRange(0.1, 600), default=2.5, show_default=True, help="At least, for each.")
@click.option("--rate", type=click.IntRange(1, 1000), default=100, show_default=True, help="The bystander's calls/s.")
@click.option("--tools", type=click.IntRange(250, 10_000), default=3000, show_default=True, help="The site's size.")
@click.option("--sqlite/--no-sqlite", default=True, help="Measure on SQLite.")
@click.option("--postgres/--no-postgres", default=True, help="Measure on PostgreSQL, if there is one.")
def main(only: tuple[str, ...], seconds: float, rate: int, tools: int, sqlite: bool, postgres: bool) -> None:
    """Measure one agent's calls while others misbehave. Exits 1 if the target is missed, 2 on a failed run."""
    database_url = os.environ.get("DATABASE_URL", "") if postgres else ""
    if postgres and not database_url:
        if shutil.which("initdb") or any(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
            script = str(servers.ROOT / "scripts" / "with-services")
            again = [sys.executable, "-m", "benchmarks.isolation", *sys.argv[1:]]
            os.execv(script, [script, "--durable", "--no-redis", *again])
        click.echo("PostgreSQL is left out: install it, or set DATABASE_URL.", err=True)
    names, misses = [name for name in DISTURBANCES if name in only or not only], 0
    try:
        with ExitStack() as stack:
            databases = {"SQLite": ""} if sqlite else {}
            if database_url:
                databases["PostgreSQL"] = stack.enter_context(servers.scratch_database(database_url))
            quiet = stack.enter_context(servers.upstream())
            noisy = stack.enter_context(servers.upstream("benchmarks.rig.noisy_upstream:app"))
            os.setpriority(os.PRIO_PROCESS, noisy.pid, 10)
            for database, url in databases.items():
                click.echo(
                    f"\n| On {database} | p50, ms | p99, ms | Longest, ms | p99 against quiet | Memory after, MB |"
                )
                click.echo("|---|--:|--:|--:|--:|--:|")
                calm = 0.0
                for name, times, memory in measure(url, quiet.url, noisy.url, tools, names, seconds, rate):
                    p50, p99 = (1000 * times[math.ceil(len(times) * part) - 1] for part in (0.5, 0.99))
                    calm = calm or p99
                    misses += (is_missed := p99 > TARGET * calm)
                    ratio = f"**{p99 / calm:.1f}, missed**" if is_missed else f"{p99 / calm:.1f}"
                    click.echo(f"| {name} | {p50:.1f} | {p99:.1f} | {1000 * times[-1]:.0f} | {ratio} | {memory:.0f} |")
    except (BenchmarkError, psycopg.Error, OSError) as error:
        click.echo(f"The run failed. {str(error) or 'A server stopped answering.'}", err=True)
        sys.exit(2)
    sys.exit(bool(misses))


def measure(
    database_url: str, quiet_url: str, noisy_url: str, tools: int, names: list[str], seconds: float, rate: int
) -> Iterator[tuple[str, list[float], float]]:
    """The bystander's sorted times and the server's memory: when all is quiet, and after each disturbance."""
    with tempfile.TemporaryDirectory(prefix="toolweir-isolation-") as folder:
        environment = {"TOOLWEIR_DATA_DIR": folder, "DATABASE_URL": database_url}
        environment["TOOLWEIR_ALLOWED_UPSTREAMS"] = "127.0.0.1"
        site = Site(Path(folder), environment, quiet_url, noisy_url, tools, Endpoint(0))
        site.apply()
        key, site.noisy.key, *_, site.token = servers.shell(_MAKE_CREDENTIALS, environment).split()
        with servers.serve("Toolweir", environment, key) as server:
            site.noisy.port = server.endpoint.port
            uvloop.run(stand_by(server, 3, rate))  # Not counted: caches fill, and each job has its first turn.
            yield "quiet", *uvloop.run(stand_by(server, 2 * seconds, rate))
            for name in names:
                if database_url or name != "held-lock":  # SQLite has no lock for one agent.
                    yield name, *beside(name, site, server, seconds, rate)


def beside(name: str, site: Site, server: servers.Server, seconds: float, rate: int) -> tuple[list[float], float]:
    """The disturbance has a process of its own, and is measured to the end of its last round."""
    context = multiprocessing.get_context("fork")
    enough = context.Event()
    process = context.Process(target=disturb, args=(name, site, enough), daemon=True)
    process.start()

    def goes_on() -> bool:
        enough.set()
        return process.is_alive()

    measured = uvloop.run(stand_by(server, seconds, rate, goes_on))
    if process.exitcode:
        raise BenchmarkError(f"{name} did not take place as it should. The cause is above.")
    return measured


def disturb(name: str, site: Site, enough: Event) -> None:
    if name != "apply":
        os.nice(10)  # It stands for another machine, whereas `apply` runs on the server's.
    while True:
        uvloop.run(DISTURBANCES[name](site))
        if enough.is_set():
            return


async def stand_by(
    server: servers.Server, seconds: float, rate: int, goes_on: Callable[[], bool] = lambda: False
) -> tuple[list[float], float]:
    """Calls at a steady rate, without waiting for answers, so that a pause counts for every call that it delays."""
    times: list[float] = []
    idle: list[Connection] = []
    room = asyncio.Semaphore(_MAX_OPEN)

    async def call() -> None:
        start = time.perf_counter()
        async with room:
            if not idle:
                reader, writer = await asyncio.open_connection("127.0.0.1", server.endpoint.port)
                stack.callback(writer.close)
                idle.append(Connection(server.endpoint, reader, writer))
            connection = idle.pop()
            async with asyncio.timeout(4 * load.REPLY_TIMEOUT):
                await connection.call()
            idle.append(connection)
        times.append(time.perf_counter() - start)

    async with AsyncExitStack() as stack:
        calls, deadline = [], time.perf_counter() + seconds
        while time.perf_counter() < deadline or goes_on():
            calls.append(asyncio.create_task(call()))
            await asyncio.sleep(1 / rate)
        await asyncio.gather(*calls)
    return sorted(times), server.memory_mb()  # Only now, since reading it holds up the server.


if __name__ == "__main__":
    main()
