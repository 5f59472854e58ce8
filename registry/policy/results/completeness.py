"""Whether an upstream's answer is all that there is, and the record of what is missing behind an answer of ours."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from registry.policy.results.rows import tables_in
from registry.policy.text.jsontext import Json, dumps, loads


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_POSITIONS = _names(
    "page pagenumber pageno offset skip cursor startcursor after pagetoken nexttoken startindex startat "
    "continuationtoken"
)
_SIZES = _names("limit perpage pagesize maxresults first top")
_HAS_MORE = _names("hasmore hasnext hasnextpage moreavailable")
_IS_LAST = _names("islast islastpage")
_IS_CUT = _names("truncated istruncated incompleteresults")
_NEXT = _names("nextcursor nextpage nextpagetoken nexttoken nextlink odatanextlink nextpageurl nextoffset")
_TOTALS = _names("totalcount totalitems totalresults totalsize odatacount")
_COUNTS = _names("total count")
_AROUND_ROWS = _COUNTS | _names("size next previous prev more links meta pagination paging pageinfo totalpages ok")
_PAGING_FIELDS = _POSITIONS | _SIZES | _HAS_MORE | _IS_LAST | _IS_CUT | _NEXT | _TOTALS | _AROUND_ROWS

_A_PART = r"\bshowing (?:\w+ ){0,2}(?:\d+ ?- ?)?(\d+) (?:\w+ ){0,2}of (?!\1\b)\d|\bpage (\d+) of (?!\2\b)\d"
_SAYS_A_PART = re.compile(_A_PART, re.IGNORECASE)
_SAYS_MORE = re.compile(
    r"(?<!no )\bmore (?:\w+ ){0,2}(?:follow|available|remain)|(?<!no )\bnext page\b|(?<!not )\btruncated\b"
    rf"|\band \d+ more\b|\bnext[ _]?cursor: (?!null\b|none\b)\S|{_A_PART}",
    re.IGNORECASE,
)
_TOTAL_HEADER = re.compile(r"^(?:(?:x-)?total(?:-count)?: |content-range: [^\n/]*/)(\d{1,15})$", re.MULTILINE)
_LAST_HEADER = re.compile(r"^(?:link: |(?:x-)?has-?more: false)", re.MULTILINE)
OF_THE_LIST = "Of the list: "
"""Opens our own note of the paging fields that stood around rows in another form, each under its dotted path."""
_PAGING_CUE = re.compile(r"next|more|total|cursor|page|truncat|remain|incomplete|continu|omitted|offset|\d of \d")
_PAGING_WORDS = _names(
    "a again all and are at available by call continue count cursor entries false fetch first follow for found from "
    "get has in incomplete index is items last left limit list lines matches more next no none not null of offset "
    "omitted on only output page pages pass per records remain remaining response result results returned rows see "
    "set showing shown size start the there this to token tool total true truncated use was were with"
)
_NOT_WORDS = re.compile(
    r"(?i:cursor|(?:page|next|continuation)[ _]?token)[\"'`*]*+ ?[:=][ *]*+\S++"
    r"|(?:(?<=\bmore )|(?<=\bof )\d++ )[a-z]++(?<=s)\b"
)
"""A cursor's value, and what is counted, as in "2 of 40 employees"."""
_LONGEST_NOTE = 10_000
_LAST_WORDS = 300
_MAX_SAID = 8


class Gaps:
    """What is missing behind one answer. Whatever reads only a part adds a sentence, and the agent is told."""

    def __init__(self) -> None:
        self._open: dict[Hashable, str] = {}
        self.are_told = False
        """The answer's own data says them, so it needs no notice."""

    def add(self, sentence: str, *, key: Hashable = None) -> None:
        self._open[key or sentence] = sentence

    def add_partial(self, tool: str, why: str, *, key: Hashable = None) -> None:
        self.add(f"An answer of {tool} is partial: {why}", key=key)

    def close(self, key: Hashable) -> None:
        """A later call fetched what was missing."""
        self._open.pop(key, None)

    def __bool__(self) -> bool:
        return bool(self._open)

    def __str__(self) -> str:
        """The last one is always said, since it may tell how to go on."""
        said = [
            text if count == 1 else f"{text} ({count:,} times.)" for text, count in Counter(self._open.values()).items()
        ]
        if len(said) > _MAX_SAID:
            said[_MAX_SAID - 1 : -1] = [f"There are {len(said) - _MAX_SAID:,} more gaps."]
        return " ".join(said)


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())


def is_about_paging(field: str) -> bool:
    return _plain(field) in _PAGING_FIELDS


def is_paging_note(block: Json) -> bool:
    """What we write beside an HTTP API's answer, from its headers."""
    return str(block.get("text")).startswith(("This is one page", "This may be one page"))


def said_of_paging(text: str) -> str:
    """The sentences that hold nothing but numbers, a cursor and the words in which paging is told."""
    if text.startswith(OF_THE_LIST):
        with suppress(ValueError, AttributeError):
            fields = loads(text[len(OF_THE_LIST) :]).items()
            kept = {path: it for path, it in fields if is_about_paging(path.rpartition(".")[2])}
            kept |= {path: said for path, it in fields if path == "note" and (said := said_of_paging(str(it)))}
            return OF_THE_LIST + dumps(kept) if kept else ""
    return " ".join(filter(_is_only_of_paging, map(str.strip, re.split(r"\n|(?<=[.!]) ", text))))


def _is_only_of_paging(sentence: str) -> bool:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _NOT_WORDS.sub(" ", sentence)).lower())
    return bool(_PAGING_CUE.search(sentence.lower())) and _PAGING_WORDS.issuperset(words)


def without_paging(arguments: Json) -> Json:
    """What the pages of one list have in common."""
    return {name: value for name, value in arguments.items() if _plain(name) not in _POSITIONS | _SIZES}


def more_follows(result: Json, data: Any, arguments: Json) -> bool | None:
    """What the upstream says, in its data or beside it, of more than it sent. None if it says nothing."""
    is_first = not any(_is_past_the_start(_plain(name), value) for name, value in arguments.items())
    signs: list[bool] = []
    for note in _notes(result):
        if note.startswith(OF_THE_LIST):
            with suppress(ValueError, AttributeError):
                fields = {path.rpartition(".")[2]: it for path, it in loads(note[len(OF_THE_LIST) :]).items()}
                note = str(fields.pop("note", ""))
                signs += _signs(fields, _row_count(data) if is_first else None)
        elif note.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                signs += _signs(loads(note), None)
                continue
        if _SAYS_MORE.search(note):
            signs.append(True)
        if is_first and (total := _TOTAL_HEADER.search(note)) and (count := _row_count(data)) is not None:
            signs.append(int(total[1]) > count)
        if _LAST_HEADER.search(note):
            signs.append(False)
    signs += _signs(data, _row_count(data) if is_first else None)
    return any(signs) if signs else None


def fills_a_page(data: Any, parameters: dict[str, Json], arguments: Json) -> bool:
    """For an upstream that pages without a word: as many rows as were asked for, or as pages usually hold."""
    paging = {name: _plain(name) for name in parameters if _plain(name) in _POSITIONS | _SIZES}
    if not paging or not (count := _row_count(data)):
        return False
    sizes = [arguments.get(name, parameters[name].get("default")) for name, plain in paging.items() if plain in _SIZES]
    return count in sizes or (count >= 10 and count % 5 == 0)


def _is_past_the_start(name: str, value: Any) -> bool:
    return name in _POSITIONS and bool(value) and not (name.startswith("page") and str(value) == "1")


def _row_count(data: Any) -> int | None:
    if isinstance(data, list):
        return len(data)
    lists = [len(value) for value in data.values() if isinstance(value, list)] if isinstance(data, dict) else []
    return max(lists or [len(table.rows) for table in tables_in(data)], default=None)


def _notes(result: Json) -> Iterator[str]:
    """The text beside the first block, and if that one is prose, its last line and a count in its first."""
    texts = [it["text"] for it in result.get("content", ()) if isinstance(it, dict) and isinstance(it.get("text"), str)]
    if texts and not texts[0].lstrip().startswith(("{", "[")):
        yield texts[0][-_LAST_WORDS:].rstrip().rpartition("\n")[2]
        if count := _SAYS_A_PART.search(texts[0][:_LAST_WORDS].lstrip().partition("\n")[0]):
            yield count[0]
    yield from (text for text in texts[1:][-2:] if len(text) <= _LONGEST_NOTE)


def _signs(data: Any, count: int | None, depth: int = 3) -> Iterator[bool]:
    if not isinstance(data, dict) or depth < 0:
        return
    # In a record, `total` may be a price and `next` another record.
    only_wraps = all(isinstance(value, list | dict) or is_about_paging(name) for name, value in data.items())
    for field, value in data.items():
        name = _plain(field)
        if isinstance(value, dict):
            yield from _signs(value, count, depth - 1)
        elif isinstance(value, bool):
            if name in _HAS_MORE or (name in _IS_CUT and value) or (only_wraps and name == "more"):
                yield value
            elif name in _IS_LAST:
                yield not value
        elif name in _NEXT or (only_wraps and name == "next"):
            yield bool(value)
        elif isinstance(value, int) and count is not None and (name in _TOTALS or (only_wraps and name in _COUNTS)):
            yield value > count
