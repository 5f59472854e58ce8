from django.db.models import QuerySet

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, StoredJson
from registry.models import AuditEntry
from registry.selectors.audit.trail import audit_entries, find_audit_entry
from registry.services.access import Ability


class AuditEntrySerializer(ModelShape):
    detail = StoredJson(help_text="An edit has `before` and `after`.")

    class Meta:
        model = AuditEntry
        fields = ["id", "at", "actor", "via", "action", "subject", "detail"]


@listing(AuditEntrySerializer, q=filters.search("the subject, action or actor"))
def list_audit_entries(q: str = "") -> QuerySet[AuditEntry]:
    """Who changed what."""
    return audit_entries(search=q)


@operation(Ability.VIEW, returns=AuditEntrySerializer)
def get_audit_entry(id: int) -> AuditEntry:
    """One entry of the trail."""
    return find_audit_entry(id)


urlpatterns = [route("audit/", get=list_audit_entries), route("audit/<row:id>/", get=get_audit_entry)]
