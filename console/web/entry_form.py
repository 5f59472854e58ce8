"""The form for one entry of the draft: a tool's overrides, a role or a scene.

It carries the entry as the editor first saw it, and changes only the slots whose text was changed. So whatever the
form does not show, and whatever others save meanwhile, is kept.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from django import forms

from console.web.forms import errors_onto
from console.web.slots import Slot
from registry.policy import jsontext
from registry.policy.errors import Invalid
from registry.policy.jsontext import Json
from registry.policy.merge import merge
from registry.policy.sections import InvalidEntry, clean


@dataclass(frozen=True)
class Layout:
    """For a field whose controls do not mirror its stored form. The slots' paths lead into what `spread` gives."""

    field: str
    spread: Callable[[Any], Json]
    gather: Callable[[Json], Any]
    """Called only if one of the field's slots was changed. Gives None for no value, or raises InvalidEntry."""
    settle: Callable[[Json, Json, Json], Json] = lambda before, mine, theirs: merge(before, mine, theirs)[0]
    """After a conflict, makes one of the spread values."""


@dataclass(frozen=True)
class Group:
    """A card of the form. Each row's slots stand side by side; a `template` lays them out in its own way."""

    title: str
    rows: Sequence[Sequence[Slot]]
    note: str = ""
    template: str = "entries/rows.html"
    details: Sequence[Any] = field(default_factory=tuple)
    """For the template: something about each row."""
    layout: Layout | None = None


@dataclass(frozen=True)
class Clash:
    """A slot that two people changed differently."""

    label: str
    control: str
    theirs: str
    mine: str


class EntryForm(forms.Form):
    base = forms.CharField(widget=forms.HiddenInput, required=False)
    # Some slots start with an upstream's text, which may be replaced while the page is open.
    shown = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: Mapping[str, Any] | None, *, section: str, entry: Json, groups: Sequence[Group]) -> None:
        self.section, self.groups = section, groups
        self.slots = {slot.name: slot for group in groups for row in group.rows for slot in row}
        self.clashes: list[Clash] = []
        self.entry = _carried(data, "base", entry, section)
        self._layouts = [group.layout for group in groups if group.layout]
        texts = self._texts(self._spread(self.entry))
        marks = {name: _mark(text) for name, text in texts.items()}
        self._marks = marks | {name: mark for name, mark in _carried(data, "shown", {}).items() if name in (data or ())}
        initial = {**texts, "base": json.dumps(self.entry), "shown": json.dumps(marks)}
        # A control that was not sent is one that was not changed.
        super().__init__(None if data is None else initial | dict(data.items()), initial=initial)
        for name, slot in self.slots.items():
            self.fields[name] = forms.CharField(
                label=slot.label, widget=slot.widget, help_text=slot.help, required=False, strip=False
            )
        self.body = self.entry
        """The entry with what was typed. A slot that cannot be read keeps its old value, and has an error."""

    def name_controls(self, prefix: str) -> None:
        """For a page with several such forms. Call it after validating, and strip the prefix from what comes back."""
        self.prefix = prefix.removesuffix("-")
        self._bound_fields_cache: dict[str, forms.BoundField] = {}
        self.data = {f"{prefix}{name}": value for name, value in self.data.items()}

    def _spread(self, entry: Json) -> Json:
        return entry | {layout.field: layout.spread(entry.get(layout.field)) for layout in self._layouts}

    def _texts(self, spread: Json) -> dict[str, str]:
        return {name: slot.text_in(spread) for name, slot in self.slots.items()}

    @property
    def cards(self) -> list[tuple[Group, list[tuple[list[forms.BoundField], Any]]]]:
        def rows(group: Group) -> Iterator[tuple[list[forms.BoundField], Any]]:
            for index, row in enumerate(group.rows):
                yield [self[slot.name] for slot in row], group.details[index] if group.details else None

        return [(group, list(rows(group))) for group in self.groups]

    @property
    def problems(self) -> list[str]:
        return [
            f"{self._title(self.slots[name])}: {text}" if name in self.slots else str(text)
            for name, texts in self.errors.items()
            for text in texts
        ]

    def clean(self) -> None:
        changes = {}
        for name, slot in self.slots.items():
            if name in self.cleaned_data and _mark(text := slot.as_sent(self.cleaned_data[name])) != self._marks[name]:
                try:
                    changes[name] = slot.read(text)
                except ValueError as error:
                    self.add_error(name, str(error))
        with self.refusals():
            self.body = self._with(changes)
        if self.errors:
            with self.refusals():
                self.body = self._with(
                    {name: value for name, value in changes.items() if name not in self.errors}, True
                )

    def _with(self, changes: Mapping[str, Any], leniently: bool = False) -> Json:
        body = deepcopy(self._spread(self.entry))
        for name, value in changes.items():
            *parents, last = self.slots[name].path
            holder = body
            for part in parents:
                holder = holder.setdefault(part, {})
            if value is None:
                holder.pop(last, None)
            else:
                holder[last] = value
        touched = {self.slots[name].path[0] for name in changes}
        unread = {self.slots[name].path[0] for name in self.errors if name in self.slots}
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
        """Show what the block's service refuses beside the slot that it concerns."""
        with errors_onto(self):
            try:
                yield
            except InvalidEntry as error:
                for path, text in error.problems:
                    self.add_error(self._slot_at(path), text)

    def _slot_at(self, path: Sequence[str | int]) -> str | None:
        within = [name for name, slot in self.slots.items() if all(a == b for a, b in zip(slot.path, path))]  # noqa: B905
        return within[-1] if path and within else None

    def _title(self, slot: Slot) -> str:
        return f"{slot.label} of {jsontext.storable(slot.path[-2], 80)}" if len(slot.path) > 2 else slot.label

    def rebased(self, current: Json) -> "EntryForm":
        """After a conflict: the same edits on top of `current`, so that saving again settles it knowingly."""
        before, mine, now = map(self._spread, (self.entry, self.body, current))
        settled = {it.field: it.settle(before[it.field], mine[it.field], now[it.field]) for it in self._layouts}
        texts = self._texts(merge(before, mine, now)[0] | settled)
        form = EntryForm(texts, section=self.section, entry=current, groups=self.groups)
        for name, slot in self.slots.items():
            was, theirs = slot.text_in(before), slot.text_in(now)
            if theirs not in {was, texts[name]}:
                form.clashes.append(Clash(self._title(slot), form[name].auto_id, theirs, texts[name]))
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
