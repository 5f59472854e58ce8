from typing import get_args

from rest_framework import serializers

from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape, strings
from registry.policy.config.fields import Entry, Name, Text
from registry.policy.text.jsontext import Json
from registry.services.access import Ability, Actor, Scope
from registry.services.upstreams import importing


class ClientSettings(Entry):
    """`settings` is the text of the client's file, and `values` fills in the variables that it only names."""

    settings: str
    values: dict[str, Text] = {}
    only: tuple[Name, ...] | None = None
    check: bool = False


class ImportedServerSerializer(Shape):
    name = serializers.CharField()
    status = serializers.CharField(help_text=f"One of {', '.join(get_args(importing.Status))}.")
    url = serializers.CharField(help_text="With `${NAME}` in place of its secrets.")
    reason = serializers.CharField(help_text="Why it failed or was skipped.")
    needs = strings(help_text="The variables to give in `values`.")
    notes = strings()
    tools = serializers.IntegerField()
    approved = serializers.CharField(help_text="The approved server that runs in place of the pasted command.")
    connect_url = serializers.CharField(help_text="Where to sign in to one that is only `added`.")


class ImportSerializer(Shape):
    servers = ImportedServerSerializer(many=True)


@operation(Ability.ADMINISTER, takes=ClientSettings, returns=ImportSerializer, scope=Scope.TEAMS)
def import_upstreams(actor: Actor, body: ClientSettings) -> Json:
    """Add the HTTP and approved servers in an MCP client's settings to the draft. With `check`, only list them."""
    return {"servers": importing.import_servers(actor=actor, **body.model_dump())}


urlpatterns = [route("upstreams/-/import/", post=import_upstreams)]
