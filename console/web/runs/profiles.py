"""Run profiles, hand-off actions and agents' own budgets: entries that are a form and little else."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, path, reverse
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.forms.base import posted, render_form
from console.web.forms.entry_form import EntryForm, Group
from console.web.forms.fields import text_input
from console.web.forms.saving import after_saving, form_to_recreate, save_form
from console.web.layout.paging import paginate
from console.web.limits.budget_form import budget_group
from console.web.runs.profile_form import action_groups, profile_groups
from registry.policy.errors import Conflict
from registry.selectors.limits.budgets import agent_entry
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Ability, Actor
from registry.services.limits.editing import save_agent_budget
from registry.services.releases.draft import create_entry, delete_entry


@dataclass(frozen=True)
class Kind:
    noun: str
    title: str
    groups: Callable[[], list[Group]]

    @property
    def section(self) -> str:
        return f"{self.noun}s"


PROFILE = Kind("profile", "run profile", profile_groups)
ACTION = Kind("action", "hand-off action", action_groups)


def _is_unpublished(section: str, name: str) -> bool:
    return draft_snapshot().entries.get((section, name)) != live_snapshot().entries.get((section, name))


@requires(Ability.VIEW)
def entry_list(request: HttpRequest, actor: Actor, kind: Kind) -> HttpResponse:
    draft, live = draft_snapshot(), live_snapshot().texts(kind.section)
    page = paginate(request, list(getattr(draft, kind.section).items()))
    rows = [
        {
            "name": name,
            "entry": entry,
            "unpublished": draft.entries[kind.section, name] != live.get(name),
            "roles": [role for role, policy in draft.roles.items() if policy.run_profile == name],
        }
        for name, entry in page.rows
    ]
    return render(request, f"limits/budgets/{kind.section}.html", {"kind": kind, "page": page, "rows": rows})


@requires(Ability.EDIT)
def entry_add(request: HttpRequest, actor: Actor, kind: Kind) -> HttpResponse:
    form = EntryForm(posted(request), section=kind.section, entry={}, groups=kind.groups())
    form.fields["name"] = forms.CharField(widget=text_input(autofocus=""), help_text="It cannot be changed later.")
    if form.is_valid():
        with form.refusals():
            name = form.cleaned_data["name"]
            create_entry(actor=actor, section=kind.section, key=name, body=form.body)
            return after_saving(request, actor, kind.section, name, reverse(kind.noun, args=[name]))
    return render_form(request, "limits/budgets/editor.html", form, kind=kind, asks_name=True)


@requires(Ability.VIEW, post=Ability.EDIT)
def entry_editor(request: HttpRequest, actor: Actor, kind: Kind, name: str) -> HttpResponse:
    draft = draft_snapshot()
    blank = partial(EntryForm, posted(request), section=kind.section, entry={}, groups=kind.groups())
    if form := form_to_recreate(request, kind.section, name, kind.title, blank):
        return render_form(request, "limits/budgets/editor.html", form, kind=kind, asks_name=True)
    entry = draft.require(kind.section, name)
    form = EntryForm(posted(request), section=kind.section, entry=entry, groups=kind.groups())
    if form.is_bound and not (form := save_form(actor, form, name)).errors:
        return after_saving(request, actor, kind.section, name, reverse(kind.noun, args=[name]))
    roles = [role for role, policy in draft.roles.items() if kind is PROFILE and policy.run_profile == name]
    is_draft = _is_unpublished(kind.section, name)
    return render_form(
        request, "limits/budgets/editor.html", form, kind=kind, name=name, roles=roles, is_draft=is_draft
    )


@requires(Ability.EDIT)
@require_POST
def entry_delete(request: HttpRequest, actor: Actor, kind: Kind, name: str) -> HttpResponse:
    delete_entry(actor=actor, section=kind.section, key=name, reviewed=request.POST.get("reviewed", ""))
    messages.success(request, f"The {kind.title} {name} is deleted from the draft.")
    return redirect(kind.section)


@requires(Ability.VIEW, post=Ability.EDIT)
def agent_budget(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    form = EntryForm(posted(request), section="agents", entry=agent_entry(name), groups=[budget_group("agents")])
    if form.is_valid():
        with form.refusals():
            try:
                save_agent_budget(actor=actor, name=name, body=form.body, base=form.entry)
            except Conflict as conflict:
                form = form.rebased(draft_snapshot().body("agents", name) or {})
                form.add_error(None, str(conflict))
            else:
                return after_saving(request, actor, "agents", name, reverse("agent-budget", args=[name]))
    return render_form(request, "limits/budgets/agent.html", form, name=name, is_draft=_is_unpublished("agents", name))


def _routes(kind: Kind) -> list[URLPattern]:
    start, given = f"budgets/{kind.section}", {"kind": kind}
    return [
        path(f"{start}/", entry_list, given, name=kind.section),
        path(f"{start}/_new/", entry_add, given, name=f"{kind.noun}-add"),
        path(f"{start}/<str:name>/", entry_editor, given, name=kind.noun),
        path(f"{start}/<str:name>/delete/", entry_delete, given, name=f"{kind.noun}-delete"),
    ]


urlpatterns = [
    *_routes(PROFILE),
    *_routes(ACTION),
    path("budgets/agents/<str:name>/", agent_budget, name="agent-budget"),
]
