"""Setting up SCIM, and what the identity provider has sent."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.forms.base import posted, render_form
from console.web.layout.paging import paginate
from registry.models import AuditEntry, ScimUser
from registry.selectors.identity.provisioning import scim_groups, scim_tokens, scim_url
from registry.services.access import Ability, Actor
from registry.services.identity.provisioning import create_scim_token, revoke_scim_token
from registry.services.identity.sign_on import mapped


class TokenForm(forms.Form):
    label = forms.CharField(max_length=100, required=False, help_text="What the token is for, such as Okta.")


@requires(Ability.ADMINISTER)
def provisioning(request: HttpRequest, actor: Actor) -> HttpResponse:
    form, secret = TokenForm(posted(request)), None
    if form.is_valid():
        form, secret = TokenForm(), create_scim_token(actor=actor, **form.cleaned_data)[1]
    page, gives = paginate(request, scim_groups()), mapped()
    context = {
        "address": scim_url(),
        "secret": secret,
        "tokens": scim_tokens(),
        "people": ScimUser.objects.filter(deleted_at=None).count(),
        "page": page,
        "groups": [(it, [gives[key] for key in (it.name, it.external_id) if key in gives]) for it in page.rows],
        "not_done": AuditEntry.objects.filter(action__in=["provisioning.refused", "user.admin_kept"])[:3],
    }
    return render_form(request, "identity/people/provisioning.html", form, **context)


@requires(Ability.ADMINISTER)
@require_POST
def revoke(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    revoke_scim_token(actor=actor, token_id=pk)
    messages.success(request, "The token is revoked.")
    return redirect("provisioning")


urlpatterns = [
    path("people/provisioning/", provisioning, name="provisioning"),
    path("people/provisioning/<int:pk>/revoke/", revoke, name="provisioning-revoke"),
]
