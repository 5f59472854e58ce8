"""Signing in and out: by password, by a one-time link, and on the first start."""

import time
from contextlib import suppress

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import authenticate, login, logout
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from console.web.access import public
from console.web.forms.base import errors_onto, posted, render_form
from registry.policy.errors import NotFound, Refused
from registry.services.identity import accounts, links
from registry.services.identity.invitations import request_reset
from registry.services.identity.second_factors import check_code, has_second_factor
from registry.services.identity.throttles import forget_tries, take_try

CAME_BY_LINK = "came_by_link"
_HALFWAY = "awaits_code"
_ATTEMPTS, _PAUSE_MINUTES = 10, 5
_USERNAME = forms.TextInput({"autofocus": True, "autocomplete": "username", "autocapitalize": "none"})


def password_field(label: str, autocomplete: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, max_length=1000, widget=widget, help_text=help_text)


class SignInForm(forms.Form):
    username = forms.CharField(label="User name", max_length=150, widget=_USERNAME)
    password = password_field("Password", "current-password")


class NewPasswordForm(forms.Form):
    password = password_field("New password", "new-password", "At least 8 characters, and not a common one.")
    again = password_field("New password again", "new-password")

    def clean_again(self) -> str:
        again: str = self.cleaned_data["again"]
        if again != self.cleaned_data.get("password", again):
            raise forms.ValidationError("The two passwords differ. Type them again.")
        return again


class SetupForm(NewPasswordForm):
    username = forms.CharField(label="User name", max_length=150, widget=_USERNAME)
    field_order = ["username"]


class CodeForm(forms.Form):
    code = forms.CharField(
        label="Code from your authenticator app",
        max_length=20,
        widget=forms.TextInput({"autofocus": True, "autocomplete": "one-time-code", "inputmode": "numeric"}),
    )


class ResetForm(forms.Form):
    name = forms.CharField(label="User name or email", max_length=254, widget=_USERNAME)


def local_address(target: str) -> str:
    return target if target.startswith("/") and url_has_allowed_host_and_scheme(target, None) else reverse("overview")


def _admit(request: HttpRequest, user: User, target: str, *, by_link: bool = False) -> HttpResponse:
    """Neither a password nor a link is enough for someone who has a second factor."""
    if has_second_factor(user):
        lapses = time.time() + _PAUSE_MINUTES * 60
        halfway = {"user": user.pk, "target": target, "by_link": by_link, "lapses": lapses}
        request.session[_HALFWAY] = halfway | {"password": user.get_session_auth_hash()}
        return redirect("sign-in-code")
    return _signed_in(request, user, target, by_link)


def _signed_in(request: HttpRequest, user: User, target: str, by_link: bool) -> HttpResponse:
    login(request, user)
    request.session[CAME_BY_LINK] = by_link
    return redirect(target)


@public
@never_cache
def code(request: HttpRequest) -> HttpResponse:
    halfway = request.session.get(_HALFWAY, {})
    user = User.objects.filter(pk=halfway.get("user"), is_active=True).first()
    if user is None:
        return redirect("sign-in")
    needs_code = has_second_factor(user)
    if halfway["lapses"] < time.time() or halfway.get("password") != user.get_session_auth_hash():
        del request.session[_HALFWAY]
        why = "This sign-in has lapsed." if needs_code else "Your second factor was reset, so you need no code."
        messages.info(request, f"{why} {'Ask for a new link, or sign in' if halfway['by_link'] else 'Sign in'} again.")
        return redirect_to_login(halfway["target"])
    form = CodeForm(posted(request))
    if request.method == "POST" and (not needs_code or form.is_valid()):
        with errors_onto(form):
            if needs_code:
                check_code(user, form.cleaned_data["code"])
            else:
                messages.info(request, "Your second factor was reset. You can add a new one under Your account.")
            del request.session[_HALFWAY]
            return _signed_in(request, user, halfway["target"], halfway["by_link"])
    return render_form(request, "identity/accounts/code.html", form, needs_code=needs_code)


@public
@never_cache
def reset(request: HttpRequest) -> HttpResponse:
    form = ResetForm(posted(request))
    if form.is_valid() and settings.SENDS_EMAIL:
        with errors_onto(form):
            take_try("resets", request.META.get("REMOTE_ADDR"), tries=20, minutes=60, refusal="Too many resets.")
            request_reset(form.cleaned_data["name"])
            messages.info(request, "If that is a local account with an email address, a link is on its way.")
            return redirect("sign-in")
    return render_form(request, "identity/accounts/reset.html", form, sends_email=settings.SENDS_EMAIL)


@public
@never_cache
def sign_in(request: HttpRequest) -> HttpResponse:
    target = local_address(request.GET.get("next", ""))
    if request.user.is_authenticated and request.method != "POST":
        return redirect(target)
    form = SignInForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            return _admit(request, _authenticated(request, **form.cleaned_data), target)
    return render_form(
        request, "identity/accounts/sign_in.html", form, next=target, has_sign_on=settings.SOCIALACCOUNT_PROVIDERS
    )


def _authenticated(request: HttpRequest, username: str, password: str) -> User:
    """Guessing is slowed for each name and address, so that a stranger elsewhere cannot lock a person out."""
    username = User.normalize_username(username)
    guesser = ("password", request.META.get("REMOTE_ADDR"), username.upper().lower())
    take_try(*guesser, tries=_ATTEMPTS, minutes=_PAUSE_MINUTES, refusal="Too many wrong passwords.")
    with suppress(NotFound):
        username = accounts.find_user(username).username
    user = authenticate(request, username=username, password=password)
    if user is None:
        raise Refused("The user name or password is wrong.")
    forget_tries(*guesser)
    return user


@public
@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    logout(request)
    return redirect("sign-in")


@public
@never_cache
def setup(request: HttpRequest, token: str) -> HttpResponse:
    if not accounts.setup_link_is_valid(token):
        return render(request, "identity/accounts/spent_link.html", {"for_setup": True}, status=410)
    form = SetupForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            data = form.cleaned_data
            login(request, accounts.complete_setup(token=token, username=data["username"], password=data["password"]))
            return redirect("overview")
    return render_form(request, "identity/accounts/setup.html", form)


@public
@never_cache
def sign_in_link(request: HttpRequest, token: str, invited: bool = False) -> HttpResponse:
    """An invitation travels by chat or mail, whose previews open links, so only its button spends it."""
    if request.method != "POST" and (invited or request.method != "GET"):
        is_open = links.find_link(token) is not None
        return render(request, "identity/accounts/invitation.html" if is_open else "identity/accounts/spent_link.html")
    user = links.redeem_sign_in_link(token)
    if user is None:
        if request.user.is_authenticated and not invited:
            return redirect("overview")
        return render(request, "identity/accounts/spent_link.html", status=410)
    if invited:
        messages.info(request, "Choose a password to sign in with next time.")
    return _admit(request, user, reverse("account" if invited else "overview"), by_link=True)


urlpatterns = [
    path("sign-in/", sign_in, name="sign-in"),
    path("sign-in/<str:token>/", sign_in_link, name="sign-in-link"),
    path("invitation/<str:token>/", sign_in_link, {"invited": True}, name="invitation"),
    path("code/", code, name="sign-in-code"),
    path("reset/", reset, name="reset"),
    path("sign-out/", sign_out, name="sign-out"),
    path("setup/<str:token>/", setup, name="setup"),
]
