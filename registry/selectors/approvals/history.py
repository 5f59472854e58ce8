"""Everything that once waited for a person, in one list: calls, paused runs and releases."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet, Value

from registry.models import Approval, Escalation, Proposal, Verdict
from registry.selectors.approvals.requests import approvals, search_requests, standing_as, without_payloads
from registry.selectors.releases.proposals import proposals
from registry.selectors.runs.states import escalations
from registry.selectors.teams.scoped import Teams

KINDS = {"call": "Calls", "run": "Paused runs", "release": "Releases"}
DECISIONS = {
    "approved": "Approved",
    "answered": "Answered",
    "rejected": "Rejected",
    "ended": "Run ended",
    "expired": "Expired",
    "cancelled": "Cancelled",
}
_AS_ESCALATION = {"expired": Escalation.Status.UNANSWERED.value}
_AS_PROPOSAL = {"expired": Proposal.Status.LAPSED.value, "cancelled": Proposal.Status.WITHDRAWN.value}

Reference = tuple[datetime, str, int]
"""When it was asked, its kind and its id."""


@dataclass(frozen=True)
class Wanted:
    teams: Teams
    kind: str = ""
    search: str = ""
    decision: str = ""
    agent: str = ""
    outcome: str = ""
    decided_by: str = ""
    since: datetime | None = None


def history(wanted: Wanted) -> QuerySet[Any, Reference]:
    """Newest first. `load` turns a page of it into rows."""
    found = {"call": _calls(wanted), "run": _runs(wanted), "release": _releases(wanted)}
    first, *others = (
        (rows if wanted.kind in ("", kind) else rows.none())
        .prefetch_related(None)
        .order_by()
        .annotate(kind=Value(kind))
        .values_list("created_at", "kind", "id")
        for kind, rows in found.items()
    )
    merged: QuerySet[Any, Reference] = first.union(*others, all=True)
    return merged.order_by("-created_at", "kind", "-id")


def load(references: Sequence[Reference]) -> list[tuple[str, Any]]:
    sources: dict[str, QuerySet[Any]] = {
        "call": without_payloads(approvals()),
        "run": escalations(),
        "release": Proposal.objects.all(),
    }
    rows = {kind: source.in_bulk([pk for _, of, pk in references if of == kind]) for kind, source in sources.items()}
    return [(kind, rows[kind][pk]) for _, kind, pk in references if pk in rows[kind]]


def decider_names(teams: Teams) -> list[str]:
    names = (
        Verdict.objects.filter(approval__in=search_requests(teams=teams).values("pk"))
        .order_by()
        .values_list("user__username", flat=True)
    )
    others = (rows.order_by().values_list("decided_by", flat=True) for rows in (escalations(teams), proposals(teams)))
    return sorted(filter(None, names.union(*others)))


def _calls(wanted: Wanted) -> QuerySet[Any]:
    filters = {name: value for name, value in vars(wanted).items() if name != "kind"}
    return search_requests(**filters).exclude(standing_as(Approval.Status.PENDING))


def _runs(wanted: Wanted) -> QuerySet[Any]:
    decision = _AS_ESCALATION.get(wanted.decision, wanted.decision)
    found = escalations(wanted.teams).filter(
        ~Q(standing=Escalation.Status.PENDING), Q(standing=decision) if decision else Q()
    )
    found = found.filter(run__agent__name=wanted.agent) if wanted.agent else found
    searched = ("run__name", "run__agent__name", "run__agent__user__username", "parameter", "reason", "question")
    return _narrowed(found, wanted, searched)


def _releases(wanted: Wanted) -> QuerySet[Any]:
    decision = _AS_PROPOSAL.get(wanted.decision, wanted.decision)
    found = proposals(wanted.teams).filter(~Q(status=Proposal.Status.PENDING), Q(status=decision) if decision else Q())
    return _narrowed(found.none() if wanted.agent else found, wanted, ("proposer", "note", "widenings"))


def _narrowed(found: QuerySet[Any], wanted: Wanted, searched: Sequence[str]) -> QuerySet[Any]:
    """Only a call has an outcome."""
    given = {"decided_by": wanted.decided_by, "created_at__gte": wanted.since}
    found = found.filter(**{lookup: value for lookup, value in given.items() if value})
    for word in wanted.search.split():
        found = found.filter(Q(*((f"{field}__icontains", word) for field in searched), _connector=Q.OR))
    return found.none() if wanted.outcome else found
