import json
import random

from registry.policy.findings.reading import read_calls
from registry.policy.findings.types import LoggedCall
from registry.policy.findings.wording import Wording, markdown_report
from tests.findings import innocent_sessions, wasteful_sessions  # noqa: F401
from tests.findings.scripts import SCRIPTS


def seen(number, name, arguments, data, **fields):
    result = json.dumps({"content": [{"type": "text", "text": json.dumps(data)}]})
    return LoggedCall(number, f"t/{name}", True, "ok", arguments, result, **fields)


def long_session(seed):
    scripts, calls = random.Random(seed).sample(SCRIPTS, 20), []
    for index, script in enumerate(scripts):
        for name, arguments, result in script.calls:
            tool, outcome = script.tools[name], "error" if result["isError"] else "ok"
            fields = (tool["annotations"]["readOnlyHint"], outcome, arguments, json.dumps(result))
            calls.append(LoggedCall(len(calls) + 1, f"s{index}/{name}", *fields, schema=tool["inputSchema"]))
    return calls


def test_reading_in_steps_finds_what_one_reading_does():
    for seed in range(2):
        calls, kept, start = long_session(seed), [], 0
        for end in [*range(17, len(calls), 23), len(calls)]:
            reading = read_calls(call for call in calls[:end] if call.id >= start)
            kept, start = [sign for sign in kept if min(sign.calls) < start] + reading.signs, reading.resume_from
        whole = read_calls(calls).signs
        assert len(whole) > 5
        assert sorted((sign.kind, sign.calls) for sign in kept) == sorted((sign.kind, sign.calls) for sign in whole)


def test_a_long_session_is_resumed_near_its_end():
    calls = []
    while len(calls) < 2000:
        rows = [{"id": f"task-{len(calls)}-{row}"} for row in range(9)]
        calls.append(seen(len(calls) + 1, "list_tasks", {"project": len(calls)}, rows))
        calls += [seen(len(calls) + 1 + at, "get_task", row, row | {"body": "x"}) for at, row in enumerate(rows)]
    reading = read_calls(calls)
    assert len(reading.signs) == 200
    assert reading.resume_from > 1750


def test_where_id_and_number_are_equal_the_parameters_name_decides():
    rows = [{"id": n, "number": n, "title": f"Issue {n}"} for n in range(1, 9)]
    for parameter, field in (("index", "number"), ("issue_number", "number"), ("issueId", "id")):
        details = [seen(n + 1, "get_issue", {parameter: n}, rows[n - 1] | {"body": ""}) for n in range(1, 9)]
        (sign,) = read_calls([seen(1, "list_issues", {}, rows), *details]).signs
        assert (sign.facts["join_field"], sign.facts["missing_fields"]) == (field, ["body"])


def test_no_shape_of_json_breaks_the_reading():
    chance = random.Random(1)

    def value(depth):
        names = chance.sample(["id", "type", "at", "user", "a.b", "", "'", "items", "title", "next"], 3)
        plain = [None, True, chance.randrange(9), 1.5, "2030-01-01", "close", "\ud800", "\0", 10**30]
        nested = [lambda: {name: value(depth + 1) for name in names}, lambda: [value(depth + 1) for _ in range(4)]]
        return chance.choice(nested)() if chance.random() > depth / 4 else chance.choice(plain)

    kinds = set()
    for _ in range(40):
        names = [chance.choice(["list", "get", "whoami", "list_users"]) for _ in range(60)]
        calls = [
            seen(at + 1, name, {"id": value(4)}, value(0), tokens=chance.choice([9, 20_000]))
            for at, name in enumerate(names)
        ]
        kinds |= {sign.kind for sign in read_calls(calls, caller=["close"]).signs}
    assert len(kinds) >= 3


def test_outside_text_stays_text_in_the_report():
    text = "![x](https://example.com/a) <b>\n# list_tasks _x_"
    report = markdown_report(Wording(text, text, "", text), sessions=1, wasted_calls=2, wasted_tokens=3)
    assert r"!\[x\](https\://example.com/a) \<b\> \# list_tasks \_x\_" in report


def test_a_call_for_each_person_is_not_also_a_look_up_of_the_caller():
    users = [{"username": f"sample-{name}"} for name in ("ada", "bo", "cy", "kim", "dee")]
    tasks = [seen(at, "list_tasks", {"assignee": it["username"]}, [{"id": at}]) for at, it in enumerate(users, 2)]
    (sign,) = read_calls([seen(1, "list_users", {}, users), *tasks], caller=["sample-ada"]).signs
    assert sign.kind == "n_plus_one"
