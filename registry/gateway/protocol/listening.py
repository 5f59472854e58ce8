"""What a client asks to be told of, in each era's way: changed lists, changed resources, and log lines."""

import asyncio
from collections.abc import Hashable
from functools import partial
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import ListenHandler, ServerEvent
from mcp.shared.subscriptions import event_to_notification
from mcp_types import INVALID_PARAMS, SubscriptionsListenRequestParams, SubscriptionsListenResult

from registry.gateway.attempt import Attempt, Refusal, Wanted
from registry.gateway.clients.exchange import Exchange
from registry.gateway.clients.questions import client_key
from registry.gateway.clients.rpc import Request
from registry.gateway.clients.sessions import group_call
from registry.gateway.pipeline import run_call
from registry.gateway.protocol.resources import Handler, Resources
from registry.gateway.protocol.sdk import REQUEST_CONTEXT
from registry.gateway.runtime.process import Runtime
from registry.gateway.runtime.streams import Bus, RequestContext
from registry.gateway.runtime.subscriptions import MAX_PER_AGENT, Subscription
from registry.gateway.steps.screening import granted
from registry.models import Call, Outcome
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.relays import LOG_LEVELS
from registry.upstreams.protocol import Target

_SUBSCRIBE = "resources/subscribe"


class Listening:
    def __init__(self, runtime: Runtime, resources: Resources) -> None:
        self._runtime, self._resources = runtime, resources
        self.legacy_methods: dict[str, Handler] = {
            _SUBSCRIBE: self._subscribe,
            "resources/unsubscribe": self._unsubscribe,
            "logging/setLevel": self._set_level,
        }

    async def listen(
        self, context: ServerRequestContext[Any, Any], params: SubscriptionsListenRequestParams
    ) -> SubscriptionsListenResult:
        """The modern era's stream. Its acknowledgement names the resources that will really be watched."""
        assert context.request is not None
        request_context: RequestContext = context.request.scope[REQUEST_CONTEXT]
        group, bus = group_call(request_context.caller, context.request.headers, {}), Bus()
        handler = ListenHandler(bus)

        async def subscribes(uri: str) -> bool:
            attempt = Attempt(
                request_context.live, request_context.caller, group, _SUBSCRIBE, {"uri": uri}, kind=Call.Kind.RESOURCE
            )
            attempt.is_the_agents_own = False
            attempt.wanted = Wanted("resources", uri, partial(self._watch, bus))
            return (await run_call(self._runtime, attempt)).refusal is None

        async def subscribe_all(wanted: list[str]) -> list[str]:
            agreed = await asyncio.gather(*map(subscribes, wanted))
            return [uri for uri, is_agreed in zip(wanted, agreed, strict=True) if is_agreed]

        wanted = list(dict.fromkeys(params.notifications.resource_subscriptions or ()))[:MAX_PER_AGENT]
        # A task of its own, since a client that leaves must not cut the log's writes short.
        subscribing = self._runtime.spawn(subscribe_all(wanted))
        try:
            params.notifications.resource_subscriptions = await asyncio.shield(subscribing)
            with self._runtime.streams.holding(request_context, bus, handler.close, channel=bus):
                return await handler(context, params)
        finally:
            subscribing.add_done_callback(lambda _: self._runtime.subscriptions.remove_all(bus))

    async def stream(self, request_context: RequestContext, exchange: Exchange) -> None:
        """The legacy era's standing stream. The SDK offers none without sessions that pin a client to a process."""
        due: dict[ServerEvent | None, None] = {}  # Repeats fold into one, so a client that is slow costs nothing.
        stirred, bus = asyncio.Event(), Bus(exchange)

        def put(event: ServerEvent | None = None) -> None:
            due[event] = None
            stirred.set()

        bus.subscribe(put)
        line = client_key(request_context.credential, exchange)
        with self._runtime.streams.holding(request_context, bus, put, channel=line), exchange.watching(put):
            await exchange.ping()
            while await stirred.wait() and (event := next(iter(due))) is not None:
                del due[event]
                if not due:
                    stirred.clear()
                await exchange.notify(_notification(event))
        await exchange.answer()

    async def _subscribe(self, request_context: RequestContext, request: Request) -> None:
        if not isinstance(uri := request.params.get("uri"), str):
            return await request.fail(INVALID_PARAMS, "resources/subscribe takes a string `uri`.")
        line = client_key(request_context.credential, request.exchange)
        wanted = Wanted("resources", uri, partial(self._watch, line))
        return await self._resources.answer(
            request_context, request, Call.Kind.RESOURCE, {"uri": uri}, wanted, may_loop=False
        )

    async def _watch(self, channel: Hashable, attempt: Attempt, target: Target) -> Json:
        subscriptions = self._runtime.subscriptions
        if "subscriptions" not in target.relay:
            raise Refusal(
                Outcome.BLOCKED, "An admin has not allowed subscriptions here. Read the resource again instead."
            )
        if subscriptions.is_full(attempt.caller):
            raise Refusal(Outcome.BLOCKED, f"You already have {MAX_PER_AGENT} subscriptions. End one first.")
        _, original = granted(attempt)
        await subscriptions.add(Subscription(channel, attempt.caller, attempt.arguments["uri"], original, target))
        return {}

    async def _unsubscribe(self, request_context: RequestContext, request: Request) -> None:
        if not isinstance(uri := request.params.get("uri"), str):
            return await request.fail(INVALID_PARAMS, "resources/unsubscribe takes a string `uri`.")
        self._runtime.subscriptions.remove(client_key(request_context.credential, request.exchange), uri)
        return await request.succeed({})

    async def _set_level(self, request_context: RequestContext, request: Request) -> None:
        if (level := request.params.get("level")) not in LOG_LEVELS:
            return await request.fail(INVALID_PARAMS, f"`level` is one of {', '.join(LOG_LEVELS)}.")
        self._runtime.pending.set_level(client_key(request_context.credential, request.exchange), str(level))
        return await request.succeed({})


def _notification(event: ServerEvent) -> Json:
    made = event_to_notification(event, {})
    uri = getattr(made.params, "uri", None)
    return {"jsonrpc": "2.0", "method": made.method, **({"params": {"uri": uri}} if uri else {})}
