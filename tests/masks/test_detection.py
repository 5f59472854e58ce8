"""All values here are samples."""

import base64
import json
import random
import re
import uuid
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.policy.masks import scanner
from registry.policy.masks.mask import CannotMask, mask_of
from registry.policy.masks.schemas import with_room_for_masks
from registry.policy.schemas.validators import compile_schema
from registry.policy.text.redaction import redact
from tests.support.policy import shared_data
from tests.support.strategies import json_values, quick

KINDS = frozenset({"secret", "email", "phone", "card", "iban", "us_ssn", "ip"})
SAMPLES = {
    "ghp_s4mple0123456789abcdefgh": "secret",
    "ada.sample+x@example.com": "email",
    "josé@example.org": "email",
    "+44 20 7946 0958": "phone",
    "(202) 555-0143": "phone",
    "4111 1111 1111 1111": "card",
    "378282246310005": "card",
    "BE68 5390 0754 7034": "iban",
    "gb82west12345698765432": "iban",
    "123-45-6789": "us_ssn",
    "203.0.113.7": "ip",
    "2001:db8::8a2e:370": "ip",
}


def masked(value, *drop, **patterns):
    return mask_of(KINDS, frozenset(patterns.items()), frozenset(drop)).message(value, Counter())


def structured(value, *drop, **patterns):
    return masked({"structuredContent": value}, *drop, **patterns)["structuredContent"]


@pytest.mark.parametrize(("value", "kind"), SAMPLES.items())
@pytest.mark.parametrize("around", ["{}", "a\n{}\nb", "Ünï “{}”.", "<{}>, then", "x\t{} from y"])
def test_each_kind_gives_way_to_its_placeholder_and_nothing_else_changes(value, kind, around):
    assert masked(around.format(value)) == around.format(f"[masked:{kind}]")


@pytest.mark.parametrize(
    "form",
    [
        "DB_PASSWORD={}\r\nPORT=80",
        "\ufeffDB_PASSWORD={}&more;(x y\n",
        "export API_TOKEN='{}'",
        "   3\tSECRET_KEY_BASE={}",
        "+AWS_SECRET_ACCESS_KEY={}",
        "MAPS_KEY={}0123456789",
        "db:\n  password: {}\n",
        "[default]\naws_secret_access_key = {}\n",
        "postgres://app:{}@db.example.com/x",
        "redis://:{}@localhost",
        "postgres://app:p@{}@db.example.com/x",
        "GET /a?x=1&api_key={}&y=2",
        "Server=db;Password={};Pooling=true",
        "Authorization: Basic {}",
        "Cookie: a=b1234567; session={}",
        '<add name="x" password="{}"/>',
        "<password>{}</password>",
        "run --password {} now",
        "- name: DB_PASSWORD\n  value: {}\n",
        '[{{"value": "{}", "type": "text", "key": "apiKey"}}]',
        '{{"credentials": {{"db": ["{}"]}}}}',
        '{{"password": "a\\"{}"}}',
        "[{{'password': '{}'}}]",
        "\ufeffUsers\r\n\r\nName;Password\r\nAda;{}\r\n",
        "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEEIAAAAAAAAAAAAAAAAAAA{}\n",
        "AAAA{}\n-----END PRIVATE KEY-----",
    ],
)
def test_a_secret_goes_however_a_file_spells_it(form):
    text = form.format("s4mpleValue9")
    for hidden in (masked(text), structured({"content": text})["content"], masked(json.dumps({"a": text}))):
        assert "s4mple" not in hidden and "more;" not in hidden


@pytest.mark.parametrize(
    "text",
    [
        "def login(user, password: str, token=None):\n    self.password = password\n    token = get_token(user)\n",
        'PASSWORD=${DB_PASSWORD}\nTOKEN=\napi_key = os.environ["API_KEY"]\n',
        '{"next_page_token": "abcdef123456", "max_tokens": 400, "password": {"type": "string"}}',
        '{"id": 4111111111111111, "at": 1735689600123, "ratio": 0.4111111111111111, "prompt": "Your password:"}',
        "git@example.com:a/b.git icon@2x.png left-pad@1.3.0 getty@tty1.service",
        "Chrome/120.0.0.0 version 1.2.3.4 pkg==4.12.0.88 1.2.3.4.5 127.0.0.1 std::vector a[100::2] 12:30:45",
        "+2024-01-01 12:00:00 +0000\n@@ -1,3 +1234567,4 @@\n+123456789\n",
        "admin.site.register(Token, TokenAdmin)\nadmin.site.register(Account, Account2Admin)\n",
        "from a.b import c, get_token\nfrom d import e, Field2Error\n",
        '{"node_modules/cookie": {"version": "0.7.1"}, "jsonwebtoken": "^10.0.12", "credential": "shared_oauth"}',
        "| Key | Default |\n|---|---|\n| `a` | none |\n| `secret` | none |\n| `action` | deny |\n",
        "Reset the password: it has expired.",
    ],
)
def test_code_versions_and_ids_are_left_alone(text):
    assert masked(text) == text


@quick
@given(json_values(), st.sampled_from(sorted(SAMPLES)), st.integers(0, 3), st.booleans(), st.sampled_from([None, 2]))
def test_json_within_json_stays_json_and_loses_the_value(other, value, depth, only_ascii, indent):
    document = {"other": other, "rows": [{"note": f'say\n{value}\t"ok"', "salary": other}], "id": 7}
    for _ in range(depth):
        document = {"inner": json.dumps(document, ensure_ascii=only_ascii, indent=indent)}
    for found in (structured(document, "salary"), json.loads(masked(json.dumps(document), "salary"))):
        for _ in range(depth):
            found = json.loads(found["inner"])
        assert (found["rows"], found["id"]) == ([{"note": f'say\n[masked:{SAMPLES[value]}]\t"ok"'}], 7)


_PIECES = [*SAMPLES, *"\"'\\\n:=,{}[] é", "password", "token", "salary", "phone", "s4mple99", "\\n", "4111111111111111"]
_AWKWARD = st.lists(st.sampled_from(_PIECES), max_size=8).map("".join)


@quick
@given(st.lists(st.tuples(_AWKWARD, _AWKWARD), max_size=4))
def test_no_mixture_of_quotes_and_cues_changes_the_shape_of_a_value(pairs):
    rows = [{"a": first, "b": [second, 1]} for first, second in pairs]
    for found in (structured(rows, "salary"), json.loads(masked(json.dumps(rows), "salary")), redact(rows)):
        assert [(list(row), type(row["a"]), row["b"][1:]) for row in found] == [(["a", "b"], str, [1])] * len(rows)


def test_two_keys_that_get_one_placeholder_both_keep_their_entry():
    assert list(structured({"a@example.com": 1, "b@example.com": 2}).values()) == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        '{"rows": [{"name": "Ada", "Salary": {"base": 91234}}]}',
        '{"name": "Ada", "refreshToken": 91234}\n{"name": "Bo", "salary": 91234}',
        '{"columns": ["name", "salary"], "rows": [["Ada", 91234]]}',
        'Found: {"name": "Ada", "salary": [91234, 91234]}',
        "[{'salary': Decimal('91234.50'), 'name': 'Ada'}]",
        "name: Ada\nsalary:\n  base: 91234\n",
        "Name: Ada\n**Salary:** EUR 91234",
        "<p><salary>91234</salary><name>Ada</name></p>",
        'name,note,salary\nAda,"a, b\nc",91234\n',
        "name\tsalary\nAda\t91234",
        "a\n" * 20 + "Salary (EUR);Name;Home\r\n91234;Ada;C:\\new\r\n\r\n91234;Bo;x\r\n91234;Cy\r\n",
        " name | salary\n------+-------\n Ada  |  91234\n(1 row)",
        "| Name | Salary |\n|---|---:|\n| Ada | 91234 |\n",
    ],
)
def test_a_dropped_field_goes_in_any_format(text):
    for found in (masked(text, "salary", "*_token"), structured({"content": text}, "salary", "*_token")["content"]):
        assert "91234" not in found and "Ada" in found


def test_dropping_never_touches_the_fields_of_the_protocol():
    result = {"content": [{"type": "text", "text": '{"text": 1, "a": 2}'}], "structuredContent": {"type": 1}}
    expected = {"content": [{"type": "text", "text": '{"a": 2}'}], "structuredContent": {}}
    assert masked(result, "text", "type", "content") == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "latin-1"])
def test_text_that_is_sent_as_a_blob_is_masked_too(encoding):
    blob = base64.b64encode("é ada@example.com".encode(encoding)).decode()
    assert base64.b64decode(masked({"blob": blob})["blob"]).decode(encoding) == "é [masked:email]"


def test_an_own_pattern_is_given_each_value_by_itself():
    document = json.dumps({"a": "EMP-12 Müller", "b": "no EMP-12", "c": 77001})
    assert json.loads(masked(document, staff=r"^EMP-\d+.*$", code=r"77\d{3}")) == {
        "a": "[masked:staff]",
        "b": "no EMP-12",
        "c": "[masked:code]",
    }


def test_a_pattern_that_reads_far_past_each_match_is_given_up(monkeypatch):
    monkeypatch.setattr(scanner, "_BASE_SECONDS", 0)
    monkeypatch.setattr(scanner, "_SECONDS_PER_BYTE", 1e-7)
    with pytest.raises(CannotMask, match="took too long"):
        masked("a" * 100_000, slow="a(.*z)?")


def test_a_masked_value_fits_the_served_schema():
    person = {
        "type": "object",
        "properties": {
            "email": {"type": "string", "pattern": "@", "enum": ["a@example.com"]},
            "cards": {"type": "array", "items": {"type": "integer"}, "uniqueItems": True},
            "salary": {"type": "number"},
            "ssn": {"oneOf": [{"type": "string", "maxLength": 11}, {"type": "integer"}]},
        },
        "required": ["email", "salary"],
        "additionalProperties": False,
    }
    schema = {"type": "object", "properties": {"who": {"$ref": "#/$defs/person"}}, "$defs": {"person": person}}
    cards = [4111111111111111, 378282246310005]
    value = {"who": {"email": "a@example.com", "cards": cards, "salary": 1, "ssn": "123-45-6789"}}
    served, hidden = compile_schema(with_room_for_masks(schema, {"salary"}.__contains__)), structured(value, "salary")

    assert hidden["who"] == {"email": "[masked:email]", "cards": ["[masked:card]"] * 2, "ssn": "[masked:us_ssn]"}
    assert served.is_valid(hidden) and served.is_valid(value) and not compile_schema(schema).is_valid(hidden)
    assert not served.is_valid({"who": {}})


def test_labelled_personal_data_is_masked_whole_and_other_sentences_are_not():
    least = dict.fromkeys(["EMAIL_ADDRESS", "CREDIT_CARD", "IBAN_CODE", "US_SSN", "IP_ADDRESS"], 0.97)
    least["PHONE_NUMBER"] = 0.75
    total, gone = Counter(), Counter()
    for row in map(json.loads, (shared_data("personal") / "dev.jsonl").read_text().splitlines()):
        text, hidden = row["text"], masked(row["text"])
        spans = [span for span in row["spans"] if span["kind"] in least]
        kept = [re.escape(part) for part in re.split(r"\[masked:\w+]", hidden)]
        holes = re.fullmatch("(.+?)".join(kept), text, re.DOTALL).regs[1:]
        for span in spans:
            total[span["kind"]] += 1
            gone[span["kind"]] += any(start <= span["start"] and span["end"] <= end for start, end in holes)
        total["innocent"] += not spans
        gone["innocent"] += not spans and hidden != text
    assert {kind for kind, share in least.items() if gone[kind] < share * total[kind]} == set()
    assert gone["innocent"] < 0.01 * total["innocent"]


def test_under_one_in_a_hundred_results_of_hashes_ids_and_timestamps_changes():
    chance = random.Random(1)
    lock = (Path(__file__).parents[2] / "uv.lock").read_text()[:400_000]
    results = [lock[start : start + 2000] for start in range(0, len(lock), 2000)]
    for _ in range(300):
        rows = [
            {
                "id": chance.randrange(10**11, 10**19),
                "uuid": str(uuid.UUID(int=chance.getrandbits(128))),
                "sha": chance.randbytes(20).hex(),
                "created": chance.randrange(16 * 10**11, 18 * 10**11),
                "score": chance.random(),
                "version": ".".join(str(chance.randrange(30)) for _ in range(chance.randint(2, 4))),
            }
            for _ in range(10)
        ]
        results.append(json.dumps(rows))
    assert sum(masked(it) != it for it in results) < 0.01 * len(results)


@pytest.mark.parametrize("space", ["\xa0", "\u202f"])
def test_a_number_is_found_when_its_groups_are_joined_by_spaces_that_do_not_break(space):
    card, phone, price = (it.replace(" ", space) for it in ("4111 1111 1111 1111", "+33 6 12 34 56 78", "1 200 €"))
    assert masked(f"{card}, {phone}") == "[masked:card], [masked:phone]"
    assert masked(price) == price


def test_escaped_strings_are_found_as_one_pattern_over_the_whole_text_finds_them():
    whole, dice = re.compile(rf"(?:^|[\t\n\f\r :,\[({{=])({scanner._STRING})".encode()), random.Random(0)
    pieces = [b'"', b'"', b' "', b"\\", b'\\"', b"\\n", b"\\u00e9", b"a", b"x" * 300, b":", b" ", b"\n", b"\xff", b"{"]
    texts = [b"".join(dice.choices(pieces, k=dice.randrange(1, 16))) for _ in range(5000)]
    expected = [
        [(it.start(1) + 1, it.end() - 1) for it in whole.finditer(text) if not text.startswith(b":", it.end())]
        for text in texts
    ]
    assert sum(map(bool, expected)) > 200
    assert list(map(scanner._escaped_strings, texts)) == expected


@pytest.mark.parametrize(
    "secret", [{"credentials": {"db": "s4mpleValue9"}}, {"name": "token", "value": "s4mpleValue9"}]
)
def test_a_masked_number_in_a_list_leaves_json_whole_and_uncovers_no_secret_beside_it(secret):
    value = {"cards": [4111111111111111, 7], "note": "a, 4111111111111111, b", **secret}
    text = json.dumps(value)
    for found in (structured(value), json.loads(masked(text)), json.loads(structured({"content": text})["content"])):
        assert "s4mple" not in json.dumps(found)
        assert (found["cards"], found["note"]) == (["[masked:card]", 7], "a, [masked:card], b")


def _table_as_servers_write_it(heading, cell):
    names, rows = ["user", heading, "seen"], [["Ada, [x]", cell, 7], ["Bo", None, 8]]
    table = {"columns": names, "rows": rows}
    tables = [
        table,
        {"result": {"rows": rows, "rowCount": 2, "fields": [{"name": it, "modifiers": []} for it in names]}},
        {"meta": [{"name": it} for it in names], "data": rows},
        {"ColumnNames": names, "Results": rows},
        {"range": "A1:C3", "values": [names, *rows]},
    ]
    for it in tables:
        yield json.dumps(structured(it, "salary"))
        yield json.dumps(json.loads(masked(json.dumps(it, indent=2), "salary")))
        yield json.dumps(json.loads(structured({"content": json.dumps(it)}, "salary")["content"]))
    yield masked(f"Here's the answer (1 of 2):\n{json.dumps(table)}\n---\n{json.dumps(table)[:-20]}", "salary")
    yield masked(printed := repr({"columns": names, "rows": list(map(tuple, rows))}), "salary")
    yield structured({"result": printed}, "salary")["result"]


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("password", "s4mple91234"),
        ("api_key", 's4"\\mple91234'),
        ("passcode", 891234),
        ("phone", 2025591234),
        ("SSN", "123491234"),
        ("salary", 91234.5),
        ("salary", {"base": [91234]}),
    ],
)
def test_a_cell_of_a_row_in_json_is_known_by_its_columns_name(heading, cell):
    for found in _table_as_servers_write_it(heading, cell):
        assert "91234" not in found and "Ada, [x]" in found and " 7" in found


def test_a_printed_table_that_breaks_off_is_cut_at_no_characters_middle():
    opening = "\"{'columns': ['salary'], 'rows': [("
    assert masked(opening + "é", "salary") == opening + "[masked:field]"


def test_the_log_hides_a_secret_column_and_other_lists_of_lists_are_left_alone():
    table = {"columns": ["user", "password"], "rows": [["Ada", "s4mple"], ["Bo", None]]}
    assert redact(table)["rows"] == [["Ada", "[redacted]"], ["Bo", None]]
    for innocent in (
        {"columns": ["user", "max_token"], "rows": [["password", "s4mple99"]]},
        {"a": {"fields": ["user", "password"]}, "b": {"rows": [["Ada", "s4mple99"]]}},
        {"columns": ["name", "type"], "values": [["password", "text"], ["user", "text"]]},
    ):
        assert structured(innocent) == innocent


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "db:\n  password: >-\n    s4mple\n    more\n  port: 5\n",
            "db:\n  password: >-\n    [masked:secret]\n  port: 5\n",
        ),
        (
            "- api_key: | # old\r\n    s4mple\r\n  port: 5\r\n",
            "- api_key: | # old\r\n    [masked:secret]\r\n  port: 5\r\n",
        ),
        ("+password: |\n+  s4mple\n+port: 5\n", "+password: |\n+  [masked:secret]\n+port: 5\n"),
        ("password: |\n  ${PASSWORD}\n", "password: |\n  ${PASSWORD}\n"),
        ("-salary: 91234\n+salary: 91235\n", "-salary: [masked:field]\n+salary: [masked:field]\n"),
        ("salary: |\n  91234\nport: 5\n", "salary: |\n  [masked:field]\nport: 5\n"),
        (
            "salary: &pay # yearly\n  a: 1\n\n  b: 91234\n\nport: 5\n",
            "salary: &pay # yearly\n  [masked:field]\n\nport: 5\n",
        ),
        ("+a:\n+  salary:\n+    base: 91234\n+  port: 5\n", "+a:\n+  salary:\n+    [masked:field]\n+  port: 5\n"),
        (" salary:\n-  base: 91234\n+  base: 91235\n port: 5\n", " salary:\n-  [masked:field]\n port: 5\n"),
        ("- salary:\n  - 91234\n- port: 5\n", "- salary:\n  [masked:field]\n- port: 5\n"),
    ],
)
def test_what_yaml_writes_below_a_name_goes_with_it(text, expected):
    assert masked(text, "salary") == structured({"content": text}, "salary")["content"] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@@ -0,0 +1,2 @@\n+name,salary\n+Ada,91234\n", "@@ -0,0 +1,2 @@\n+name,salary\n+Ada,[masked:field]\n"),
        ("-password,name,id\n-s4mple,Ada,1\n", "-password,name,id\n-[masked:secret],Ada,1\n"),
        ("| salary |\n|---:|\n| 91234 |\n", "| salary |\n|---:|\n| [masked:field] |\n"),
        (
            "+----------+\n| password |\n+----------+\n| s4mple |\n",
            "+----------+\n| password |\n+----------+\n| [masked:secret] |\n",
        ),
        ("| password |\n| username |\n", "| password |\n| username |\n"),
    ],
)
def test_a_table_is_read_in_a_diff_and_with_one_column(text, expected):
    assert masked(text, "salary") == structured({"content": text}, "salary")["content"] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '{"Env": ["POSTGRES_PASSWORD=sample-words", "PORT=5"]}',
            '{"Env": ["POSTGRES_PASSWORD=[masked:secret]", "PORT=5"]}',
        ),
        ('  - "DB_PASSWORD=s4mple&more"\n', '  - "DB_PASSWORD=[masked:secret]"\n'),
        ("DB_PASSWORD=sample&more", "DB_PASSWORD=[masked:secret]"),
        (
            '["DB_PASSWORD=${DB_PASSWORD}", "API_TOKEN=", "PORT=5"]',
            '["DB_PASSWORD=${DB_PASSWORD}", "API_TOKEN=", "PORT=5"]',
        ),
        (
            "DB_PASSWORD_PROD=s4mple\nGITHUB_TOKEN_2=s4mple\nTOKEN_URL=/a/b\n",
            "DB_PASSWORD_PROD=[masked:secret]\nGITHUB_TOKEN_2=[masked:secret]\nTOKEN_URL=/a/b\n",
        ),
    ],
)
def test_a_setting_is_found_in_a_list_of_them_and_with_its_environment_in_its_name(text, expected):
    assert masked(text) == structured({"content": text})["content"] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("User(password=b's4mple', id=1)", "User(password=b'[masked:secret]', id=1)"),
        ("{b'api_key': b's4mple'}", "{b'api_key': b'[masked:secret]'}"),
        ('password = """s4mple"""\n', 'password = """[masked:secret]"""\n'),
        ('api_keys = ["s4mple-1", "s4mple-2"]\n', 'api_keys = ["[masked:secret]", "[masked:secret]"]\n'),
        ('secrets = ["db_password", "api_key"]\n', 'secrets = ["db_password", "api_key"]\n'),
        ("**Password:** s4mple9\n", "**Password:** [masked:secret]\n"),
        ("- **API key**: `s4mple9`\n", "- **API key**: `[masked:secret]`\n"),
        ("**Password:** the one you chose\n- `token`: `str`\n", "**Password:** the one you chose\n- `token`: `str`\n"),
        (
            "db.password=!s4mple\nhash_password: $2b$12$s4mple\n",
            "db.password=[masked:secret]\nhash_password: [masked:secret]\n",
        ),
        (".. _`Bearer Token`: https://example.com/rfc6750", ".. _`Bearer Token`: https://example.com/rfc6750"),
        ("password: !secret db\npassword = @password\n", "password: !secret db\npassword = @password\n"),
    ],
)
def test_a_secret_goes_as_bytes_in_a_list_in_markdown_and_with_a_sign_first(text, expected):
    assert masked(text) == structured({"content": text})["content"] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '<add key="ApiKey" value="s4mple"/><add key="Port" value="5"/>',
            '<add key="ApiKey" value="[masked:secret]"/><add key="Port" value="5"/>',
        ),
        ('<password type="plain">s4mple</password>', '<password type="plain">[masked:secret]</password>'),
        ('<salary currency="EUR">91234</salary><a>1</a>', '<salary currency="EUR">[masked:field]</salary><a>1</a>'),
        (
            '<input name="password" value=""/><salary unit="EUR"/><a>1</a>',
            '<input name="password" value=""/><salary unit="EUR"/><a>1</a>',
        ),
    ],
)
def test_a_value_goes_from_xml_with_attributes(text, expected):
    assert masked(text, "salary") == structured({"content": text}, "salary")["content"] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("REQUIRE_PASSWORD=True\nPWD=/home/app\n", "REQUIRE_PASSWORD=True\nPWD=/home/app\n"),
        ("password: 'True story 9'", "password: '[masked:secret]'"),
        ("user,password\nAda,NULL\nBo,None\n", "user,password\nAda,NULL\nBo,None\n"),
        ("PWD=s4mple\nDB_PASSWORD=Trueish\n", "PWD=[masked:secret]\nDB_PASSWORD=[masked:secret]\n"),
    ],
)
def test_a_flag_a_null_and_the_working_folder_are_no_secrets(text, expected):
    assert masked(text) == structured({"content": text})["content"] == expected


def test_an_element_that_one_text_leaves_open_uncovers_nothing_in_the_next():
    texts = ["Usage: pay <salary>", "salary: 91234"]
    assert masked(texts, "salary") == ["Usage: pay <salary>", "salary: [masked:field]"]


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ('{"auths": {"ghcr.io": {"auth": "VALUE"}}}', base64.b64encode(b"ada:s4mple").decode()),
        ("user:\n  client-key-data: VALUE\n", "LS0tLS1CRUdJTiBzNG1wbGU="),
        ("machine example.com login ada password VALUE\n", "sample"),
        ("machine example.com\r\n  login ada\r\n  password VALUE\r\n", "s4mple!"),
        ("CREATE ROLE ada LOGIN PASSWORD 'VALUE';", "s4''mple"),
        ("alter user ada with password 'VALUE';", "sample"),
        ("CREATE USER 'ada'@'%' IDENTIFIED BY 'VALUE';", "s4 mple"),
        ("curl 'https://example.com?a=1&b=2' -u ada:VALUE -s", "s4:mple"),
        ("curl https://example.com \\\n  --user 'ada@corp:VALUE'", "s4mple"),
        ("db:\n  password:\n    VALUE\n  port: 5\n", "s4mple99"),
        ("<password><![CDATA[VALUE]]></password>", "s4<mple&"),
    ],
)
def test_a_secret_goes_from_the_files_and_commands_of_common_tools(form, value):
    text = form.replace("VALUE", value)
    assert masked(text) == structured({"content": text})["content"] == form.replace("VALUE", "[masked:secret]")
    assert redact([text]) == [form.replace("VALUE", "[redacted]")]
    assert redact([masked(text)]) == [masked(text)]


@pytest.mark.parametrize(
    "text",
    [
        '{"auth": "required", "b": {"auth": "oauth2ClientCredentials"}}',
        "client-certificate-data: LS0tLS1CRUdJTiBzNG1wbGU=\n",
        "The machine asks for a login and password first.",
        "CREATE ROLE ada PASSWORD '${PASSWORD}'; ALTER ROLE ada PASSWORD '%s'",
        "Each row is identified by 'id'. Sign in with password 'help' shown.",
        "curl -u $USER:$TOKEN a.example; curl -u ada:$token a.example; curl -u user:password a.example",
        "curl a.example\ndocker run -u 1000:1000 app",
        "curl a.example && docker run -u app:staff app",
        "if not password:\n    sha256sum\n",
        "password:\n  type: string\nsecret:\n  optional\ntoken:\n  https://example.com/v2\n",
        "<password><![CDATA[${PASSWORD}]]></password><page_token><![CDATA[abcdef123456]]></page_token>",
    ],
)
def test_what_only_resembles_those_files_and_commands_is_left_alone(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "jobs:\n  deploy:\n    secrets: inherit\n",
        '{"imagePullSecrets": [{"name": "regcred"}], "global": {"imagePullSecrets": ["regcred-2"]}}',
        "| Name | Secret |\n|---|---|\n| a | yes |\n| b | No |\n| c | ✓ |\n",
        '{"columns": ["name", "secret"], "rows": [["a", "Y"], ["b", "no"]]}',
    ],
)
def test_what_only_speaks_of_secrets_is_left_alone(text):
    assert masked(text) == structured({"content": text})["content"] == text


@pytest.mark.parametrize(
    ("form", "value", "kind"),
    [
        ("┌──┬──┐\n│ name │ salary │\n├──┼──┤\n│ A|da │ {0} │\n│ Bö │ {0} │\n└──┴──┘", "91234", "field"),
        ("┌──────────┐\r\n│ password │\r\n├──────────┤\r\n│ {0} │\r\n└──────────┘\r\n", "s4mple", "secret"),
        (
            "┌───┬───┐\n│ password │ id │\n│ varchar │ int32 │\n├───┼───┤\n│ {0} │ 1 │\n├───┼───┤\n│ {0} │ 2 │\n"
            "├───┴───┤\n│ 2 rows  2 columns │\n└───────┘\n",
            "s4mple",
            "secret",
        ),
        ("╭───┬───╮\n│ id │ phone │\n╞═══╪═══╡\n│ 1 │ {0} │\n╰───┴───╯\n", "2025591234", "phone"),
    ],
)
def test_a_table_that_is_drawn_in_a_box_is_read(form, value, kind):
    text, expected = form.format(value), form.format(f"[masked:{kind}]")
    assert masked(text, "salary") == structured({"content": text}, "salary")["content"] == expected


def test_a_row_in_a_box_is_not_taken_for_its_headings():
    text = "┌───┬───┐\n│ column │ type │\n├───┼───┤\n│ password │ text │\n├───┼───┤\n│ email2 │ text │\n└───┴───┘\n"
    assert masked(text) == text


@pytest.mark.parametrize("numbers", [[2025550143, 2025550144, 2025550145], ["2025550143", "020 7946 0958", "5550145"]])
def test_each_number_in_a_list_of_phones_goes(numbers):
    value, expected = ({"phoneNumbers": it, "ids": [2025550146]} for it in (numbers, ["[masked:phone]"] * 3))
    assert structured(value) == json.loads(masked(json.dumps(value, indent=4))) == expected


@pytest.mark.parametrize(("label", "value"), [("name", "value"), ("Name", "Value"), ("Key", "Value")])
def test_a_field_that_comes_as_a_name_and_a_value_is_dropped(label, value):
    pairs = [{label: "salary", value: 91234}, {label: "team", value: "a"}]
    kept = structured(pairs, "salary")
    assert kept == json.loads(masked(json.dumps(pairs), "salary")) == [{label: "salary"}, pairs[1]]
    assert structured(pairs, "value") == [{label: "salary"}, {label: "team"}]

    schema = {"type": "object", "properties": {label: {}, value: {}}, "required": [label, value]}
    assert compile_schema(with_room_for_masks(schema, {"salary"}.__contains__)).is_valid(kept[0])


@pytest.mark.parametrize(
    ("form", "value", "kind"),
    [
        ("Пишите на {}, пожалуйста", "образец@пример.рф", "email"),
        ("联系电话{}。", "13800138000", "phone"),
        ("手机号码\uff1a{}", "138 0013 8000", "phone"),
        ("Телефон: {}", "8 (495) 123-45-67", "phone"),
        ("тел. {}", "84951234567", "phone"),
    ],
)
def test_contacts_are_found_in_chinese_and_russian(form, value, kind):
    text, expected = form.format(value), form.format(f"[masked:{kind}]")
    assert masked(text) == json.loads(masked(json.dumps([text])))[0] == expected


def test_other_numbers_in_chinese_and_russian_stay():
    text = "订单号13800138000。Пользователь 84951234567 хотел 1234567"
    assert masked(text) == text
