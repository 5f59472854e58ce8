"""Splitting prose into sentences, so that one can be left out whole."""

import re
from collections.abc import Iterator

# Bracketed text is passed over, so that nothing inside it ends a sentence; "(Like this.)" ends one as a whole.
_MARK = re.compile(
    r"""\[\[[^\[\]\n]*\]\] | `[^`\n]*` | \((?![^()\n]*[.!?]\))[^()\n]*\)
    | (?P<end> \((?:[^()\n]*[.!?])\)\s+ | [.!?]["'”’]*\s+ | [。\uff01\uff1f]\s* | \n\s* )""",
    re.VERBOSE,
)
_ABBREVIATION = re.compile(
    r"(?:\b[^\W\d]\. ?[^\W\d]|\b(?:eg|ie|vs|cf|viz|incl|excl|esp|approx|resp|ex|ej|bzw|ggf|vgl|np|напр|mrs?|dr))\.$",
    re.IGNORECASE,
)
_START_OF_ONE = re.compile(r"(?<![^\s(])[^\W\d]\. [^\W\d]\.")
_ITEM_NUMBER = re.compile(r"\s*\d{1,3}\.")
_NEW_ITEM = re.compile(r"[-*•#]|\d{1,3}[.)]\s|[\w-]{1,40}:\s")
_LONGEST_ABBREVIATION = 12


def sentences(text: str) -> Iterator[str]:
    """Each with the space after it, so that together they are the text."""
    start = 0
    for mark in _MARK.finditer(text):
        if mark["end"] and _ends_one(text, start, mark):
            yield text[start : mark.end()]
            start = mark.end()
    if start < len(text):
        yield text[start:]


def _ends_one(text: str, start: int, mark: re.Match[str]) -> bool:
    at, following = mark.start(), text[mark.end() : mark.end() + 50]
    if mark[0].count("\n") > 1 or ("\n" in mark[0] and _NEW_ITEM.match(following)):
        return True
    before = text[max(start, at - _LONGEST_ABBREVIATION) : at + 1]
    if mark[0].startswith("\n"):  # A line may have been wrapped in the middle of a sentence.
        return not (before.rstrip().endswith(",") or following[:1].islower() or following.startswith("[["))
    if _ABBREVIATION.search(before) or _START_OF_ONE.match(text, max(at - 1, 0)):
        return False
    if mark[0].startswith("(") or before.endswith(("etc.", "...")):
        return not following[:1].islower()
    return not _ITEM_NUMBER.fullmatch(text, start, at + 1)
