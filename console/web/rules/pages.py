"""The list of rules, and the editor with what a rule covers and a box to try a call."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from console.web.access import entry_in, requires
from console.web.forms.base import render_form
from console.web.forms.entry_form import EntryForm
from console.web.forms.fields import text_input
from console.web.forms.saving import after_saving, form_to_recreate, save_form
from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from console.web.rules.form import rule_groups
from console.web.rules.patterns import PATTERNS
from console.web.tools.trial import read_arguments
from registry.gateway.clients.callers import Caller, Person
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid, NotFound
from registry.policy.rules.checks import applied, warnings_of
from registry.policy.rules.entry import RULES
from registry.policy.rules.judging import Coverage
from registry.policy.rules.rulings import coverages, reason_to_hold, ruling_on, waiting_rules
from registry.policy.rules.wording import summary
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.text.tokens import count_tokens
from registry.policy.tools.orders import Unsendable, check_arguments, order_for
from registry.policy.tools.surface import surface
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.rules import recent_verdicts
from registry.services.access import Ability, Actor, Scope
from registry.services.releases.draft import create_entry, delete_entry

# No entry can have this name, since a name starts with a letter or a digit.
_NEW = "_new"
_TOOLS_SHOWN = 100


def _form(request: HttpRequest, entry: Json, *, asks_name: bool = False) -> EntryForm:
    sent = request.POST.dict() if request.method == "POST" else None
    if sent and sent.get("base") == "{}":
        del sent["base"]  # A new rule starts from nothing, which is not yet a valid entry.
    form = EntryForm(sent, section=RULES, entry=entry, groups=rule_groups(draft_snapshot(), entry, sent))
    if asks_name:
        naming = "Agents read it in a refusal. It cannot be changed later."
        form.fields["name"] = forms.CharField(widget=text_input("own-folder", autofocus=""), help_text=naming)
    return form


def _as_typed(request: HttpRequest, name: str) -> tuple[EntryForm, Snapshot]:
    """The draft with the rule as it stands in the form. Nothing is saved."""
    draft = draft_snapshot()
    form = _form(request, draft.body(RULES, name) or {})
    form.is_valid()
    return form, _with(draft, name, form.body)


def _with(draft: Snapshot, name: str, body: Json) -> Snapshot:
    return draft.replacing({(RULES, name): dumps(body)}) if body else draft


def _outlook(draft: Snapshot, name: str) -> dict[str, Any]:
    if (rule := draft.rules.get(name)) is None:
        return {}
    covered = applied(draft, name, rule)
    notices = [(it, Coverage((it,)).notice) for it in covered[:_TOOLS_SHOWN]]
    return {
        "rule": rule,
        "summary": summary(rule),
        "warnings": list(warnings_of(draft, name, rule)),
        "covered": [(it, notice, count_tokens(notice)) for it, notice in notices],
        "covered_count": len(covered),
        "more_tools": max(len(covered) - _TOOLS_SHOWN, 0),
    }


def _render_editor(request: HttpRequest, form: EntryForm, name: str, **context: Any) -> HttpResponse:
    draft, address = draft_snapshot(), (RULES, name)
    outlook = _outlook(_with(draft, name, form.body), name)
    rule = outlook.get("rule")
    return render_form(
        request,
        "rules/editor.html",
        form,
        name="" if name == _NEW else name,
        key=name,
        is_draft=draft.entries.get(address) != live_snapshot().entries.get(address),
        roles=sorted(draft.roles, key=lambda role: not (rule and rule.binds(role))),
        recent=recent_verdicts(request.actor.reader).get(name) if name != _NEW else None,  # type: ignore[attr-defined]
        **outlook,
        **context,
    )


@requires(Ability.VIEW, scope=Scope.TEAMS)
def rule_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    draft, live = draft_snapshot(), live_snapshot().texts(RULES)
    texts, words = draft.texts(RULES), search_text(request).casefold().split()
    page = paginate(request, [it for it in texts if all(word in f"{it} {texts[it]}".casefold() for word in words)], 25)
    recent = recent_verdicts(actor.reader) if page.rows else {}
    rows = [
        {
            "name": name,
            "rule": draft.rules[name],
            "owner": draft.owners.of(RULES, name),
            "summary": summary(draft.rules[name]),
            "unpublished": texts[name] != live.get(name),
            "recent": recent.get(name),
        }
        for name in page.rows
    ]
    return render(request, "rules/list.html", {"page": page, "rows": rows, "any": texts, "patterns": PATTERNS})


@requires(Ability.EDIT, scope=Scope.TEAMS)
def rule_add(request: HttpRequest, actor: Actor) -> HttpResponse:
    """`?pattern=` or `?copy=` gives a start, and so does any control's name in the query."""
    form = _form(request, draft_snapshot().body(RULES, request.GET.get("copy", "")) or {}, asks_name=True)
    if form.is_valid():
        with form.refusals():
            name = form.cleaned_data["name"]
            create_entry(actor=actor, section=RULES, key=name, body=form.body)
            return after_saving(request, actor, RULES, name, reverse("rule", args=[name]))
    pattern = PATTERNS.get(chosen := request.GET.get("pattern", ""))
    asked = {name: text for name, text in request.GET.dict().items() if name == "name" or name in form.entry_fields}
    form.initial = {**form.initial, **(pattern.controls if pattern else {}), **asked}
    if pattern and pattern.hint:
        form.fields["require-operand_1"].widget.attrs["placeholder"] = pattern.hint
    return _render_editor(request, form, _NEW, patterns=PATTERNS, chosen=chosen)


@requires(Ability.VIEW, post=Ability.EDIT, scope=Scope.TEAMS, over=entry_in(RULES))
def rule_editor(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    draft = draft_snapshot()
    if form := form_to_recreate(request, RULES, name, "rule", lambda: _form(request, {}, asks_name=True)):
        return _render_editor(request, form, _NEW)
    form = _form(request, draft.require(RULES, name))
    if form.is_bound and not (form := save_form(actor, form, name)).errors:
        return after_saving(request, actor, RULES, name, reverse("rule", args=[name]))
    return _render_editor(request, form, name)


@requires(Ability.VIEW, scope=Scope.TEAMS)
@require_POST
def rule_preview(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    form, draft = _as_typed(request, name)
    outlook = {} if form.errors else _outlook(draft, name)
    return render(request, "rules/outlook.html", {"problems": form.problems, **outlook})


@requires(Ability.VIEW, scope=Scope.TEAMS)
@require_POST
def rule_trial(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """Judges a call by the draft's rules, as the person who is signed in. No upstream is called."""
    form, draft = _as_typed(request, name)
    try:
        if form.errors:
            raise Invalid(f"Finish the rule first. {form.problems[0]}")
        role, asked = (storable(request.POST.get(f"try-{it}", "").strip(), 300) for it in ("role", "tool"))
        draft.require("roles", role)
        seen = surface(draft, role)
        served = seen.callable.get(asked) or seen.by_key.get(draft.tool(asked).key)
        if served is None:
            raise Invalid(f"The role {role} does not have this tool, so the call would not reach any rule.")
        arguments = served.tool.with_own_names(read_arguments(request.POST.get("try-arguments", "")))
        caller = Caller(role=role, person=Person.of(actor.user) if actor.user else None)
        check_arguments(served, arguments)
        order = order_for(draft, frozenset(), served.tool, arguments, caller)
    except (Invalid, NotFound, Unsendable) as error:
        return render(request, "rules/tried.html", {"problem": str(error)}, status=422)
    waiting = waiting_rules(*coverages(draft, served, order, role))
    ruling = ruling_on(draft, served, order, caller, dict.fromkeys(waiting, ()))
    hold = reason_to_hold(order, ruling.judgement, role)
    context = {"ruling": ruling, "hold": hold, "order": order, "waiting": waiting, "key": name}
    return render(request, "rules/tried.html", context)


@requires(Ability.EDIT, scope=Scope.TEAMS, over=entry_in(RULES))
@require_POST
def rule_delete(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    delete_entry(actor=actor, section=RULES, key=name, reviewed=request.POST.get("reviewed", ""))
    messages.success(request, f"The rule {name} is deleted from the draft.")
    return redirect("rules")


urlpatterns = [
    path("rules/", rule_list, name="rules"),
    path(f"rules/{_NEW}/", rule_add, name="rule-add"),
    path("rules/<str:name>/", rule_editor, name="rule"),
    path("rules/<str:name>/outlook/", rule_preview, name="rule-outlook"),
    path("rules/<str:name>/try/", rule_trial, name="rule-trial"),
    path("rules/<str:name>/delete/", rule_delete, name="rule-delete"),
]
