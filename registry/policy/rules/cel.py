"""Conditions in the Common Expression Language. The runtime is large, so it is loaded with the first of them."""

import re
from functools import cache, lru_cache
from typing import Any

from registry.policy.text.jsontext import Json, storable

_STRING_OR_COMMENT = re.compile(r"""(?s)("{3}|'{3}|["'])(?:\\.|[^\\])*?\1|(\s?//[^\n]*)""")


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    fields = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    variables = dict.fromkeys(("args", "caller", "tool"), fields)
    return cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings()])


@lru_cache(maxsize=1024)
def compiled(expression: str) -> Any:
    """Raises ValueError for one that could never give true or false."""
    try:
        program = _environment().compile(expression)
    except RuntimeError as error:
        found = re.search(r"<input>:(\d+):(\d+): (.*)", str(error))
        cause = f"at line {found[1]}, column {found[2]}: {found[3]}" if found else str(error)
        cause = storable(cause.replace(" (in container '')", ""), 200)
        raise ValueError(f"This is not valid CEL, {cause}. It can read args, caller and tool.") from None
    if str(program.return_type()) not in ("BOOL", "DYN"):
        raise ValueError("The expression must give true or false, as args.limit <= 100 does.")
    return program


def without_comments(expression: str) -> str:
    """For showing it on one line, where a comment would swallow all that follows."""
    return _STRING_OR_COMMENT.sub(lambda found: "" if found[2] else found[0], expression)


def arguments_read(expression: str) -> frozenset[str] | None:
    """Their names, case-folded; None if it uses `args` in any way but to pick a field."""
    picked = re.findall(r"\bargs\b(?:\.(\w++)(?!\s*[(/]))?", expression)
    return frozenset(map(str.casefold, picked)) if all(picked) else None


def objection(expression: str, variables: Json) -> str | None:
    """None if the expression is true."""
    try:
        value = compiled(expression).eval(data=variables).value()
    except (RuntimeError, TypeError, ValueError):
        value = None
    if value is True:
        return None
    if value is False:
        return "the condition is not met"
    return "the condition cannot be decided, as when an argument is missing or of another type"
