"""The people who may use the console, and their groups."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.forms.live_form import LiveForm
from console.web.teams.form import GroupsByTeam, groups_by_team
from registry.policy.errors import NotFound
from registry.selectors.approvals.requests import reviewer_groups
from registry.selectors.identity.agents import keys_made_by
from registry.selectors.identity.people import (
    api_tokens,
    comes_from_sign_on,
    editable_fields,
    identities_of,
    open_links,
    people,
    person_by_id,
    role_names,
)
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import GROUPS, Ability, Actor
from registry.services.approvals.reviewers import lone_reviewer_warning, reviewers_in
from registry.services.identity import accounts, links
from registry.services.identity.identities import MAX_LENGTH, set_identity
from registry.services.identity.invitations import mail_link
from registry.services.identity.second_factors import disable_second_factor, has_second_factor
from registry.services.teams.members import possible_memberships

_PLAIN = forms.TextInput({"autocomplete": "off"})


def _described(group: str) -> str:
    if group not in GROUPS:
        return f"{group}: decide the requests whose gate names this group, if also a reviewer or an admin"
    if GROUPS[group] == frozenset(Ability):
        return f"{group}: everything; only admins {Ability.ADMINISTER}"
    beyond_viewing = sorted(GROUPS[group] - {Ability.SELF, Ability.VIEW})
    return f"{group}: {', '.join(beyond_viewing) or Ability.VIEW}"


class MembershipForm(forms.Form):
    groups = forms.MultipleChoiceField(
        label="Console groups",
        choices=lambda: [(group, _described(group)) for group in accounts.group_names()],
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="They cover the whole installation. With none, and in no team, a person sees only their own page.",
    )
    roles = forms.MultipleChoiceField(
        label="Agent roles",
        choices=lambda: [(role, role) for role in role_names()],
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="Which they may give to an MCP client that signs in. Admins hold them all.",
    )
    teams = forms.MultipleChoiceField(
        label="Within teams",
        choices=groups_by_team,
        widget=GroupsByTeam,
        required=False,
        help_text="Like the console groups, but over only what that team owns.",
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if not possible_memberships():
            del self.fields["teams"]


class PersonForm(MembershipForm):
    email = forms.EmailField(required=False, help_text="Optional. For invitations, resets, and tools that take it.")
    field_order = ["email"]


class NewPersonForm(PersonForm):
    username = forms.CharField(label="User name", max_length=150, widget=forms.TextInput({"autofocus": True}))
    field_order = ["username", "email"]


class PersonEditForm(PersonForm, LiveForm):
    def __init__(self, data: Any, person: User) -> None:
        super().__init__(data, shown=editable_fields(person), initial=editable_fields(person))


class IdentityForm(LiveForm):
    upstream = forms.CharField(widget=forms.Select)
    handle = forms.CharField(label="Login or id there", required=False, max_length=MAX_LENGTH, widget=_PLAIN)
    name = forms.CharField(label="Name there", required=False, max_length=MAX_LENGTH, widget=_PLAIN)

    def __init__(self, data: Any, person: User) -> None:
        super().__init__(data, shown=identities_of(person), auto_id="identity-%s")
        self.upstreams = list(draft_snapshot().upstreams)
        self.fields["upstream"].widget.choices = [(name, name) for name in self.upstreams]
        self.fields["handle"].widget.attrs["required"] = True


@requires(Ability.ADMINISTER)
def person_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    unstaffed = [group for group in sorted(reviewer_groups()) if not reviewers_in(group).exists()]
    everyone = people()
    admins = {it.pk for it in everyone if it.is_active and any(group.name == "admin" for group in it.groups.all())}
    context = {"people": everyone, "admins": admins, "unstaffed": unstaffed, "lone": lone_reviewer_warning()}
    return render(request, "identity/people/list.html", context)


@requires(Ability.ADMINISTER)
def add_person(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = NewPersonForm(posted(request), initial={"groups": ["viewer"]})
    if form.is_valid():
        with errors_onto(form):
            return _invitation(request, actor, accounts.create_user(actor=actor, **form.cleaned_data))
    return render_form(request, "identity/people/add.html", form)


@requires(Ability.ADMINISTER)
def edit_person(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    person = person_by_id(pk)
    form = PersonEditForm(posted(request), person)
    if form.is_valid():
        with form.saving():
            had_links = open_links().filter(user=person).exists()
            saved = accounts.update_user(actor=actor, username=person.username, **form.cleaned_data)
            messages.success(request, form.receipt(person.username))
            if had_links and not open_links().filter(user=person).exists():
                messages.warning(request, "Their sign-in link no longer works, as the address changed. Make a new one.")
                return redirect("person", pk)
            stepped_down = saved == actor.user and not Actor.of(saved).can(Ability.ADMINISTER)
            return redirect("overview" if stepped_down else "people")
    return _person_page(request, person, form, person_form=form)


def _person_page(request: HttpRequest, person: User, submitted: forms.Form, **context: Any) -> HttpResponse:
    context = {"person_form": PersonEditForm(None, person), "identity_form": IdentityForm(None, person), **context}
    return render_form(
        request,
        "identity/people/edit.html",
        submitted,
        person=person,
        is_local=not comes_from_sign_on(person),
        has_second_factor=has_second_factor(person),
        tokens=api_tokens(person),
        links=open_links().filter(user=person),
        keys_made=list(keys_made_by(person)),
        identities=person.identities.order_by("upstream"),
        **context,
    )


@requires(Ability.ADMINISTER)
@require_POST
def identity(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    person = person_by_id(pk)
    form = IdentityForm(request.POST, person)
    if form.is_valid():
        data = form.cleaned_data
        with form.saving({data["upstream"]: "handle"}):
            set_identity(actor=actor, user=person, **data)
            done = "saved" if data["handle"] else "removed"
            messages.success(request, f"The identity in {data['upstream']} is {done}.")
            return redirect("person", pk)
    return _person_page(request, person, form, identity_form=form)


@requires(Ability.ADMINISTER)
@require_POST
def set_active(request: HttpRequest, actor: Actor, pk: int, active: bool) -> HttpResponse:
    person = accounts.update_user(actor=actor, username=person_by_id(pk).username, active=active)
    messages.success(request, f"{person.username} is {'active again' if active else 'deactivated'}.")
    return redirect("person", pk) if not active and keys_made_by(person).exists() else redirect("people")


@requires(Ability.ADMINISTER)
@require_POST
def invite(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    person = person_by_id(pk)
    return _invitation(request, actor, person)


@requires(Ability.ADMINISTER)
@require_POST
def reset_second_factor(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    person = person_by_id(pk)
    disable_second_factor(actor=actor, user=person)
    messages.success(request, f"{person.username} has no second factor now, and signs in with a password alone.")
    return redirect("person", pk)


@requires(Ability.ADMINISTER)
@require_POST
def cancel_link(request: HttpRequest, actor: Actor, pk: int, link_id: int) -> HttpResponse:
    person = person_by_id(pk)
    try:
        links.cancel_links(actor=actor, user=person, link_id=link_id)
    except NotFound:
        messages.warning(request, "That link was no longer open: it was used, replaced or had expired.")
    else:
        messages.success(request, "The link is cancelled.")
    return redirect("person", pk)


def _invitation(request: HttpRequest, actor: Actor, person: User) -> HttpResponse:
    token = links.create_sign_in_link(actor=actor, user=person)
    if settings.SENDS_EMAIL and person.email:
        note = f"{actor.name} sent it. It works for a day."
        if problem := mail_link(person, token, subject="Your link to Toolweir", note=note):
            messages.warning(request, f"The link could not be mailed to {person.email}, so send it yourself. {problem}")
        else:
            messages.success(request, f"The link was also mailed to {person.email}.")
    if warning := lone_reviewer_warning():
        messages.warning(request, warning)
    context = {"person": person, "link": links.link_for(token), "hours": links.LINK_LIFETIME.total_seconds() / 3600}
    return render(request, "identity/people/link.html", context)


urlpatterns = [
    path("people/", person_list, name="people"),
    path("people/add/", add_person, name="person-add"),
    path("people/<int:pk>/", edit_person, name="person"),
    path("people/<int:pk>/deactivate/", set_active, {"active": False}, name="person-deactivate"),
    path("people/<int:pk>/reactivate/", set_active, {"active": True}, name="person-reactivate"),
    path("people/<int:pk>/identity/", identity, name="person-identity"),
    path("people/<int:pk>/second-factor/", reset_second_factor, name="person-second-factor"),
    path("people/<int:pk>/link/", invite, name="person-link"),
    path("people/<int:pk>/links/<int:link_id>/cancel/", cancel_link, name="person-link-cancel"),
]
