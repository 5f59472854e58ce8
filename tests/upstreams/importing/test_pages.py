import json

import pytest

from registry.models import AuditEntry, DraftEntry
from registry.selectors.releases.draft import draft_snapshot
from tests.support.pages import MARKUP, elements, signed_in, values, words
from tests.support.upstreams.fake import FakeUpstream

pytestmark = pytest.mark.django_db
PAGE = "/upstreams/-/import/"
SECRET = "sample-secret-4711"


def test_a_paste_is_reviewed_and_then_its_ticked_servers_are_connected(upstream):
    with FakeUpstream() as gone:
        pass
    servers = {
        "notes": {"url": f"{upstream.url}?key={SECRET}", "headers": {"Authorization": "Bearer ${input:token}"}},
        "gone": {"url": gone.url},
        "unwanted": {"url": f"{upstream.url}/{MARKUP}"},
        "local": {"command": "cat"},
    }
    admin, paste = signed_in("admin"), {"settings": json.dumps({"servers": servers})}

    review = admin.post(PAGE, paste)
    assert values(review, "only") == ["notes", "gone", "unwanted"]
    assert "local command" in words(review)
    assert (values(review, "value:TOKEN"), elements(review, "img"), upstream.headers) == ([""], [], [])
    assert "no-store" in review["Cache-Control"]

    chosen = {"step": "connect", "only": ["notes", "gone", "local"], "value:TOKEN": "typed-in"}
    page = admin.post(PAGE, paste | chosen)
    result = words(page)
    assert f"Connected {len(upstream.tools)} tools" in result
    assert "Failed" in result
    assert list(draft_snapshot().upstreams) == ["notes"]
    assert upstream.headers[-1]["authorization"] == "Bearer typed-in"
    stored = str([*DraftEntry.objects.values(), *AuditEntry.objects.values()])
    assert SECRET not in stored and "typed-in" not in stored
    again = words(admin.post(PAGE, paste | chosen | {"only": ["gone"], "connected": values(page, "connected")}))
    assert f"notes Connected {len(upstream.tools)} tools" in again and "already an upstream" not in again
    assert "already an upstream" in words(admin.post(PAGE, paste))


def test_a_paste_that_cannot_be_read_is_kept_and_marked():
    page = signed_in("admin").post(PAGE, {"settings": '{"servers": oops'})
    assert (page.status_code, list(page.context["form"].errors)) == (422, ["settings"])
    assert '{"servers": oops' in words(page)


def test_only_an_admin_imports():
    assert signed_in("editor").post(PAGE, {"settings": "{}"}).status_code == 403
