"""How a call ends: with a shaped result, a refusal, or a failure of our own."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from registry.gateway.attempt import CHECK_FIRST, Attempt, Refusal
from registry.gateway.outbound import sized
from registry.models import Outcome
from registry.models.payloads import packed
from registry.policy.limits.loops import Result
from registry.policy.masks.rules import notice_of
from registry.policy.results.notices import with_meta, with_notice
from registry.policy.results.shaping import TRUNCATED, result_tokens
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.text.redaction import NOT_LOGGED, for_log, loggable_result, redact_text
from registry.policy.upstreams.relays import is_question

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Ending:
    result: Json
    """What the agent receives."""
    outcome: Outcome
    message: str
    logged: str
    tokens: int
    refusal: Refusal | None = None
    stored: str | bytes = ""
    """`logged` as the database takes it, where that has been worked out ahead."""
    for_loops: Result | None = None
    """Likewise, as the loop rules take it."""
    call_id: int | None = None
    """Known once it is settled; None if it could not be logged."""


Run = Callable[[Attempt], Awaitable[Ending]]
"""Takes another call through the whole pipeline."""


async def shape(attempt: Attempt, result: Json) -> Ending:
    return await sized(result, lambda: ending_of(attempt, _with_gaps(attempt, result)))


def _with_gaps(attempt: Attempt, result: Json) -> Json:
    """After the cut, so that the notice is never what is cut. An inner call's gaps are told by its outer call."""
    if not attempt.gaps:
        return result
    if attempt.gaps.are_told or attempt.parent:
        return with_meta(result, incomplete=str(attempt.gaps))
    return with_notice(result, f"[Incomplete: {attempt.gaps}]", incomplete=str(attempt.gaps))


def _with_masks_told(attempt: Attempt, result: Json) -> Json:
    if not (kinds := sorted(attempt.hidden.kinds)) or is_question(result):
        return result
    if attempt.parent or attempt.wanted:
        return with_meta(result, masked=kinds)
    return with_notice(result, notice_of(kinds), masked=kinds)


def ending_of(attempt: Attempt, result: Json) -> Ending:
    result = _with_masks_told(attempt, result)
    if attempt.meta_not_sent and not is_question(result):
        result = with_meta(result, metaNotSent=[storable(name, 100) for name in attempt.meta_not_sent[:20]])
    logged = loggable_result(result, attempt.secrets)
    if attempt.hidden.observed:
        logged = with_meta(
            logged, wouldMask=[{"rule": name, "kinds": it} for name, it in attempt.hidden.observed.items()]
        )
    outcome, message = (Outcome.ERROR, _message_in(logged)) if result.get("isError") else (Outcome.OK, "")
    text = for_log(logged)
    for_loops = (
        Result.of(text, attempt.arguments, is_error=outcome != Outcome.OK) if attempt.is_the_agents_own else None
    )
    return Ending(result, outcome, message, text, _tokens_of(attempt, result), stored=packed(text), for_loops=for_loops)


def _message_in(logged: Json) -> str:
    """An error too long for the log has only the note that says so."""
    return first_text(logged) if "content" in logged else storable(str(logged.get(NOT_LOGGED, "")), 500)


def _tokens_of(attempt: Attempt, result: Json) -> int:
    if attempt.parent:
        return 0
    if attempt.wanted:
        return result_tokens(_as_content(result))
    return attempt.counted[1] if attempt.counted and attempt.counted[0] is result else result_tokens(result)


def refused(refusal: Refusal) -> Ending:
    result = refusal.result
    message = redact_text(storable(str(refusal), 2000))
    logged = dumps(loggable_result(result, ()))
    return Ending(result, refusal.logged_as, message, logged, result_tokens(result), refusal)


def failed(attempt: Attempt, error: Exception) -> Ending:
    """The exception's own words may quote a payload, so only the operator's log has them."""
    logger.error("A call to %s failed in the gateway.", storable(attempt.name, 200), exc_info=error)
    opening = f"The gateway failed unexpectedly ({type(error).__name__})"
    if not attempt.may_have_run:
        return refused(Refusal(Outcome.ERROR, f"{opening}, and the call was not run. Try again, or tell the user."))
    if attempt.served and attempt.served.tool.effect == "read":
        advice = "Nothing was changed. Try again, or tell the user."
        return refused(Refusal(Outcome.ERROR, f"{opening} after the call was sent, so its result is lost. {advice}"))
    return refused(Refusal(Outcome.UNKNOWN, f"{opening} after the call was sent. {CHECK_FIRST}"))


def with_warnings(attempt: Attempt, ending: Ending) -> Ending:
    result, warnings = ending.result, attempt.warnings
    if not warnings or is_question(result):
        return ending
    if attempt.wanted:  # A resource or a prompt has no place for words of ours.
        return replace(ending, result=with_meta(result, warnings=warnings))
    notice = f"[Warning from the gateway: {' '.join(warnings)}]"
    return replace(ending, result=with_notice(result, notice, warnings=warnings))


def is_truncated(result: Json) -> bool:
    return TRUNCATED in result.get("_meta", ())


def first_text(result: Json) -> str:
    texts = (block.get("text") for block in result.get("content", ()) if isinstance(block, dict))
    return storable(next((text for text in texts if isinstance(text, str)), ""), 500)


def _as_content(result: Json) -> Json:
    """A resource, a prompt or a completion, in the form that tokens are counted in."""
    blocks = [{"type": "resource", "resource": contents} for contents in result.get("contents", ())]
    blocks += [message["content"] for message in result.get("messages", ())]
    blocks += [{"type": "text", "text": value} for value in result.get("completion", {}).get("values", ())]
    return {"content": blocks}
