"""Prints a snapshot as a config file that reads back as the same policy."""

import re
from typing import Any

import yaml

from registry.policy.config.entries import DERIVED_FIELDS
from registry.policy.config.file import VARIABLE, VERSION, keeps_references
from registry.policy.config.sections import SECTIONS, Path
from registry.policy.config.snapshot import Snapshot
from registry.policy.text.jsontext import Json

_LIKE_A_NUMBER = re.compile(r"[-+]?\.?[0-9]")
_NEEDS_ESCAPES = re.compile("[\x85\u2028\u2029]")


def written(snapshot: Snapshot, section: str, key: str) -> Json | None:
    """The entry as a person would write it."""
    body = snapshot.body(section, key)
    if body is None or section != "upstreams":
        return body
    return {name: value for name, value in body.items() if name not in DERIVED_FIELDS}


def write_config(snapshot: Snapshot) -> str:
    document: Json = {"version": VERSION}
    for section in SECTIONS:
        entries = {key: _escaped(written(snapshot, section, key), (section, key)) for key in snapshot.texts(section)}
        if entries or section == "upstreams":
            document[section] = entries
    return as_yaml(document)


def as_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _escaped(value: Any, path: Path) -> Any:
    if keeps_references(path):
        return value
    if isinstance(value, dict):
        return {key: _escaped(inner, (*path, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [_escaped(inner, (*path, at)) for at, inner in enumerate(value)]
    return VARIABLE.sub(r"\1\1{\2}", value) if isinstance(value, str) else value


class _Dumper(yaml.SafeDumper):
    def text(self, text: str) -> yaml.Node:
        if _NEEDS_ESCAPES.search(text):
            style = '"'
        else:
            style = "|" if "\n" in text else "'" if _LIKE_A_NUMBER.match(text) else ""
        return self.represent_scalar("tag:yaml.org,2002:str", text, style or None)

    def items(self, items: list[Any]) -> yaml.Node:
        short = len(str(items)) < 100 and not any(isinstance(item, dict | list) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=short)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(list, _Dumper.items)
