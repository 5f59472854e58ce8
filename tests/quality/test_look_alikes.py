import pytest

from benchmarks.look_alikes import LABELS, found_in, labelled, subjects_of
from registry.policy.quality.lint import look_alikes
from registry.policy.quality.lint.catalog import lint_catalog
from registry.policy.quality.lint.policy import lint_policy
from registry.selectors.releases.draft import draft_snapshot
from tests.support.pages import fields, signed_in, words
from tests.support.policy import add_catalog, put, shared_data
from tests.support.upstreams.fake import tool

SAMPLE_FORM = ["保存草稿", "提交草稿", "更新草稿", "删除"]
SAMPLE_FULL_FORM = [
    "保存业务表单的草稿。草稿不会进入审批流程。返回草稿的编号。",
    "提交业务表单草稿并发起审批。提交之后不能再修改。",
    "更新已有的业务表单草稿。只修改传入的字段。",
    "删除指定的业务表单草稿。删除之后无法恢复。",
]


def alike(notes):
    return [note for note in notes if note.rule == "look_alike"]


def form_tools(names, effects=("write", "write", "write", "destructive"), texts=SAMPLE_FORM):
    return [tool(*it, form_id="string") for it in zip(names.split(), effects, texts, strict=True)]


@pytest.mark.parametrize("texts", [SAMPLE_FORM, SAMPLE_FULL_FORM], ids=["bare", "full"])
@pytest.mark.parametrize("effects", [("write", "write", "write", "destructive"), (None,) * 4])
@pytest.mark.parametrize(
    "names",
    [
        "bf-save-draft bf-submit bf-update bf-delete",
        "save_draft submit_draft update_draft delete",
        "saveForm submitForm updateForm deleteForm",
        "form_save_draft form_submit_draft form_update_draft form_delete_draft",
    ],
)
def test_the_four_tools_of_a_form_are_one_family(names, effects, texts):
    others = [tool("get_weather", "read", "查询城市的天气预报"), tool("delete_user", "destructive", "删除")]
    [note] = alike(lint_catalog([*others, *form_tools(names, effects, texts)]))
    assert [it.name for it in note.subjects] == names.split()
    assert all(name in note.message for name in names.split())


def test_the_worst_come_first_with_their_evidence_on_the_page_and_in_the_api(db, api):
    near = [tool("list_keys", "read", "List deploy keys."), tool("list_org_keys", "read", "List a company's keys.")]
    add_catalog("erp", [*near, *form_tools("form_save form_submit form_update form_delete")])
    found = [it for it in api.column("lint/", "pairs") if it]
    scores = [pair["score"] for pair in found[0]]
    assert len(found) == 2 and scores == sorted(scores, reverse=True) and scores[0] > found[1][0]["score"]
    assert found[0][0]["effects_differ"] and "erp_form_delete" in found[0][0]["tools"]
    assert "Their effects differ: destructive and write." in words(signed_in("editor").get("/quality/"))


def test_confusions_raise_a_pair_even_where_one_names_the_other(db):
    add_catalog(
        "shop",
        [tool("refund", "write", "Pays money back. See void_order."), tool("void_order", "write", "Cancels a sale.")],
    )
    draft, pair = draft_snapshot(), ("shop/refund", "shop/void_order")
    assert not alike(lint_policy(draft, None, {pair: 1, ("shop/gone", pair[0]): 9, (pair[0], pair[0]): 9}))
    [note] = alike(lint_policy(draft, None, {pair: 4, pair[::-1]: 2}))
    assert "Agents left one for the other 6 times." in note.pairs[0].evidence
    assert not alike(lint_policy(draft))
    put("roles", "cashier", allow=["shop/refund"])
    assert not alike(lint_policy(draft_snapshot(), None, {pair: 9}))


def test_a_glossary_term_may_be_in_any_script(db, api):
    add_catalog("erp", [tool("send_bill", "write", "Отправляет УПД покупателю по почте.")])
    assert api.column("lint/", "rule") == ["abbreviation"]
    api.post("glossary/", {"name": "УПД", "meaning": "Универсальный передаточный документ"})
    assert api.column("lint/", "rule") == []
    assert "УПД Универсальный" in words(signed_in("editor").get("/quality/"))
    assert api.get("glossary/УПД/")


def test_every_note_on_the_public_catalogs_names_a_tool():
    subjects = subjects_of("github", {}, shared_data("catalogs"), None)
    notes = lint_catalog([*(it.definition for it in subjects), tool("get.weather")])
    assert "client_limit" in {note.rule for note in notes}
    assert all(note.subjects[0].name in note.message for note in notes)


def test_the_score_keeps_its_precision_and_recall_on_the_tuning_catalogs():
    right = found = wanted = 0
    for name, labels in LABELS["tuning"].items():
        if "wheel" not in labels:
            subjects = subjects_of(name, labels, shared_data("catalogs"), None)
            pairs, truth = found_in(subjects), labelled(labels["pairs"], subjects)
            right, found, wanted = right + len(pairs & truth), found + len(pairs), wanted + len(truth)
    assert right / found > 0.52 and right / wanted > 0.52


def test_a_regular_catalog_gives_only_its_one_real_pair():
    things = "invoice customer supplier payment refund order shipment warehouse product contract employee sku"
    actions = {"list_{}s": "read", "get_{}": "read", "create_{}": "write", "update_{}": "write", "delete_{}": "write"}
    regular = [
        tool(name, effect, f"{name.replace('_', ' ').capitalize()} in the company's accounting system.", id="string")
        for pattern, effect in actions.items()
        for name in map(pattern.format, things.split())
    ]
    by_number = tool("get_invoice_by_number", "read", "Looks an invoice up by its printed number.", number="string")
    [note] = alike(lint_catalog([*regular, by_number]))
    assert [it.name for it in note.subjects] == ["get_invoice", "get_invoice_by_number"]


@pytest.mark.parametrize(
    "one,other,is_alike",
    [
        (("lpush", "Push a value onto the left of a queue."), ("rpush", "Push a value onto a queue's right."), True),
        (("lock_issue", "Lock an issue's comments."), ("unlock_issue", "Unlock an issue's comments."), False),
        (("get_image", "Get an image of a page."), ("upload_image", "Upload an image to a page."), False),
    ],
)
def test_spelling_joins_tools_and_opposite_actions_part_them(one, other, is_alike):
    tools = [tool(name, None, text, key="string") for name, text in (one, other)]
    assert bool(alike(lint_catalog(tools))) == is_alike


def test_a_large_catalog_is_not_compared_pair_by_pair(monkeypatch):
    compared, score = [], look_alikes.pair_of
    monkeypatch.setattr(look_alikes, "_COMPARISONS", 1000)
    monkeypatch.setattr(look_alikes, "pair_of", lambda *pair: compared.append(1) or score(*pair))
    many = [tool(f"get_part_{n}", "read", f"Reads gauge {n} of machine {n + 1000}.") for n in range(500)]
    twins = [tool(name, "write", "Books a table in a restaurant.") for name in ("book_table", "book_seat")]
    notes = alike(lint_catalog([twins[0], *many, twins[1]]))
    assert ["book_table", "book_seat"] in [[it.name for it in note.subjects] for note in notes]
    assert len(compared) <= 10 * 502


def test_confusions_in_the_log_reach_the_page_and_can_be_waived(db, monkeypatch):
    add_catalog("shop", [tool("refund", "write", "Pays money back."), tool("void_order", "write", "Cancels a sale.")])
    monkeypatch.setattr("console.web.quality.lint.confusion_counts", lambda: {("shop/refund", "shop/void_order"): 5})
    editor = signed_in("editor")
    page = editor.get("/quality/?rule=look_alike")
    assert "Agents left one for the other 5 times." in words(page)
    editor.post("/quality/waive/", fields(page) | {"reason": "Rewritten last week."})
    assert "5 times" not in words(editor.get("/quality/"))
