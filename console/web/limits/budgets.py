"""Every budget with how much of it is used, and the rehearsal of one that is being edited."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.forms.entry_form import EntryForm
from console.web.layout.filters import is_filtered, search_text
from console.web.layout.paging import paginate
from console.web.limits.budget_form import budget_group, tool_limit_groups
from console.web.templatetags.limits import entry_url
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid
from registry.policy.limits.wording import LOOP_RULES
from registry.policy.text.jsontext import dumps
from registry.selectors.identity.agents import agent_names
from registry.selectors.limits.budgets import standings
from registry.selectors.limits.rehearsals import MOST_CALLS, rehearse_entry
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor, Scope

_SECTIONS = {"teams": "Teams", "roles": "Roles", "agents": "Agents", "tools": "Tools"}


@requires(Ability.VIEW, scope=Scope.TEAMS)
def budget_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    words, section = search_text(request).casefold().split(), request.GET.get("of", "")
    visible = standings(actor.teams_for(Ability.VIEW))
    found = [it for it in visible if section in ("", it.section) and all(w in it.key.casefold() for w in words)]
    draft = draft_snapshot()
    context = {
        "page": paginate(request, found),
        "filtered": is_filtered(request),
        "sections": {name: label for name, label in _SECTIONS.items() if name != "teams" or draft.teams},
        "subjects": _subjects(actor, draft) if actor.can(Ability.EDIT) else {},
    }
    return render(request, "limits/budgets/list.html", context)


def _subjects(actor: Actor, draft: Snapshot) -> dict[str, list[str]]:
    teams = list(draft.teams) if actor.can(Ability.ADMINISTER) else []
    return {"teams": teams, "roles": list(draft.roles), "agents": agent_names(), "tools": list(draft.tools)}


@requires(Ability.VIEW)
def budget_add(request: HttpRequest, actor: Actor) -> HttpResponse:
    """A budget is edited with the entry that holds it."""
    source = request.GET.get("for", "")
    if (url := entry_url(source)) and source.startswith("teams/"):
        return redirect(f"{url}edit/?tab=budget#budgets")
    return redirect(f"{url}#budgets" if url else "budgets")


@requires(Ability.VIEW)
def loop_rules(request: HttpRequest, actor: Actor) -> HttpResponse:
    draft = draft_snapshot()
    held = {f"roles/{name}": role.loops for name, role in draft.roles.items()}
    held |= {f"profiles/{name}": profile.loops for name, profile in draft.profiles.items() if profile.loops}
    rows = [(source, [(it.mode(rule), it.after(rule)) for rule in LOOP_RULES]) for source, it in held.items()]
    return render(
        request, "limits/budgets/loop_rules.html", {"titles": LOOP_RULES.values(), "page": paginate(request, rows)}
    )


@requires(Ability.VIEW)
@require_POST
def budget_rehearsal(request: HttpRequest, actor: Actor) -> HttpResponse:
    section, key, draft = request.GET.get("section", ""), request.GET.get("key", ""), draft_snapshot()
    if section not in _SECTIONS:
        raise Invalid("Only a team, a role, an agent or a tool has a budget.")
    groups = tool_limit_groups() if section == "tools" else [budget_group(section)]
    form = EntryForm(request.POST, section=section, entry=draft.body(section, key) or {}, groups=groups)
    context: dict[str, object] = {"problems": form.problems, "most_calls": MOST_CALLS}
    if not form.errors and form.body.get("budget"):
        impact = rehearse_entry(draft.replacing({(section, key): dumps(form.body)}), (section, key))
        context |= {"impact": impact, "peaks": [(*limit, peak) for limit, peak in impact.rehearsal.peaks.items()]}
    return render(request, "limits/budgets/rehearsal.html", context)


urlpatterns = [
    path("budgets/", budget_list, name="budgets"),
    path("budgets/add/", budget_add, name="budget-add"),
    path("budgets/loops/", loop_rules, name="loop-rules"),
    path("budgets/rehearsal/", budget_rehearsal, name="budget-rehearsal"),
]
