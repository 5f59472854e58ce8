"""How long a one-word change keeps SQLite's write lock, and so stops calls: python -m benchmarks.publishing"""

import json
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.rig import servers
from benchmarks.rig.large_site import ROLES, TOOLS_IN_EACH, definitions

UPSTREAMS = 3000 // TOOLS_IN_EACH


def write_config(folder: Path, word: str) -> str:
    roles = {
        f"role{number}": {"allow": [f"api{(number + step) % UPSTREAMS}:*" for step in (0, 3, 7)] if number else ["*"]}
        for number in range(ROLES)
    }
    config = {
        "upstreams": {f"api{number}": {"catalog": f"api{number}.json"} for number in range(UPSTREAMS)},
        "tools": {f"api0/{definitions(0)[0]['name']}": {"description": f"Gives the {word} record."}},
        "roles": roles,
    }
    (folder / "toolweir.json").write_text(json.dumps(config))
    return str(folder / "toolweir.json")


def longest_wait(folder: Path, arguments: list[str]) -> tuple[float, float]:
    """The longest that another writer waited while the command ran, and how long it ran."""
    environment, longest, start = {"TOOLWEIR_DATA_DIR": str(folder), "DATABASE_URL": ""}, 0.0, time.perf_counter()
    with ThreadPoolExecutor(1) as thread, closing(sqlite3.connect(folder / "toolweir.sqlite3", timeout=0)) as database:
        command, free_at = thread.submit(servers.output, [servers.TOOLWEIR, *arguments], environment), start
        while not command.done():
            try:
                database.executescript("BEGIN IMMEDIATE; ROLLBACK")
                longest, free_at = max(longest, time.perf_counter() - free_at), time.perf_counter()
            except sqlite3.OperationalError:
                pass
            time.sleep(0.005)
        command.result()
    return longest, time.perf_counter() - start


def write_site(folder: Path) -> str:
    for number in range(UPSTREAMS):
        (folder / f"api{number}.json").write_text(json.dumps({"tools": definitions(number)}))
    return write_config(folder, "first")


def main(folder: Path) -> None:
    environment = {"TOOLWEIR_DATA_DIR": str(folder), "DATABASE_URL": ""}
    servers.output([servers.TOOLWEIR, "apply", write_site(folder)], environment)
    file = write_config(folder, "second")
    for arguments in (["apply", "--check"], ["apply"]):
        waited, ran = longest_wait(folder, [*arguments, file])
        print(f"{' '.join(arguments):14} held the lock for {waited:.2f} s of {ran:.2f} s: {waited / ran:.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="toolweir-publishing-") as name:
        main(Path(name))
