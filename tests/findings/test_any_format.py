"""Made-up lists in the ways that servers write them, each with the way in which an agent sends a row back."""
# ruff: noqa: E501

import json
import random
import sqlite3

import pytest

from registry.policy.findings.flows.detector import NPlusOne
from registry.policy.findings.flows.templates import Field, Hole, Template
from registry.policy.findings.types import LoggedCall
from registry.policy.results.placing import GUARDS
from tests.findings.replaying import logged, proven

NAMES = ["billing", "checkout", "search", "gateway", "mailer", "ledger", "catalog"]
ROWS = [
    {
        "n": 41 + 3 * at,
        "name": name,
        "title": f"Sample {name} plan",
        "hash": f"{(at + 9) * 0x9E3779B97F4A7C15:040x}"[::-1],
    }
    for at, name in enumerate(NAMES)
]
CASES = {
    "bold titles with an id": ("Found 7 notes:\n\n", "- **{title}** (id: {n})\n", "", {"id": "{n}"}),
    "emoji blocks": ("📋 Projects\n\n", "📁 {title}\n   🆔 ID: prj_{n}\n   State: open\n\n", "", {"id": "prj_{n}"}),
    "ids in prose": ("You have these open: ", "{title} is tracked as OPS-{n}, and ", "that is all.", {"key": "OPS-{n}"}),
    "one line for each commit": ("", "{hash:.9} {title}\n", "", {"ref": "{hash:.9}"}),
    "ls -l": ("total 28\n", "-rw-r--r-- 1 ada ada  {n}0 Jan  2 10:{n} {name}.log\n", "", {"path": "/var/log/{name}.log"}),
    "a tree": ("docs/\n", "├── {title}.md\n", "\n7 files", {"path": "docs/{title}.md"}),
    "links": ("# Index\n\n", "* [{title}](https://example.com/p/{n})\n", "", {"url": "https://example.com/p/{n}"}),
    "an id inside a link": ("", "{title} <https://example.com/t/{n}/view>\n", "", {"ticket": "{n}"}),
    "kubectl": ("NAMESPACE   NAME          READY\n", "team-{n}     {name:<12}  1/1\n", "", {"ns": "team-{n}", "pod": "{name}"}),
    "two parts of one name": ("", "org{n}/{name}\n", "", {"owner": "org{n}", "repo": "{name}"}),
    "schema and table": ("Tables:\n", "  - sales.{name} (BASE TABLE)\n", "", {"sql": "SELECT count(*) FROM sales.{name}"}),
    "tuples": ("[", "({n}, '{title}'), ", "]", {"sql": "select * from notes where title = '{title}';"}),
    "names and descriptions": ("", "{name}: {title}\n", "", {"name": "{name}"}),
    "numbered with a dash": ("Results\n=======\n", "{n}. {title} - updated today\n", "", {"title": "{title}"}),
    "grep": ("", "src/{name}.py:{n}:    # TODO {title}\n", "", {"path": "/repo/src/{name}.py"}),
    "a regular expression": ("", "def {name}_handler(request):\n", "", {"pattern": r"\b{name}_handler\("}),
    "a slug": ("| Title | Size |\n|-|-|\n", "| {title} | {n} |\n", "", {"path": "wiki/sample-{name}-plan"}),
    "an encoded address": ("<ul>", "<li>{title}</li>", "</ul>", {"url": "https://example.com/?q=Sample%20{name}%20plan"}),
    "a snapshot": ("- list:\n", '  - link "{title}" [ref=e{n}]\n', "", {"ref": "e{n}"}),
    "a feed": ("<rss><channel>", "<item><title>{title}</title><link>https://example.com/{name}</link></item>", "</channel></rss>", {"url": "https://example.com/{name}"}),
    "sections": ("", "## {title}\n\nIt has {n} steps.\n\n", "", {"heading": "{title}"}),
    "a search language": ("key\tcount\n", "{name}\t{n}\n", "", {"jql": 'component = "{name}" AND status = Open'}),
    "a key of a cache": ("[", '"user:{n}:profile", ', '"config"]', {"key": "user:{n}:profile"}),
    "a resource name": ("", '{{"name": "projects/p/topics/{name}"}}\n', "", {"topic": "{name}"}),
    "a nested argument": ("", "{name}\n", "", {"filter": {"service": {"$eq": "{name}"}}}),
    "words on one line": ("", "{name} ", "", {"name": "{name}"}),
    "counts by name": ("{", '"{name}": {n}, ', '"other": 0}', {"name": "{name}"}),
    "pages of a wiki": ("", "page-{n}\n", "", {"path": "wiki/page-{n}.md"}),
    "an ini file": ("", "[{name}]\nport = 80{n}\n\n", "", {"section": "{name}"}),
    "a command": ("", "{name}.service loaded active\n", "", {"command": "systemctl status {name}.service"}),
}  # fmt: skip


def filled(value, row):
    return {name: filled(it, row) for name, it in value.items()} if isinstance(value, dict) else value.format(**row)


def session(case):
    head, line, foot, arguments = CASES[case]
    calls = [logged(1, "list", {}, head + "".join(line.format(**row) for row in ROWS) + foot)]
    return calls + [logged(at, "get", filled(arguments, row), f"Owner: sample-{at}") for at, row in enumerate(ROWS, 2)]


def signs(calls):
    detector = NPlusOne()
    for call in calls:
        detector.see(call)
    return detector.signs()


@pytest.mark.parametrize("case", CASES)
def test_the_flow_is_found_and_one_call_gives_what_was_fetched(case):
    calls = session(case)
    assert [sign.wasted_calls for sign in signs(calls)] == [7]
    replay = proven(calls)
    assert replay.edits and replay.calls == 8, replay.problem


@pytest.mark.parametrize("case", CASES)
def test_the_same_calls_before_the_list_prove_nothing(case):
    listing, *details = session(case)
    listing.id = 99
    assert signs([*details, listing]) == []


@pytest.mark.parametrize("is_breadth_first", [False, True])
def test_repositories_then_issues_then_comments_are_one_finding_with_one_call(is_breadth_first):
    issues = {
        name: [{"number": n, "title": f"{name} {n}"} for n in range(1, 2 + at % 4)] for at, name in enumerate(NAMES)
    }
    asked = []
    for name in NAMES:
        asked.append(("list_issues", {"repo": name}, issues[name]))
        asked += [
            ("list_comments", {"repo": name, "index": it["number"]}, [{"body": f"On {it['title']}"}])
            for it in issues[name]
        ]
    asked.sort(key=lambda call: is_breadth_first and call[0] == "list_comments")
    calls = [
        logged(at, *call) for at, call in enumerate([("list_repos", {}, [{"name": it} for it in NAMES]), *asked], 1)
    ]
    (sign,) = signs(calls)
    assert (sign.tools, sign.wasted_calls) == (("s/list_repos", "s/list_issues", "s/list_comments"), len(asked))
    assert proven(calls).calls == len(calls)


def test_no_fix_is_offered_where_the_rows_do_not_give_the_calls():
    listing = logged(1, "list", {}, ROWS)
    varied = [logged(at, "get", {"name": row["name"], "why": f"step {at * 7}"}, "ok") for at, row in enumerate(ROWS, 2)]
    statements = [{"sql": f"SELECT * FROM {name}"} for name in NAMES]
    whole = [logged(at, "query", it, "ok") for at, it in enumerate(statements, 2)]
    for calls, why in (([listing, *varied], "do not explain"), ([logged(1, "list", {}, statements), *whole], "whole")):
        replay = proven(calls)
        assert signs(calls) and not replay.edits and why in replay.problem


@pytest.mark.parametrize(
    ("before", "after", "seen"),
    [
        ("SELECT count(*) FROM t WHERE name = '", "'", "ada"),
        ("SELECT count(*) FROM t /* it's */ WHERE name = '", "'", "ada"),
        ("SELECT count(*) FROM t WHERE 'it''s' != '' AND name LIKE '", "'", "ada"),
        ("SELECT count(*) FROM t WHERE name GLOB '", "'", "ada"),
        ("SELECT count(*) FROM t WHERE id = 0 -", "", "7"),
        ("SELECT count(*) FROM t WHERE id = ", "", "7"),
        ("SELECT count(*) FROM ", " WHERE id = 0", "t"),
        ('SELECT count(*) FROM "', '" WHERE id = 0', "t"),
        ("SELECT count(*) FROM [", "] WHERE id = 0", "t"),
        ("SELECT count(*) FROM t WHERE id = 0 -- for ", "", "ada"),
    ],
)
def test_no_listed_value_can_change_what_sql_means(before, after, seen):
    """No row has any of these values, so a count above nought, or a syntax error, is a value that broke out."""
    guard = GUARDS[Template(("sql",), (before, Hole(Field(0, ("x",))), after)).guard(1, [seen])]
    database, chance = sqlite3.connect(":memory:"), random.Random(2)
    database.executescript("CREATE TABLE t (id, name); INSERT INTO t VALUES (1001, 'zed')")
    pieces = ["'", '"', "]", " OR 1=1", "--", "\n", "\\", ";", "%", "_", "*", "???", "t", "id", "-1001", "7", " ", "/*"]
    assert guard(seen) == seen
    for value in ("".join(chance.choices(pieces, k=chance.randint(1, 4))) for _ in range(3000)):
        try:
            assert database.execute(before + guard(value) + after).fetchall() == [(0,)], value
        except ValueError as error:
            assert "cannot safely stand" in str(error)
        except sqlite3.OperationalError as error:
            assert str(error).startswith("no such table"), value
    database.close()


def test_no_listed_value_can_leave_its_folder_or_host():
    for name, value in (("path_part", "../x"), ("path_part", "a/.."), ("url_path", "@example.org/"), ("word", "a; b")):
        with pytest.raises(ValueError, match="cannot safely stand"):
            GUARDS[name](value)
    assert (GUARDS["url_part"]("a b?c#d"), GUARDS["sql_text"]("O'Hara")) == ("a%20b%3Fc%23d", "O''Hara")


def test_no_text_or_argument_breaks_the_detector():
    chance = random.Random(3)
    for _ in range(150):
        calls = session(chance.choice(list(CASES)))
        text, noise = calls[0].value, chance.choice(["", *"|\n,'\"<>[]{}(:\0\\", "\ud800"])
        text = text if isinstance(text, str) else json.dumps(text)
        at = chance.randrange(len(text))
        calls[0] = logged(
            1, "list", {"x": chance.choice([None, [], {}, "a/b", 1.5])}, text[:at] + noise + text[at + 3 :]
        )
        calls.insert(3, LoggedCall(3, "s/get", True, "ok", chance.choice([{}, {"a": []}, {"": noise}]), "{}"))
        assert len(signs(calls)) <= 1
