import pytest

from registry.selectors.releases.draft import draft_snapshot
from tests.support.pages import signed_in, values, words
from tests.support.policy import add_catalog, add_shared_catalogs, put
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.django_db


def leaks(api, query=""):
    return api.get(f"lint/?rule=leak_risk{query}")["results"]


def test_a_role_with_all_three_is_named_and_one_click_adds_the_rule_that_settles_it(api):
    add_catalog("crm", [tool("find_customer", "read", email="string")])
    add_catalog("desk", [tool("get_comments", "read"), tool("send_mail", "write", to="string")])
    put("tools", "desk/get_comments", open_world=True)
    put("tools", "desk/send_mail", open_world=True)
    put("roles", "support", allow=["*"])
    put("roles", "reader", allow=["*:read"])
    put("roles", "desk", allow=["desk:*"])
    [note] = leaks(api)
    assert note["message"].startswith("Role support can read private data (crm_find_customer)")

    editor = signed_in("editor")
    [note_id, *_] = values(editor.get("/quality/?rule=leak_risk"), "note")
    assert "no-leaks-support is in the draft" in words(
        editor.post("/quality/add-rule/", {"note": note_id}, follow=True)
    )
    rule = draft_snapshot().rules["no-leaks-support"]
    assert (rule.tools, rule.roles, rule.after) == (("desk/send_mail",), ("support",), ("desk:read", "crm:read"))
    assert leaks(api) == []
    editor.post("/quality/add-rule/", {"note": note_id})
    assert list(draft_snapshot().rules) == ["no-leaks-support"]

    put("rules", "no-leaks-support", mode="observe")
    assert leaks(api)[0]["offer"]["name"] == "no-leaks-support-2"


def test_on_real_catalogs_only_roles_with_all_three_are_named_and_each_offer_can_be_saved(api):
    add_shared_catalogs()
    risky = {"maintainer": ["github:*"], "researcher": ["filesystem:read", "playwright:*"]}
    safe = {
        "local": ["filesystem:*", "git:*", "memory:*", "time:*"],
        "triage": ["github:read", "atlassian:read", "notion:read"],
        "browser": ["playwright:*", "time:*"],
    }
    for role, allow in (risky | safe).items():
        put("roles", role, allow=allow)
    put("tools", "playwright/browser_navigate", effect="write")
    offers = [note["offer"] for note in leaks(api)]
    assert sorted(role for offer in offers for role in offer["body"]["roles"]) == list(risky)
    for offer in offers:
        put("rules", offer["name"], **offer["body"])
    assert leaks(api) == []
    assert not [it for it in api.get("draft/")["warnings"] if "matches no tool" in it]
