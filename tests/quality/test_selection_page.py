from django.core.files.uploadedfile import SimpleUploadedFile

from registry.models import SelectionCase
from registry.policy.quality.case_files import Case
from registry.selectors.quality.selection import present_run
from registry.services.quality.selection import add_cases, do_waiting_runs, start_run
from tests.support.pages import elements, fields, signed_in, values, words
from tests.support.policy import OPERATOR, add_catalog, publish, put
from tests.support.upstreams.fake import tool


def test_a_case_for_an_unknown_tool_marks_the_field_and_offers_the_names(db):
    add_catalog("notes", [tool("find")])
    put("roles", "reader", allow=["*"])
    editor, case = signed_in("editor"), {"role": "reader", "request": "Look it up"}
    page = editor.post("/quality/tests/", case | {"tool": "notes_fnd"})
    assert [it["name"] for it in elements(page, "input") if it.get("aria-invalid")] == ["tool"]
    assert "Did you mean 'notes_find'?" in words(page)
    assert {"value": "notes_find"} in elements(page, "option")
    assert "1 case saved" in words(editor.post("/quality/tests/", case | {"tool": "notes_find"}, follow=True))


def test_a_file_is_shown_before_it_is_saved_and_can_be_read_in_another_encoding(db):
    add_catalog("notes", [tool("find")])
    put("roles", "reader", allow=["*"])
    editor, request = signed_in("editor"), "Найди мою заметку про отпуск"
    file = SimpleUploadedFile("cases.csv", f"request;tool\r\n{request};find\r\n".encode("cp1251"))
    page = editor.post("/quality/tests/", {"preview": "1", "role": "reader", "file": file})
    assert request in words(page) and not SelectionCase.objects.exists()
    other = editor.post("/quality/tests/", fields(page) | {"preview": "1", "encoding": "utf-8"})
    assert "Line 2 cannot be read as Unicode" in words(other) and not values(other, "import")
    editor.post("/quality/tests/", fields(other) | {"import": "1", "encoding": "cp1251"})
    assert SelectionCase.objects.get().request == request


def test_a_new_role_shows_no_gain_and_a_tool_that_a_role_lacks_is_no_confusion(db):
    add_catalog("notes", [tool("find", "read", "Finds notes."), tool("wipe", "destructive", "Wipes notes.")])
    put("roles", "reader", allow=["*:read"])
    publish()
    put("roles", "lead", allow=["*"])
    asked = [("Find notes", "find", "reader"), ("Wipe notes", "wipe", "reader"), ("Wipe notes", "wipe", "lead")]
    add_cases(actor=OPERATOR, cases=[Case(*it) for it in asked])
    start_run(actor=OPERATOR)
    do_waiting_runs()
    score = present_run().score
    assert (score.compared.top1, score.live_top1, score.unpublished.top1) == (0.5, 0.5, 1)
    assert (score.confused, score.not_held) == ([], [("reader", "notes/wipe", 1)])
    card = words(signed_in("viewer").get("/quality/tests/score/"))
    assert "reader lacks notes/wipe" in card and "in place of" not in card and "67%" not in card
