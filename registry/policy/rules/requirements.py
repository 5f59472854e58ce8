"""A rule's conditions, compiled: each is a function that says why a call does not meet it."""

from collections.abc import Callable
from typing import Any, Protocol, get_args

from registry.policy.rules import cel, values
from registry.policy.rules.entry import CallerField, Requirement
from registry.policy.rules.values import MISSHAPEN, MISSING, Test, values_of
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import Json, dumps
from registry.policy.tools.tool import Tool

_CALLER_FIELDS = get_args(CallerField)
_LISTED = 8
_WHO = {"identity": "user name in this service", "id": "id", "name": "name", "email": "email", "role": "role"}
_FAULTS = {
    "one_of": "is not one of those allowed",
    "not_one_of": "is barred, or of another type",
    "matches": "does not match",
    "within": "is outside, or is not a plain path (no '..', '~', '$', '%' or '\\')",
    "hosts": "is at another host, or is not a plain URL",
    "at_least": "is out of range, or is not a number",
    "at_most": "is out of range, or is not a number",
}


class Identified(Protocol):
    def identity(self, field: str, upstream: str = "") -> str | None: ...


Check = Callable[[Json, Identified], str | None]
"""Its answer names arguments, and never quotes their values: some are hidden from the agent."""
_Objection = Callable[[Any, Identified], str | None]


def check_of(requirement: Requirement, tool: Tool) -> Check:
    if requirement.cel is not None:
        return _cel_check(requirement.cel, tool)
    objection, names = _objection(requirement, tool), requirement.argument
    # One that the tool does not take is tested, but stands in for none: the upstream may ignore it and use a default.
    own = own_arguments(requirement, tool)
    absent = f"{_either([f'`{name}`' for name in own or names])} is missing"

    def thorough(arguments: Json, caller: Identified) -> str | None:
        is_given = False
        for name in names:
            found = values_of(arguments, name)
            if found == [None] and arguments.get(name, MISSING) is None:
                continue  # Models in strict mode send null for each parameter that they leave out.
            given = [value for value in found if value is not MISSING and value != []]
            if MISSHAPEN in given or (given and MISSING in found):
                return f"`{name}` is missing in part, or is not of the expected shape"
            for value in given:
                if fault := objection(value, caller):
                    return f"`{name}` {fault}"
            is_given = is_given or (name in own and bool(given))
        return None if is_given else absent

    return thorough if any("." in name for name in names) else _with_shortcut(thorough, objection, requirement, tool)


def _with_shortcut(thorough: Check, objection: _Objection, requirement: Requirement, tool: Tool) -> Check:
    """Passes the usual call, of plain values under the tool's own names, and leaves any other to `thorough`."""
    own, folded = own_arguments(requirement, tool), {name.casefold() for name in requirement.argument}
    listed = parameters_of(tool.original.get("inputSchema", {}))
    usual = frozenset([*own, *(name for name in listed if name.casefold() not in folded)])

    def quick(arguments: Json, caller: Identified) -> str | None:
        is_given = False
        if usual.issuperset(arguments):
            for name in own:
                if name in arguments:
                    value = arguments[name]
                    if value is None or type(value) is list or objection(value, caller):
                        return thorough(arguments, caller)
                    is_given = True
        return None if is_given else thorough(arguments, caller)

    return quick


def _objection(requirement: Requirement, tool: Tool) -> _Objection:
    if requirement.sql:
        from registry.policy.rules import sql  # sqlglot takes a tenth of a second to import.

        judge = sql.judge_of(requirement)
        return lambda value, _: judge(value)
    if own := requirement.is_caller:
        return lambda value, caller: _unless_own(value, own, caller.identity(own, tool.upstream))
    test, fault = _test(requirement), _FAULTS[requirement.test]
    return lambda value, _: None if test(value) else fault


def _test(requirement: Requirement) -> Test:
    if requirement.at_least is not None and requirement.at_most is not None:
        high, low = values.at_least(requirement.at_least), values.at_most(requirement.at_most)
        return lambda value: high(value) and low(value)
    test: Test = getattr(values, requirement.test)(getattr(requirement, requirement.test))
    return test


def _unless_own(value: Any, field: str, own: str | None) -> str | None:
    if own is None:
        return f"cannot be checked: the {_WHO[field]} of the person you act for is not on record"
    text = str(value) if type(value) in (str, int) else None
    is_own = text == own or (field == "email" and text is not None and text.isascii() and text.lower() == own.lower())
    return None if is_own else f"is not {dumps(own)}"


def _cel_check(expression: str, tool: Tool) -> Check:
    about = {"key": tool.key, "name": tool.name, "upstream": tool.upstream, "effect": tool.effect, "tags": [*tool.tags]}
    fields = _CALLER_FIELDS if "caller" in expression else ()
    read, about = cel.arguments_read(expression), about if "tool" in expression else {}

    def check(arguments: Json, caller: Identified) -> str | None:
        if read is not None:  # The runtime would copy all the rest, a file's whole text included.
            arguments = {name: value for name, value in arguments.items() if name.casefold() in read}
        if _misleads(arguments):
            return "an argument holds a NUL character, or two have names that differ only in letter case"
        # What is not on record is left out, so that reading it fails and is never equal to a null argument.
        known = {name: value for name in fields if (value := caller.identity(name, tool.upstream)) is not None}
        return cel.objection(expression, {"args": arguments, "caller": known, "tool": about})

    return check


def _misleads(value: Any) -> bool:
    """CEL's runtime ends a string at a NUL, and some servers take the last of two names that look alike."""
    if isinstance(value, dict):
        if len(set(map(str.casefold, value))) < len(value) or "\0" in "".join(value):
            return True
        value = value.values()
    elif not isinstance(value, list):
        return False
    return any("\0" in it if type(it) is str else _misleads(it) for it in value)


def own_arguments(requirement: Requirement, tool: Tool) -> list[str]:
    """Those of its arguments that the tool takes."""
    return [name for name in requirement.argument if tool.takes(name) or tool.takes(name.partition(".")[0])]


def in_words(requirement: Requirement, names: list[str] | None = None, *, most: int = _LISTED) -> str:
    """What is allowed, such as "path is within /srv/a". `names` are the arguments to speak of."""
    if requirement.cel is not None:
        return " ".join(cel.without_comments(requirement.cel).split())
    names = names or list(requirement.argument)
    subject = f"{names[0]} is" if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]} are"
    return f"{subject} {_allowed(requirement, most)}"


def _allowed(it: Requirement, most: int) -> str:
    if listed := it.one_of or it.not_one_of:
        return ("" if it.one_of else "not ") + _either(list(map(dumps, listed)), most)
    if places := it.within or it.hosts or it.matches:
        return f"{'within' if it.within else 'at' if it.hosts else 'like'} {_either(list(places), most)}"
    if it.is_caller:
        return f"the caller's own {_WHO[it.is_caller]}"
    if it.sql:
        kinds = ["SELECT" if kind == "read_only" else kind.upper() for kind in it.sql]
        tables = f" on {_either(list(it.tables), most)}" if it.tables else ""
        return ("read-only SQL" if kinds == ["SELECT"] else _either(kinds)) + tables
    bounds = (("at least", it.at_least), ("at most", it.at_most))
    return " and ".join(f"{words} {bound}" for words, bound in bounds if bound is not None)


def _either(items: list[str], most: int = _LISTED) -> str:
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most} others"]
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} or {items[-1]}"
