"""Calls whose process died before it settled them."""

from datetime import timedelta
from functools import cache

from django.db import transaction
from django.utils import timezone

from registry.calllog.calls import Settlement, Spender, count_ending
from registry.calllog.sql import Sql
from registry.models import Call, Outcome
from registry.policy.limits.metering import teams_of
from registry.selectors.releases.draft import live_snapshot, release_snapshot
from registry.services.operations.retention import PRUNED

GRACE = timedelta(minutes=30)
"""Past a call's deadline. A process that was only slow has settled it by then, so it is not counted twice."""
_LOST = "No answer was recorded. The upstream may or may not have acted."
_BATCH = 500


def count_lost_calls() -> None:
    """Adds each to the totals as a call with an unknown outcome. Its message marks it as counted."""
    unsettled = Call.objects.filter(outcome=Outcome.UNKNOWN, duration_ms=None, message="")
    lost = unsettled.filter(deadline__lt=timezone.now() - GRACE).exclude(arguments=PRUNED)
    ending = Settlement(Outcome.UNKNOWN, _LOST, "", result_tokens=0, truncated=False, duration_ms=0, cost=0)
    policy_of = cache(lambda release: release_snapshot(release) if release else live_snapshot())
    for call in lost.select_related("agent", "session").defer("arguments", "supplied", "result")[:_BATCH]:
        teams = teams_of(policy_of(call.release).owners, call.role, call.tool_key)
        spender = Spender(call.agent.name if call.agent else "", call.role, call.tool_key, call.session.person, *teams)
        with transaction.atomic():
            sql = Sql()
            sql.lock({call.agent.lock if call.agent else "console"})
            if unsettled.filter(pk=call.pk).update(message=_LOST):
                count_ending(sql, call.session_id, call.origin, call.started_at, spender, ending)
