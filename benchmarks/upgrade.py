"""Upgrades the first release's sample installation with a million calls, on PostgreSQL: python -m benchmarks.upgrade"""

import gzip
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psycopg

from benchmarks.rig import servers
from benchmarks.rig.load import BenchmarkError

_SAMPLE = min((servers.ROOT / "tests/compatibility/releases").iterdir()) / "postgresql.sql.gz"
_COPIED = (
    "kind, session_id, agent_id, role, release, tool, tool_key, upstream, effect, supplied, result, outcome, message,"
    " truncated, deadline, duration_ms"
)
_ADD_CALLS = (
    f"INSERT INTO registry_call ({_COPIED}, arguments, result_tokens, started_at) SELECT {_COPIED},"
    " json_build_object('id', n)::text, mod(n, 997), now() - (%(count)s - n) * interval '1 second'"
    " FROM generate_series(1, %(count)s) AS n, (SELECT * FROM registry_call WHERE id = %(like)s) AS sample"
)
_SUMS = (
    "SELECT count(*), sum(id), sum(result_tokens), sum(hashtext(arguments || result || started_at::text))"
    " FROM registry_call WHERE id <= %s"
)
_STEPS = "SELECT name, applied FROM django_migrations WHERE app = 'registry' ORDER BY applied"


def main(url: str, calls: int) -> None:
    with psycopg.connect(url) as database:
        database.execute(gzip.decompress(_SAMPLE.read_bytes()))
    with psycopg.connect(url, autocommit=True) as database, tempfile.TemporaryDirectory() as folder:
        [(like,)] = database.execute("SELECT min(id) FROM registry_call WHERE outcome = 'ok' AND kind = 'call'")
        database.execute(_ADD_CALLS, {"count": calls, "like": like})
        database.execute("VACUUM ANALYZE")
        [(last, file)] = database.execute("SELECT max(id), pg_relation_filenode('registry_call') FROM registry_call")
        before, waits, start = database.execute(_SUMS, [last]).fetchall(), [], time.time()
        with ThreadPoolExecutor(1) as thread:
            environment = {"TOOLWEIR_DATA_DIR": folder, "DATABASE_URL": url}
            command = thread.submit(servers.output, [servers.TOOLWEIR, "user", "list"], environment)
            while not command.done():
                began = time.time()
                database.execute(_ADD_CALLS, {"count": 1, "like": like}, prepare=False)
                waits.append((began, time.time()))
                time.sleep(0.05)
            command.result()
        print(f"The upgrade of {before[0][0]:,} calls took {time.time() - start:.1f} s.")
        for (_, began), (name, ended) in pairwise(database.execute(_STEPS)):
            since, until = max(began.timestamp(), start), ended.timestamp()
            longest = max((min(to, until) - max(at, since) for at, to in waits if at < until and to > since), default=0)
            print(f"{name:44}{until - since:6.1f} s; an insert waited at most {longest:.2f} s")
        [(count, kept)] = database.execute(
            "SELECT count(*), pg_relation_filenode('registry_call_0') FROM registry_call"
        )
        if database.execute(_SUMS, [last]).fetchall() != before or count != before[0][0] + len(waits):
            raise BenchmarkError("Calls were lost or changed.")
        print(f"Counts and sums are the same. The table was {'not ' * (kept == file)}rewritten.")


if __name__ == "__main__":
    with servers.scratch_database(os.environ["DATABASE_URL"]) as scratch:
        main(scratch, int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
