from datetime import timedelta

import pytest
from django.utils import timezone

from registry.models import LogSuggestion
from registry.selectors.releases.draft import draft_snapshot
from registry.services.identity.accounts import create_api_token
from registry.services.operations.retention import prune_log
from registry.services.upstreams.editing import save_upstream
from tests.support import records
from tests.support.api import Api
from tests.support.pages import values, words
from tests.support.policy import OPERATOR, key_for, person, publish, put
from tests.support.traffic import Log, desk  # noqa: F401


def offered(api, *shown):
    api.post("findings/analyze/")
    rows = api.get("log-suggestions/")["results"]
    return [tuple(row[name] for name in shown or ("kind", "request", "tool")) for row in rows]


def decide(api, verb):
    return api.post(f"log-suggestions/{verb}/", {"ids": api.column("log-suggestions/", "id")})


def test_real_searches_and_refusals_become_masked_examples_and_a_description(server, published, api):
    put("roles", "lead", discovery="search")
    publish()
    client = server.client(key_for("lead"))
    client.call("toolweir_search_tools", query="save a note for kim@example.com")
    for text in (1, [2], {"a": 3}, "milk"):
        client.call("toolweir_call_write", name="notes_write_note", arguments={"text": text})
    assert sorted(offered(api, "kind", "request", "description")) == [
        ("example", "save a note for [masked:email]", ""),
        ("parameter", "", 'It must be a string. For example: "milk".'),
    ]
    assert decide(api, "accept") == {"examples": 1, "cases": 0, "parameters": 1}
    assert draft_snapshot().body("tools", "notes/write_note") == {
        "examples": ["save a note for [masked:email]"],
        "parameters": {"text": {"description": 'It must be a string. For example: "milk".'}},
    }
    assert offered(api) == []


def test_a_request_is_offered_once_and_never_as_both_example_and_case(desk, api):  # noqa: F811
    Log().search("Find the old ticket").ok("get_archived_ticket", id=7).count()
    Log().search("find  the old ticket!").error("get_ticket", "No such ticket", id=7).ok("get_archived_ticket", id=7)
    Log().search("FIND THE OLD TICKET").ok("list_projects")
    assert offered(api) == [("case", "Find the old ticket", "desk/get_archived_ticket")]
    ids = list(LogSuggestion.objects.values_list("pk", flat=True))
    assert api.post("log-suggestions/accept/", {"ids": ids}) == {"examples": 0, "cases": 1, "parameters": 0}
    assert api.post("log-suggestions/accept/", {"ids": ids}) == {"examples": 0, "cases": 0, "parameters": 0}
    assert (api.column("selection-cases/", "request"), offered(api)) == (["Find the old ticket"], [])


def test_a_teams_editor_is_offered_only_what_they_can_accept(desk, api):  # noqa: F811
    put("teams", "support", upstreams=["desk"], roles=["lead"])
    publish()
    Log().search("the old ticket").error("get_ticket", "No such ticket", id=7).ok("get_archived_ticket", id=7)
    Log().search("our projects").ok("list_projects")
    assert sorted(offered(api, "kind")) == [("case",), ("example",)]
    user = person(None, teams=["support:editor"])
    editor = Api(create_api_token(actor=OPERATOR, user=user), user)
    assert decide(editor, "accept") == {"examples": 1, "cases": 0, "parameters": 0}
    assert offered(api, "kind") == [("case",)]


def test_what_is_there_already_or_was_dismissed_is_not_offered(desk, api):  # noqa: F811
    put("tools", "desk/get_ticket", examples=["Show a ticket."])
    api.post("selection-cases/", {"role": "lead", "request": "打开工单", "tool": "desk/get_ticket"})
    for query in ("show a ticket", "打开工单。", "где заявка"):
        Log().search(query).ok("get_ticket", id=1)
    assert offered(api) == [("example", "где заявка", "desk/get_ticket")]
    assert decide(api, "dismiss") == {"dismissed": 1}
    Log().search("Где заявка?").error("get_archived_ticket", "None", id=1).ok("get_ticket", id=1)
    assert offered(api) == []
    assert LogSuggestion.objects.get(status="dismissed").request == ""


def test_a_look_up_on_the_way_is_not_taken_for_what_was_searched_for(desk, api):  # noqa: F811
    Log().search("open a ticket", "create_ticket").ok("list_projects").ok("create_ticket")
    Log().search("file a bug").error("create_ticket", "No such project").ok("list_projects").ok("create_ticket")
    Log().search("close it").error("get_ticket", "No such ticket")
    assert offered(api) == [("example", it, "desk/create_ticket") for it in ("open a ticket", "file a bug")]


def test_a_rules_own_pattern_masks_requests_of_every_role(desk, api):  # noqa: F811
    put("rules", "staff", tools=["*"], roles=["reader"], patterns={"staff": r"EMP-\d+"})
    publish()
    Log().search("ticket of EMP-1234").ok("get_ticket")
    assert offered(api, "request") == [("ticket of [masked:staff]",)]


@pytest.mark.parametrize(
    ("name", "value", "description"),
    [
        ("due", "2026-01-31", 'When it is due. It must be a string. For example: "2026-01-31".'),
        ("owner", "kim@example.com", "It must be a string."),
        ("owner", "ghp_" + "a1B2c3" * 6, "It must be a string."),
        ("password", "hunter", "It must be a string."),
    ],
)
def test_a_value_that_worked_in_another_session_is_shown_unless_it_is_private(desk, api, name, value, description):  # noqa: F811
    Log().ok("create_ticket", **{name: value})
    Log().refused("create_ticket", **{name: 1}).refused("create_ticket", **{name: 2})
    assert offered(api) == []
    Log().refused("create_ticket", **{name: 3})
    assert offered(api, "parameter", "description", "times") == [(name, description, 3)]


def test_text_goes_with_the_payloads_that_it_came_from(desk, api, settings):  # noqa: F811
    Log().search("show a ticket").ok("get_ticket").count()
    settings.KEEP_PAYLOAD_DAYS = 3
    LogSuggestion.objects.update(last_at=timezone.now() - timedelta(days=4))
    prune_log()
    assert not LogSuggestion.objects.exists()
    save_upstream(actor=OPERATOR, name="desk", body={"catalog": "desk.json", "capture": False})
    publish()
    Log().search("show another").ok("get_ticket")
    assert offered(api) == []


def test_an_editor_accepts_the_ticked_ones_on_the_page_and_a_viewer_cannot(desk, api_as):  # noqa: F811
    for query in ("<b>show</b> a ticket", "read a ticket", "look at a ticket"):
        Log().search(query).ok("get_ticket").count()
    editor, viewer = (records.client_of(api_as(group).user) for group in ("editor", "viewer"))
    assert "<b>show" not in editor.get("/quality/suggestions/").text
    ticked = {"id": values(editor.get("/quality/suggestions/"), "id")[:2]}
    assert viewer.post("/quality/suggestions/", ticked).status_code == 403
    editor.post("/quality/suggestions/", ticked)
    assert len(draft_snapshot().tools["desk/get_ticket"].policy.examples) == 2
    assert "Put 2 examples into the draft" in words(editor.get("/quality/suggestions/"))


def test_a_dismissed_request_is_not_offered_for_the_next_tool_that_it_led_to(desk, api):  # noqa: F811
    for name in ("get_ticket", "get_ticket", "list_projects"):
        Log().search("Найди заявку Ивана").ok(name)
    assert len(offered(api)) == 1
    decide(api, "dismiss")
    assert offered(api) == [] and not LogSuggestion.objects.exclude(request="").exists()
