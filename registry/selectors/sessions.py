"""Sessions and their calls, for reading."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Left

from registry.models import Call, Outcome, Session
from registry.policy.errors import NotFound


def sessions(
    *,
    search: str = "",
    agent: str = "",
    role: str = "",
    source: str = "",
    tool: str = "",
    upstream: str = "",
    outcome: str = "",
    with_errors: bool = False,
    since: datetime | None = None,
) -> QuerySet[Session]:
    """Most recently active first. `tool` (a key), `upstream` and `outcome` must all hold for one call."""
    found = Session.objects.select_related("agent").order_by("-last_at", "-id")
    found = found.filter(**_given(agent__name=agent, role=role, source=source, last_at__gte=since))
    for word in search.split():
        found = found.filter(
            Q(label__icontains=word)
            | Q(agent__name__icontains=word)
            | Q(person__icontains=word)
            | Q(client__icontains=word)
            | Q(role__icontains=word)
        )
    if with_errors or outcome not in {"", Outcome.OK, Outcome.UNKNOWN}:
        found = found.filter(error_count__gt=0)
    if wanted := _given(tool_key=tool, upstream=upstream, outcome=outcome):
        matching = Call.objects.filter(**wanted)
        # A tool's calls come straight from its index. The other two have none, so each session is asked in turn.
        found = found.filter(
            Q(pk__in=matching.values("session")) if tool else Exists(matching.filter(session=OuterRef("pk")))
        )
    return found


def _given(**conditions: object) -> dict[str, object]:
    return {lookup: value for lookup, value in conditions.items() if value}


def find_session(pk: int) -> Session:
    session = Session.objects.select_related("agent").filter(pk=pk).first()
    if session is None:
        raise NotFound("session", pk)
    return session


def timeline(session: Session, *, errors_only: bool = False) -> QuerySet[Call]:
    """A session's calls in order, without their payloads but for `arguments_start`."""
    calls = session.calls.defer("arguments", "supplied", "result", "message").order_by("id")
    calls = calls.annotate(arguments_start=Left("arguments", 160))
    return calls.exclude(outcome=Outcome.OK) if errors_only else calls


def find_call(pk: int, *, session: Session | None = None) -> Call:
    call = (session.calls if session else Call.objects).filter(pk=pk).first()
    if call is None:
        raise NotFound("call", pk)
    return call


def calls_before(call: Call) -> int:
    return Call.objects.filter(session=call.session_id, pk__lt=call.pk).count()
