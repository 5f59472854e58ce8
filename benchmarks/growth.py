"""Whether analysis and lint are linear in their input: python -m benchmarks.growth"""

import json
import random
import time
import tracemalloc
from collections.abc import Callable, Iterator

from registry.policy.findings.reading import read_calls
from registry.policy.findings.types import LoggedCall
from registry.policy.quality.lint.catalog import lint_catalog


def session(calls: int) -> Iterator[LoggedCall]:
    """Lists of 49 rows, each followed by a call for every row."""
    for number in range(calls):
        rows = [{"id": f"task-{number + row}", "title": "Sample task"} for row in range(1, 50)]
        is_list, task = number % 50 == 0, {"id": f"task-{number}"}
        name, arguments, data = ("list", {"project": number}, rows) if is_list else ("get", task, task | {"by": "x"})
        result = json.dumps({"content": [{"type": "text", "text": json.dumps(data)}]})
        yield LoggedCall(number + 1, f"tracker/{name}_tasks", True, "ok", arguments, result)


def catalog(tools: int) -> list[dict[str, object]]:
    """From a small vocabulary, so that many tools share words and must be compared."""
    chance = random.Random(tools)
    words = ["".join(chance.choices("aeioubdklmnrst", k=7)) for _ in range(400)]
    schema = {"type": "object", "properties": {word: {"type": "string"} for word in words[:5]}}
    return [
        {
            "name": f"get_{words[n % 400]}_{n}",
            "description": " ".join(chance.choices(words, k=30)),
            "inputSchema": schema,
        }
        for n in range(tools)
    ]


def report(unit: str, sizes: tuple[int, int], work: Callable[[int], object]) -> None:
    work(10)
    seconds = []
    for size in sizes:
        started = time.process_time()
        work(size)
        seconds.append(time.process_time() - started)
    tracemalloc.start()
    work(sizes[1])
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    times = f"{sizes[1] / sizes[0]:g} times the {unit} take {seconds[1] / seconds[0]:.1f} times as long"
    print(f"{sizes[1]:,} {unit}: {seconds[1]:.1f} CPU s and {peak:.0f} MiB at most; {times}.")


if __name__ == "__main__":
    report("calls analysed", (1000, 10_000), lambda size: read_calls(session(size)))
    report("tools linted", (1000, 5000), lambda size: lint_catalog(catalog(size)))
