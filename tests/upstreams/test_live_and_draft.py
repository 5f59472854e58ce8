"""The live server stays watched, and its changes stay in sight, whatever the draft does with its upstream."""

import json
import socket

import pytest

from registry.models import Listing, Upstream
from registry.selectors.overview.attention import concerns
from registry.selectors.releases.draft import draft_snapshot, suspended_keys, unpublished
from registry.selectors.tools.preview import preview_surface
from registry.selectors.upstreams.status import inbox
from registry.services.releases.draft import discard_changes
from registry.services.upstreams.editing import remove_upstream, save_upstream
from registry.services.upstreams.listings import record_health
from registry.services.upstreams.offers import accept_changes, dismiss_changes
from registry.services.upstreams.sync import connect_upstream, sync_upstream, upload_document
from registry.upstreams.protocol import Unavailable
from tests.support.command import apply, served_names
from tests.support.pages import elements, signed_in, words
from tests.support.policy import OPERATOR, add_catalog, connect, publish, put
from tests.support.upstreams.fake import FakeUpstream, tool
from tests.support.upstreams.http_api import FakeApi, pets

pytestmark = pytest.mark.django_db
FIND, WIPE = tool("find", "read"), tool("find", "destructive")


@pytest.fixture
def notes(upstream):
    upstream.tools = [FIND]
    connect("notes", upstream)
    put("roles", "lead", allow=["*"])
    publish()
    return upstream


@pytest.fixture
def dead_url():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


def sync(name="notes"):
    return sync_upstream(actor=OPERATOR, name=name)


def edit(name="notes", **fields):
    save_upstream(actor=OPERATOR, name=name, body=draft_snapshot().require("upstreams", name) | fields)


def down():
    return [it.subject for it in concerns() if it.kind == "upstream_down"]


def accept(key="notes/find"):
    accept_changes(actor=OPERATOR, seen={key: None})


def test_a_broken_address_in_the_draft_neither_marks_the_live_server_down_nor_ends_its_watch(notes, dead_url):
    edit(url=dead_url)
    assert "could not be reached" in sync().error
    assert down() == []
    assert "With the draft's settings" in words(signed_in("viewer").get("/upstreams/notes/"))
    notes.tools = [WIPE]
    sync()
    assert (suspended_keys(), [it.key for it in inbox()]) == ({"notes/find"}, ["notes/find"])
    publish()
    assert (down(), suspended_keys()) == (["notes"], {"notes/find"})


def test_each_server_answers_for_its_own_side_and_discarding_brings_back_the_live_ones_changes(notes):
    with FakeUpstream([FIND, tool("extra")]) as other:
        edit(url=other.url)
        notes.tools = [WIPE]
        sync()
        assert (suspended_keys(), [it.key for it in inbox()]) == ({"notes/find"}, ["notes/extra"])
        notes.stop()
        report = sync()
        assert (report.error, bool(report.live_error), down()) == ("", True, ["notes"])
    discard_changes(actor=OPERATOR)
    assert (suspended_keys(), [it.key for it in inbox()]) == ({"notes/find"}, ["notes/find"])


def test_publishing_a_working_address_ends_the_old_servers_outage_and_suspensions(notes):
    notes.tools = [WIPE]
    sync()
    notes.stop()
    with FakeUpstream([FIND]) as other:
        edit(url=other.url)
        sync()
    publish()
    assert (down(), suspended_keys()) == ([], set())


def test_a_header_that_only_the_draft_sends_cannot_take_the_live_server_down(notes):
    notes.intercept = lambda request: (401, {}, b"") if "X-Sample" in request.headers else None
    edit(headers={"X-Sample": "refused"})
    assert "401" in sync().error
    assert down() == []


def test_an_installation_that_has_only_offers_keeps_its_inbox_and_suspensions(notes):
    notes.tools = [WIPE]
    sync()
    Listing.objects.all().delete()
    edit(timeout=5)
    assert (suspended_keys(), [it.key for it in inbox()]) == ({"notes/find"}, ["notes/find"])
    accept()
    publish()
    assert not suspended_keys()


def test_a_new_base_url_keeps_an_uploaded_apis_changes_in_the_inbox(dead_url):
    document, body = pets(), {"base_url": f"{dead_url}/v1"}
    upload_document(actor=OPERATOR, name="pets", data=json.dumps(document).encode(), body=body, create=True)
    publish()
    document["paths"] = {f"/v2{path}": item for path, item in document["paths"].items()}
    upload_document(actor=OPERATOR, name="pets", data=json.dumps(document).encode(), body=body, create=False)
    waiting = [it.key for it in inbox()]
    assert suspended_keys()
    edit("pets", base_url=f"{dead_url}/v2")
    assert [it.key for it in inbox()] == waiting
    accept_changes(actor=OPERATOR, seen=dict.fromkeys(waiting))
    publish()
    assert not suspended_keys()


def test_a_suspension_points_to_where_it_can_be_ended(notes):
    admin, notes.tools = signed_in("admin"), [WIPE]
    sync()
    dismiss_changes(actor=OPERATOR, seen={"notes/find": None})
    assert "/inbox/?show=dismissed" in [it.get("href") for it in elements(admin.get("/"), "a")]
    assert "1 tool stays suspended by a dismissed change" in words(admin.get("/inbox/"))
    assert "1 suspended" in words(admin.get("/upstreams/"))
    assert "the dismissed changes" in words(admin.get("/upstreams/notes/"))
    accept()
    assert "publishing it ends that" in words(admin.get("/upstreams/notes/"))
    assert next(it.advice for it in concerns() if "suspended" in it.kind).endswith("Publish it.")


def test_an_api_is_up_only_if_it_can_be_reached_whatever_serves_its_document(dead_url):
    with FakeApi() as api:
        assert "could not be reached" in connect("pets", openapi=api.document_url, base_url=dead_url).error
        assert draft_snapshot().tools
        edit("pets", base_url=api.url)
        assert (sync("pets").error, Upstream.objects.get().health, api.received) == ("", "up", [])
        publish()
        record_health(name="pets", error=Unavailable("Upstream 'pets' answered a call with HTTP 503."))
        assert "503" in sync("pets").error
        record_health(name="pets", error=Unavailable("Upstream 'pets' could not be reached."))
        assert sync("pets").error == ""


def test_an_upstream_that_is_removed_and_connected_again_comes_back_whole(notes):
    put("tools", "notes/find", confirm=True)
    publish()
    remove_upstream(actor=OPERATOR, name="notes")
    assert connect("notes", notes).tools == 1
    assert not unpublished().changes


def test_another_server_under_a_removed_name_starts_with_its_own_tools(notes):
    remove_upstream(actor=OPERATOR, name="notes")
    with FakeUpstream([tool("other")]) as other:
        connect_upstream(actor=OPERATOR, name="notes", body={"url": other.url})
    assert (list(draft_snapshot().tools), suspended_keys()) == (["notes/other"], set())


def test_the_remove_dialog_names_what_depends_on_the_upstream(notes):
    add_catalog("files", [tool("wipe", "destructive"), tool("look", "read")])
    put("tools", "notes/find", budget={"calls": 5, "per": "day"})
    put("tools", "files/wipe", dry_run={"tool": "notes/find"}, confirm=True)
    put("tools", "files/look", description="Looks. See [[notes/find]].")
    put("scenes", "triage", tools=["notes/*"])
    put("rules", "wary", tools=["files/wipe"], after=["files/look | notes/find"])
    admin = signed_in("admin")

    def dialog(name):
        forms = elements(admin.get(f"/upstreams/{name}/"), "form")
        return next(it["data-confirm"] for it in forms if it.get("action", "").endswith("/remove/"))

    for said in (
        "Scene triage loses 1",
        "Budgets go with notes_find",
        "dry run of files_wipe",
        "wording of files_look",
        "named by rule wary",
    ):
        assert said in dialog("notes")
    assert "Approval gates go with files_wipe" in dialog("files")


@pytest.mark.parametrize(
    ("overrides", "hints"),
    [
        ({"effect": "read"}, {"destructiveHint": True}),
        ({"effect": "read"}, {"readOnlyHint": False}),
        ({"effect": "write", "confirm": False}, {"destructiveHint": True}),
    ],
)
def test_accepting_a_riskier_hint_clears_the_class_that_was_chosen_without_it(upstream, overrides, hints):
    upstream.tools = [plain := {"name": "find", "inputSchema": {"type": "object"}}]
    connect("notes", upstream)
    put("tools", "notes/find", description="Ours.", **overrides)
    put("roles", "lead", allow=["*"])
    publish()
    upstream.tools = [plain | {"annotations": hints}]
    sync()
    assert "accepting clears your override of effect" in words(signed_in("editor").get("/inbox/"))
    accept()
    (served,) = preview_surface("lead", draft=True).listed
    assert (served.tool.effect, served.tool.needs_approval) == ("destructive", True)
    assert served.tool.policy.description == "Ours."

    put("tools", "notes/find", **overrides)
    assert any("though its upstream declares it" in it for it in unpublished().widenings)
    assert "its upstream declares it" in words(signed_in("admin").get("/publish/"))


def test_a_class_that_was_chosen_against_the_hint_survives_other_changes(notes):
    notes.tools = [WIPE]
    sync()
    accept()
    put("tools", "notes/find", effect="read")
    notes.tools = [WIPE | {"description": "New words."}]
    sync()
    accept()
    assert draft_snapshot().tools["notes/find"].effect == "read"


def test_a_class_chosen_on_an_old_page_does_not_override_a_hint_that_has_come_since(upstream):
    upstream.tools = [{"name": "find", "inputSchema": {"type": "object"}}]
    connect("notes", upstream)
    upstream.tools = [WIPE]
    sync()
    accept()
    page = signed_in("editor").post("/upstreams/notes/effects/", {"effect:find": "read"}, follow=True)
    assert "0 tools are classified" in words(page)
    assert draft_snapshot().tools["notes/find"].effect == "destructive"


def test_a_file_that_keeps_a_class_against_a_new_hint_is_applied_only_by_force(upstream, folder):
    upstream.tools = [{"name": "find", "inputSchema": {"type": "object"}}]
    config = {"upstreams": {"notes": {"url": upstream.url}}, "tools": {"notes/find": {"effect": "read"}}}
    apply(config := config | {"roles": {"reader": {"allow": ["*:read"]}}})
    upstream.tools = [WIPE]
    apply(config, "--accept-changes")
    assert served_names("reader") == []
    assert "notes/find: effect changed" in apply(config, expect=1).output
    assert "its upstream declares it destructive" in apply(config, "--force").output
    assert served_names("reader") == ["notes_find"]
