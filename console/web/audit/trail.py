"""Who changed what."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import path

from console.downloads import trail_download
from console.web.access import requires
from console.web.layout.filters import PERIODS, day_range, is_filtered, period_start, search_text
from console.web.layout.paging import paginate, whole_number
from console.web.templatetags.text import in_words
from registry.models import AuditEntry
from registry.policy.audit import wording
from registry.policy.audit.actions import kind_name, kind_of, meant_action, subject_name
from registry.selectors.audit.trail import audit_entries, find_audit_entry, recorded_actions, recorded_values
from registry.services.access import Ability, Actor, Scope


def _filtered(request: HttpRequest, actor: Actor) -> QuerySet[AuditEntry]:
    since, until = day_range(request)
    return audit_entries(
        actor.reader,
        search=search_text(request),
        since=max(filter(None, [since, period_start(request)]), default=None),
        until=until,
        **{name: request.GET.get(name, "") for name in ("actor", "action", "via", "subject_kind", "subject")},
    )


@requires(Ability.VIEW, scope=Scope.TEAMS)
def trail(request: HttpRequest, actor: Actor) -> HttpResponse:
    chosen = whole_number(request, "entry")
    if request.headers.get("HX-Target") == "entry":
        return render(request, "audit/entry.html", _entry_context(actor, chosen))
    page, actions = paginate(request, _filtered(request, actor)), recorded_actions(actor.reader)
    context = {
        "page": page,
        "filtered": is_filtered(request),
        "is_narrowed": any(value for name, value in request.GET.items() if name not in ("page", "entry")),
        "actors": recorded_values(actor.reader, "actor"),
        "actions": {action: in_words(action) for action in actions},
        "kinds": {kind: kind_name(kind).capitalize() for kind in sorted({*map(kind_of, actions)}, key=kind_name)},
        "ways": recorded_values(actor.reader, "via"),
        "periods": PERIODS,
    }
    if chosen or page.rows:
        context |= _entry_context(actor, chosen or page.rows[0].pk)
    return render(request, "audit/list.html", context)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def export(request: HttpRequest, actor: Actor) -> StreamingHttpResponse:
    return trail_download(request, _filtered(request, actor), request.GET.get("as", "jsonl"))


def _entry_context(actor: Actor, pk: int) -> dict[str, Any]:
    entry = find_audit_entry(actor.reader, pk)
    details = entry.details
    return {
        "entry": entry,
        "action": meant_action(entry.action, details),
        "subject": subject_name(entry.action, entry.subject),
        "changes": wording.changes(entry.action, details),
        "facts": [(name, wording.plain(value)) for name, value in wording.facts(details)],
    }


urlpatterns = [path("audit/", trail, name="audit"), path("audit/export/", export, name="audit-export")]
