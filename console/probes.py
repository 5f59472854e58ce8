"""What operators' tools ask. These are answered ahead of Django, so that a probe needs no Host that we know."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path

from django.db import connections
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import Scope

from registry.calllog.patience import Patience
from registry.gateway.runtime.database import DATABASE_ERRORS, WAIT_SECONDS
from registry.gateway.runtime.metrics import REGISTRY
from registry.gateway.runtime.process import Runtime
from registry.models import Delivery, Upstream
from registry.policy.http import bearer_token
from registry.selectors.approvals.requests import pending_count
from registry.selectors.releases.draft import current_state
from registry.selectors.upstreams.status import inbox
from registry.services.access import Ability, Actor
from registry.services.identity.accounts import user_of_api_token

_READY_WITHIN_SECONDS = 3


async def health(runtime: Runtime, scope: Scope) -> Response:
    return JSONResponse({"status": "ok"})


async def readiness(runtime: Runtime, scope: Scope) -> Response:
    """Upstreams and the broker do not count: they are the same for every process, and calls go on without them."""
    if runtime.is_stopping:
        return JSONResponse({"status": "stopping"}, 503)
    try:
        async with asyncio.timeout(_READY_WITHIN_SECONDS):
            await runtime.view.current()
    except (*DATABASE_ERRORS, TimeoutError):
        return JSONResponse({"status": "no database"}, 503)
    return JSONResponse({"status": "ok"})


async def metrics(runtime: Runtime, scope: Scope) -> Response:
    return await asyncio.to_thread(_metrics_in_time, bearer_token(Headers(scope=scope).get("authorization", "")))


PROBES = {"/healthz": health, "/readyz": readiness, "/metrics": metrics}


def _metrics_in_time(token: str) -> Response:
    with Patience(WAIT_SECONDS):
        return _metrics(token)


def _metrics(token: str) -> Response:
    try:
        user = user_of_api_token(token)
        if user is None or not Actor.of(user, via="api").can(Ability.VIEW):
            fix = "Send a viewer's API token as `Authorization: Bearer <token>`; `toolweir token create` makes one."
            return JSONResponse({"detail": fix}, 401, {"www-authenticate": 'Bearer realm="Toolweir"'})
        registry = CollectorRegistry()
        registry.register(_Standing())
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            _forget_dead_workers()
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        else:
            registry.register(REGISTRY)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
    except DATABASE_ERRORS:
        return JSONResponse({"detail": "The database cannot be read."}, 503)
    finally:
        connections.close_all()


def _forget_dead_workers() -> None:
    """A worker that was killed would have calls in flight for ever."""
    for path in Path(os.environ["PROMETHEUS_MULTIPROC_DIR"]).glob("gauge_live*.db") if os.name == "posix" else ():
        pid = int(path.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except OSError:
            mark_process_dead(pid)  # type: ignore[no-untyped-call]


class _Standing:
    """Read from the database, and so the same in every process."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        unsent = Delivery.objects.exclude(due_at=None)
        yield GaugeMetricFamily("toolweir_release", "The live release.", current_state().release_id or 0)
        yield GaugeMetricFamily("toolweir_approvals_pending", "Requests that wait for a reviewer.", pending_count())
        yield GaugeMetricFamily("toolweir_upstream_changes", "Changes in the inbox.", inbox().count())
        yield GaugeMetricFamily("toolweir_notifications_unsent", "Notifications still to send.", unsent.count())
        up = GaugeMetricFamily("toolweir_upstream_up", "Whether it answered when last tried.", labels=["upstream"])
        for upstream in Upstream.objects.exclude(checked_at=None):
            up.add_metric([upstream.name], not upstream.error)
        yield up
