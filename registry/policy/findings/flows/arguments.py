"""A call's arguments as text to compare: which question they ask, and which page of it."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.naming import CURSOR, OFFSET, is_paging, turns_the_page

Path = tuple[str | int, ...]
PAGE_IN_TEXT = re.compile(r"(?i)[?& ]?\b(offset|skip|page)[-=_/ ]?(\d{1,9})\b")
"""Paging inside SQL or an address."""
_WORD = re.compile(r"[^\W_]+")
_HASH = re.compile(r"\b[0-9a-f]{7}(?=[0-9a-f])")
_NUMBERS = re.compile(r"(?<!\d)\d++(?:[.-]\d++)++")
_COMMENTS = r"\s*+(?:(?:--[^\n]*+|/\*.*?\*/|\()\s*+)*+"
_READING = re.compile(
    _COMMENTS + r"(?:select\s|with\s.*\bselect\s|(?:describe|desc|summarize)\s+(?:table\s+)?\S+\s*$|pragma\s[^=]*$"
    r"|show\s+(?:full\s+|all\s+)?(?:tables?|columns|create|databases|schemas|index|indexes|keys|views)\b)",
    re.IGNORECASE | re.DOTALL,
)
_WRITING = re.compile(
    _COMMENTS
    + r"(?:insert\s+into|update\s+\S+\s+set|delete\s+from|(?:create|drop|alter|truncate)\s+(?:table|index))\s",
    re.IGNORECASE | re.DOTALL,
)
_OF_SQL = ("sql", "query", "statement")
_LONGEST = 5000


def is_sql_read(text: str) -> bool:
    return len(text) <= _LONGEST and bool(_READING.match(text))


def is_sql_write(text: str) -> bool:
    return bool(_WRITING.match(text[:_LONGEST]))


def only_reads(arguments: Json, *, is_a_read: bool) -> bool:
    """A tool that runs SQL reads or writes as its statement does."""
    statements = [it for name, it in arguments.items() if isinstance(it, str) and name.lower().endswith(_OF_SQL)]
    return (is_a_read or any(map(is_sql_read, statements))) and not any(map(is_sql_write, statements))


def scalars(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list) and len(path) < 6:
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value[:50]):
            yield from scalars(inner, (*path, step))
    else:
        yield path, value


def as_text(value: Any) -> str:
    """A row may give as a number what the next call sends as a string."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else dumps(value)


def plain(text: str) -> str:
    """Without the differences in spelling that no server sees."""
    if "%" in text and "://" in text:
        return unquote(text)
    return text.strip().removesuffix(";") if " " in text and is_sql_read(text) else text


def pages_by(name: str, value: Any) -> bool:
    """A parameter called `page` may also name a wiki's page."""
    return is_paging(name) and (as_text(value).isdigit() or bool(CURSOR.fullmatch(name)))


def asked(arguments: Json) -> dict[Path, str]:
    question = {name: value for name, value in arguments.items() if not pages_by(name, value)}
    return {path: plain(as_text(value)) for path, value in scalars(question)}


def list_identity(key: str, question: dict[Path, str]) -> tuple[object, ...]:
    """The same for every page of one list."""
    return key, frozenset(
        (path, PAGE_IN_TEXT.sub("", text[:_LONGEST]) + text[_LONGEST:]) for path, text in question.items()
    )


def position(arguments: Json) -> tuple[str, ...]:
    """Empty for the first page, however that was asked for."""
    turns = [(name, as_text(it)) for name, it in arguments.items() if turns_the_page(name) and pages_by(name, it)]
    texts = (value[:_LONGEST] for _, value in scalars(arguments) if isinstance(value, str))
    turns += [found for text in texts for found in PAGE_IN_TEXT.findall(text)]
    return tuple(at for name, at in turns if at not in ("", "null", "0" if OFFSET.fullmatch(name) else "1"))


def words_in(text: str) -> set[str]:
    """A hash counts by its short form too, and a version or a date as a whole."""
    text = text.casefold()
    return {*_WORD.findall(text), *_HASH.findall(text), *_NUMBERS.findall(text)}


def words_asked(question: dict[Path, str]) -> set[str]:
    words = words_in(" ".join(text[:_LONGEST] for text in question.values()).replace("\\b", " \\b "))
    words |= words_in(" ".join(text[:_LONGEST] for text in question.values() if "\\b" in text))
    return words | {found[1] for word in words if (found := re.fullmatch(r"[a-z]{1,12}(\d+)", word))}


def words_answered(logged: str) -> set[str]:
    """From the logged JSON as it stands, whose text may itself be JSON, so that nothing need be parsed."""
    if "\\u" in logged:
        logged = re.sub(r"\\++u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), logged)
    return words_in(re.sub(r"\\++[nrt]?", " ", logged))
