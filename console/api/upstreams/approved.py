from typing import Annotated

from pydantic import Field
from rest_framework import serializers

from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape, strings
from console.api.upstreams.upstreams import UpstreamSerializer, upstream_rows
from registry.policy.config.fields import Entry, Name, Text
from registry.policy.errors import Invalid, NotFound, Refused
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.approved.commands import ApprovedServer
from registry.selectors.upstreams.approved import approved_servers
from registry.services.access import Ability, Actor
from registry.services.upstreams.approved import connect_approved
from registry.upstreams.protocol import UpstreamError


class ApprovedConnection(Entry):
    """`values` fills in the server's settings, by key. `again` gives new ones to the upstream of that name."""

    server: Text
    name: Name
    values: dict[str, bool | Text | Annotated[list[Text], Field(max_length=50)]] = {}
    token_env: Text | None = None
    again: bool = False


class ApprovedSettingSerializer(Shape):
    key = serializers.CharField()
    description = serializers.CharField()
    format = serializers.CharField()
    default = serializers.CharField(allow_null=True)
    choices = strings()
    is_required = serializers.BooleanField()
    is_secret = serializers.BooleanField()
    is_repeated = serializers.BooleanField()


class ApprovedServerSerializer(Shape):
    name = serializers.CharField()
    title = serializers.CharField()
    description = serializers.CharField()
    version = serializers.CharField()
    command = strings(help_text="With `<key>` where each setting goes.")
    settings = ApprovedSettingSerializer(many=True)
    token_variables = strings(help_text="What `token_env` may be.")
    locked = strings(help_text="Inputs that only the operator can set, because they could choose what runs.")


class ApprovedListSerializer(Shape):
    servers = ApprovedServerSerializer(many=True)
    problems = strings(help_text="Files and entries that cannot be used.")


def _row(server: ApprovedServer) -> Json:
    settings = [it.input.model_dump() | {"key": key, "choices": it.choices} for key, it in server.settings.items()]
    return {
        "name": server.name,
        "title": server.title,
        "description": server.description.description,
        "version": server.package.version,
        "command": server.outline(),
        "settings": [it | {"default": None} if it["is_secret"] else it for it in settings],
        "token_variables": list(server.token_variables),
        "locked": server.locked,
    }


@operation(Ability.ADMINISTER, returns=ApprovedListSerializer)
def list_approved_servers(actor: Actor) -> Json:
    """The local servers that the operator has approved, with their settings."""
    found = approved_servers()
    return {"servers": [_row(it) for it in found.servers.values()], "problems": found.problems}


@operation(Ability.ADMINISTER, takes=ApprovedConnection, returns=UpstreamSerializer, status=201)
def connect_approved_server(actor: Actor, body: ApprovedConnection) -> Json:
    """Start an approved server and add it to the draft. Nothing is saved if it does not answer."""
    try:
        server = approved_servers().require(body.server)
    except NotFound as error:
        raise Invalid(fields={"server": str(error)}) from None
    values = {key: str(it).lower() if isinstance(it, bool) else it for key, it in body.values.items()}
    try:
        connect_approved(
            actor=actor, server=server, name=body.name, values=values, token_env=body.token_env, again=body.again
        )
    except UpstreamError as error:
        raise Refused(f"{error} Nothing was saved. {error.detail}".strip()) from None
    return upstream_rows(actor, body.name)[0]


urlpatterns = [route("upstreams/-/approved/", get=list_approved_servers, post=connect_approved_server)]
