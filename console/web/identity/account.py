"""A person's own password and API tokens."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import back, requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.identity.sign_in import CAME_BY_LINK, NewPasswordForm, password_field
from registry.policy.errors import Invalid
from registry.selectors.identity.people import api_tokens, comes_from_sign_on
from registry.services.access import Ability, Actor, Scope
from registry.services.identity import accounts
from registry.services.identity.second_factors import has_second_factor


class ChangePasswordForm(NewPasswordForm):
    current = password_field("Current password", "current-password")
    field_order = ["current"]


class TokenForm(forms.Form):
    label = forms.CharField(label="What it is for", max_length=100, widget=forms.TextInput({"placeholder": "CI"}))


def _password_form(request: HttpRequest, user: User, data: Any = None) -> forms.Form:
    """A one-time link is how someone who has no password, or forgot it, comes to set one."""
    knows_one = user.has_usable_password() and not request.session.get(CAME_BY_LINK)
    return ChangePasswordForm(data) if knows_one else NewPasswordForm(data)


def _page(request: HttpRequest, actor: Actor, submitted: forms.Form, **context: Any) -> HttpResponse:
    user = actor.person
    context = {"password_form": _password_form(request, user), "token_form": TokenForm(), **context}
    context |= {"tokens": api_tokens(user), "groups": sorted(actor.groups), "public_url": settings.PUBLIC_URL}
    context |= {"is_local": not comes_from_sign_on(user), "has_second_factor": has_second_factor(user)}
    return render_form(request, "identity/accounts/account.html", submitted, **context)


@requires(Ability.SELF)
def account(request: HttpRequest, actor: Actor) -> HttpResponse:
    user = actor.person
    form = _password_form(request, user, posted(request))
    if form.is_valid():
        with errors_onto(form):
            if "current" in form.fields and not user.check_password(form.cleaned_data["current"]):
                raise Invalid(fields={"current": "This is not your current password."})
            accounts.set_password(actor=actor, user=user, password=form.cleaned_data["password"])
            update_session_auth_hash(request, user)
            request.session.pop(CAME_BY_LINK, None)
            messages.success(request, "Your password is changed, and your other browsers are signed out.")
            return redirect("account")
    return _page(request, actor, form, password_form=form)


@requires(Ability.VIEW, scope=Scope.TEAMS)
def create_token(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = TokenForm(posted(request))
    if not form.is_valid():
        return _page(request, actor, form, token_form=form)
    token = accounts.create_api_token(actor=actor, user=actor.person, label=form.cleaned_data["label"])
    return _page(request, actor, form, new_token=token)


@requires(Ability.SELF)
@require_POST
def revoke_token(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    accounts.revoke_api_token(actor=actor, token_id=pk)
    messages.success(request, "The token is revoked.")
    return back(request, "/account/")


urlpatterns = [
    path("account/", account, name="account"),
    path("account/tokens/", create_token, name="token-create"),
    path("account/tokens/<int:pk>/revoke/", revoke_token, name="token-revoke"),
]
