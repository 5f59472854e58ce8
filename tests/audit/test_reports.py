import csv
import io

import pytest

from registry.models import Approval, AuditEntry, Incident, MonthlyReport, Usage
from registry.policy.text.spreadsheets import csv_lines
from registry.services.access import Actor
from registry.services.approvals.decisions import reject_request
from registry.services.identity.agents import block
from registry.services.operations.jobs import JOBS
from tests.support.pages import MARKUP, signed_in, words
from tests.support.policy import OPERATOR, key_for, person, publish, put


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


@pytest.mark.parametrize(
    ("value", "written"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-1+1", "@SUM(A1)", "  =1", "\tx", "\uff1d1")),
        ("a;=1", "a;'=1"),
        ("a\n=1", "a\n'=1"),
        (-5, "-5"),
        ('say "é", a-b', 'say "é", a-b'),
        ("a\0\ud800", "a\ufffd\ufffd"),
        (None, ""),
    ],
    ids=ascii,
)
def test_no_cell_is_a_formula(value, written):
    assert read_csv("".join(csv_lines(["a", "b"], [{"a": value, "b": 1}]))) == [{"a": written, "b": "1"}]


@pytest.mark.parametrize("text", ["x" * 32_768, "😀" * 16_384, "=;" * 12_000, "y" * 356_649], ids=len)
def test_a_cell_too_long_for_a_spreadsheet_is_cut_and_says_so(text):
    whole = {"a": "x" * 32_767, "b": "", "cut": ""}
    long, fitting = read_csv("".join(csv_lines(["a", "b", "cut"], [{"a": text, "b": "kept"}, whole])))
    assert 32_766 <= len(long["a"].encode("utf-16-le")) / 2 <= 32_767
    assert long["a"].endswith(f"the whole has {len(text):,} characters]")
    assert (long["b"], long["cut"], fitting) == ("kept", "a", whole)


@pytest.mark.both_databases
def test_a_months_report_is_made_once_and_outlives_its_records(clock, server, published, api, settings):
    settings.APPROVAL_WAIT = 0
    budgets = [{"calls": 2, "per": "hour"}, {"calls": 500, "per": "month"}]
    put("roles", "lead", budget=budgets, loops={"runaway": "enforce"})
    put("roles", "reader", allow=["*:read", "*:write"])
    put("tools", "notes/echo", cost="0.25")
    put("tools", "notes/drop", confirm=True)
    publish()
    client = server.client(key_for("lead", "bot"))
    client.call("notes_delete_note", id=1)
    reject_request(actor=Actor.of(person("reviewer", "sample-rae")), approval_id=Approval.objects.get().pk, reason="No")
    for index in range(4):
        client.call("notes_echo", text=str(index))
    block(actor=OPERATOR, kind="agent", target="bot", reason=f"x;=1+1 {MARKUP}")

    so_far = api.get("reports/2030-01/")
    rows = {table["key"]: table["rows"] for table in so_far["tables"]}
    assert not so_far["is_final"]
    assert [(it["agent"], it["calls"], it["refused"], it["cost"]) for it in rows["usage_by_agent"]] == [
        ("bot", 5, 2, "0.5")
    ]
    assert rows["trips"] == [
        {"rule": "budget.calls", "set_by": "roles/lead", "response": "refuse", "incidents": 1, "times": 2}
    ]
    assert [(it["tool"], it["requested"], it["rejected"]) for it in rows["approvals"]] == [("notes/delete_note", 1, 1)]
    assert rows["reviewers"] == [{"person": "sample-rae", "approved": 0, "rejected": 1, "escalations": 0}]
    assert {"agent.created", "agent.blocked", "user.created"} <= {it["action"] for it in rows["access_changes"]}
    assert any("Role reader gains" in it["detail"] for it in rows["access_changes"])
    assert [it["setting"] for it in rows["never_fired"]] == [
        "monthly budget of 500 calls",
        "enforce after 10",
        "needs approval",
    ]

    job = JOBS["make_monthly_reports"].run
    clock.set(2030, 2, 1, 0, 30)
    job()
    assert not MonthlyReport.objects.exists()
    clock.set(2030, 3, 1, 3, 0)
    job()
    for model in (Usage, Incident, AuditEntry):
        model.objects.all().delete()
    job()
    assert [(it["month"], it["is_final"]) for it in api.get("reports/")["results"]] == [
        ("2030-01", True),
        ("2030-02", True),
        ("2030-03", False),
    ]
    assert api.get("reports/2030-01/")["tables"] == so_far["tables"]
    assert api.get("reports/2030-02/")["tables"][0]["rows"] == []
    api.get("reports/2030-04/", expect=404)

    viewer = signed_in("viewer")
    assert "January 2030" in words(viewer.get("/reports/"))
    assert MARKUP in words(viewer.get("/reports/2030-01/"))
    download = viewer.get("/reports/2030-01/csv/")
    assert download["Content-Disposition"] == 'attachment; filename="toolweir-audit-2030-01.csv"'
    text = download.getvalue().decode()
    assert text == api.send("get", "reports/2030-01/csv/").getvalue().decode()
    assert len(read_csv(text)) == sum(map(len, rows.values()))
    assert "x;'=1+1" in text
    assert [
        it["times"] for it in read_csv(api.send("get", "reports/2030-01/csv/?table=trips").getvalue().decode())
    ] == ["2"]
    api.get("reports/2030-01/csv/?table=trip", expect=404)
