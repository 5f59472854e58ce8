"""What a reviewer should know besides the request itself."""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Left
from django.utils import timezone

from registry.models import Approval, Block, Call
from registry.policy.tools.surface import surface
from registry.selectors.approvals.requests import OPEN, approvals
from registry.selectors.releases.draft import live_snapshot, suspended_keys

LEAD_UP_CALLS = 10
_DRY_RUN_STARTS_WITHIN = timedelta(seconds=10)


def lead_up(approval: Approval) -> Sequence[Call]:
    """The last calls of its session before it was made, in order, each with `arguments_start`."""
    calls = Call.objects.filter(session=approval.session_id, started_at__lte=approval.created_at)
    calls = calls.exclude(approval=approval).defer("arguments", "supplied", "result", "message")
    return list(calls.annotate(arguments_start=Left("arguments", 160)).order_by("-id")[:LEAD_UP_CALLS])[::-1]


def earlier_twin(approval: Approval) -> Approval | None:
    """The last time that the same call was sent or rejected: approving this one might do the thing twice."""
    same = approvals().filter(
        agent=approval.agent_id, tool_key=approval.tool_key, arguments=approval.arguments, pk__lt=approval.pk
    )
    return same.filter(status__in=[Approval.Status.USED, Approval.Status.REJECTED]).first()


def awaits_dry_run(approval: Approval) -> bool:
    """False too when the process that was making it stopped."""
    if not approval.has_dry_run or approval.dry_run_id:
        return False
    now = timezone.now()
    running = approval.calls.filter(kind=Call.Kind.DRY_RUN, deadline__gt=now)
    return now - approval.created_at < _DRY_RUN_STARTS_WITHIN or running.exists()


def obstacle(approval: Approval) -> str:
    """Why an open request would not run now, even if approved. The gateway checks all this itself, at the call."""
    if approval.standing not in OPEN:
        return ""
    agent, live = approval.agent, live_snapshot()
    if agent.status != "active":
        return f"The key of {agent.name} is {agent.status}."
    if agent.user and not agent.user.is_active:
        return f"{agent.user.username} is deactivated."
    if approval.run and approval.run.ended_at:
        return f"It was asked in {approval.run}, which has ended."
    tool = live.tools.get(approval.tool_key)
    if tool and live.definition_hash(tool) != approval.definition_hash:
        return "The tool was changed after this request was made. The agent has to ask again."
    if tool and tool.key in suspended_keys():
        return "The tool is suspended, because its upstream changed it."
    if tool is None or tool.key not in surface(live, approval.role, agent.scene or None).by_key:
        return f"This tool is no longer served to {agent.name}."
    blocked = Block.objects.filter(
        Q(kind=Block.Kind.AGENT, target=agent.name)
        | Q(kind=Block.Kind.TOOL, target=tool.key)
        | Q(kind=Block.Kind.UPSTREAM, target=tool.upstream)
    ).first()
    return f"An admin has blocked the {blocked}." if blocked else ""
