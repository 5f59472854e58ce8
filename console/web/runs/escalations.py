"""The page on which a person answers a paused run, grants it more, or ends it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path

from console.web.access import requires
from console.web.forms.base import errors_onto, posted, render_form
from console.web.identity.me import my_escalation, or_own
from registry.models import Escalation
from registry.policy.config.sections import parse
from registry.policy.errors import Invalid
from registry.policy.limits.budgets import RunLimits, shown
from registry.policy.limits.wording import least_grant
from registry.policy.text import jsontext
from registry.selectors.runs.states import escalations, events_of, is_waiting, states_of
from registry.selectors.runs.tree import burn_of
from registry.services.access import Ability, Actor, Scope
from registry.services.approvals.reviewers import barred_as_owner, reviewers_besides, who_else
from registry.services.limits.events import fallback_for
from registry.services.runs import escalations as services
from registry.services.sessions.reads import note_read

_LEAD_UP = 12


class AnswerForm(forms.Form):
    answer = forms.CharField(required=False, max_length=20_000, widget=forms.Textarea({"rows": 3}))
    is_json = forms.BooleanField(required=False, label="Send it as JSON, such as a number or a list, not as text")

    def __init__(self, data: Any, escalation: Escalation) -> None:
        super().__init__(data)
        self.fields["answer"].label = "Your answer" if escalation.parameter else "Advice for the run (optional)"
        self.tripped = escalation.rule.removeprefix("budget.") if not escalation.parameter else ""
        self.limits = escalation.run.amounts
        for name, limit in self.limits.items():
            kind = forms.DecimalField if name == "cost" else forms.IntegerField
            label, now = f"More {name.replace('_', ' ')}", f"The limit is {shown(name, limit)}."
            if name == self.tripped:
                now += f" To go on, the run needs {least_grant(name, escalation.needed)}."
            self.fields[f"grant_{name}"] = kind(required=False, min_value=0, label=label, help_text=now)

    @property
    def needed_grants(self) -> list[forms.BoundField]:
        return [self[f"grant_{name}"] for name in self.limits if name == self.tripped]

    @property
    def other_grants(self) -> list[forms.BoundField]:
        return [self[f"grant_{name}"] for name in self.limits if name != self.tripped]

    def value(self) -> Any:
        text = self.cleaned_data["answer"].replace("\r\n", "\n")
        try:
            return jsontext.loads(text) if text and self.cleaned_data["is_json"] else text or None
        except ValueError as error:
            raise Invalid(fields={"answer": f"This is not JSON: {error}. Mend it, or send it as text."}) from None

    def grant(self) -> RunLimits:
        try:
            return parse(RunLimits, {name: self.cleaned_data[f"grant_{name}"] or None for name in self.limits})
        except Invalid as error:
            raise Invalid(fields={f"grant.{name}": text for name, text in error.fields.items()}) from None


def _sees(actor: Actor, pk: int) -> bool:
    return actor.can(Ability.VIEW) or escalations(actor.reader.teams).filter(pk=pk).exists()


@or_own(my_escalation, _sees)
@requires(Ability.VIEW, post=Ability.REVIEW, scope=Scope.TEAMS)
def escalation_page(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    escalation = services.find_escalation(pk, actor.reader.teams)
    request.owner = None  # type: ignore[attr-defined]  # Only the installation's reviewers answer.
    if request.POST.get("decision") == "end":
        services.end_escalated_run(actor=actor, escalation_id=pk)
        messages.success(request, "You ended the run.")
        return redirect("escalation", pk)
    form, run = AnswerForm(posted(request), escalation), escalation.run
    if form.is_valid():
        with errors_onto(form):
            services.answer_escalation(actor=actor, escalation_id=pk, answer=form.value(), grant=form.grant())
            messages.success(request, "The run goes on.")
            return redirect("escalation", pk)

    note_read(actor, f"run {run.pk}", [run.agent_id])
    barred = barred_as_owner(run.agent)
    profile = run.policy
    value = fallback_for(profile, escalation.parameter) if profile and profile.on_unanswered == "fallback" else None
    lead_up = events_of(run).filter(at__lte=escalation.created_at).select_related("run").order_by("-pk")[:_LEAD_UP]
    return render_form(
        request,
        "runs/escalation.html",
        form,
        escalation=escalation,
        run=run,
        is_waiting=is_waiting(pk),
        is_own=actor.name in barred,
        who_else=who_else(barred),
        is_stuck=not reviewers_besides(barred),
        fallback="" if value is None else jsontext.dumps(value),
        burn=burn_of(states_of([run])[run.pk]),
        events=lead_up,
    )


urlpatterns = [path("escalations/<int:pk>/", escalation_page, name="escalation")]
