import html
import json

from django.test import Client

from registry.selectors.releases.draft import draft_snapshot
from registry.services.identity.accounts import create_api_token
from tests.support.pages import MARKUP, signed_in
from tests.support.policy import OPERATOR, key_for, person, publish
from tests.support.upstreams.library import Library
from tests.support.upstreams.talking import serve

FORM = "/upstreams/docs/features/"


def test_an_admin_turns_them_on_and_the_preview_shows_what_a_client_gets(server):
    with Library() as library:
        library.resources = {f"note://a/{MARKUP}": "", "note://b": ""}
        library.prompts = {"greet": lambda call: []}
        serve(library, timeout=12)
        admin, base = signed_in("admin"), json.dumps(draft_snapshot().require("upstreams", "docs"))
        assert signed_in("editor").post(FORM, {"base": base, "serves_prompts": "on"}).status_code == 403

        typed = {"base": base, "serves_resources": "on", "resources": " note://a/*\r\n", "relay": ["logging"]}
        refused = admin.post(FORM, {**typed, "isolated": "on", "max_isolated": "0"})
        assert (refused.status_code, list(refused.context["form"].errors)) == (422, ["max_isolated"])
        assert admin.post(FORM, typed).status_code == 302
        saved = draft_snapshot().upstreams["docs"]
        assert (saved.resources, saved.prompts, saved.relay, saved.timeout) == (("note://a/*",), (), ("logging",), 12)
        assert "note://a/*" in admin.get("/upstreams/docs/").text
        assert "those matching note://a/*" in admin.get("/preview/?role=reader").text
        rows = admin.get("/preview/materials/?role=reader").text
        assert (f"note://a/{MARKUP}" in html.unescape(rows), MARKUP in rows, "note://b" in rows) == (True, False, False)

        api = Client(headers={"Authorization": f"Bearer {create_api_token(actor=OPERATOR, user=person('admin'))}"})
        assert api.patch("/api/v1/upstreams/docs/", {"prompts": True}, "application/json").json()["prompts"] == ["*"]
        assert api.get("/api/v1/preview/materials/?role=reader").json()["resources"] == []
        publish()
        shown, client = api.get("/api/v1/preview/materials/?role=reader").json(), server.client(key_for("reader"))
        for kind in ("resources", "prompts"):
            assert shown[kind] == client.rpc(f"{kind}/list")["result"][kind] != []
