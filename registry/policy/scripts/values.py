"""Values on their way into a script and out of it."""

import math
import re
from datetime import date, time, timedelta
from typing import Any

from registry.policy.results.notices import without_notice
from registry.policy.results.rows import data_of
from registry.policy.text.jsontext import MAX_DEPTH, Json, dumps, loads, storable

_PER_VALUE = 8
"""What any value counts for, beside its text."""
_MOST_BITS = 4096
# The sandbox hands over what has no place outside it as the text that would be printed for it.
_NOT_AWAITED = re.compile(r"<coroutine [^\n]{1,100}>|<gather[^\n]{0,100}>")
_LAZY = re.compile(r"dict_(?:keys|values|items)\(\[.*\]\)|range\(-?\d+, -?\d+(?:, -?\d+)?\)|<[\w.]+ object[^\n]{0,80}>")


def value_of(result: Json) -> Any:
    """What `call` gives: the structured content, else the JSON that the text spells, else the text."""
    if (structured := without_notice(result.get("structuredContent"))) is not None:
        return structured
    if (data := data_of(result)) is not None:
        return data
    if links := _links_in(result):
        return links
    text = "\n".join(it for it in map(_text_in, result.get("content") or ()) if it is not None)
    try:
        return loads(text)
    except ValueError:
        return text


def _text_in(block: Any) -> str | None:
    holder = block.get("resource", block) if isinstance(block, dict) else None
    text = holder.get("text") if isinstance(holder, dict) else None
    return text if isinstance(text, str) else None


def _links_in(result: Json) -> list[Json]:
    """A list may come as a resource link for each row, with at most a line of text above them."""
    blocks = [it for it in result.get("content") or () if isinstance(it, dict)]
    links = [it for it in blocks if it.get("type") == "resource_link"]
    texts = [text.strip() for text in map(_text_in, blocks) if text is not None]
    if texts and (len(links) < 2 or len(texts) > 1 or "\n" in texts[0]):
        return []
    return [{name: value for name, value in it.items() if name not in ("type", "_meta")} for it in links]


def is_only_media(result: Json) -> bool:
    blocks = result.get("content") or ()
    has_data = result.get("structuredContent") is not None or _links_in(result)
    return bool(blocks) and not has_data and all(_text_in(it) is None for it in blocks)


def result_of(value: Any) -> Json:
    content = [{"type": "text", "text": value if isinstance(value, str) else dumps(value)}]
    return {"content": content, "structuredContent": value} if isinstance(value, dict) else {"content": content}


def as_json(value: Any, limit: int) -> Any:
    """A script's value as JSON holds it. Raises ValueError for what it cannot hold, or past about `limit` characters.

    It counts as it goes: a list that holds another twice, forty levels deep, is small until it is written out.
    """
    left = limit

    def copied(value: Any, depth: int) -> Any:
        nonlocal left
        left -= _PER_VALUE + (len(value) if isinstance(value, str | bytes) else 0)
        if left < 0:
            raise ValueError(f"it is longer than {limit:,} characters. Keep only the rows and fields that are needed")
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
        if isinstance(value, dict):
            return {_name(copied(name, depth + 1)): copied(it, depth + 1) for name, it in value.items()}
        if isinstance(value, list | tuple):
            return [copied(it, depth + 1) for it in value]
        if isinstance(value, set | frozenset):
            return sorted((copied(it, depth + 1) for it in value), key=_order)
        return _scalar(value)

    return copied(value, 0)


def _name(key: Any) -> str:
    return key if isinstance(key, str) else dumps(key)


def _order(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (math.inf, _name(value))


def _scalar(value: Any) -> Any:
    if isinstance(value, str):
        if _NOT_AWAITED.fullmatch(value):
            raise ValueError("it holds a call that was not awaited. Put `await` before it")
        if _LAZY.fullmatch(value):
            raise ValueError(f"it holds {storable(value, 40)}. Put list(...) around that")
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(value)
    if (isinstance(value, float) and not math.isfinite(value)) or (
        isinstance(value, int) and value.bit_length() > _MOST_BITS
    ):
        raise ValueError("it holds a number that JSON cannot carry")
    if value is None or isinstance(value, int | float):
        return value
    kind = getattr(value, "name", type(value).__name__)
    raise ValueError(f"it holds a {kind}, which is not JSON. Use text, numbers, lists and dicts")
