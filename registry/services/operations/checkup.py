"""What `toolweir doctor` looks at. It changes nothing."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from django.conf import settings
from django.contrib.auth.models import User
from django.core import checks
from django.db import connection
from django.utils import timezone
from yarl import URL

from registry.calllog.sql import Sql
from registry.models import JobTurn
from registry.policy.config.entries import UpstreamPolicy
from registry.policy.quality.ranking import Document
from registry.selectors.quality.embeddings.sources import chosen_source
from registry.selectors.releases.draft import current_state, live_snapshot
from registry.selectors.tools.search import Finder
from registry.selectors.upstreams.status import upstream_secrets
from registry.services.operations.key_rotation import count_unreadable
from registry.services.upstreams.targets import target_of
from registry.upstreams.faults import Fault
from registry.upstreams.net import tls
from registry.upstreams.net.proxies import proxy_for
from registry.upstreams.pool import fetch_tools
from registry.upstreams.protocol import UpstreamError

_LITTLE_ROOM = 1 << 30
_LATE = timedelta(minutes=3)


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed"]
    message: str
    fix: str = ""


def check_installation() -> list[Check]:
    here = [_database(), _disk(), _keys(), _admin(), *_address(), *_network()]
    return [*here, *_broker(), _jobs(), _release(), *_embeddings(), *_upstreams()]


def _database() -> Check:
    name = f"{connection.display_name}, {connection.settings_dict['NAME']}"
    for setting in ("fsync", "synchronous_commit") if connection.vendor == "postgresql" else ():
        if Sql().value(f"SHOW {setting}") == "off":
            return Check("database", "warning", f"{name} has {setting} off.", "Turn it on, or a crash loses records.")
    return Check("database", "ok", f"{name}.")


def _disk() -> Check:
    free = shutil.disk_usage(settings.DATA_DIR).free
    message = f"{free / 1e9:,.1f} GB free for {settings.DATA_DIR}."
    if free < _LITTLE_ROOM:
        return Check("disk", "warning", message, "Make room: calls are refused while they cannot be logged.")
    return Check("disk", "ok", message)


def _keys() -> Check:
    if count := count_unreadable():
        fix = "Add the key that was used to TOOLWEIR_ENCRYPTION_KEYS, or enter them again."
        return Check("encryption", "failed", f"No key opens {count} of the stored secrets.", fix)
    return Check("encryption", "ok", "Every stored secret opens.")


def _admin() -> Check:
    if User.objects.filter(is_active=True, groups__name="admin").exists():
        return Check("admin", "ok", "There is an admin.")
    return Check("admin", "warning", "There is no admin.", "Run `toolweir user create NAME --group admin`.")


def _address() -> Iterator[Check]:
    if not settings.IS_BEHIND_TLS:
        fix = "For use beyond this machine, put a TLS proxy in front and set TOOLWEIR_PUBLIC_URL to its address."
        yield Check("address", "warning", f"{settings.PUBLIC_URL} has no TLS.", fix)
        return
    yield Check("address", "ok", settings.PUBLIC_URL)
    for found in checks.run_checks(include_deployment_checks=True, tags=[checks.Tags.security]):
        if not found.is_silenced():
            yield Check("settings", "warning", found.msg, found.hint or "")


def _network() -> Iterator[Check]:
    """Only what is set."""
    for scheme in ("http", "https"):
        try:
            if proxy := proxy_for(URL(f"{scheme}://example.invalid")):
                yield Check(f"{scheme} proxy", "ok", f"Requests go through {proxy.origin()}.")
        except Fault as fault:
            yield Check(f"{scheme} proxy", "failed", "Its address cannot be used.", fault.detail)
    if path := tls.authority_file():
        try:
            tls.new_context()
            yield Check("certificates", "ok", f"The authorities in {path} are trusted.")
        except OSError as error:
            yield Check("certificates", "failed", str(error))


def _embeddings() -> Iterator[Check]:
    if source := chosen_source():
        finder = Finder([Document("sample", "A sample tool.")], source)
        # The first waits for the model. The second is never answered from the cache.
        finder.rank_cases(["sample"], 1)
        if finder.find("sample", 1).fell_back:
            yield Check("embeddings", "warning", "Tools are ranked by their words alone.", finder.problem)
        else:
            yield Check("embeddings", "ok", "Tools are ranked by meaning too.")


def _broker() -> Iterator[Check]:
    if not settings.CELERY_BROKER_URL:
        return
    from kombu import Connection
    from kombu.exceptions import KombuError

    try:
        with Connection(settings.CELERY_BROKER_URL, connect_timeout=3) as broker:
            broker.ensure_connection(max_retries=0)
        yield Check("broker", "ok", "It answers.")
    except (KombuError, OSError, KeyError, ValueError) as error:
        yield Check("broker", "failed", f"It does not answer: {error}", "Check CELERY_BROKER_URL and the broker.")


def _jobs() -> Check:
    if JobTurn.objects.filter(name="sweep_runs", due_at__gt=timezone.now() - _LATE).exists():
        return Check("jobs", "ok", "They run.")
    runner = "Celery's worker and beat" if settings.CELERY_BROKER_URL else "`toolweir serve`"
    return Check("jobs", "warning", "No syncs, notifications or pruning have run lately.", f"Start {runner}.")


def _release() -> Check:
    if number := current_state().release_id:
        return Check("policy", "ok", f"Release {number} is live.")
    return Check("policy", "warning", "Nothing is published.", "Run `toolweir apply FILE`, or publish in the console.")


def _upstreams() -> list[Check]:
    secrets, upstreams = upstream_secrets(), live_snapshot().upstreams

    def check(name: str, upstream: UpstreamPolicy) -> Check:
        subject = f"upstream {name}"
        try:
            target = target_of(name, upstream, secrets)
            if target.kind in ("catalog", "openapi") or target.needs_caller_headers:
                return Check(subject, "ok", "Its settings are whole. It was not contacted.")
            return Check(subject, "ok", f"It lists {len(fetch_tools(target))} tools.")
        except UpstreamError as error:
            return Check(subject, "failed", str(error), f"See {settings.PUBLIC_URL}/upstreams/{name}/")

    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(check, upstreams, upstreams.values()))
