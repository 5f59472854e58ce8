"""What notifications say about approval requests. Arguments and reasons stay in the console: they may be sensitive."""

from registry.models import Approval
from registry.policy.text.jsontext import Json
from registry.selectors.teams.owners import owners_of
from registry.services.notifications.outbox import announce


def announce_request(approval: Approval) -> None:
    agent = approval.agent
    asker = f"{agent.name}, acting for {agent.user.username}," if agent.user else agent.name
    needs = f" It needs {approval.needed} approvals." if approval.needed > 1 else ""
    announce(
        event="approval.requested",
        title=f"{agent.name} asks to run {approval.tool}",
        text=f"{asker} asks to run {approval.tool}.{needs}"
        f" The request expires at {approval.expires_at:%H:%M UTC on %Y-%m-%d}.",
        link=approval.url,
        data=_facts(approval) | {"expires_at": approval.expires_at.isoformat()},
        group=approval.reviewers,
        teams=owners_of("tools", [approval.tool_key]),
    )


def announce_decision(approval: Approval, *, approves: bool) -> None:
    verb = "approved" if approves else "rejected"
    people = list(approval.verdicts.filter(approves=approves, counts=True).values_list("user__username", flat=True))
    announce(
        event=f"approval.{verb}",
        title=f"{verb.capitalize()}: {approval.tool} for {approval.agent.name}",
        text=f"{' and '.join(people)} {verb} the request of {approval.agent.name} to run {approval.tool}.",
        link=approval.url,
        data=_facts(approval) | {"decided_by": people},
        group=approval.reviewers,
        teams=owners_of("tools", [approval.tool_key]),
    )


def _facts(approval: Approval) -> Json:
    agent = approval.agent
    return {
        "approval_id": approval.pk,
        "agent": agent.name,
        "user": agent.user.username if agent.user else None,
        "role": approval.role,
        "tool": approval.tool,
        "tool_key": approval.tool_key,
        "effect": approval.effect,
        "reviewers": approval.reviewers or None,
        "approvals_needed": approval.needed,
    }
