"""Signing in and out: by password, by a one-time link, and on the first start."""

from contextlib import suppress
from hashlib import sha256

from django import forms
from django.contrib import messages
from django.contrib.auth import authenticate, login, logout
from django.contrib.auth.models import User
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from console.web.access import public
from console.web.forms import errors_onto, posted, render_form
from registry.policy.errors import NotFound, Refused
from registry.services import accounts

CAME_BY_LINK = "came_by_link"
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


@public
@never_cache
def sign_in(request: HttpRequest) -> HttpResponse:
    target = request.GET.get("next", "")
    if not target.startswith("/") or not url_has_allowed_host_and_scheme(target, None):
        target = "/"
    if request.user.is_authenticated and request.method != "POST":
        return redirect(target)
    form = SignInForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            login(request, _authenticated(request, **form.cleaned_data))
            return redirect(target)
    return render_form(request, "accounts/sign_in.html", form)


def _authenticated(request: HttpRequest, username: str, password: str) -> User:
    """Guessing is slowed for each name and address, so that a stranger elsewhere cannot lock a person out."""
    username = User.normalize_username(username)
    guesser = sha256(f"{request.META.get('REMOTE_ADDR')} {username.upper().lower()}".encode()).hexdigest()
    cache.add(guesser, 0, _PAUSE_MINUTES * 60)
    if cache.incr(guesser) > _ATTEMPTS:
        raise Refused(f"Too many wrong passwords. Wait {_PAUSE_MINUTES} minutes, then try again.")
    with suppress(NotFound):
        username = accounts.find_user(username).username
    user = authenticate(request, username=username, password=password)
    if user is None:
        raise Refused("The user name or password is wrong.")
    cache.delete(guesser)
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
        return render(request, "accounts/spent_link.html", {"for_setup": True}, status=410)
    form = SetupForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            data = form.cleaned_data
            login(request, accounts.complete_setup(token=token, username=data["username"], password=data["password"]))
            return redirect("overview")
    return render_form(request, "accounts/setup.html", form)


@public
@never_cache
def sign_in_link(request: HttpRequest, token: str, invited: bool = False) -> HttpResponse:
    """An invitation travels by chat or mail, whose previews open links, so only its button spends it."""
    if request.method != "POST" and (invited or request.method != "GET"):
        return render(request, "accounts/invitation.html")
    user = accounts.redeem_sign_in_link(token)
    if user is None:
        if request.user.is_authenticated and not invited:
            return redirect("overview")
        return render(request, "accounts/spent_link.html", status=410)
    login(request, user)
    request.session[CAME_BY_LINK] = True
    if invited:
        messages.info(request, "You are signed in. Choose a password to sign in with next time.")
    return redirect("account" if invited else "overview")


urlpatterns = [
    path("sign-in/", sign_in, name="sign-in"),
    path("sign-in/<str:token>/", sign_in_link, name="sign-in-link"),
    path("invitation/<str:token>/", sign_in_link, {"invited": True}, name="invitation"),
    path("sign-out/", sign_out, name="sign-out"),
    path("setup/<str:token>/", setup, name="setup"),
]
