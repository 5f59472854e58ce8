"""Resources, resource templates, prompts and completion."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from registry.gateway.attempt import ProtocolRefusal, Wanted
from registry.gateway.clients.rpc import Request
from registry.gateway.protocol.in_flight import CallsInFlight
from registry.gateway.resources.reading import complete, get_prompt, read_resource
from registry.gateway.runtime.list_cache import LISTINGS, Listing
from registry.gateway.runtime.process import Runtime
from registry.gateway.runtime.streams import RequestContext
from registry.models import Call
from registry.policy.text.jsontext import Json, dumps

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

    async def _list(self, listing: Listing, context: RequestContext, request: Request) -> None:
        if request.params.get("cursor"):
            return await request.fail(INVALID_PARAMS, "This server lists everything at once. Send no cursor.")
        entries, missing = await self._runtime.list_cache.listed(context.live, context.caller, listing)
        gap = f"The {listing.kind} of {', '.join(missing)} cannot be listed just now, and are left out."
        meta = {"toolweir/incomplete": gap, "toolweir/missing": missing} if missing else None
        return await request.succeed_with_list(listing.key.encode(), dumps(entries).encode(), meta)

    async def _read(self, context: RequestContext, request: Request) -> None:
        if not isinstance(uri := request.params.get("uri"), str):
            return await request.fail(INVALID_PARAMS, "resources/read takes a string `uri`.")
        wanted = Wanted("resources", uri, partial(read_resource, self._runtime))
        return await self.answer(context, request, Call.Kind.RESOURCE, {"uri": uri}, wanted)

    async def _get(self, context: RequestContext, request: Request) -> None:
        name, arguments = request.params.get("name"), request.params.get("arguments") or {}
        if not isinstance(name, str) or not _is_texts(arguments):
            return await request.fail(INVALID_PARAMS, "prompts/get takes a string `name`, and strings as `arguments`.")
        wanted = Wanted("prompts", name, partial(get_prompt, self._runtime))
        return await self.answer(context, request, Call.Kind.PROMPT, {"name": name, "arguments": arguments}, wanted)

    async def _complete(self, context: RequestContext, request: Request) -> None:
        ref, argument, given = (request.params.get(name) or {} for name in ("ref", "argument", "context"))
        by = "name" if _is_texts(ref) and ref.get("type") == "ref/prompt" else "uri"
        known: Any = given.get("arguments") or {} if isinstance(given, dict) else None
        if not (all(map(_is_texts, (ref, argument, known))) and by in ref and {"name", "value"} <= argument.keys()):
            return await request.fail(
                INVALID_PARAMS, "completion/complete takes a `ref`, and an `argument` of strings."
            )
        params = {"ref": ref, "argument": argument, **({"context": {"arguments": known}} if known else {})}
        fetch = partial(complete, self._runtime)
        wanted = Wanted("prompts" if by == "name" else "resources", ref[by], fetch, is_template=by == "uri")
        # Someone is typing, which is no loop.
        return await self.answer(context, request, Call.Kind.COMPLETION, params, wanted, may_loop=False)

    async def answer(
        self,
        context: RequestContext,
        request: Request,
        kind: Call.Kind,
        params: Json,
        wanted: Wanted,
        *,
        may_loop: bool = True,
    ) -> None:
        """These results have no `isError`, so a refusal is a JSON-RPC error that names its outcome."""
        attempt = self._in_flight.attempt(context, request, request.method, params)
        attempt.kind, attempt.wanted, attempt.is_the_agents_own = kind, wanted, may_loop
        ending = await self._in_flight.run(request, attempt)
        if isinstance(refusal := ending.refusal, ProtocolRefusal):
            await request.fail(refusal.code, str(refusal), status=refusal.status, data=refusal.data)
        elif refusal:
            await request.fail(INTERNAL_ERROR, str(refusal), data=refusal.result["_meta"])
        else:
            await request.succeed(ending.result)


def _is_texts(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(text, str) for text in value.values())
