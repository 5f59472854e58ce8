"""Experiments, and the plain before and after of a release."""

from django.db.models import QuerySet
from pydantic import Field
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape, StoredJson
from console.api.quality.health import CountsSerializer
from registry.models import Experiment
from registry.policy.config.fields import Entry, Text
from registry.policy.experiments.variants import ARMS
from registry.policy.text.jsontext import Json
from registry.selectors.experiments.experiments import experiments_of, find_experiment, preview_arm
from registry.selectors.experiments.results import BeforeAndAfter, before_and_after
from registry.services.access import Ability, Actor, Scope
from registry.services.experiments.experiments import look_at, promote_experiment, start_experiment, stop_experiment


class ExperimentSerializer(ModelShape):
    tools = StoredJson(source="tool_keys")
    authors = StoredJson(help_text="Who wrote the wording.")

    class Meta:
        model = Experiment
        exclude = ["tool_keys", "entries", "names", "salt"]


class ArmSerializer(CountsSerializer):
    name = serializers.CharField(help_text="control, which is served the live wording, or variant.")
    assigned = serializers.IntegerField(help_text="Active agents whose role has one of the tools.")
    agents = serializers.IntegerField(help_text="Those that called one. A person's clients count as one agent.")
    sessions = serializers.IntegerField(help_text="In which one of the tools was served.")
    tokens_per_use = serializers.FloatField(allow_null=True, help_text="List tokens.")


class MeasureSerializer(Shape):
    name = serializers.CharField()
    is_primary = serializers.BooleanField(help_text="Only this one names a winner.")
    control = serializers.FloatField(source="comparison.control", allow_null=True, help_text="The agents' mean rate.")
    variant = serializers.FloatField(source="comparison.variant", allow_null=True)
    low = serializers.FloatField(source="comparison.low", allow_null=True, help_text="Of variant less control.")
    high = serializers.FloatField(source="comparison.high", allow_null=True)


class ExperimentResultsSerializer(ExperimentSerializer):
    arms = ArmSerializer(many=True)
    measures = MeasureSerializer(many=True)
    verdict = serializers.CharField()
    winner = serializers.CharField(allow_null=True, help_text="An arm's name.")
    more_agents = serializers.IntegerField(allow_null=True, help_text="Roughly how many more would decide it.")
    more_calls = serializers.IntegerField(allow_null=True, help_text="Or how many more calls by the same agents.")
    unread_sessions = serializers.IntegerField(help_text="Not counted yet. Ask again.")


class ArmPreviewSerializer(Shape):
    tools = serializers.ListField(child=serializers.JSONField(), help_text="Exactly what tools/list answers.")
    searchable = serializers.ListField(child=serializers.JSONField(), help_text="What search mode finds.")
    tokens = serializers.IntegerField()


class PeriodSerializer(CountsSerializer):
    agents = serializers.IntegerField()


class ToolBeforeAndAfterSerializer(Shape):
    tool = serializers.CharField()
    before = PeriodSerializer()
    after = PeriodSerializer()


class BeforeAndAfterSerializer(Shape):
    release = serializers.IntegerField()
    caveat = serializers.CharField()
    experiments = serializers.ListField(child=serializers.IntegerField(), help_text="Those that it promoted.")
    tools = ToolBeforeAndAfterSerializer(many=True)


class NewExperiment(Entry):
    tools: list[Text] = Field(max_length=200, description="Keys of tools whose wording the draft changes.")
    share: float = Field(0.5, strict=True, description="Of the agents that are served it.")
    digest: str | None = Field(None, description="Of the draft that was reviewed. It is refused if that has changed.")


def _with_results(actor: Actor, number: int) -> Json:
    results = look_at(number, actor.teams_for(Ability.VIEW))
    own = ("name", "assigned", "agents", "sessions", "tokens_per_use")
    told = ("measures", "verdict", "winner", "more_agents", "more_calls", "unread_sessions")
    arms = [{name: getattr(arm, name) for name in own} | arm.counts for arm in results.arms]
    return vars(results.experiment) | {name: getattr(results, name) for name in told} | {"arms": arms}


@listing(ExperimentSerializer, scope=Scope.TEAMS)
def list_experiments(actor: Actor) -> QuerySet[Experiment]:
    """Running and ended."""
    return experiments_of(actor.teams_for(Ability.VIEW))


@operation(Ability.PUBLISH, takes=NewExperiment, returns=ExperimentResultsSerializer, status=201, scope=Scope.TEAMS)
def create_experiment(actor: Actor, body: NewExperiment) -> Json:
    """Serve these tools' drafted wording, as it is now, to a share of the agents."""
    return _with_results(
        actor, start_experiment(actor=actor, tools=body.tools, share=body.share, reviewed=body.digest).pk
    )


@operation(Ability.VIEW, returns=ExperimentResultsSerializer, scope=Scope.TEAMS)
def get_experiment(actor: Actor, id: int) -> Json:
    """How its arms compare, with every call so far."""
    return _with_results(actor, id)


@operation(
    Ability.VIEW,
    query={"arm": filters.choice(ARMS, required=True), "role": filters.text(required=True), "scene": filters.text()},
    returns=ArmPreviewSerializer,
    scope=Scope.TEAMS,
)
def preview_experiment(actor: Actor, id: int, query: Json) -> Json:
    """What a client of this role is served in one arm."""
    seen = preview_arm(find_experiment(id, actor.teams_for(Ability.VIEW)), **query)
    return {"tools": seen.definitions, "searchable": [it.listed for it in seen.searchable], "tokens": seen.tokens}


@operation(Ability.PUBLISH, returns=ExperimentResultsSerializer, scope=Scope.TEAMS)
def promote_an_experiment(actor: Actor, id: int) -> Json:
    """Publish exactly the wording that was tried, and nothing else of the draft."""
    return _with_results(actor, promote_experiment(actor=actor, number=id).pk)


@operation(Ability.PUBLISH, returns=ExperimentResultsSerializer, scope=Scope.TEAMS)
def stop_an_experiment(actor: Actor, id: int) -> Json:
    """Serve every agent the live wording again."""
    return _with_results(actor, stop_experiment(actor=actor, number=id).pk)


@operation(Ability.VIEW, returns=BeforeAndAfterSerializer, scope=Scope.TEAMS)
def get_before_and_after(actor: Actor, number: int) -> BeforeAndAfter:
    """How the tools that a release changed fared on either side of it. It is not an experiment."""
    return before_and_after(number, actor.teams_for(Ability.VIEW))


urlpatterns = [
    route("experiments/", get=list_experiments, post=create_experiment),
    route("experiments/<row:id>/", get=get_experiment),
    route("experiments/<row:id>/preview/", get=preview_experiment),
    route("experiments/<row:id>/promote/", post=promote_an_experiment),
    route("experiments/<row:id>/stop/", post=stop_an_experiment),
    route("releases/<row:number>/before-after/", get=get_before_and_after),
]
