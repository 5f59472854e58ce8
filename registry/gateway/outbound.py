"""The one way back: whatever an upstream says passes here before an agent, a fix, an outer call or the log sees it."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from registry.policy.masks.mask import CannotMask, withheld
from registry.policy.masks.patterns import placeholder
from registry.policy.masks.rules import NO_MASKS, Masks
from registry.policy.text.jsontext import Json, is_longer_than
from registry.policy.text.redaction import without_secrets
from registry.upstreams.protocol import UpstreamError

T = TypeVar("T")

INLINE_CHARACTERS = 32_000
"""Longer results and arguments are worked on off the event loop. Up to here that work takes about a millisecond."""
_NOT_THE_UPSTREAMS = ("toolweir/", "io.modelcontextprotocol/serverInfo")


@dataclass
class Hidden:
    """What masks did to one call's answers."""

    kinds: set[str] = field(default_factory=set)
    observed: dict[str, list[str]] = field(default_factory=dict)
    """The kinds that each rule which only observes would have masked."""
    waiting: set[str] = field(default_factory=set)
    """The rules with `after` that would have masked this call or one within it, had they been set off."""


@dataclass(frozen=True, slots=True)
class Outbound:
    """The filter between one upstream and one caller. Each kind of message has a method, and each ends in `_clean`."""

    secrets: tuple[str, ...]
    """An upstream that echoes its headers or its environment must not hand our credentials on."""
    masks: Masks = NO_MASKS
    hidden: Hidden = field(default_factory=Hidden)

    async def result(self, result: Json) -> Json:
        """Of a tool, a resource, a prompt or a completion. Raises CannotMask."""
        result = _without_ours(result)
        return await sized(result, lambda: self._clean(result)) if self.secrets or self.masks else result

    def error(self, error: UpstreamError) -> str:
        message: str = self._clean_or_withhold(str(error))
        return message

    def params(self, params: Json) -> Json:
        """Of progress, a log line or a question; or the data of an error."""
        cleaned: Json = self._clean_or_withhold(params)
        return cleaned

    async def relayed(self, params: Json) -> Json:
        """As `params`, for what an upstream can send any number of, at any length."""
        return await sized(params, lambda: self.params(params)) if self.secrets or self.masks else params

    def entries(self, entries: list[Json]) -> list[Json]:
        """Of a list of resources, templates or prompts."""
        cleaned: list[Json] = self._clean_or_withhold(entries)
        return cleaned

    def _clean_or_withhold(self, value: Any) -> Any:
        try:
            return self._clean(value)
        except CannotMask:
            return withheld(value)

    def _clean(self, value: Any) -> Any:
        if self.masks.enforced:
            found: Counter[str] = Counter()
            # Under a mask our own credentials get its placeholder too, so that no write stores one.
            bare = without_secrets(value, self.secrets, placeholder("secret"))
            found["secret"] += bare is not value
            value = self.masks.enforced.message(bare, found)
            self.hidden.kinds |= set(+found)
        else:
            value = without_secrets(value, self.secrets)
        for rule, mask in self.masks.observed.items():
            found = Counter(self.hidden.observed.get(rule, ()))
            with suppress(CannotMask):
                mask.message(value, found)
            if found:
                self.hidden.observed[rule] = sorted(found)
        return value


async def sized(value: Any, work: Callable[[], T]) -> T:
    """Does work whose time grows with a result or with arguments: at once if they are small, and else on a thread."""
    return await asyncio.to_thread(work) if is_longer_than(value, INLINE_CHARACTERS) else work()


def _without_ours(result: Json) -> Json:
    """Without the fields that are the gateway's to set."""
    result = {name: value for name, value in result.items() if name != "resultType"}
    meta = result.pop("_meta", None)
    if isinstance(meta, dict) and (own := {k: v for k, v in meta.items() if not k.startswith(_NOT_THE_UPSTREAMS)}):
        result["_meta"] = own
    return result
