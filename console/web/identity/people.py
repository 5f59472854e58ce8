"""The people who may use the console, and their groups."""

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from registry.policy.text.jsontext import storable
from registry.selectors.approvals.requests import reviewer_groups
from registry.selectors.identity.people import api_tokens, comes_from_sign_on, people, person_by_id, role_names
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import GROUPS, Ability, Actor
from registry.services.approvals.decisions import reviewers_in
from registry.services.identity import accounts
from registry.services.identity.identities import set_identity
from registry.services.identity.invitations import link_for, mail_link
from registry.services.identity.second_factors import disable_second_factor, has_second_factor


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
        help_text="With none, a person sees only their own page.",
    )
    roles = forms.MultipleChoiceField(
        label="Agent roles",
        choices=lambda: [(role, role) for role in role_names()],
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="Which they may give to an MCP client that signs in. Admins hold them all.",
    )


class PersonForm(MembershipForm):
    email = forms.EmailField(required=False, help_text="Optional. For invitations, resets, and tools that take it.")
    field_order = ["email"]


class NewPersonForm(PersonForm):
    username = forms.CharField(label="User name", max_length=150, widget=forms.TextInput({"autofocus": True}))
    field_order = ["username", "email"]


@requires(Ability.ADMINISTER)
def person_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    unstaffed = [group for group in sorted(reviewer_groups()) if not reviewers_in(group).exists()]
    everyone = people()
    admins = {it.pk for it in everyone if it.is_active and any(group.name == "admin" for group in it.groups.all())}
    return render(request, "identity/people/list.html", {"people": everyone, "admins": admins, "unstaffed": unstaffed})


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
    initial = {"email": person.email, "groups": [group.name for group in person.groups.all()]}
    initial["roles"] = [grant.role for grant in person.role_grants.all()]
    form = PersonForm(posted(request), initial=initial)
    if form.is_valid():
        with errors_onto(form):
            accounts.update_user(actor=actor, username=person.username, **form.cleaned_data)
            messages.success(request, f"{person.username} is saved.")
            stepped_down = person == actor.user and "admin" not in form.cleaned_data["groups"]
            return redirect("overview" if stepped_down else "people")
    return render_form(
        request,
        "identity/people/edit.html",
        form,
        person=person,
        is_local=not comes_from_sign_on(person),
        has_second_factor=has_second_factor(person),
        tokens=api_tokens(person),
        identities=person.identities.order_by("upstream"),
        upstreams=list(draft_snapshot().upstreams),
    )


@requires(Ability.ADMINISTER)
@require_POST
def identity(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    fields = {name: storable(request.POST.get(name, "")) for name in ("upstream", "handle", "name")}
    set_identity(actor=actor, user=person_by_id(pk), **fields)
    messages.success(request, f"The identity in {fields['upstream']} is {'saved' if fields['handle'] else 'removed'}.")
    return redirect("person", pk)


@requires(Ability.ADMINISTER)
@require_POST
def set_active(request: HttpRequest, actor: Actor, pk: int, active: bool) -> HttpResponse:
    person = accounts.update_user(actor=actor, username=person_by_id(pk).username, active=active)
    messages.success(request, f"{person.username} is {'active again' if active else 'deactivated'}.")
    return redirect("people")


@requires(Ability.ADMINISTER)
@require_POST
def invite(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    person = person_by_id(pk)
    return _invitation(request, actor, person)


@requires(Ability.ADMINISTER)
@require_POST
def reset_second_factor(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    disable_second_factor(actor=actor, user=person_by_id(pk))
    return redirect("person", pk)


def _invitation(request: HttpRequest, actor: Actor, person: User) -> HttpResponse:
    link = link_for(accounts.create_sign_in_link(actor=actor, user=person))
    if mail_link(person, link, subject="Your link to Toolweir", note=f"{actor.name} sent it. It works for a day."):
        messages.success(request, f"The link was also mailed to {person.email}.")
    hours = accounts.LINK_LIFETIME.total_seconds() / 3600
    return render(request, "identity/people/link.html", {"person": person, "link": link, "hours": hours})


urlpatterns = [
    path("people/", person_list, name="people"),
    path("people/add/", add_person, name="person-add"),
    path("people/<int:pk>/", edit_person, name="person"),
    path("people/<int:pk>/deactivate/", set_active, {"active": False}, name="person-deactivate"),
    path("people/<int:pk>/reactivate/", set_active, {"active": True}, name="person-reactivate"),
    path("people/<int:pk>/identity/", identity, name="person-identity"),
    path("people/<int:pk>/second-factor/", reset_second_factor, name="person-second-factor"),
    path("people/<int:pk>/link/", invite, name="person-link"),
]
