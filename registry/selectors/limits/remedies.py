"""From something that went wrong to the smallest edit of the draft that would have stopped it."""

import json
from bisect import bisect_left
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Q

from registry.models import Call, Incident, Outcome
from registry.models.calls import Origin
from registry.policy.config.entries import AgentPolicy
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Refused
from registry.policy.limits.budgets import Budget, each, shown
from registry.policy.limits.loops import LoopRules, Result, Step
from registry.policy.limits.rehearsal import would_refuse
from registry.policy.limits.wording import entry_title, figure, unit
from registry.policy.text.jsontext import Json
from registry.selectors.limits.incidents import LET_THROUGH
from registry.selectors.limits.rehearsals import ADMITTED
from registry.selectors.limits.usage import Anomaly
from registry.selectors.sessions.readers import EVERYTHING, Reader

_MOST_STEPS = 2000
_MARGIN = timedelta(minutes=30)


@dataclass(frozen=True)
class Remedy:
    section: str
    key: str
    body: Json
    """The whole entry, with the rule in it."""
    summary: str


def remedy_for_incident(draft: Snapshot, incident: Incident, reader: Reader = EVERYTHING) -> Remedy:
    """Raises Refused, with the reason, where there is nothing to add."""
    if incident.response not in LET_THROUGH:
        raise Refused("This was stopped when it happened, so it needs no new rule.")
    if not reader.reads_role(incident.agent.role):
        raise Refused(f"The rule would be worked out from calls of the role {incident.agent.role}, which is not yours.")
    section, _, key = incident.source.partition("/")
    body, rule = draft.body(section, key), incident.rule.removeprefix("loop.")
    if body is None:
        raise Refused(f"The {entry_title(section, key)} is no longer in the draft.")
    own = body.get("loops")
    if own is None and section == "profiles":
        own = (draft.body("roles", incident.agent.role) or {}).get("loops")
    after = LoopRules.model_validate(own or {}).after(rule)
    if incident.tool_key:
        after = _latest_that_stops(draft, incident, rule, after)
    loops = (own or {}) | {rule: {"mode": "enforce", "after": after}}
    summary = f"Enforce the loop rule {rule} after {after:,} for the {entry_title(section, key)}."
    return Remedy(section, key, body | {"loops": loops}, summary)


def _latest_that_stops(draft: Snapshot, incident: Incident, rule: str, most: int) -> int:
    """A loop that ended just as it was noticed is stopped only by a lower count, so the session is played back."""
    # A loop that was spread over new sessions shows only in all of the agent's calls.
    for scope in (Q(session=incident.session_id), Q(agent=incident.agent_id, run=incident.run_id)):
        if count := _highest_that_stops(*_steps(draft, incident, scope), rule, most):
            return count
    raise Refused("No count of this rule would have stopped the calls that the log holds. Set a budget instead.")


def _highest_that_stops(calls: list[tuple[Step, Result]], name: str, rule: str, most: int) -> int | None:
    def lets_through(after: int) -> bool:
        return not would_refuse(calls, LoopRules.model_validate({rule: {"mode": "enforce", "after": after}}), name)

    counts = range(2, most + 1)
    stopping = bisect_left(counts, True, key=lets_through)
    return counts[stopping - 1] if stopping else None


def _steps(draft: Snapshot, incident: Incident, scope: Q) -> tuple[list[tuple[Step, Result]], str]:
    """The calls around the incident as the loop rules saw them, and the name that its tool had."""
    calls = Call.objects.filter(scope, outcome__in=(*ADMITTED, Outcome.INVALID_ARGUMENTS))
    calls = calls.filter(started_at__lte=incident.first_at + _MARGIN).exclude(kind=Call.Kind.REPLAY)
    calls = calls.filter(origin=Origin.AGENT)
    lead_up = calls.filter(started_at__lte=incident.first_at).order_by("-pk").values_list("pk", flat=True)
    first = lead_up[_MOST_STEPS // 2 :].first() or 0
    steps, name = [], ""
    for call in calls.filter(pk__gt=first).order_by("pk")[:_MOST_STEPS].iterator(chunk_size=20):
        arguments, tool = json.loads(call.arguments), draft.tools.get(call.tool_key)
        if tool and call.result and isinstance(arguments, dict):
            is_read = call.effect == "read" or call.kind == Call.Kind.DRY_RUN
            at, polled = call.started_at.timestamp(), tool.policy.polled
            step = Step.of(call.tool, arguments, at=at, is_read=is_read, polled=polled)
            steps.append((step, Result.of(call.result, arguments, is_error=call.outcome != Outcome.OK)))
            name = call.tool if call.tool_key == incident.tool_key else name
    return steps, name


def remedy_for_anomaly(draft: Snapshot, anomaly: Anomaly) -> Remedy:
    """An hourly budget at the level above which the hour was unusual. A tighter one that is there already stays."""
    section, key, dimension = f"{anomaly.by}s", anomaly.subject, anomaly.dimension
    if section != "agents" and key not in getattr(draft, section):
        raise Refused(f"The {entry_title(section, key)} is no longer in the draft.")
    body, shared = draft.body(section, key) or {}, section != "agents"
    budgets = each(AgentPolicy.model_validate({"budget": body.get("budget")}).budget)
    hourly = next((it for it in budgets if (it.per, it.shared) == ("hour", shared)), None)
    limit = anomaly.spike.threshold
    limit = min(limit, hourly.amounts.get(dimension, limit)) if hourly else limit
    wanted = (_stored(hourly) if hourly else {"per": "hour", "shared": shared}) | {dimension: shown(dimension, limit)}
    stored = [wanted if it is hourly else _stored(it) for it in budgets] + ([] if hourly else [wanted])
    summary = f"Limit the {entry_title(section, key)} to {figure(dimension, limit)} {unit(dimension)} per hour."
    return Remedy(section, key, body | {"budget": stored if stored[1:] else stored[0]}, summary)


def _stored(budget: Budget) -> Json:
    return budget.model_dump(mode="json", exclude_defaults=True)
