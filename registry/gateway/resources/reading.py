"""What the pipeline asks an upstream for a resource, a prompt or a completion, and how much of the answer is kept."""

from typing import Any

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from registry.gateway.attempt import LEGACY_NOT_FOUND, Attempt
from registry.gateway.runtime.list_cache import PROMPTS
from registry.gateway.runtime.process import Runtime
from registry.gateway.steps.forwarding import forward
from registry.gateway.steps.links import with_served_link
from registry.gateway.steps.screening import absent, granted
from registry.policy.resources import uris
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.relays import is_question
from registry.upstreams.protocol import Interrupted, Rejected, Target

_MAX_COMPLETIONS = 100


async def read_resource(runtime: Runtime, attempt: Attempt, target: Target) -> Json:
    grant, original = granted(attempt)
    try:
        result = await forward(runtime.pool, attempt, target, {"uri": original})
    except Rejected as error:
        if error.code in (LEGACY_NOT_FOUND, INVALID_PARAMS, METHOD_NOT_FOUND):
            raise absent(attempt) from None
        raise
    if is_question(result):
        return result
    sent = _objects(target, result.get("contents"), uri=str)
    # Reading a folder may return its files, hidden ones too.
    kept = [{**it, "uri": grant.served(it["uri"])} for it in sent if grant.covers(it["uri"])]
    if attempt.served:
        kept = attempt.served.rules.readable(kept, attempt.caller)
    if sent and not kept:
        raise absent(attempt)
    # What may be cached, and by whom, is for us to say: the upstream does not know that roles differ.
    caching = {"ttlMs": 0, "cacheScope": "private"} if attempt.is_modern else {}
    return _only(result, contents=kept, **caching)


async def get_prompt(runtime: Runtime, attempt: Attempt, target: Target) -> Json:
    grant, original = granted(attempt)
    try:
        result = await forward(runtime.pool, attempt, target, {**attempt.arguments, "name": original})
    except Rejected:
        listed = await runtime.list_cache.part(attempt.live, attempt.caller, PROMPTS, grant)
        if listed is not None and all(prompt["name"] != attempt.arguments["name"] for prompt in listed):
            raise absent(attempt) from None
        raise
    if is_question(result):
        return result
    messages = _objects(target, result.get("messages"), role=str, content=dict)
    linked = [{**it, "content": with_served_link(attempt, it["content"])} for it in messages]
    return _only(result, "description", messages=linked)


async def complete(runtime: Runtime, attempt: Attempt, target: Target) -> Json:
    (grant, original), asked = granted(attempt), attempt.arguments
    of_prompt, known = grant.kind == "prompts", asked.get("context", {}).get("arguments", {})

    def is_visible(value: str) -> bool:
        return of_prompt or grant.covers(uris.filled(original, {**known, asked["argument"]["name"]: value}))

    own = {"type": "ref/prompt", "name": original} if of_prompt else {"type": "ref/resource", "uri": original}
    try:
        result = await forward(runtime.pool, attempt, target, {**asked, "ref": own})
    except Rejected as error:
        if error.code != METHOD_NOT_FOUND:
            raise
        result = {"completion": {"values": []}}
    [sent] = _objects(target, [result.get("completion")], values=list)
    values = [value for value in sent["values"] if isinstance(value, str) and is_visible(value)]
    has_more = sent.get("hasMore") is True or len(values) > _MAX_COMPLETIONS
    return {"completion": {"values": values[:_MAX_COMPLETIONS], "hasMore": has_more}}


def _objects(target: Target, sent: Any, **fields: type) -> list[Json]:
    if isinstance(sent, list) and all(
        isinstance(it, dict) and all(isinstance(it.get(name), kind) for name, kind in fields.items()) for it in sent
    ):
        return sent
    raise Interrupted(f"Upstream {target.name!r} sent an answer that lacks a valid {' or '.join(fields)}.")


def _only(result: Json, *kept: str, **fields: Any) -> Json:
    return {**{name: result[name] for name in (*kept, "_meta") if result.get(name)}, **fields}
