"""Lists with no header: blocks of `key: value`, a line of such pairs for each row, and plain lines."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from registry.policy.results.forms.found import LINE, VALUE, Found, is_elision, others
from registry.policy.text.jsontext import Json

_BULLET = re.compile(r"\s*+(?:[-*+•·▪◦]|\d{1,6}[.)])\s++")
_HEADING = re.compile(r"#{1,6} ++")
_PAIR = re.compile(r"[^\w\s*]{0,3}+ ?\**+([^\W\d][\w ./()-]{0,39}?)\**+ *+:(?:\*\*)?(?:\s++(.*)|$)")
_INLINE_KEY = re.compile(
    r"(?:^|[,;|(\t] *+| - |  )\**+([^\W\d][\w ]{0,24}?)\**+:\**+ |(?:^|[ ,;(])([^\W\d][\w.]{0,40})="
)
_NEXT_KEY = re.compile(r" \| \**+([^\W\d][\w ]{0,24}?)\**+:\**+(?: |$)")
_TAGGED = re.compile(r"\[([A-Za-z]{1,12})\] ++(.+)")
_PATH = re.compile(r"/|[A-Za-z]:\\")
_LINK = re.compile(r"\[([^\[\]]{1,300})\]\(([^()\s]{1,2000})[^()]{0,200}\)")
_DIVIDER = re.compile(r"[-=_*─━~`]{3,}\w{0,10}")
_ABOUT_THE_LIST = re.compile(
    r"(?i)[(\[]?(?:(?:found|showing|listing|total:?|page|retrieved) \d|\d+ (?:\w+ ){1,2}(?:found|total|returned)"
    r"|\d+ (?:rows?|results?|items?)\b|\.\.\.|…|contents of \S+:|query ok\b|executed in \d)"
)
_ELIDED_COLUMNS = re.compile(r"  .*\w  \.\.\. +\w")
_NOTHING = re.compile(
    r"(?i)\W*(?:none|null|empty(?: \w+){0,2}|nothing(?: \w+){0,2}"
    r"|(?:found |there (?:are|is) )?(?:no|0)(?: [\w()]+){0,2}"
    r"(?:(?: were| was)? (?:found|match\w*|returned|available|exists?|yet)\b.*)?"
    r"|.*\b(?:is empty|no \w+ (?:found|returned)))\W*"
)
_A_REFUSAL = re.compile(r"(?i)access|permission|\bsuch\b|connection|credential|token|response|longer|error")
_FARTHEST = 20_000
_Pair = tuple[str, str]
TITLE = "heading"
"""The field for the line that opens a block, where that line is no pair."""


def says_nothing(text: str) -> bool:
    """How servers put an empty list: with no text, a heading alone, or "No results"."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return len(lines) <= 2 and all(
        len(line) < 200 and (_is_a_title(line) or line in ("[]", "{}", "()") or _says_none(line)) for line in lines
    )


def _is_a_title(line: str) -> bool:
    return line.endswith(":") and not _TAGGED.match(line) and not _PATH.match(line)


def _says_none(line: str) -> bool:
    return bool(_NOTHING.fullmatch(line)) and not _A_REFUSAL.search(line) and line.lower() not in ("0", "no")


def _unbulleted(line: str) -> str:
    marker = _BULLET.match(line) or _HEADING.match(line)
    return line[marker.end() :].strip() if marker else line.strip()


def _bare(value: str) -> str:
    value = value.strip()
    marked = re.fullmatch(r"\*\*([^*]+)\*\*|`([^`]+)`|\"([^\"]+)\"|'([^']+)'", value)
    return marked[marked.lastindex or 0] if marked else value


def _pair(line: str) -> tuple[str, str] | None:
    found = _PAIR.match(_unbulleted(line))
    return (found[1].strip(), _bare(found[2] or "")) if found and found[1].count(" ") <= 3 else None


def record(text: str) -> Json:
    """The pairs of one block, wherever they are in it. The first of a key counts."""
    return dict(reversed([pair for pair in map(_pair, text.splitlines()) if pair and pair[1]]))


def blocks(text: str) -> Iterator[Found]:
    """A block starts at the first key that repeats, or at the heading that always stands before that key."""
    lines = _one_pair_each(text.splitlines())
    pairs = [_pair(line) for line in lines]
    counts = Counter(pair[0] for pair in pairs if pair and pair[1])
    most = max(counts.values(), default=0)
    # A key that half of the blocks have is their own; a rarer one is a heading's, or a line of some message.
    own = {key for key, count in counts.items() if 2 * count > most or count > 1}
    if not own or (most == 1 and len(own) < 2):
        return
    first = next(key for key, count in counts.items() if 4 * count >= 3 * most)
    starts = [at for at, pair in enumerate(pairs) if pair and pair[0] == first]
    filled = [at for at, line in enumerate(lines) if line.strip() and not _DIVIDER.fullmatch(line.strip())]
    before = dict(zip(filled[1:], filled, strict=False))
    headings = [before.get(at) for at in starts]
    keys = own if most > 1 else set()
    if are_headed := all(at is not None and _is_heading(lines[at], pairs[at], keys) for at in headings):
        starts = [at for at in headings if at is not None]
    else:
        starts = _from_their_tops(starts, lines, pairs)
    rows: list[Json] = []
    used, opens, key = [], set(starts), ""
    merged = _merged(starts, lines, pairs)
    strays = [lines[at] for at in sorted(merged) if pairs[at]]
    for at in (at for at in filled if at >= starts[0] and at not in merged):
        pair = pairs[at]
        if at in opens:
            rows.append({})
        if at in opens and are_headed:
            rows[-1][key := TITLE] = _bare(_unbulleted(lines[at]))
        elif at > starts[-1] and not (pair and pair[0] in own) and not lines[at - 1].strip() and lines[at][0] != " ":
            break  # What follows the last block is about the list.
        elif pair and pair[0] not in rows[-1]:
            rows[-1][key := pair[0]] = pair[1]
        else:
            rows[-1][key] = f"{rows[-1][key]}\n{lines[at].strip()}".strip()
        used.append(at)
    blank = set(range(len(lines))).difference(filled)
    yield Found("blocks", rows, others(lines, [*used, *blank]), strays=strays)


def _one_pair_each(lines: list[str]) -> list[str]:
    """`Path: a | Size: 1` is two pairs if every line of `Path` goes on so. Otherwise the bar is part of a value."""
    if not any(map(_NEXT_KEY.search, lines)):
        return lines
    keys = [pair and pair[0] for pair in map(_pair, lines)]
    later = [{it[1]: it.start() for it in _NEXT_KEY.finditer(line)} for line in lines]
    shared: dict[object, set[str]] = {}
    for key, starts in zip(keys, later, strict=True):
        shared[key] = shared.get(key, set(starts)).intersection(starts) if key else set()
    parted = []
    for line, key, starts in zip(lines, keys, later, strict=True):
        edges = [0, *sorted(starts[name] for name in shared[key]), len(line)]
        first, *rest = (line[start:end] for start, end in pairwise(edges))
        parted += [first, *(" " * _indent(line) + part.removeprefix(" | ") for part in rest)]
    return parted


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _from_their_tops(starts: list[int], lines: list[str], pairs: list[_Pair | None]) -> list[int]:
    """Where each block is a paragraph, some may open with a key that others lack."""
    tops: list[int] = []
    for earlier, top in pairwise([-1, *starts]):
        while top and (pair := pairs[top - 1]) and pair[1]:
            top -= 1
            if top == earlier:
                return starts
        tops.append(top)
    if len(tops) < 2 or any(lines[top - 1].strip() and not _DIVIDER.fullmatch(lines[top - 1]) for top in tops[1:]):
        return starts
    # What stands above the first block may be about the list, unless another block has that key too.
    later = {pair[0] for pair in pairs[starts[0] :] if pair}
    top = next(at for at in range(tops[0], starts[0] + 1) if (pair := pairs[at]) and pair[0] in later)
    return [top, *tops[1:]]


def _merged(starts: list[int], lines: list[str], pairs: list[_Pair | None]) -> set[int]:
    """The lines of blocks that lack the first key: from where a block's opening keys come again, to the next start.

    Only keys of the blocks themselves count: not those that few have, or that are indented as no block begins.
    """
    keys = [pair and (pair[0], _indent(line)) for line, pair in zip(lines, pairs, strict=True)]
    found: set[int] = set()
    spans = list(pairwise([*starts, len(lines)]))
    holders = Counter(key for start, end in spans for key in set(keys[start:end]))
    for start, end in spans:
        indents = [key[1] for key in keys[start:end] if key][:2]
        opening: set[object] = set()
        paragraph = None
        for at in range(start, end):
            if opening and not lines[at - 1].strip():
                paragraph = at
            if keys[at] in opening and keys[at] != keys[at - 1]:
                found.update(range(paragraph or at, end))
                break
            if (key := keys[at]) and paragraph is None and key[1] in indents and 2 * holders[key] > len(spans):
                opening.add(key)
    if starts[0] and keys[starts[0] - 1] and keys[starts[0] - 1] in keys[starts[0] :]:
        found.add(starts[0] - 1)
    return found


def _is_heading(line: str, pair: tuple[str, str] | None, own: set[str]) -> bool:
    if pair and pair[0] in own:
        return False
    return bool(_HEADING.match(line) or _BULLET.match(line)) or not (line.endswith(":") and not own)


def pairs_in_lines(text: str) -> Iterator[Found]:
    """`id=1 name=Ada`, `ID: 1 | Name: Ada`, or `Ada (ID: 1, Role: admin)`."""
    lines = text.splitlines()
    read = {at: row for at, line in enumerate(lines) if len(line) < 5000 and (row := _inline(line))}
    rows = {at: row for at, row in read.items() if len(row) > 1}
    counts = Counter(key for row in rows.values() for key in row)
    if not rows or sum(2 * count > len(rows) for count in counts.values()) < 2:
        return
    if 2 * len(rows) >= sum(bool(line.strip()) for line in lines):
        firsts = {next(iter(row)) for row in rows.values()}
        rows = {at: row for at, row in read.items() if at in rows or row.keys() == firsts}
        yield Found("pairs", list(rows.values()), others(lines, rows))


def _inline(line: str) -> Json:
    line = _unbulleted(line)
    if not (keys := list(_INLINE_KEY.finditer(line))):
        return {}
    row = {TITLE: _bare(opening)} if (opening := line[: keys[0].start()].strip()) else {}
    for key, end in zip(keys, [*(key.start() for key in keys[1:]), len(line)], strict=True):
        value = line[key.end() : end].strip(" ,;|")
        row[key[1] or key[2]] = _bare(value[:-1] if value.endswith(")") and "(" not in value else value)
    return row


def plain_lines(text: str) -> Iterator[Found]:
    lines = text.splitlines()
    filled = [at for at, line in enumerate(lines) if line.strip() and not _DIVIDER.fullmatch(line.strip())]
    plain = {at for at in filled if not is_about_the_list(lines[at].strip())}
    items = [at for at in filled if at in plain or ({at - 1, at + 1} <= plain and _is_an_item_too(lines, at))]
    folders = {at for at in items if lines[at].endswith(":") and _PATH.match(lines[at])}
    if (names := [at for at in items if at not in folders]) and not any(_PATH.match(lines[at]) for at in names):
        items = names  # Above bare names, as `ls -R` prints it, a path with a colon is a title.
    # Where most lines have a mark, the others are a title or a footer. One star marks the current branch.
    for mark in (_TAGGED.match, _BULLET.match):
        marked = [at for at in items if mark(lines[at])]
        if 2 * len(marked) >= len(items) and not (len(marked) == 1 < len(items) and lines[marked[0]][0] == "*"):
            items = marked
    dotted = (line for line in lines if is_elision(*line.split()) or _ELIDED_COLUMNS.match(line))
    strays = [line for line in dotted if line != ".."]  # The parent folder, as `ls -a` prints it.
    if len(items) == 1 and (values := _enumerated(lines[items[0]])):
        yield Found("lines", [{LINE: value} for value in values], others(lines, items), strays=strays)
    elif items:
        rows = [_line(_unbulleted(lines[at])) for at in items]
        yield Found("lines", rows, others(lines, items), strays=strays)


def _is_an_item_too(lines: list[str], at: int) -> bool:
    """Between two items, "10 items to buy" is a third. So is "- Todo:", unless more is listed under it."""
    line = lines[at].strip()
    if _BULLET.match(line):
        return _indent(lines[at + 1]) <= _indent(lines[at])
    return not (_is_a_title(line) or _HEADING.match(line) or line.startswith(("...", "…")))


def is_about_the_list(line: str) -> bool:
    return _is_a_title(line) or bool(_HEADING.match(line) or _ABOUT_THE_LIST.match(line))


def _enumerated(line: str) -> list[str]:
    """The items of "Tables: a, b, c"."""
    if _TAGGED.match(line) or line.startswith("/"):
        return []  # One file, with commas in its name.
    values = [_bare(value) for value in line.rpartition(": ")[2].removesuffix(".").split(",")]
    return values if len(values) > 2 and all(value and value.count(" ") < 3 for value in values) else []


def _line(text: str) -> Json:
    if tagged := _TAGGED.fullmatch(text):
        return {"kind": tagged[1], "name": tagged[2]}
    link = _LINK.search(text)
    return {LINE: _LINK.sub(r"\1", text, count=1), "href": link[2]} if link else {LINE: _bare(text)}


def unmatched(text: str, rows: Sequence[Json]) -> list[str]:
    """The lines that begin as the rows' own lines do, with the same indent and mark, and yet gave no row."""
    taken = {line.strip() for row in rows for line in row.get(LINE, "").splitlines()}
    lines = [line for line in text.splitlines() if line.strip() and not _DIVIDER.fullmatch(line.strip())]
    marks = {line: "".join(re.findall(r"^\s*+(?:[^\w\s]{1,4} )?", line)) for line in lines}
    own = {mark for line, mark in marks.items() if line.strip() in taken}
    are_all_placed = all(LINE in row for row in rows)
    is_telling = are_all_placed and len(own) == 1 and own != {""}
    return [line.strip() for line, mark in marks.items() if is_telling and mark in own and line.strip() not in taken]


def matches(text: str, values: Sequence[str]) -> Found:
    """A row for each value, in the text's order, with the text that is its alone: its paragraph, or else its line."""
    starts, at = [], 0
    for value in values:
        whole = re.compile(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])").search(text, at, at + _FARTHEST)
        starts.append(whole.start() if whole else max(text.find(value, at, at + _FARTHEST), at))
        at = starts[-1] + len(value)
    rows: list[Json] = [{VALUE: value} for value in values]
    for divider in ("\n", r"\n[ \t]*+\n"):
        edges = [0, *(found.end() for found in re.finditer(divider, text)), len(text) + 1]
        places = [min(bisect_right(edges, start), len(edges) - 1) for start in starts]
        counts = Counter(places)
        for row, place in zip(rows, places, strict=True):
            if counts[place] == 1 and row[VALUE] in (own := text[edges[place - 1] : edges[place]].strip()):
                row[LINE] = own
    merged: dict[str, Json] = {}
    for row in rows:
        if (
            (first := merged.setdefault(row[VALUE], row)) is not row
            and LINE in row
            and len(first.get(LINE, "")) < _FARTHEST
        ):
            first[LINE] = f"{first.get(LINE, '')}\n{row[LINE]}".strip()
    return Found("pattern", list(merged.values()))
