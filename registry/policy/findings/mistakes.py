"""Calls that fail because of how a tool is described: the wrong tool of two, and the same wrong argument."""

import re

from registry.policy.findings.types import Kind, LoggedCall, Sign
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import storable
from registry.policy.tools.naming import nouns_of

_ABOUT_AN_ARGUMENT = re.compile(
    r"invalid|must|required|expected|missing|malformed|format|not (a )?valid", re.IGNORECASE
)
_PASSING = re.compile(r"HTTP (5\d\d|429)|time[d ]*out|rate.?limit|try again|unavailable", re.IGNORECASE)


def is_the_agents_fault(call: LoggedCall) -> bool:
    return call.outcome == "invalid_arguments" or (call.outcome == "error" and not _PASSING.search(call.message))


class Confusions:
    def __init__(self) -> None:
        self._failed: LoggedCall | None = None
        self._found: list[Sign] = []

    def see(self, call: LoggedCall) -> None:
        failed, self._failed = self._failed, call if is_the_agents_fault(call) else None
        if failed and call.is_ok and is_the_same_request(failed, call):
            facts = {"error": storable(failed.message, 200)}
            self._found.append(
                Sign(Kind.CONFUSION, (failed.key, call.key), (failed.id, call.id), facts, 1, failed.tokens)
            )

    def open_from(self) -> int | None:
        return self._failed.id if self._failed else None

    def signs(self) -> list[Sign]:
        return self._found


def is_the_same_request(failed: LoggedCall, call: LoggedCall) -> bool:
    if call.key == failed.key or call.is_read != failed.is_read:
        return False
    before, after = set(failed.given.values()), set(call.given.values())
    shared = before & after
    if not shared or 3 * len(shared) < 2 * max(len(before), len(after)):
        return False
    return bool(nouns_of(failed.name) & nouns_of(call.name)) or (call.upstream == failed.upstream and len(shared) > 1)


def argument_error(call: LoggedCall) -> Sign | None:
    if not is_the_agents_fault(call) or not call.message:
        return None
    names = dict.fromkeys([*call.arguments, *parameters_of(call.schema)])
    places = {name: found.start() for name in names if (found := re.search(rf"\b{re.escape(name)}\b", call.message))}
    if call.outcome == "error" and not (places and _ABOUT_AN_ARGUMENT.search(call.message)):
        return None
    # Without what was sent, the error is the same whatever the wrong value, and holds nobody's data.
    error = call.message
    for value in sorted(call.given.values(), key=len, reverse=True):
        error = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "…", error)
    parameter = storable(min(places, key=places.__getitem__, default=""), 80)
    facts = {"parameter": parameter, "error": storable(error, 300)}
    subject = parameter or re.sub(r"\d+", "", error)
    return Sign(Kind.ARGUMENT_ERRORS, (call.key,), (call.id,), facts, 1, call.tokens, subject, mark=str(call.id))
