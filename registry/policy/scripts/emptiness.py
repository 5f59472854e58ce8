"""Tells a composite that found nothing from one that no longer knows its upstream's format.

A script names in plain text what it expects of an answer: a pattern, a prefix, a field. If its result is empty and one
of these is in none of the answers, it did not read them.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from registry.policy.results.forms.lines import says_nothing
from registry.policy.results.forms.reading import text_in
from registry.policy.scripts.source import is_call_of, syntax_tree
from registry.policy.text.jsontext import Json, dumps

MOST_ANSWERS = 100
"""That are kept to be searched."""
_MOST_TEXT = 2_000_000
_SEARCHES = ("findall", "finditer", "search", "match", "fullmatch", "compile")
_LOOK_UPS = ("get", "startswith", "split", "rsplit", "partition", "rpartition", "find", "removeprefix")
_OFTEN_ABSENT = re.compile(r"(?i)next|more|cursor|page|token|error|warning")

SEARCH = """\
import re
[it for it in patterns if not re.search("(?ims)" + it.removeprefix("^").removesuffix("$"), text)]
"""
"""Gives the patterns that are absent. It is run in the sandbox, as the editor's patterns always are."""


def is_empty(value: Any) -> bool:
    """Also an object whose lists are all empty, such as {"count": 0, "rows": []}."""
    if isinstance(value, dict) and (inner := [it for it in value.values() if isinstance(it, dict | list)]):
        return all(map(is_empty, inner))
    return value in (None, "", [], {})


@dataclass(frozen=True)
class Doubt:
    """What the script looked for in answers that were not empty."""

    absent: list[str]
    patterns: list[str]
    text: str

    @property
    def inputs(self) -> Json:
        """For SEARCH."""
        return {"patterns": self.patterns, "text": self.text}


def doubt_about(code: str, answers: Sequence[Any]) -> Doubt | None:
    """For a script whose result is empty. With no more than one call made, what comes after a second was not run."""
    text = "\n".join(part for answer in answers if not _says_nothing(answer) for part in _texts(answer))
    if not text or len(text) > _MOST_TEXT or (tree := syntax_tree(code)) is None:
        return None
    later = _after_the_first_call(tree) if len(answers) < 2 else set()
    checked = {it for node in ast.walk(tree) if is_call_of(node, "match_rows") for it in ast.walk(node)}
    nodes = [node for node in ast.walk(tree) if node not in later and node not in checked]
    own = {text for node in ast.walk(tree) for text in _own_names(node)}
    own |= {text for node in nodes for text in _field_asked(node) if _OFTEN_ABSENT.search(text)}
    if checked or any(is_call_of(node, "read_rows") for node in nodes):  # These check rows, and name fields anew.
        own |= {text for node in nodes for text in _field_asked(node)}
    expected = [
        it for node in nodes for it in _expected(node, is_held_up=bool(later)) if it[1].strip() not in {"", *own}
    ]
    folded = text.casefold()
    absent = [it for is_pattern, it in expected if not is_pattern and it.casefold() not in folded]
    return Doubt(absent, [it for is_pattern, it in expected if is_pattern], text)


def _says_nothing(answer: Any) -> bool:
    return is_empty(answer) if (text := text_in(answer)) is None else says_nothing(text)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (part for name, inner in value.items() for part in (name, *_texts(inner)))
    elif isinstance(value, list):
        yield from (part for inner in value for part in _texts(inner))
    else:
        yield value if isinstance(value, str) else dumps(value)


def _after_the_first_call(tree: ast.Module) -> set[ast.AST]:
    """The functions that make calls, and all that stands below the second `await`."""
    functions = {it for node in ast.walk(tree) if isinstance(node, ast.AsyncFunctionDef) for it in ast.walk(node)}
    waits = sorted(node.lineno for node in ast.walk(tree) if isinstance(node, ast.Await) and node not in functions)
    if len(waits) < 2:  # The script is one function, or makes one call.
        functions, waits = set(), sorted(node.lineno for node in ast.walk(tree) if is_call_of(node, "call"))
    if len(waits) < 2:
        return set()
    below = {node for node in ast.walk(tree) if getattr(node, "lineno", 0) > waits[1]}
    sources = {it for node in ast.walk(tree) if _feeds(node, waits[1]) for it in ast.walk(node)}
    return (
        functions
        | (below - sources)
        | {node for node in ast.walk(tree) if is_call_of(node, "call") and node.lineno == waits[1]}
    )


def _feeds(node: ast.AST, line: int) -> bool:
    """The `for` of a comprehension is run before the call that is written above it."""
    return isinstance(node, ast.comprehension) and node.iter.lineno <= line + 3


def _literal(node: ast.AST | None) -> list[str]:
    return [node.value] if isinstance(node, ast.Constant) and isinstance(node.value, str) else []


def _field_asked(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get" and node.args:
        return _literal(node.args[0])
    return []


def _own_names(node: ast.AST) -> list[str]:
    """The fields of the rows that the script builds itself."""
    if isinstance(node, ast.Dict):
        return [text for key in node.keys for text in _literal(key)]
    return _literal(node.slice) if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store) else []


def _expected(node: ast.AST, *, is_held_up: bool) -> Iterator[tuple[bool, str]]:
    """Whether each is a pattern. A mere test may be the question itself, unless no second call got past it."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args:
        name, on = node.func.attr, node.func.value
        if isinstance(on, ast.Name) and on.id == "re" and name in _SEARCHES:
            picks = name.startswith("find") or is_held_up
            yield from ((True, it) for it in _literal(node.args[0]) if picks or "(" in it.replace("(?i", ""))
        elif name in _LOOK_UPS:
            # A comma may well be absent from a list of one, and a prefix may be the question.
            yield from ((False, it) for it in _literal(node.args[0]) if is_held_up or _is_a_label(name, it))
    elif is_held_up and isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In):
        yield from ((False, it) for it in _literal(node.left))


def _is_a_label(method: str, text: str) -> bool:
    return method == "get" or (any(map(str.isalpha, text)) and text.rstrip().endswith((":", "]", "=")))
