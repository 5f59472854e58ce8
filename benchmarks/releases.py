"""Disk and memory over many small releases of 3,000 tools, on SQLite: python -m benchmarks.releases [RELEASES]"""

import os
import sys
import tempfile
import time
from pathlib import Path

import django

from benchmarks.publishing import write_site
from benchmarks.rig import processes, servers
from benchmarks.rig.large_site import definitions


def publish_many(count: int) -> None:
    from registry.models import Release
    from registry.selectors.releases.draft import live_snapshot, release_snapshot
    from registry.services.access import Actor
    from registry.services.releases.draft import save_entry
    from registry.services.releases.publishing import publish_release

    names, actor, start = [it["name"] for it in definitions(0)], Actor.operator(), time.process_time()
    for number in range(1, count + 1):
        body = {"description": f"Sample wording {number}."}
        save_entry(actor=actor, section="tools", key=f"api0/{names[number % len(names)]}", body=body)
        publish_release(actor=actor, reviewed=None)
        if number in (1, count // 4, count // 2, count):
            stored = sum(map(len, Release.objects.values_list("snapshot", flat=True))) / 1e6
            print(f"After {number:4}: {stored:.2f} MB stored, {processes.memory_mb(os.getpid()):.0f} MB of memory")
    print(f"Each took {(time.process_time() - start) / count:.2f} CPU s.")
    start = time.process_time()
    release_snapshot(min(count + 1, 100))
    took = 1000 * (time.process_time() - start)
    plain = len(live_snapshot().to_text()) / 1e6
    print(f"The longest chain is read in {took:.0f} CPU ms. A plain copy is {plain:.1f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="toolweir-releases-") as folder:
        environment = {"TOOLWEIR_DATA_DIR": folder, "DATABASE_URL": ""}
        servers.output([servers.TOOLWEIR, "apply", write_site(Path(folder))], environment)
        os.environ.update(environment, DJANGO_SETTINGS_MODULE="console.settings")
        django.setup()
        publish_many(int(sys.argv[1]) if sys.argv[1:] else 200)
