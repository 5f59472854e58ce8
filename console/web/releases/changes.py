"""A difference made ready to read. The inbox, the review before publishing and the releases all show it this way."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from django.http import HttpRequest

from console.web.layout.filters import search_text
from console.web.layout.paging import paginate
from registry.models import AuditEntry
from registry.policy.config.entries import DERIVED_FIELDS
from registry.policy.config.sections import DEFINITIONS, SECTIONS, upstream_of
from registry.policy.limits.wording import in_words
from registry.policy.releases.diff import Change, Diff
from registry.policy.text.jsontext import Json, digest
from registry.selectors.releases.history import last_edits

# Tools come last: there may be thousands.
_SECTIONS = {name: name.removesuffix("s").title() for name in (*sorted(SECTIONS, key="tools".__eq__), DEFINITIONS)}
_SECTIONS |= {"agents": "Agent budget", "profiles": "Run profile", "actions": "Hand-off action"}
_MOST_FIELDS = 20
_LONG_VALUE = 400
_ABSENT = object()


@dataclass(frozen=True)
class FieldChange:
    name: str
    before: str
    after: str
    is_json: bool

    @property
    def is_folded(self) -> bool:
        """A whole schema that comes or goes. Prose is never folded: that is where an upstream could hide orders."""
        return self.is_json and not (self.before and self.after) and len(self.before + self.after) > _LONG_VALUE


def field_changes(before: Json | None, after: Json | None) -> list[FieldChange]:
    """Each value that differs, by its dotted path. A great many are shown as the top-level fields that hold them."""
    found = list(_differing(before or {}, after or {}, deep=True))
    if len(found) > _MOST_FIELDS:
        found = list(_differing(before or {}, after or {}, deep=False))
    if len(found) > _MOST_FIELDS:
        found = [("everything", before or {}, after or {})]
    return [_field_change(*one) for one in found]


def _differing(before: Json, after: Json, *, deep: bool, within: str = "") -> Iterator[tuple[str, Any, Any]]:
    for name in {**before, **after}:
        was, now = before.get(name, _ABSENT), after.get(name, _ABSENT)
        if deep and isinstance(was, dict) and isinstance(now, dict):
            yield from _differing(was, now, deep=True, within=f"{within}{name}.")
        elif was is _ABSENT or now is _ABSENT or digest(was) != digest(now):
            yield within + name, was, now


def _field_change(name: str, *values: Any) -> FieldChange:
    is_json = any(value is not _ABSENT and not (isinstance(value, str) and value) for value in values)
    before, after = ("" if value is _ABSENT else _json(value) if is_json else value for value in values)
    return FieldChange(name, before, after, is_json)


def _json(value: Any) -> str:
    flat = json.dumps(value, ensure_ascii=False)
    return flat if len(flat) <= 100 else json.dumps(value, ensure_ascii=False, indent=2)


@dataclass(frozen=True)
class Row:
    change: Change
    edit: AuditEntry | None
    tools: int
    """For an upstream that comes or goes, how many tools do so with it."""

    @property
    def label(self) -> str:
        return _SECTIONS[self.change.section]

    @property
    def kind(self) -> str:
        """A tool's first override does not add the tool, and dropping its last does not remove it."""
        return "changed" if self.change.section == "tools" else self.change.kind

    @property
    def address(self) -> str:
        return quote(f"{self.change.section}:{self.change.key}")

    @property
    def fields(self) -> list[FieldChange]:
        found = field_changes(*(in_words(self.change.section, it) for it in (self.change.before, self.change.after)))
        return [field for field in found if self.change.section != "upstreams" or field.name not in DERIVED_FIELDS]


def review_context(
    request: HttpRequest, diff: Diff, *, credited: bool = True, until: datetime | None = None
) -> dict[str, Any]:
    """What releases/review.html shows. `credited` looks up who made each change, as of `until`."""
    whole = diff.before.upstreams.keys() ^ diff.after.upstreams.keys()
    carried: Counter[str] = Counter()
    changes, words = [], search_text(request).lower().split()
    for change in sorted(diff.changes, key=lambda change: list(_SECTIONS).index(change.section)):
        is_carried = change.section == DEFINITIONS and upstream_of(change.key) in whole
        carried[upstream_of(change.key)] += is_carried
        if all(word in change.key.lower() for word in words) and (words or not is_carried):
            changes.append(change)
    page = paginate(request, changes)
    edits = last_edits([(it.section, it.key) for it in page.rows], until=until) if credited else {}
    rows = [
        Row(it, edits.get((it.section, it.key)), carried[it.key] if it.section == "upstreams" else 0)
        for it in page.rows
    ]
    return {
        "review": diff,
        "page": page,
        "rows": rows,
        "matching": len(changes),
        "carried": 0 if words else carried.total(),
        "changed_roles": [role for role in diff.roles if not role.is_empty],
        "same_roles": [role.role for role in diff.roles if role.is_empty],
        "scale": max((side.tokens for role in diff.roles for side in (role.before, role.after)), default=0),
    }
