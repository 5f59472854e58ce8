"""HTML and XML: a table's rows, or any element that repeats."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from html.parser import HTMLParser

from registry.policy.results.forms.found import Found, named
from registry.policy.text.jsontext import Json

_MARKUP = re.compile(r"</[A-Za-z][\w:.-]{0,60}>|\"\s?/>")
_EMPTY = {"br", "hr", "img", "input", "meta", "col", "wbr", "source"}
_CLOSED_BY_ITS_LIKE = {"li": {"li"}, "tr": {"tr", "td", "th"}, "td": {"td", "th"}, "th": {"td", "th"}, "p": {"p"}}
_UNREAD = {"script", "style", "head", "nav", "footer", "svg"}
_OF_HTML = {"a", "b", "i", "p", "em", "strong", "span", "div", "li", "ul", "td", "th", "code", "small", "br", "img"}
_DEEPEST = 30


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str]
    parts: list["_Element | str"] = field(default_factory=list)

    @cached_property
    def children(self) -> list["_Element"]:
        return [part for part in self.parts if isinstance(part, _Element) and part.tag not in _UNREAD]

    @cached_property
    def text(self) -> str:
        parts = (it if isinstance(it, str) else "" if it.tag in _UNREAD else f" {it.text} " for it in self.parts)
        return " ".join("".join(parts).split())

    @cached_property
    def below(self) -> list["_Element"]:
        return [element for child in self.children for element in (child, *child.below)]

    @cached_property
    def link(self) -> str | None:
        return next((it.attributes["href"] for it in (self, *self.below) if "href" in it.attributes), None)


class _Tree(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open = [_Element("", {})]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        while self.open[-1].tag in _CLOSED_BY_ITS_LIKE.get(tag, ()):
            self.open.pop()
        element = _Element(tag, {name: value or "" for name, value in attrs})
        self.open[-1].parts.append(element)
        is_empty = tag in _EMPTY or (tag == "link" and "href" in element.attributes)
        if not is_empty and len(self.open) < _DEEPEST:
            self.open.append(element)

    def handle_endtag(self, tag: str) -> None:
        if depths := [depth for depth, element in enumerate(self.open) if element.tag == tag]:
            del self.open[depths[-1] :]

    def handle_data(self, data: str) -> None:
        self.open[-1].parts.append(data)


def elements(text: str) -> Iterator[Found]:
    if len(_MARKUP.findall(text, 0, 200_000)) < 2:
        return
    tree = _Tree()
    try:
        tree.feed(re.sub(r"<!\[CDATA\[([^\]]*+)\]\]>", lambda match: match[1].replace("<", "&lt;"), text))
    except AssertionError:  # How the parser refuses a declaration that it does not know.
        return
    root = tree.open[0]
    groups: dict[str, list[_Element]] = defaultdict(list)
    for parent in (root, *root.below):
        if parent.tag == "table":
            yield from _table(parent)
        for child in parent.children:
            if child.tag not in ("tr", "td", "th", "br"):
                kind = child.attributes.get("class", "").split()[:1]
                groups[f"{parent.tag} {'.'.join([child.tag, *kind])}".strip()].append(child)
    # Of the elements that repeat, a row is the one that holds most.
    weights = {place: sum(len(it.text) + 20 for it in group) for place, group in groups.items()}
    for place in sorted(groups, key=lambda place: (len(groups[place]) < 2, -weights[place]))[:12]:
        yield Found("markup", [_row(element) for element in groups[place]], place=place)


def _table(table: _Element) -> Iterator[Found]:
    lines = [[it for it in row.children if it.tag in ("td", "th")] for row in table.below if row.tag == "tr"]
    if not (lines := [line for line in lines if line]):
        return
    header = [cell.text for cell in lines.pop(0)] if all(cell.tag == "th" for cell in lines[0]) else []
    rows = named(header, ([cell.text for cell in line] for line in lines))
    for row, line in zip(rows, lines, strict=True):
        if link := next(filter(None, (cell.link for cell in line)), None):
            row.setdefault("href", link)
    yield Found("table", rows)


def _row(element: _Element) -> Json:
    row: Json = {name: value for name, value in element.attributes.items() if name not in ("class", "style")}
    for inner in element.below:
        name = next(iter(inner.attributes.get("class", "").split()), "") if inner.tag in _OF_HTML else inner.tag
        if name and not inner.children and (text := inner.text):
            row[name] = f"{row[name]}, {text}" if name in row and len(row[name]) < 2000 else row.get(name, text)
    if link := element.link:
        row.setdefault("href", link)
    is_prose = any(isinstance(it, str) and it.strip() for it in element.parts)
    if is_prose or any(inner.tag in _OF_HTML for inner in element.below):
        row.setdefault("text", element.text)
    return row
