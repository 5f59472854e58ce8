"""What an event says. Without payloads it holds nothing that may quote one: no message, and no rule's reason."""

import json
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

from registry.models import AuditEntry, Call, Event, Outcome, Release
from registry.models.proposals import OPERATOR
from registry.policy.audit.actions import NUMBERED
from registry.policy.limits.budgets import money_text
from registry.policy.rules.judging import Result
from registry.policy.teams.owners import Owners
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import current_state, live_snapshot, release_snapshot
from registry.selectors.teams.history import owners_of_numbered
from registry.selectors.teams.owners import agent_roles, owners

PAYLOADS = ("arguments", "supplied", "result")
_JOINED = {"person": "session__person", "client": "session__client", "agent": "agent__name", "call": "pk"}
_OWN = ("session", "run", "approval", "parent", "role", "release", "kind", "origin", "tool", "tool_key", "upstream")
_ENDING = ("outcome", "duration_ms", "result_tokens", "cost")
_COLUMNS = _JOINED | {name: name for name in (*_OWN, "effect", "started_at", "rules", *_ENDING)}
_NO_ENDING = {"outcome": Outcome.UNKNOWN.value, "duration_ms": None, "result_tokens": 0, "cost": 0}
_DECISIVE = (Result.DENIED, Result.HELD, Result.WOULD_DENY, Result.WOULD_HOLD)


def described(events: Sequence[Event], *, payloads: bool = False) -> list[Json]:
    """Leaves out an event whose call has been pruned."""
    calls = Call.objects.filter(pk__in=[it.record_id for it in events if it.kind != Event.Kind.AUDIT])
    rows = {
        row["call"]: row
        for row in (dict(zip(_COLUMNS, it, strict=True)) for it in calls.values_list(*_COLUMNS.values()))
    }
    earlier = _owners_under({row["release"] for row in rows.values() if row["release"]})
    whole = {call.pk: call for call in calls} if payloads else {}
    entries = AuditEntry.objects.in_bulk([it.record_id for it in events if it.kind == Event.Kind.AUDIT])
    teams, found = _teams_of(entries.values()), []
    for event in events:
        if event.kind == Event.Kind.AUDIT and (entry := entries.get(event.record_id)):
            found.append(_of_entry(event, entry) | {"team": teams[entry.pk]})
        elif event.kind != Event.Kind.AUDIT and (row := rows.get(event.record_id)):
            call = whole.get(event.record_id)
            found.append(_of_call(event, row, earlier.get(row["release"])) | (_payloads(event, call) if call else {}))
    return found


def time_text(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _opening(event: Event, kind: str, made_at: datetime) -> Json:
    """The id holds the record's time, because after a restore its number is given out again."""
    stage = "" if event.kind == kind else f"-{event.kind}"
    name = f"{kind}-{event.record_id}-{round(made_at.timestamp() * 1000):x}{stage}"
    return {"cursor": event.cursor, "id": name, "at": time_text(event.at), "type": kind}


def _of_call(event: Event, row: Json, then: Owners | None) -> Json:
    """Its teams are those of the release that it ran under. A trial of the draft has none."""
    is_lost = event.kind == Event.Kind.LOST
    row = row | _NO_ENDING if is_lost else row
    verdicts = [{"rule": it["rule"], "result": it["result"]} for it in json.loads(row["rules"] or "[]")]
    return {
        **_opening(event, "call", row["started_at"]),
        **row,
        "person": row["person"] or None,
        "team": then and then.of_role(row["role"]),
        "upstream_team": then and then.of_tool(row["tool_key"] or row["upstream"]),
        "rule": next((it["rule"] for result in _DECISIVE for it in verdicts if it["result"] == result), None),
        "rules": verdicts,
        "started_at": time_text(row["started_at"]),
        "cost": money_text(row["cost"]),
        "lost": is_lost,
    }


def _payloads(event: Event, call: Call) -> Json:
    found: dict[str, Any] = {name: json.loads(getattr(call, name) or "null") for name in PAYLOADS}
    found |= {"message": call.message, "rules": json.loads(call.rules or "[]")}
    return found | ({"result": None, "message": ""} if event.kind == Event.Kind.LOST else {})


def _owners_under(releases: Collection[int]) -> dict[int, Owners]:
    state = current_state()
    return {
        number: (live_snapshot(state) if number == state.release_id else release_snapshot(number)).owners
        for number in Release.objects.filter(number__in=releases).values_list("number", flat=True)
    }


def _teams_of(entries: Collection[AuditEntry]) -> dict[int, str | None]:
    """Who owns each one's subject now."""
    if not (entries and (now := owners()).claims):
        return dict.fromkeys(it.pk for it in entries)
    roles = agent_roles() if any(it.subject_kind == "agent" for it in entries) else {}
    numbered = {
        kind: owners_of_numbered(kind, [it.subject for it in entries if it.subject_kind == kind])
        for kind in {it.subject_kind for it in entries}.intersection(NUMBERED)
    }
    return {
        it.pk: numbered[it.subject_kind].get(it.subject)
        if it.subject_kind in numbered
        else now.of(f"{it.subject_kind}s", it.subject, agent_roles=roles)
        for it in entries
    }


def _of_entry(event: Event, entry: AuditEntry) -> Json:
    is_a_person = entry.via not in ("system", "scim") and entry.actor != OPERATOR
    return {
        **_opening(event, "audit", entry.at),
        "person": entry.actor if is_a_person else None,
        "session": None,
        "rule": entry.subject if entry.subject_kind == "rule" else None,
        "outcome": None,
        "entry": entry.pk,
        **{name: getattr(entry, name) for name in ("actor", "via", "action", "subject_kind", "subject", "summary")},
        "detail": entry.details,
    }
