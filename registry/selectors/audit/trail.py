"""The audit trail."""

from collections.abc import Iterator
from datetime import datetime
from functools import reduce
from operator import or_

from django.contrib.auth.models import User
from django.db.models import F, Max, Q, QuerySet, Value

from registry.models import AuditEntry
from registry.policy.audit.actions import BUDGET_ACTIONS, NUMBERED, OTHER_KINDS, kind_name
from registry.policy.errors import NotFound
from registry.policy.text.jsontext import Json
from registry.selectors.sessions.readers import EVERYTHING, Reader
from registry.selectors.teams.history import audited_subjects

COLUMNS = ("id", "at", "actor", "via", "action", "subject_kind", "subject", "summary", "detail")
_BATCH = 500
_OF_A_BUDGET = Q(detail__contains='"budget":')


def _readable(reader: Reader) -> QuerySet[AuditEntry]:
    """In a team: what they did themselves, and what was done to what the team owns."""
    if reader.teams is None:
        return AuditEntry.objects.all()
    own = Q(actor__in=User.objects.filter(pk=reader.user_id or 0).values("username"))
    theirs = (_of_kind(kind) & subjects for kind, subjects in audited_subjects(reader.teams))
    return AuditEntry.objects.filter(reduce(or_, theirs, own))


def audit_entries(
    reader: Reader = EVERYTHING,
    *,
    search: str = "",
    actor: str = "",
    action: str = "",
    via: str = "",
    subject_kind: str = "",
    subject: str = "",
    summary: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
) -> QuerySet[AuditEntry]:
    """Newest first. `subject_kind` and `subject` together give one thing's history."""
    exact = {"actor": actor, "via": via, "subject": subject, "at__gte": since, "at__lt": until}
    found = _readable(reader).filter(**{lookup: value for lookup, value in exact.items() if value})
    found = found.filter(_of_action(action) if action else Q(), _of_kind(subject_kind) if subject_kind else Q())
    for word in search.split():
        found = found.filter(_holding(word))
    if summary:  # It is not stored, but it names its subject, which leaves few entries to word.
        named = found.alias(wanted=Value(summary)).filter(wanted__contains=F("subject"))
        found = found.filter(pk__in=[row["id"] for row in trail_rows(named) if row["summary"] == summary])
    return found


def _of_action(action: str) -> Q:
    if action in BUDGET_ACTIONS:
        return Q(action=action) & ~_OF_A_BUDGET
    earlier = [old for old, new in BUDGET_ACTIONS.items() if new == action]
    return Q(action=action) | (Q(action__in=earlier) & _OF_A_BUDGET)


def _of_kind(kind: str) -> Q:
    starts = [f"{kind}.", *(start for start, its in OTHER_KINDS.items() if its == kind)]
    return reduce(or_, (Q(action__startswith=start) for start in starts))


def _holding(word: str) -> Q:
    """A number is matched whole where it names a thing, so that 3 does not find release 13."""
    numbered = reduce(or_, map(_of_kind, NUMBERED))
    holds = Q(subject=word) | (Q(subject__icontains=word) & ~numbered) | Q(actor__icontains=word)
    for kind in {*NUMBERED, *OTHER_KINDS.values()}:
        if word.casefold() == kind_name(kind):
            holds |= _of_kind(kind)
    return holds | Q(action__icontains=word)


def trail_rows(entries: QuerySet[AuditEntry]) -> Iterator[Json]:
    """COLUMNS for each, oldest first, as the trail stood at the start. Any number fits in memory."""
    after, last = 0, AuditEntry.objects.aggregate(pk=Max("pk", default=0))["pk"]
    while batch := list(entries.filter(pk__gt=after, pk__lte=last).order_by("pk")[:_BATCH]):
        for entry in batch:
            yield {name: getattr(entry, name) for name in COLUMNS} | {"at": entry.at.isoformat()}
        after = batch[-1].pk


def find_audit_entry(reader: Reader, pk: int) -> AuditEntry:
    entry = _readable(reader).filter(pk=pk).first()
    if entry is None:
        raise NotFound("audit entry", pk)
    return entry


def recorded_values(reader: Reader, column: str) -> list[str]:
    """Every actor, action or via that the trail holds."""
    return list(_readable(reader).order_by(column).values_list(column, flat=True).distinct())


def recorded_actions(reader: Reader) -> list[str]:
    """With the names by which old entries of agents' budgets are now found."""
    stored = recorded_values(reader, "action")
    older = _readable(reader).filter(_OF_A_BUDGET, action__in=BUDGET_ACTIONS).order_by()
    return sorted({*stored, *(BUDGET_ACTIONS[it] for it in older.values_list("action", flat=True).distinct())})
