from tests.support.pages import elements, signed_in, words
from tests.support.policy import add_catalog, put
from tests.support.upstream import tool


def test_a_case_for_an_unknown_tool_marks_the_field_and_offers_the_names(db):
    add_catalog("notes", [tool("find")])
    put("roles", "reader", allow=["*"])
    editor, case = signed_in("editor"), {"role": "reader", "request": "Look it up"}
    page = editor.post("/quality/tests/", case | {"tool": "notes_fnd"})
    assert [it["name"] for it in elements(page, "input") if it.get("aria-invalid")] == ["tool"]
    assert "Did you mean 'notes_find'?" in words(page)
    assert {"value": "notes_find"} in elements(page, "option")
    assert "1 case saved" in words(editor.post("/quality/tests/", case | {"tool": "notes_find"}, follow=True))
