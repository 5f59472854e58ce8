from dataclasses import replace
from typing import get_args

from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers
from rest_framework.request import Request

from console.api.framework import filters
from console.api.framework.entries import edited, entry_body, entry_rows, entry_shape, for_its_team, name_and_fields
from console.api.framework.listing import listing
from console.api.framework.operations import operation, route
from console.api.framework.shapes import Shape
from console.api.framework.wire import Body, read_bytes
from registry.policy.config.entries import DERIVED_FIELDS, UpstreamKind
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid, Refused
from registry.policy.text.jsontext import Json
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.upstreams.status import UpstreamStatus, upstream_statuses
from registry.services.access import Ability, Actor, Scope
from registry.services.upstreams import connections, editing, sync

_ON_THE_SERVER = ("command", "env", "cwd", *DERIVED_FIELDS)
_HEALTH = ["up", "down", "unknown"]


class _Figures(Shape):
    kind = serializers.ChoiceField(get_args(UpstreamKind))
    tool_count = serializers.IntegerField()
    tokens = serializers.IntegerField()
    unclassified = serializers.IntegerField(help_text="Tools with no effect, which are treated as destructive.")
    waiting = serializers.IntegerField(help_text="Changes in the inbox.")
    blocked = serializers.BooleanField()
    suspended = serializers.IntegerField(help_text="Live tools that are not served, because the upstream changed them.")
    health = serializers.ChoiceField(_HEALTH, help_text="As the draft reaches it.")
    live_health = serializers.ChoiceField(_HEALTH, allow_null=True, help_text="As the live release reaches it.")
    error = serializers.CharField()
    error_detail = serializers.CharField(help_text="Empty unless you are an admin.")
    synced_at = serializers.DateTimeField(allow_null=True)
    checked_at = serializers.DateTimeField(allow_null=True)
    connect_url = serializers.CharField(allow_null=True, help_text="The page on which to connect, if it takes that.")
    connected = serializers.BooleanField(allow_null=True, help_text="Of the shared sign-in, or of your own account.")


UpstreamSerializer = entry_shape("upstreams", _Figures, without=_ON_THE_SERVER)


class SyncReportSerializer(Shape):
    upstream = serializers.CharField()
    tools = serializers.IntegerField(help_text="Accepted in the draft.")
    waiting = serializers.IntegerField(help_text="Changes in the inbox.")
    error = serializers.CharField(help_text="Empty when the sync worked.")
    live_error = serializers.CharField(help_text="Why the live server is down, while the draft reaches another.")
    error_detail = serializers.CharField(help_text="Empty unless you are an admin.")


def upstream_rows(actor: Actor, name: str | None = None) -> list[Json]:
    statuses = {key: status for key, status in upstream_statuses().items() if status.in_draft}
    draft = next((status.snapshot for status in statuses.values()), Snapshot())
    return [row | _figures(actor, statuses[row["name"]]) for row in entry_rows(draft, "upstreams", name)]


def _figures(actor: Actor, status: UpstreamStatus) -> Json:
    drafted, name, policy = status.drafted or status.seen, status.name, status.policy
    made = policy.is_connected and connections.working_connection(name, policy, actor.person.pk)
    return {
        "connect_url": connections.connection_url(name, policy) if policy.is_connected else None,
        "connected": bool(made) if policy.is_connected else None,
        "kind": status.policy.kind,
        "tool_count": len(status.tools),
        "tokens": status.tokens,
        "unclassified": len(status.unclassified),
        "waiting": status.waiting,
        "blocked": status.blocked,
        "suspended": len(status.suspended),
        "health": drafted.health,
        "error": drafted.error,
        "error_detail": _for_admins(actor, name, drafted.error_detail),
        "live_health": status.seen.health if status.is_live else None,
        "synced_at": status.seen.synced_at,
        "checked_at": drafted.checked_at,
    }


def _for_admins(actor: Actor, name: str, error_detail: str) -> str:
    """The detail may quote a server's own output, with its paths and addresses."""
    return error_detail if error_detail and actor.can_over(Ability.ADMINISTER, "upstreams", name) else ""


def _refuse_new_catalog(entry: Json, was: Json) -> None:
    if entry.get("catalog") and entry["catalog"] != was.get("catalog"):
        raise Invalid(fields={"catalog": "Send the catalog itself, with PUT upstreams/NAME/catalog/."})


@listing(
    UpstreamSerializer,
    isolated=filters.switch("For each agent or for each session."),
    instructions=filters.switch("Its own, or ours in their place."),
    scope=Scope.TEAMS,
)
def list_upstreams(actor: Actor, **switches: bool | None) -> list[Json]:
    """The draft's upstreams and their health. A secret is shown as `${NAME}`."""
    return [row for row in upstream_rows(actor) if all(on in (None, bool(row[name])) for name, on in switches.items())]


@operation(
    Ability.ADMINISTER,
    takes=entry_body("upstreams", new=True, without=(*_ON_THE_SERVER, "catalog")),
    returns=UpstreamSerializer,
    status=201,
    scope=Scope.TEAMS,
)
def create_upstream(actor: Actor, body: Json) -> Json:
    """Add a server by `url`, or an HTTP API by `openapi`, and sync it. One that is down is added with its `error`."""
    actor = for_its_team(actor, body)
    name, entry = name_and_fields(body)
    _refuse_new_catalog(entry, {})
    editing.save_upstream(actor=actor, name=name, body=entry, create=True)
    sync.sync_upstream(actor=actor, name=name)
    return upstream_rows(actor, name)[0]


@operation(Ability.VIEW, returns=UpstreamSerializer, scope=Scope.TEAMS)
def get_upstream(actor: Actor, name: str) -> Json:
    """One upstream and its health."""
    return upstream_rows(actor, name)[0]


@operation(
    Ability.ADMINISTER,
    takes=entry_body("upstreams", without=_ON_THE_SERVER),
    returns=UpstreamSerializer,
    scope=Scope.TEAMS,
)
def edit_upstream(actor: Actor, request: Request, name: str, body: Json) -> Json:
    """PUT sets every field and PATCH the given ones. A header that is sent back as `${NAME}` keeps its secret."""
    was, partial = draft_snapshot().require("upstreams", name), request.method == "PATCH"
    shown = UpstreamSerializer().fields
    entry, base = edited("upstreams", name, body, partial=partial, shown=shown, kept=_ON_THE_SERVER)
    _refuse_new_catalog(entry, was)
    saved = editing.save_upstream(actor=actor, name=name, body=entry, base=base)
    if saved.url or saved.document_url:
        sync.sync_upstream(actor=actor, name=name)
    return upstream_rows(actor, name)[0]


@operation(Ability.ADMINISTER, scope=Scope.TEAMS)
def delete_upstream(actor: Actor, name: str) -> None:
    """Take it out of the draft, with its tools and their overrides."""
    editing.remove_upstream(actor=actor, name=name)


@operation(Ability.ADMINISTER, scope=Scope.TEAMS)
def remove_shared_connection(actor: Actor, name: str) -> None:
    """Forget its shared sign-in, at once. An admin makes one in a browser, at `connect_url`."""
    draft_snapshot().require("upstreams", name)
    connections.disconnect_shared(actor=actor, name=name)


@operation(Ability.EDIT, returns=SyncReportSerializer, scope=Scope.TEAMS)
def sync_upstream(actor: Actor, name: str) -> sync.SyncReport:
    """Ask what it offers now. Changes wait in `changes/`. A failure is reported in `error`, and the tools stay."""
    report = sync.sync_upstream(actor=actor, name=name)
    return replace(report, error_detail=_for_admins(actor, name, report.error_detail))


@operation(
    Ability.ADMINISTER, takes=Body(OpenApiTypes.ANY, read_bytes), returns=SyncReportSerializer, scope=Scope.TEAMS
)
def upload_catalog(actor: Actor, name: str, body: bytes) -> sync.SyncReport:
    """Add or replace a saved catalog. The body is a saved answer to tools/list."""
    was = draft_snapshot().body("upstreams", name)
    if was is not None and "catalog" not in was:
        raise Refused(f"{name} is a server, not a saved catalog. Upload the catalog under another name.")
    entry = {**(was or {}), "catalog": f"{name}.json"}
    return sync.upload_catalog(actor=actor, name=name, data=body, body=entry, create=was is None)


@operation(
    Ability.ADMINISTER,
    takes=Body(OpenApiTypes.ANY, lambda request: request.body),
    returns=SyncReportSerializer,
    scope=Scope.TEAMS,
)
def upload_document(actor: Actor, name: str, body: bytes) -> sync.SyncReport:
    """Add an HTTP API, or replace its document. The body is JSON or YAML. Set `base_url` and `auth` with a PATCH."""
    was = draft_snapshot().body("upstreams", name)
    if was is not None and "openapi" not in was:
        raise Refused(f"{name} is not an HTTP API. Upload the document under another name.")
    return sync.upload_document(actor=actor, name=name, data=body, body=was or {}, create=was is None)


urlpatterns = [
    route("upstreams/", get=list_upstreams, post=create_upstream),
    route(
        "upstreams/<str:name>/",
        get=get_upstream,
        put=replace(edit_upstream, name="replace_upstream"),
        patch=edit_upstream,
        delete=delete_upstream,
    ),
    route("upstreams/<str:name>/sync/", post=sync_upstream),
    route("upstreams/<str:name>/connection/", delete=remove_shared_connection),
    route("upstreams/<str:name>/catalog/", put=upload_catalog),
    route("upstreams/<str:name>/openapi/", put=upload_document),
]
