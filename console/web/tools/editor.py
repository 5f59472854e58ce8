"""Editing one tool, with what would be served in sight."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from console.web.access import entry_in, requires
from console.web.forms.base import posted, render_form
from console.web.forms.entry_form import EntryForm
from console.web.forms.saving import after_saving, save_form
from console.web.layout.filters import search_text
from console.web.tools.form import tool_groups
from console.web.tools.keys import KEY
from console.web.tools.trial import trial_context
from registry.outside.language_model import ModelEndpoint
from registry.policy.config.checks import override_problems
from registry.policy.config.sections import InvalidEntry
from registry.policy.quality.lint.policy import lint_tool
from registry.policy.releases.parts import text_of
from registry.selectors.quality.health import confusion_counts
from registry.selectors.tools.matrix import Inventory, find_tools, inventory, preview_tool
from registry.services.access import Ability, Actor, Scope

_SUGGESTIONS = 8


def _form(request: HttpRequest, actor: Actor, known: Inventory, key: str) -> EntryForm:
    draft, tool, sent = known.draft, known.draft.tool(key), posted(request)
    groups = tool_groups(draft, tool, sent, may_map=actor.can_over(Ability.ADMINISTER, "tools", key))
    return EntryForm(sent, section="tools", entry=draft.body("tools", key) or {}, groups=groups)


def _impact(request: HttpRequest, known: Inventory, form: EntryForm, key: str) -> dict[str, Any]:
    """What the form's entry would serve. Nothing is saved."""
    role = request.POST.get("role", request.GET.get("role", ""))
    role = role if role in known.draft.roles else ""
    edited = known.draft.replacing({("tools", key): text_of("tools", form.body)})
    tool = edited.tool(key)
    namesakes = [it.key for it in edited.tools.values() if it.name == tool.name and not it.policy.hidden]
    return {
        "preview": preview_tool(known, edited, key, role),
        "role": role,
        "namesakes": [other for other in namesakes if other != key] if key in namesakes else [],
        "edited": edited,
        "notes": [note for note in lint_tool(edited, key, confusion_counts()) if not note.waiver],
    }


@requires(Ability.VIEW, post=Ability.EDIT, scope=Scope.TEAMS, over=entry_in("tools", "key"))
def tool_editor(request: HttpRequest, actor: Actor, key: str) -> HttpResponse:
    known = inventory()
    tool = known.draft.tool(key)
    form = _form(request, actor, known, key)
    if form.is_bound and not (form := save_form(actor, form, key)).errors:
        return after_saving(request, actor, "tools", key, form.on_same_tab(reverse("tool", args=[key])))
    return render_form(
        request,
        "tools/editor.html",
        form,
        tool=tool,
        states=known.states(tool),
        blocked_itself=("tool", key) in known.blocks,
        has_model=bool(ModelEndpoint.label()),
        is_live=key in known.live.tools,
        roles=list(known.draft.roles),
        stale=[text for _, text in override_problems(known.draft, tool)],
        **_impact(request, known, form, key),
        **trial_context(known, tool),
    )


@requires(Ability.VIEW, scope=Scope.TEAMS)
@require_POST
def tool_impact(request: HttpRequest, actor: Actor, key: str) -> HttpResponse:
    known = inventory()
    form = _form(request, actor, known, key)
    form.is_valid()
    context = _impact(request, known, form, key)
    with form.refusals():
        if problems := override_problems(context["edited"], context["edited"].tool(key)):
            raise InvalidEntry(problems)
    return render(request, "tools/impact.html", {"problems": form.problems, "tool": known.draft.tool(key), **context})


@requires(Ability.VIEW, scope=Scope.TEAMS)
def tool_suggestions(request: HttpRequest, actor: Actor) -> HttpResponse:
    search = search_text(request)
    found = find_tools(inventory(), search=search)
    words = search.casefold().split()
    found.sort(key=lambda tool: not all(word in f"{tool.key} {tool.name}".casefold() for word in words))
    return render(request, "tools/suggestions.html", {"tools": found[:_SUGGESTIONS]})


urlpatterns = [
    path("tool-suggestions/", tool_suggestions, name="tool-suggestions"),
    path(f"tool-outlook/{KEY}", tool_impact, name="tool-impact"),
    path(f"tools/{KEY}", tool_editor, name="tool"),
]
