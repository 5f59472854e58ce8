"""The audit trail."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from registry.models import AuditEntry
from registry.policy.errors import NotFound
from registry.policy.text.jsontext import dumps


def audit_entries(
    *, search: str = "", actor: str = "", action: str = "", via: str = "", since: datetime | None = None
) -> QuerySet[AuditEntry]:
    """Newest first."""
    exact = {"actor": actor, "action": action, "via": via, "at__gte": since}
    found = AuditEntry.objects.filter(**{lookup: value for lookup, value in exact.items() if value})
    for word in search.split():
        found = found.filter(Q(subject__icontains=word) | Q(action__icontains=word) | Q(actor__icontains=word))
    return found


def find_audit_entry(pk: int) -> AuditEntry:
    entry = AuditEntry.objects.filter(pk=pk).first()
    if entry is None:
        raise NotFound("audit entry", pk)
    return entry


def recorded_values(column: str) -> list[str]:
    """Every actor, action or via that the trail holds."""
    return list(AuditEntry.objects.order_by(column).values_list(column, flat=True).distinct())


def changed_fields(before: Any, after: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The dotted name, old value and new value of each field that differs. An absent field is None."""
    if isinstance(before, dict | None) and isinstance(after, dict | None) and (before or after):
        old, new = before or {}, after or {}
        for key in {**old, **new}:
            yield from changed_fields(old.get(key), new.get(key), f"{name}.{key}" if name else key)
    elif dumps(before) != dumps(after):
        yield name, before, after
