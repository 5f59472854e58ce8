"""What the logs say is wrong with the tools, and the fixes."""

from dataclasses import asdict

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import path
from django.views.decorators.http import require_POST

from console.downloads import finding_download
from console.web.access import back, requires
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from console.web.tools.trial import read_arguments
from registry.gateway.trial import try_fix
from registry.models import Finding
from registry.policy.config.export import as_yaml
from registry.policy.errors import Invalid, NotFound, Refused
from registry.policy.findings.fixes.proposals import Edits, address_of, not_free_reads
from registry.policy.findings.wording import LABELS
from registry.policy.text.jsontext import Json, dumps
from registry.selectors.findings.findings import diagnoses, find_diagnosis, findings, list_audits, uncaptured_upstreams
from registry.services.access import Ability, Actor, Scope
from registry.services.findings.analysis import analyze_now
from registry.services.findings.decisions import dismiss_finding, draft_fix, reopen_finding
from registry.services.sessions.reads import note_read


@requires(Ability.VIEW, scope=Scope.TEAMS)
def finding_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    status = asked if (asked := request.GET.get("status", "")) in Finding.Status else Finding.Status.OPEN
    page = paginate(
        request, findings(status=status, kind=request.GET.get("kind", ""), teams=actor.teams_for(Ability.VIEW))
    )
    context = {
        "page": page,
        "rows": diagnoses(page.rows),
        "scale": max((finding.wasted_tokens for finding in page.rows), default=0),
        "status": status,
        "kinds": LABELS,
        "uncaptured": uncaptured_upstreams(),
    }
    return render(request, "findings/list.html", context)


@requires(Ability.VIEW)
def audit_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    words = search_text(request).casefold().split()
    audits = [it for it in list_audits() if all(word in f"{it.key} {it.name}".casefold() for word in words)]
    audits.sort(key=lambda audit: -sum(answer.verdict == "no" for answer in audit.answers))
    return render(request, "findings/audit.html", {"page": paginate(request, audits), "status": "audit"})


@requires(Ability.VIEW, scope=Scope.TEAMS)
def finding_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    found = find_diagnosis(pk, actor.teams_for(Ability.VIEW))
    sessions = actor.reader.narrowed(it.session for it in found.sightings)
    note_read(actor, f"finding {pk}", [it.agent_id for it in sessions])
    context = {
        "found": found,
        "finding": found.finding,
        "tools": [(key, name, key in found.draft.tools) for key, name in zip(found.keys, found.names, strict=True)],
        "to_class": [(key, found.draft.tools[key].name) for key in not_free_reads(found.draft, found.keys)],
        "edit_text": as_yaml(_sections(found.edits)),
        "script": next((edit["script"] for edit in found.edits.values() if "script" in edit), None),
        "trial_arguments": dumps(found.trial[1]),
        "figures": [(label, asdict(it)) for label, it in (("Before", found.before), ("After", found.after)) if it],
    }
    return render(request, "findings/detail.html", context)


def _sections(edits: Edits) -> Json:
    """As in the config file. A script is shown by itself."""
    sections: Json = {}
    for key, edit in edits.items():
        section, name = address_of(key)
        sections.setdefault(section, {})[name] = {field: it for field, it in edit.items() if field != "script"}
    return sections


@requires(Ability.VIEW, scope=Scope.TEAMS)
def report(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    found = find_diagnosis(pk, actor.teams_for(Ability.VIEW))
    note_read(actor, f"finding {pk}", [it.session.agent_id for it in found.sightings])
    return finding_download(found)


@requires(Ability.EDIT)
@require_POST
def analyze(request: HttpRequest, actor: Actor) -> HttpResponse:
    count = analyze_now(actor=actor)
    messages.success(request, f"Read the new calls of {count:,} session{pluralize(count)}.")
    return back(request, "/findings/") if "next" in request.POST else redirect("findings")


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def fix(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    draft_fix(actor=actor, finding_id=pk)
    messages.success(request, "The fix is in the draft. It takes effect once it is published.")
    return redirect("publish")


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def trial(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    try:
        call = try_fix(actor=actor, finding_id=pk, arguments=read_arguments(request.POST.get("arguments", "")))
    except (Invalid, NotFound, Refused) as error:
        return render(request, "tools/trial_result.html", {"problem": str(error)}, status=422)
    return render(request, "tools/trial_result.html", {"call": call})


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def dismiss(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    dismiss_finding(actor=actor, finding_id=pk, reason=request.POST.get("reason", ""))
    messages.success(request, "Dismissed. It stays so even if the pattern goes on.")
    return redirect("findings")


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def reopen(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    reopen_finding(actor=actor, finding_id=pk)
    return redirect("finding", pk)


urlpatterns = [
    path("findings/", finding_list, name="findings"),
    path("findings/analyze/", analyze, name="findings-analyze"),
    path("findings/lists/", audit_page, name="list-audit"),
    path("findings/<int:pk>/", finding_page, name="finding"),
    path("findings/<int:pk>/report/", report, name="finding-report"),
    path("findings/<int:pk>/fix/", fix, name="finding-fix"),
    path("findings/<int:pk>/try/", trial, name="finding-trial"),
    path("findings/<int:pk>/dismiss/", dismiss, name="finding-dismiss"),
    path("findings/<int:pk>/reopen/", reopen, name="finding-reopen"),
]
