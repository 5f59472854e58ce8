from django.db.models import QuerySet
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape
from registry.models import Incident
from registry.selectors.limits.incidents import find_incident, incidents
from registry.selectors.limits.remedies import Remedy, remedy_for_incident
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Ability, Actor, Scope
from registry.services.limits.editing import draft_rule_for_incident


class IncidentSerializer(ModelShape):
    agent = serializers.CharField(source="agent.name")
    session = serializers.IntegerField(source="session_id", allow_null=True)
    run = serializers.IntegerField(source="run_id", allow_null=True)

    class Meta:
        model = Incident
        exclude = ["key"]


class RemedySerializer(Shape):
    summary = serializers.CharField()
    section = serializers.CharField()
    key = serializers.CharField()
    entry = serializers.JSONField(source="body", help_text="The whole entry, with the rule in it.")


@listing(IncidentSerializer, q=filters.search("the message, the source or the agent"), scope=Scope.TEAMS)
def list_incidents(actor: Actor, q: str = "") -> QuerySet[Incident]:
    """Limits and loop rules that tripped."""
    return incidents(search=q, teams=actor.teams_for(Ability.VIEW))


@operation(Ability.VIEW, returns=IncidentSerializer, scope=Scope.TEAMS)
def get_incident(actor: Actor, id: int) -> Incident:
    """One incident."""
    return find_incident(id, actor.teams_for(Ability.VIEW))


@operation(Ability.VIEW, returns=RemedySerializer, scope=Scope.TEAMS)
def get_incident_rule(actor: Actor, id: int) -> Remedy:
    """The rule that would have stopped it. A 409 says why there is none."""
    return remedy_for_incident(draft_snapshot(), find_incident(id, actor.reader.teams), actor.reader)


@operation(Ability.EDIT, returns=RemedySerializer, scope=Scope.TEAMS)
def draft_incident_rule(actor: Actor, id: int) -> Remedy:
    """Put that rule into the draft."""
    return draft_rule_for_incident(actor=actor, incident_id=id)


urlpatterns = [
    route("incidents/", get=list_incidents),
    route("incidents/<row:id>/", get=get_incident),
    route("incidents/<row:id>/rule/", get=get_incident_rule, post=draft_incident_rule),
]
