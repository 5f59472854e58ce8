"""One reading of a session's calls: how each fared, and what can be learned from it.

Health, suggestions, experiments and the comparison of releases all count what this says. What it says of a call depends
only on the LOOK_AHEAD calls after it, so a session can be read in pieces.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from registry.policy.config.sections import BUILT_IN
from registry.policy.findings.mistakes import argument_error, is_the_agents_fault, is_the_same_request
from registry.policy.findings.types import LoggedCall
from registry.policy.results.rows import data_of
from registry.policy.text.jsontext import loads
from registry.policy.tools.naming import nouns_of
from registry.policy.tools.search import SEARCH

LOOK_AHEAD = 6
EMPTY_TOKENS = 30
"""A result that says "nothing found" is no longer than this."""
MEASURES = {
    "wrong": "Went wrong",
    "refused": "Refused for its arguments",
    "abandoned": "Abandoned for a look-alike",
    "retried": "Retried",
}
COUNTS = ("calls", *MEASURES)
_PROBLEM = re.compile(r"^- `(?P<name>[^`.\[]+)(?P<inner>[^`]*)` (?P<rule>.*)$", re.MULTILINE)
_WHAT_WAS_SENT = re.compile(r", not .*| You sent .*| Did you mean .*| There are more .*")


@dataclass(frozen=True)
class Request:
    """What an agent searched for, and the tool that then did it."""

    text: str
    tool: str
    wrong_tool: str = ""


@dataclass(frozen=True)
class BadArgument:
    parameter: str
    rule: str = ""
    """In the gateway's words, never an upstream's, and without what was sent."""
    worked: Any = None


@dataclass(frozen=True)
class Observation:
    call: LoggedCall
    failed: bool = False
    """By something that the agent could have done otherwise. An outage, a rule or a budget is not."""
    refused: bool = False
    instead: str = ""
    retried: bool = False
    request: Request | None = None
    bad_arguments: list[BadArgument] = field(default_factory=list)

    @property
    def counts(self) -> tuple[int, ...]:
        """In the order of COUNTS."""
        return 1, int(self.failed or bool(self.instead)), int(self.refused), int(bool(self.instead)), int(self.retried)


def observe(calls: Sequence[LoggedCall]) -> Iterator[Observation]:
    """One for each call of an upstream's tool, and for each search that led to one."""
    for index, call in enumerate(calls):
        following = calls[index + 1 : index + 1 + LOOK_AHEAD]
        if call.key == SEARCH and (request := _request(call, following)):
            yield Observation(call, request=request)
        elif call.upstream != BUILT_IN:
            yield _of_a_tool(call, [it for it in following if it.upstream != BUILT_IN])


def _of_a_tool(call: LoggedCall, following: list[LoggedCall]) -> Observation:
    failed = is_the_agents_fault(call)
    if not (failed or _found_nothing(call)):
        return Observation(call)
    again = [it for it in following if it.key == call.key]
    # An agent that comes back to a tool has only looked something up in between.
    other = None if again else next((it for it in following if it.is_ok), None)
    instead = other.key if other and _stands_in_for(call, other) else ""
    if not failed:
        return Observation(call, instead=instead)
    bad = list(_bad_arguments(call, next((it for it in again if it.is_ok), None)))
    refused = call.outcome == "invalid_arguments" or argument_error(call) is not None
    # Arguments that were meant for another tool say nothing of this one's parameters.
    return Observation(call, True, refused, instead, retried=bool(again), bad_arguments=[] if instead else bad)


def _found_nothing(call: LoggedCall) -> bool:
    if not (call.is_ok and call.is_read and call.result and call.tokens <= EMPTY_TOKENS):
        return False
    data = call.data
    parts = list(data.values()) if isinstance(data, dict) else [data]
    return [] in parts and not any(parts)


def _stands_in_for(call: LoggedCall, other: LoggedCall) -> bool:
    if call.is_ok:
        return is_the_same_request(call, other) and not _found_nothing(other)
    if is_the_same_request(call, other):
        return True
    before, after = set(call.given.values()), set(other.given.values())
    if call.is_read != other.is_read or (before and after and not before & after):
        return False
    asks_the_same = bool(before) and before == after and call.upstream == other.upstream
    return asks_the_same or bool(nouns_of(call.name) & nouns_of(other.name))


def _request(search: LoggedCall, following: Sequence[LoggedCall]) -> Request | None:
    query = search.arguments.get("query")
    if not (search.is_ok and isinstance(query, str) and query.strip()):
        return None
    until = next((at for at, it in enumerate(following) if it.key == SEARCH), len(following))
    calls = [it for it in following[:until] if it.upstream != BUILT_IN]
    fared = [_of_a_tool(it, calls[at + 1 :]) for at, it in enumerate(calls)]
    done = [it.call for it in fared if it.call.is_ok and not it.instead]
    if not done:
        return None
    # The tool that the agent came back to is what it was after. Failing that, one that the search gave.
    sought, found = {it.call.key for it in fared if it.retried}, _names_found(search)
    right = min(done, key=lambda it: (it.key not in sought, it.served_name not in found))
    missed = (it for it in fared if it.call.id < right.id and it.call.key != right.key)
    wrong = next((it.call.key for it in missed if it.instead or (it.failed and not it.retried)), "")
    return Request(query, right.key, wrong)


def _names_found(search: LoggedCall) -> set[str]:
    try:
        return {str(it["name"]) for it in data_of(loads(search.result))["tools"]}
    except (ValueError, TypeError, KeyError):
        return set()


def _bad_arguments(call: LoggedCall, mended: LoggedCall | None) -> Iterator[BadArgument]:
    rules: dict[str, str] = {}
    if call.outcome == "invalid_arguments":
        for problem in _PROBLEM.finditer(call.message):
            rule = _WHAT_WAS_SENT.sub("", problem["rule"]).rstrip(".")
            is_of_the_whole = not problem["inner"] and rule.startswith(("must", "is required"))
            rules.setdefault(problem["name"], rule if is_of_the_whole else "")
    elif sign := argument_error(call):
        rules[sign.facts["parameter"]] = ""
    for name, rule in rules.items():
        worked = mended.arguments.get(name) if mended else None
        yield BadArgument(name, rule, None if worked == call.arguments.get(name) else worked)
