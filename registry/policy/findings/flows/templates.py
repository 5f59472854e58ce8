"""How a row's values are placed in arguments: constant text, with holes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from registry.policy.findings.flows.arguments import Path, as_text, is_sql_read, is_sql_write, plain
from registry.policy.text.jsontext import Json

OF_THE_LIST_CALL = -1
_MARKS = "*#:,.()[]`'\""
_LONGEST = 500


class Field(NamedTuple):
    level: int
    """0 is a row of the list, 1 a row of that row's detail, and OF_THE_LIST_CALL the list's own arguments."""
    path: tuple[str, ...]


Cells = Mapping[Field, str]


def _part(separator: str, index: int) -> Callable[[str], str]:
    return lambda text: text.strip(separator).split(separator)[index]


def _word(index: int) -> Callable[[str], str]:
    return lambda text: text.split()[index].strip(_MARKS)


def _start(length: int) -> Callable[[str], str]:
    return lambda text: text[:length]


CUTS: dict[str, Callable[[str], str]] = {
    "": str,
    **{f'.strip("{it}").split("{it}")[{at}]': _part(it, at) for it in "/:.#" for at in (-1, 0, 1)},
    '.rsplit(".", 1)[0]': lambda text: text.rsplit(".", 1)[0],
    ".lower()": str.lower,
    ".upper()": str.upper,
    '.lower().replace(" ", "-")': lambda text: text.lower().replace(" ", "-"),
    '.replace(" ", "_")': lambda text: text.replace(" ", "_"),
    **{f".split()[{at}].strip({_MARKS!r})": _word(at) for at in (0, 1, 2, 3, -1, -2)},
    **{f"[:{length}]": _start(length) for length in range(7, 17)},
}
"""What agents do to a value before they send it, each under the Python that does it."""


@lru_cache(maxsize=4096)
def cuts_of(text: str) -> tuple[tuple[str, str], ...]:
    """Each way to cut it that gives something new, with what it gives."""
    cuts, is_hash = {"": ""}, bool(re.fullmatch(r"(?:sha\d+:)?[0-9a-f-]{12,}", text))
    for cut in CUTS if not text.isdigit() else ("",):
        if is_hash or not cut.startswith("[:"):
            cuts.setdefault(cut_text(text, cut), cut)
    return tuple((cut, part) for part, cut in cuts.items() if part)


def cut_text(text: str, cut: str) -> str:
    try:
        return CUTS[cut](text)
    except IndexError:
        return ""


def cells_of(row: Json, level: int, path: tuple[str, ...] = ()) -> Iterator[tuple[Field, str]]:
    for name, value in row.items():
        if isinstance(value, dict) and len(path) < 3:
            yield from cells_of(value, level, (*path, name))
        elif type(value) in (int, float) or (isinstance(value, str) and 0 < len(value) <= _LONGEST):
            yield Field(level, (*path, name)), as_text(value)


class Hole(NamedTuple):
    field: Field
    cut: str = ""

    @property
    def name(self) -> str:
        return ".".join(self.field.path)


@dataclass(frozen=True)
class Template:
    """One argument."""

    path: Path
    parts: tuple[str | Hole, ...]

    @property
    def holes(self) -> list[Hole]:
        return [part for part in self.parts if isinstance(part, Hole)]

    @property
    def is_whole(self) -> bool:
        return len(self.parts) == 1

    @property
    def parameter(self) -> str:
        return next(step for step in reversed(self.path) if isinstance(step, str))

    @cached_property
    def is_sql(self) -> bool:
        text = self.before(len(self.parts))
        named_so = re.fullmatch(r"(?i)sql\w*|where\w*|condition|statement", self.parameter)
        return is_sql_read(text) or is_sql_write(text) or bool(named_so)

    def before(self, index: int) -> str:
        return "".join(part if isinstance(part, str) else "x" for part in self.parts[:index])

    def __str__(self) -> str:
        return "".join(part if isinstance(part, str) else f"{{{part.name}}}" for part in self.parts)

    def filled(self, cells: Cells) -> str | None:
        texts = []
        for part in self.parts:
            if isinstance(part, Hole):
                if not (value := cut_text(cells.get(part.field, ""), part.cut)):
                    return None
                part = value.replace("'", "''") if self.is_sql else value
            texts.append(part)
        return plain("".join(texts))

    def guard(self, index: int, values: Sequence[Any]) -> str:
        """The function of `results.placing` that keeps the hole at `index` from being anything but a value."""
        before, whole = self.before(index), self.before(len(self.parts))
        are_numbers = all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", value) for value in values)
        if self.is_sql:
            return _sql_guard(before, are_numbers=are_numbers)
        if re.match(r"\w+://", whole):
            return "url_path" if re.fullmatch(r"\w+://[^/]*", before) and values[0][0] == "/" else _url_guard(before)
        if before.count('"') % 2 or before.count("'") % 2:
            return "quoted"
        is_pattern = re.search(r"[*?|(){}=<>]", whole) or re.search(r"(?i)pattern|glob|regex|command", self.parameter)
        is_path = re.search(r"(?i)path|file|dir|folder|key|uri", self.parameter) or re.fullmatch(r"\S*[/\\]\S*", whole)
        if is_path and not is_pattern:
            return "path_part"
        return "number" if are_numbers else "words" if any(" " in value for value in values) else "word"


def _url_guard(before: str) -> str:
    return "letters" if re.fullmatch(r"\w+://[^/]*", before) else "url_part"


_CLOSED = re.compile(r"""(?:[^'"`\[$/#\\-]|'[^'\\]*'|"[^"\\]*"|`[^`]*`|\[[^\]'"]*\]|--.*\n|-(?!-)|/(?!\*)|\$\d)*+""")


def _sql_guard(before: str, *, are_numbers: bool) -> str:
    """By what is still open where the hole is. Where that is not plain, as in a comment, only letters will do."""
    closed = _CLOSED.match(before)
    outside, inside = before[: closed.end() if closed else 0], before[closed.end() if closed else 0 :]
    if not inside:
        return "number" if are_numbers else "sql_name"
    if "\\" in inside or inside[0] not in "'\"`[":
        return "letters"
    if re.search(r"(?i)(~\*?|\b(?:glob|regexp\w*|rlike|match|similar to))[^=<>]{0,60}$", outside):
        return "letters"
    if inside[0] != "'":
        return "quoted"
    return "sql_like" if re.search(r"(?i)\bi?like\b(?:(?!\b(?:and|or)\b).)*$", outside) else "sql_text"
