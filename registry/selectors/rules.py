"""What rules have made of logged calls."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from django.db.models import Count, QuerySet

from registry.models import Call
from registry.policy.rules.judging import Result
from registry.selectors.sessions.readers import Reader

RECENT_CALLS = 20_000
"""Figures for rules are of this many of the latest calls, so that a page costs the same however long the log is."""
OBJECTIONS = (Result.DENIED, Result.HELD, Result.WOULD_DENY, Result.WOULD_HOLD)
_EXAMPLES = 5


@dataclass
class Tally:
    judged: int = 0
    results: dict[str, int] = field(default_factory=dict)
    """How often it objected, by result."""
    examples: list[tuple[int, str, str]] = field(default_factory=list)
    """The id, tool and result of the latest calls to which it objected."""


def recent_verdicts(reader: Reader) -> dict[str, Tally]:
    latest = Call.objects.order_by("-id").values_list("id", flat=True).first() or 0
    calls = reader.calls().filter(id__gt=latest - RECENT_CALLS).exclude(rules="").order_by("-id")
    tallies: dict[str, Tally] = defaultdict(Tally)
    parsed: dict[str, list[tuple[str, str]]] = {}
    for call, tool, text in calls.values_list("id", "tool", "rules"):
        if text not in parsed:
            parsed[text] = [(it["rule"], it["result"]) for it in json.loads(text)]
        for rule, result in parsed[text]:
            tally = tallies[rule]
            tally.judged += 1
            if result in OBJECTIONS:
                tally.results[result] = tally.results.get(result, 0) + 1
                if len(tally.examples) < _EXAMPLES:
                    tally.examples.append((call, tool, result))
    return dict(tallies)


def verdicts_of(calls: QuerySet[Call]) -> defaultdict[str, Counter[str]]:
    """How many of these calls each rule gave each result."""
    found: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text, count in calls.exclude(rules="").order_by().values_list("rules").annotate(Count("pk")):
        for verdict in json.loads(text):
            found[verdict["rule"]][verdict["result"]] += count
    return found
