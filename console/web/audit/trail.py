"""Who changed what."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from console.web.access import requires
from console.web.layout.filters import PERIODS, is_filtered, period_start, search_text
from console.web.layout.paging import paginate, whole_number
from console.web.templatetags.text import in_words
from registry.policy.text.jsontext import dumps
from registry.selectors.audit.trail import audit_entries, changed_fields, find_audit_entry, recorded_values
from registry.services.access import Ability, Actor


@requires(Ability.VIEW)
def trail(request: HttpRequest, actor: Actor) -> HttpResponse:
    chosen = whole_number(request, "entry")
    if request.headers.get("HX-Target") == "entry":
        return render(request, "audit/entry.html", _entry_context(chosen))
    found = audit_entries(
        search=search_text(request),
        actor=request.GET.get("actor", ""),
        action=request.GET.get("action", ""),
        via=request.GET.get("via", ""),
        since=period_start(request),
    )
    page = paginate(request, found.defer("detail"))
    context = {
        "page": page,
        "filtered": is_filtered(request),
        "actors": recorded_values("actor"),
        "actions": {action: in_words(action) for action in recorded_values("action")},
        "ways": recorded_values("via"),
        "periods": PERIODS,
    }
    if chosen or page.rows:
        context |= _entry_context(chosen or page.rows[0].pk)
    return render(request, "audit/list.html", context)


def _entry_context(pk: int) -> dict[str, Any]:
    entry = find_audit_entry(pk)
    details = entry.details
    changes = list(changed_fields(details.pop("before", None), details.pop("after", None)))
    facts = [(name.replace("_", " "), _shown(value)) for name, value in details.items() if value not in (None, "", [])]
    return {"entry": entry, "changes": changes, "facts": facts}


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    return value if isinstance(value, str) else dumps(value)


urlpatterns = [path("audit/", trail, name="audit")]
