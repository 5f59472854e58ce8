"""An operation is a function with its ability, input and output declared. `route` serves them at an address."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from django.contrib.auth.models import User
from django.http import HttpResponseBase
from django.urls import URLPattern, path, register_converter
from django.urls.converters import IntConverter, PathConverter
from django_filters import Filter
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from console.api.framework.authentication import ApiTokenAuthentication, RunAuthentication
from console.api.framework.errors import ErrorSerializer
from console.api.framework.filters import described, read_query, text
from console.api.framework.shapes import Shape
from console.api.framework.wire import Body, checked
from registry.policy.config.fields import Entry
from registry.policy.errors import Forbidden
from registry.selectors.identity.credentials import Credential
from registry.services.access import GROUPS, Ability, Actor, Scope


class _Id(IntConverter):
    regex = "[0-9]{1,18}"


class _ToolKey(PathConverter):
    regex = r"[^/]+/[\s\S]+"


_TEAM = text("The team that you act for: what you add is its, and you review and publish its part.")

register_converter(_Id, "row")
register_converter(_ToolKey, "tool")


@dataclass(frozen=True)
class Operation:
    """`run` is given the address's parts, and whichever it names of `query`, `body`, `actor`, `user` and `request`."""

    name: str
    about: str
    ability: Ability | None
    """None when no person may do it."""
    run: Callable[..., Any]
    returns: type[Shape] | None = None
    takes: Body | None = None
    query: Mapping[str, Filter] = field(default_factory=dict)
    status: int = 200
    for_runs: bool = False
    """Open to an orchestrator's key or a run's token. `run` is given that `credential`, and checks its reach."""
    scope: Scope = Scope.INSTALLATION

    @property
    def acts_for_a_team(self) -> bool:
        """A list has filters instead, and so has whatever declares `team` itself."""
        return self.scope == Scope.TEAMS and self.query.keys().isdisjoint(("cursor", "team"))

    @property
    def parameters(self) -> Mapping[str, Filter]:
        return {**self.query, "team": _TEAM} if self.acts_for_a_team else self.query

    def answer(self, request: Request, parts: Mapping[str, Any]) -> HttpResponseBase:
        actor = Actor.of(cast(User, request.user), "api")
        credential = request.auth if isinstance(request.auth, Credential) else None
        if credential is None:
            if self.ability is None:
                raise Forbidden("This takes an orchestrator's key or a run's token, not a person's API token.")
            actor.require_reach(self.ability, self.scope)
        query = read_query(request.query_params, self.parameters)
        given: dict[str, Any] = {"query": query, "user": request.user}
        if self.takes:
            given["body"] = self.takes.read(request)
        given["actor"] = actor.acting_for(query.pop("team", None) if self.acts_for_a_team else None)
        result = self.run(**parts, **named_by(self.run, request=request, credential=credential, **given))
        if isinstance(result, HttpResponseBase):
            return result
        return Response(self.returns(result).data if self.returns else None, self.status)


def named_by(function: Callable[..., Any], **offered: Any) -> dict[str, Any]:
    named = inspect.signature(function).parameters
    return {name: value for name, value in offered.items() if name in named}


def operation(
    ability: Ability | None,
    *,
    scope: Scope = Scope.INSTALLATION,
    for_runs: bool = False,
    returns: type[Shape] | None = None,
    takes: type[Entry] | Body | None = None,
    query: Mapping[str, Filter] | None = None,
    status: int = 200,
) -> Callable[[Callable[..., Any]], Operation]:
    """The function's name and docstring become the operation's id and description. No `returns` means a 204."""
    body = checked(takes) if isinstance(takes, type) else takes
    return lambda run: Operation(
        run.__name__,
        inspect.getdoc(run) or "",
        ability,
        run,
        returns,
        body,
        query or {},
        status if returns else 204,
        for_runs,
        scope,
    )


def route(address: str, **operations: Operation) -> URLPattern:
    """Each keyword is an HTTP method."""
    handlers = {method: _handler(one, tag=address.partition("/")[0]) for method, one in operations.items()}
    view: type[APIView] = type("Resource", (APIView,), {"operations": operations, **handlers})
    if any(one.for_runs for one in operations.values()):
        # Each of the two refuses a stranger by itself.
        view.authentication_classes, view.permission_classes = [RunAuthentication, ApiTokenAuthentication], []
    return path(address, view.as_view())


def _handler(served: Operation, *, tag: str) -> Any:
    groups = [group for group, abilities in GROUPS.items() if served.ability in abilities]
    who = [f"Groups: {', '.join(groups)}."] if groups else []
    who += ["Within a team too, for what that team owns."] * (served.scope == Scope.TEAMS)
    who += [
        "Takes an orchestrator's key, or below `runs/{id}/` the token of that run or an ancestor."
    ] * served.for_runs
    retry = OpenApiParameter("Idempotency-Key", str, "header", description="A retry with the same key counts once.")

    @extend_schema(
        operation_id=served.name,
        description=f"{served.about}\n\n{' '.join(who)}",
        tags=[tag],
        parameters=described(served.parameters) + ([] if groups else [retry]),
        request=served.takes and served.takes.schema,
        responses={served.status: served.returns, "4XX": ErrorSerializer},
    )
    def handle(view: APIView, request: Request, **parts: Any) -> HttpResponseBase:
        return served.answer(request, parts)

    return handle
