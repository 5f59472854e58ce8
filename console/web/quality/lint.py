"""What lint says of the draft, its waivers, and the glossary."""

from collections import Counter

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import back, entry_in, requires
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from console.web.templatetags.text import in_words
from console.web.tools.keys import KEY
from registry.policy.errors import Conflict, Refused
from registry.policy.quality.lint.names import GLOSSARY
from registry.policy.quality.lint.policy import lint_policy, new_notes
from registry.policy.releases.parts import Selection
from registry.policy.text.jsontext import storable
from registry.selectors.quality.health import confusion_counts
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.releases.review import review_draft
from registry.selectors.teams.owners import owners
from registry.selectors.teams.teams import notes_of
from registry.services.access import Ability, Actor, Scope
from registry.services.quality.editing import add_offered_rule, propose_description, waive_rule
from registry.services.releases.draft import create_entry, delete_entry


@requires(Ability.VIEW, scope=Scope.TEAMS)
def lint_page(request: HttpRequest, actor: Actor) -> HttpResponse:
    draft, wanted, words = draft_snapshot(), request.GET, search_text(request).casefold().split()
    notes = notes_of(actor.teams_for(Ability.VIEW), lint_policy(draft, wanted.get("role") or None, confusion_counts()))
    notes = [it for it in notes if bool(it.waiver) == bool(wanted.get("waived"))]
    rules = {rule: f"{in_words(rule)} ({count:,})" for rule, count in Counter(note.rule for note in notes).items()}
    notes = [
        note
        for note in notes
        if wanted.get("rule", "") in ("", note.rule)
        and wanted.get("upstream", "") in ("", *(subject.group for subject in note.subjects))
        and all(word in note.message.casefold() for word in words)
    ]
    page, known = paginate(request, notes), owners()
    context = {
        "page": page,
        "waivable": [
            note.id for note in page.rows if all(actor.can(Ability.EDIT, known.of_tool(it.key)) for it in note.subjects)
        ],
        "edits_glossary": actor.can(Ability.EDIT),
        "rules": rules,
        "roles": list(draft.roles),
        "upstreams": list(draft.upstreams),
        "waivers": {"yes": "Waived"},
        "glossary": [(term, draft.require(GLOSSARY, term)["meaning"]) for term in draft.texts(GLOSSARY)],
        "edited_terms": dict(draft.texts(GLOSSARY).items() - live_snapshot().texts(GLOSSARY).items()),
    }
    return render(request, "quality/lint.html", context)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def lint_of_changes(request: HttpRequest, actor: Actor) -> HttpResponse:
    after = draft_snapshot() if actor.part is None else review_draft(Selection(teams=actor.part)).diff.after
    notes = notes_of(actor.part, new_notes(live_snapshot(), after, confusion_counts()))
    return render(request, "quality/new_notes.html", {"notes": notes})


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def waive(request: HttpRequest, actor: Actor) -> HttpResponse:
    notes = lint_policy(draft_snapshot(), request.POST.get("role") or None, confusion_counts())
    note = next((it for it in notes if it.id == request.POST.get("note")), None)
    if note is None:
        raise Conflict("The draft has changed, and lint no longer says that.")
    reason = None if "restore" in request.POST else storable(request.POST.get("reason", ""))
    waive_rule(actor=actor, rule=note.rule, keys=[subject.key for subject in note.subjects], reason=reason)
    messages.success(request, "Waived in the draft." if reason else "The waiver is taken back.")
    return back(request, "/quality/")


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def add_rule(request: HttpRequest, actor: Actor) -> HttpResponse:
    name = add_offered_rule(actor=actor, note_id=request.POST.get("note", ""), role=request.POST.get("role") or None)
    messages.success(request, f"The rule {name} is in the draft. Below is what it would have done to past calls.")
    return redirect("publish")


@requires(Ability.EDIT)
@require_POST
def glossary(request: HttpRequest, actor: Actor) -> HttpResponse:
    if term := request.POST.get("remove"):
        delete_entry(actor=actor, section=GLOSSARY, key=term, reviewed=request.POST.get("reviewed", ""))
    else:
        term, meaning = (storable(request.POST.get(name, "").strip()) for name in ("term", "meaning"))
        create_entry(actor=actor, section=GLOSSARY, key=term, body={"meaning": meaning})
    return back(request, "/quality/")


@requires(Ability.EDIT, scope=Scope.TEAMS, over=entry_in("tools", "key"))
@require_POST
def rewrite(request: HttpRequest, actor: Actor, key: str) -> HttpResponse:
    tool = draft_snapshot().tool(key)
    before = tool.original.get("description", "") if tool.policy.description is None else tool.policy.description
    try:
        context = {"before": before, "text": propose_description(actor=actor, key=key)}
    except Refused as refusal:
        context = {"problem": str(refusal)}
    return render(request, "quality/rewrite.html", context)


urlpatterns = [
    path("quality/", lint_page, name="quality"),
    path("quality/changes/", lint_of_changes, name="lint-changes"),
    path("quality/waive/", waive, name="lint-waive"),
    path("quality/add-rule/", add_rule, name="lint-add-rule"),
    path("quality/glossary/", glossary, name="glossary"),
    path(f"tool-rewrite/{KEY}", rewrite, name="tool-rewrite"),
]
