"""Tools that read alike, side by side, and edited together."""

from collections.abc import Sequence

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from console.web.access import requires
from console.web.forms.entry_form import EntryForm
from console.web.forms.saving import save_form
from console.web.tools.form import wording_group
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid
from registry.policy.quality.lint.policy import lint_tool
from registry.selectors.quality.health import confusion_counts
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor, Scope

MOST_TOOLS = 6


def _form(request: HttpRequest, draft: Snapshot, key: str, prefix: str, is_theirs: bool) -> EntryForm:
    own = {name.removeprefix(prefix): request.POST[name] for name in request.POST if name.startswith(prefix)}
    data = own if request.method == "POST" and is_theirs else None
    return EntryForm(
        data, section="tools", entry=draft.body("tools", key) or {}, groups=[wording_group(draft.tool(key))]
    )


@requires(Ability.VIEW, post=Ability.EDIT, scope=Scope.TEAMS)
def look_alikes(request: HttpRequest, actor: Actor) -> HttpResponse:
    draft, keys = draft_snapshot(), list(dict.fromkeys(request.GET.getlist("tool")))
    if not 2 <= len(keys) <= MOST_TOOLS:
        raise Invalid(f"Name two to {MOST_TOOLS} tools in the address, or start from a look-alike that lint found.")
    theirs = [key for key in keys if actor.can_over(Ability.EDIT, "tools", key)]
    forms = [_form(request, draft, key, f"t{number}-", key in theirs) for number, key in enumerate(keys)]
    if request.method == "POST":
        actor.require_over(Ability.EDIT, "tools", *(theirs or keys))
        with transaction.atomic():
            forms = [save_form(actor, it, key) if it.is_bound else it for it, key in zip(forms, keys, strict=True)]
            transaction.set_rollback(failed := any(form.errors for form in forms))
        if not failed:
            messages.success(request, "Saved to the draft.")
            return redirect(request.get_full_path())
    for number, form in enumerate(forms):
        form.name_controls(f"t{number}-")
    context = {
        "columns": list(zip(map(draft.tool, keys), forms, strict=True)),
        "theirs": theirs,
        "still_alike": _still_alike(draft, keys),
    }
    return render(request, "quality/look_alikes.html", context, status=422 if request.method == "POST" else 200)


def _still_alike(draft: Snapshot, keys: Sequence[str]) -> bool:
    seen = confusion_counts()
    notes = (note for key in keys for note in lint_tool(draft, key, seen) if note.rule == "look_alike")
    return any(subject.key in keys for note in notes for subject in note.subjects[1:])


urlpatterns = [path("quality/look-alikes/", look_alikes, name="look-alikes")]
