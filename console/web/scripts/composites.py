"""Writing a composite tool, with what would be served, and a run of it, beside the script."""

import re
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from console.web.access import entry_in, requires
from console.web.forms import fields, widgets
from console.web.forms.base import posted, render_form
from console.web.forms.entry_form import EntryForm, Group
from console.web.forms.saving import after_saving, form_to_recreate, save_form
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from console.web.tools.trial import render_trial, sample_text
from registry.policy.config.fields import NAME_PATTERN
from registry.policy.config.sections import InvalidEntry
from registry.policy.config.snapshot import Snapshot
from registry.policy.quality.lint.policy import lint_tool
from registry.policy.scripts.checks import composite_problems
from registry.policy.scripts.entry import COMPOSITES, key_of
from registry.policy.text.jsontext import Json, dumps
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.tools.composites import composite_status
from registry.selectors.tools.preview import unfit_draft_keys
from registry.services.access import Ability, Actor, Scope
from registry.services.releases.draft import create_entry, delete_entry

# No entry can have this name, since a name starts with a letter or a digit.
_NEW = "_new"
_EXAMPLE = """\
listing = await call("tracker/list_tasks", {"project": project})
tasks = read_rows(listing, ["id"])
[await call("tracker/get_task", {"id": task["id"]}) for task in tasks]"""


def _groups() -> list[Group]:
    linking = "What agents read. Say which question it answers. Type [[ to name another tool."
    reads = "One on each line, as upstream/original_name. Only reads that need no approval."
    calling = (
        'await call("upstream/name", {…}) gives an answer, and the last expression is the result. '
        'read_rows(answer, ["id"]) reads a table or list in any common form, and fails if that has changed.'
    )
    attributes = {"rows": 8, "class": "mono script", "wrap": "off", "spellcheck": "false", "placeholder": _EXAMPLE}
    script = fields.EntryField(
        ("script",),
        "Python",
        widgets.Area(attributes),
        lambda value: (value or "").rstrip(),
        lambda text: text.rstrip() + "\n" if text.strip() else None,
        calling,
    )
    parameters = fields.yaml(
        "parameters",
        "Parameters",
        placeholder="project: {type: string, description: The project's key.}",
        help="Each is a variable of the script. One with a default is optional.",
    )
    return [
        Group("Definition", [[fields.prose("description", "Description", rows=2, help=linking)], [parameters]]),
        Group(
            "Script", [[fields.lines("uses", "Tools that it uses", code=True, help=reads, references="bare")], [script]]
        ),
    ]


def _form(sent: Json | None, entry: Json, *, asks_name: bool = False) -> EntryForm:
    """A blank form has no entry to start from: an empty one would not be valid."""
    if sent and sent.get("base") == "{}":
        sent = sent | {"base": ""}
    form = EntryForm(sent, section=COMPOSITES, entry=entry, groups=_groups())
    if asks_name:
        widget = fields.text_input("owners_of_runbooks", autofocus="", **{"class": "mono"})
        form.fields["name"] = forms.CharField(widget=widget, help_text="What agents call. It cannot be changed later.")
    return form


def _sent(request: HttpRequest) -> Json | None:
    return request.POST.dict() if posted(request) is not None else None


def _as_typed(request: HttpRequest, name: str) -> tuple[EntryForm, Snapshot | None, str]:
    """The checked form, the draft as it would be with that, and the name that it has there. Nothing is saved."""
    draft = draft_snapshot()
    form = _form(_sent(request), draft.body(COMPOSITES, name) or {})
    if name == _NEW:
        typed = request.POST.get("name", "").strip()
        name = typed if re.fullmatch(NAME_PATTERN, typed) and typed not in draft.composites else "new_composite"
    if not form.is_valid():
        return form, None, name
    edited = draft.replacing({(COMPOSITES, name): dumps(form.body)})
    with form.refusals():
        if problems := composite_problems(edited, name):
            raise InvalidEntry(problems)
    return form, edited, name


def _outlook(snapshot: Snapshot | None, name: str) -> dict[str, Any]:
    if snapshot is None or name not in snapshot.composites:
        return {}
    status, key = composite_status(snapshot, name, unfit_draft_keys()), key_of(name)
    served_as = status.served and status.served.tool.name
    return {
        "status": status,
        "notes": [note for note in lint_tool(snapshot, key) if not note.waiver],
        "namesakes": [
            it.key for it in snapshot.tools.values() if it.name == served_as and it.key != key and not it.policy.hidden
        ],
    }


def _render_editor(request: HttpRequest, form: EntryForm, name: str) -> HttpResponse:
    draft, address = draft_snapshot(), (COMPOSITES, name)
    outlook = _outlook(draft.replacing({address: dumps(form.body)}) if name != _NEW else None, name)
    status = outlook.get("status")
    return render_form(
        request,
        "scripts/editor.html",
        form,
        name="" if name == _NEW else name,
        slug=name,
        key=key_of(name),
        is_draft=draft.entries.get(address) != live_snapshot().entries.get(address),
        problems=[text for _, text in status.problems] if status and not form.errors else [],
        roles=list(dict.fromkeys([*(status.roles if status else ()), *draft.roles])),
        arguments=sample_text(status.served.definition["inputSchema"]) if status and status.served else "{}",
        **outlook,
    )


@requires(Ability.VIEW, scope=Scope.TEAMS)
def composite_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    draft, live, unfit = draft_snapshot(), live_snapshot(), unfit_draft_keys()
    texts, words = draft.texts(COMPOSITES), search_text(request).casefold().split()
    names = [name for name, text in texts.items() if all(word in f"{name} {text}".casefold() for word in words)]
    page = paginate(request, names, 25)
    rows = [
        {
            "name": name,
            "entry": draft.composites[name],
            "status": composite_status(draft, name, unfit),
            "unpublished": texts[name] != live.entries.get((COMPOSITES, name)),
        }
        for name in page.rows
    ]
    return render(request, "scripts/list.html", {"page": page, "rows": rows, "any": texts})


@requires(Ability.EDIT, scope=Scope.TEAMS)
def composite_add(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = _form(_sent(request), draft_snapshot().body(COMPOSITES, request.GET.get("copy", "")) or {}, asks_name=True)
    if form.is_valid():
        with form.refusals():
            name = form.cleaned_data["name"]
            create_entry(actor=actor, section=COMPOSITES, key=name, body=form.body)
            return after_saving(request, actor, COMPOSITES, name, reverse("composite", args=[name]))
    return _render_editor(request, form, _NEW)


@requires(Ability.VIEW, post=Ability.EDIT, scope=Scope.TEAMS, over=entry_in(COMPOSITES))
def composite_editor(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    draft, sent = draft_snapshot(), _sent(request)
    if form := form_to_recreate(request, COMPOSITES, name, "composite", lambda: _form(sent, {}, asks_name=True)):
        return _render_editor(request, form, _NEW)
    form = _form(sent, draft.require(COMPOSITES, name))
    if form.is_bound and not (form := save_form(actor, form, name)).errors:
        return after_saving(request, actor, COMPOSITES, name, reverse("composite", args=[name]))
    return _render_editor(request, form, name)


@requires(Ability.VIEW, scope=Scope.TEAMS)
@require_POST
def composite_preview(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    form, edited, name = _as_typed(request, name)
    return render(request, "scripts/outlook.html", {"problems": form.problems, **_outlook(edited, name)})


@requires(Ability.EDIT, scope=Scope.TEAMS)
@require_POST
def composite_run(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    form, edited, name = _as_typed(request, name)
    if edited is None or form.errors:
        problem = f"Nothing was called. {' '.join(form.problems)}"
        return render(request, "tools/trial_result.html", {"problem": problem}, status=422)
    return render_trial(request, actor, key_of(name), edited)


@requires(Ability.EDIT, scope=Scope.TEAMS, over=entry_in(COMPOSITES))
@require_POST
def composite_delete(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    delete_entry(actor=actor, section=COMPOSITES, key=name, reviewed=request.POST.get("reviewed", ""))
    messages.success(request, f"The composite {name} is deleted from the draft.")
    return redirect(COMPOSITES)


urlpatterns = [
    path("composites/", composite_list, name=COMPOSITES),
    path(f"composites/{_NEW}/", composite_add, name="composite-add"),
    path("composites/<str:name>/", composite_editor, name="composite"),
    path("composites/<str:name>/outlook/", composite_preview, name="composite-outlook"),
    path("composites/<str:name>/run/", composite_run, name="composite-run"),
    path("composites/<str:name>/delete/", composite_delete, name="composite-delete"),
]
