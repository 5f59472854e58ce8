from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, StoredJson
from console.api.limits.budgets import amount
from registry.models import Escalation
from registry.policy.config.fields import Entry
from registry.policy.limits.budgets import RunLimits
from registry.policy.runs.profiles import Finish, Payload
from registry.selectors.runs.states import escalations
from registry.services.access import Ability, Actor, Scope
from registry.services.runs import escalations as services
from registry.services.sessions.reads import note_read


class EscalationSerializer(ModelShape):
    run = serializers.IntegerField(source="run_id")
    run_name = serializers.CharField(source="run.name")
    agent = serializers.CharField(source="run.agent.name")
    status = serializers.ChoiceField(Escalation.Status.values, source="standing")
    answer = StoredJson(allow_null=True)
    needed = amount(
        source="least_grant", allow_null=True, help_text="The least grant with which the refused step fits."
    )
    granted = StoredJson(help_text="What was added to the run's limits.")

    class Meta:
        model = Escalation
        exclude: list[str] = []


class EscalationAnswer(Entry):
    answer: Payload = Field(None, description="The unclear parameter's value, or advice for the run.")
    grant: RunLimits = Field(RunLimits(), description="How much to add to each limit.")


def _note_listed(actor: Actor, rows: list[Escalation]) -> None:
    note_read(actor, "a list", [it.run.agent_id for it in rows], escalations=sorted(it.pk for it in rows))


@listing(EscalationSerializer, scope=Scope.TEAMS, shown=_note_listed)
def list_escalations(actor: Actor) -> QuerySet[Escalation]:
    """The questions of paused runs."""
    return escalations(actor.reader.teams)


@operation(Ability.VIEW, returns=EscalationSerializer, scope=Scope.TEAMS)
def get_escalation(actor: Actor, id: int) -> Escalation:
    """One question."""
    escalation = services.find_escalation(id, actor.reader.teams)
    note_read(actor, f"run {escalation.run_id}", [escalation.run.agent_id])
    return escalation


@operation(Ability.REVIEW, takes=EscalationAnswer, returns=EscalationSerializer)
def answer_escalation(actor: Actor, id: int, body: EscalationAnswer) -> Escalation:
    """Let the run go on, with an answer, with more of a limit, or both."""
    return services.answer_escalation(actor=actor, escalation_id=id, answer=body.answer, grant=body.grant)


@operation(Ability.REVIEW, takes=Finish, returns=EscalationSerializer)
def end_escalated_run(actor: Actor, id: int, body: Finish) -> Escalation:
    """Stop the run that asked."""
    return services.end_escalated_run(actor=actor, escalation_id=id, reason=body.reason)


urlpatterns = [
    route("escalations/", get=list_escalations),
    route("escalations/<row:id>/", get=get_escalation),
    route("escalations/<row:id>/answer/", post=answer_escalation),
    route("escalations/<row:id>/end/", post=end_escalated_run),
]
