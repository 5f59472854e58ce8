"""Second-person publishing: the switch, and the page on which a proposed release is decided."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.releases.changes import review_context
from console.web.releases.impact import impact_context
from registry.models import Proposal
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.releases.proposals import find_proposal
from registry.services.access import Ability, Actor, Scope
from registry.services.releases import proposals as services

_DECISIONS = {
    "approve": services.approve_proposal,
    "reject": services.reject_proposal,
    "sign": services.sign_proposal,
    "withdraw": services.withdraw_proposal,
}


class ProposalForm(forms.Form):
    decision = forms.ChoiceField(choices=[(name, name) for name in _DECISIONS])
    reason = forms.CharField(
        required=False,
        max_length=services.MAX_TEXT,
        widget=forms.TextInput({"placeholder": "Optional", "autocomplete": "off"}),
    )


@requires(Ability.VIEW, scope=Scope.TEAMS)
def proposal_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    form = ProposalForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            decide = _DECISIONS[form.cleaned_data["decision"]]
            closed = decide(actor=actor, proposal_id=pk, reason=form.cleaned_data["reason"])
            outcome = f"Release {closed.release_id} is live." if closed.release_id else "Nothing was published."
            if closed.status == Proposal.Status.PENDING:
                messages.success(request, "It is now your proposal. Another admin or a reviewer can approve it.")
            else:
                messages.success(request, f"The proposal is {closed.status}. {outcome}")
            return redirect("proposal", pk)
    proposal, context = find_proposal(pk, actor.teams_for(Ability.VIEW)), {}
    if proposal.status == Proposal.Status.PENDING:
        review = services.proposed_review(proposal)
        context = review_context(request, review) | impact_context(request, review)
        context["objection"] = services.objection(actor, proposal)
    return render_form(request, "releases/proposal.html", form, proposal=proposal, **context)


@requires(Ability.ADMINISTER)
@require_POST
def set_safeguard(request: HttpRequest, actor: Actor) -> HttpResponse:
    required = request.POST.get("second_person") == "on"
    services.set_second_person(actor=actor, required=required)
    if required == live_snapshot().second_person:
        messages.success(request, "Saved. This is what is live, so there is nothing to publish.")
        return redirect("releases")
    messages.success(request, "Saved to the draft. It holds once it is published.")
    return redirect("publish")


urlpatterns = [
    path("approvals/releases/<int:pk>/", proposal_page, name="proposal"),
    path("releases/safeguard/", set_safeguard, name="safeguard"),
]
