from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from rest_framework import serializers
from rest_framework.request import Request

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, StoredJson
from console.downloads import trail_download
from registry.models import AuditEntry
from registry.policy.text.exports import FORMATS
from registry.policy.text.jsontext import Json
from registry.selectors.audit.trail import COLUMNS, audit_entries, find_audit_entry
from registry.services.access import Ability, Actor, Scope


class AuditEntrySerializer(ModelShape):
    subject_kind = serializers.CharField(help_text="What the subject is, such as tool, agent, user or release.")
    summary = serializers.CharField(help_text="What happened, in words.")
    detail = StoredJson(help_text="An edit has `before` and `after`.")

    class Meta:
        model = AuditEntry
        fields = COLUMNS


_OWN = {
    "q": filters.search("the subject, action or actor"),
    "subject_kind": filters.text("With `subject`, it gives one thing's history."),
    "summary": filters.text(),
    "since": filters.time("The same as `at_after`."),
    "until": filters.time("The same as `at_before`."),
}


def _entries(actor: Actor, q: str = "", **wanted: Any) -> QuerySet[AuditEntry]:
    return audit_entries(actor.reader, search=q, **wanted)


@listing(AuditEntrySerializer, ability=Ability.VIEW, key="name", scope=Scope.TEAMS, **_OWN)
def list_audit_entries(actor: Actor, **wanted: Any) -> QuerySet[AuditEntry]:
    """Who changed what."""
    return _entries(actor, **wanted)


_FILTERS = {name: one for name, one in list_audit_entries.query.items() if name not in ("limit", "cursor")}


@operation(Ability.VIEW, scope=Scope.TEAMS, query={**_FILTERS, "as": filters.choice(FORMATS, "jsonl unless given.")})
def export_audit_entries(actor: Actor, request: Request, query: Json) -> StreamingHttpResponse:
    """Every entry that the list's filters match, oldest first, as JSON Lines or CSV."""
    file_format = query.pop("as", "jsonl")
    found = _entries(actor, **{name: query.pop(name) for name in _OWN if name in query})
    for name, value in query.items():
        found = _FILTERS[name].filter(found, value)
    return trail_download(request._request, found, file_format)


@operation(Ability.VIEW, scope=Scope.TEAMS, returns=AuditEntrySerializer)
def get_audit_entry(actor: Actor, id: int) -> AuditEntry:
    """One entry of the trail."""
    return find_audit_entry(actor.reader, id)


urlpatterns = [
    route("audit/", get=list_audit_entries),
    route("audit/export/", get=export_audit_entries),
    route("audit/<row:id>/", get=get_audit_entry),
]
