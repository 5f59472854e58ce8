"""Reading on in a result that was cut, or searching it: the tool that does so, and the pages that it gives."""

import json
import re

from registry.policy.results.notices import with_notice
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.text.tokens import count_tokens
from registry.policy.tools.builtins import built_in_tool

KEPT_MINUTES = 60
MAX_KEPT_CHARACTERS = 4_000_000
_SMALLEST_PAGE = 200
"""In tokens. A page under a smaller cap would be little but its notice."""
_NOTICE_TOKENS = 90
_AROUND_A_MATCH = 120

READ_RESULT = built_in_tool(
    "read_result",
    "Reads on in a result that was cut, or searches all of it, without running its tool again.",
    {
        "id": {"type": "string", "description": "From the notice of the cut.", "maxLength": 100},
        "offset": {"type": "integer", "description": "The character to start at.", "minimum": 0, "default": 0},
        "search": {
            "type": "string",
            "description": "Gives only the places that have this exact text, in any letter case.",
            "minLength": 1,
            "maxLength": 200,
        },
    },
    required=["id"],
)


def how_to_read_on(result_id: str, offset: int, *, brief: bool = False) -> str:
    call = f"{READ_RESULT.name} with {dumps({'id': result_id, 'offset': offset})}"
    if brief:
        return f"To read on, call {call}."
    return f"To read on, call {call}; to find something, give it `search` instead of `offset`."


def page_of(text: str, result_id: str, offset: int, *, length: int, max_tokens: int) -> Json:
    """`length` is that of the whole result, of which `text` may be only the part that was kept."""
    room = _room(max_tokens)
    page = text[offset : offset + 8 * room]
    while (tokens := count_tokens(storable(page))) > room:
        page = page[: len(page) * room * 49 // (tokens * 50)]
    if offset + len(page) < len(text) and (line_end := page.rfind("\n", len(page) * 4 // 5)) > 0:
        page = page[: line_end + 1]
    end = offset + len(page)
    if end < len(text):
        closing = how_to_read_on(result_id, end, brief=True)
    else:
        closing = _not_kept(text, length) or "That is the end."
    return _told(page, f"Characters {offset:,} to {end:,} of {length:,}. {closing}")


def matches_in(text: str, search: str, offset: int, *, length: int, max_tokens: int) -> Json:
    # A cut shows JSON's \u escapes as the characters that they spell, so those are what an agent searches for.
    cases = (search, search.lower(), search.upper(), search.title())
    spellings = {_folded(it) for it in (search, *(_escaped(case) for case in cases if len(case) == len(search)))}
    folded, wanted = _folded(text), re.compile("|".join(map(re.escape, sorted(spellings))))
    room, start = _room(max_tokens), offset
    lines: list[str] = []
    while match := wanted.search(folded, start):
        first, last = _around(text, *match.span(), not_before=start)
        line = f"[offset {first}] {text[first:last]}"
        room -= count_tokens(storable(line)) + 1
        if room < 0 and lines:
            break
        lines.append(line)
        # A match that begins in this excerpt and ends after it belongs to the next one.
        start = max(match.end(), last - max(map(len, spellings)) + 1)
    count = sum(folded.count(it, offset) for it in spellings)
    where = f" from offset {offset}" if offset else ""
    said = [f"{count:,} {'match' if count == 1 else 'matches'}{where} in {len(text):,} characters."]
    said += [f"Not all are shown: search again with `offset` {start}."] if match else []
    said += ["To read at a place, give its `offset` and no `search`."] if lines else []
    return _told("\n".join(lines), " ".join(filter(None, [*said, _not_kept(text, length)])))


def _room(max_tokens: int) -> int:
    return max(max_tokens, _SMALLEST_PAGE) - _NOTICE_TOKENS


def _escaped(text: str) -> str:
    return "".join(it if it.isascii() else json.dumps(it)[1:-1] for it in text)


def _folded(text: str) -> str:
    """As long as the text itself, so that places agree. Only İ grows in lower case."""
    return text.replace("İ", "i").lower().replace("ς", "σ")  # noqa: RUF001


def _around(text: str, start: int, end: int, *, not_before: int) -> tuple[int, int]:
    """The match's line, or of a long line the part that is near."""
    earliest, latest = max(start - _AROUND_A_MATCH, not_before), min(end + _AROUND_A_MATCH, len(text))
    line_end = text.find("\n", end, latest)
    return max(text.rfind("\n", earliest, start) + 1, earliest), latest if line_end < 0 else line_end


def _not_kept(text: str, length: int) -> str:
    lost = length - len(text)
    return f"The last {lost:,} characters were too many to keep: ask the tool for less." if lost else ""


def _told(text: str, notice: str) -> Json:
    return with_notice({"content": [{"type": "text", "text": text}] if text else []}, f"[{notice}]")
