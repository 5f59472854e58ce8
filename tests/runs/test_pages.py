import pytest

from registry.models import Escalation
from tests.support.pages import MARKUP, elements, query_count, signed_in, submit, words


@pytest.mark.both_databases
def test_a_run_page_shows_the_tree_the_steps_and_the_burn_as_text(under):
    root = under(limits={"calls": 4, "cost": 2, "seconds": 600, "clarifications": 3})
    viewer, page = signed_in("viewer"), f"/runs/{root.id}/"

    def grow():
        child = root.fork(name=MARKUP)
        child.echo()
        child.use(model_tokens=1500, cost=0.25)
        child.hand_off("clarify", {"parameter": MARKUP, "question": MARKUP}, MARKUP)
        child.hand_off(MARKUP, {MARKUP: "\0"})
        child.checkpoint(f"{MARKUP}{child.id}", {"password": "hunter2-hunter2"})
        return [query_count(viewer, address) for address in (page, "/runs/?status=running")]

    assert grow() == grow()
    shown = viewer.get(page)
    for expected in (f"{MARKUP} to b", "2 of 4", "0.5 of 2", "Model tokens reported 3,000", "2 of 3"):
        assert expected in words(shown)
    assert (elements(shown, "img"), "hunter2" in words(shown)) == ([], False)
    assert "was forked" not in words(viewer.get(f"{page}?show=handoff"))
    assert (MARKUP in words(viewer.get("/runs/")), MARKUP in words(viewer.get("/runs/?q=img"))) == (False, True)

    assert viewer.post(f"{page}stop/").status_code == 403
    assert "A person stopped it" in words(signed_in("reviewer").post(f"{page}stop/", follow=True))


def test_a_run_page_is_sent_again_only_when_something_changed(boss):
    run, viewer = boss.start(), signed_in("viewer")
    page = f"/runs/{run.id}/"
    seen = {"X-Seen": viewer.get(page).context["version"]}
    assert viewer.get(page, headers=seen).status_code == 204
    run.echo()
    assert viewer.get(page, headers=seen).status_code == 200


def test_a_reviewer_finds_a_question_in_the_inbox_and_answers_grants_or_ends(under):
    run, reviewer = under(limits={"clarifications": 0, "cost": 1}, on_trip="escalate"), signed_in("reviewer")

    def page():
        return f"/escalations/{Escalation.objects.first().pk}/"

    run.clarify("size", MARKUP)
    assert page() in [link["href"] for link in elements(reviewer.get("/approvals/"), "a")]
    assert MARKUP in words(reviewer.get(page()))
    assert signed_in("editor").post(page(), {"answer": "9"}).status_code == 403
    assert "Say what size should be" in words(reviewer.post(page(), {}))
    failed = reviewer.post(page(), {"answer": "[1, ", "is_json": "on"})
    assert (failed.status_code, "not JSON" in words(failed), "[1," in words(failed)) == (422, True, True)
    assert "Answered by" in words(submit(reviewer, page(), answer="[1, 2]", is_json="on", decision=""))
    assert run.now()["answers"] == {"size": [1, 2]}
    assert "no longer waiting" in words(reviewer.post(page(), {"answer": "again"}))

    run.use(cost=1)
    for amount in ("", "-1", "1e40", "NaN"):
        assert reviewer.post(page(), {"grant_cost": amount}).status_code == 422
    reviewer.post(page(), {"grant_cost": "0.5"})
    assert run.use(cost=0.25)["remaining"]["cost"] == "0.25"
    run.use(cost=1)
    assert "Run ended by" in words(reviewer.post(page(), {"decision": "end"}, follow=True))
    assert run.now()["status"] == "stopped"
