import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from registry.models import AuditEntry, Block, DraftEntry, Release, UpstreamSecret
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.upstreams.status import inbox, upstream_secrets
from registry.services.upstreams.sync import sync_upstream
from tests.support.pages import MARKUP, elements, fields, signed_in, submit, words
from tests.support.policy import OPERATOR, add_catalog, connect, publish, put
from tests.support.upstreams.fake import FakeUpstream, stdio_command, tool

pytestmark = pytest.mark.django_db
ADD, EDIT = "/upstreams/-/add/", "/upstreams/notes/edit/"
SECRET = "sample-secret-4711"


@pytest.fixture
def admin():
    return signed_in("admin")


@pytest.fixture
def guarded(admin, upstream):
    submit(admin, ADD, name="notes", url=upstream.url, header_0="Authorization", secret_0=f"Bearer {SECRET}")
    return upstream


def upload(tools, encoding="utf-8", name="saved.json"):
    return SimpleUploadedFile(name, json.dumps({"tools": tools}).encode(encoding))


@pytest.mark.parametrize("era", ["both", "sse"])
def test_connecting_puts_the_tools_in_the_draft_and_says_what_comes_next(admin, era):
    with FakeUpstream(era=era) as upstream:
        page = submit(admin, ADD, name="notes", url=upstream.url, prefix="n_", timeout="5")
    assert "notes has 9 tools in the draft" in words(page)
    assert "What to do next" in words(page)
    assert draft_snapshot().tool("notes/echo").name == "n_echo"
    assert draft_snapshot().upstreams["notes"].timeout == 5
    assert not live_snapshot().tools


def test_a_failed_connection_keeps_what_was_typed_names_the_cause_and_stores_nothing(admin, upstream):
    upstream.intercept = lambda request: (401, {}, b"no")
    page = submit(admin, ADD, name="notes", url=upstream.url, header_0="X-Key", secret_0=SECRET)
    assert page.status_code == 422
    assert "401" in words(page)
    assert {"name": "notes", "url": upstream.url, "secret_0": SECRET}.items() <= fields(page).items()
    assert not DraftEntry.objects.exists()
    assert not UpstreamSecret.objects.exists()


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"name": "two words"}, "name"),
        ({"url": "example.com"}, "url"),
        ({"prefix": "a b"}, "prefix"),
        ({"timeout": "0"}, "timeout"),
        ({"header_0": "X-Key"}, "secret_0"),
        ({"secret_0": "value"}, "header_0"),
        ({"header_0": "X-Key", "secret_0": "a\r\nHost: b"}, "secret_0"),
        ({"header_0": "X-Key", "secret_0": "${HOME}"}, "secret_0"),
        ({"header_0": "X-Key", "secret_0": "a", "header_1": "x-key", "secret_1": "b"}, "header_1"),
    ],
)
def test_bad_input_marks_its_field_before_any_connection(admin, upstream, typed, field):
    page = submit(admin, ADD, **{"name": "notes", "url": upstream.url, **typed})
    assert [it["name"] for it in elements(page, "input") if it.get("aria-invalid")] == [field]
    assert not upstream.headers


def test_an_address_that_is_not_allowed_is_refused_before_any_connection(admin, upstream, settings):
    settings.LISTENS_ON_LOOPBACK = False
    assert "TOOLWEIR_ALLOWED_UPSTREAMS" in words(submit(admin, ADD, name="notes", url=upstream.url))
    assert not upstream.headers


def test_a_name_in_use_is_refused(admin, guarded):
    assert "already an upstream" in words(submit(admin, ADD, name="notes", url=guarded.url))


def test_a_command_never_comes_from_a_page(admin):
    assert "toolweir upstream add" in words(admin.get(f"{ADD}?kind=stdio"))
    connect("notes", command=stdio_command(), env={"SAMPLE_TOKEN": SECRET})
    base = json.loads(fields(admin.get(EDIT))["base"]) | {"command": ["other"]}
    submit(admin, EDIT, timeout="7", command="other", base=json.dumps(base))
    saved = draft_snapshot().upstreams["notes"]
    assert (list(saved.command), saved.timeout, saved.from_operator) == (stdio_command(), 7, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_catalog_is_uploaded_and_a_newer_one_waits_in_the_inbox(admin, encoding):
    submit(admin, f"{ADD}?kind=catalog", name="notes", unprefixed="on", catalog=upload([tool("find")], encoding))
    submit(admin, EDIT, catalog=upload([tool("find"), tool("more")], name="newer.json"))
    assert [it.name for it in draft_snapshot().tools.values()] == ["find"]
    assert [offer.key for offer in inbox()] == ["notes/more"]


def test_a_broken_catalog_says_where(admin):
    page = submit(admin, f"{ADD}?kind=catalog", name="notes", catalog=SimpleUploadedFile("a.json", b'{"tools": [,'))
    assert "not valid JSON at line 1" in words(page)


def test_the_operators_catalog_file_is_read_again_but_an_uploads_label_is_not(admin, tmp_path):
    file = tmp_path / "saved.json"
    file.write_text(json.dumps([tool("find")]))
    assert connect("notes", catalog=str(file)).tools == 1
    add_catalog("uploaded", [tool("other")], catalog=str(file))
    assert sync_upstream(actor=OPERATOR, name="uploaded").waiting == 0
    file.unlink()
    assert "cannot be read" in words(admin.post("/upstreams/notes/sync/", follow=True))


def test_suggested_effects_are_accepted_in_one_click_without_undoing_anothers_choice(admin):
    add_catalog("notes", [tool(name, None) for name in ("list_notes", "add note/x", "purge", "get_note")])
    form = fields(admin.get("/upstreams/notes/effects/"))
    put("tools", "notes/get_note", effect="write")
    assert "What to do next" in words(admin.post("/upstreams/notes/effects/", form, follow=True))
    effects = {it.original_name: it.policy.effect for it in draft_snapshot().tools.values()}
    assert effects == {"list_notes": "read", "add note/x": "write", "purge": "destructive", "get_note": "write"}


def test_secrets_are_in_no_page_audit_entry_or_release(admin, guarded):
    submit(admin, EDIT, url=f"{guarded.url}?key={SECRET}")
    pages = [admin.get("/publish/")]
    publish()
    guarded.intercept = lambda request: (500, {}, f"bad key {SECRET}".encode())
    pages.append(admin.post("/upstreams/notes/sync/", follow=True))
    pages += map(admin.get, ["/upstreams/", "/upstreams/notes/", EDIT, "/releases/1/", "/audit/"])
    stored = [list(model.objects.values()) for model in (AuditEntry, Release, DraftEntry, UpstreamSecret)]
    assert guarded.headers[-1]["Authorization"] == f"Bearer {SECRET}"
    assert SECRET not in repr([stored, [page.content for page in pages]])


def test_a_blank_secret_is_kept_and_a_new_one_replaces_it(admin, guarded):
    submit(admin, EDIT, timeout="9")
    assert guarded.headers[-1]["Authorization"] == f"Bearer {SECRET}"
    submit(admin, EDIT, secret_0="Bearer second")
    assert guarded.headers[-1]["Authorization"] == "Bearer second"
    submit(admin, EDIT, header_0="")
    assert "Authorization" not in guarded.headers[-1]
    assert not upstream_secrets()


def test_secrets_do_not_follow_to_a_new_origin(admin, guarded):
    with FakeUpstream() as other:
        assert "were cleared: Authorization" in words(submit(admin, EDIT, url=other.url))
    assert other.headers
    assert not any("Authorization" in headers for headers in other.headers)
    assert not upstream_secrets()


def test_two_admins_editing_at_once_lose_nothing(admin, guarded):
    mine = fields(admin.get(EDIT))
    submit(signed_in("admin"), EDIT, prefix="theirs_", timeout="5")
    page = admin.post(EDIT, mine | {"timeout": "6"})
    assert "Someone else changed this" in words(page)
    admin.post(EDIT, fields(page))
    saved = draft_snapshot().upstreams["notes"]
    assert (saved.prefix, saved.timeout) == ("theirs_", 6)


def test_only_admins_see_the_detail_of_a_failure(admin, guarded):
    guarded.intercept = lambda request: (500, {}, b"inner-trace")
    admin.post("/upstreams/notes/sync/")
    assert "inner-trace" in words(admin.get("/upstreams/notes/"))
    seen = words(signed_in("editor").get("/upstreams/notes/"))
    assert "down" in seen
    assert "notes_echo" in seen
    assert "inner-trace" not in seen


def test_mended_and_set_aside_tools_are_explained_as_text(admin):
    mended = {"name": MARKUP, "description": MARKUP, "inputSchema": {"properties": {}}}
    add_catalog("notes", [mended, tool("twice"), tool("twice")])
    page = admin.get("/upstreams/notes/")
    assert "Mended 1" in words(page)
    assert "An earlier tool in the list has the same name" in words(page)
    for shown in (page, admin.get("/upstreams/notes/effects/")):
        assert MARKUP in words(shown)
        assert not elements(shown, "img")


def test_removing_says_what_it_affects_and_waits_for_publishing(admin, guarded):
    put("roles", "reader", allow=["*:read"])
    publish()
    assert any(
        "reader loses 6" in it.get("data-confirm", "") for it in elements(admin.get("/upstreams/notes/"), "form")
    )
    assert "removed in the draft" in words(admin.post("/upstreams/notes/remove/", follow=True))
    assert upstream_secrets()
    publish()
    assert admin.get("/upstreams/notes/").status_code == 404
    assert not upstream_secrets()


def test_an_upstream_is_blocked_and_unblocked_from_its_page(admin, guarded):
    for action, count in (("/blocks/", 1), ("/blocks/lift/", 0)):
        page = admin.get("/upstreams/notes/")
        assert action in [form.get("action") for form in elements(page, "form")]
        admin.post(action, fields(page))
        assert Block.objects.count() == count


@pytest.mark.parametrize(
    ("group", "url"),
    [
        *(("editor", url) for url in (ADD, EDIT, "/upstreams/notes/remove/")),
        *(("viewer", url) for url in ("/upstreams/notes/sync/", "/upstreams/notes/effects/")),
        *(("reviewer", url) for url in ("/inbox/accept/", "/inbox/dismiss/", "/publish/", "/publish/discard/")),
        ("viewer", "/releases/1/rollback/"),
    ],
)
def test_writes_need_the_right_group(group, url):
    add_catalog("notes", [tool("find")])
    assert signed_in(group).post(url).status_code == 403
