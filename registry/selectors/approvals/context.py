"""What a reviewer should know besides the request itself."""

import json
from collections.abc import Sequence
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.db.models.functions import Left
from django.utils import timezone

from registry.encryption import decrypt
from registry.models import Approval, Block, Call, Outcome
from registry.policy.config.snapshot import Snapshot
from registry.policy.tools.surface import surface
from registry.policy.tools.tool import Tool
from registry.selectors.approvals.requests import OPEN, approvals, without_payloads
from registry.selectors.releases.draft import current_state, live_snapshot, suspended_keys
from registry.selectors.releases.impact import described_agent
from registry.selectors.sessions.readers import Reader
from registry.selectors.teams.grants import served

LEAD_UP_CALLS = 10
_DRY_RUN_STARTS_WITHIN = timedelta(seconds=10)


def lead_up(reader: Reader, approval: Approval) -> Sequence[Call]:
    """The last calls of its session before it was made, in order, each with `arguments_start`."""
    calls = reader.calls().filter(session=approval.session_id, started_at__lte=approval.created_at)
    calls = calls.exclude(approval=approval).defer("arguments", "supplied", "result", "message")
    return list(calls.annotate(arguments_start=Left("arguments", 160)).order_by("-id")[:LEAD_UP_CALLS])[::-1]


def set_off_by(reader: Reader, approval: Approval) -> Sequence[Call]:
    """The calls, of any session, that made a rule hold it. Each has `arguments_start`.

    Only the latest of each tool is on record, so those before it in its session come too: any may hold the bait.
    """
    calls = reader.calls().defer("arguments", "supplied", "result").annotate(arguments_start=Left("arguments", 160))
    found: dict[int, Call] = {}
    for last in calls.filter(pk__in=json.loads(approval.set_off_by)):
        alike = calls.filter(session=last.session_id, tool_key=last.tool_key, pk__lt=last.pk, outcome=Outcome.OK)
        found |= {it.pk: it for it in (last, *alike.order_by("-id")[: LEAD_UP_CALLS - 1])}
    return [found[pk] for pk in sorted(found)]


def earlier_twin(approval: Approval) -> Approval | None:
    """The last time that the same call was sent or rejected: approving this one might do the thing twice."""
    return _asked_before(approval).filter(status__in=[Approval.Status.USED, Approval.Status.REJECTED]).first()


def previous_request(approval: Approval) -> Approval | None:
    """The request for the same call that this one takes the place of. One that still stands for another run is none."""
    last = _asked_before(approval).first()
    return None if last and last.standing in OPEN and last.definition_hash == approval.definition_hash else last


def _asked_before(approval: Approval) -> QuerySet[Approval]:
    # Requests that earlier versions stored have no key.
    same = Q(call_key="", agent=approval.agent_id, tool_key=approval.tool_key, arguments=approval.arguments)
    same |= Q(call_key=approval.call_key) if approval.call_key else Q()
    return without_payloads(approvals()).filter(same, pk__lt=approval.pk)


def awaits_dry_run(approval: Approval) -> bool:
    """False too when the process that was making it stopped."""
    asked, now = approval.previewed_at or approval.created_at, timezone.now()
    if not approval.has_dry_run or (approval.dry_run and approval.dry_run.started_at >= asked):
        return False
    running = approval.calls.filter(kind=Call.Kind.DRY_RUN, deadline__gt=now, duration_ms=None)
    return now - asked < _DRY_RUN_STARTS_WITHIN or running.exists()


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
    if tool is None or tool.key not in surface(served(live).snapshot, approval.role, agent.scene or None).by_key:
        return f"This tool is no longer served to {agent.name}."
    blocked = Block.objects.filter(
        Q(kind=Block.Kind.AGENT, target=agent.name)
        | Q(kind=Block.Kind.TOOL, target=tool.key)
        | Q(kind=Block.Kind.UPSTREAM, target=tool.upstream)
    ).first()
    return f"An admin has blocked the {blocked}." if blocked else _against_the_rules(approval, live, tool)


def _against_the_rules(approval: Approval, live: Snapshot, tool: Tool) -> str:
    """A rule may have been published since. One with `after` counts only at the call, where its marks are read."""
    rules = live.rulebook.covering(approval.role, tool)
    is_newer = bool(rules.enforced) and approval.release != current_state().release_id
    if not (is_newer and (exact := decrypt(approval.sealed_arguments).get("json"))):
        return ""
    arguments = json.loads(exact)
    if changed := [name for name, value in rules.fixed.items() if arguments.get(name) != value]:
        return f"A rule now sets another value for {changed[0]}. The agent has to ask again."
    denial = rules.judge(arguments, described_agent(approval.agent_id), set_off=()).denial
    return f"The rule {denial.rule} now refuses this call." if denial else ""
