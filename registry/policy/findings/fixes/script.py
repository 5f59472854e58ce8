"""Writes the script of a composite tool: the loop that the agent ran by hand, with each value placed safely."""

import json
import keyword
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from registry.policy.findings.fixes.paging import Paging, paging_of
from registry.policy.findings.flows.arguments import PAGE_IN_TEXT, Path, is_sql_read, pages_by, scalars
from registry.policy.findings.flows.detector import detail_names
from registry.policy.findings.flows.learning import Listing, Step, with_list_arguments
from registry.policy.findings.flows.proof import Flow
from registry.policy.findings.flows.templates import OF_THE_LIST_CALL, Hole, Template
from registry.policy.findings.types import LoggedCall
from registry.policy.findings.values import field_name
from registry.policy.results.narrowing import PARAMETERS as NARROWING
from registry.policy.results.script_helpers import HELPERS
from registry.policy.schemas.editing import parameters_of
from registry.policy.schemas.samples import choices_of, plain_schema
from registry.policy.text.jsontext import Json, storable
from registry.policy.tools.naming import PERSON

_ROWS = ("row", "item")
_OWN_NAMES = {*_ROWS, *NARROWING, *HELPERS, "str", "int", "len", "range", "Exception", "ValueError"}
_OWN_NAMES |= {"call", "rows", "found", "listing", "error", "cursor", "turn", "usual", "asyncio", "re"}
_MOST_PAGES = 100
_OBJECT_STORES = ("s3", "gs", "az", "oss", "r2")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class CannotWrite(Exception):
    """Says why no script would do, as a sentence."""


@dataclass
class Script:
    flow: Flow
    usual: Sequence[str] = ()
    """The fields that it gives unless it is asked for others. Empty for all."""
    parameters: Json = field(default_factory=dict)
    """The composite's, by name."""
    arguments: Json = field(default_factory=dict)
    """With which it asks what the agent asked."""
    _of_the_list: dict[str, str] = field(default_factory=dict)

    def write(self) -> str:
        flow, listed = self.flow, self.flow.pages[0]
        paging = paging_of(flow.pages)
        self._expose_list_arguments(paging)
        names = detail_names(flow)
        lines = ["import asyncio", *(["import re"] if any(it.listing.pattern for it in flow.all_steps) else [])]
        for step in flow.steps:
            for inner in step.inner:
                lines += ["", *self._function(inner, names)]
            lines += ["", *self._function(step, names)]
        source = paging.call if paging else listed
        given: dict[Path, str] = {(name,): it for name, it in self._of_the_list.items() if name in source.arguments}
        lines += ["", *self._rows(source, given, paging, flow.steps, flow.pages), "rows = only(rows, where)"]
        lines += [f"await asyncio.gather(*[add_{names[step]}(row) for row in rows])" for step in flow.steps]
        lines += [f"usual = {_literal(list(self.usual))}"] if self.usual else []
        rest = ("" if paging else ", listing") + (", usual=usual" if self.usual else "")
        lines.append(f"narrow(rows, contains, fields{rest})")
        self.parameters |= {name: {**schema, "default": None} for name, schema in NARROWING.items()}
        return "\n".join(lines) + "\n"

    def _expose_list_arguments(self, paging: Paging | None) -> None:
        """Except one that is the question itself: SQL, or the one document that a tool for any document was given."""
        listed, steps = self.flow.pages[0], self.flow.all_steps
        templates = (with_list_arguments(it, listed) for step in steps for it in step.templates)
        placed = {hole.name for it in templates for hole in it.holes if hole.field.level == OF_THE_LIST_CALL}
        general = {it.path[0] for step in steps if step.first.key == listed.key for it in step.templates}
        for name, value in listed.arguments.items():
            is_the_question = isinstance(value, str) and (is_sql_read(value) or name in general - placed)
            turns = paging and (name == paging.parameter or pages_by(name, value))
            if not (is_the_question or turns or _is_a_mode(listed, name) or value is None):
                self._of_the_list[name] = self._parameter(listed, name, is_required=name in placed)

    def _parameter(self, call: LoggedCall, name: str, *, is_required: bool = False, keeps_value: bool = False) -> str:
        value, own = call.arguments[name], field_name(name)
        while keyword.iskeyword(own) or own in _OWN_NAMES or own in self.parameters or own.startswith("add_"):
            own = f"the_{own}"
        declared = plain_schema(call.schema, parameters_of(call.schema).get(name, {}))
        schema: Json = {"type": _TYPES[type(value)] if declared.get("type") != "number" else "number"}
        schema |= (
            {"items": {"type": _TYPES.get(type(value[0]), "string") if value else "string"}}
            if type(value) is list
            else {}
        )
        schema |= {"enum": declared["enum"]} if value in declared.get("enum", ()) else {}
        schema["description"] = storable(str(declared.get("description") or f"The {name} for {call.name}."), 300)
        if not (is_required or name in call.schema.get("required", ())):
            schema["default"] = value if keeps_value else None
        self.parameters[own], self.arguments[own] = schema, value
        return own

    def _function(self, step: Step, names: dict[Step, str]) -> list[str]:
        """A row whose detail fails is marked, and does not fail the others."""
        if not step.is_exact:
            raise CannotWrite(f"The calls of {step.first.name} also differ in ways that the rows do not explain.")
        level, calls = step.listing.level, [call for call, _ in step.calls]
        target, paging = f"{_ROWS[level]}[{_literal(names[step])}]", paging_of(calls) if step.is_paged else None
        source = paging.call if paging else step.first
        placed = self._constants(step, source) | {it.path: self._placed(step, it) for it in step.templates}
        if step.inner or paging:
            body = self._rows(source, placed, paging, step.inner, calls)
            body.append(f"{target} = rows")
            body += [f"await asyncio.gather(*[add_{names[it]}(row, item) for item in {target}])" for it in step.inner]
        else:
            body = [f"{target} = as_data({self._call(source, placed)})"]
        marked = ["except Exception as error:", f'    {_ROWS[level]}.setdefault("_error", str(error))']
        return [
            f"async def add_{names[step]}({', '.join(_ROWS[: level + 1])}):",
            *_indented(["try:", *_indented(body), *marked]),
        ]

    def _constants(self, step: Step, call: LoggedCall) -> dict[Path, str]:
        """What all the calls had in common is the list's own argument, or a parameter, or is left as it was."""
        listed, found = self.flow.pages[0].arguments, dict[Path, str]()
        for name, value in call.arguments.items():
            if any(it.path[0] == name for it in step.templates) or pages_by(name, value) or _is_a_mode(call, name):
                continue
            same = [it for it in self._of_the_list if listed[it] == value and (it == name or isinstance(value, str))]
            if same:
                own = self._of_the_list[name if name in same else same[0]]
                found[name,] = own
                if name in call.schema.get("required", ()):
                    self.parameters[own].pop("default", None)
            elif field_name(name) in self.arguments and self.arguments[field_name(name)] == value:
                found[name,] = field_name(name)
            elif type(value) in (str, int, bool) and not (isinstance(value, str) and is_sql_read(value)):
                # One person's name must not become everybody's default.
                is_personal = isinstance(value, str) and bool(PERSON.search(name))
                found[name,] = self._parameter(call, name, is_required=is_personal, keeps_value=True)
        return found

    def _placed(self, step: Step, template: Template) -> str:
        template = with_list_arguments(template, self.flow.pages[0])
        sent: Any = step.first.arguments
        for name in template.path:
            sent = sent[name]
        if template.is_whole:
            if template.is_sql or is_sql_read(str(sent)):
                raise CannotWrite("The rows hold whole statements, and a listed value must never decide what SQL does.")
            (hole,) = template.holes
            value, kind = self._value(step, hole)
            return value if kind is type(sent) or type(sent) not in (str, int) else f"{type(sent).__name__}({value})"
        return " + ".join(self._part(step, template, index) for index in range(len(template.parts)))

    def _part(self, step: Step, template: Template, index: int) -> str:
        if isinstance(part := template.parts[index], str):
            return _literal(part)
        if part.field.level != OF_THE_LIST_CALL:
            guard = template.guard(index, step.values(part))
            guard = "path_part" if guard == "url_part" and _is_sent_unencoded(step, template) else guard
            return f"{guard}({self._value(step, part)[0]})"
        value = self._of_the_list.get(part.name) or _literal(self.flow.pages[0].arguments[part.name])
        if index == 0 and not template.is_sql:
            return f'{value}.rstrip("/")'  # The agent's own folder or address, which it could as well call by itself.
        return f"{template.guard(index, [self.flow.pages[0].arguments[part.name]])}({value})"

    def _value(self, step: Step, hole: Hole) -> tuple[str, type]:
        row = step.calls[0][1]
        value: Any = row.parent.data if row.parent and hole.field.level == 0 else row.data
        for name in hole.field.path:
            value = value[name]
        picked = _ROWS[hole.field.level] + "".join(f"[{_literal(name)}]" for name in hole.field.path)
        if not hole.cut:
            return picked, type(value)
        return (picked if isinstance(value, str) else f"str({picked})") + hole.cut, str

    def _call(self, call: LoggedCall, placed: dict[Path, str]) -> str:
        arguments = _literal(call.arguments, placed)
        is_optional = any(
            self.parameters.get(it, {}).get("default", 0) is None or it == "cursor" for it in placed.values()
        )
        return f"await call({_literal(call.key)}, {f'given({arguments})' if is_optional else arguments})"

    def _rows(
        self,
        call: LoggedCall,
        placed: dict[Path, str],
        paging: Paging | None,
        steps: Sequence[Step],
        pages: Sequence[LoggedCall],
    ) -> list[str]:
        reading = _reading(steps)
        if paging is None:
            return [f"listing = {self._call(call, placed)}", f"rows = {reading}"]
        if paging.is_in_text and (paging.parameter,) in placed:
            raise CannotWrite("Each row's detail is paged inside its own argument.")
        fetch = [f"listing = {self._call(call, placed | {(paging.parameter,): _position(paging)})}"]
        if paging.is_in_text and "://" in call.arguments[paging.parameter]:
            # A site has no empty page after its last. The gateway still tells the agent of the call that failed.
            fetch = ["try:", *_indented(fetch), "except Exception:", "    if not rows:", "        raise", "    break"]
        body = [*fetch, f"found = {reading}", "rows += found", *_end(paging, _page_size(steps, pages)), "    break"]
        return [
            "rows, cursor = [], None" if paging.kind == "cursor" else "rows = []",
            f"for turn in range({paging.first_page}, {paging.first_page + _MOST_PAGES}):",
            *_indented(body),
            "else:",
            f'    raise ValueError("The list has more than {_MOST_PAGES} pages. Ask for less.")',
        ]


def _is_sent_unencoded(step: Step, template: Template) -> bool:
    """To a web server a space and %20 are the same. In `s3://` and its like they are two different keys."""
    scheme = template.before(len(template.parts)).partition("://")[0].lower()
    sent = [dict(scalars(call.arguments))[template.path] for call, _ in step.calls]
    if scheme in ("http", "https") or any("%" in it for it in sent):
        return False
    return scheme in _OBJECT_STORES or any(" " in it or not it.isascii() for it in sent)


def _is_a_mode(call: LoggedCall, name: str) -> bool:
    """A switch such as `method: get_files` or `format: csv` decides the answer's form, which the script relies on."""
    is_named_so = name.lower().endswith(("method", "action", "operation", "mode", "format", "output", "raw"))
    has_choices = bool(choices_of(call.schema, parameters_of(call.schema).get(name, {})))
    return is_named_so or (has_choices and name in call.schema.get("required", ()) and name not in ("state", "status"))


def _reading(steps: Sequence[Step]) -> str:
    if not steps:
        return "read_rows(listing)"
    listing = steps[0].listing
    if listing.pattern:
        pattern = f'r"{listing.pattern}"' if '"' not in listing.pattern and listing.pattern.isprintable() else None
        return f"match_rows(listing, re.findall({pattern or _literal(listing.pattern)}, text_of(listing)))"
    holes = (hole for step in steps for template in step.templates for hole in template.holes)
    needed = list(dict.fromkeys(hole.field.path[0] for hole in holes if hole.field.level == listing.level))
    return f"read_rows(listing, {_literal(needed)}{f', {_literal(listing.at)}' if listing.at else ''})"


def _page_size(steps: Sequence[Step], pages: Sequence[LoggedCall]) -> int:
    """Of the longest page that was seen, whatever size was asked for: upstreams lower it without a word."""
    listing: Listing | None = steps[0].listing if steps else None
    lengths = Counter(row.told_by.id for row in listing.rows).values() if listing else ()
    return max([*lengths, *(len(page.table.rows) for page in pages if page.table and not listing)], default=1)


def _position(paging: Paging) -> str:
    number = {"page": "turn", "offset": "len(rows)", "cursor": "cursor"}[paging.kind]
    sent = paging.call.arguments[paging.parameter]
    if paging.is_in_text and (found := PAGE_IN_TEXT.search(sent)):
        after = [_literal(sent[found.end() :])] if sent[found.end() :] else []
        return " + ".join([_literal(sent[: found.start(2)]), f"str({number})", *after])
    return f"str({number})" if isinstance(sent, str) and paging.kind != "cursor" else number


def _end(paging: Paging, size: int) -> list[str]:
    if paging.kind != "cursor":
        return [f"if len(found) < {max(size, 1)}:"]
    if not paging.next_at:
        raise CannotWrite("Where an answer has the cursor for the next page could not be seen.")
    cursor = f"as_data(listing).get({_literal(paging.next_at[0])})"
    for name in paging.next_at[1:]:
        cursor = f"({cursor} or {{}}).get({_literal(name)})"
    return [f"cursor = found and {cursor}", "if not cursor:"]


def _literal(value: Any, placed: dict[Path, str] | None = None, path: Path = ()) -> str:
    """Python for a JSON value, with expressions at these paths. Text from the log is only ever a string literal."""
    if placed and path in placed:
        return placed[path]
    if isinstance(value, dict):
        members = (f"{_literal(name)}: {_literal(it, placed, (*path, name))}" for name, it in value.items())
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return f"[{', '.join(_literal(it, placed, (*path, at)) for at, it in enumerate(value))}]"
    return json.dumps(storable(value), ensure_ascii=False) if isinstance(value, str) else repr(value)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)
