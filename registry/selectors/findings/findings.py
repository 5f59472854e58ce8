"""Findings as people read them: ranked, in words, with a fix, and with what a fix changed."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from django.db.models import F, OuterRef, QuerySet, Subquery

from registry.models import Call, Finding, Session, Sighting
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import NotFound
from registry.policy.findings.audit import ListAudit, audit_lists
from registry.policy.findings.proposals import Edits, holds_edits, propose
from registry.policy.findings.types import Kind
from registry.policy.findings.wording import Wording, markdown_report, tell
from registry.policy.text.jsontext import Json
from registry.policy.tools.served import serve
from registry.selectors.releases.draft import draft_snapshot, live_snapshot

TOKENS_PER_CALL = 500
"""What a needless call weighs in the ranking: beyond its result, it costs the model a turn."""
_COMPARED = 200


@dataclass(frozen=True)
class PerSession:
    """Means."""

    sessions: int
    calls: float
    tokens: float
    milliseconds: float


@dataclass(frozen=True, eq=False)
class Diagnosis:
    finding: Finding
    live: Snapshot
    draft: Snapshot

    @cached_property
    def keys(self) -> list[str]:
        return list(json.loads(self.finding.tool_keys))

    @cached_property
    def names(self) -> list[str]:
        return [self.live.tools[key].name if key in self.live.tools else key for key in self.keys]

    @cached_property
    def facts(self) -> Json:
        return dict(json.loads(self.finding.facts))

    @cached_property
    def worded(self) -> Wording:
        return tell(Kind(self.finding.kind), self.names, self.facts)

    @cached_property
    def edits(self) -> Edits:
        return propose(self.draft, Kind(self.finding.kind), self.keys, self.facts)

    @property
    def is_drafted(self) -> bool:
        return holds_edits(self.draft, self.edits)

    @property
    def is_live(self) -> bool:
        return holds_edits(self.live, self.edits)

    @property
    def is_reopened(self) -> bool:
        return self.finding.status == Finding.Status.OPEN and self.finding.fixed_release is not None

    @property
    def report(self) -> str:
        finding = self.finding
        return markdown_report(
            self.worded,
            sessions=finding.sessions,
            wasted_calls=finding.wasted_calls,
            wasted_tokens=finding.wasted_tokens,
        )

    @cached_property
    def sightings(self) -> list[Sighting]:
        return list(self.finding.sightings.select_related("session__agent").order_by("-at", "-pk")[:20])

    @cached_property
    def example(self) -> Call | None:
        """The latest logged call on which the fix can be tried again without harm."""
        calls = Call.objects.filter(pk__in=[it.example_call for it in self.sightings], effect="read", outcome="ok")
        return calls.exclude(result="").order_by("-pk").first()

    @cached_property
    def before(self) -> PerSession | None:
        """Of the sessions that showed the pattern."""
        release = self.finding.fixed_release
        sightings = self.finding.sightings.filter(release__lt=release) if release else self.finding.sightings.all()
        return _per_session(sightings.order_by("-session").values_list("session", flat=True).distinct()[:_COMPARED])

    @cached_property
    def after(self) -> PerSession | None:
        """Of the sessions that began after the fix and used the tool."""
        if not (release := self.finding.fixed_release):
            return None
        calls = Call.objects.filter(tool_key=self.keys[0], kind=Call.Kind.CALL).order_by("-pk")
        latest = calls.values_list("session", "release")[: 10 * _COMPARED]
        numbers = {session for session, number in latest if number and number >= release}
        straddling = self.finding.sightings.filter(release__lt=release).values_list("session", flat=True)
        return _per_session(sorted(numbers.difference(straddling.filter(session__in=numbers)))[-_COMPARED:])


def _per_session(numbers: Iterable[int]) -> PerSession | None:
    last = Call.objects.filter(session=OuterRef("pk"), parent=None).order_by("-pk")
    sessions = Session.objects.filter(pk__in=list(numbers)).exclude(source=Session.Source.CONSOLE)
    rows = sessions.annotate(
        began=Subquery(last.values("started_at")[:1]), took=Subquery(last.values("duration_ms")[:1])
    )
    figures = [
        (calls, tokens, (began - start).total_seconds() * 1000 + (took or 0))
        for calls, tokens, start, began, took in rows.values_list(
            "call_count", "result_tokens", "started_at", "began", "took"
        )
        if began
    ]
    return (
        PerSession(len(figures), *(sum(column) / len(figures) for column in zip(*figures, strict=True)))
        if figures
        else None
    )


def findings(*, status: str = "", kind: str = "") -> QuerySet[Finding]:
    """Most wasteful first."""
    wanted = {name: value for name, value in {"status": status, "kind": kind}.items() if value}
    found = Finding.objects.filter(is_proven=True, **wanted)
    return found.annotate(waste=F("wasted_tokens") + F("wasted_calls") * TOKENS_PER_CALL).order_by("-waste", "-pk")


def diagnoses(found: Iterable[Finding]) -> list[Diagnosis]:
    live, draft = live_snapshot(), draft_snapshot()
    return [Diagnosis(finding, live, draft) for finding in found]


def find_diagnosis(pk: int) -> Diagnosis:
    if not (found := diagnoses(findings().filter(pk=pk))):
        raise NotFound("finding", pk)
    return found[0]


def open_finding_count() -> int:
    return findings(status=Finding.Status.OPEN).count()


def sightings_in(session: Session) -> list[Sighting]:
    """The largest ones, of findings that are shown."""
    shown = session.sightings.filter(finding__is_proven=True).exclude(finding__status=Finding.Status.DISMISSED)
    return list(shown.select_related("finding").order_by("-calls", "pk")[:30])


def uncaptured_upstreams() -> list[str]:
    return [name for name, upstream in live_snapshot().upstreams.items() if not upstream.capture]


def list_audits() -> list[ListAudit]:
    draft = draft_snapshot()
    if "list audits" not in draft.memo:
        shown = {key: tool for key, tool in draft.tools.items() if not tool.policy.hidden}
        draft.memo["list audits"] = audit_lists(serve(tool, shown) for tool in shown.values() if tool.effect == "read")
    return list(draft.memo["list audits"])
