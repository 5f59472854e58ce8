"""Roles and scenes. Both are named sets of patterns with ceilings, and share their pages."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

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
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from console.web.tools.role_form import role_groups, scene_groups
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.teams.owners import NO_TEAM
from registry.policy.text.jsontext import Json, dumps
from registry.selectors.identity.agents import agents
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.tools.preview import unfit_draft_keys
from registry.selectors.tools.sizes import (
    Size,
    pattern_reach,
    permission_counts,
    role_size,
    scene_size,
    upstream_counts,
)
from registry.services.access import Ability, Actor, Scope
from registry.services.releases.draft import create_entry, delete_entry

# No entry can have this name, since a name starts with a letter or a digit.
_NEW = "_new"
_PATTERNS_SHOWN = 60
_TOOLS_SHOWN = 150
_PRESETS = {
    "Read-only": ["*:read"],
    "Read and write": ["*:read", "*:write"],
    "Everything": ["*"],
}


@dataclass(frozen=True)
class Kind:
    noun: str
    pattern_fields: tuple[str, ...]
    groups: Callable[[], list[Group]]
    size: Callable[[Snapshot, str, frozenset[str]], Size]

    @property
    def section(self) -> str:
        return f"{self.noun}s"

    def url(self, name: str) -> str:
        return reverse(self.noun, args=[name])


ROLE = Kind("role", ("allow", "deny"), role_groups, role_size)
SCENE = Kind("scene", ("tools",), scene_groups, scene_size)


def _entry(parts: dict[str, Any]) -> Address:
    return parts["kind"].section, parts["name"]


def _agents_by_entry(kind: Kind) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for entry, agent in agents(status="active").values_list(kind.noun, "name"):
        found.setdefault(entry, []).append(agent)
    return found


def _impact(kind: Kind, draft: Snapshot, name: str, body: Json) -> dict[str, Any]:
    """What `body` would give. Nothing is saved."""
    unfit = unfit_draft_keys()
    is_saved = draft.body(kind.section, name) == body  # The draft has its lists worked out already.
    edited = draft if is_saved else draft.replacing({(kind.section, name): dumps(body)})
    size = kind.size(edited, name, unfit)
    saved = kind.size(draft, name, unfit).seen.held if (kind.section, name) in draft.entries else ()
    before, after = ({served.tool.key for served in listed} for listed in (saved, size.seen.held))
    patterns = [(field, pattern) for field in kind.pattern_fields for pattern in body.get(field, ())]
    # Rules come before single tools, of which there may be thousands.
    patterns.sort(key=lambda it: it[1] in draft.tools)
    changed = [("lost", served) for served in saved if served.tool.key not in after]
    changed += [("gained" if saved else "", served) for served in size.seen.held if served.tool.key not in before]
    tools = [*changed, *(("", served) for served in size.seen.held if served.tool.key in before)]
    by_role = [role_size(edited, role, unfit, name) for role in edited.roles] if kind is SCENE else []
    return {
        "kind": kind,
        "size": size,
        "by_role": by_role,
        "over": [it for it in (by_role if kind is SCENE else [size]) if it.too_many_tools or it.too_many_tokens],
        "reaches": [pattern_reach(edited, *it) for it in patterns[:_PATTERNS_SHOWN]],
        "more_patterns": max(len(patterns) - _PATTERNS_SHOWN, 0),
        "gained": len(after - before) if name != _NEW else 0,
        "lost": len(before - after),
        "tools": tools[:_TOOLS_SHOWN],
        "more_tools": max(len(tools) - _TOOLS_SHOWN, 0),
    }


def _render_editor(request: HttpRequest, kind: Kind, form: EntryForm, name: str) -> HttpResponse:
    draft = draft_snapshot()
    address = (kind.section, name)
    choices = permission_counts(draft) if kind is ROLE else [(f"{it}/*", n) for it, n in upstream_counts(draft)]
    return render_form(
        request,
        "tools/roles/editor.html",
        form,
        name="" if name == _NEW else name,
        impact_url=reverse(f"{kind.noun}-impact", args=[name]),
        is_draft=draft.entries.get(address) != live_snapshot().entries.get(address),
        agents=_agents_by_entry(kind).get(name, []),
        presets={label: "\n".join(patterns) for label, patterns in _PRESETS.items()} if kind is ROLE else {},
        choices=choices,
        owner=draft.owners.of(*address),
        **_impact(kind, draft, name, form.body),
    )


@requires(Ability.VIEW, scope=Scope.TEAMS)
def entry_list(request: HttpRequest, actor: Actor, kind: Kind) -> HttpResponse:
    draft, live, unfit = draft_snapshot(), live_snapshot(), unfit_draft_keys()
    texts, words = draft.texts(kind.section), search_text(request).casefold().split()
    names = [name for name, text in texts.items() if all(word in f"{name} {text}".casefold() for word in words)]
    if owner := request.GET.get("owner"):
        names = [name for name in names if (draft.owners.of(kind.section, name) or NO_TEAM) == owner]
    page = paginate(request, names, 25)
    users = _agents_by_entry(kind)
    sizes = [kind.size(draft, name, unfit) for name in page.rows]
    rows = [
        {
            "size": size,
            "owner": draft.owners.of(kind.section, size.name),
            "url": kind.url(size.name),
            "agents": len(users.get(size.name, ())),
            "unpublished": texts[size.name] != live.entries.get((kind.section, size.name)),
        }
        for size in sizes
    ]
    scale = max((size.tokens for size in sizes), default=0)
    return render(
        request, "tools/roles/list.html", {"kind": kind, "page": page, "rows": rows, "scale": scale, "any": texts}
    )


@requires(Ability.EDIT, scope=Scope.TEAMS)
def entry_add(request: HttpRequest, actor: Actor, kind: Kind) -> HttpResponse:
    copied = request.GET.get("copy")
    entry = (draft_snapshot().body(kind.section, copied) if copied else None) or {}
    form = EntryForm(posted(request), section=kind.section, entry=entry, groups=kind.groups())
    form.fields["name"] = forms.CharField(widget=text_input(autofocus=""), help_text="It cannot be changed later.")
    if form.is_valid():
        with form.refusals():
            name = form.cleaned_data["name"]
            create_entry(actor=actor, section=kind.section, key=name, body=form.body)
            return after_saving(request, actor, kind.section, name, kind.url(name))
    return _render_editor(request, kind, form, _NEW)


@requires(Ability.VIEW, post=Ability.EDIT, scope=Scope.TEAMS, over=_entry)
def entry_editor(request: HttpRequest, actor: Actor, kind: Kind, name: str) -> HttpResponse:
    draft = draft_snapshot()
    blank = partial(EntryForm, posted(request), section=kind.section, entry={}, groups=kind.groups())
    if form := form_to_recreate(request, kind.section, name, kind.noun, blank):
        return _render_editor(request, kind, form, _NEW)
    form = EntryForm(
        posted(request), section=kind.section, entry=draft.require(kind.section, name), groups=kind.groups()
    )
    if form.is_bound and not (form := save_form(actor, form, name)).errors:
        return after_saving(request, actor, kind.section, name, form.on_same_tab(kind.url(name)))
    return _render_editor(request, kind, form, name)


@requires(Ability.VIEW, scope=Scope.TEAMS)
@require_POST
def entry_impact(request: HttpRequest, actor: Actor, kind: Kind, name: str) -> HttpResponse:
    draft = draft_snapshot()
    form = EntryForm(
        request.POST, section=kind.section, entry=draft.body(kind.section, name) or {}, groups=kind.groups()
    )
    return render(
        request, "tools/roles/impact.html", {"problems": form.problems, **_impact(kind, draft, name, form.body)}
    )


@requires(Ability.EDIT, scope=Scope.TEAMS, over=_entry)
@require_POST
def entry_delete(request: HttpRequest, actor: Actor, kind: Kind, name: str) -> HttpResponse:
    delete_entry(actor=actor, section=kind.section, key=name, reviewed=request.POST.get("reviewed", ""))
    messages.success(request, f"The {kind.noun} {name} is deleted from the draft.")
    if affected := _agents_by_entry(kind).get(name):
        named = ", ".join(affected[:10]) + (f" and {len(affected) - 10:,} more" if affected[10:] else "")
        messages.warning(request, f"Once this is published, these agents get no tools: {named}.")
    return redirect(kind.section)


def _routes(kind: Kind) -> list[URLPattern]:
    section, given = kind.section, {"kind": kind}
    return [
        path(f"{section}/", entry_list, given, name=section),
        path(f"{section}/{_NEW}/", entry_add, given, name=f"{kind.noun}-add"),
        path(f"{section}/<str:name>/", entry_editor, given, name=kind.noun),
        path(f"{section}/<str:name>/outlook/", entry_impact, given, name=f"{kind.noun}-impact"),
        path(f"{section}/<str:name>/delete/", entry_delete, given, name=f"{kind.noun}-delete"),
    ]


urlpatterns = [*_routes(ROLE), *_routes(SCENE)]
