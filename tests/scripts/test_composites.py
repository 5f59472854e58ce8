import json

import pytest

from registry.models import Call
from registry.policy.errors import Invalid
from registry.selectors.releases.draft import unpublished
from registry.services.identity.agents import block
from registry.services.upstreams.editing import remove_upstream
from registry.services.upstreams.sync import sync_upstream
from tests.support.clients import outcome_of, text_of
from tests.support.policy import OPERATOR, connect, key_for, publish, put
from tests.support.upstreams.fake import tool


@pytest.fixture
def reader(server, tracker, composite):
    put("composites", "tasks_of", **composite)
    publish()
    return server.client(key_for("reader"))


def test_a_composite_is_listed_as_a_read_and_answers_through_logged_inner_calls(reader):
    listed = reader.tools()[-1]
    result = reader.call("tasks_of", project="p", owner="sample-ana")

    assert (listed["name"], listed["annotations"]["readOnlyHint"]) == ("tasks_of", True)
    assert listed["inputSchema"]["required"] == ["project"]
    assert "call(" not in json.dumps(listed)
    assert text_of(result) == "[1,3]"
    outer = Call.objects.get(tool_key="composite/tasks_of")
    assert sorted(it.tool for it in Call.objects.filter(parent=outer, outcome="ok")) == ["t_get"] * 3 + ["t_list"]
    assert text_of(reader.call("tasks_of", project="p")) == "[1,2,3]"
    assert outcome_of(reader.call("tasks_of", owner="x")) == "invalid_arguments"


@pytest.mark.parametrize(
    "edit",
    [
        ("roles", "reader", {"deny": ["t/get"]}),
        ("roles", "reader", {"allow": ["t/list", "composite/tasks_of"]}),
        ("roles", "reader", {"deny": ["composite/*"]}),
        ("tools", "t/get", {"hidden": True}),
        ("tools", "t/get", {"confirm": True}),
        ("tools", "t/get", {"effect": "write"}),
        ("tools", "composite/tasks_of", {"hidden": True}),
        ("tools", "composite/tasks_of", {"permission": "tasks:view"}),
    ],
)
def test_it_is_absent_for_a_role_that_may_not_freely_read_all_that_it_uses(reader, tracker, edit):
    put(*edit[:2], **edit[2])
    publish()

    assert "tasks_of" not in reader.names()
    assert reader.rpc("tools/call", {"name": "tasks_of"})["error"]["message"] == "Unknown tool: tasks_of"
    assert tracker.calls == []


def test_a_scene_has_it_only_with_the_tools_that_it_uses(server, reader):
    put("scenes", "whole", tools=["t/list", "t/get"])
    put("scenes", "part", tools=["t/list", "composite/tasks_of"])
    publish()

    assert server.client(reader.key, scene="whole").names() == ["t_get", "t_list", "tasks_of"]
    assert server.client(reader.key, scene="part").names() == ["t_list"]


def test_it_goes_with_a_suspended_tool_and_with_a_removed_upstream(reader, tracker):
    tracker.tools[1] = tool("get", number="integer", required=["number"])
    sync_upstream(actor=OPERATOR, name="t")
    assert "tasks_of" not in reader.names()

    remove_upstream(actor=OPERATOR, name="t")
    assert any("composite/tasks_of is served to no role" in it for it in unpublished().warnings)
    publish()
    assert reader.names() == []


@pytest.mark.parametrize(("kind", "target"), [("tool", "t/get"), ("upstream", "t"), ("tool", "composite/tasks_of")])
def test_a_block_on_it_or_on_what_it_uses_refuses_it_before_any_call(reader, tracker, kind, target):
    block(actor=OPERATOR, kind=kind, target=target, reason="")

    assert outcome_of(reader.call("tasks_of", project="p")) == "blocked"
    assert tracker.calls == []


def test_a_changed_format_is_an_error_that_names_the_line_and_the_tools_to_fall_back_on(reader, tracker):
    tracker.handlers["list"] = lambda call: json.dumps([{"number": 1}])
    result = reader.call("tasks_of", project="p")

    assert result["isError"]
    assert all(it in text_of(result) for it in ("line 3", "KeyError", "format may have changed", "t_list, t_get"))


EACH = '[(await call("t/get", {"id": int(it)}))["owner"] for it in ids if wanted]'
READERS = {
    "a pattern": ('ids = re.findall(r"\\[TASK\\] (\\d+)", listing)', "[TASK] 1", "- 1"),
    "a prefix": ('ids = [it[7:] for it in listing.splitlines() if it.startswith("[TASK]")]', "[TASK] 1", "- 1"),
    "a test": ('ids = [it[7:] for it in listing.splitlines() if "TASK" in it]', "[TASK] 1", "- 1"),
    "a field": ('ids = listing.get("tasks", [])', '{"tasks": [1]}', '{"items": [1]}'),
}


@pytest.mark.parametrize("reading", READERS)
def test_a_script_that_no_longer_reads_its_list_fails_and_one_that_finds_nothing_does_not(reader, tracker, reading):
    line, before, after = READERS[reading]
    script = f'import re\nlisting = await call("t/list")\n{line}\n{{"owners": {EACH}}}'
    put("composites", "owners", parameters={"wanted": "boolean"}, uses=["t/list", "t/get"], script=script)
    publish()

    def given(listing, wanted=True):
        tracker.handlers["list"] = lambda call: listing
        return reader.call("owners", wanted=wanted)

    assert given(before)["structuredContent"] == {"owners": ["sample-ana"]}
    assert given(before, wanted=False)["structuredContent"] == {"owners": []}
    assert given('{"tasks": []}' if "{" in before else "No tasks found.")["structuredContent"] == {"owners": []}
    assert (broken := given(after))["isError"] and "format may have changed" in text_of(broken)


def test_a_script_that_no_longer_reads_its_details_fails(reader, tracker):
    script = """import re
found = []
for task in await call("t/list"):
    if (named := re.search(r"Owner: (.+)", await call("t/get", task))) and named.group(1) == owner:
        found.append(task["id"])
found"""
    put("composites", "owned", parameters={"owner": "string"}, uses=["t/list", "t/get"], script=script)
    publish()
    tracker.handlers["get"] = lambda call: "# A task\nOwner: sample-ana"
    assert [text_of(reader.call("owned", owner=it)) for it in ("sample-ana", "sample-bo")] == ["[1,2,3]", "[]"]
    tracker.handlers["get"] = lambda call: "# A task\nKept by sample-ana"
    assert "no answer has the `Owner: (.+)`" in text_of(reader.call("owned", owner="sample-ana"))


def test_a_swallowed_failure_is_told_and_never_leaves_an_empty_list(reader):
    script = 'found = []\nfor id in ids:\n  try:\n    found.append((await call("t/get", {"id": id}))["id"])\n'
    put("composites", "some", parameters={"ids": "array"}, uses="t/get", script=script + "  except: pass\nfound")
    publish()
    partial, nothing = reader.call("some", ids=[1, 404]), reader.call("some", ids=[404])

    assert text_of(partial).startswith("[1]\n[Incomplete: A call to t_get failed:")
    assert nothing["isError"] and "No such task" in text_of(nothing)
    assert text_of(reader.call("some", ids=[])) == "[]"


def test_an_unread_page_is_told_in_the_text_and_the_structured_content(reader, tracker):
    tracker.handlers["list"] = lambda call: json.dumps({"items": [{"id": 1}], "has_more": True})
    put("composites", "count", uses="t/list", script='{"count": len((await call("t/list"))["items"])}')
    publish()
    result = reader.call("count")

    assert "has more than it sent" in text_of(result)
    assert "has more than it sent" in result["structuredContent"]["toolweir_notice"]


def test_it_cannot_call_beyond_what_it_uses_by_computing_a_name(reader, tracker):
    put("composites", "any", parameters={"key": "string"}, uses="t/get", script="await call(key)")
    publish()

    assert "not among the tools" in text_of(reader.call("any", key="t/list"))
    assert tracker.calls == []


def test_it_follows_a_rename_and_sees_only_what_select_leaves(reader):
    put("composites", "one", description="Less than [[t/get]].", uses="t/get", script='await call("t/get", {"id": 1})')
    put("tools", "t/get", name="task", select=["id"])
    put("tools", "composite/one", name="first_task")
    publish()

    assert reader.call("first_task")["structuredContent"] == {"id": 1}
    assert next(it for it in reader.tools() if it["name"] == "first_task")["description"] == "Less than task."


def test_its_payloads_are_not_logged_if_those_of_an_upstream_that_it_uses_are_not(reader, tracker):
    connect("private", tracker, capture=False)
    put("composites", "one", uses="private/get", script='await call("private/get", {"id": 1})')
    publish()

    assert "sample-ana" in text_of(reader.call("one"))
    assert not Call.objects.filter(result__contains="sample-ana").exists()


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"uses": ["t/lsit", "t/get"]}, "Did you mean 't/list'"),
        ({"uses": ["t/list", "t/get", "t/close"]}, "must be a read"),
        ({"uses": ["t/list", "t/get", "composite/tasks_of"]}, "is a composite itself"),
        ({"uses": ["t/list"]}, "calls t/get, which is not in `uses`"),
        ({"uses": []}, "at least 1"),
        ({"script": 'await call("t_list")'}, "Did you mean 't/list'"),
        ({"script": "rows = [\n1"}, "Line 1"),
        ({"script": "rows = []"}, "has no result"),
        ({"parameters": {"my-name": "string"}}, "cannot be a variable"),
        ({"parameters": {"name": {"type": "text"}}}, "There is no type 'text'"),
        ({"parameters": {"name": {"type": "integer", "default": "x"}}}, "default does not fit"),
        ({"description": "See [[t/gone]]."}, "There is no tool 't/gone'"),
    ],
)
def test_one_that_cannot_work_is_not_saved(tracker, composite, fields, said):
    with pytest.raises(Invalid) as refusal:
        put("composites", "tasks_of", **composite | fields)

    assert said in str(refusal.value)


def test_a_name_that_another_tool_has_stops_publishing(tracker, composite):
    put("composites", "t_get", **composite)

    assert "clash" in unpublished().blockers[0]


def test_a_new_script_counts_as_a_widening_and_new_wording_does_not(tracker, composite):
    put("composites", "tasks_of", **composite)
    assert "Role reader gains tasks_of (read)." in unpublished().widenings
    publish()

    put("composites", "tasks_of", description="Other words.")
    assert unpublished().widenings == []
    put("composites", "tasks_of", script="1")
    assert "The script of tasks_of changes" in unpublished().widenings[0]


def test_an_upstream_that_is_named_composite_keeps_working(server, tracker, composite):
    connect("composite", tracker)
    publish()

    assert outcome_of(server.client(key_for("reader")).call("composite_get", id=1)) == "ok"
    with pytest.raises(Invalid, match="An upstream is named composite"):
        put("composites", "get", **composite)


def test_a_field_that_the_agent_misspells_is_not_blamed_on_the_upstream(server, tracker, composite):
    script = 'narrow(await call("t/list", {}), None, fields)'
    fields = {"type": "array", "items": {"type": "string"}, "description": "Only these fields."}
    put("composites", "tasks", **composite | {"script": script, "uses": ["t/list"], "parameters": {"fields": fields}})
    publish()

    said = text_of(server.client(key_for("reader")).call("tasks", fields=["number"]))
    assert "The rows have id" in said and "Check the arguments" in said and "editor" not in said
