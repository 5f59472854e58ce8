"""The kinds of thing that wait for a reviewer. Each is a section of the approvals page, and counts in its badge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from registry.selectors.approvals.requests import pending_requests
from registry.selectors.releases.proposals import pending_proposals
from registry.selectors.runs.states import waiting_escalations


@dataclass(frozen=True)
class Kind:
    heading: str
    rows: Callable[[], QuerySet[Any]]
    """What waits now, oldest first."""
    template: str
    """The content of one list item, given its `row`. Its link has `data-open`, and an id so that it keeps the focus."""


KINDS = [
    Kind("Calls", pending_requests, "approvals/request_row.html"),
    Kind("Paused runs", waiting_escalations, "runs/escalation_row.html"),
    Kind("Releases", pending_proposals, "releases/proposal_row.html"),
]


def waiting_for_review() -> int:
    return sum(kind.rows().count() for kind in KINDS)
