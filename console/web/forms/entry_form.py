"""The form for one entry of the draft: a tool's overrides, a role or a scene.

It carries the entry as the editor first saw it, and changes only the controls whose text was changed. So whatever the
form does not show, and whatever others save meanwhile, is kept.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from django import forms
from django.utils.text import slugify

from console.web.forms.base import errors_onto
from console.web.forms.fields import EntryField
from registry.policy.config.sections import InvalidEntry, clean
from registry.policy.errors import Invalid
from registry.policy.releases.merge import merge
from registry.policy.text import jsontext
from registry.policy.text.jsontext import Json


@dataclass(frozen=True)
class Layout:
    """For a field whose controls do not mirror its stored form. The controls' paths lead into what `spread` gives."""

    field: str
    spread: Callable[[Any], Json]
    gather: Callable[[Json], Any]
    """Called only if one of the field's controls was changed. Gives None for no value, or raises InvalidEntry."""
    settle: Callable[[Json, Json, Json], Json] = lambda before, mine, theirs: merge(before, mine, theirs)[0]
    """After a conflict, makes one of the spread values."""
    unused: str = "This has no effect with the other choices here, and would not be kept. Change them, or empty it."
    """The error for typed text that `gather` leaves out."""


@dataclass(frozen=True)
class Group:
    """A card of the form. Each row's controls stand side by side; a `template` lays them out in its own way."""

    title: str
    rows: Sequence[Sequence[EntryField]]
    note: str = ""
    template: str = "forms/rows.html"
    details: Sequence[Any] = field(default_factory=tuple)
    """For the template: something about each row."""
    layout: Layout | None = None
    tab: str = ""


def in_tabs(tabs: Mapping[str, Sequence[Group]]) -> list[Group]:
    """For a long form. It is still one form, which is sent whole from any of its tabs."""
    return [replace(group, tab=title) for title, groups in tabs.items() for group in groups]


@dataclass(frozen=True)
class Section:
    """The cards under one tab; in a short form, all of them."""

    name: str
    title: str
    cards: list[tuple[Group, list[tuple[list[forms.BoundField], Any]]]]
    errors: int


@dataclass(frozen=True)
class Clash:
    """A control that two people changed differently."""

    label: str
    control: str
    theirs: str
    mine: str
    both: str = ""
    """For a list: with what each of us added, and without what each took out."""


class EntryForm(forms.Form):
    base = forms.CharField(widget=forms.HiddenInput, required=False)
    # Some controls start with an upstream's text, which may be replaced while the page is open.
    shown = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: Mapping[str, Any] | None, *, section: str, entry: Json, groups: Sequence[Group]) -> None:
        self.section, self.groups = section, groups
        self.entry_fields = {
            entry_field.name: entry_field for group in groups for row in group.rows for entry_field in row
        }
        self.clashes: list[Clash] = []
        self.entry = _carried(data, "base", entry, section)
        self._layouts = [group.layout for group in groups if group.layout]
        texts = self._texts(self._spread(self.entry))
        marks = {name: _mark(text) for name, text in texts.items()}
        self._marks = marks | {name: mark for name, mark in _carried(data, "shown", {}).items() if name in (data or ())}
        initial = {**texts, "base": json.dumps(self.entry), "shown": json.dumps(marks)}
        # A control that was not sent is one that was not changed.
        super().__init__(None if data is None else initial | dict(data.items()), initial=initial)
        for name, entry_field in self.entry_fields.items():
            self.fields[name] = forms.CharField(
                label=entry_field.label,
                widget=entry_field.widget,
                help_text=entry_field.help,
                required=False,
                strip=False,
            )
        self.body = self.entry
        """The entry with what was typed. A control that cannot be read keeps its old value, and has an error."""

    def name_controls(self, prefix: str) -> None:
        """For a page with several such forms. Call it after validating, and strip the prefix from what comes back."""
        self.prefix = prefix.removesuffix("-")
        self._bound_fields_cache: dict[str, forms.BoundField] = {}
        self.data = {f"{prefix}{name}": value for name, value in self.data.items()}

    def _spread(self, entry: Json) -> Json:
        return entry | {layout.field: layout.spread(entry.get(layout.field)) for layout in self._layouts}

    def _texts(self, spread: Json) -> dict[str, str]:
        return {name: entry_field.text_in(spread) for name, entry_field in self.entry_fields.items()}

    @cached_property
    def sections(self) -> list[Section]:
        def rows(group: Group) -> Iterator[tuple[list[forms.BoundField], Any]]:
            for index, row in enumerate(group.rows):
                yield [self[entry_field.name] for entry_field in row], group.details[index] if group.details else None

        def section(title: str) -> Section:
            groups = [group for group in self.groups if group.tab == title]
            errors = sum(it.name in self.errors for group in groups for row in group.rows for it in row)
            if title == self.groups[0].tab:
                # A new entry's name stands above the first card.
                errors += sum(name not in self.entry_fields for name in self.errors if name in self.fields)
            return Section(slugify(title), title, [(group, list(rows(group))) for group in groups], errors)

        return [section(title) for title in dict.fromkeys(group.tab for group in self.groups)]

    def open_section(self, asked: str) -> Section:
        """The tab that was asked for or last open, unless another holds the errors."""
        wanted = self.data.get("tab") or asked
        return min(self.sections, key=lambda it: (not it.errors, it.name != wanted))

    def on_same_tab(self, url: str) -> str:
        section = self.open_section("")
        return url if section is self.sections[0] else f"{url}?tab={section.name}"

    @property
    def problems(self) -> list[str]:
        return [
            f"{self._title(self.entry_fields[name])}: {text}" if name in self.entry_fields else str(text)
            for name, texts in self.errors.items()
            for text in texts
        ]

    def clean(self) -> None:
        changes = {}
        for name, entry_field in self.entry_fields.items():
            if (
                name in self.cleaned_data
                and _mark(text := entry_field.as_sent(self.cleaned_data[name])) != self._marks[name]
            ):
                try:
                    changes[name] = entry_field.read(text)
                except ValueError as error:
                    self.add_error(name, str(error))
        with self.refusals():
            self.body = self._with(changes)
            if not self.errors:
                self._refuse_unused(changes)
        if self.errors:
            with self.refusals():
                self.body = self._with(
                    {name: value for name, value in changes.items() if name not in self.errors}, True
                )

    def _refuse_unused(self, changes: Mapping[str, Any]) -> None:
        """Typed text is never dropped in silence. Unused text changes nothing, and does not come back."""
        layouts = {layout.field: layout for layout in self._layouts}
        for name, value in changes.items():
            control = self.entry_fields[name]
            if (
                value is None
                or isinstance(control.widget, forms.Select)
                or not (layout := layouts.get(control.path[0]))
            ):
                continue
            with_it, without = (self._changed(it)[layout.field] for it in (changes, {**changes, name: None}))
            with suppress(InvalidEntry):
                kept = layout.gather(with_it)
                if kept == layout.gather(without) and not control.text_in({layout.field: layout.spread(kept)}):
                    self.add_error(name, layout.unused)

    def _changed(self, changes: Mapping[str, Any]) -> Json:
        body = deepcopy(self._spread(self.entry))
        for name, value in changes.items():
            *parents, last = self.entry_fields[name].path
            holder = body
            for part in parents:
                holder = holder.setdefault(part, {})
            if value is None:
                holder.pop(last, None)
            else:
                holder[last] = value
        return body

    def _with(self, changes: Mapping[str, Any], leniently: bool = False) -> Json:
        body = self._changed(changes)
        touched = {self.entry_fields[name].path[0] for name in changes}
        unread = {self.entry_fields[name].path[0] for name in self.errors if name in self.entry_fields}
        try:
            for layout in self._layouts:
                spread = body.pop(layout.field)
                gathered = layout.gather(spread) if layout.field in touched - unread else self.entry.get(layout.field)
                if gathered is not None:
                    body[layout.field] = gathered
            return clean(self.section, body)
        except Invalid:
            if leniently:
                return self.entry
            raise

    @contextmanager
    def refusals(self) -> Iterator[None]:
        """Show what the block's service refuses beside the control that it concerns."""
        with errors_onto(self):
            try:
                yield
            except InvalidEntry as error:
                for path, text in error.problems:
                    self.add_error(self._field_at(path), text)

    def _field_at(self, path: Sequence[str | int]) -> str | None:
        within = [
            name
            for name, entry_field in self.entry_fields.items()
            if all(a == b for a, b in zip(entry_field.path, path, strict=False))
        ]
        return within[-1] if path and within else None

    def _title(self, entry_field: EntryField) -> str:
        return (
            f"{entry_field.label} of {jsontext.storable(entry_field.path[-2], 80)}"
            if len(entry_field.path) > 2
            else entry_field.label
        )

    def rebased(self, current: Json) -> "EntryForm":
        """After a conflict: the same edits on top of `current`, so that saving again settles it knowingly."""
        before, mine, now = map(self._spread, (self.entry, self.body, current))
        settled = {it.field: it.settle(before[it.field], mine[it.field], now[it.field]) for it in self._layouts}
        texts = self._texts(merge(before, mine, now)[0] | settled)
        form = EntryForm(
            texts | {"tab": self.data.get("tab", "")}, section=self.section, entry=current, groups=self.groups
        )
        for name, entry_field in self.entry_fields.items():
            was, theirs = entry_field.text_in(before), entry_field.text_in(now)
            if theirs not in {was, texts[name]}:
                own = texts[name] if entry_field.path[0] in settled else entry_field.text_in(mine)
                both = "" if own == texts[name] else texts[name]
                form.clashes.append(Clash(self._title(entry_field), form[name].auto_id, theirs, own, both))
                form.add_error(name, "Someone else changed this too. Saving again keeps what is here.")
        return form


def _mark(text: str) -> str:
    return jsontext.digest(text)[:16]


def _carried(data: Mapping[str, Any] | None, name: str, otherwise: Json, section: str = "") -> Json:
    if not data or not data.get(name):
        return otherwise
    try:
        value = jsontext.loads(data[name])
        if isinstance(value, dict):
            return clean(section, value) if section else value
    except (ValueError, Invalid):
        pass
    raise Invalid("The form arrived damaged, and nothing was saved. Reload the page and try again.")
