"""Findings as people read them: ranked, in words, with a fix, and with what a fix changed."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from django.db.models import F, QuerySet

from registry.models import Call, Finding, Session, Sighting
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import NotFound
from registry.policy.findings.audit import ListAudit, audit_lists
from registry.policy.findings.fixes.proposals import Edits, address_of, holds_edits, is_composite, obstacle_to, propose
from registry.policy.findings.fixes.proving import Replay
from registry.policy.findings.fixes.remedies import fix_mark
from registry.policy.findings.types import Kind
from registry.policy.findings.wording import COMPOSITE_FIX, Wording, markdown_report, tell
from registry.policy.releases.trials import reached_by
from registry.policy.text.jsontext import Json
from registry.policy.tools.served import serve
from registry.selectors.findings.calls import logged_fields
from registry.selectors.findings.uptake import PerSession, Uptake, before_the_fix, own_composites, uptake_of
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.teams.owners import owners

TOKENS_PER_CALL = 500
"""What a needless call weighs in the ranking: beyond its result, it costs the model a turn."""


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
        worded = tell(Kind(self.finding.kind), self.names, self.facts)
        if self.finding.kind != Kind.N_PLUS_ONE:
            return worded
        return replace(worded, fix=self.obstacle or (COMPOSITE_FIX if is_composite(self.replay.key) else worded.fix))

    @cached_property
    def replay(self) -> Replay:
        return Replay(**json.loads(self.finding.replay or "{}"))

    @cached_property
    def obstacle(self) -> str:
        """Why a fix that would replace the calls cannot be offered."""
        return self.replay.problem or obstacle_to(self.draft, self.replay.edits, self.keys)

    @cached_property
    def edits(self) -> Edits:
        if self.finding.replay:
            return {} if self.obstacle else self.replay.edits
        return propose(self.draft, Kind(self.finding.kind), self.keys, self.facts)

    @property
    def is_verified(self) -> bool:
        return bool(self.finding.replay and self.edits)

    @property
    def call(self) -> Json | None:
        """The one call that replaces the sighted ones, once the fix is published."""
        if not self.is_verified:
            return None
        key, tools = self.replay.key, self.draft.tools
        return {
            "name": tools[key].name if key in tools else address_of(key)[1],
            "arguments": self.replay.arguments,
        }

    @property
    def is_drafted(self) -> bool:
        return holds_edits(self.draft, self.edits)

    @property
    def is_live(self) -> bool:
        return holds_edits(self.live, self.edits)

    @property
    def is_reopened(self) -> bool:
        return self.finding.is_reopened and not (self.finding.has_lost_its_fix and self._is_mended_now)

    @property
    def is_withdrawn(self) -> bool:
        """It was fixed, until a release took the fix away."""
        return self.is_reopened and self.finding.has_lost_its_fix

    @cached_property
    def _is_mended_now(self) -> bool:
        """The analysis may not have seen the live release yet."""
        finding, live = self.finding, self.live
        return fix_mark(live, Kind(finding.kind), self.keys, own_composites(finding, live)) != finding.unfixed_mark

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

    @property
    def trial(self) -> tuple[str, Json]:
        """The tool and arguments with which to try the fix. It takes an `example`."""
        if self.is_verified:
            return self.replay.key, self.replay.arguments
        return (self.example.tool_key, json.loads(self.example.arguments)) if self.example else ("", {})

    @cached_property
    def before(self) -> PerSession | None:
        return before_the_fix(self.finding)

    @cached_property
    def uptake(self) -> Uptake | None:
        return uptake_of(self.finding, self.live)

    @property
    def after(self) -> PerSession | None:
        return self.uptake.after if self.uptake else None


def findings(*, status: str = "", kind: str = "", teams: frozenset[str] | None = None) -> QuerySet[Finding]:
    """Most wasteful first. A finding is a team's if all its tools are, and all that they call in turn."""
    wanted = {name: value for name, value in {"status": status, "kind": kind}.items() if value}
    found = Finding.objects.filter(is_proven=True, **wanted)
    if teams is not None:
        found = found.filter(pk__in=_of_teams(found, teams))
    return found.annotate(waste=F("wasted_tokens") + F("wasted_calls") * TOKENS_PER_CALL).order_by("-waste", "-pk")


def _of_teams(found: QuerySet[Finding], teams: frozenset[str]) -> list[int]:
    known, live, theirs = owners(), live_snapshot(), []
    for pk, text in found.values_list("pk", "tool_keys"):
        keys = json.loads(text)
        reached = (
            it.key for key in keys if key in live.tools for it in reached_by(live, live.tools[key], dry_runs=False)
        )
        if all(known.of_tool(key) in teams for key in chain(keys, reached)):
            theirs.append(pk)
    return theirs


def diagnoses(found: Iterable[Finding]) -> list[Diagnosis]:
    live, draft = live_snapshot(), draft_snapshot()
    return [Diagnosis(finding, live, draft) for finding in found]


def find_diagnosis(pk: int, teams: frozenset[str] | None = None) -> Diagnosis:
    if not (found := diagnoses(findings(teams=teams).filter(pk=pk))):
        raise NotFound("finding", pk)
    return found[0]


def open_finding_count(teams: frozenset[str] | None = None) -> int:
    return findings(status=Finding.Status.OPEN, teams=teams).count()


def sightings_in(session: Session, teams: frozenset[str] | None) -> list[Sighting]:
    """The largest ones, of findings that are shown."""
    shown = session.sightings.filter(finding__is_proven=True).exclude(finding__status=Finding.Status.DISMISSED)
    if teams is not None:
        shown = shown.filter(finding__in=_of_teams(Finding.objects.filter(pk__in=shown.values("finding")), teams))
    return list(shown.select_related("finding").order_by("-calls", "pk")[:30])


def uncaptured_upstreams() -> list[str]:
    return [name for name, it in live_snapshot().upstreams.items() if it.private_payloads or not it.capture]


def list_audits() -> list[ListAudit]:
    draft = draft_snapshot()
    if "served reads" not in draft.memo:
        shown = {key: tool for key, tool in draft.tools.items() if not tool.policy.hidden}
        draft.memo["served reads"] = [serve(tool, shown) for tool in shown.values() if tool.effect == "read"]
    reads = draft.memo["served reads"]
    open_ones = findings(kind=Kind.N_PLUS_ONE, status=Finding.Status.OPEN).values_list("tool_keys", flat=True)
    per_row = {keys[0]: keys[1] for keys in map(json.loads, open_ones)}
    return audit_lists(reads, logged_fields({served.tool.key for served in reads}), per_row)
