from django.db.models import QuerySet
from rest_framework import serializers

from console.api.listing import listing
from console.api.operations import operation, route
from console.api.shapes import ModelShape, StoredJson
from registry.models import Call
from registry.selectors.sessions import find_call
from registry.services.access import Ability


class CallSerializer(ModelShape):
    session = serializers.IntegerField(source="session_id")
    agent = serializers.CharField(source="agent.name", allow_null=True)
    arguments = StoredJson(help_text="As the agent sent them, after redaction.")
    supplied = StoredJson(allow_null=True, help_text="The arguments that the gateway added.")
    result = StoredJson(allow_null=True, help_text="As the agent received it, after redaction.")

    class Meta:
        model = Call
        exclude = ["deadline"]


@listing(CallSerializer)
def list_calls() -> QuerySet[Call]:
    """Every logged call, refusals too."""
    return Call.objects.select_related("agent")


@operation(Ability.VIEW, returns=CallSerializer)
def get_call(id: int) -> Call:
    """One call."""
    return find_call(id)


urlpatterns = [route("calls/", get=list_calls), route("calls/<row:id>/", get=get_call)]
