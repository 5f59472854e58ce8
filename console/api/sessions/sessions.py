from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from rest_framework import serializers
from rest_framework.request import Request

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import ModelShape, StoredJson
from console.downloads import sessions_download
from registry.models import Call, Outcome, Session
from registry.policy.text.exports import FORMATS
from registry.policy.text.jsontext import Json
from registry.selectors.sessions.readers import SEEN
from registry.selectors.sessions.sessions import NOT_OK, SEARCHED_CALLS, find_call, find_session, sessions
from registry.services.access import Ability, Actor, Scope
from registry.services.sessions.reads import note_calls, note_sessions


class SessionSerializer(ModelShape):
    agent = serializers.CharField(source="agent.name", allow_null=True)

    class Meta:
        model = Session
        exclude = ["open_key", "trail", "analyzed_at", "analyzed_count", "resume_from"]


_SEARCH = {
    "q": filters.search("the label, agent, person, client or role"),
    "text": filters.text(
        f"In the name, arguments or result of one of the latest {SEARCHED_CALLS:,} calls.", max_length=200
    ),
    "tool_key": filters.text("Has a call to this tool."),
    "upstream": filters.text("Has a call to this upstream."),
    "outcome": filters.choice([*Outcome.values, NOT_OK], f"Has a call with this outcome; {NOT_OK} is any but ok."),
}
_EXPORT = {
    "as": filters.choice(FORMATS, "jsonl unless given."),
    "id": filters.whole(),
    "since": filters.time("Active since."),
}


@listing(
    SessionSerializer,
    ability=Ability.VIEW,
    key="name",
    scope=Scope.TEAMS,
    columns=SEEN,
    shown=lambda actor, rows: actor.reader.narrowed(rows),
    **_SEARCH,
)
def list_sessions(actor: Actor, q: str = "", tool_key: str = "", **of_a_call: Any) -> QuerySet[Session]:
    """Calls grouped for reading. A session's calls are at `calls/?session=ID`."""
    found = sessions(actor.reader, search=q, tool=tool_key, **of_a_call)
    if of_a_call.get("text"):
        note_sessions(actor, "a search", found)
    return found


@operation(Ability.VIEW, returns=SessionSerializer, scope=Scope.TEAMS)
def get_session(actor: Actor, id: int) -> Session:
    """One session."""
    return find_session(actor.reader, id)


@operation(
    Ability.VIEW, query={**_SEARCH, **_EXPORT, "agent": filters.text(), "role": filters.text()}, scope=Scope.TEAMS
)
def export_sessions(actor: Actor, request: Request, query: Json) -> StreamingHttpResponse:
    """The calls of the matching sessions, a line each, as JSON Lines or CSV."""
    file_format, only = query.pop("as", "jsonl"), {"pk": query.pop("id")} if "id" in query else {}
    found = sessions(actor.reader, search=query.pop("q", ""), tool=query.pop("tool_key", ""), **query)
    return sessions_download(request._request, actor, found.filter(**only), file_format)


class CallSerializer(ModelShape):
    session = serializers.IntegerField(source="session_id")
    agent = serializers.CharField(source="agent.name", allow_null=True)
    parent = serializers.IntegerField(source="parent_id", allow_null=True)  # type: ignore[assignment]
    arguments = StoredJson(help_text="As the agent sent them, after redaction.")
    supplied = StoredJson(allow_null=True, help_text="The arguments that the gateway added.")
    rules = StoredJson(allow_null=True, help_text="Each rule that judged it: its name, the result and why.")
    result = StoredJson(allow_null=True, help_text="As the agent received it, after redaction.")

    class Meta:
        model = Call
        exclude = ["deadline"]


@listing(
    CallSerializer, scope=Scope.TEAMS, shown=lambda actor, rows: note_calls(actor, "a list", actor.reader.opened(rows))
)
def list_calls(actor: Actor) -> QuerySet[Call]:
    """Every logged call that you may read, refusals too."""
    return actor.reader.calls().select_related("agent")


@operation(Ability.VIEW, returns=CallSerializer, scope=Scope.TEAMS)
def get_call(actor: Actor, id: int) -> Call:
    """One call."""
    call = find_call(actor.reader, id)
    note_calls(actor, f"call {id}", [call])
    return call


urlpatterns = [
    route("sessions/export/", get=export_sessions),
    route("sessions/", get=list_sessions),
    route("sessions/<row:id>/", get=get_session),
    route("calls/", get=list_calls),
    route("calls/<row:id>/", get=get_call),
]
