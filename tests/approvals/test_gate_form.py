import random

import pytest

from console.web.approvals.condition_text import read_operand, show_operand
from registry.policy.text.jsontext import dumps
from tests.support.editing import HTMX, form_of, marked, opened, save, stored
from tests.support.pages import signed_in, words
from tests.support.policy import add_catalog, put
from tests.support.upstreams.fake import tool

pytestmark = pytest.mark.django_db
KEY, URL = "bank/pay", "/tools/bank/pay"
GATE = {
    "roles": ["clerk"],
    "when": [
        {"argument": "amount", "above": 1000.5},
        {"argument": "to", "not_one_of": ["a, b", " c", "5", 5, {"d": None}]},
        {"argument": "meta.path", "outside": ["/srv", "[x]"]},
    ],
    "reviewers": "finance",
    "approvals": 2,
}


@pytest.fixture
def editor():
    pay = tool("pay", "write", amount="number", to="string", meta="object", check="boolean", mode="string")
    add_catalog("bank", [pay, tool("quote", "read"), tool("close", "destructive")])
    put("roles", "clerk", allow=["*"])
    put("roles", "lead", allow=["*"])
    return signed_in("editor")


def gate(**controls):
    return {f"confirm-{name}": text for name, text in controls.items()}


@pytest.mark.parametrize(
    ("typed", "confirm"),
    [
        (gate(mode=""), None),
        (gate(mode="never"), False),
        (gate(mode="always", reviewers="", approvals=""), True),
        (gate(mode="always"), {"reviewers": "finance", "approvals": 2}),
    ],
)
def test_choosing_another_mode_replaces_the_rule(editor, typed, confirm):
    put("tools", KEY, confirm=GATE)
    save(editor, URL, typed)
    assert stored(KEY).get("confirm") == confirm


def test_roles_conditions_and_reviewers_are_typed_and_told_to_the_model(editor):
    typed = gate(mode="some", roles="clerk", reviewers="finance", approvals="2", argument_1="amount", operand_1="1,000")
    save(editor, URL, typed | gate(argument_3="to", test_3="one_of", operand_3="007, 12"))
    when = [{"argument": "amount", "above": 1000}, {"argument": "to", "one_of": ["007", "12"]}]
    assert stored(KEY) == {"confirm": {**GATE, "when": when}}
    notice = "approval before it runs when amount is above 1000"
    assert notice in words(editor.get(f"{URL}?role=clerk"))
    assert notice not in words(editor.get(f"{URL}?role=lead"))


def test_saving_keeps_every_part_of_a_gate_that_was_not_changed(editor):
    put("tools", KEY, confirm=GATE, dry_run={"argument": "mode", "value": "plan, only"})
    before = stored(KEY)
    save(editor, URL, title="Pay")
    assert stored(KEY) == before | {"title": "Pay"}
    save(editor, URL, gate(argument_1="", operand_1=""))
    assert stored(KEY) == before | {"title": "Pay", "confirm": {**GATE, "when": GATE["when"][1:]}}


@pytest.mark.parametrize("value", ["true", "false", ""])
def test_a_bulk_edit_leaves_a_gate_alone_and_says_so(editor, value):
    put("tools", KEY, confirm=GATE)
    put("tools", "bank/close", confirm=value != "true")
    sent = {"key": [KEY, "bank/close"], "action": "confirm", "value-confirm": value}
    text = words(editor.post("/tool-bulk/", sent, follow=True))
    assert "done for 1 tool " in text and "tool's editor: bank/pay." in text
    assert stored("bank/close").get("confirm") == {"true": True, "false": False, "": None}[value]
    editor.post("/tool-bulk/", {"key": KEY, "action": "effect", "value-effect": "read"})
    assert stored(KEY) == {"effect": "read", "confirm": GATE}


@pytest.mark.parametrize(
    ("typed", "control"),
    [
        (gate(), "mode"),
        (gate(roles="clerc"), "roles"),
        (gate(roles="clerk", reviewers="two words"), "reviewers"),
        (gate(argument_2="amont", operand_2="5"), "argument_2"),
        (gate(operand_1="5"), "argument_1"),
        (gate(argument_1="amount"), "operand_1"),
        (gate(argument_1="amount", operand_1="1,5"), "operand_1"),
        (gate(argument_1="amount", test_1="not_one_of", operand_1="5, 1,000"), "operand_1"),
        (gate(argument_1="amount", operand_1="1e999"), "operand_1"),
        (gate(argument_1="amount", operand_1="9" * 5000), "operand_1"),
        (gate(argument_1="to", test_1="outside", operand_1="[1]"), "operand_1"),
        (gate(argument_1="to", test_1="one_of", operand_1="[a"), "operand_1"),
    ],
)
def test_a_rule_that_cannot_be_read_is_marked_and_not_saved(editor, typed, control):
    sent = opened(editor, URL) | gate(mode="some") | typed
    assert editor.post(f"/tool-outlook/{KEY}", sent, headers=HTMX).status_code == 200
    page = editor.post(URL, sent)
    assert (page.status_code, marked(page), stored(KEY)) == (422, [f"confirm-{control}"], {})


def test_a_gate_that_someone_adds_meanwhile_survives_an_older_form(editor):
    put("tools", KEY, confirm=True)
    mine = opened(editor, URL)
    put("tools", KEY, confirm=GATE)
    editor.post(URL, mine | {"title": "Pay"})
    assert stored(KEY) == {"title": "Pay", "confirm": GATE}

    page = editor.post(URL, mine | gate(reviewers="legal"))
    assert (marked(page), stored(KEY)["confirm"]) == (["confirm-reviewers"], GATE)
    editor.post(URL, form_of(page))
    assert stored(KEY)["confirm"] == GATE | {"reviewers": "legal"}


def test_conditions_that_two_people_add_at_once_are_both_shown(editor):
    put("tools", KEY, confirm={"roles": ["clerk"]})
    mine = opened(editor, URL)
    save(signed_in("editor"), URL, gate(argument_1="amount", operand_1="5"))
    page = editor.post(URL, mine | gate(argument_1="to", test_1="one_of", operand_1="x"))
    assert page.status_code == 422
    editor.post(URL, form_of(page))
    assert stored(KEY)["confirm"]["when"] == [{"argument": "amount", "above": 5}, {"argument": "to", "one_of": ["x"]}]


def test_only_an_admin_maps_a_dry_run(editor):
    admin = signed_in("admin")
    assert "dry_run-way" not in opened(editor, URL)
    assert save(editor, URL, {"dry_run-way": 'argument:"check"'}).status_code == 403
    for way, switch, mapping in [
        ('argument:"check"', "", {"argument": "check"}),
        ('argument:"mode"', "plan", {"argument": "mode", "value": "plan"}),
        ('tool:"bank/quote"', "plan", {"tool": "bank/quote"}),
        ("", "", None),
    ]:
        save(admin, URL, {"dry_run-way": way, "dry_run-switch": switch})
        assert stored(KEY).get("dry_run") == mapping


@pytest.mark.parametrize(
    ("way", "switch", "control"),
    [
        ('argument:"mode"', "", "switch"),
        ('argument:"check"', "false", "switch"),
        ('argument:"check"', "yes", "switch"),
        ('tool:"bank/close"', "", "way"),
    ],
)
def test_a_dry_run_that_might_really_run_is_refused(editor, way, switch, control):
    page = save(signed_in("admin"), URL, {"dry_run-way": way, "dry_run-switch": switch})
    assert (marked(page), stored(KEY)) == ([f"dry_run-{control}"], {})


def test_any_list_of_values_reads_back_as_it_was_shown():
    choose = random.Random(7)
    pool = ["a", "a,b", " a", "", "5", 5, 5.0, True, "true", None, "[", [1, 2], {"a": 1}, "a\nb", '"q"', "é"]
    for _ in range(500):
        values, takes = choose.sample(pool, choose.randint(1, 3)), choose.choice(["string", "number", "any"])
        assert dumps(read_operand("one_of", show_operand("one_of", values, takes).strip(), takes)) == dumps(values)
