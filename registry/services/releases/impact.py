"""Replaying the log for a review page: at once when that is quick, and otherwise in the background."""

import json
import time
from datetime import timedelta

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from registry.models import ImpactJob
from registry.policy.config.snapshot import Snapshot
from registry.policy.releases.diff import Diff, changed_addresses
from registry.policy.text.jsontext import digest, dumps
from registry.selectors.releases.draft import current_state, live_snapshot, release_snapshot
from registry.selectors.releases.impact import calls_of_last, impact_of
from registry.selectors.sessions.readers import Reader
from registry.selectors.teams.scoped import Teams

AT_ONCE = 1000
"""So many calls are replayed while the page waits."""
FRESH_FOR = timedelta(minutes=10)
_LOST_AFTER = timedelta(minutes=2)
Status = ImpactJob.Status


def replay_for(diff: Diff, days: int, teams: Teams = None) -> ImpactJob:
    """Of these teams' calls. All who review the same change share one job. One that is done at once is not stored."""
    reader = Reader(teams)
    if not calls_of_last(days, reader)[AT_ONCE:].exists():
        return ImpactJob(days=days, status=Status.DONE, report=dumps(impact_of(diff, days, reader=reader).to_json()))
    suspended = [sorted(diff.suspended_before), sorted(diff.suspended_after)]
    key, now = digest([diff.digest, suspended, days, _listed(teams)]), timezone.now()
    job = ImpactJob.objects.filter(key=key).first()
    if job is None:
        live = live_snapshot(state := current_state())
        changes = [
            [[*address, side.entries.get(address)] for address in changed_addresses(live, side)]
            for side in (diff.before, diff.after)
        ]
        comparison = dumps(
            {"release": state.release_id, "changes": changes, "suspended": suspended, "teams": _listed(teams)}
        )
        return ImpactJob.objects.get_or_create(key=key, defaults={"days": days, "comparison": comparison})[0]
    if job.status == Status.FAILED or (job.status == Status.DONE and job.progressed_at < now - FRESH_FOR):
        again = ImpactJob.objects.filter(pk=job.pk, status=job.status)
        again.update(status=Status.QUEUED, done=0, report="", created_at=now, progressed_at=now)
        job.refresh_from_db()
    return job


def find_replay(pk: int, teams: Teams) -> ImpactJob | None:
    job = ImpactJob.objects.filter(pk=pk).first()
    return job if job and teams in (None, _teams_of(job)) else None


def _listed(teams: Teams) -> list[str] | None:
    return None if teams is None else sorted(teams)


def _teams_of(job: ImpactJob) -> Teams:
    teams = json.loads(job.comparison).get("teams")
    return None if teams is None else frozenset(teams)


def _waiting() -> QuerySet[ImpactJob]:
    lost = Q(status=Status.RUNNING, progressed_at__lt=timezone.now() - _LOST_AFTER)
    return ImpactJob.objects.filter(Q(status=Status.QUEUED) | lost)


def has_waiting_replays() -> bool:
    return _waiting().exists()


def do_waiting_replays() -> None:
    """The newest first: the draft of an older one has often been edited since."""
    while job := _waiting().order_by("-created_at").first():
        if not _waiting().filter(pk=job.pk).update(status=Status.RUNNING, progressed_at=timezone.now()):
            continue
        mine = ImpactJob.objects.filter(pk=job.pk)
        try:
            report = dumps(impact_of(_diff_of(job), job.days, _Progress(mine), reader=Reader(_teams_of(job))).to_json())
        except Exception:
            mine.update(status=Status.FAILED)
            raise
        mine.update(status=Status.DONE, done=F("total"), report=report, progressed_at=timezone.now())


def _diff_of(job: ImpactJob) -> Diff:
    stored = json.loads(job.comparison)
    base = release_snapshot(stored["release"]) if stored["release"] else Snapshot()
    before, after = (base.replacing({(name, key): text for name, key, text in side}) for side in stored["changes"])
    return Diff(before, after, *map(frozenset, stored["suspended"]))


class _Progress:
    def __init__(self, job: QuerySet[ImpactJob]) -> None:
        self._job, self._told_at = job, 0.0

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() - self._told_at > 0.5:
            self._job.update(done=done, total=total, progressed_at=timezone.now())
            self._told_at = time.monotonic()
