from django.db.models import QuerySet
from rest_framework import serializers

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, Shape
from registry.models import Usage
from registry.policy.text.jsontext import Json
from registry.selectors.limits.usage import Slice, Span
from registry.selectors.overview.attention import concerns
from registry.selectors.overview.figures import busiest_tools, recent_releases, role_sizes, traffic
from registry.selectors.releases.draft import current_state, unpublished_count
from registry.selectors.releases.review import unpublished_of
from registry.services.access import Ability, Actor, Scope


class ConcernSerializer(Shape):
    kind = serializers.CharField()
    severity = serializers.ChoiceField(["error", "warning"])
    subject = serializers.CharField()
    message = serializers.CharField()
    advice = serializers.CharField()


class RoleSizeSerializer(Shape):
    release = serializers.IntegerField()
    tools = serializers.IntegerField()
    tokens = serializers.IntegerField()


class FiguresSerializer(Shape):
    calls = serializers.IntegerField(help_text="The agents' own.")
    not_ok = serializers.IntegerField(help_text="Those with any outcome but ok.")
    errors = serializers.IntegerField(source="not_ok", help_text="The same as `not_ok`.")  # type: ignore[assignment]
    result_tokens = serializers.IntegerField()
    gateway_calls = serializers.IntegerField(help_text="Inner calls, dry runs for reviewers, and trials.")
    gateway_not_ok = serializers.IntegerField()


class TrafficSerializer(FiguresSerializer):
    start = serializers.DateTimeField()


class BusyToolSerializer(FiguresSerializer):
    tool_key = serializers.CharField(source="subject")
    mean_ms = serializers.FloatField()


class OverviewSerializer(Shape):
    release = serializers.IntegerField(allow_null=True)
    unpublished_changes = serializers.IntegerField()
    attention = ConcernSerializer(many=True)
    roles = serializers.DictField(child=RoleSizeSerializer(many=True), help_text="Over recent releases, oldest first.")
    traffic = TrafficSerializer(many=True, help_text="By the hour, oldest first.")
    busiest_tools = BusyToolSerializer(many=True)


class UsageSerializer(ModelShape):
    class Meta:
        model = Usage
        exclude = ["id"]


_QUERY = {"hours": filters.whole("How far back the traffic goes: 24 unless given.", least=1, most=31 * 24)}


@operation(Ability.VIEW, query=_QUERY, returns=OverviewSerializer, scope=Scope.TEAMS)
def get_overview(actor: Actor, query: Json) -> Json:
    """What needs attention, each role's size, and recent traffic."""
    span, teams = Span.of(hours=query.get("hours", 24)), actor.reader.teams
    return {
        "release": current_state().release_id,
        "unpublished_changes": unpublished_count() if teams is None else len(unpublished_of(actor.part)),
        "attention": concerns(teams),
        "roles": role_sizes(recent_releases(), teams),
        "traffic": traffic(span, teams),
        "busiest_tools": busiest_tools(span, teams),
    }


@listing(UsageSerializer, scope=Scope.TEAMS)
def list_usage(actor: Actor) -> QuerySet[Usage]:
    """Settled calls, totalled by hour, agent, role, tool and outcome."""
    return Usage.objects.filter(Slice(actor.reader.teams).condition)


urlpatterns = [route("overview/", get=get_overview), route("usage/", get=list_usage)]
