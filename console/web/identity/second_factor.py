"""Turning one's second factor on and off."""

import base64

import segno
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.identity.sign_in import CodeForm
from registry.encryption import decrypt, encrypt
from registry.services.access import Ability, Actor
from registry.services.identity import second_factors
from registry.services.identity.links import require_local

_OFFERED = "offered_secret"


@requires(Ability.SELF)
def second_factor(request: HttpRequest, actor: Actor) -> HttpResponse:
    user, form = actor.person, CodeForm(posted(request))
    require_local(user)
    is_on = second_factors.has_second_factor(user)
    secret = decrypt(request.session.get(_OFFERED, "")).get("secret") or second_factors.new_secret()
    state = "on" if is_on else "off"
    if request.POST.get("turn") == state:
        messages.info(request, f"Your second factor is already {state}.")
        return redirect("account")
    if form.is_valid():
        with errors_onto(form):
            if is_on:
                second_factors.disable_second_factor(actor=actor, user=user, **form.cleaned_data)
            else:
                second_factors.enable_second_factor(actor=actor, secret=secret, **form.cleaned_data)
            request.session.pop(_OFFERED, None)
            messages.success(request, f"Your second factor is {'off' if is_on else 'on'}.")
            return redirect("account")
    if is_on:
        return render_form(request, "identity/accounts/second_factor.html", form)
    request.session[_OFFERED] = encrypt({"secret": secret})
    address = second_factors.generator(secret).get_provisioning_uri(user.username, "Toolweir")
    image = segno.make(address).svg_data_uri(scale=4, light="white")
    key = base64.b32encode(bytes.fromhex(secret)).decode()
    return render_form(request, "identity/accounts/second_factor.html", form, image=image, key=key)


urlpatterns = [path("account/second-factor/", second_factor, name="second-factor")]
