"""Tables and their constraints. JSON is stored as text: PostgreSQL's jsonb reorders keys and rejects NUL."""

from registry.models.access import AccessRequest
from registry.models.accounts import (
    ApiToken,
    GroupMapping,
    Identity,
    Membership,
    RoleGrant,
    SecondFactor,
    SignInLink,
    Throttle,
)
from registry.models.agents import Agent, Block
from registry.models.approvals import Approval, Verdict
from registry.models.audit import AuditEntry
from registry.models.budgets import Counter, Incident
from registry.models.calls import Call, FirstCall, KeptResult, Outcome, PrivatePayload, Session, Usage
from registry.models.events import Destination, Event, EventSegment
from registry.models.experiments import Experiment
from registry.models.findings import Finding, Sighting
from registry.models.health import LogSuggestion, TallyProgress, ToolTally
from registry.models.jobs import JobTurn
from registry.models.notices import Channel, Delivery
from registry.models.policy import Contribution, DraftEntry, Release, State
from registry.models.proposals import Proposal
from registry.models.provisioning import ScimGroup, ScimMember, ScimToken, ScimUser
from registry.models.reports import MonthlyReport
from registry.models.rules import Exposure, ImpactJob
from registry.models.runs import Escalation, RememberedReply, Run, RunEvent
from registry.models.selection import SelectionCase, SelectionRun
from registry.models.submissions import Submission
from registry.models.upstreams import (
    ClientRegistration,
    Health,
    Listing,
    Offer,
    PersonalConnection,
    SharedConnection,
    SigningKey,
    StoredTokens,
    Upstream,
    UpstreamSecret,
)

__all__ = [
    "AccessRequest",
    "Agent",
    "ApiToken",
    "Approval",
    "AuditEntry",
    "Block",
    "Call",
    "Channel",
    "ClientRegistration",
    "Contribution",
    "Counter",
    "Delivery",
    "Destination",
    "DraftEntry",
    "Escalation",
    "Event",
    "EventSegment",
    "Experiment",
    "Exposure",
    "Finding",
    "FirstCall",
    "GroupMapping",
    "Health",
    "Identity",
    "ImpactJob",
    "Incident",
    "JobTurn",
    "KeptResult",
    "Listing",
    "LogSuggestion",
    "Membership",
    "MonthlyReport",
    "Offer",
    "Outcome",
    "PersonalConnection",
    "PrivatePayload",
    "Proposal",
    "Release",
    "RememberedReply",
    "RoleGrant",
    "Run",
    "RunEvent",
    "ScimGroup",
    "ScimMember",
    "ScimToken",
    "ScimUser",
    "SecondFactor",
    "SelectionCase",
    "SelectionRun",
    "Session",
    "SharedConnection",
    "Sighting",
    "SignInLink",
    "SigningKey",
    "State",
    "StoredTokens",
    "Submission",
    "TallyProgress",
    "Throttle",
    "ToolTally",
    "Upstream",
    "UpstreamSecret",
    "Usage",
    "Verdict",
]
