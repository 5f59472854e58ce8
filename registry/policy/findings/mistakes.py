"""Calls that fail because of how a tool is described: the wrong tool of two, and the same wrong argument."""

import re

from registry.policy.findings.types import Kind, LoggedCall, Sign
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import storable
from registry.policy.tools.naming import nouns_of

_BEFORE_A_CODE = re.compile(r"(\AUpstream '[^']*' answered with|MCP) error (?=-?\d)")
_BY_ITS_CODE = re.compile(r"-32602\b|HTTP (400|422)\b", re.ASCII)
"""JSON-RPC's "invalid params", which the TypeScript SDK also puts into the text of a result, and HTTP's."""
_ABOUT_AN_ARGUMENT = re.compile(
    r"invalid|must|required|expected|missing|malformed|format|not (a )?valid"
    r"|[无無]效|不合法|非法|必[须須填]|缺少|格式|不能[为為]空|不正[确確]|[应應][为為]"
    r"|неверн|некоррект|недопустим|долж(ен|н)|обязател|ожида[ел]|отсутству|формат",
    re.IGNORECASE,
)
_NO_SUCH_THING = re.compile(
    r"not found|no such|not exist|unknown tool|不存在|未找到|找不到|не найден|не существует", re.IGNORECASE
)
_PASSING = re.compile(
    r"HTTP (5\d\d|429)|time[d ]*out|rate.?limit|too many requests|try again(?! with\b)|unavailable"
    r"|connection (refused|reset)"
    r"|超[时時]|限流|[频頻]繁|[请請]求[过過]多|繁忙|稍[后後]|([暂暫][时時]?|服[务務])不可用"
    r"|тайм-?аут|время ожидания|(попробуйте|повторите).{0,20}позже|(много|лимит) запросов|не ?доступ(ен|н[аоы])\b",
    re.IGNORECASE,
)
_QUOTES = "\"'`«„“‘「"


def is_the_agents_fault(call: LoggedCall) -> bool:
    if call.outcome != "error":
        return call.outcome == "invalid_arguments"
    said = call.message
    if _ABOUT_AN_ARGUMENT.search(said):  # "timeout must be a number" tells of no time-out.
        for name in filter(_PASSING.search, call.arguments):
            said = re.sub(_as_a_word(name), "", said)
    return bool(_BY_ITS_CODE.search(said)) or not _PASSING.search(said)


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


def _as_a_word(text: str) -> str:
    """Chinese, Japanese and Thai put no space around one."""
    letter = r"[^\W\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"
    return rf"(?<!{letter}){re.escape(text)}(?!{letter})"


def _blames_the_arguments(said: str, places: dict[str, int]) -> bool:
    """In a language whose words are not known, by a code or by a parameter's name in quotes."""
    if places and _ABOUT_AN_ARGUMENT.search(said):
        return True
    quoted = (said[at + len(name) :] for name, at in places.items() if at and said[at - 1] in _QUOTES)
    quotes_a_name = any(not rest.startswith(('":', "':")) for rest in quoted)  # Not as a key of echoed data.
    return bool(quotes_a_name or _BY_ITS_CODE.search(said)) and not _NO_SUCH_THING.search(said)


def argument_error(call: LoggedCall) -> Sign | None:
    if not is_the_agents_fault(call) or not call.message:
        return None
    names = dict.fromkeys([*call.arguments, *parameters_of(call.schema)])
    said = _BEFORE_A_CODE.sub("", call.message)
    places = {name: found.start() for name in names if name and (found := re.search(_as_a_word(name), said))}
    if call.outcome == "error" and not _blames_the_arguments(said, places):
        return None
    # Without what was sent, the error is the same whatever the wrong value, and holds nobody's data.
    error = call.message
    for value in sorted(call.given.values(), key=len, reverse=True):
        error = re.sub(_as_a_word(value), "…", error)
    parameter = storable(min(places, key=places.__getitem__, default=""), 80)
    facts = {"parameter": parameter, "error": storable(error, 300)}
    subject = parameter or re.sub(r"\d+", "", error)
    return Sign(Kind.ARGUMENT_ERRORS, (call.key,), (call.id,), facts, 1, call.tokens, subject, mark=str(call.id))
