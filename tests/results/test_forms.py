# ruff: noqa: E501
import json
import random

import pytest

from registry.policy.results.forms.reading import as_data, readings
from registry.policy.results.script_helpers import match_rows, narrow, only, read_rows
from tests.support.clients import text_of
from tests.support.policy import connect, key_for, publish, put
from tests.support.upstreams.fake import tool

FORMS = {
    "markdown": "Found 2:\n\n| id | name | pay |\n|:--|---|--:|\n| 1 | **Ada L** | 900 |\n| 2 | Bo | 800 |\n",
    "ascii": "+----+-------+-----+\n| id | name  | pay |\n+----+-------+-----+\n| 1  | Ada L | 900 |\n| 2  | Bo    | 800 |\n+----+-------+-----+",
    "box": "┌────┬───────┬─────┐\n│ id │ name  │ pay │\n│ int32 │ varchar │ int64 │\n├────┼───────┼─────┤\n│ 1  │ Ada L │ 900 │\n│ 2  │ Bo    │ 800 │\n└────┴───────┴─────┘",
    "psql": " id | name  | pay\n----+-------+----\n  1 | Ada L | 900\n  2 | Bo    | 800\n(2 rows)\n",
    "bars alone": "id|name|pay\n1|Ada L|900\n2|Bo|800",
    "csv": '\ufeffStaff, as of today:\r\n\r\nid,name,pay\r\n1,"Ada L",900\r\n\r\n2,Bo,800\r\n',
    "semicolons": "id;name;pay\n1;Ada L;900\n2;Bo;800",
    "tsv": "id\tname\tpay\n1\tAda L\t900\n2\tBo\t800",
    "aligned": "id   name    pay\n1    Ada L   900\n2    Bo      800",
    "ruled": "  id  name     pay\n----  -----  -----\n   1  Ada L    900\n   2  Bo       800",
    "pandas": "   id   name  pay\n0   1  Ada L  900\n1   2     Bo  800",
    "repr": "[{'id': 1, 'name': 'Ada L', 'pay': Decimal('900'), 'at': datetime.date(2026, 1, 2)}, {'id': 2, 'name': 'Bo', 'pay': 800, 'at': <Kind.A: 1>}]",
    "objects": "[Row(id=1, name='Ada L', pay=900), Row(id=2, name='Bo', pay=800)]",
    "json in prose": 'Here [they] are:\n```json\n{"staff": [{"id": 1, "name": "Ada L", "pay": 900}, {"id": 2, "name": "Bo", "pay": 800}]}\n```\nDone.',
    "json lines": '{"id": 1, "name": "Ada L", "pay": 900}\n{"id": 2, "name": "Bo", "pay": 800}',
    "columns and rows": '{"columns": ["id", "name", "pay"], "rows": [[1, "Ada L", 900], [2, "Bo", 800]]}',
    "yaml": "# sample\nstaff:\n  - id: 1\n    name: Ada L\n    pay: 900\n  - id: 2\n    name: Bo\n    pay: 800\n",
    "html": "<h1>Staff</h1><table><tr><th>id<th>name<th>pay<tr><td>1<td><a href='/1'>Ada L</a><td>900<tr><td>2<td>Bo<td>800</table>",
    "xml": "<staff><person id='1'><name>Ada L</name><pay>900</pay></person><person id='2'><name>Bo</name><pay>800</pay></person></staff>",
    "blocks": "Staff:\nid: 1\nname: Ada L\npay: 900\n\nid: 2\nname: Bo\npay: 800\n\nThat is all.",
    "headed blocks": "### First\n- **id**: 1\n- **name:** Ada L\n- **pay**: 900\n---\n### Second\n- **id**: 2\n- **name:** Bo\n- **pay**: 800",
    "numbered records": "1. row\nid: 1\nname: Ada L\npay: 900\n\n2. row\nid: 2\nname: Bo\npay: 800\n\nResult: 2 rows",
    "pairs": "- id: 1 | name: Ada L | pay: 900\n- id: 2 | name: Bo | pay: 800",
    "logfmt": 'id=1 name="Ada L" pay=900\nid=2 name=Bo pay=800',
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_same_rows(form):
    for answer in (FORMS[form], {"result": FORMS[form]}):
        rows = read_rows(answer, ["id", "name"])
        assert [[str(row[name]) for name in ("id", "name", "pay")] for row in rows] == [
            ["1", "Ada L", "900"],
            ["2", "Bo", "800"],
        ]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("Tables in main:\n- orders\n- order items\n\nShowing 2 of 2", ["orders", "order items"]),
        ("  fix/a\n* main", ["fix/a", "main"]),
        ("orders, staff, order_items", ["orders", "staff", "order_items"]),
        ("notes\nnone_left", ["notes", "none_left"]),
        ("no-reply.txt", ["no-reply.txt"]),
        ("No tables found.", []),
        ("Commit history:\n", []),
        ("", []),
    ],
)
def test_plain_lines_are_rows_without_their_title(text, lines):
    assert [row["line"] for row in read_rows(text, ["line"])] == lines


@pytest.mark.parametrize(
    "answer",
    [
        FORMS["markdown"].replace("name", "who"),
        "Ada L\nBo",
        "No access to staff.",
        {"staff": [{"who": 1}], "errors": []},
    ],
)
def test_an_answer_of_another_form_raises_and_is_never_an_empty_list(answer):
    with pytest.raises(ValueError, match="its format may have changed"):
        read_rows(answer, ["name"])


def test_an_item_that_a_pattern_misses_is_told_and_no_match_at_all_raises():
    text = "Open:\n  [HIGH] T-1 - Login\n  [LOW] T-2 - Export\n  T-3 - Search"
    answer = narrow(match_rows(text, ["T-1", "T-2"]))
    assert answer["complete"] is False and answer["rows"][2]["line"] == "T-3 - Search"
    with pytest.raises(ValueError, match="its format may have changed"):
        match_rows(text, [])


def test_a_text_becomes_data_only_where_nothing_is_lost():
    assert as_data({"content": FORMS["ascii"]})[1] == {"id": "2", "name": "Bo", "pay": "800"}
    for form in ("markdown", "json in prose", "blocks"):
        assert as_data({"content": FORMS[form]}) == FORMS[form]


def test_no_text_breaks_a_reader():
    chance = random.Random(1)
    for _ in range(500):
        text = chance.choice(list(FORMS.values()))
        for _ in range(4):
            at = chance.randrange(len(text) + 1)
            text = (
                text[:at] + chance.choice(["", *"|\n,'\"<>[]{}(:-\0\ud800", "\n\n"]) + text[at + chance.randrange(9) :]
            )
        assert all(isinstance(row, dict) for found in readings(text) for row in found.rows)


def test_narrowing_picks_rows_items_and_fields_and_refuses_a_wrong_name():
    rows = [{"n": 1, "open": False, "files": [{"path": "a.sql", "size": 1}, {"path": "b.py"}]}, {"n": 2, "files": []}]
    assert narrow(rows, "A.SQL", ["n", "files.path"])["rows"] == [{"n": 1, "files": [{"path": "a.sql"}]}]
    assert narrow(rows, "open: false")["matched"] == 1 and narrow(rows, "open")["matched"] == 0
    assert only(rows, {"files.path": "*.py"}) == rows[:1]
    partial = narrow([*rows, {"n": 3, "_error": "gone"}], "b.py", ["n"])
    assert (partial["complete"], partial["undecided"]) == (False, [{"n": 3, "_error": "gone"}])
    with pytest.raises(ValueError, match="The rows have n, open, files"):
        narrow(rows, "nothing", ["number"])
    with pytest.raises(ValueError, match="No row's detail"):
        narrow([{"n": 3, "_error": "gone"}])


@pytest.fixture
def staff(server, upstream):
    upstream.tools = [tool("list", form="string", page="integer"), tool("get", id="integer", required=["id"])]
    upstream.handlers["list"] = lambda call: FORMS[call.arguments["form"]] if call.arguments.get("page", 1) == 1 else ""
    upstream.handlers["get"] = lambda call: f"# Profile\n\nDesk: D{call.arguments['id']}\nLikes tea."
    connect("t", upstream)
    put("roles", "reader", allow=["*:read"])
    expand = {"tool": "t/get", "join": {"id": "id"}, "fields": {"desk": "Desk", "text": "@"}, "on_request": "text"}
    filters = {"desk": {"field": "desk"}}
    put("tools", "t/list", select=["name"], expand=[expand], filters=filters, narrow=True, pages={"page": "page"})
    publish()
    return server.client(key_for("reader"))


def test_select_filters_and_expand_work_on_every_form(staff):
    for form in FORMS:
        result = staff.call("t_list", form=form)
        assert json.loads(text_of(result)) == [{"name": "Ada L", "desk": "D1"}, {"name": "Bo", "desk": "D2"}], form
        assert "900" not in json.dumps(result["content"])
    for form in ("csv", "yaml", "repr"):
        found = json.loads(text_of(staff.call("t_list", form=form, desk="d2")))
        assert (found["complete"], found["rows"]) == (True, [{"name": "Bo", "desk": "D2"}])


def test_narrowing_tells_nothing_of_a_field_that_select_hides(staff):
    def ask(**narrowing):
        return staff.call("t_list", form="csv", **narrowing)

    assert json.loads(text_of(ask(contains="900")))["matched"] == 0
    assert ask(where={"pay": 900})["isError"] and ask(fields=["pay"])["isError"]
    (row,) = json.loads(text_of(ask(where={"name": "b*"}, fields=["*", "text"])))["rows"]
    assert row == {"name": "Bo", "desk": "D2", "text": "# Profile\n\nDesk: D2\nLikes tea."}


@pytest.fixture
def fixed(server, upstream):
    """Gives a way to call a list tool with these fixes, whose pages are these answers."""
    upstream.tools = [tool("list"), tool("paged", cursor="string"), tool("get", id="integer", required=["id"])]
    connect("t", upstream)
    put("roles", "reader", allow=["*:read"])

    def with_fixes(name="list", **fixes):
        put("tools", f"t/{name}", filters={"who": {"field": "name"}}, **fixes)
        publish()
        client = server.client(key_for("reader"))

        def ask(*pages, **arguments):
            upstream.handlers[name] = lambda call: pages[int(call.arguments.get("cursor", 0))]
            return client.call(f"t_{name}", **arguments)

        return ask

    return with_fixes


def data_in(result):
    return json.loads(result["content"][0]["text"])


def test_paging_fields_around_rows_in_another_form_decide_whether_a_search_is_complete(fixed):
    ask = fixed()
    table = {"columns": ["id", "name"], "rows": [[1, "Ada"]]}
    for answer, is_complete in [
        ("items:\n  - id: 1\n    name: Ada\nhas_more: true\n", False),
        ("{'items': [{'id': 1, 'name': 'Ada'}], 'meta': {'next_cursor': 'abc'}}", False),
        (json.dumps(table | {"total_count": 40}), False),
        (json.dumps(table | {"total_count": 1, "truncated": False}), True),
    ]:
        assert data_in(ask(answer, who="Bo"))["complete"] is is_complete, answer


@pytest.mark.parametrize("rows", [{}, {"rows": "items"}])
def test_a_cursor_around_rows_in_another_form_is_followed(fixed, rows):
    ask = fixed("paged", pages={"cursor": "cursor", "next": "after"}, **rows)
    pages = [f"items:\n  - id: {n}\n    name: P{n}\nafter: {after}\n" for n, after in enumerate(["'1'", "'2'", "null"])]
    found = data_in(ask(*pages, who="P2"))
    assert (found["complete"], found["searched"], found["rows"]) == (True, 3, [{"id": 2, "name": "P2"}])


def test_rows_that_come_in_several_blocks_are_one_list(fixed):
    blocks = [{"type": "text", "text": json.dumps([{"name": name}])} for name in ("Ada", "Bo")]
    found = data_in(fixed()({"content": blocks}, who="Bo"))
    assert (found["searched"], found["rows"]) == (2, [{"name": "Bo"}])


BROKEN = [
    "id,name,note\n1,Ada,ok\n2,Bo,late, again",
    "id\tname\tnote\n1\tAda\tok\n2\tBo",
    'id,name,note\n1,Ada,"5 inch\n2,Bo,ok',
    "| id | name | note |\n|---|---|---|\n| 1 | Ada | one\n\ntwo |\n| 2 | Bo | ok |",
    '{"id": 1, "name": "Ada"}\n{"id": 3, "name": "Cy"}\n{"id": 2, "name": "Bo", "note": "cut of',
    "| id | note | name |\n|---|---|---|\n| 1 | ok | Ada |\n| 2 | this | that | Bo |",
    "id   name   pay\n1    Ada    900\n3    Cy     700\n\n2    Bo     800",
    "id   name   pay\n1    Ada    900\n\n2    Bo\n3    Cy\n4    Di",
    " name\n------\n Ada\n \n Bo\n(3 rows)",
    "".join(f"id: {n}\nname: P{n}\npay: 1\n\n" for n in range(4)) + "name: Bo\npay: 800",
    "".join(f"id: {n}\nname: P{n}\npay: 1\n" for n in range(4)) + "name: Bo\npay: 800",
    "".join(f"## Row\n- id: {n}\n- name: P{n}\n\n" for n in range(4)) + "## Row\n- name: Bo",
    "id: 1\nname: Ada\npay: 9\nname: Bo\npay: 8\nid: 3\nname: Cy\npay: 7",
]
TWO_LISTS = [
    "| id | name |\n|-|-|\n| 1 | Ada |\n| 3 | Cy |\n\nClosed:\n| id | name | on |\n|-|-|-|\n| 2 | Bo | May |",
    "open:\n  - id: 1\n    name: Ada\nclosed:\n  - id: 2\n    name: Bo\n",
    'Open: [{"id": 1, "name": "Ada"}]\nClosed: [{"id": 2, "name": "Bo"}]',
    "<table><tr><th>id<th>name<tr><td>1<td>Ada</table><table><tr><th>id<th>name<tr><td>2<td>Bo</table>",
]


def test_rows_that_were_left_unread_never_pass_for_a_complete_search(fixed):
    ask = fixed()
    for answer in BROKEN + TWO_LISTS:
        result = ask(answer, who="Bo")
        assert result.get("isError") or data_in(result)["complete"] is False, answer
    for answer in (*FORMS.values(), FORMS["csv"] + "2 of 2 rows, 1,000 ms"):
        assert data_in(ask(answer, who="Bo"))["complete"] is True, answer


@pytest.mark.parametrize("answer", BROKEN)
def test_a_script_is_never_given_rows_with_some_left_unread(answer):
    with pytest.raises(ValueError, match="upstream's"):
        read_rows(answer, ["name"])


def test_select_passes_on_no_unread_row_as_a_note_about_paging(fixed):
    ask = fixed(select=["name"])
    for answer in (
        "name,pay,note\nAda,900,ok\nBo,800,wants more, soon",
        "| name | pay |\n|-|-|\n| Ada | 900 |\n| Cy | 700 |\n\n| name | pay | review |\n|-|-|-|\n| Bo | 800 | next May |",
    ):
        said = text_of(ask(answer + "\nShowing 2 of 40"))
        assert "800" not in said and "Showing 2 of 40" in said and "[Incomplete" in said


def test_a_detail_of_another_form_is_not_taken_for_an_empty_one(fixed, upstream):
    details = ['[{"file": "a.py"}]', "[]", "No files found.", "Rate limit exceeded", '{"files": [{"file": "z.py"}]}']
    upstream.handlers["get"] = lambda call: details[call.arguments["id"]]
    ask = fixed(expand=[{"tool": "t/get", "join": {"id": "id"}, "fields": {"name": "[].file"}}])
    found = data_in(ask(json.dumps([{"id": n} for n in range(5)]), who="z.py"))
    assert (found["complete"], [row["id"] for row in found.get("undecided", ())]) == (False, [3, 4])


def test_a_file_is_one_row_whatever_its_name_looks_like():
    for names in (["a.md", "todo:"], ["todo:"], ["red, green, blue.md"]):
        listing = "\n".join(f"[FILE] {name}" for name in names)
        assert [row["name"] for row in read_rows(listing, ["name"])] == names
    assert read_rows("/srv/red, green, blue.md") == [{"line": "/srv/red, green, blue.md"}]


def test_a_bar_that_cannot_be_a_border_stays_in_its_cell():
    for text in ("| name | note |\n|-|-|\n| a\\|b | ok |", "│ name │ note │\n├──────┼──────┤\n│ a|b  │ ok   │"):
        assert read_rows(text, ["name"]) == [{"name": "a|b", "note": "ok"}]


def test_a_detail_with_lines_left_unread_is_partial(fixed, upstream):
    details = [FORMS["markdown"], BROKEN[0], "| note | name |\n|-|-|\n| this | that | Bo |"]
    upstream.handlers["get"] = lambda call: details[call.arguments["id"]]
    ask = fixed(expand=[{"tool": "t/get", "join": {"id": "id"}, "fields": {"name": "[].name"}}])
    found = data_in(ask(json.dumps([{"id": n} for n in range(3)]), who="Bo"))
    assert (found["complete"], [row["id"] for row in found.get("undecided", ())]) == (False, [1, 2])
    assert narrow([{"detail": BROKEN[0]}], fields=["detail.name"])["rows"] == [{"detail": BROKEN[0]}]


@pytest.mark.parametrize("table", ["id   name\n1    Ada\n2    Bo", " name\n------\n Ada\n Bo"])
@pytest.mark.parametrize(
    "footer", ["(2 rows)", "Time:  3 ms", "That is all.  Ask again for more.", "[2 rows x 2 columns]", "Query OK"]
)
def test_a_title_or_footer_is_no_unread_row(table, footer):
    assert [row["name"] for row in read_rows(f"Staff\n\n{table}\n\n{footer}", ["name"])] == ["Ada", "Bo"]


ELIDED = [
    "    id  name  pay\n0    1   Ada  900\n..  ..   ...  ...\n99  99    Cy  700\n\n[100 rows x 3 columns]",
    "   id  name  ...  pay\n0   1   Ada  ...  900\n1   3    Cy  ...  700\n\n[2 rows x 24 columns]",
    "| id | name |\n|-|-|\n| 1 | Ada |\n| … | … |\n| 3 | Cy |",
    "<table><tr><th>id<th>name<th>...<tr><td>0<td>Ada<td>...<tr><td>1<td>Cy<td>...</tr></table>",
]


def test_dots_in_place_of_rows_or_columns_make_a_search_incomplete(fixed):
    ask = fixed(narrow=True)
    for answer in ELIDED:
        found = data_in(ask(answer, who="Cy"))
        assert (found["complete"], found["searched"], found["matched"]) == (False, 2, 1), answer
        assert "..." not in found["rows"][0] and as_data(answer) == answer
    assert data_in(ask("| id | name |\n|-|-|\n| 1 | ... |\n| 3 | Cy |", who="Cy"))["complete"] is True


@pytest.mark.parametrize("answer", [*ELIDED, "Ada\n...\nCy", " id     name  pay\n  0 Person 0  900\n ..      ...  ..."])
def test_a_script_is_never_given_an_elided_list(answer):
    with pytest.raises(ValueError, match="upstream's"):
        read_rows(answer)


@pytest.mark.parametrize("lacking", range(3))
def test_a_key_that_one_block_lacks_stays_with_the_others(lacking):
    rows = [{"id": str(n), "name": f"P{n}", "pay": "9"} for n in range(3)]
    del rows[lacking]["id"]
    text = "Total: 3\n\n" + "\n\n".join("\n".join(f"{key}: {it}" for key, it in row.items()) for row in rows)
    assert read_rows(text, ["name"]) == rows


def test_a_key_that_repeats_within_a_block_starts_no_other():
    text = "".join(f"Commit: {n}\nTag: a\nMessage: Fix\n\n" for n in range(9))
    text += "Commit: 9\nTag: a\nTag: b\nMessage: Fix\n\n  Tag: quoted\nAcked-by: A\nFixes: 1\nAcked-by: B"
    assert [row["Commit"] for row in read_rows(text, ["Commit"])] == [*"0123456789"]


def beside_rows(said):
    """As a line under a table, and as a block after JSON."""
    blocks = [{"type": "text", "text": text} for text in ('[{"name": "Ada", "pay": 900}]', said)]
    return f"| name | pay |\n|-|-|\n| Ada | 900 |\n| Cy | 700 |\n\n{said}", {"content": blocks}


def test_select_passes_on_only_the_prose_that_is_about_paging(fixed):
    ask = fixed(select=["name"])
    assert "pay" not in text_of(ask(beside_rows("Next review: Ada, pay 90")[0]))
    for prose in ("Next review: Ada, pay 900", "Ada earns 900", "Total pay 900", "Ада: 900, page 1"):
        for answer in beside_rows(f"{prose}\nShowing 2 of 40 employees. {prose}"):
            texts = [block["text"] for block in ask(answer)["content"]]
            assert texts[1:] == ["Showing 2 of 40 employees."], answer
    for note in ("Next cursor: aB-3.x==", "No more results.", "Page 1 of 4, call again with page=2", "hasMore: true"):
        for answer in beside_rows(note):
            assert note in text_of(ask(answer)), answer
    said = text_of(ask("staff:\n  - name: Ada\n    pay: 900\nnext_review: Ada, pay 90\nnext_cursor: abc\n"))
    assert "pay" not in said and "abc" in said


def test_select_keeps_a_warning_and_a_link_beside_json_unless_they_tell_what_was_left_out(fixed):
    _, answer = beside_rows("Warning: the index is 9000 seconds old. 还有更多结果。")
    links = [{"type": "resource_link", "name": "report", "uri": f"file:///{name}.csv"} for name in ("staff", "pay/900")]
    got = fixed(select=["name"])({"content": [*answer["content"], *links]})
    assert got["content"][1:] == [answer["content"][1], links[0]]


def test_select_still_tells_of_more_rows_when_it_drops_the_sentence_that_does(fixed):
    ask = fixed(select=["name"])
    for answer in beside_rows("More rows follow after Ada, who earns 900."):
        said = text_of(ask(answer))
        assert "900" not in said and "has more rows" in said
        assert data_in(ask(answer, who="Bo"))["complete"] is False


def test_a_path_that_ends_in_a_colon_is_a_row_unless_it_heads_bare_names():
    for paths in (["/srv/a.md", "/srv/todo:", "/srv/z.md"], ["/srv/todo:"]):
        assert [row["line"] for row in read_rows("\n".join(paths), ["line"])] == paths
    assert read_rows("/srv:\na.md\n\n/srv/old:\nb.md") == [{"line": "a.md"}, {"line": "b.md"}]


def test_several_pairs_on_a_line_of_a_block_are_fields_of_their_own():
    paths = ["work/order items.md", "work/a | Note: b.md", "work/c.md"]
    for some in (paths, paths[:1]):
        text = "Found them:\n\n" + "".join(f"• [open] A task\n  Path: {it} | Priority: low\n" for it in some)
        assert read_rows(text, ["Path"]) == [{"heading": "[open] A task", "Path": it, "Priority": "low"} for it in some]
    titles = ["Home | Re: plans", "Work"]
    assert [row["Title"] for row in read_rows("".join(f"ID: 1\nTitle: {it}\n" for it in titles))] == titles


@pytest.mark.parametrize(
    "block",
    [
        "• A task\n  ID: {n}\n  Snippet: Work\nStep: a\nWho: Ada\n{more}\n",
        "ID: {n}\nCustomer: Cy\n  Step: a\n  Who: Ada\n{indented}\n",
        "ID: {n}\nMessage: Fix\n{more}{more}\n",
    ],
)
def test_keys_that_repeat_in_the_text_or_items_of_a_block_leave_it_whole(block):
    text = block.format(n=1, more="Step: b\nWho: Bo\n", indented="  Step: b\n  Who: Bo\n")
    text += "".join(block.format(n=n, more="", indented="") for n in range(2, 6))
    rows = read_rows(text, ["ID"])
    assert [row["ID"] for row in rows] == [*"12345"] and "Bo" in str(rows[0])


def test_a_map_of_few_names_still_gives_its_keys():
    for sizes in ({"/srv/a.xlsx": 5}, {"orders": 5, "staff": 1.5}, {"a.md": "Plan", "b.md": "Log"}, {"a/b": {"n": 1}}):
        for answer, at in ((sizes, None), (json.dumps(sizes), None), ({"files": sizes, "ok": True}, "files")):
            assert [row["key"] for row in read_rows(answer, ["key"], at)] == list(sizes)
    for answer in ({"error": "No access"}, {"error": {"code": 5}}, {"count": 0}, {"status": "failed", "code": 5}):
        with pytest.raises(ValueError, match="upstream's"):
            read_rows(answer, ["key"])


def test_a_line_with_only_its_first_pair_is_a_row():
    text = "- id: 1 | name: Ada\n- id: 2\n- id: 3 | name: Cy\n- id: 4 | name: Di\nTotal: 4"
    assert read_rows(text, ["id"])[:2] == [{"id": "1", "name": "Ada"}, {"id": "2"}]
    assert len(read_rows(text, ["id"])) == 4


def test_the_parent_folder_is_no_elision():
    assert [row["line"] for row in read_rows(".\n..\na.txt")] == [".", "..", "a.txt"]


def test_a_row_that_cannot_be_read_spoils_no_unrelated_table():
    text = FORMS["markdown"] + "\nLegend\n\n| {} | meaning |\n|-|-|\n| x | this | that |"
    assert len(read_rows(text.format("sign"), ["id"])) == 2
    with pytest.raises(ValueError, match="could not be read"):
        read_rows(text.format("id"), ["id"])


@pytest.mark.parametrize(
    ("text", "field", "values"),
    [
        ("| id | type |\n|-|-|\n| 1 | `str | None` |\n| 2 | [[a|Alias]] |", "type", ["str | None", "[[a|Alias]]"]),
        (
            "┌───┬───┐\n│ id ┆ name │\n│ --- ┆ --- │\n│ list[i64] ┆ str │\n╞═══╪═══╡\n│ 1 ┆ Ada │\n└───┴───┘",
            "name",
            ["Ada"],
        ),
        ("id,name\n1,Ada\n2,Bo\nTotal rows: 1,200", "name", ["Ada", "Bo"]),
        ("Found 3 notes\nplan\n10 items to buy\ntrip\nPage 1 of 1", "line", ["plan", "10 items to buy", "trip"]),
        ("- plan\n- Todo:\n- trip", "line", ["plan", "Todo:", "trip"]),
    ],
)
def test_a_row_is_told_from_what_only_looks_like_a_bar_or_a_footer(text, field, values):
    assert [row[field] for row in read_rows(text, [field])] == values
