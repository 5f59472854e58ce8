"""Asks an action's external validator about a hand-off. Anything but a clear yes is an objection."""

import asyncio
import logging
from contextlib import aclosing
from typing import Any

from registry.policy.text.jsontext import Json, dumps, loads, storable
from registry.policy.text.redaction import redact_text
from registry.upstreams.faults import Fault
from registry.upstreams.net.http import read_chunk
from registry.upstreams.net.web import WebClient
from registry.upstreams.protocol import Target

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5.0
MAX_ANSWER_BYTES = 64_000


async def ask_validator(url: str, handoff: Json) -> str | None:
    """Why the hand-off may not go ahead, or None. The agent reads this, so it never holds the URL."""
    subject = f"The validator of {handoff['action']}"
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            answer = await _post(url, handoff)
    except TimeoutError:
        return f"{subject} did not answer within {TIMEOUT_SECONDS:g} seconds, so the hand-off is rejected."
    except Fault as fault:
        logger.warning("%s %s. %s", subject, fault.cause, fault.detail)
        return f"{subject} {fault.cause}, so the hand-off is rejected."
    valid = answer.get("valid") if isinstance(answer, dict) else None
    if not isinstance(valid, bool):
        return f'{subject} did not answer {{"valid": true}} or {{"valid": false}}, so the hand-off is rejected.'
    return None if valid else f"{subject} objects: {redact_text(storable(_reasons(answer), 1000))}"


async def _post(url: str, handoff: Json) -> Any:
    async with aclosing(WebClient(Target("validator", "url", url=url))) as client:
        headers = {"content-type": "application/json", "accept": "application/json"}
        async with await client.request("POST", client.url, headers, dumps(handoff).encode()) as response:
            if not 200 <= response.status < 300:
                raise Fault(f"answered HTTP {response.status}")
            body = b""
            while chunk := await read_chunk(response):
                if len(body := body + chunk) > MAX_ANSWER_BYTES:
                    raise Fault(f"answered with more than {MAX_ANSWER_BYTES:,} bytes")
    try:
        return loads(body.decode("utf-8-sig"))
    except ValueError:
        return None


def _reasons(answer: Json) -> str:
    fields = answer.get("fields")
    named = [f"{name}: {text}" for name, text in fields.items()] if isinstance(fields, dict) else []
    return " ".join(filter(None, [str(answer.get("reason") or ""), *named])) or "it gave no reason."
