"""A language model behind an OpenAI-compatible or an Anthropic endpoint. Only selection tests and rewrites use it."""

import asyncio
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from registry.policy.errors import Invalid, Refused
from registry.policy.schemas.editing import parameters_of
from registry.policy.schemas.portable import aliases_for, portable_input
from registry.policy.text.jsontext import Json, dumps, loads, storable
from registry.policy.text.redaction import redact_text
from registry.policy.tools.tool import served_name
from registry.upstreams.faults import Dropped, Fault
from registry.upstreams.net.http import read_body
from registry.upstreams.net.web import WebClient
from registry.upstreams.protocol import Target

MOST_TOOLS = 128
"""OpenAI takes no more in one request."""
TIMEOUT_SECONDS = 120
TRIES = 5
FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)
"""Local reasoning models put it before their answer."""
_PICK = "Answer by calling the one tool that fits the request best. Make up any argument that you lack."
_ADVICE = {401: "Check TOOLWEIR_MODEL_KEY.", 403: "Check TOOLWEIR_MODEL_KEY.", 404: "Check TOOLWEIR_MODEL and its URL."}


@dataclass(frozen=True)
class ModelEndpoint:
    name: str
    url: str
    is_anthropic: bool
    key: str = field(repr=False)

    @classmethod
    def configured(cls) -> Self | None:
        """Read here and not in the settings, because `toolweir eval --catalog` runs without them."""
        model, url, key = (os.environ.get(f"TOOLWEIR_MODEL{part}", "").strip() for part in ("", "_URL", "_KEY"))
        if not model:
            return None
        vendor, _, name = model.partition(":")
        if vendor.lower() not in ("openai", "anthropic") or not name:
            raise Invalid("TOOLWEIR_MODEL cannot be used. Write it as openai:NAME or anthropic:NAME.")
        is_anthropic = vendor.lower() == "anthropic"
        base = url.rstrip("/") or ("https://api.anthropic.com" if is_anthropic else "https://api.openai.com")
        path = "/messages" if is_anthropic else "/chat/completions"
        if not urlsplit(base).path or (is_anthropic and not base.endswith(("/v1", path))):
            base += "/v1"
        return cls(name, base.removesuffix(path) + path, is_anthropic, key)

    @staticmethod
    def label() -> str:
        """For a button. A setting that cannot be used is told of when the model is asked, and breaks no page."""
        vendor, _, name = os.environ.get("TOOLWEIR_MODEL", "").strip().partition(":")
        return name or vendor

    @classmethod
    def required(cls) -> Self:
        if (endpoint := cls.configured()) is None:
            raise Refused("No model is configured. Set TOOLWEIR_MODEL, as the manual's page on settings describes.")
        return endpoint


@dataclass(frozen=True)
class _Answer:
    text: str
    calls: list[str]
    is_cut: bool
    declined: bool


def _text_of(blocks: Any) -> str:
    return blocks if isinstance(blocks, str) else "".join(it["text"] for it in blocks if it["type"] == "text")


def _of_anthropic(reply: Any) -> _Answer:
    calls = [str(it["name"]) for it in reply["content"] if it["type"] == "tool_use"]
    reason = reply.get("stop_reason")
    is_cut = reason in ("max_tokens", "model_context_window_exceeded")
    return _Answer(_text_of(reply["content"]), calls, is_cut, declined=reason == "refusal")


def _of_openai(reply: Any) -> _Answer:
    message, reason = reply["choices"][0]["message"], reply["choices"][0].get("finish_reason")
    calls = [str(it["function"]["name"]) for it in message.get("tool_calls") or ()]
    declined = reason == "content_filter" or bool(message.get("refusal"))
    return _Answer(_text_of(message.get("content") or ""), calls, reason == "length", declined)


class LanguageModel:
    """Its failures are Refused, in words for the person who asked."""

    def __init__(self, endpoint: ModelEndpoint, *, someone_waits: bool = False) -> None:
        self._endpoint = endpoint
        self._tries, self._longest_pause = (2, 5) if someone_waits else (TRIES, _LONGEST_PAUSE_SECONDS)
        credential = (
            ("x-api-key", endpoint.key) if endpoint.is_anthropic else ("authorization", f"Bearer {endpoint.key}")
        )
        headers = (credential,) if endpoint.key else ()
        try:
            self._client = WebClient(Target("model", "url", url=endpoint.url, headers=headers, from_operator=True))
        except Fault as fault:
            raise Refused(f"TOOLWEIR_MODEL_URL cannot be used. {fault.detail}") from None

    async def aclose(self) -> None:
        await self._client.aclose()

    async def pick(self, request: str, definitions: Sequence[Json]) -> str | None:
        """The name of the tool that it calls first, if it calls one."""
        offered = {served_name("", it["name"]): it for it in definitions}
        answer = await self._ask(_PICK, request, tools=[self._tool(*it) for it in offered.items()])
        if not answer.calls and answer.is_cut:
            raise Refused("The model ran out of tokens before it picked a tool. Raise its limits, or choose another.")
        return str(offered[answer.calls[0]]["name"]) if answer.calls and answer.calls[0] in offered else None

    async def write(self, instructions: str, text: str) -> str:
        answer = await self._ask(instructions, text)
        if answer.declined:
            raise Refused("The model declined to answer.")
        if answer.is_cut:
            raise Refused("The model ran out of tokens before it finished. Try again.")
        return _THINKING.sub("", answer.text).strip()

    def _tool(self, name: str, definition: Json) -> Json:
        schema = definition["inputSchema"]
        schema = portable_input(schema, aliases_for(parameters_of(schema)), lambda _: None)
        named = {"name": name, "description": definition.get("description", "")}
        if self._endpoint.is_anthropic:
            return named | {"input_schema": schema}
        return {"type": "function", "function": named | {"parameters": schema}}

    async def _ask(self, instructions: str, text: str, **more: Any) -> _Answer:
        body: Json = {"model": self._endpoint.name, "messages": [{"role": "user", "content": text}], **more}
        if self._endpoint.is_anthropic:
            body |= {"system": instructions, "max_tokens": 2048}
        else:
            body["messages"].insert(0, {"role": "system", "content": instructions})
        reply = await self._post(dumps(body).encode())
        try:
            return _of_anthropic(reply) if self._endpoint.is_anthropic else _of_openai(reply)
        except (LookupError, TypeError, AttributeError):
            raise Refused(
                "The model's endpoint answered in an unknown form. Check TOOLWEIR_MODEL and its URL."
            ) from None

    async def _post(self, body: bytes) -> Any:
        for attempt in range(self._tries):
            pause = FIRST_PAUSE_SECONDS * 2**attempt
            try:
                status, retry_after, reply = await self._send(body)
            except (Dropped, TimeoutError):
                cause = "could not be reached, or did not answer in time. Check TOOLWEIR_MODEL_URL."
            except Fault as fault:
                raise Refused(f"The model's endpoint {fault.cause}. {fault.detail}") from None
            else:
                error = reply.get("error") if isinstance(reply, dict) else None
                if status == 200 and not error:  # Routers send their provider's failure under a 200.
                    return reply
                said = error.get("message", "") if isinstance(error, dict) else error or ""
                said = storable(redact_text(str(said), [self._endpoint.key]), 300)
                cause = f"answered {'with an error' if status == 200 else f'HTTP {status}'}. {said} "
                cause += _ADVICE.get(status, "")
                # An empty account is a 429 too, and waiting does not fill it.
                if (status not in (408, 429) and status < 500) or "insufficient_quota" in str(error):
                    break
                with suppress(ValueError):
                    pause = min(self._longest_pause, max(0.0, float(retry_after)))
            await asyncio.sleep(pause if attempt + 1 < self._tries else 0)
        raise Refused(f"The model's endpoint {cause}".strip())

    async def _send(self, body: bytes) -> tuple[int, str, Any]:
        headers = {"content-type": "application/json"}
        if self._endpoint.is_anthropic:
            headers["anthropic-version"] = "2023-06-01"
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            await self._client.request("POST", self._client.url, headers, body) as response,
        ):
            text, reply = await read_body(response), None
        with suppress(ValueError):
            reply = loads(text)
        return response.status, response.headers.get("retry-after", ""), reply
