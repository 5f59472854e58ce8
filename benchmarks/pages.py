"""Times the console's shaping pages with a folder of saved catalogs loaded.

python benchmarks/pages.py FOLDER_OF_CATALOGS
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import django

ROLES = {"lead": ["*"], "reader": ["*:read"], "writer": ["*:read", "*:write"], "coder": ["git*"]}
ROUNDS = 15


def main(folder: Path) -> None:
    from django.core.management import call_command
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext
    from django.urls import reverse

    from registry.selectors.draft import draft_snapshot
    from registry.services.access import Actor
    from registry.services.accounts import create_user
    from registry.services.draft import create_entry
    from registry.services.releases import publish_release
    from registry.services.sync import upload_catalog

    call_command("migrate", verbosity=0)
    actor = Actor.operator()
    for path in sorted(folder.glob("*.json")):
        upload_catalog(actor=actor, name=path.stem, data=path.read_bytes(), body={"catalog": path.name}, create=True)
    for name, allow in ROLES.items():
        create_entry(actor=actor, section="roles", key=name, body={"allow": allow})
    publish_release(actor=actor, reviewed=None)
    client = Client(headers={"Host": "127.0.0.1"})
    client.force_login(create_user(actor=actor, username="sample-admin", groups=["admin"]))

    tools = draft_snapshot().tools
    largest = max(tools, key=lambda key: len(str(tools[key].original)))
    pages = {
        "matrix": lambda _: client.get("/tools/"),
        "matrix, searched": lambda _: client.get("/tools/?q=issue+comment"),
        "tool editor": lambda _: client.get(reverse("tool", args=[largest])),
        "tool editor, typing": lambda n: client.post(reverse("tool-outlook", args=[largest]), {"use_when": n}),
        "role editor": lambda _: client.get("/roles/lead/"),
        "preview": lambda _: client.get("/preview/?role=lead"),
    }
    print(f"{len(tools)} tools, {len(ROLES)} roles; the editor opens {largest}. Medians of {ROUNDS}.")
    for name, request in pages.items():
        timings = []
        for number in range(ROUNDS):
            wall, cpu = time.perf_counter(), time.process_time()
            with CaptureQueriesContext(connection) as queries:
                if (status := request(number).status_code) != 200:
                    sys.exit(f"{name} answered {status}.")
            timings.append((time.perf_counter() - wall, time.process_time() - cpu))
        wall, cpu = (statistics.median(column) * 1000 for column in zip(*timings, strict=True))
        print(f"{name:20} {wall:5.0f} ms {cpu:5.0f} ms of CPU {len(queries):3} queries")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not any(Path(sys.argv[1]).glob("*.json")):
        sys.exit("Give a folder of saved catalogs (*.json).")
    with tempfile.TemporaryDirectory() as data:
        os.environ.pop("DATABASE_URL", None)
        os.environ.update(TOOLWEIR_DATA_DIR=data, DJANGO_SETTINGS_MODULE="console.settings")
        django.setup()
        main(Path(sys.argv[1]))
