"""What the audit report says about a month. Each table is plain JSON, so that it can be kept as it was."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Count, F, Q, Sum
from django.db.models.functions import Left

from registry.models import Approval, AuditEntry, Call, Escalation, Incident, Release, Usage, Verdict
from registry.policy.audit.actions import EDITS, meant_action
from registry.policy.config.snapshot import Snapshot
from registry.policy.limits.loops import LoopRules
from registry.policy.limits.metering import budget_name, budgets_in
from registry.policy.limits.wording import amounts_text, rule_text
from registry.policy.text.jsontext import Json
from registry.selectors.limits.usage import AXES, FIGURES, Span, in_money, totals
from registry.selectors.releases.draft import release_snapshot
from registry.selectors.rules import OBJECTIONS, verdicts_of

_OF_ACCESS = ("access", "agent", "user", "token", "oauth", "grant", "client", "sign_on", "connection")
_STATUSES = [status for status in Approval.Status.values if status != Approval.Status.USED]


def tables_for(span: Span) -> list[Json]:
    reported = (
        "Gateway calls (inner calls, dry runs and trials) are apart from the agents' in all but cost. "
        "Model tokens and reported cost are as orchestrators reported them."
    )
    has_teams = _last_release(span).teams or Usage.objects.filter(_during(span, "hour")).exclude(team="").exists()
    axes = [by for by in AXES if by != "team" or has_teams]
    return [
        *(_table(f"usage_by_{by}", f"Usage by {by}", reported, (by, *FIGURES), _usage(by, span)) for by in axes),
        _table(
            "trips",
            "Limits and loop rules that tripped",
            "An incident counts in the month in which it began.",
            ("rule", "set_by", "response", "incidents", "times"),
            _trips(span),
        ),
        _table(
            "approvals",
            "Requests for approval",
            "Made in the month, by how they stood when the report was made.",
            ("tool", "requested", *_STATUSES),
            _approvals(span),
        ),
        _table("reviewers", "Decisions", "", ("person", "approved", "rejected", "escalations"), _reviewers(span)),
        _table(
            "access_changes",
            "Changes of access",
            "Keys, people, tokens and blocks, and each release with how it widened access. The trail has the rest.",
            ("at", "person", "action", "subject", "detail"),
            _access_changes(span),
        ),
        _table(
            "verdicts",
            "What rules made of calls",
            "Of the month's calls that were still in the log, the gateway's own among them. Masking is not counted.",
            ("rule", "judged", *map(str, OBJECTIONS)),
            _verdicts(span),
        ),
        _table(
            "never_fired",
            "Limits and gates that never fired",
            "Of the month's last release. Such a one may be too loose, or simply not needed yet.",
            ("rule", "set_by", "setting"),
            _never_fired(span),
        ),
    ]


def _table(key: str, title: str, note: str, columns: tuple[str, ...], rows: Iterable[Iterable[Any]]) -> Json:
    listed = [dict(zip(columns, row, strict=True)) for row in rows]
    return {"key": key, "title": title, "note": note, "columns": list(columns), "rows": listed}


def _during(span: Span, column: str) -> Q:
    return Q(**{f"{column}__gte": span.since, f"{column}__lt": span.until})


def _usage(by: str, span: Span) -> Iterator[list[Any]]:
    for row in map(in_money, totals(by, span)):
        yield [row["subject"] or f"(no {by})", *(row[name] for name in FIGURES)]


def _trips(span: Span) -> Iterator[tuple[Any, ...]]:
    """Each run has limits of its own, so runs are put together by their profile."""
    found, of_runs = Incident.objects.filter(_during(span, "first_at")), Q(source__startswith="run/")
    sums, most_first = {"incidents": Count("pk"), "times": Sum("count")}, F("times").desc()
    yield from found.exclude(of_runs).values_list("rule", "source", "response").annotate(**sums).order_by(most_first)
    by_profile = found.filter(of_runs).values_list("rule", "run__profile_name", "response").annotate(**sums)
    for rule, profile, *rest in by_profile.order_by(most_first):
        yield rule, f"profiles/{profile}" if profile else "runs", *rest


def _approvals(span: Span) -> Iterable[tuple[Any, ...]]:
    kinds = {status: [status, Approval.Status.USED] if status == "approved" else [status] for status in _STATUSES}
    counts = {status: Count("pk", filter=Q(status__in=stored)) for status, stored in kinds.items()}
    requests = Approval.objects.filter(_during(span, "created_at")).values_list("tool_key")
    return requests.annotate(requested=Count("pk"), **counts).order_by("-requested", "tool_key")


def _reviewers(span: Span) -> Iterator[tuple[Any, ...]]:
    sides = {"yes": Count("pk", filter=Q(approves=True)), "no": Count("pk", filter=Q(approves=False))}
    verdicts = Verdict.objects.filter(_during(span, "at")).values_list("user__username").annotate(**sides).order_by()
    answered = Escalation.objects.filter(_during(span, "decided_at")).exclude(decided_by="")
    answers = dict(answered.values_list("decided_by").annotate(Count("pk")).order_by())
    decided = {name: (yes, no) for name, yes, no in verdicts}
    for name in sorted({*decided, *answers}):
        yield name, *decided.get(name, (0, 0)), answers.get(name, 0)


def _access_changes(span: Span) -> Iterator[tuple[Any, ...]]:
    wanted = Q(action__endswith="blocked") | Q(action__startswith="release.")
    for noun in _OF_ACCESS:
        wanted |= Q(action__startswith=f"{noun}.")
    for entry in AuditEntry.objects.filter(_during(span, "at"), wanted).order_by("pk"):
        if meant_action(entry.action, entry.details) in EDITS:
            continue  # An edit of the draft, which changes nothing until a release.
        widenings = " ".join(entry.details.get("widenings", ())) or "It widened nothing."
        detail = widenings if entry.subject_kind == "release" else entry.summary
        yield entry.at.isoformat(timespec="seconds"), entry.actor, entry.action, entry.subject, detail


def _last_release(span: Span) -> Snapshot:
    last = Release.objects.filter(created_at__lt=span.until).values_list("number", flat=True).first()
    return release_snapshot(last) if last else Snapshot()


def _verdicts(span: Span) -> Iterator[tuple[Any, ...]]:
    found = verdicts_of(Call.objects.filter(_during(span, "started_at")))
    for rule in sorted({*found, *_last_release(span).rules}):
        yield rule, found[rule].total(), *(found[rule][result] for result in OBJECTIONS)


def _never_fired(span: Span) -> Iterator[tuple[str, str, str]]:
    snapshot = _last_release(span)
    incidents = Incident.objects.filter(first_at__lt=span.until, last_at__gte=span.since).order_by()
    # An entry may have several budgets, and only an incident's first words tell which one it was.
    openings = set(incidents.values_list("source", "rule", Left("message", len("The per-minute"))).distinct())
    fired = {(source, rule) for source, rule, _ in openings}
    by_profile = set(incidents.filter(source__startswith="run/").values_list("run__profile_name", "rule").distinct())
    for (section, key), budgets in budgets_in(snapshot).items():
        for budget in budgets:
            opening = f"The {budget_name(budget)} of"[: len("The per-minute")]
            for name, limit in budget.amounts.items():
                if (f"{section}/{key}", f"budget.{name}", opening) not in openings:
                    yield (
                        f"budget.{name}",
                        f"{section}/{key}",
                        f"{budget_name(budget)} of {amounts_text({name: limit})}",
                    )
    for key, profile in snapshot.profiles.items():
        for name, limit in {**profile.ceilings.amounts, **profile.limits.amounts}.items():
            if (key, f"budget.{name}") not in by_profile:
                yield f"budget.{name}", f"profiles/{key}", f"{amounts_text({name: limit})} in a run"
    yield from _quiet_loop_rules(snapshot, fired)
    asked = set(
        Approval.objects.filter(_during(span, "created_at")).values_list("tool_key", flat=True).distinct().order_by()
    )
    for key, tool in snapshot.tools.items():
        if tool.policy.confirm and key not in asked:
            yield "approval", f"tools/{key}", "needs approval"


def _quiet_loop_rules(snapshot: Snapshot, fired: set[tuple[str, str]]) -> Iterator[tuple[str, str, str]]:
    loops = {f"roles/{key}": role.loops for key, role in snapshot.roles.items()}
    loops |= {f"profiles/{key}": profile.loops for key, profile in snapshot.profiles.items() if profile.loops}
    for source, rules in loops.items():
        for rule in LoopRules.model_fields:
            if rules.mode(rule) in ("warn", "enforce") and (source, f"loop.{rule}") not in fired:
                yield f"loop.{rule}", source, rule_text(rules, rule)
