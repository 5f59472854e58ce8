"""A page that was opened before a colleague's change must not undo it."""

import json

import pytest

from registry.models import Block, Channel, GroupMapping, SelectionCase
from registry.selectors.identity.people import editable_fields, identities_of, person_by_id
from registry.services.identity.agents import block, unblock
from registry.services.notifications.channels import create_channel
from tests.support import records
from tests.support.pages import elements, signed_in, values, words
from tests.support.policy import OPERATOR, person

pytestmark = [pytest.mark.usefixtures("catalog"), pytest.mark.both_databases]


@pytest.fixture
def admin(db):
    return signed_in("admin")


@pytest.fixture
def ben(catalog):
    return person("editor", "sample-ben", roles=["lead", "reader"])


def base_of(page, index=0):
    return {"base": values(page, "base")[index]}


def test_saving_a_person_keeps_what_a_colleague_removed_and_added(admin, api, ben):
    address = f"/people/{ben.pk}/"
    opened = base_of(admin.get(address))
    api.patch("users/sample-ben/", {"groups": ["viewer"], "roles": ["reader"]})
    typed = {"email": "ben@example.com", "groups": ["editor", "reviewer"], "roles": ["lead", "reader"]}
    assert "since you opened the page is kept" in words(admin.post(address, opened | typed, follow=True))
    assert editable_fields(person_by_id(ben.pk)) == {
        "teams": [],
        "groups": ["reviewer", "viewer"],
        "roles": ["reader"],
        "active": True,
        "email": "ben@example.com",
    }


def test_two_values_for_one_field_are_shown_before_one_replaces_the_other(admin, api, ben):
    address = f"/people/{ben.pk}/"
    typed = base_of(admin.get(address)) | {"email": "mine@example.com", "groups": ["editor"]}
    api.patch("users/sample-ben/", {"email": "theirs@example.com", "groups": []})
    page = admin.post(address, typed)
    assert (page.status_code, values(page, "email")) == (422, ["mine@example.com"])
    assert "It is now: theirs@example.com" in words(page)
    assert admin.post(address, typed | base_of(page)).status_code == 302
    saved = api.get("users/sample-ben/")
    assert (saved["email"], saved["groups"]) == ("mine@example.com", [])


def test_a_program_can_say_what_it_read(api, ben):
    read = api.get("users/sample-ben/")
    api.patch("users/sample-ben/", {"groups": [], "email": "theirs@example.com"})
    assert api.patch("users/sample-ben/", {"groups": ["editor", "viewer"], "base": read})["groups"] == ["viewer"]
    clash = api.patch("users/sample-ben/", {"email": "mine@example.com", "base": read}, 409)
    assert clash["theirs"] == {"email": "theirs@example.com"}


@pytest.mark.parametrize("base", ["{", "[]", '{"groups": 1, "email": [{}]}'])
def test_a_damaged_base_changes_nothing(admin, ben, base):
    assert admin.post(f"/people/{ben.pk}/", {"base": base, "email": "a@example.com"}).status_code == 422
    assert editable_fields(person_by_id(ben.pk))["groups"] == ["editor"]


def test_saving_a_channel_does_not_switch_it_back_on(admin, api, settings):
    settings.SENDS_EMAIL = True
    both = ["a@example.com", "gone@example.com"]
    channel, _ = create_channel(actor=OPERATOR, name="ops", kind="email", events=["run.escalated"], addresses=both)
    address = f"/notifications/{channel.pk}/"
    opened = base_of(admin.get(address))
    api.patch(f"channels/{channel.pk}/", {"enabled": False, "addresses": both[:1]})
    admin.post(
        address, opened | {"name": "on-call", "events": "run.escalated", "enabled": "on", "addresses": " ".join(both)}
    )
    assert Channel.objects.values_list("name", "enabled", "addresses").get() == ("on-call", False, json.dumps(both[:1]))


def test_a_key_that_a_colleague_has_just_stopped_is_not_revived(admin, api):
    agent = records.agent()
    address = f"/agents/{agent.pk}/"
    opened = base_of(admin.get(address))
    api.patch(f"agents/{agent.pk}/", {"expires_at": "2020-01-01T00:00:00Z"})
    page = admin.post(address, opened | {"expires": "never"})
    assert (page.status_code, api.get(f"agents/{agent.pk}/")["status"]) == (422, "expired")
    admin.post(address, base_of(page) | {"expires": "never"})
    assert api.get(f"agents/{agent.pk}/")["status"] == "active"


def test_a_mapping_or_an_identity_that_was_never_shown_is_not_replaced(admin, api, ben):
    mappings, identities = base_of(admin.get("/people/sign-on/")), base_of(admin.get(f"/people/{ben.pk}/"), -1)
    api.post("groups/mappings/", {"provider_group": "staff", "groups": ["viewer"]})
    api.post("users/sample-ben/identities/", {"upstream": "notes", "handle": "theirs"})
    page = admin.post("/people/sign-on/", mappings | {"provider_group": "staff", "groups": ["admin"]})
    assert "It is now: groups viewer" in words(page)
    page = admin.post(f"/people/{ben.pk}/identity/", identities | {"upstream": "notes", "handle": "mine"})
    assert "It is now: theirs" in words(page)
    assert (GroupMapping.objects.get().groups, identities_of(ben)) == ("viewer", {"notes": "theirs"})


def test_a_block_that_was_set_again_is_not_lifted_unseen_and_keeps_its_reason(admin):
    tool = {"kind": "tool", "target": "notes/echo"}
    block(actor=OPERATOR, **tool)
    opened = tool | {"seen_at": values(admin.get("/blocks/"), "seen_at")[0]}
    unblock(actor=OPERATOR, **tool)
    block(actor=OPERATOR, **tool, reason="It leaks.")
    admin.post("/blocks/", tool)
    assert "so it stays. Their reason: It leaks." in words(admin.post("/blocks/lift/", opened, follow=True))
    admin.post("/blocks/lift/", tool | {"seen_at": values(admin.get("/blocks/"), "seen_at")[0]})
    assert not Block.objects.exists()


def test_deleting_the_listed_cases_spares_one_that_was_added_meanwhile(admin):
    case = {"role": "reader", "tool": "notes_echo"}
    admin.post("/quality/tests/", case | {"request": "Seen"})
    forms = elements(admin.get("/quality/tests/"), "form")
    (address,) = [it["action"] for it in forms if it.get("action", "").startswith("/quality/tests/delete/")]
    signed_in("editor").post("/quality/tests/", case | {"request": "Unseen"})
    admin.post(address)
    assert SelectionCase.objects.get().request == "Unseen"
