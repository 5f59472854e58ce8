"""Resources, resource templates, prompts and completion."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND

from registry.gateway.attempt import Attempt, ProtocolRefusal, Refusal
from registry.gateway.protocol.in_flight import CallsInFlight
from registry.gateway.protocol.rpc import Request
from registry.gateway.protocol.streams import RequestContext
from registry.gateway.resources.links import with_served_link
from registry.gateway.resources.list_cache import LISTINGS, PROMPTS, Listing
from registry.gateway.resources.reading import LEGACY_NOT_FOUND, Fetch, Found, Wanted, forward, run_read
from registry.gateway.runtime.process import Runtime
from registry.models import Call
from registry.policy.resources import uris
from registry.policy.text.jsontext import Json, dumps
from registry.policy.upstreams.relays import is_question
from registry.upstreams.protocol import Interrupted, Rejected

_MAX_COMPLETIONS = 100


Handler = Callable[[RequestContext, Request], Awaitable[None]]


class Resources:
    def __init__(self, runtime: Runtime, in_flight: CallsInFlight) -> None:
        self._runtime, self._in_flight = runtime, in_flight
        self.methods: dict[str, Handler] = {
            **{listing.method: partial(self._list, listing) for listing in LISTINGS},
            "resources/read": self._read,
            "prompts/get": self._get,
            "completion/complete": self._complete,
        }

    async def _list(self, listing: Listing, request_context: RequestContext, request: Request) -> None:
        if request.params.get("cursor"):
            return await request.fail(INVALID_PARAMS, "This server lists everything at once. Send no cursor.")
        entries, _ = await self._runtime.list_cache.listed(request_context.live, request_context.caller, listing)
        return await request.succeed_with_list(listing.key.encode(), dumps(entries).encode())

    async def _read(self, request_context: RequestContext, request: Request) -> None:
        if not isinstance(uri := request.params.get("uri"), str):
            return await request.fail(INVALID_PARAMS, "resources/read takes a string `uri`.")
        attempt, wanted = (
            self._in_flight.attempt(request_context, request, request.method, {"uri": uri}),
            Wanted("resources", uri),
        )

        async def fetch(found: Found) -> Json:
            try:
                result = await forward(self._runtime, attempt, found.target, {"uri": found.original})
            except Rejected as error:
                if error.code in (LEGACY_NOT_FOUND, INVALID_PARAMS, METHOD_NOT_FOUND):
                    raise wanted.absent(modern=request.modern) from None
                raise
            if is_question(result):
                return result
            sent = _objects(found, result.get("contents"), uri=str)
            # Reading a folder may return its files, hidden ones too.
            kept = [{**it, "uri": found.grant.served(it["uri"])} for it in sent if found.grant.covers(it["uri"])]
            if sent and not kept:
                raise wanted.absent(modern=request.modern)
            caching = {"ttlMs": 0, "cacheScope": "private"} if request.modern else {}
            return _only(result, contents=kept, **caching)

        return await self.answer(request_context, request, attempt, Call.Kind.RESOURCE, wanted, fetch)

    async def _get(self, request_context: RequestContext, request: Request) -> None:
        name, arguments = request.params.get("name"), request.params.get("arguments") or {}
        if not isinstance(name, str) or not _is_texts(arguments):
            return await request.fail(INVALID_PARAMS, "prompts/get takes a string `name`, and strings as `arguments`.")
        attempt = self._in_flight.attempt(
            request_context, request, request.method, {"name": name, "arguments": arguments}
        )
        wanted = Wanted("prompts", name)

        async def fetch(found: Found) -> Json:
            params = {"name": found.original, "arguments": arguments}
            try:
                result = await forward(self._runtime, attempt, found.target, params)
            except Rejected:
                listed = await self._runtime.list_cache.part(
                    request_context.live, request_context.caller, PROMPTS, found.grant
                )
                if listed is not None and all(prompt["name"] != name for prompt in listed):
                    raise wanted.absent(modern=request.modern) from None
                raise
            if is_question(result):
                return result
            messages = _objects(found, result.get("messages"), role=str, content=dict)
            linked = [{**it, "content": with_served_link(attempt, it["content"])} for it in messages]
            return _only(result, "description", messages=linked)

        return await self.answer(request_context, request, attempt, Call.Kind.PROMPT, wanted, fetch)

    async def _complete(self, request_context: RequestContext, request: Request) -> None:
        ref, argument, context = (request.params.get(name) or {} for name in ("ref", "argument", "context"))
        by = "name" if _is_texts(ref) and ref.get("type") == "ref/prompt" else "uri"
        known: Any = context.get("arguments") or {} if isinstance(context, dict) else None
        if not (all(map(_is_texts, (ref, argument, known))) and by in ref and {"name", "value"} <= argument.keys()):
            return await request.fail(
                INVALID_PARAMS, "completion/complete takes a `ref`, and an `argument` of strings."
            )
        params = {"ref": ref, "argument": argument, **({"context": {"arguments": known}} if known else {})}
        attempt = self._in_flight.attempt(request_context, request, request.method, params)
        attempt.is_the_agents_own = False  # Someone is typing, which is no loop.
        wanted = Wanted("prompts", ref[by]) if by == "name" else Wanted("resources", ref[by], is_template=True)

        async def fetch(found: Found) -> Json:
            def is_visible(value: str) -> bool:
                return by == "name" or found.grant.covers(
                    uris.filled(found.original, {**known, argument["name"]: value})
                )

            own = {"type": "ref/prompt" if by == "name" else "ref/resource", by: found.original}
            try:
                result = await forward(self._runtime, attempt, found.target, {**params, "ref": own})
            except Rejected as error:
                if error.code != METHOD_NOT_FOUND:
                    raise
                result = {"completion": {"values": []}}
            [sent] = _objects(found, [result.get("completion")], values=list)
            values = [value for value in sent["values"] if isinstance(value, str) and is_visible(value)]
            has_more = sent.get("hasMore") is True or len(values) > _MAX_COMPLETIONS
            return {"completion": {"values": values[:_MAX_COMPLETIONS], "hasMore": has_more}}

        return await self.answer(request_context, request, attempt, Call.Kind.COMPLETION, wanted, fetch)

    async def answer(
        self,
        request_context: RequestContext,
        request: Request,
        attempt: Attempt,
        kind: Call.Kind,
        wanted: Wanted,
        fetch: Fetch,
    ) -> None:
        """These results have no `isError`, so a refusal is a JSON-RPC error that names its outcome."""
        attempt.kind = kind
        with self._in_flight.tracking(request_context, request, attempt):
            outcome = await run_read(self._runtime, attempt, wanted, fetch)
        if isinstance(outcome, ProtocolRefusal):
            await request.fail(outcome.code, str(outcome), data=outcome.data)
        elif isinstance(outcome, Refusal):
            await request.fail(INTERNAL_ERROR, str(outcome), data=outcome.result["_meta"])
        else:
            await request.succeed(outcome)


def _is_texts(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(text, str) for text in value.values())


def _objects(found: Found, sent: Any, **fields: type) -> list[Json]:
    if isinstance(sent, list) and all(
        isinstance(it, dict) and all(isinstance(it.get(name), kind) for name, kind in fields.items()) for it in sent
    ):
        return sent
    raise Interrupted(f"Upstream {found.target.name!r} sent an answer that lacks a valid {' or '.join(fields)}.")


def _only(result: Json, *kept: str, **fields: Any) -> Json:
    return {**{name: result[name] for name in (*kept, "_meta") if result.get(name)}, **fields}
