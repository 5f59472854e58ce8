"""An agent that must find out whom it works for before it can ask its question."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from registry.policy.findings.listed import field_holding, list_facts
from registry.policy.findings.types import Kind, LoggedCall, Sign
from registry.policy.findings.values import last_name, leaves
from registry.policy.results.paths import pick
from registry.policy.text.jsontext import Json
from registry.policy.tools.naming import IDENTIFIER, nouns_of

_SOON = 5
_PEOPLE = nouns_of("users members people persons accounts profiles employees")
_ONESELF = re.compile(
    r"who_?am_?i|(^|[_-])(me|my_?self|self|viewer)$|(current|authenticated|logged_?in|my)_?(user|account|profile)$"
    r"|user_?(get_?)?current$",
    re.IGNORECASE,
)
_NAMING = re.compile(r"login|user_?name|e?mail\w*|\w*name|handle", re.IGNORECASE)


@dataclass
class _LookUp:
    call: LoggedCall
    values: set[str]
    """By which the upstream names the caller."""
    is_of_oneself: bool
    left: int = _SOON


class CallerLookUps:
    def __init__(self, names: Collection[str]) -> None:
        """`names` are those that we know the session's person by."""
        self._names = {name.casefold() for name in names if name}
        self._open: _LookUp | None = None
        self._found: list[Sign] = []

    def see(self, call: LoggedCall) -> None:
        if look_up := self._look_up_in(call):
            self._open = look_up
        elif (look_up := self._open) and look_up.left:
            look_up.left -= 1
            passed = next(((name, it) for name, it in call.given.items() if it in look_up.values), None)
            # Having asked who it is, an agent may also pick its own rows out of a list by eye.
            is_the_question = passed or (
                look_up.is_of_oneself and call.table and call.upstream == look_up.call.upstream
            )
            if call.is_read and is_the_question:
                facts: Json = {
                    "parameter": passed and passed[0],
                    "field": passed and field_holding(call.table, passed[1]),
                }
                tools, calls = (call.key, look_up.call.key), (call.id, look_up.call.id)
                facts |= list_facts(call.table, call.arguments)
                # A filter that takes "me" is offered only on a field in which the caller was seen.
                rows = call.table.rows if call.table else []
                facts["person_fields"] = {
                    name: path
                    for name, path in facts.get("person_fields", {}).items()
                    if any(str(pick(path, row)) in look_up.values for row in rows)
                }
                self._found.append(Sign(Kind.UNKNOWN_CALLER, tools, calls, facts, 1, look_up.call.tokens))
                self._open = None

    def open_from(self) -> int | None:
        return self._open.call.id if self._open and self._open.left else None

    def signs(self) -> list[Sign]:
        return self._found

    def _look_up_in(self, call: LoggedCall) -> _LookUp | None:
        if not (call.is_read and call.is_ok):
            return None
        if _ONESELF.search(call.name):
            return _LookUp(call, _handles(call.data), is_of_oneself=True)
        if not nouns_of(call.name) or not nouns_of(call.name) <= _PEOPLE:
            return None
        people = map(_handles, call.table.rows if call.table else [call.data])
        mine = {value for it in people if any(map(self._is_the_callers, it)) for value in it}
        return _LookUp(call, mine, is_of_oneself=False) if mine else None

    def _is_the_callers(self, value: str) -> bool:
        return value.casefold() in self._names or value.casefold().partition("@")[0] in self._names


def _handles(person: Any) -> set[str]:
    return {it for path, it in leaves(person) if IDENTIFIER.search(path) or _NAMING.fullmatch(last_name(path))}
