"""The periodic jobs. Each is an idempotent sweep, and no guarantee depends on one having run."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from registry.calllog.patience import BACKGROUND_SECONDS, Patience
from registry.models import JobTurn
from registry.services.approvals.decisions import close_lapsed_requests
from registry.services.events.pushing import has_events_to_push, push_events
from registry.services.events.sequencer import has_unnumbered, number_events
from registry.services.findings.analysis import analyze_quiet_sessions, find_unused_tools
from registry.services.identity.consents import forget_unused_clients
from registry.services.notifications.deliveries import has_due_deliveries, prune_deliveries, send_due_deliveries
from registry.services.operations.reports import make_monthly_reports
from registry.services.operations.retention import prune_log
from registry.services.quality.selection import do_waiting_runs, has_waiting_runs
from registry.services.releases.impact import do_waiting_replays, has_waiting_replays
from registry.services.runs.escalations import sweep_runs
from registry.services.sessions.lost_calls import count_lost_calls
from registry.services.upstreams.sync import sync_stale_upstreams


@dataclass(frozen=True)
class Job:
    every: timedelta
    run: Callable[[], None]
    has_work: Callable[[], bool] = lambda: True
    """A cheap read, so that a frequent job does not write to claim turns in which it has nothing to do."""


JOBS: dict[str, Job] = {
    "send_deliveries": Job(timedelta(seconds=2), send_due_deliveries, has_due_deliveries),
    "prune_deliveries": Job(timedelta(hours=1), prune_deliveries),
    "push_events": Job(timedelta(seconds=2), push_events, has_events_to_push),
    "number_events": Job(timedelta(seconds=30), number_events, has_unnumbered),
    "count_lost_calls": Job(timedelta(minutes=10), count_lost_calls),
    "prune_log": Job(timedelta(hours=1), prune_log),
    "sync_upstreams": Job(timedelta(minutes=1), sync_stale_upstreams),
    "close_lapsed_requests": Job(timedelta(minutes=1), close_lapsed_requests),
    "make_monthly_reports": Job(timedelta(hours=1), make_monthly_reports),
    "analyze_sessions": Job(timedelta(minutes=1), analyze_quiet_sessions),
    "find_unused_tools": Job(timedelta(hours=1), find_unused_tools),
    "run_selection_tests": Job(timedelta(seconds=2), do_waiting_runs, has_waiting_runs),
    "replay_calls": Job(timedelta(seconds=2), do_waiting_replays, has_waiting_replays),
    "forget_unused_clients": Job(timedelta(hours=1), forget_unused_clients),
    "sweep_runs": Job(timedelta(seconds=15), sweep_runs),
}


def run_if_due(name: str, takes_turn: Callable[[str], bool]) -> None:
    with Patience(BACKGROUND_SECONDS):
        if JOBS[name].has_work() and takes_turn(name):
            JOBS[name].run()


def note_turn(name: str) -> bool:
    """For a job that Celery scheduled, so that `toolweir doctor` can tell that jobs run."""
    JobTurn.objects.update_or_create(name=name, defaults={"due_at": timezone.now() + JOBS[name].every})
    return True


def claim_turn(name: str) -> bool:
    """True for exactly one of the processes that ask once the job is due."""
    now = timezone.now()
    turn, _ = JobTurn.objects.get_or_create(name=name, defaults={"due_at": now})
    if turn.due_at > now:
        return False
    return bool(JobTurn.objects.filter(name=name, due_at=turn.due_at).update(due_at=now + JOBS[name].every))
