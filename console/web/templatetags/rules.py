"""Why a call was allowed or refused."""

import json
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from registry.models import Call, Outcome
from registry.policy.rules.entry import RULES
from registry.policy.rules.judging import Result
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.teams.grants import was_granted

register = template.Library()

_RESULTS: dict[str, tuple[str, str]] = {
    Result.PASSED: ("ok", "passed"),
    Result.DENIED: ("bad", "refused"),
    Result.HELD: ("info", "held"),
    Result.WOULD_DENY: ("warn", "would refuse"),
    Result.WOULD_HOLD: ("warn", "would hold"),
    Result.NOT_SET_OFF: ("", "not set off"),
}
_NOT_SERVED = "It is not granted, is hidden or suspended, is outside the scene, or does not exist."
_STOPPED: dict[str, str] = {
    Outcome.UNKNOWN_TOOL: f"Refused: the role had no tool of this name. {_NOT_SERVED}",
    Outcome.NOT_FOUND: "Refused: it is not open to the role, or the upstream does not have it.",
    Outcome.INVALID_ARGUMENTS: "Refused: the arguments did not fit the tool.",
    Outcome.APPROVAL_PENDING: "Held: it needed a person's approval, and had none yet.",
    Outcome.APPROVAL_REJECTED: "Refused: it needed approval, and a reviewer rejected it.",
    Outcome.BUDGET_EXCEEDED: "Stopped by a budget or a limit of its run.",
    Outcome.LOOP_DETECTED: "Stopped by a loop rule.",
    Outcome.BLOCKED: "Blocked, for the reason that the agent was given.",
}


@register.simple_tag
def verdict_badge(result: str) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', *_RESULTS.get(result, ("", result.replace("_", " "))))


@register.inclusion_tag("rules/why.html")
def why(call: Call, *, links: bool = True) -> dict[str, Any]:
    """From what was recorded with the call, never from today's rules."""
    drafted = draft_snapshot().texts(RULES) if links and call.rules else {}
    verdicts = [it | {"exists": it["rule"] in drafted} for it in json.loads(call.rules or "[]")]
    stopped = _why_denied(call, verdicts) if call.outcome == Outcome.DENIED else _STOPPED.get(call.outcome)
    return {
        "answer": stopped or _why_allowed(call, bool(verdicts)),
        "verdicts": verdicts,
        "links": links,
    }


def _why_denied(call: Call, verdicts: list[dict[str, Any]]) -> str:
    """A hold refuses a call for which nobody could be asked."""
    results = {it["result"] for it in verdicts}
    if Result.DENIED in results or (Result.HELD in results and not call.approval_id):
        return "Refused by a rule."
    return "No rule refused the call itself. One withheld its answer, or refused a call that it made."


def _why_allowed(call: Call, was_judged: bool) -> str:
    policy = f"release {call.release}" if call.release else "the draft"
    how = "by a grant of access" if was_granted(call.role, call.tool_key, call.started_at) else f"in {policy}"
    reasons = [f"the role {call.role} had it {how}"]
    if call.kind == Call.Kind.DRY_RUN:
        reasons.append("a dry run needs no approval")
    elif call.approval_id:
        reasons.append("a reviewer approved it")
    reasons.append("no rule refused it" if was_judged else "no rule covered it")
    return f"Allowed: {', '.join(reasons[:-1])}, and {reasons[-1]}."
