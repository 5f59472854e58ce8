"""Reads YAML into JSON's types, within limits, and remembers the line of every value.

Plain scalars follow YAML 1.2: `no`, `on`, `1:30` and dates are text. So is `010`. Keys are always text.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from registry.policy.errors import Invalid
from registry.policy.text.encodings import NotUnicode, unicode_text

_OPENING = re.compile(r"(\s*+)```[\w-]*+[ \t]*+(?=[\r\n])")


def unfenced(text: str) -> str:
    """Every line keeps its number."""
    opening, trimmed = _OPENING.match(text), text.rstrip()
    return opening[1] + trimmed[opening.end() : -3] if opening and trimmed.endswith("\n```") else text


MAX_DEPTH = 100

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?")
_ESCAPED_PAIR = re.compile(r"\\\\|(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)")
_STANDARD = "tag:yaml.org,2002:"
_TAGS = {None, "!", *(_STANDARD + name for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_HINTS = (
    (r"^ *\t", "Indent with spaces, not tabs."),
    (r"(?:^|[\s\[,])\*", 'Put quotes around a value that starts with *, as in "*:read".'),
    (r"[\[{].*\$\{", 'Inside [ ] or { }, put quotes around "${NAME}".'),
    (r'".*\\', "Inside double quotes a backslash starts an escape. Use single quotes."),
    (r": .*:(?: |$)|: +[@`%]|[\[,] *[@`%]", "Put quotes around text that holds ': ' or starts with a symbol."),
)


class InvalidYaml(Invalid):
    def __init__(self, line: int, reason: str) -> None:
        self.line, self.reason = line, reason
        super().__init__(f"Line {line}: {reason}")


@dataclass(slots=True)
class Node:
    line: int
    content: "dict[str, Node] | list[Node] | str | int | float | bool | None"
    spelling: str = ""
    """A scalar as it was written, for a reader who wants text: `1.10`, not 1.1."""
    size: int = 1
    """How many values it holds with aliases spelled out, a long text counting as several."""
    height: int = 0
    key_lines: dict[str, int] | None = None

    @property
    def value(self) -> Any:
        if isinstance(self.content, dict):
            return {key: node.value for key, node in self.content.items()}
        return [node.value for node in self.content] if isinstance(self.content, list) else self.content

    def line_of(self, path: Sequence[str | int]) -> int:
        """The line of the key or item at `path`, or of the nearest one above it that exists."""
        node, line = self, self.line
        for step in path:
            if isinstance(node.content, dict) and node.key_lines and step in node.content:
                line = node.key_lines[str(step)]
                node = node.content[str(step)]
            elif isinstance(node.content, list) and isinstance(step, int) and step < len(node.content):
                node = node.content[step]
                line = node.line
            else:
                break
        return line


@dataclass
class Document:
    root: Node
    duplicates: list[InvalidYaml] = field(default_factory=list)
    """Keys that were given twice; the first was kept. The caller decides whether that is an error."""


def load_yaml(data: bytes, *, max_bytes: int, max_values: int) -> Document:
    if len(data) > max_bytes:
        raise InvalidYaml(1, f"The file is larger than the limit of {max_bytes / 2**20:g} MiB.")
    text = _decoded(data)
    try:
        return _Builder(yaml.parse(_with_pairs_joined(text), _LOADER), max_values).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None


def _decoded(data: bytes) -> str:
    try:
        text = unfenced(unicode_text(data))
    except NotUnicode as error:
        raise InvalidYaml(error.line, "This is not UTF-8 or UTF-16 text. Save the file as UTF-8.") from None
    if found := _CONTROL.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise InvalidYaml(line, f"Remove the control character U+{ord(found[0]):04X}.")
    return text


def _with_pairs_joined(text: str) -> str:
    """JSON escapes an emoji as two surrogates, which a YAML parser refuses."""
    if not (text.lstrip().startswith("{") and re.search(r"\\u[dD][89abAB]", text)):
        return text
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return _ESCAPED_PAIR.sub(lambda pair: json.loads(f'"{pair[1]}"') if pair[1] else pair[0], text)


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> InvalidYaml:
    """The line itself is not quoted: it may hold a secret."""
    lines = text.rstrip("\n").split("\n")
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    reason = f"This is not valid YAML: {error.problem}"
    if error.context_mark and error.context_mark.line < index:
        reason += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    # The parser often stumbles only on the line after these.
    for at in range(index, max(index - 2, -1), -1):
        if re.search(r"^ *\xa0|:\xa0", lines[at]):
            return InvalidYaml(at + 1, "This line has a no-break space, as web pages do. Type a plain space there.")
        if lines[at].lstrip().startswith("//"):
            return InvalidYaml(at + 1, "A comment starts with #, not //.")
    hints = (hint for pattern, hint in _HINTS if re.search(pattern, lines[index][:500]))
    return InvalidYaml(index + 1, f"{reason}. {next(hints, 'Check the indentation, quotes and brackets.')}")


def _scalar(text: str) -> str | int | float | bool | None:
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        value = float(text) if number.lastindex else int(text)
        return value if math.isfinite(value) else text
    return text


class _Builder:
    """Works from the parser's events, so that a limit stops the reading where it is passed."""

    def __init__(self, events: Iterator[Any], max_values: int) -> None:
        self._events = events
        self._max_values = max_values
        self._values = 0
        self._anchors: dict[str, Node] = {}
        self._duplicates: list[InvalidYaml] = []

    def document(self) -> Document:
        root = Node(1, None)
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if node.content is not None:
                    if root.content is not None:
                        raise InvalidYaml(node.line, "A second document starts here. Remove the `---` above it.")
                    root = node
        return Document(root, self._duplicates)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InvalidYaml(line, f"*{event.anchor} names no anchor above it. If it is text, put it in quotes.")
            node = self._anchors[event.anchor]
            self._count(line, node.size, depth + node.height)
            return node
        if event.tag not in _TAGS:
            raise InvalidYaml(line, f"The tag {event.tag[:80]} is not supported. If it is text, put it in quotes.")
        before = self._values
        if isinstance(event, yaml.ScalarEvent):
            self._count(line, 1 + len(event.value) // 100, depth)
            is_text = event.tag in {"!", _STANDARD + "str"} or (event.style and not event.tag)
            node = Node(line, event.value if is_text else _scalar(event.value), event.value)
        else:
            self._count(line, 1, depth)
            children = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                children.append(self._node(inner, depth + 1))
            node = self._mapping(line, children) if isinstance(event, yaml.MappingStartEvent) else Node(line, children)
            node.height = 1 + max((child.height for child in children), default=0)
        node.size = self._values - before
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _mapping(self, line: int, children: list[Node]) -> Node:
        content: dict[str, Node] = {}
        lines: dict[str, int] = {}
        merged: list[Node] = []
        for key, node in zip(children[::2], children[1::2], strict=True):
            name, sources = key.spelling, node.content if isinstance(node.content, list) else [node]
            if isinstance(key.content, dict | list):
                raise InvalidYaml(key.line, "A key must be text. If this is a value, put it in quotes.")
            if name == "<<" and sources and all(isinstance(source.content, dict) for source in sources):
                merged += sources
            elif name in content:
                reason = f"The key {name[:80]!r} is a duplicate of line {lines[name]}. Join the two, or remove one."
                self._duplicates.append(InvalidYaml(key.line, reason))
            else:
                content[name], lines[name] = node, key.line
        for source in merged:
            if isinstance(source.content, dict) and source.key_lines:
                content |= {name: node for name, node in source.content.items() if name not in content}
                lines = source.key_lines | lines
        return Node(line, content, key_lines=lines)

    def _count(self, line: int, values: int, depth: int) -> None:
        self._values += values
        if depth > MAX_DEPTH:
            raise InvalidYaml(line, f"This is nested deeper than the limit of {MAX_DEPTH} levels.")
        if self._values > self._max_values:
            raise InvalidYaml(line, f"With aliases spelled out, this passes the limit of {self._max_values:,} values.")
