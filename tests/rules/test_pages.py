import json

import pytest

from console.web.rules.patterns import PATTERNS
from registry.models import Call
from registry.policy.config.sections import clean
from tests.support.editing import form_of, marked, opened, save, stored
from tests.support.pages import signed_in, words
from tests.support.policy import publish, put

EVERY_KIND = [
    {"argument": ["path", "source"], "within": ["/srv/a", "/srv/b, c"]},
    {"argument": "url", "hosts": ["*.example.com"]},
    {"argument": "to", "matches": ["[ab]*@example.com"]},
    {"argument": "owner", "one_of": ["5", "a"]},
    {"argument": "n", "not_one_of": [5, True]},
    {"argument": "n", "at_least": 0.5},
    {"argument": "n", "at_least": 0, "at_most": 1000},
    {"argument": "owner", "is_caller": "email"},
    {"argument": "q", "sql": "read_only"},
    {"argument": "q", "sql": ["read_only", "insert"], "dialect": "postgres", "tables": ["t_*"], "functions": ["f"]},
    {"cel": 'args.a == "b"'},
]


@pytest.fixture
def editor(files):
    return signed_in("editor")


def test_a_rule_is_built_from_a_pattern(editor):
    typed = {"name": "mine", "tools": "files/*", "except": "files/roots", "roles": "a", "require-operand_1": "/srv/a"}
    page = save(editor, "/rules/_new/?pattern=folder", typed)
    assert stored("mine", "rules") == {
        "tools": ["files/*"],
        "except": ["files/roots"],
        "roles": ["a"],
        "require": [{"argument": ["path", "paths", "source", "destination"], "within": ["/srv/a"]}],
    }
    assert "Every call to files/repos is refused, for want of the rule's arguments" in words(page)
    assert "Refuses a call unless path, paths, source and destination are within" in words(editor.get("/rules/"))


def test_every_pattern_fills_controls_that_exist(editor):
    for slug, pattern in PATTERNS.items():
        sent = opened(editor, f"/rules/_new/?pattern={slug}")
        assert {name: sent[name].replace("\r\n", "\n") for name in pattern.controls} == pattern.controls


def test_an_edit_to_one_row_keeps_every_other_exactly(editor):
    rule = {"tools": ["files/*"], "require": EVERY_KIND, "set": {"owner": "5", "n": 5, "o": {"a": [1]}, "e": ""}}
    put("rules", "all", **rule)
    number = len(EVERY_KIND) + 1
    added = {
        f"require-argument_{number}": "n",
        f"require-test_{number}": "at_most",
        f"require-operand_{number}": "1,000",
    }
    save(editor, "/rules/all/", added | {"set-name_5": "path", "set-value_5": "7"})
    rule |= {"require": [*EVERY_KIND, {"argument": "n", "at_most": 1000}], "set": rule["set"] | {"path": "7"}}
    assert stored("all", "rules") == clean("rules", rule)


@pytest.mark.parametrize(
    ("typed", "control", "advice"),
    [
        ({"require-operand_1": ""}, "require-operand_1", "Give one value"),
        ({"require-operand_1": "~/work"}, "require-operand_1", "No path could be within"),
        ({"require-argument_1": ""}, "require-argument_1", "Say which argument"),
        ({"require-test_1": "hosts", "require-operand_1": "https://a.example"}, "require-operand_1", "is not a host"),
        ({"require-test_1": "cel", "require-argument_1": "", "require-operand_1": "arg.a"}, "require-operand_1", "CEL"),
        ({"set-name_1": "owner"}, "set-value_1", "Give a value"),
        ({"tools": ""}, "tools", "required"),
        ({"roles": "aa"}, "roles", "There is no role 'aa'"),
    ],
)
def test_a_mistake_is_marked_and_what_was_typed_is_kept(editor, typed, control, advice):
    typed = {"name": "mine", "tools": "files/*", "require-operand_1": "/srv/a"} | typed
    page = save(editor, "/rules/_new/?pattern=folder", typed)
    assert (page.status_code, marked(page), stored("mine", "rules")) == (422, [control], {})
    assert advice in words(page) and form_of(page).items() >= typed.items()


def test_two_people_who_each_add_a_condition_lose_neither(editor, own_folder):
    put("rules", "mine", **own_folder)
    form = opened(editor, "/rules/mine/")
    put("rules", "mine", require=[*own_folder["require"], {"argument": "n", "at_most": 1}])
    clash = editor.post("/rules/mine/", form | {"require-argument_2": "check", "require-operand_2": "/x"})
    editor.post("/rules/mine/", form_of(clash))
    assert [it["argument"][0] for it in stored("mine", "rules")["require"]] == ["path", "n", "check"]


def test_the_box_judges_a_call_by_the_rule_as_typed_and_sends_nothing(editor, files):
    form = opened(editor, "/rules/_new/?pattern=folder") | {"tools": "files/read", "require-operand_1": "/srv/a"}
    del form["submission"]

    def tried(path, tool="files_read"):
        call = {"try-role": "a", "try-tool": tool, "try-arguments": json.dumps({"path": path})}
        return words(editor.post("/rules/_new/try/", form | call))

    assert "would be refused" in tried("/srv/a/../b") and "within /srv/a" in tried("/etc")
    assert "let it through" in tried("/srv/a/b", "files/read")
    assert "Did you mean" in tried("/", "files/raed")
    assert (files.calls, Call.objects.count()) == ([], 0)


def test_a_calls_page_says_why_it_was_allowed_or_refused(editor, agent, own_folder):
    put("rules", "own-folder", **own_folder)
    put("rules", "watch", tools=["files/read"], mode="observe", action="confirm")
    publish()

    def page(tool, **arguments):
        agent.call(tool, **arguments)
        return words(editor.get(f"/calls/{Call.objects.latest('id').pk}/", follow=True))

    assert "Refused by a rule. refused own-folder `path` is outside" in page("files_read", path="/etc")
    assert "and no rule refused it. passed own-folder would hold watch" in page("files_read", path="/srv/a")
    assert "Allowed: the role a had it in release 2, and no rule covered it." in page("files_roots")


def test_the_review_shows_a_rule_in_words_and_names_what_it_cannot_judge(files, own_folder):
    put("rules", "own-folder", **own_folder | {"except": []})
    review = words(signed_in("admin").get("/publish/"))
    assert "path, source and destination are within /srv/a" in review
    assert "every call to files/repos, files/roots is refused" in review


def test_rules_are_written_and_read_over_rest(api, files, own_folder):
    made = api.post("rules/", {"name": "own-folder", **own_folder})
    assert (made["except"], made["covers"]) == (own_folder["except"], ["files/move", "files/read", "files/write"])
    api.put("rules/own-folder/", made)
    assert stored("own-folder", "rules") == own_folder
    refused = api.patch("rules/own-folder/", {"require": [{"argument": "path", "witin": ["/a"]}]}, expect=400)
    assert "Did you mean 'within'" in str(refused)


def test_editing_cel_that_has_comments_keeps_the_lines_after_them(editor):
    written = 'args.n <= 10 // it\'s small\n&& args.url != "a://b\\"//" // why\n&& args.ok\n'
    put("rules", "mine", tools=["files/*"], require=[{"cel": written}])
    meant = 'args.n <= 10 && args.url != "a://b\\"//" && args.ok'
    assert f"unless {meant}." in words(editor.get("/rules/"))

    save(editor, "/rules/mine/", {"require-argument_2": "path", "require-operand_2": "/srv/a"})
    assert stored("mine", "rules")["require"][0] == {"cel": written}
    shown = opened(editor, "/rules/mine/")["require-operand_1"]
    save(editor, "/rules/mine/", {"require-operand_1": shown.replace("10", "20")})
    assert stored("mine", "rules")["require"][0] == {"cel": meant.replace("10", "20")}


def test_an_arguments_name_may_have_a_space_or_a_comma(editor):
    typed = {"name": "mine", "tools": "files/*", "require-argument_1": "fields.Team Name, team"}
    save(editor, "/rules/_new/?pattern=list", typed | {"require-operand_1": "red"})
    assert stored("mine", "rules")["require"][0]["argument"] == ["fields.Team Name", "team"]

    put("rules", "mine", require=[{"argument": ["a, b", "c"], "one_of": ["red"]}])
    shown = opened(editor, "/rules/mine/")["require-argument_1"]
    save(editor, "/rules/mine/", {"require-argument_1": shown.replace("c", "d")})
    assert stored("mine", "rules")["require"][0]["argument"] == ["a, b", "d"]


def test_an_edit_to_one_row_changes_no_type_or_space_in_another(editor):
    rule = {
        "tools": ["files/*"],
        "require": [{"argument": ["owner", "id"], "not_one_of": [5, "5"]}, {"argument": "n", "at_most": 3}],
        "set": {"owner": 5, "path": "a"},
        "patterns": {"a": r"EMP \d+ "},
    }
    put("rules", "mine", **rule)
    patterns = opened(editor, "/rules/mine/")["patterns"] + "\r\nb: x+"
    save(editor, "/rules/mine/", {"require-operand_2": "4", "set-value_2": "b", "patterns": patterns})
    rule["require"][1]["at_most"], rule["set"]["path"], rule["patterns"]["b"] = 4, "b", "x+"
    assert stored("mine", "rules") == clean("rules", rule)
