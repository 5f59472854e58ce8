"""Hands a request to scim2-server, which holds the protocol: routes, filters, PATCH and discovery."""

import json
import logging
import re
from contextlib import nullcontext
from http import HTTPStatus
from typing import Any

import scim2_models as scim
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from scim2_server.handler import ScimHandler
from scim2_server.requests import ScimRequest
from scim2_server.responses import ScimResponse
from scim2_server.service import ScimService

from console.scim.resources import PROVIDER, Person
from console.scim.storage import Storage
from registry.policy.errors import Forbidden, Invalid, Refused
from registry.policy.http import bearer_token
from registry.policy.text.jsontext import dumps, loads, storable
from registry.selectors.identity.provisioning import scim_url
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.identity.provisioning import Taken, actor_of_token
from registry.services.releases.state import policy_lock

logger = logging.getLogger(__name__)

_MOST_FILTER = 2000
_ENTRAS_FILTER = re.compile(r'(\w+)\[([^\]]+)\]\.(\w+ eq "(?:[^"\\]|\\.)*")', re.IGNORECASE)
_ENTRAS_MANAGER_FILTER = re.compile(r'^(id eq "[^"]*" and )manager(?= eq )', re.IGNORECASE)
_MANAGER = f"{scim.EnterpriseUser.__schema__}:manager"


class _Service(ScimService):
    def apply_replacement(self, current: Any, replacement: Any, conditions: Any) -> Any:
        """A PUT that does not mention `active` neither removes a person nor brings one back."""
        if isinstance(replacement, Person) and replacement.active is None:
            replacement.active = current.active
        return super().apply_replacement(current, replacement, conditions)

    def publish(self, base_url: str, resource: Any) -> Any:
        """The library's copies a resource and searches it for relative references. Ours are new, and have none."""
        resource.meta.location = self.resource_location(base_url, self.get_resource_type_of(resource), resource.id)
        return resource

    def patch_response(self, base_url: str, resource: Any, response_parameters: Any) -> ScimResponse:
        """A user is sent back, as both providers' examples do. A group may have thousands of members."""
        respond = self.replacement_response if isinstance(resource, Person) else super().patch_response
        return respond(base_url, resource, response_parameters)


_SERVICE = _Service(PROVIDER)


def serve(request: HttpRequest, address: str) -> HttpResponse:
    try:
        answer = _answer(request, address, _authenticate(request))
    except Exception as error:
        answer = _refusal(error)
    body = b"" if answer.body is None else dumps(answer.body).encode()
    return HttpResponse(body, status=answer.status, headers={**answer.headers, "Cache-Control": "no-store"})


def _authenticate(request: HttpRequest) -> Actor:
    token = bearer_token(request.headers.get("Authorization", "").strip())
    if (actor := actor_of_token(token) if token else None) is None:
        raise scim.UnauthorizedException(
            detail="Send a SCIM token as `Authorization: Bearer <token>`. An admin makes one under Provisioning."
        )
    actor.require(Ability.ADMINISTER)
    return actor


def _answer(request: HttpRequest, address: str, actor: Actor) -> ScimResponse:
    method, query = str(request.method), {name: request.GET.get(name, "") for name in request.GET}
    if len(query.get("filter", "")) > _MOST_FILTER:
        raise scim.InvalidFilterException(detail=f"A filter has up to {_MOST_FILTER:,} characters.")
    if "filter" in query:  # Entra asks for emails[type eq "work"].value eq "...", which the RFC's grammar lacks.
        query["filter"] = _ENTRAS_FILTER.sub(r"\1[(\2) and \3]", query["filter"])
        query["filter"] = _ENTRAS_MANAGER_FILTER.sub(rf"\1{_MANAGER}.value", query["filter"])
    # Any body is read as JSON: providers differ in what they call it.
    body = _tidied(request.body, method) if method in ("POST", "PUT", "PATCH") and request.body else b""
    asked = ScimRequest(method, scim_url(), f"/{address}", query, body=body)
    writes = method != "GET" and not address.rstrip("/").endswith(".search")
    try:
        with policy_lock() if writes else nullcontext():
            return ScimHandler(_SERVICE, Storage(actor)).handle(asked)
    except Refused as error:
        if not isinstance(error, Taken):  # Such as removing the only admin. The provider's log alone is easily missed.
            record(actor, "provisioning.refused", "", request=storable(f"{method} {address}", 200), reason=str(error))
        raise


def _tidied(body: bytes, method: str) -> bytes:
    try:
        document = loads(body.decode(json.detect_encoding(body)))
    except ValueError as error:
        raise scim.InvalidSyntaxException(detail=f"The body is not JSON: {error}") from None
    if method == "PATCH" and isinstance(document, dict):
        if _field(document, "schemas") is None:
            document["schemas"] = [str(scim.PatchOp.__schema__)]
        operations = _field(document, "operations")
        for operation in operations if isinstance(operations, list) else ():
            if str(_field(operation, "path")).lower() in ("manager", _MANAGER.lower()):
                _tidy_manager(operation)
            if str(_field(operation, "op")).lower() == "remove":
                _tidy_removal(operation)
    return dumps(document).encode()


def _tidy_manager(operation: dict[str, Any]) -> None:
    """Entra may name it without its schema, and give it as a list of one."""
    for key, value in operation.items():
        if key.lower() == "path":
            operation[key] = _MANAGER
        elif key.lower() == "value" and isinstance(value, list) and len(value) == 1:
            operation[key] = value[0]


def _tidy_removal(operation: dict[str, Any]) -> None:
    """Entra lists the members to remove with a null `$ref`, which as a filter would match nobody and remove nothing.

    It also sends a single attribute's old value along, which selects nothing.
    """
    key = next((name for name in operation if name.lower() == "value"), "value")
    value, path = operation.get(key), str(_field(operation, "path")).lower()
    if path.rpartition(":")[2] == "members" and value is not None:
        members = value if isinstance(value, list) else [value]
        operation[key] = [{"value": _field(it, "value") if isinstance(it, dict) else it} for it in members]
    elif "[" in path or path.endswith("manager") or not isinstance(value, dict | list):
        operation.pop(key, None)


def _field(document: Any, name: str) -> Any:
    return (
        next((it for key, it in document.items() if key.lower() == name), None) if isinstance(document, dict) else None
    )


def _refusal(error: Exception) -> ScimResponse:
    if isinstance(error, Taken):
        error = scim.UniquenessException(detail=str(error))
    elif isinstance(error, Invalid):
        error = scim.InvalidValueException(detail=str(error))
    for kind, status in ((Forbidden, 403), (Refused, 409), (RequestDataTooBig, 413)):
        if isinstance(error, kind):
            return ScimResponse(HTTPStatus(status), scim.Error(status=status, detail=str(error)).model_dump())
    if not isinstance(error, scim.SCIMException):
        logger.error("A SCIM request failed.", exc_info=error)
    return _SERVICE.error_response(error)
