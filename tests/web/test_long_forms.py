import pytest

from tests.support import records
from tests.support.editing import marked, opened, save, stored
from tests.support.pages import elements, signed_in, values, words

pytestmark = pytest.mark.django_db
TOOL = "/tools/notes/read"


@pytest.fixture
def admin():
    records.publish_notes()
    return signed_in("admin")


def in_sight(page):
    sections = [it for it in elements(page, "fieldset") if "data-section" in it]
    return [it["data-section"] for it in sections if "away" not in it["class"]]


@pytest.mark.parametrize(("query", "tab"), [("", "wording"), ("?tab=limits", "limits"), ("?tab=none", "wording")])
def test_each_tab_has_an_address_and_holds_the_whole_form(admin, query, tab):
    assert in_sight(admin.get(TOOL + query)) == [tab]
    assert opened(admin, TOOL + query).keys() == opened(admin, TOOL).keys()


def test_saving_keeps_what_was_typed_on_every_tab_and_stays_on_the_open_one(admin):
    page = save(admin, f"{TOOL}?tab=limits", description="Reads a note.", cost="2")
    assert in_sight(page) == ["limits"]
    assert stored("notes/read") == {"description": "Reads a note.", "cost": "2"}


def test_an_error_opens_its_tab_and_is_counted_on_the_others(admin):
    page = save(admin, TOOL, description="Reads a note.", max_result_tokens="many", cost="dear")
    assert in_sight(page) == values(page, "tab") == ["results"]
    assert "Limits 1 with an error" in words(page)
    assert "Reads a note." in page.text


@pytest.mark.parametrize(
    ("url", "control", "text"),
    [
        (TOOL, "budget-day-warn_at", "50"),
        ("/roles/reader/", "budget-shared_month-warn_at", "80"),
        (TOOL, "confirm-reviewers", "finance"),
        (TOOL, "confirm-roles", "reader"),
        (TOOL, "confirm-operand_1", "5"),
        (TOOL, "dry_run-switch", "yes"),
    ],
)
def test_text_that_would_not_be_kept_is_refused_where_it_stands(admin, url, control, text):
    page = save(admin, url, {control: text})
    assert (page.status_code, marked(page), values(page, control)) == (422, [control], [text])


def test_a_default_may_be_spelt_out_and_a_budget_removed_by_its_limit_alone(admin):
    assert save(admin, TOOL, {"budget-day-calls": "5", "budget-day-warn_at": "80"}).status_code == 200
    save(admin, TOOL, {"budget-day-warn_at": "50"})
    assert stored("notes/read")["budget"]["warn_at"] == 0.5
    save(admin, TOOL, {"budget-day-calls": ""})
    assert stored("notes/read") == {}


def test_a_new_entry_with_no_name_opens_on_the_tab_that_asks_for_one(admin):
    page = save(admin, "/roles/_new/?tab=limits", {"budget-day-calls": "5"})
    assert (in_sight(page), marked(page)) == (["access"], ["name"])
