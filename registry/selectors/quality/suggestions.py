"""What the log suggests, and the draft and the selection cases do not have yet."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from registry.models import LogSuggestion, SelectionCase
from registry.policy.quality.suggestions import FEWEST_ERRORS, folded, present_description, proposed_description
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.teams.scoped import Teams, of_roles, of_tools

MOST_OFFERED = 2000


@dataclass(frozen=True)
class Offered:
    source: LogSuggestion
    description: str = ""
    """Of a parameter: what it would say, and what it says now."""
    present: str = ""


def suggestions_for(teams: Teams) -> QuerySet[LogSuggestion]:
    """Of their own tools. A request is what an agent searched for, so its role must be theirs too.

    Selection cases are the whole installation's, so a team is offered none.
    """
    if teams is None:
        return LogSuggestion.objects.all()
    theirs = LogSuggestion.objects.filter(of_tools(teams, "tool_key"), ~Q(parameter="") | of_roles(teams, "role"))
    return theirs.filter(wrong_tool="")


def open_suggestions(rows: QuerySet[LogSuggestion]) -> list[Offered]:
    """The commonest first. A request that led to several tools is offered for the one that it led to most."""
    rows = rows.filter(status=LogSuggestion.Status.OPEN, times__gt=0)
    rows = rows.filter(Q(parameter="") | Q(times__gte=FEWEST_ERRORS)).order_by("-times", "-last_at", "pk")
    return [it for it, _ in zip(_fresh(rows), range(MOST_OFFERED), strict=False)]


def _fresh(rows: QuerySet[LogSuggestion]) -> Iterator[Offered]:
    draft = draft_snapshot()
    known = {folded(it) for tool in draft.tools.values() for it in tool.policy.examples}
    known.update(map(folded, SelectionCase.objects.values_list("request", flat=True)))
    for row in rows.iterator():
        if (tool := draft.tools.get(row.tool_key)) is None:
            continue
        if row.parameter:
            if text := proposed_description(tool, row.parameter, row.rule, row.value):
                yield Offered(row, text, present_description(tool, row.parameter))
        elif folded(row.request) not in known and (not row.wrong_tool or row.role in draft.roles):
            known.add(folded(row.request))
            yield Offered(row)
