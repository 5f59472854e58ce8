"""The Celery app, used when CELERY_BROKER_URL is set: `celery -A console.celery worker`, and the same with `beat`."""

import os
from typing import Any

import django
from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
django.setup()

from registry.services.operations.jobs import JOBS  # noqa: E402
from registry.tasks import run_job  # noqa: E402

app: "Celery[Any]" = Celery("toolweir")
app.config_from_object("django.conf:settings", namespace="CELERY")
# Sweeps mostly wait on the network. With few slots, syncs of dead upstreams would hold up notifications.
app.conf.worker_pool, app.conf.worker_concurrency = "threads", 16
# A sweep that no worker took in time is dropped: the next one does its work.
app.conf.beat_schedule = {
    name: {
        "task": run_job.name,
        "args": [name],
        "schedule": job.every,
        "last_run_at": app.now() - job.every,  # due when beat starts, not a whole period later
        "options": {"expires": job.every.total_seconds()},
    }
    for name, job in JOBS.items()
}
