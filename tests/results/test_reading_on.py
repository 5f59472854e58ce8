import json
import re
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.models import Call, KeptResult
from registry.policy.results.reading_on import matches_in, page_of
from registry.policy.results.shaping import cap_result, result_tokens, whole_text
from registry.selectors.releases.review import review_draft
from registry.services.identity.agents import block
from registry.services.operations.retention import prune_log
from registry.services.sessions import kept_results
from tests.support.clients import outcome_of, text_of
from tests.support.policy import OPERATOR, connect, key_for, publish, put
from tests.support.upstreams.fake import text, tool

READ = "toolweir_read_result"
LOG = "".join(f"{n:04} 周报 job {n * 7919} went well\n" for n in range(300)) + "The Needle is here\n"
ROWS = {"rows": [{"id": n, "title": f"Row {n * 7919}"} for n in range(300)]}


@pytest.fixture
def connected(transactional_db, upstream):
    upstream.tools = [tool("log", n="integer"), tool("other")]
    upstream.handlers["log"] = lambda call: f"{call.arguments.get('n', '')}{LOG}"

    def connected(**body):
        connect("t", upstream, **body)
        put("tools", "t/log", max_result_tokens=1000)
        put("tools", "t/other", max_result_tokens=1000)
        put("roles", "reader", allow=["*:read"])
        publish()

    return connected


@pytest.fixture
def client(server, connected):
    connected()
    return server.client(key_for("reader"))


def told(result):
    """The arguments that its notice says to read on with."""
    found = re.search(rf"{READ} with (\{{.*?\}})", result["content"][-1]["text"])
    return found and json.loads(found[1])


@pytest.mark.both_databases
def test_following_the_notices_gives_the_whole_result_with_one_upstream_call(client, upstream):
    result = client.call("t_log")
    read = result["content"][0]["text"][: told(result)["offset"]]
    assert read.count("\n") > 30
    while arguments := told(result):
        assert result_tokens(result) <= 1000
        result = client.call(READ, **arguments)
        read += result["content"][0]["text"]
    assert (read, len(upstream.calls)) == (LOG, 1)
    assert text_of(result).endswith("That is the end.]")
    assert sum(Call.objects.values_list("result_tokens", flat=True)) > result_tokens(text(LOG))


def test_a_search_covers_the_whole_result_and_says_how_many_matches_there_are(client):
    result_id = told(client.call("t_log"))["id"]
    found = text_of(client.call(READ, id=result_id, search="NEEDLE"))
    assert found.startswith(f"[offset {LOG.index('The Needle')}] The Needle is here\n[1 match in")
    assert "[300 matches" in (many := text_of(client.call(READ, id=result_id, search="went well")))
    assert "Not all are shown" in many
    assert text_of(client.call(READ, id=result_id, search=".*")).startswith("[0 matches")
    assert "past the end" in text_of(client.call(READ, id=result_id, offset=10**9))


def test_it_is_listed_only_beside_a_capped_tool_and_within_the_ceiling(server, published):
    client = server.client(key_for("reader"))
    count = len(client.names())
    assert READ not in client.names()
    put("tools", "notes/echo", max_result_tokens=100)
    assert review_draft().diff.widenings == []
    publish()
    assert client.names()[count:] == [READ]
    put("roles", "reader", max_tools=count)
    publish()
    assert len(client.names()) == count
    assert READ not in text_of(client.call("notes_echo", text=LOG))


def test_search_mode_lists_it_too(client):
    put("roles", "reader", discovery="search")
    publish()
    assert READ in client.names()
    cut = client.call("toolweir_call_read", name="t_log")
    assert outcome_of(client.call(READ, **told(cut))) == "ok"


LOSSES = {
    "an hour passes": lambda: KeptResult.objects.update(expires_at=timezone.now() - timedelta(seconds=1)),
    "the role loses the tool": lambda: (put("roles", "reader", deny=["t/log"]), publish()),
    "the tool is narrowed": lambda: (put("tools", "t/log", select=["id"]), publish()),
    "the tool is blocked": lambda: block(actor=OPERATOR, kind="tool", target="t/log"),
    "its upstream is blocked": lambda: block(actor=OPERATOR, kind="upstream", target="t"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_only_its_agent_reads_a_result_and_only_while_it_may(server, client, loss):
    arguments = told(client.call("t_log"))
    assert "No result is kept" in text_of(server.client(key_for("reader")).call(READ, **arguments))
    assert "went well" in text_of(client.call(READ, **arguments))
    LOSSES[loss]()
    refused = client.call(READ, **arguments)
    assert refused["isError"]
    assert "went well" not in text_of(refused)


def test_what_a_script_read_is_lost_with_any_tool_that_it_called(client):
    put("roles", "reader", scripts=True)
    publish()
    arguments = told(client.call("toolweir_run_script", code='(await call("t_log", {})) * 20'))
    assert outcome_of(client.call(READ, **arguments)) == "ok"
    LOSSES["the role loses the tool"]()
    assert "No result is kept" in text_of(client.call(READ, **arguments))


def test_what_is_kept_has_no_secret_and_without_capture_nothing_reaches_the_log(server, connected, upstream):
    connected(capture=False, headers={"Authorization": "Bearer sample-token-0123456789"})
    upstream.handlers["log"] = lambda call: f"{LOG}Needle sample-token-0123456789"
    client = server.client(key_for("reader"))
    result_id = told(client.call("t_log"))["id"]
    found = text_of(client.call(READ, id=result_id, search="needle"))
    assert "[2 matches" in found
    assert "sample-token" not in found
    stored = str([*Call.objects.values(), *KeptResult.objects.values()])
    assert not [it for it in (result_id, "needle", "Needle", "went well") if it in stored]


@pytest.mark.both_databases
def test_an_agent_keeps_only_so_much_and_what_has_expired_is_pruned(client, monkeypatch):
    monkeypatch.setattr(kept_results, "MAX_RESULTS_PER_AGENT", 2)
    monkeypatch.setattr(kept_results, "MAX_KEPT_CHARACTERS", 3000)
    cuts = [told(client.call("t_log", n=n)) for n in range(3)]
    pages = [text_of(client.call(READ, id=it["id"], offset=2900)) for it in cuts]
    assert ["too many to keep" in page for page in pages] == [False, True, True]
    LOSSES["an hour passes"]()
    prune_log()
    assert not KeptResult.objects.exists()


def test_a_repeated_call_that_is_cut_is_still_a_loop(client):
    put("roles", "reader", loops={"repeat": {"mode": "enforce", "after": 2}})
    publish()
    assert [outcome_of(client.call("t_log")) for _ in range(3)] == ["ok", "ok", "loop_detected"]
    assert KeptResult.objects.count() == 1


def test_nothing_is_promised_that_could_not_be_kept(client, monkeypatch):
    def disk_full(*_, **__):
        raise OperationalError("The disk is full.")

    monkeypatch.setattr(KeptResult, "save", disk_full)
    result = client.call("t_log")
    assert (outcome_of(result), told(result)) == ("ok", None)


@pytest.mark.parametrize(
    "result",
    [
        text(json.dumps(ROWS, indent=2)),
        {**text(json.dumps(ROWS)), "structuredContent": ROWS},
        {"content": [], "structuredContent": ROWS},
        {
            "content": [{"type": "text", "text": json.dumps(row, indent=2)} for row in ROWS["rows"]],
            "structuredContent": {"result": ROWS["rows"]},
        },
    ],
    ids=["indented", "echoed", "only structured", "a block for each row"],
)
def test_reading_on_in_json_starts_at_the_first_row_that_some_client_did_not_get(result):
    cut = cap_result(result, max_tokens=600, read_on=lambda offset, brief: f"From {offset}.")
    rest = whole_text(result)[int(re.search(r"From (\d+)", cut["content"][-1]["text"])[1]) :]
    views = [it for it in (text_of(cut), json.dumps(cut.get("structuredContent"))) if "Row " in it]
    shown = min(view.count('"Row ') for view in views)
    assert shown > 3
    assert rest.count('"Row ') == 300 - shown


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.text(st.sampled_from("abİΣ \n周\ud83d"), min_size=1, max_size=40), st.integers(1, 60))
def test_pages_add_up_to_the_text_and_searches_reach_every_match(piece, times):
    whole, read = f"{piece}Zq" * times, ""
    while len(read) < len(whole):
        read += page_of(whole, "r1", len(read), length=len(whole), max_tokens=1)["content"][0]["text"]
    assert read == whole
    seen, more = set(), [None, "0"]
    while more:
        found = text_of(matches_in(whole, "zQ", int(more[1]), length=len(whole), max_tokens=1))
        for start, excerpt in re.findall(r"\[offset (\d+)\] (.*)", found):
            seen |= {int(start) + it.start() for it in re.finditer("Zq", excerpt)}
        more = re.search(r"again with `offset` (\d+)", found)
    assert seen == {it.start() for it in re.finditer("Zq", whole)}


@pytest.mark.parametrize("search", ["Zoë", "ZOË", "иван", "😀"])
def test_a_search_finds_text_that_json_spells_with_escapes(search):
    kept = json.dumps(["Zoë", "Иван", "😀"], indent=1) + "\nZoë Иван 😀"
    assert "[2 matches" in text_of(matches_in(kept, search, 0, length=len(kept), max_tokens=500))
