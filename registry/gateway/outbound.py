"""The one way back: whatever an upstream says passes here before an agent, a fix, an outer call or the log sees it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from registry.policy.text.jsontext import Json, dumps
from registry.policy.text.redaction import spellings, without_secrets
from registry.upstreams.protocol import UpstreamError

T = TypeVar("T")

INLINE_CHARACTERS = 16_000
"""A longer result is filtered, counted and cut off the event loop."""
_NOT_THE_UPSTREAMS = ("toolweir/", "io.modelcontextprotocol/serverInfo")


@dataclass(frozen=True, slots=True)
class Outbound:
    """The filter between one upstream and one caller. Each kind of message has a method, and each ends in `_clean`."""

    secrets: tuple[str, ...]
    """An upstream that echoes its headers or its environment must not hand our credentials on."""

    async def result(self, result: Json) -> Json:
        """Of a tool, a resource, a prompt or a completion."""
        result = _without_ours(result)
        return await sized(result, lambda: self._clean(result)) if self.secrets else result

    def error(self, error: UpstreamError) -> str:
        message: str = self._clean(str(error))
        return message

    def params(self, params: Json) -> Json:
        """Of progress, a log line or a question; or the data of an error."""
        cleaned: Json = self._clean(params)
        return cleaned

    def entries(self, entries: list[Json]) -> list[Json]:
        """Of a list of resources, templates or prompts."""
        cleaned: list[Json] = self._clean(entries)
        return cleaned

    def _clean(self, value: Any) -> Any:
        # Searching the JSON text is many times quicker than walking the value, and nearly always finds nothing.
        text = dumps(value) if self.secrets else ""
        if any(dumps(spelling)[1:-1] in text for spelling in spellings(self.secrets)):
            return without_secrets(value, self.secrets)
        return value


async def sized(result: Json, work: Callable[[], T]) -> T:
    """Does work whose time grows with the result: at once for a small one, and else on a thread."""
    texts = (block.get("text") for block in result.get("content", ()) if isinstance(block, dict))
    is_long = any(isinstance(text, str) and len(text) > INLINE_CHARACTERS for text in texts)
    return await asyncio.to_thread(work) if is_long or len(dumps(result)) > INLINE_CHARACTERS else work()


def _without_ours(result: Json) -> Json:
    """Without the fields that are the gateway's to set."""
    result = {name: value for name, value in result.items() if name != "resultType"}
    meta = result.pop("_meta", None)
    if isinstance(meta, dict) and (own := {k: v for k, v in meta.items() if not k.startswith(_NOT_THE_UPSTREAMS)}):
        result["_meta"] = own
    return result
