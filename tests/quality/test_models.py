"""Judging and rewriting with a model, against a stand-in for each vendor's API."""

import json

import pytest

from registry.outside import language_model
from registry.selectors.releases.draft import draft_snapshot
from tests.quality.test_selection import town, work  # noqa: F401
from tests.support.command import as_json, toolweir
from tests.support.outside.model_vendor import KEY, ModelVendor, reply
from tests.support.pages import elements, signed_in, submit, words
from tests.support.policy import publish, put

HTMX = {"HX-Request": "true"}


@pytest.fixture(params=["openai", "anthropic"])
def model(request, monkeypatch, town):  # noqa: F811
    monkeypatch.setattr(language_model, "FIRST_PAUSE_SECONDS", 0.001)
    with ModelVendor(request.param) as vendor:
        for name, value in {"": f"{request.param}:sample-model", "_URL": vendor.origin, "_KEY": KEY}.items():
            monkeypatch.setenv(f"TOOLWEIR_MODEL{name}", value)
        yield vendor


@pytest.fixture
def editor(town):  # noqa: F811
    client = signed_in("editor")
    client.post("/quality/tests/", {"role": "guest", "request": "Book a table", "tool": "reserve"})
    return client


def judged(editor, judge="model"):
    editor.post("/quality/tests/score/", {"judge": judge}, headers=HTMX)
    work()
    return words(editor.get("/quality/tests/score/?in_full"))


def test_a_model_judges_the_draft_and_the_live_wording_through_rate_limits_and_overload(model, editor):
    put("tools", "town/reserve", examples=["never shown to a model"])
    publish()
    put("tools", "town/forecast", description="Book a table of temperatures.")
    assert "Judge with sample-model" in judged(editor, "ranker") and not model.requests
    model.answers = [
        model.error(429, "rate_limit_error", "Slow down", **{"retry-after": "0"}),
        model.error(529 if model.is_anthropic else 503, "overloaded_error", "Busy"),
    ]
    card = judged(editor)
    assert "Right in the draft0%" in card and "Right as live100%" in card and "worseBook a table" in card
    assert "judged by sample-model" in card and "proxy" not in card
    assert len(model.requests) == 4 and not any(b"never shown" in it.body for it in model.requests)
    assert model.requests[-1].json["model"] == "sample-model"


def test_a_run_that_fails_names_the_cause_and_never_the_key(model, editor, monkeypatch):
    for answers, said in (
        ([model.error(429, "insufficient_quota", "You exceeded your quota")], "your quota"),
        ([model.error(500, "api_error", "Oops")] * language_model.TRIES, "HTTP 500"),
        ([model.error(200, "api_error", "The provider failed")], "The provider failed"),
        ([model.says("Let me think", stop="cut")], "ran out of tokens"),
        ([(200, {}, b"<html>")], "unknown form"),
        ([reply(200, {"choices": [], "content": [None]})], "unknown form"),
    ):
        model.answers, model.requests = list(answers), []
        card = judged(editor)
        assert said in card and "Right in the draft" not in card and len(model.requests) == len(answers)
    monkeypatch.setenv("TOOLWEIR_MODEL_KEY", "sample-wrong-key-456")
    card = judged(editor)
    assert "Check TOOLWEIR_MODEL_KEY" in card and "wrong-key" not in card


def test_no_tool_or_an_invented_one_is_a_miss(model, editor):
    for answer in (model.says("I would rather not."), model.says(calling="town_invented", stop="tool")):
        model.answers = [answer]
        assert "missBook a tableguesttown/reservenothing" in judged(editor)


def test_a_catalog_that_the_vendor_would_refuse_is_judged_all_the_same(model, folder):
    schema = {"type": "object", "properties": {"$filter": {"type": "array"}}, "oneOf": [{"required": ["$filter"]}]}
    tools = [{"name": "tables.book", "description": "Book a table.", "inputSchema": schema}]
    (folder / "tools.json").write_text(json.dumps({"tools": tools}))
    (folder / "cases.csv").write_text("request,tool\nBook a table,tables.book\n")
    command = ("eval", "cases.csv", "--catalog", "tools.json", "--judge", "model")
    assert as_json(*command)["top1"] == 1
    model.answers = [model.error(404, "not_found_error", "No such model")]
    assert "Check TOOLWEIR_MODEL and" in toolweir(*command, expect=1).stderr


def test_a_rewrite_is_only_offered_and_reaches_the_draft_when_it_is_saved(model, editor):
    text = '预报 <b>"rain"</b>.'
    model.answers = [model.error(429, "rate_limit_error", "Slow"), model.says(f"<think>Hm.</think>\n{text}")]
    assert "Ask the model for a rewrite" in words(editor.get("/tools/town/reserve"))
    offer = editor.post("/tool-rewrite/town/reserve", headers=HTMX)
    assert [it["value"] for it in elements(offer, "button")] == [text] and not elements(offer, "b")
    assert json.loads(model.requests[-1].json["messages"][-1]["content"])["requests"] == ["Book a table"]
    assert draft_snapshot().body("tools", "town/reserve") is None
    submit(editor, "/tools/town/reserve", description=text)
    assert draft_snapshot().body("tools", "town/reserve") == {"description": text}
    assert signed_in("viewer").post("/tool-rewrite/town/reserve").status_code == 403 and len(model.requests) == 2


def test_a_rewrite_that_failed_or_is_not_whole_is_not_offered(model, editor):
    for answers, said in (
        ([model.error(429, "rate_limit_error", "Slow down")] * 2, "Slow down"),
        ([model.says("Books a", stop="cut")], "ran out of tokens"),
        ([model.says(stop="declined")], "declined"),
        ([model.says(" ")], "no text"),
        ([model.says("Books. " * 400)], "too many"),
        ([reply(200, {"choices": [{"message": {"content": 5}}], "content": 5})], "unknown form"),
    ):
        model.answers = list(answers)
        offer = editor.post("/tool-rewrite/town/reserve", headers=HTMX)
        assert said in words(offer) and not elements(offer, "button") and not model.answers


def test_a_setting_that_cannot_be_used_breaks_no_page_and_is_told_of_on_asking(editor, monkeypatch):
    monkeypatch.setenv("TOOLWEIR_MODEL", "sample-model")
    assert [editor.get(it).status_code for it in ("/quality/tests/", "/tools/town/reserve")] == [200, 200]
    for address in ("/tool-rewrite/town/reserve", "/quality/tests/score/"):
        assert "openai:NAME" in editor.post(address, {"judge": "model"}, follow=True).text
