"""Whether importing a document is linear in its size: python -m benchmarks.openapi_import

Each size is a real `toolweir apply` into an empty data folder. The cost of applying one operation, which is starting
Python and creating the database, is taken off the others.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SMALL, LARGE = 1000, 5000
CONFIG = 'upstreams: {api: {openapi: api.json}}\nroles: {reader: {allow: ["*:read"]}}\n'


def document(operations: int) -> dict[str, object]:
    """Each resource refers to itself and to the one before it, so every body could reach every earlier schema."""
    paths: dict[str, dict[str, object]] = {}
    schemas = {}
    for number in range(operations):
        resource, method = number // 5, ("get", "put", "patch", "post", "delete")[number % 5]
        own, earlier = ({"$ref": f"#/components/schemas/Thing{it}"} for it in (resource, max(resource - 1, 0)))
        fields = {"name": {"type": "string"}, "parent": earlier, "children": {"type": "array", "items": own}}
        schemas[f"Thing{resource}"] = {"type": "object", "properties": fields}
        operation: dict[str, object] = {"operationId": f"{method}Thing{resource}", "tags": [f"group{resource % 20}"]}
        if method in ("put", "patch", "post"):
            operation["requestBody"] = {"content": {"application/json": {"schema": own}}}
        paths.setdefault(f"/things{resource}/{{id}}", {})[method] = operation
    return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}


def cost(operations: int) -> tuple[float, float]:
    """CPU seconds, and peak memory in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "api.json").write_text(json.dumps(document(operations)))
        Path(folder, "toolweir.yaml").write_text(CONFIG)
        environment = {**os.environ, "TOOLWEIR_DATA_DIR": folder}
        environment.pop("DATABASE_URL", None)
        command = [sys.executable, "-m", "console", "apply", f"{folder}/toolweir.yaml"]
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Applying {operations:,} operations failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    costs = {operations: cost(operations) for operations in (1, SMALL, LARGE)}
    for operations, (seconds, memory) in costs.items():
        print(f"{operations:>6,} operations: {seconds:5.1f} CPU s, {memory:4.0f} MiB")
    time, memory = ((large - fixed) / (small - fixed) for fixed, small, large in zip(*costs.values(), strict=True))
    print(f"{LARGE / SMALL:g} times the operations take {time:.1f} times the time and {memory:.1f} times the memory.")


if __name__ == "__main__":
    main()
