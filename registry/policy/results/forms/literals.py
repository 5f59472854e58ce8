"""JSON and Python's reprs, alone or within prose, and YAML."""

import ast
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from registry.policy.results.forms.found import Found
from registry.policy.text.jsontext import loads
from registry.policy.text.yaml_text import InvalidYaml, load_yaml

_OPENING = re.compile(r"(?:^|(?<=[:>\s]))(?:[\[{]|[A-Z]\w{0,60}\((?=\w{1,60}=))|^\(", re.MULTILINE)
_PIECE = re.compile(r"""(?P<open>[\[{(])|(?P<close>[\]})])|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?""")
_UNSPELLABLE = re.compile(r"(?<=[:=,\[(] )<[\w.]{1,80}[ :][^<>\n]{0,200}>|(?<==)<[\w.]{1,80}[ :][^<>\n]{0,200}>")
_MOST_UNCLOSED = 8
_MOST_REPR = 2_000_000
_YAML_START = re.compile(r"^(?:- +)?[A-Za-z_][\w.-]{0,80}:(?: |$)", re.MULTILINE)
_YAML_NESTING = re.compile(r"^ *- +[A-Za-z_][\w.-]{0,80}:(?: |$)|^[\w.-]{1,80}: *\n +[\w-]", re.MULTILINE)
_FENCED = re.compile(r"^```ya?ml *\n(.*?)(?:^```|\Z)", re.MULTILINE | re.DOTALL)


def literals(text: str) -> Iterator[Found]:
    """Several objects, as in JSON Lines, are the rows of one list."""
    spans = list(_spans(text))
    records = [span for span in spans if isinstance(span[2], dict) or text[span[0]] == "("]
    if len(records) > 1:
        rest = _without(text, records)
        strays = [line for line in rest.splitlines() if line.startswith(('{"', "{'"))]
        yield Found("objects", [value for _, _, value in records], rest, strays=strays)
    for span in sorted(spans, key=lambda span: span[0] - span[1])[:3]:
        start, end, value = span
        is_rows = isinstance(value, list) and any(isinstance(item, dict | list) for item in value)
        if is_rows or 4 * (end - start) > len(text) or (end - start > 40 and len(spans) == 1):
            yield Found("objects", value, _without(text, [span]))


def _without(text: str, spans: list[tuple[int, int, Any]]) -> str:
    starts, ends = [*(span[0] for span in spans), len(text)], [0, *(span[1] for span in spans)]
    lines = "\n".join(text[end:start] for end, start in zip(ends, starts, strict=True)).splitlines()
    return "\n".join(line.strip() for line in lines if line.strip(" ,") and not line.startswith("```"))


def _spans(text: str) -> Iterator[tuple[int, int, Any]]:
    at, unclosed = 0, 0
    while unclosed < _MOST_UNCLOSED and (opening := _OPENING.search(text, at)):
        if (end := _end(text, opening.start())) is None:
            at, unclosed = opening.end(), unclosed + 1
            continue
        at = end
        if isinstance(value := _value(text[opening.start() : end]), dict | list):
            yield opening.start(), end, value


def _end(text: str, start: int) -> int | None:
    depth = 0
    for piece in _PIECE.finditer(text, start):
        depth += {"open": 1, "close": -1}.get(piece.lastgroup or "", 0)
        if depth == 0:
            return piece.end()
    return None


def _value(text: str) -> Any:
    with suppress(ValueError):
        return loads(text)
    if len(text) > _MOST_REPR or re.fullmatch(r"\[[\w ]*\]", text):
        return None
    for spelling in (text, _UNSPELLABLE.sub(lambda match: repr(match[0]), text)):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _plain(ast.parse(spelling, mode="eval").body)
    return None


def _plain(node: ast.expr | None) -> Any:
    """Only reads the tree: nothing in it is ever run."""
    match node:
        case ast.Dict():
            return {str(_plain(key)): _plain(value) for key, value in zip(node.keys, node.values, strict=True)}
        case ast.List() | ast.Tuple() | ast.Set():
            return [_plain(item) for item in node.elts]
        case ast.Call():
            return _built(node)
        case ast.Name(id="nan" | "inf" | "NaT" | "null" | "true" | "false"):
            return {"true": True, "false": False, "inf": "inf"}.get(node.id)
        case ast.Constant() | ast.UnaryOp():
            value = ast.literal_eval(node)
            is_json = value is None or isinstance(value, str | int) or (type(value) is float and math.isfinite(value))
            return value if is_json else repr(value)
    raise ValueError("not a literal")


def _built(node: ast.Call) -> Any:
    """Decimal('1.5') is its text, a date is ISO 8601, and Row(id=1) is an object."""
    name = ast.unparse(node.func).rpartition(".")[2]
    with suppress(ValueError, TypeError, OverflowError):
        given = [_plain(item) for item in node.args]
        if name in ("date", "datetime"):
            zone = "".join(ast.unparse(it.value) for it in node.keywords if it.arg == "tzinfo")
            if not zone or zone.lower().endswith(("utc", "utc()", "utc')")):
                return (date if name == "date" else datetime)(*given).isoformat() + ("Z" if zone else "")
        elif node.keywords and not given:
            return {str(it.arg): _plain(it.value) for it in node.keywords}
        elif len(given) == 1 and not node.keywords:
            return given[0]
    return ast.unparse(node)


def yaml_document(text: str) -> Iterator[Found]:
    """Only where something is nested, since nearly any text is YAML of a kind."""
    fenced, start = _FENCED.search(text), _YAML_START.search(text)
    if not (start and _YAML_NESTING.search(text)):
        return
    body = fenced[1] if fenced else text[start.start() :]
    rest = text.replace(fenced[0], "") if fenced else text[: start.start()]
    try:
        parts = [part for part in re.split(r"(?m)^--- *\n", body) if part.strip()]
        documents = [load_yaml(part.encode(), max_bytes=_MOST_REPR, max_values=200_000) for part in parts]
    except (InvalidYaml, UnicodeEncodeError):
        return
    values = [document.root.value for document in documents]
    data = values[0] if len(values) == 1 else values
    # "- INC-1: Outage" is a line of a list, and a repeated key starts another block.
    if isinstance(data, list) and not _share_a_key(data):
        return
    if isinstance(data, dict | list) and not any(document.duplicates for document in documents):
        yield Found("YAML", data, rest.strip())


def _share_a_key(items: list[Any]) -> bool:
    return bool(items) and all(isinstance(item, dict) for item in items) and bool(set(items[0]).intersection(*items))
