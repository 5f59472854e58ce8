"""The kinds of thing that wait for a reviewer. Each is a section of the approvals page, and counts in its badge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from registry.selectors.approvals.requests import pending_requests
from registry.selectors.releases.proposals import pending_proposals
from registry.selectors.runs.states import waiting_escalations
from registry.selectors.teams.grants import pending_access
from registry.selectors.teams.scoped import Teams


@dataclass(frozen=True)
class Kind:
    heading: str
    rows: Callable[[Teams], QuerySet[Any]]
    """What waits now for these teams, or for anyone, oldest first."""
    template: str
    """The content of one list item, given its `row`. Its link has `data-open`, and an id so that it keeps the focus."""


def _paused_runs(teams: Teams) -> QuerySet[Any]:
    """More for a run is granted against the installation's profiles, and so by its reviewers."""
    return waiting_escalations() if teams is None else waiting_escalations().none()


KINDS = [
    Kind("Calls", pending_requests, "approvals/request_row.html"),
    Kind("Paused runs", _paused_runs, "runs/escalation_row.html"),
    Kind("Releases", pending_proposals, "releases/proposal_row.html"),
    Kind("Access", pending_access, "teams/access/row.html"),
]


def waiting_for_review(teams: Teams = None) -> int:
    return sum(kind.rows(teams).count() for kind in KINDS)
