"""Puts a listed value inside a longer argument. Each function gives text that can only be data there, or refuses."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from registry.policy.text.jsontext import storable

_KEYWORDS = frozenset(
    "all and any as between by case cross current_date current_schema current_time current_timestamp current_user "  # noqa: SIM905
    "default delete distinct drop else end except exists false fetch for from full group having in inner insert "
    "intersect into is join lateral left like limit natural not null offset on only or order right select session_user "
    "set table then true union unknown update user using values when where with".split()
)


def _checked(value: Any, pattern: str, place: str) -> str:
    text = str(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else None
    if text is None or not re.fullmatch(pattern, text):
        raise ValueError(f"{storable(repr(value), 80)} cannot safely stand {place}, so no call was made for it.")
    return text


def number(value: Any) -> str:
    """No sign: after a minus, one would start a comment in SQL."""
    return _checked(value, r"[0-9]{1,40}(\.[0-9]{1,40})?", "as a number")


def sql_text(value: Any) -> str:
    """Between single quotes. A backslash is refused, since it escapes in some dialects and not in others."""
    return _checked(value, r"[^\\\x00]*", "in a quoted SQL string").replace("'", "''")


def sql_like(value: Any) -> str:
    return sql_text(_checked(value, r"[^%_\[\]]+", "in a LIKE pattern"))


def sql_name(value: Any) -> str:
    name = _checked(value, r"[^\W\d]\w*(\.[^\W\d]\w*){0,2}", "as a bare name in SQL")
    return _checked(name, "" if name.lower() in _KEYWORDS else ".+", "as a bare name in SQL")


def quoted(value: Any) -> str:
    """Between quotes of any kind, in any language."""
    return _checked(value, r"""[^'"`\\$\[\]\x00-\x1f]+""", "between quotes")


def letters(value: Any) -> str:
    """For a place whose rules are not known, such as a regular expression inside SQL."""
    return _checked(value, r"[^\W_]+", "in this query")


def word(value: Any) -> str:
    """In a search, a glob or a command."""
    return _checked(value, r"(?!(?:AND|OR|NOT)$|.*(?:\.\.|--))\w[\w.@/-]*", "as one word")


def words(value: Any) -> str:
    return " ".join(word(part) for part in _checked(value, r".*\S.*", "in a search").split(" "))


def path_part(value: Any) -> str:
    """It cannot lead out of the folder before it."""
    return _checked(value, r"(?!(?:.*[/\\])?\.\.(?:[/\\]|$))[^\x00-\x1f]+", "in a path")


def url_part(value: Any) -> str:
    return quote(path_part(value), safe="/")


def url_path(value: Any) -> str:
    """A link, straight after a host's name, which it must not be able to extend."""
    return _checked(value, r"/[^\\\x00-\x1f]*", "after the host of an address")


GUARDS: dict[str, Callable[[Any], str]] = {
    guard.__name__: guard
    for guard in (number, sql_text, sql_like, sql_name, quoted, letters, word, words, path_part, url_part, url_path)
}
