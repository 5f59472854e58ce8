"""What needs a person, most urgent first."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from django.utils import timezone

from registry.models import Agent, Upstream
from registry.policy.tools.client_limits import VS_CODE_TOOLS
from registry.selectors.approvals.requests import pending_count
from registry.selectors.findings.findings import open_finding_count
from registry.selectors.identity.agents import block_count
from registry.selectors.limits.incidents import recent_counts
from registry.selectors.limits.usage import Slice, Span, tools_not_all_ok
from registry.selectors.overview.figures import live_sizes, recent_releases
from registry.selectors.releases.draft import current_state, live_snapshot
from registry.selectors.runs.states import waiting_escalations
from registry.selectors.teams.owners import owners
from registry.selectors.teams.scoped import Teams, of_roles, of_upstreams
from registry.selectors.upstreams.inbox import waiting_count
from registry.selectors.upstreams.status import suspensions

_FEWEST_FAILURES = 5
_WAYS_OUT_OF_SUSPENSION = {
    "inbox": ("suspended", "The upstream no longer offers what was pinned. Review the change, then publish.", ""),
    "dismissed": ("suspended", "The upstream's change was dismissed. Accept it after all, then publish.", "dismissed"),
    "draft": ("suspended_until_published", "The draft fits what the upstream now offers. Publish it.", ""),
}


@dataclass(frozen=True)
class Concern:
    kind: str
    severity: Literal["error", "warning"]
    message: str
    advice: str
    subject: str = ""


def concerns(teams: Teams = None) -> list[Concern]:
    kinds = (_of_approvals, _of_upstreams, _of_incidents, _of_calls, _of_policy, _of_agents)
    found = [concern for kind in kinds for concern in kind(teams)]
    return sorted(found, key=lambda concern: concern.severity != "error")


def _test_of_tools(teams: Teams) -> Callable[[str], bool]:
    known = owners()
    return lambda key: teams is None or known.of_tool(key) in teams


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _of_approvals(teams: Teams) -> Iterator[Concern]:
    if count := pending_count(teams):
        message = f"{_counted(count, 'call waits', 'calls wait')} for approval"
        yield Concern("approvals", "warning", message, "Nothing runs until a reviewer approves it.")
    if teams is None and (count := waiting_escalations().count()):
        message = f"{_counted(count, 'run waits', 'runs wait')} for an answer"
        yield Concern("approvals", "warning", message, "Unanswered, each stops or falls back.")


def _of_upstreams(teams: Teams) -> Iterator[Concern]:
    in_use = Upstream.objects.filter(of_upstreams(teams, "name"), name__in=list(live_snapshot().upstreams))
    for upstream in in_use.exclude(error="").order_by("name"):
        yield Concern("upstream_down", "error", f"Upstream {upstream.name} is down", upstream.error, upstream.name)
    is_theirs = _test_of_tools(teams)
    for place, count in Counter(it.waits_in for it in suspensions() if is_theirs(it.offer.key)).items():
        kind, advice, subject = _WAYS_OUT_OF_SUSPENSION[place]
        yield Concern(kind, "error", f"{_counted(count, 'tool is', 'tools are')} suspended", advice, subject)
    if count := waiting_count(teams):
        message = f"{_counted(count, 'upstream change waits', 'upstream changes wait')} for review"
        yield Concern("inbox", "warning", message, "Nothing new is served until you accept it.")


def _of_incidents(teams: Teams) -> Iterator[Concern]:
    let_through, stopped = recent_counts(teams)
    if let_through:
        message = f"{_counted(let_through, 'loop was', 'loops were')} let through in the last day"
        yield Concern("incidents", "warning", message, "Draft the rule that would have stopped each.", "let_through")
    if stopped:
        message = f"{_counted(stopped, 'limit or rule', 'limits or rules')} stopped an agent in the last day"
        yield Concern("incidents", "warning", message, "See whether the agent or the limit is wrong.", "stopped")


def _of_calls(teams: Teams) -> Iterator[Concern]:
    if count := open_finding_count(teams):
        message = f"{_counted(count, 'finding shows', 'findings show')} where tools waste calls and tokens"
        yield Concern("findings", "warning", message, "Each names the cause, and most come with a fix.")
    for row in sorted(
        tools_not_all_ok(Span.of(hours=24), Slice(teams)), key=lambda row: -row["not_ok"] - row["gateway_not_ok"]
    ):
        # Waiting is what a gated call should do.
        failed = row["not_ok"] - row["held"] + row["gateway_not_ok"]
        made, key = row["calls"] - row["held"] + row["gateway_calls"], row["subject"]
        if key and failed >= _FEWEST_FAILURES and 4 * failed >= made:
            own = f" The gateway made {row['gateway_calls']:,} of the {made:,}." if row["gateway_calls"] else ""
            advice = f"{failed:,} of {made:,} calls in the last day failed or were refused.{own}"
            yield Concern("failing_tool", "warning", f"{key} often fails", advice, key)


def _of_policy(teams: Teams) -> Iterator[Concern]:
    is_theirs, tools, known = _test_of_tools(teams), live_snapshot().tools.values(), owners()
    if count := sum(it.is_unclassified and not it.policy.hidden and is_theirs(it.key) for it in tools):
        advice = "Without an effect, a tool is treated as destructive."
        yield Concern("unclassified", "warning", f"{_counted(count, 'tool is', 'tools are')} unclassified", advice)
    for release in recent_releases(1):
        for role, size in live_sizes(release).items():
            if size["tools"] > VS_CODE_TOOLS and (teams is None or known.of_role(role) in teams):
                advice = f"VS Code takes {VS_CODE_TOOLS} at most. Narrow the role, or use a scene."
                yield Concern("long_list", "warning", f"Role {role} lists {size['tools']:,} tools", advice, role)


def _of_agents(teams: Teams) -> Iterator[Concern]:
    now, live = timezone.now(), live_snapshot()
    active = Agent.objects.filter(of_roles(teams, "role"), revoked_at=None).exclude(expires_at__lte=now)
    served = active.filter(role__in=list(live.roles), scene__in=["", *live.scenes])
    if current_state().release_id and (count := active.count() - served.count()):
        advice = "The live release lacks their role or scene. Publish it, or revoke the key."
        yield Concern("no_role", "error", f"{_counted(count, 'agent sees', 'agents see')} no tools", advice)
    if count := active.filter(expires_at__lte=now + timedelta(days=7)).count():
        message = f"{_counted(count, 'key expires', 'keys expire')} within a week"
        yield Concern("expiring", "warning", message, "Extend each key, or make a new one.")
    if count := block_count(teams):
        advice = "Calls are refused until each is lifted."
        yield Concern("blocks", "warning", f"{_counted(count, 'block is', 'blocks are')} in force", advice)
