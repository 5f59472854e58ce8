from typing import Any

from registry.models import AuditEntry
from registry.policy.text.jsontext import dumps, storable
from registry.services.access import Actor


def audit_entry(actor: Actor, action: str, subject: object, **detail: Any) -> AuditEntry:
    return AuditEntry(
        actor=actor.name, via=actor.via, action=action, subject=storable(str(subject), 500), detail=dumps(detail)
    )


def record(actor: Actor, action: str, subject: object, **detail: Any) -> None:
    """Call inside the transaction that makes the change."""
    audit_entry(actor, action, subject, **detail).save()
