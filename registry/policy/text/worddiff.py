"""The difference between two texts, word by word."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from itertools import groupby
from typing import Literal

Kind = Literal["same", "removed", "added"]
Piece = tuple[Kind, str]

# Thai, Japanese and Chinese put no spaces between words, so each of their characters stands alone.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = re.compile(rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f])+|\n|[^\S\n]+|.(?:[\ufe0f\U0001f3fb-\U0001f3ff]|\u200d.)*")
# The comparisons that one diff may spend. Once they are gone, a changed passage is shown as replaced whole.
_EFFORT = 3_000_000
_SHORT_TEXT = 2000


def word_diff(before: str, after: str) -> list[Piece]:
    """Pieces in reading order. Without the added ones they spell `before`; without the removed ones, `after`."""
    differ = _Differ()
    if len(before) + len(after) <= _SHORT_TEXT and before.count("\n") < 3:
        return _tidied(list(differ.words(before, after)))
    pieces: list[Piece] = []
    for same, old, new in differ.runs(before.splitlines(keepends=True), after.splitlines(keepends=True)):
        pieces += [("same", old)] if same else differ.words(old, new)
    return _tidied(pieces)


class _Matcher(SequenceMatcher[str]):
    """difflib is cubic at worst, so each search for a match is paid for before it runs."""

    def __init__(self, old: list[str], new: list[str], differ: "_Differ") -> None:
        counts = Counter(new)
        super().__init__(None, old, new, autojunk=sum(counts[token] for token in old) > _EFFORT // 20)
        self.old, self.differ = old, differ

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        places: dict[str, list[int]] = vars(self)["b2j"]
        self.differ.effort -= sum(4 + len(places.get(token, ())) for token in self.old[alo:ahi])
        if self.differ.effort < 0:
            return Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


class _Differ:
    def __init__(self) -> None:
        self.effort = _EFFORT

    def words(self, before: str, after: str) -> Iterator[Piece]:
        for same, old, new in self.runs(_WORD.findall(before), _WORD.findall(after)):
            yield "same" if same else "removed", old
            if not same:
                yield "added", new

    def runs(self, old: list[str], new: list[str]) -> Iterator[tuple[bool, str, str]]:
        head = _common(old, new)
        tail = _common(old[head:][::-1], new[head:][::-1])
        start, end = "".join(old[:head]), "".join(old[len(old) - tail :])
        old, new = old[head : len(old) - tail], new[head : len(new) - tail]
        yield True, start, start
        for tag, old_from, old_to, new_from, new_to in _Matcher(old, new, self).get_opcodes():
            yield tag == "equal", "".join(old[old_from:old_to]), "".join(new[new_from:new_to])
        yield True, end, end


def _common(old: list[str], new: list[str]) -> int:
    differing = (index for index, (left, right) in enumerate(zip(old, new, strict=False)) if left != right)
    return next(differing, min(len(old), len(new)))


def _tidied(pieces: list[Piece]) -> list[Piece]:
    """Join changes that only a space separates, so that a rewritten phrase reads as one."""
    pieces = [piece for piece in pieces if piece[1]]
    spread: list[Piece] = []
    for index, (kind, text) in enumerate(pieces):
        between = 0 < index < len(pieces) - 1 and "same" not in (pieces[index - 1][0], pieces[index + 1][0])
        spread += [("removed", text), ("added", text)] if kind == "same" and text == " " and between else [(kind, text)]
    tidy: list[Piece] = []
    kinds: tuple[Kind, ...] = ("same", "removed", "added")
    for _, group in groupby(spread, key=lambda piece: piece[0] == "same"):
        run = list(group)
        tidy += [(kind, text) for kind in kinds if (text := "".join(part for k, part in run if k == kind))]
    return tidy
