"""What the names of tools, parameters and fields usually mean."""

import re
from functools import lru_cache

from registry.policy.text.words import stem_of, words_of

_VERBS = frozenset(
    [
        "get",
        "list",
        "search",
        "find",
        "fetch",
        "read",
        "show",
        "view",
        "retrieve",
        "query",
        "lookup",
        "describe",
        "browse",
        "all",
        "create",
        "add",
        "update",
        "edit",
        "set",
        "delete",
        "remove",
        "api",
        "tool",
        "id",
        "detail",
        "details",
        "info",
    ]
)
_LISTING = frozenset({"list", "search", "query", "browse"})

PAGE = re.compile(r"page(_?(number|num|no|index))?", re.IGNORECASE)
OFFSET = re.compile(r"\$?(offset|skip|start_?(at|index)?)", re.IGNORECASE)
CURSOR = re.compile(r"\w*(cursor|(page|next|continuation)_?token)|after|marker|starting_?after", re.IGNORECASE)
SIZE = re.compile(r"\$?(limit|per_?page|page_?(size|limit)|max_?\w+|count|first|top|size)", re.IGNORECASE)
IDENTIFIER = re.compile(r"(?i:(^|[_.-])(id|uuid|key|number|index|iid|sha|slug))$|[a-z](Id|ID|Key|Number)$")
FREE_TEXT = re.compile(r"q|\w*query|search\w*|text|terms?|keywords?|pattern|prompt|[cj]ql|sql", re.IGNORECASE)
PERSON = re.compile(
    r"(?i:(^|_)(by|assignees?|author|owner|creator|reporter|reviewers?|actor|user|username|poster|sender|who))$|By$"
)
MOMENT = re.compile(r"(?i:(^|_)(at|on|date|time|timestamp|since|before|until|created|updated|due))$|[a-z](At|Date)$")
STATE = re.compile(r"status|state|priority|type|kind|resolution", re.IGNORECASE)


def turns_the_page(parameter: str) -> bool:
    return any(pattern.fullmatch(parameter) for pattern in (PAGE, OFFSET, CURSOR))


def is_paging(parameter: str) -> bool:
    return turns_the_page(parameter) or bool(SIZE.fullmatch(parameter))


@lru_cache(maxsize=20_000)
def nouns_of(name: str) -> frozenset[str]:
    """The stems of what a name is about: `list_tasks` and `getTask` give the same."""
    return frozenset(stem_of(word) for word in words_of(name) if word not in _VERBS)


def is_listing(name: str) -> bool:
    return not _LISTING.isdisjoint(words_of(name))
