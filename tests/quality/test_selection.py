from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from registry.models import SelectionCase, SelectionRun
from registry.policy.errors import Invalid
from registry.policy.quality.case_files import read_cases
from registry.selectors.quality.embeddings.sources import ENGLISH
from registry.selectors.releases.draft import draft_snapshot
from registry.services.operations.jobs import JOBS
from tests.support import records
from tests.support.command import as_json, toolweir
from tests.support.pages import signed_in, words
from tests.support.policy import add_catalog, publish, put, shared_data
from tests.support.upstreams.fake import tool

CLEAN = 'request,tool\n"Rain in Orléans, today?",forecast\nBook a table,reserve\n'
TOOLS = [tool("forecast", "read", "Tells the weather."), tool("reserve", "write", "Books a restaurant table.")]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        "Tool\tRequest\nforecast\tRain in Orléans, today?\nreserve\tBook a table".encode("utf-16"),
        "sep=;\nOur cases, May;;\n;;\nNo.; REQUEST ;Expected tool\n"
        "1;Rain in Orléans, today?;forecast\n;;\n2;Book a\xa0table; reserve\n".encode(),
        'request, tool,\n"Rain in Orléans,\ntoday?" , forecast,\n\nrequest,tool\nBook a table,reserve,,\n'.encode(),
    ],
)
def test_a_file_as_spreadsheets_save_it_reads_like_a_clean_one(data):
    assert [(it.request, it.tool) for it in read_cases(data)] == [
        (it.request, it.tool) for it in read_cases(CLEAN.encode())
    ]


@pytest.mark.parametrize(
    "data,said",
    [
        (b"", "No header"),
        (b"request,tool\n", "no cases"),
        (b"PK\x03\x04", "workbook"),
        (b"request,tool\nRain, today?,forecast", "Line 2 has more cells"),
        (b'request,tool\n"Rain,forecast\nBook,reserve', "Line 2 has a quote"),
        (b"request,tool\na,b\nRain,", "Line 3 needs both"),
        (b"request,tool\n" + b"a,b\n" * 20_001, "limit"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_line(data, said):
    with pytest.raises(Invalid, match=said):
        read_cases(data)


@pytest.mark.parametrize("embeddings,top1,top5", [(False, 0.65, 0.8), (True, 0.75, 0.9)])
def test_the_ranker_on_the_public_requests(monkeypatch, embeddings, top1, top5):
    if embeddings and not ENGLISH.is_fetched:
        pytest.skip("the model is not here: run `toolweir embeddings fetch`")
    monkeypatch.setenv("TOOLWEIR_EMBEDDINGS", str(ENGLISH.folder) if embeddings else "off")
    data = shared_data("selection")
    score = as_json("eval", data / "dev.csv", "--catalog", data / "tools.json", "--examples", data / "examples.csv")
    assert score["top1"] >= top1 and score["top5"] >= top5
    assert len(score["misses"]) == round(score["cases"] * (1 - score["top1"]))


@pytest.fixture
def town(db, folder, monkeypatch):
    monkeypatch.setenv("TOOLWEIR_EMBEDDINGS", "off")
    add_catalog("town", TOOLS)
    put("roles", "guest", allow=["*"])
    put("roles", "reader", allow=["*:read"])
    publish()
    (folder / "cases.csv").write_text(CLEAN, encoding="utf-8")


def test_eval_judges_a_role_of_the_draft(town, folder):
    assert as_json("eval", "cases.csv", "--role", "guest")["top1"] == 0.5
    put("tools", "town/forecast", examples=["will it rain"])
    assert as_json("eval", "cases.csv")["top1"] == 1
    assert [it["tool"] for it in as_json("eval", "cases.csv", "--role", "reader")["misses"]] == ["town_reserve"]
    (folder / "cases.csv").write_text(CLEAN.replace("reserve", "reserv"), encoding="utf-8")
    assert (
        "Line 3: There is no tool 'reserv'. Did you mean 'reserve'?" in toolweir("eval", "cases.csv", expect=2).stderr
    )


def work():
    assert JOBS["run_selection_tests"].has_work()
    JOBS["run_selection_tests"].run()


def test_the_publish_page_shows_what_got_better_and_worse(town):
    editor = signed_in("editor")

    def upload(text):
        file = SimpleUploadedFile("cases.csv", text.encode())
        return editor.post("/quality/tests/", {"import": "1", "role": "guest", "file": file}, follow=True)

    assert "Line 4" in words(upload(f"{CLEAN}Swim,pool\n")) and not SelectionCase.objects.exists()
    assert "2 cases saved" in words(upload(CLEAN)) and "2 cases saved" in words(upload(CLEAN))
    editor.post("/quality/tests/", {"role": "guest", "request": "=weather()", "tool": "TOWN_forecast"})
    assert "3 cases saved" in words(upload(editor.get("/quality/tests/export/").text))
    assert SelectionCase.objects.count() == 3

    put("tools", "town/forecast", name="sky", description="Rain and weather. Book a table.")
    put("tools", "town/reserve", description="Does restaurants.")
    assert "Waiting for the job" in words(editor.post("/quality/tests/score/", headers={"HX-Request": "true"}))
    work()
    card = words(editor.get("/quality/tests/score/"))
    assert "proxy for a model" in card and "town/forecast in place of town/reserve" in card
    assert "betterRain in" in card and "worseBook a table" in card
    put("tools", "town/reserve", description=None)
    assert "Starting" in words(editor.get("/quality/tests/score/"))


def test_a_run_whose_process_died_fails_and_can_be_repeated(town, api):
    api.post("selection-runs/", {}, 409)
    api.send("post", "selection-cases/import/?role=guest", CLEAN.encode(), "text/csv")
    first = api.post("selection-runs/", {})["id"]
    assert api.post("selection-runs/", {})["id"] == first
    SelectionRun.objects.update(status="running", progressed_at=timezone.now() - timedelta(hours=1))
    work()
    assert "Run the tests again" in api.get(f"selection-runs/{first}/")["error"]
    assert api.post("selection-runs/", {})["id"] != first


def test_sessions_suggest_a_scene_and_a_removal(api):
    records.publish_notes([tool(name) for name in ("list_notes", "get_note", "export", "idle")])
    for used in [("list_notes", "get_note")] * 5 + [("get_note",)] * 3 + [("export",)] * 2:
        session = records.session()
        for name in used:
            records.call(session, name)
    found = {it["kind"]: it for it in api.get("suggestions/reader/")["results"]}
    scene, removal = found["scene"], found["removal"]
    assert (scene["tools"], scene["covered"]) == (["notes/get_note", "notes/list_notes"], 0.8)
    assert (removal["tools"], removal["covered"]) == (["notes/idle"], 1)
    assert 0 < removal["tokens_saved"] < scene["tokens_saved"] < scene["tokens_now"]
    editor = signed_in("editor")
    assert "covers 80% of 10 sessions" in words(editor.get("/quality/surfaces/"))
    editor.post("/quality/surfaces/?role=reader", {"suggestion": scene["id"], "name": "reading"})
    api.post("suggestions/reader/", {"id": removal["id"]})
    assert draft_snapshot().scenes["reading"].tools == tuple(scene["tools"])
    assert draft_snapshot().roles["reader"].deny == ("notes/idle",)
    api.post("suggestions/reader/", {"id": scene["id"]}, 409)
