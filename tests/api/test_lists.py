from unittest.mock import ANY
from urllib.parse import urlencode

import pytest

from registry.policy.text.jsontext import dumps
from registry.selectors.releases.draft import draft_snapshot
from registry.services.identity.agents import block
from tests.support import records
from tests.support.policy import OPERATOR, add_catalog, add_shared_catalogs, person, publish, put
from tests.support.upstreams.fake import tool

DETAILS = {
    "agents": "id",
    "audit": "id",
    "blocks": "id",
    "calls": "id",
    "changes": "key",
    "releases": "number",
    "roles": "name",
    "scenes": "name",
    "sessions": "id",
    "tokens": "id",
    "tools": "key",
    "upstreams": "name",
    "usage": None,
    "users": "username",
}
# These take queries for each row.
ONLY_IN_DETAILS = {"users": {"keys_made": [], "warnings": ANY}}


def add_one_of_everything(api, number):
    name = f"n{number}"
    add_catalog(name, [tool("find")])
    api.put(f"upstreams/{name}/catalog/", [tool("find", description="Reworded.")])
    put("roles", name, allow=[f"{name}:*"], max_tools=10 + number)
    put("scenes", name, tools=[f"{name}/*"])
    publish(name)
    agent = records.agent(name, name, username=person("viewer").username)
    records.call(records.session(name, agent=agent), name, result_tokens=number)
    records.usage(number, hours_ago=number)
    block(actor=OPERATOR, kind="agent", target=name)


@pytest.fixture
def filled(api):
    for number in (1, 2):
        add_one_of_everything(api, number)
    return api


@pytest.mark.parametrize("resource", DETAILS)
@pytest.mark.postgres
def test_a_list_equals_its_details_and_filters_on_every_plain_field(filled, resource):
    rows = filled.get(f"{resource}/")["results"]
    first = rows[0]
    if key := DETAILS[resource]:
        assert filled.get(f"{resource}/{first[key]}/") == first | ONLY_IN_DETAILS.get(resource, {})
    for name, value in first.items():
        if value and isinstance(value, list):
            value, expected = value[0], [row for row in rows if value[0] in row[name]]
        elif value != "" and isinstance(value, str | int | float):
            expected = [row for row in rows if row[name] == value]
        else:
            continue
        assert filled.get(f"{resource}/?{urlencode({name: value})}")["results"] == expected, name


def test_query_counts_do_not_grow_with_the_rows(filled):
    def counts():
        return {name: records.query_count(filled.client, f"/api/v1/{name}/") for name in [*DETAILS, "overview"]}

    before = counts()
    for number in (3, 4, 5):
        add_one_of_everything(filled, number)
    assert counts() == before


@pytest.mark.both_databases
def test_pages_are_newest_first_and_unmoved_by_new_rows(api):
    session = records.session()
    made = [records.call(session).pk for _ in range(105)]
    first = api.get("calls/?outcome=ok")
    records.call(session)
    second = api.get(first["next"])
    assert (len(first["results"]), second["next"]) == (100, None)
    assert [row["id"] for row in first["results"] + second["results"]] == made[::-1]
    assert len(api.column("calls/?limit=1000", "id")) == 106


def test_the_drafts_lists_are_paged_in_key_order(api, catalog):
    keys, address = [], "tools/?effect=read&limit=2"
    while address:
        page = api.get(address)
        keys, address = keys + [row["key"] for row in page["results"]], page["next"]
    assert keys == [f"notes/{name}" for name in ("big", "echo", "fail", "image", "progress", "slow")]


@pytest.mark.both_databases
def test_ranges_text_in_json_and_a_sessions_calls_can_be_filtered_on(filled):
    records.call(records.session("other"), arguments='{"city":"Lyon"}', outcome="error")
    assert filled.column("calls/?result_tokens_min=2", "tool") == ["notes_n2"]
    assert filled.column("roles/?max_tools_max=11", "name") == ["n1"]
    assert filled.column("calls/?started_at_before=2020-01-01", "id") == []
    assert len(filled.column("calls/?started_at_after=2020-01-01T00:00:00+02:00", "id")) == 3
    assert filled.column("calls/?arguments=lyon", "arguments") == [{"city": "Lyon"}]
    assert filled.column("sessions/?outcome=error", "label") == ["other"]
    assert filled.column("sessions/?tool_key=notes/n1", "label") == ["n1"]


@pytest.mark.parametrize(
    "query,field,hint",
    [
        ("outcom=ok", "outcom", "'outcome'"),
        ("outcome=eror", "outcome", "Did you mean 'error'"),
        ("outcome=ok&outcome=error", "outcome", "once"),
        ("truncated=maybe", "truncated", "true, false"),
        ("session=one", "session", "whole number"),
        ("started_at_after=yesterday", "started_at_after", "such as"),
        ("limit=1001", "limit", "1000"),
        ("cursor=abc", "cursor", "`next`"),
    ],
)
def test_a_bad_filter_is_refused_with_the_fix(api, query, field, hint):
    assert hint in api.get(f"calls/?{query}", expect=400)["fields"][field]


@pytest.mark.both_databases
def test_logged_json_comes_back_exactly(api):
    text = dumps({"z": "a\0b\ud800é", "a": [10**40, 1.0, True, None]})
    made = records.call(records.session(), arguments=text, result=text)
    response = api.send("get", f"calls/{made.pk}/")
    assert f'"arguments":{text}' in response.text
    assert f'"result":{text}' in response.text
    assert response.json()["supplied"] is None


@pytest.mark.both_databases
def test_the_overview_totals_recent_traffic(filled):
    overview = filled.get("overview/?hours=3")
    assert [period["calls"] for period in overview["traffic"]] == [2, 1, 0]
    assert overview["release"] == 2
    assert [size["tools"] for size in overview["roles"]["n2"]] == [0, 1]
    assert overview["busiest_tools"][0]["calls"] == 3
    assert {"inbox", "blocks"} <= {concern["kind"] for concern in overview["attention"]}


def test_all_public_catalogs_are_listed_with_no_more_queries_than_one(api, catalog):
    few = records.query_count(api.client, "/api/v1/tools/?limit=1000")
    add_shared_catalogs()
    assert api.column("tools/?limit=1000", "key") == list(draft_snapshot().tools)
    assert records.query_count(api.client, "/api/v1/tools/?limit=1000") == few
