import json

import pytest

from registry.models import AuditEntry, Call, PrivatePayload, Session
from registry.services.operations.retention import prune_log
from tests.support import records
from tests.support.pages import words
from tests.support.policy import connect, key_for, person, publish, put
from tests.support.upstreams.fake import tool
from tests.teams.test_scope import browser

EXPANSION = [{"tool": "desk/note", "join": {"id": "id"}, "fields": {"note": "note"}}]


@pytest.fixture
def shared(server, upstream):
    """payments owns billing, support owns desk, and the role helper of team bots may call both."""
    upstream.tools += [tool("rows"), tool("note", id="integer")]
    upstream.handlers["rows"] = lambda call: json.dumps([{"id": 1}, {"id": 2}])
    upstream.handlers["note"] = lambda call: json.dumps({"note": "desk-secret"})
    connect("billing", upstream)
    connect("desk", upstream)
    put("roles", "helper", allow=["*"], scripts=True)
    for team, name in (("payments", "billing"), ("support", "desk")):
        put("teams", team, upstreams=[name], shares=[{"tools": [f"{name}/*"], "teams": ["*"]}])
    put("teams", "bots", roles=["helper"])
    publish()
    return upstream


def everywhere(api):
    addresses = ("calls/", "sessions/", "sessions/export/", "events/?payloads=true", "approvals/", "findings/")
    return "".join(api.send("get", it).getvalue().decode() for it in addresses)


def reads(user):
    return [(it.subject, it.details) for it in AuditEntry.objects.filter(action="payloads.read", actor=user.username)]


@pytest.mark.both_databases
def test_a_session_that_spans_teams_shows_each_its_part_and_nothing_to_count(shared, server, member):
    bot = server.client(key_for("helper"), headers={"X-Toolweir-Session": "secret-label"})
    bot.call("billing_echo", text="for-billing")
    bot.call("desk_echo", text="desk-secret")
    bot.call("desk_fail")
    payments, bots = member("payments:viewer"), member("bots:viewer")

    [part], [whole] = payments.get("sessions/")["results"], bots.get("sessions/")["results"]
    assert (part["label"], part["call_count"], part["error_count"]) == ("", 1, 0)
    assert (whole["label"], whole["call_count"], whole["error_count"]) == ("secret-label", 3, 1)
    assert part["last_at"] < whole["last_at"]
    assert "for-billing" in everywhere(payments) and "secret" not in everywhere(payments)
    guesses = "q=secret label=secret-label text=desk-secret call_count_min=2 error_count=1 outcome=not_ok upstream=desk"
    for guess in (*guesses.split(), "tool_key=desk/echo", f"last_at_after={whole['last_at']}"):
        assert [len(it.column(f"sessions/?{guess}", "id")) for it in (payments, bots)] == [0, 1], guess
    assert payments.column("sessions/?call_count=1&text=for-billing", "id") == [part["id"]]
    payments.get(f"calls/{Call.objects.get(tool='desk_echo').pk}/", expect=404)

    page = browser("payments:viewer").get(f"/sessions/{part['id']}/")
    assert "for-billing" in page.text and "secret" not in page.text and "desk_" not in page.text
    assert "the figures count only them" in words(page)


@pytest.mark.both_databases
def test_an_outer_result_is_withheld_from_a_team_that_does_not_own_all_that_it_holds(shared, server, member):
    put("tools", "billing/rows", expand=EXPANSION)
    put("composites", "hello", uses=["billing/echo"], script='await call("billing/echo", {"text": "Hello"})')
    publish()
    bot = server.client(key_for("helper"))
    assert "desk-secret" in json.dumps(bot.call("billing_rows"))
    bot.call("hello")
    bot.call("toolweir_run_script", code='await call("desk_note", {"id": 3})')

    payments = member("payments:viewer")
    assert "desk-secret" not in everywhere(payments)
    assert payments.column("calls/", "tool") == ["billing_echo", "hello"]
    assert member("support:viewer").column("calls/", "tool") == ["desk_note"] * 3
    assert "billing_rows" in member("payments:viewer", "support:viewer").column("calls/", "tool")
    assert len(member("bots:viewer").column("calls/", "id")) == Call.objects.count()


def test_a_dry_run_by_another_teams_tool_is_not_shown_with_the_request(shared, server, member):
    put("tools", "billing/delete_note", dry_run={"tool": "desk/note"})
    publish()
    held = server.client(key_for("helper")).call("billing_delete_note", id=1)["_meta"]["toolweir/approval"]
    payments, bots = member("payments:reviewer"), member("bots:reviewer")
    assert "desk-secret" in json.dumps(bots.get(f"approvals/{held}/"))
    bots.post(f"approvals/{held}/approve/", {}, expect=403)
    shown = [payments.get(f"approvals/{held}/{more}") for more in ("", "review/")]
    shown += [everywhere(payments), browser("payments:reviewer").get(f"/approvals/{held}/").text]
    assert payments.column("approvals/?dry_run_result=desk", "id") == []
    assert "desk-secret" not in json.dumps([*shown, payments.post(f"approvals/{held}/approve/", {})])


def test_the_log_goes_with_ownership_once_that_is_published_but_not_with_a_reused_name(shared, server, member):
    server.client(key_for("helper")).call("desk_echo", text="old")
    payments, support = member("payments:admin"), member("support:admin")
    put("teams", "support", upstreams=None, shares=None)
    put("teams", "payments", upstreams=["billing", "desk"])
    assert (len(payments.column("calls/", "id")), len(support.column("calls/", "id"))) == (0, 1)
    publish()
    assert (len(payments.column("calls/", "id")), len(support.column("calls/", "id"))) == (1, 0)

    payments.delete("upstreams/desk/")
    publish()
    refusal = member("bots:admin").post("upstreams/", {"name": "desk", "url": shared.url}, expect=400)
    assert "the log still holds calls" in json.dumps(refusal)


@pytest.mark.both_databases
def test_private_payloads_stay_with_their_person_even_after_the_option_is_off(shared, server, member, settings):
    kim, admin = member("bots:viewer"), member(group="admin")
    admin.patch("upstreams/desk/", {"private_payloads": True})
    put("tools", "billing/rows", expand=EXPANSION)
    put("tools", "desk/delete_note", dry_run={"tool": "desk/note"})
    publish()
    bot = server.client(key_for("helper", username=kim.user.username))
    bot.call("desk_note", id=1)
    bot.call("billing_rows")
    bot.call("toolweir_run_script", code='await call("billing_echo", {"text": (await call("desk_note", {}))["note"]})')
    held = bot.call("desk_delete_note", id=77)["_meta"]["toolweir/approval"]
    admin.patch("upstreams/desk/", {"private_payloads": False})
    assert "no longer kept to the person" in json.dumps(admin.get("draft/"))
    publish()
    bot.call("desk_echo", text="open-again")

    for other in (admin, member("support:admin"), member("payments:admin"), member("bots:admin")):
        assert "desk-secret" not in everywhere(other)
        assert other.column("sessions/?text=desk-secret", "id") == other.column("calls/?result=desk-secret", "id") == []
    assert "open-again" in everywhere(admin)
    review = admin.get(f"approvals/{held}/review/")
    assert (review["arguments"], review["dry_run_result"]) == ({"id": 77}, None)

    first = Call.objects.order_by("pk").first()
    assert "desk-secret" in json.dumps(kim.get(f"calls/{first.pk}/")["result"])
    assert "desk-secret" in kim.send("get", "sessions/export/").getvalue().decode()
    assert "desk-secret" in records.client_of(kim.user).get(f"/me/sessions/{first.session_id}/").text
    assert "desk-secret" not in records.client_of(admin.user).get(f"/sessions/{first.session_id}/").text
    trial = admin.patch("upstreams/desk/", {"private_payloads": True}) and {"role": "helper", "arguments": {"id": 1}}
    assert "desk-secret" in json.dumps(admin.post("tools/desk/note/try/", trial))
    assert "desk-secret" not in everywhere(member(group="admin"))

    settings.KEEP_PAYLOAD_DAYS = 1e-9
    prune_log()
    assert not PrivatePayload.objects.exists()


def test_someone_with_no_group_reads_their_own_calls_only(shared, server):
    kim, lee = person(None), person(None)
    server.client(key_for("helper", username=kim.username)).call("desk_echo", text="of-kim")
    address = f"/me/sessions/{Session.objects.get().pk}/"
    assert "of-kim" in records.client_of(kim).get(address).text
    assert records.client_of(lee).get(address).status_code == 404
    assert reads(kim) == []


def test_reading_someone_elses_payload_is_audited_once(shared, server, member):
    kim, lee = member("bots:viewer"), member("support:viewer")
    server.client(key_for("helper", username=kim.user.username)).call("desk_echo", text="of-kim")
    call = Call.objects.get()
    for api in (kim, lee, lee):
        api.get("sessions/")
        api.get(f"calls/{call.pk}/")
        api.send("get", "sessions/export/").getvalue()
        records.client_of(api.user).get(f"/sessions/{call.session_id}/")
    assert reads(kim.user) == []
    assert reads(lee.user) == [
        (f"session {call.session_id}", {"call": call.pk}),
        ("an export", {"sessions": [call.session_id]}),
        (f"call {call.pk}", {"calls": [call.pk]}),
    ]
    assert lee.column("audit/?action=payloads.read", "summary")[-1].startswith(f"Read payloads in call {call.pk}.")


def test_without_teams_no_read_is_audited(published, server, api):
    server.client(key_for("lead")).call("notes_echo", text="x")
    assert "notes_echo" in everywhere(api)
    assert reads(api.user) == []


def test_a_team_replays_its_own_calls_and_reads_its_own_trail(shared, server, member):
    bot = server.client(key_for("helper"))
    bot.call("billing_echo", text="for-billing")
    bot.call("desk_echo", text="desk-secret")
    payments = member("payments:editor")
    payments.patch("tools/billing/echo/", {"hidden": True})
    put("tools", "desk/echo", hidden=True)
    impact = payments.get("draft/impact/")
    assert (impact["calls"], [it["tool"] for it in impact["changed"]]) == (1, ["billing/echo"])
    assert "for-billing" in browser("payments:editor").get("/publish/").text
    assert member("payments:viewer").column("audit/?subject_kind=tool", "subject") == ["billing/echo"]
