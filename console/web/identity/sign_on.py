"""Single sign-on. django-allauth runs the protocol, and who the person is here is ours to say."""

import logging
from typing import Any, NoReturn

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from console.web.access import public, requires
from console.web.forms.base import posted, render_form
from console.web.forms.live_form import LiveForm
from console.web.identity.people import MembershipForm
from console.web.identity.sign_in import local_address
from console.web.layout.paging import whole_number
from registry.models import GroupMapping
from registry.policy.errors import ToolweirError
from registry.services.access import Ability, Actor
from registry.services.identity.sign_on import PROVIDER, Vouched, map_group, mapped, sign_on, unmap_group

logger = logging.getLogger(__name__)


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def get_requests_session(self) -> Any:
        from registry.outside.libraries import with_our_network

        return with_our_network(super().get_requests_session())

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> NoReturn:
        sent, details = sociallogin.account.extra_data, sociallogin.provider.app.settings
        identity = sent.get("id_token", {})
        claims = identity | sent.get("userinfo", {})
        if not identity.get("sub") or identity["sub"] != claims["sub"]:
            self.on_authentication_error(
                request, exception=ValueError("The ID token is missing, or names another person.")
            )
        given, user_name = str(claims.get("email") or ""), str(claims.get("preferred_username") or "")
        email = given if claims.get("email_verified") not in (False, "false") else ""
        # Where the address is also the user name, that is no surer than the address.
        is_in_doubt = not email and user_name.casefold() == given.casefold()
        vouched = Vouched(
            object_id=str(claims.get("oid") or ""),
            user_name="" if is_in_doubt else user_name,
            email=email if claims.get("email_verified") in (True, "true") else "",
        )
        try:
            user = sign_on(
                issuer=str(identity["iss"]),
                subject=str(identity["sub"]),
                name=str(user_name or email.partition("@")[0] or claims.get("name") or ""),
                email=email,
                vouched=vouched,
                provider_groups=_groups(claims, details["groups_claim"]),
            )
        except ToolweirError as error:
            raise ImmediateHttpResponse(_failed(request, str(error))) from None
        login(request, user)
        raise ImmediateHttpResponse(redirect(local_address(sociallogin.state.get("next") or "")))

    def on_authentication_error(
        self, request: HttpRequest, *args: Any, exception: Exception | None = None, **kwargs: Any
    ) -> NoReturn:
        raise ImmediateHttpResponse(_provider_failed(request, exception))


def _groups(claims: dict[str, Any], claim: str) -> list[str]:
    """The claim may be nested, as Keycloak's realm_access.roles is."""
    found: Any = claims
    for step in [claim] if claim in claims else claim.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return [str(it) for it in (found if isinstance(found, list) else [found] if found else [])]


def _provider_failed(request: HttpRequest, error: Exception | None) -> HttpResponse:
    logger.warning("Single sign-on failed: %s", error or "it was declined, or took too long")
    return _failed(request, "Single sign-on did not work. Try again. If it keeps failing, the server's log says why.")


def _failed(request: HttpRequest, message: str) -> HttpResponse:
    messages.error(request, message)
    return redirect("sign-in")


@public
def with_provider(request: HttpRequest, step: str, provider_id: str = PROVIDER) -> HttpResponseBase:
    if not settings.SOCIALACCOUNT_PROVIDERS:
        return _failed(request, "Single sign-on is not set up on this server.")
    from allauth.socialaccount.providers.openid_connect import views

    try:
        response: HttpResponseBase = getattr(views, step)(request, provider_id)
    except (OSError, KeyError, ValueError) as error:
        return _provider_failed(request, error)
    return response


class MappingForm(MembershipForm, LiveForm):
    provider_group = forms.CharField(
        label="Group at the provider", max_length=200, help_text="* is everyone who can sign in there."
    )
    field_order = ["provider_group"]


@requires(Ability.ADMINISTER)
def mappings(request: HttpRequest, actor: Actor) -> HttpResponse:
    it = GroupMapping.objects.filter(pk=whole_number(request, "edit")).first() or GroupMapping()
    initial = {"provider_group": it.provider_group, "groups": it.groups.split(), "roles": it.roles.split()}
    initial["teams"] = it.teams.split()
    form = MappingForm(posted(request), shown=mapped(), initial=initial)
    if form.is_valid():
        with form.saving():
            map_group(actor=actor, **form.cleaned_data)
            messages.success(
                request, "Saved. It applies to provisioned people now, and to others at their next sign-in."
            )
            return redirect("sign-on")
    callback = settings.PUBLIC_ORIGIN + reverse("openid_connect_callback", args=[PROVIDER])
    context = {
        "mappings": GroupMapping.objects.all(),
        "callback": callback,
        "is_on": bool(settings.SOCIALACCOUNT_PROVIDERS),
    }
    return render_form(request, "identity/people/sign_on.html", form, **context)


@requires(Ability.ADMINISTER)
@require_POST
def unmap(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    unmap_group(actor=actor, mapping_id=pk)
    messages.success(
        request, "The mapping is removed. People lose what it gave: now if provisioned, else at their next sign-in."
    )
    return redirect("sign-on")


urlpatterns = [
    path("sign-on/", with_provider, {"step": "login"}, name="sign-on-start"),
    path("sign-on/<slug:provider_id>/callback/", with_provider, {"step": "callback"}, name="openid_connect_callback"),
    path("people/sign-on/", mappings, name="sign-on"),
    path("people/sign-on/<int:pk>/remove/", unmap, name="sign-on-unmap"),
]
