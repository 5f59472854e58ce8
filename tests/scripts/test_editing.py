import pytest
import yaml

from registry.policy.config.export import write_config
from registry.policy.releases.parts import Selection
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.releases.review import review_draft
from registry.services.releases.draft import delete_entry
from tests.support.command import toolweir
from tests.support.pages import MARKUP, fields, signed_in, submit, words
from tests.support.policy import OPERATOR, publish, put

NEW = "/composites/_new/"


@pytest.fixture
def typed(composite):
    return {
        "name": "tasks_of",
        "description": composite["description"],
        "parameters": yaml.safe_dump(composite["parameters"], sort_keys=False),
        "uses": "t/list\r\nt/get",
        "script": composite["script"].replace("\n", "\r\n"),
    }


def test_the_search_box_leads_to_its_script(tracker, composite):
    put("composites", "tasks_of", **composite)

    assert 'href="/composites/tasks_of/"' in signed_in("viewer").get("/search/?q=tasks").text


def test_a_composite_is_written_reviewed_and_deleted_by_page(tracker, composite, typed):
    editor = signed_in("editor")
    saved = submit(editor, NEW, **typed)

    assert draft_snapshot().body("composites", "tasks_of") == composite
    assert "Roles analystreader" in words(saved).replace("Roles", "Roles ").replace("  ", " ")
    assert "tasks_of" in words(editor.get("/composites/"))
    assert all(it in words(editor.get("/publish/")) for it in ("Role reader gains tasks_of", "asyncio.gather"))
    publish()

    submit(editor, "/composites/tasks_of/", description="Enumerates.")
    put("tools", "composite/tasks_of", max_result_tokens=500)
    assert "Enumerates" in words(editor.get("/publish/"))
    editor.post("/composites/tasks_of/delete/", fields(editor.get("/composites/tasks_of/")))
    assert not [key for _, key in draft_snapshot().entries if "tasks_of" in key]


def test_a_refused_form_keeps_what_was_typed_and_marks_the_field(tracker, typed):
    refused = submit(signed_in("editor"), NEW, **typed | {"uses": "t/list", "description": MARKUP})

    assert refused.status_code == 422 and not draft_snapshot().composites
    assert all(it in words(refused) for it in ("calls t/get, which is not in `uses`", "asyncio.gather", MARKUP))


def test_the_editor_follows_typing_with_tokens_lint_and_who_lacks_what(tracker, typed):
    put("roles", "lister", allow=["t/list"])
    editor = signed_in("editor")
    sent = fields(editor.get(NEW)) | typed | {"description": ""}
    said = words(editor.post(f"{NEW}outlook/", sent))

    assert "in each list that has it" in said and "lister: it lacks t/get" in said
    assert "description" in said.partition("Tokens")[0], "lint should note that it has none"


def test_an_editor_runs_it_unsaved_as_a_role_and_sees_the_inner_calls(tracker, typed):
    put("roles", "lister", allow=["t/list"])
    put("safeguards", "publishing", second_person=True)
    publish()
    editor = signed_in("editor")

    def run(**changes):
        asked = {"role": "reader", "arguments": '{"project": "p", "owner": "sample-bo"}'}
        return words(editor.post(f"{NEW}run/", fields(editor.get(NEW)) | typed | asked | changes))

    shown = run()
    assert all(it in shown for it in ("4 inner calls", "t_list", "sample-bo"))
    assert not draft_snapshot().composites
    assert "does not see tasks_of" in run(role="lister")
    assert "Nothing was called" in run(script="(")
    assert len(tracker.calls) == 4


def test_a_trial_cannot_reach_a_live_write_by_drafting_it_as_a_read(tracker, api_as):
    put("tools", "t/close", effect="read")
    put("composites", "closer", uses="t/close", script='await call("t/close", {"id": 1})')

    api_as("editor").post("tools/composite/closer/try/", {"role": "analyst"}, expect=403)
    assert tracker.calls == []


def test_a_form_for_a_composite_that_was_deleted_meanwhile_offers_to_create_it(tracker, composite):
    put("composites", "tasks_of", **composite)
    editor = signed_in("editor")
    sent = fields(editor.get("/composites/tasks_of/")) | {"script": "1 + 1"}
    delete_entry(actor=OPERATOR, section="composites", key="tasks_of")

    assert all(it in words(editor.post("/composites/tasks_of/", sent)) for it in ("Someone deleted", "1 + 1"))


def test_by_rest_it_is_drafted_tried_published_and_rolled_back(tracker, api, composite):
    made = api.post("composites/", {"name": "tasks_of", **composite}, expect=201)
    tried = api.post("tools/composite/tasks_of/try/", {"role": "reader", "arguments": {"project": "p"}})

    assert (made["key"], made["roles"], made["unpublished"]) == ("composite/tasks_of", ["analyst", "reader"], True)
    assert made["tokens"] == api.get("tools/composite/tasks_of/")["tokens"] > 0
    assert tried["result"]["content"][0]["text"] == "[1,2,3]"
    assert len(api.get(f"calls/?parent={tried['id']}")["results"]) == 4
    assert api.put("composites/tasks_of/", made)["parameters"] == composite["parameters"]
    assert "uses" in api.patch("composites/tasks_of/", {"uses": ["t/close"]}, expect=400)["fields"]

    publish()
    api.patch("composites/tasks_of/", {"script": "1"})
    publish()
    api.post("releases/2/rollback/", {})
    assert live_snapshot().composites["tasks_of"].script == composite["script"]


def test_a_config_file_applies_it_and_an_export_reads_back_the_same(tracker, composite, folder):
    config = yaml.safe_load(write_config(draft_snapshot()))
    config["composites"] = {"tasks_of": composite}
    config["tools"] = {"composite/tasks_of": {"max_result_tokens": 500}}
    (folder / "a.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    toolweir("apply", "a.yaml", "--force")
    live = live_snapshot()
    (folder / "b.yaml").write_text(write_config(live))
    toolweir("apply", "b.yaml")

    assert live.body("composites", "tasks_of") == composite
    assert live_snapshot().digest == live.digest

    config["composites"]["tasks_of"]["uses"] = ["t/list", "t/gte"]
    (folder / "c.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    assert "Did you mean 't/get'" in toolweir("apply", "c.yaml", expect=2).stderr


def test_a_new_composite_is_published_with_the_override_that_hides_it(tracker, composite):
    put("composites", "tasks_of", **composite)
    put("tools", "composite/tasks_of", hidden=True)

    assert review_draft(Selection(frozenset([("composites", "tasks_of")]))).diff.after.digest == draft_snapshot().digest


def test_every_page_that_lists_tools_takes_a_composite_even_a_broken_one(tracker, composite):
    put("composites", "tasks_of", **composite)
    publish()
    admin = signed_in("admin")
    submit(admin, "/roles/reader/", scripts="true")
    put("tools", "composite/tasks_of", use_when="Someone asks whose a task is.")
    pages = ["/", "/tools/", "/tools/composite/tasks_of", "/composites/", "/composites/tasks_of/", "/roles/reader/"]
    pages += ["/preview/?role=reader", "/publish/", "/releases/2/", "/quality/", "/upstreams/t/", "/audit/"]

    assert draft_snapshot().roles["reader"].scripts
    for effect in ("read", "write"):
        put("tools", "t/get", effect=effect)
        assert {page: admin.get(page, follow=True).status_code for page in pages} == dict.fromkeys(pages, 200)
    assert "must be a read" in words(admin.get("/composites/tasks_of/"))
