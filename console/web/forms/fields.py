"""One control of an entry's form: where its value lives in the entry, and how it turns to text and back."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from django import forms

from console.web.forms import widgets
from registry.policy.config.export import as_yaml
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json, digest, dumps, storable
from registry.policy.text.yaml_text import load_yaml

Path = str | tuple[str, ...]
_PLAIN = {"autocomplete": "off", "spellcheck": "false", "autocapitalize": "off"}


@dataclass(frozen=True)
class EntryField:
    path: tuple[str, ...]
    label: str
    widget: forms.Widget
    show: Callable[[Any], str]
    """Takes None where the entry says nothing."""
    read: Callable[[str], Any]
    """Gives None to leave the value out of the entry, and raises ValueError with what to fix."""
    help: str = ""

    @property
    def name(self) -> str:
        """Parts of a path may come from an upstream, and are then not fit for a control's name."""
        return "-".join(part if re.fullmatch(r"[A-Za-z0-9_]{1,64}", part) else digest(part)[:12] for part in self.path)

    def text_in(self, entry: Json) -> str:
        value: Any = entry
        for part in self.path:
            value = value.get(part) if isinstance(value, dict) else None
        return self.as_sent(self.show(value))

    def as_sent(self, text: str) -> str:
        """The text as it comes back from a browser that was shown it, with line ends made plain."""
        text = storable(re.sub(r"\r\n?", "\n", text))
        return text.replace("\n", " ") if isinstance(self.widget, forms.TextInput) else text


def _path(path: Path) -> tuple[str, ...]:
    return (path,) if isinstance(path, str) else path


def text_input(placeholder: str = "", **attrs: str) -> forms.TextInput:
    return widgets.Line({**_PLAIN, "placeholder": storable(placeholder, 200), **attrs})


def line(path: Path, label: str, *, placeholder: str = "", help: str = "", **attrs: str) -> EntryField:
    widget = text_input(placeholder, **attrs)
    return EntryField(_path(path), label, widget, lambda value: value or "", lambda text: text.strip() or None, help)


def prose(
    path: Path, label: str, *, inherited: str = "", rows: int = 1, help: str = "", placeholder: str = ""
) -> EntryField:
    """Text that starts as `inherited`. Putting that back removes the override; emptying it overrides with nothing."""
    usual = storable(re.sub(r"\r\n?", "\n", inherited)).strip()
    widget = widgets.Area({"rows": rows, "placeholder": placeholder, "data-references": True})

    def read(text: str) -> str | None:
        return None if text.strip() == usual else text.strip()

    return EntryField(_path(path), label, widget, lambda value: inherited if value is None else value, read, help)


def lines(
    path: Path,
    label: str,
    *,
    rows: int = 1,
    code: bool = False,
    help: str = "",
    placeholder: str = "",
    references: str | None = None,
) -> EntryField:
    attrs = {} if references is None else {"data-references": references}
    attrs |= {"placeholder": placeholder} if placeholder else {}
    widget = widgets.Area({"rows": rows, **({**_PLAIN, "class": "mono"} if code else {}), **attrs})

    def read(text: str) -> list[str] | None:
        return list(dict.fromkeys(filter(None, map(str.strip, text.split("\n"))))) or None

    return EntryField(_path(path), label, widget, lambda value: "\n".join(value or ()), read, help)


def yaml(path: Path, label: str, *, placeholder: str, help: str) -> EntryField:
    def read(text: str) -> Any:
        if not text.strip():
            return None
        try:
            document = load_yaml(text.encode(), max_bytes=2**20, max_values=5000)
            if document.duplicates:
                raise document.duplicates[0]
        except Invalid as error:
            raise ValueError(str(error)) from None
        return document.root.value

    widget = widgets.Area({"rows": 1, "class": "mono", "spellcheck": "false", "placeholder": placeholder})
    return EntryField(
        _path(path), label, widget, lambda value: as_yaml(value).strip() if value else "", read, f"YAML. {help}"
    )


def read_words(text: str) -> list[str] | None:
    return list(dict.fromkeys(text.replace(",", " ").split())) or None


def words(path: Path, label: str, *, placeholder: str = "", help: str = "") -> EntryField:
    return EntryField(
        _path(path), label, text_input(placeholder), lambda value: ", ".join(value or ()), read_words, help
    )


def read_count(text: str) -> int | None:
    text = text.strip()
    if not text:
        return None
    if not re.fullmatch(r"[0-9]{1,13}|[0-9]{1,3}([, _][0-9]{3}){1,4}", text):
        raise ValueError("Give a whole number, such as 4000, or leave it empty.")
    return int(re.sub(r"\D", "", text))


def count(path: Path, label: str, *, placeholder: str = "", help: str = "") -> EntryField:
    widget = text_input(placeholder, inputmode="numeric")
    return EntryField(_path(path), label, widget, lambda value: "" if value is None else str(value), read_count, help)


def choice(path: Path, label: str, options: Mapping[Any, str], *, help: str = "") -> EntryField:
    """`options` maps each value to its label; None stands for the default."""

    def show(value: Any) -> str:
        return "" if value is None else value if isinstance(value, str) else dumps(value)

    values = {show(value): value for value in options}

    def read(text: str) -> Any:
        if text not in values:
            raise ValueError("Choose one of the options.")
        return values[text]

    widget = widgets.Choice(choices=[(show(value), text) for value, text in options.items()])
    return EntryField(_path(path), label, widget, show, read, help)
