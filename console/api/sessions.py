from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers

from console.api import filters
from console.api.listing import listing
from console.api.operations import operation, route
from console.api.shapes import ModelShape
from registry.models import Outcome, Session
from registry.selectors.sessions import find_session, sessions
from registry.services.access import Ability


class SessionSerializer(ModelShape):
    agent = serializers.CharField(source="agent.name", allow_null=True)

    class Meta:
        model = Session
        exclude = ["open_key"]


@listing(
    SessionSerializer,
    q=filters.search("the label, agent, person, client or role"),
    tool_key=filters.text("Has a call to this tool."),
    upstream=filters.text("Has a call to this upstream."),
    outcome=filters.choice(Outcome.values, "Has a call with this outcome."),
)
def list_sessions(q: str = "", tool_key: str = "", **of_a_call: Any) -> QuerySet[Session]:
    """Calls grouped for reading. A session's calls are at `calls/?session=ID`."""
    return sessions(search=q, tool=tool_key, **of_a_call)


@operation(Ability.VIEW, returns=SessionSerializer)
def get_session(id: int) -> Session:
    """One session."""
    return find_session(id)


urlpatterns = [route("sessions/", get=list_sessions), route("sessions/<row:id>/", get=get_session)]
