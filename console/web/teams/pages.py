"""The list of teams, and each team with what it owns, what it shares and its people."""

from django import forms
from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from console.web.access import entry_in, requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.forms.entry_form import EntryForm
from console.web.forms.fields import text_input
from console.web.forms.saving import after_saving, save_form
from console.web.teams.form import MemberForm, team_groups
from registry.policy.errors import Invalid, NotFound
from registry.policy.limits.budgets import each
from registry.policy.limits.wording import amounts_text
from registry.policy.teams.entry import CLAIMED, TEAMS
from registry.policy.teams.widenings import audience
from registry.selectors.limits.budgets import standings
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.releases.review import unpublished_of
from registry.selectors.teams.grants import grants
from registry.selectors.teams.teams import derived_entries, member_counts, members_of, offered_to, tool_counts
from registry.services.access import Ability, Actor, Scope
from registry.services.identity.accounts import set_member
from registry.services.releases.draft import create_entry, delete_entry

_TEAM = entry_in(TEAMS)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def team_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    draft, live = draft_snapshot(), live_snapshot()
    tools, people = tool_counts(draft), member_counts()
    rows = [
        {
            "name": name,
            "team": draft.teams[name],
            "tools": tools[name],
            "people": people[name],
            "groups": sorted(actor.teams.get(name, ())),
            "unpublished": draft.entries[TEAMS, name] != live.entries.get((TEAMS, name)),
        }
        for name in sorted(draft.teams, key=lambda name: name not in actor.teams)
    ]
    return render(request, "teams/list.html", {"rows": rows, "may_add": actor.can(Ability.ADMINISTER)})


@requires(Ability.VIEW, post=Ability.ADMINISTER, scope=Scope.TEAMS, over=_TEAM)
def team_page(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    draft = draft_snapshot()
    draft.require(TEAMS, name)
    members = members_of(name)
    chosen = next((it for it in members if it.username == request.GET.get("member")), None)
    initial = {"username": chosen.username, "groups": chosen.groups} if chosen else {"groups": ["viewer"]}
    form = MemberForm(posted(request), initial=initial)
    if form.is_valid():
        with errors_onto(form):
            try:
                person = set_member(actor=actor, team=name, **form.cleaned_data)
            except NotFound as error:
                raise Invalid(fields={"username": f"{error} An admin of the installation adds people."}) from None
            messages.success(request, f"{person.username} is now {' and '.join(form.cleaned_data['groups'])} here.")
            return redirect("team", name)
    team = draft.teams[name]
    owned = {section: getattr(team, section) for section in CLAIMED} | derived_entries(draft, name)
    return render_form(
        request,
        "teams/detail.html",
        form,
        name=name,
        team=team,
        is_draft=draft.entries[TEAMS, name] != live_snapshot().entries.get((TEAMS, name)),
        owned=[(section, section.removesuffix("s"), keys) for section, keys in owned.items()],
        tool_count=tool_counts(draft)[name],
        budgets=[f"{amounts_text(it.amounts)} per {it.per}" for it in each(team.budget)],
        sees_use=actor.can(Ability.VIEW, name),
        standings=[it for it in standings(frozenset([name])) if it.section == TEAMS and actor.can(Ability.VIEW, name)],
        grants=grants().filter(Q(team=name) | Q(role_team=name)).select_related("user")
        if actor.can(Ability.VIEW, name)
        else (),
        month=f"{timezone.now():%Y-%m}",
        shares=[(share.tools, audience(share)) for share in team.shares],
        offered=offered_to(draft, name),
        members=members,
        changes=len(unpublished_of(frozenset([name]))),
        may_delete=actor.can(Ability.ADMINISTER),
    )


@requires(Ability.ADMINISTER)
def team_add(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = EntryForm(posted(request), section=TEAMS, entry={}, groups=team_groups(with_ownership=True))
    form.fields["name"] = forms.CharField(widget=text_input(autofocus=""), help_text="It cannot be changed later.")
    if form.is_valid():
        with form.refusals():
            name = form.cleaned_data["name"]
            create_entry(actor=actor, section=TEAMS, key=name, body=form.body)
            if former := ", ".join(it.username for it in members_of(name) if it.active):
                back = f"An earlier team had this name, and its people have their groups in it again: {former}."
                messages.warning(request, f"{back} Remove those who should not.")
            return after_saving(request, actor, TEAMS, name, reverse("team", args=[name]))
    return render_form(request, "teams/editor.html", form, name="")


@requires(Ability.ADMINISTER, scope=Scope.TEAMS, over=_TEAM)
def team_editor(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    groups = team_groups(with_ownership=actor.can(Ability.ADMINISTER))
    form = EntryForm(posted(request), section=TEAMS, entry=draft_snapshot().require(TEAMS, name), groups=groups)
    if form.is_bound and not (form := save_form(actor, form, name)).errors:
        return after_saving(request, actor, TEAMS, name, reverse("team", args=[name]))
    return render_form(request, "teams/editor.html", form, name=name)


@requires(Ability.ADMINISTER, scope=Scope.TEAMS, over=_TEAM)
@require_POST
def remove_member(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    person = set_member(actor=actor, team=name, username=request.POST.get("username", ""), groups=())
    messages.success(request, f"{person.username} is no longer in {name}.")
    return redirect("overview") if person == actor.user else redirect("team", name)


@requires(Ability.ADMINISTER)
@require_POST
def team_delete(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    delete_entry(actor=actor, section=TEAMS, key=name, reviewed=request.POST.get("reviewed", ""))
    messages.success(request, f"The team {name} is deleted from the draft. What it owned stays, as the installation's.")
    return redirect("teams")


urlpatterns = [
    path("teams/", team_list, name="teams"),
    path("teams/_new/", team_add, name="team-add"),
    path("teams/<str:name>/", team_page, name="team"),
    path("teams/<str:name>/edit/", team_editor, name="team-edit"),
    path("teams/<str:name>/members/remove/", remove_member, name="team-member-remove"),
    path("teams/<str:name>/delete/", team_delete, name="team-delete"),
]
