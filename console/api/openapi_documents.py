"""Uploading the document of an HTTP API."""

from drf_spectacular.types import OpenApiTypes

from console.api.operations import operation, route
from console.api.upstreams import SyncReportSerializer
from console.api.wire import Body
from registry.policy.errors import Refused
from registry.selectors.draft import draft_snapshot
from registry.services import sync
from registry.services.access import Ability, Actor


@operation(Ability.ADMINISTER, takes=Body(OpenApiTypes.ANY, lambda request: request.body), returns=SyncReportSerializer)
def upload_document(actor: Actor, name: str, body: bytes) -> sync.SyncReport:
    """Add an HTTP API, or replace its document. The body is JSON or YAML. Set `base_url` and `auth` with a PATCH."""
    was = draft_snapshot().body("upstreams", name)
    if was is not None and "openapi" not in was:
        raise Refused(f"{name} is not an HTTP API. Upload the document under another name.")
    return sync.upload_document(actor=actor, name=name, data=body, body=was or {}, create=was is None)


urlpatterns = [route("upstreams/<str:name>/openapi/", put=upload_document)]
