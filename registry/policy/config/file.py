"""Reads the config file into checked entries, and says at which lines it is wrong."""

import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from registry.policy.config.entries import DERIVED_FIELDS
from registry.policy.config.sections import SECTIONS, E, InvalidEntry, Path, check_key, clean, parse, upstream_of
from registry.policy.errors import Invalid, did_you_mean
from registry.policy.scripts.entry import COMPOSITE, COMPOSITES
from registry.policy.text.jsontext import Json, storable
from registry.policy.text.yaml_text import Document, InvalidYaml, Node, load_yaml

VERSION = 1
TESTS = "tests"
"""Only `toolweir test` reads them. They are no part of the policy."""
MAX_BYTES = 8 * 1024 * 1024
MAX_VALUES = 250_000
MAX_PROBLEMS = 50

VARIABLE = re.compile(r"(?<!\$)(\$+)\{([A-Za-z_][A-Za-z0-9_]*)\}")
"""An odd number of dollars reads the environment, and each pair stands for one dollar."""
_KEEP_REFERENCES = ("url", "headers", "env", "command", "openapi", "base_url", "auth")
_WHOLE_NUMBER = re.compile(r"\s*([-+]?[0-9]{1,30}(?:_[0-9]{3}){0,9})(?:\.0)?\s*")

Problem = tuple[Path, str]


@dataclass(frozen=True)
class Config:
    name: str
    sections: Mapping[str, Mapping[str, Json]]
    """Each section's entries in their stored form. Paths are as written."""
    root: Node

    def error(self, problems: Iterable[Problem], duplicates: Iterable[InvalidYaml] = ()) -> Invalid:
        """One error that lists these in the order of their lines. A path starts at the top of the file."""
        found = [(duplicate.line, duplicate.reason) for duplicate in duplicates]
        for path, message in problems:
            place = storable(".".join(map(str, path)), 200)
            found.append((self.root.line_of(path), f"{place}: {message}" if path else message))
        lines = [f"{self.name}, line {line}: {message}" for line, message in sorted(found)[:MAX_PROBLEMS]]
        if len(found) > 1:
            count = f"{MAX_PROBLEMS} or more" if len(found) >= MAX_PROBLEMS else len(found)
            lines.insert(0, f"{self.name} has {count} problems.")
        return Invalid("\n".join(lines))


def _loaded(data: bytes, name: str) -> Document:
    try:
        return load_yaml(data, max_bytes=MAX_BYTES, max_values=MAX_VALUES)
    except InvalidYaml as error:
        raise Invalid(f"{name}, line {error.line}: {error.reason}") from None


def read_config(data: bytes, *, name: str, environment: Mapping[str, str]) -> Config:
    document, reader = _loaded(data, name), _Reader(environment)
    config = Config(name, reader.sections(document.root), document.root)
    if reader.problems or document.duplicates:
        raise config.error(reader.problems, document.duplicates)
    return config


def read_tests(
    data: bytes, model: type[E], *, name: str, environment: Mapping[str, str]
) -> tuple[list[tuple[int, E]], bool]:
    """The file's `tests`, each with its line, and whether it holds anything more."""
    document, reader = _loaded(data, name), _Reader(environment)
    top = document.root.content if isinstance(document.root.content, dict) else {}
    tests = reader.tests(top.get(TESTS), model)
    if reader.problems or document.duplicates:
        raise Config(name, {}, document.root).error(reader.problems, document.duplicates)
    return tests, bool(top.keys() - {TESTS, "version"})


def problems_of(error: Invalid, at: Path) -> list[Problem]:
    """Where in the file a check of the entry `at` failed."""
    if isinstance(error, InvalidEntry):
        return [((*at, *path), message) for path, message in error.problems]
    return [((*at, *name.split(".")) if name != "name" else at, text) for name, text in error.fields.items()] or [
        (at, str(error))
    ]


def keeps_references(path: Path) -> bool:
    """Whether `${NAME}` is stored as it is, because its value may be a secret."""
    is_a_secret = len(path) > 2 and (path[2] in _KEEP_REFERENCES or path[2:] == ("oauth", "client_secret"))
    return is_a_secret and path[0] == "upstreams"


class _Reader:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.problems: list[Problem] = []

    def sections(self, root: Node) -> dict[str, dict[str, Json]]:
        top = root.content
        if not isinstance(top, dict):
            cause = "The file is empty." if top is None else "This is not a config file."
            self.problems.append(((), f"{cause} Start with `version: 1` and `upstreams:`."))
            return {}
        if "version" in top and top["version"].spelling not in {f"{VERSION}", f"{VERSION}.0"}:
            self.problems.append((("version",), f"This Toolweir reads only version {VERSION}."))
            return {}
        if "upstreams" not in top and {"mcpServers", "servers", "mcp"} & {*top}:
            self.problems.append(((), "These look like an MCP client's settings. `toolweir import` converts them."))
            return {}
        known = ["version", *SECTIONS, TESTS]
        for name in [name for name in top if name not in known][:MAX_PROBLEMS]:
            hint = did_you_mean(name, known) or f" The keys here are {', '.join(known)}."
            self.problems.append(((name,), f"Unknown key {name[:80]!r}.{hint}"))
        if "upstreams" not in top and not self.problems:
            self.problems.append(((), "The section `upstreams` is required. Add it."))
        nodes = {section: self._entries(section, top.get(section)) for section in SECTIONS}
        for key in nodes["tools"] if "upstreams" in top else ():
            if "/" in key and (name := upstream_of(key)) not in nodes["upstreams"] and not self._has_enough:
                section, name = (COMPOSITES, key.partition("/")[2]) if name == COMPOSITE else ("upstreams", name)
                if name not in nodes[section]:
                    hint = did_you_mean(name, nodes[section])
                    self.problems.append((("tools", key), f"The file has no {section[:-1]} {name[:80]!r}.{hint}"))
        return {
            section: {key: self._entry(section, key, node) for key, node in entries.items() if not self._has_enough}
            for section, entries in nodes.items()
        }

    def tests(self, node: Node | None, model: type[E]) -> list[tuple[int, E]]:
        if node is None or not isinstance(node.content, list) or not node.content:
            example = "- {role: reader, tool: files/read_file, arguments: {path: /etc/passwd}, expect: denied}"
            self.problems.append(((TESTS,), f"The file needs a list of tests under this key, such as: {example}"))
            return []
        found = []
        for index, item in enumerate(node.content):
            try:
                found.append((item.line, parse(model, self._value(item, model, (TESTS, index)))))
            except Invalid as error:
                self.problems += problems_of(error, (TESTS, index))
        return found

    @property
    def _has_enough(self) -> bool:
        return len(self.problems) >= MAX_PROBLEMS

    def _entries(self, section: str, node: Node | None) -> dict[str, Node]:
        if node is None or node.content in (None, []):
            return {}
        if isinstance(node.content, dict):
            return node.content
        self.problems.append(((section,), "Give each entry as `name:`, with its keys indented below and no dash."))
        return {}

    def _entry(self, section: str, key: str, node: Node) -> Json:
        at, earlier = (section, key), len(self.problems)
        body = self._value(node, SECTIONS[section], at)
        if section == "upstreams" and isinstance(body, dict):
            for name in DERIVED_FIELDS:
                if name in body:
                    del body[name]
                    self.problems.append(((*at, name), f"Unknown key {name!r}. Toolweir sets this itself; remove it."))
            if isinstance(body.get("command"), str):
                body["command"] = self._words(body["command"], (*at, "command"))
        try:
            check_key(section, key)
        except Invalid as error:
            self.problems += problems_of(error, at)
        try:
            return clean(section, {} if body is None else body)
        except Invalid as error:
            explained = {path for path, _ in self.problems[earlier:] if path != at}
            self.problems += [problem for problem in problems_of(error, at) if problem[0] not in explained]
            return {}

    def _value(self, node: Node, kind: Any, path: Path) -> Any:
        """Scalars stay as they were spelled, and the field's type reads them. Only free JSON takes YAML's types."""
        if isinstance(node.content, dict):
            return {key: self._value(it, _inside(kind, key), (*path, key)) for key, it in node.content.items()}
        if isinstance(node.content, list):
            return [self._value(it, _inside(kind, at), (*path, at)) for at, it in enumerate(node.content)]
        if node.content is None:
            return {} if _is_model(kind) else None
        members = _members(kind)
        is_a_list = any(get_origin(member) is tuple for member in members)
        if is_a_list and Any in _members(_inside(kind, 0)):
            return [self._value(node, _inside(kind, 0), path)]
        # Read as text, `true` would become a list of that word.
        if isinstance(node.content, bool) and (is_a_list or bool in members):
            return node.content
        if not isinstance(node.content, str) and (Any in members or any(map(_is_model, members))):
            return node.content
        text = VARIABLE.sub(lambda match: self._variable(match, path), node.spelling)
        return self._number(text, members, path) if {*members} <= {int, float} else text

    def _number(self, text: str, members: list[Any], path: Path) -> Any:
        """Quotes and variables give text. `1.000` is no whole number: it may mean one, or a thousand."""
        if whole := _WHOLE_NUMBER.fullmatch(text):
            return int(whole[1])
        if float in members:
            with suppress(ValueError):
                return float(text)
        if not VARIABLE.search(text):
            self.problems.append((path, f"Give a {'' if float in members else 'whole '}number, with no separators."))
        return text

    def _variable(self, match: re.Match[str], path: Path) -> str:
        (literal, reads), name = divmod(len(match[1]), 2), match[2]
        if keeps_references(path):
            if not reads:
                self.problems.append((path, f"A literal ${{{name}}} cannot be used here. For a shell, write ${name}."))
            return match[0]
        if reads and name not in self._environment:
            fix = f"Set it in the environment, or write $${{{name}}} for the text itself."
            self.problems.append((path, f"${{{name}}} is not set. {fix}"))
            return match[0]
        return "$" * literal + (self._environment[name] if reads else f"{{{name}}}")

    def _words(self, command: str, path: Path) -> list[str]:
        """A command on one line is split as a shell would, if it asks for nothing else that a shell does."""
        try:
            if not re.search(r"[|&;<>`\\]|\$(?!\{)|^\s*\w+=", command):
                return shlex.split(command)
        except ValueError:
            pass
        self.problems.append((path, "No shell runs this. Write it as a list of words, such as [npx, -y, server]."))
        return [command]


def _members(kind: Any) -> list[Any]:
    """The types that a value may have, without their constraints and without None."""
    if get_origin(kind) is Annotated:
        return _members(get_args(kind)[0])
    if get_origin(kind) in {Union, UnionType}:
        return [member for option in get_args(kind) if option is not NoneType for member in _members(option)]
    return [kind]


def _is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _inside(kind: Any, step: str | int) -> Any:
    for member in _members(kind):
        if isinstance(step, int) and get_origin(member) in {tuple, list}:
            return get_args(member)[0]
        if isinstance(step, str) and get_origin(member) is dict:
            return get_args(member)[1]
        if _is_model(member) and step in member.model_fields:
            return member.model_fields[step].annotation
    return Any
