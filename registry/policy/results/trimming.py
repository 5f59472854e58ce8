"""Making a JSON value smaller while it keeps its shape: trailing rows go, and long strings are shortened."""

from collections.abc import Collection, Sequence
from typing import Any

from registry.policy.schemas.references import Path, References
from registry.policy.schemas.validators import surely_matches
from registry.policy.text.jsontext import Json, dumps

CUT_MARK = "…[cut]"
# Shorter strings are ids, dates and names. Half of one is worse than none.
_SHORT_STRING = 80
_ROOM_PER_FIELD = 16

Rules = list[tuple[Path, Json]]


def fair_shares(sizes: Sequence[int], room: int) -> list[int]:
    """Small parts get all that they need, and the large ones split the rest evenly."""
    shares = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], max(room, 0) // (len(sizes) - done))
        room -= shares[index]
    return shares


class Trimmer:
    """Cuts one value to many sizes. Parts are measured once, so a further cut costs only what it keeps."""

    def __init__(self, value: Any, *, schema: Json | None = None, media: Collection[str] = ()) -> None:
        self.value = value
        self.whole: set[Path] = set()
        """Places that must not be cut. The caller adds those where a cut turned out to break the schema."""
        self.shortened_lists: list[tuple[Path, int, int]] = []
        """For the last cut: each list that lost items, with how many it kept and had."""
        self._references = References(schema or {})
        self._media = media
        self._sizes: dict[int, int] = {}

    def size(self, value: Any) -> int:
        if id(value) not in self._sizes:
            self._sizes[id(value)] = len(without_media(dumps(value), self._media))
        return self._sizes[id(value)]

    def cut(self, room: int) -> Any:
        """The value in about `room` characters, or in as few as its schema allows."""
        self.shortened_lists = []
        return self._cut(self.value, room, (), self._references.applying(()))

    def _cut(self, value: Any, room: int, path: Path, rules: Rules) -> Any:
        if not isinstance(value, str | list | dict) or self.size(value) <= max(room, 2) or path in self.whole:
            return value
        if any("enum" in rule or "const" in rule for _, rule in rules):
            return value
        if isinstance(value, str):
            return _cut_string(value, room, rules)
        if isinstance(value, list):
            return self._cut_list(value, room, path, rules)
        return self._cut_object(value, room, path, rules)

    def _member(self, value: Any, step: str | int, room: int, path: Path, rules: Rules) -> Any:
        return self._cut(value[step], room, (*path, step), self._references.inside(rules, step))

    def _cut_list(self, items: list[Any], room: int, path: Path, rules: Rules) -> list[Any]:
        least = min(len(items), max(_minimum(rules, "minItems"), 1 if room > _SHORT_STRING else 0))
        count, used = 0, 2
        while count < len(items) and (used := used + self.size(items[count]) + 1) <= room:
            count += 1
        kept = items[:count]
        if count < least:
            shares = fair_shares([self.size(item) for item in items[:least]], room - least - 2)
            kept = [self._member(items, index, share, path, rules) for index, share in enumerate(shares)]
        elif count < len(items) and (left := room - used + self.size(items[count])) > max(room // 2, _SHORT_STRING):
            kept.append(self._member(items, count, left, path, rules))
        if len(kept) < len(items):
            self.shortened_lists.append((path, len(kept), len(items)))
        return kept

    def _cut_object(self, fields: Json, room: int, path: Path, rules: Rules) -> Json:
        names = list(fields) if len(fields) * _ROOM_PER_FIELD <= room else self._leading(fields, room, rules)
        room -= sum(len(name) + 4 for name in names) + 1
        shares = fair_shares([self.size(fields[name]) for name in names], room)
        return {name: self._member(fields, name, share, path, rules) for name, share in zip(names, shares, strict=True)}

    def _leading(self, fields: Json, room: int, rules: Rules) -> list[str]:
        """An object with more fields than room is a table by another name: keep the first, and those required."""
        least = _minimum(rules, "minProperties")
        names: list[str] = []
        for name, value in fields.items():
            room -= len(name) + 4 + min(self.size(value), max(room // 2, _ROOM_PER_FIELD))
            if room < 0 and len(names) >= least:
                break
            names.append(name)
        required = [name for _, rule in rules for name in rule.get("required", ()) if name in fields]
        return list(dict.fromkeys(names + required))


def without_media(text: str, media: Collection[str]) -> str:
    for data in media:
        text = text.replace(data, "")
    return text


def _cut_string(text: str, room: int, rules: Rules) -> str:
    length = max(room - len(CUT_MARK), _SHORT_STRING, _minimum(rules, "minLength"))
    # Some clients check formats, and part of a URL or of an encoding is a wrong value, not a shorter one.
    if len(text) <= length + len(CUT_MARK) or any("format" in rule or "contentEncoding" in rule for _, rule in rules):
        return text
    patterns = [rule["pattern"] for _, rule in rules if "pattern" in rule]
    start = text[:length].encode(errors="replace").decode()
    return next((cut for cut in (start + CUT_MARK, start) if all(surely_matches(p, cut) for p in patterns)), text)


def _minimum(rules: Rules, keyword: str) -> int:
    return max((int(rule.get(keyword, 0)) for _, rule in rules), default=0)
